//! The calls that do not wait for this approver, a page at a time and however old.

use std::collections::{BTreeSet, HashSet};
use std::time::UNIX_EPOCH;

use futures_util::{StreamExt, stream};
use serde_json::Value;
use tokio::sync::Semaphore;

use super::held_call::{HeldCall, State};
use super::ledger::log_folders;
use super::{Approver, ApproverError, READS_AT_ONCE, Result};
use crate::evidence::audit::query::{LoggedCall, each_call_in};
use crate::evidence::audit::reader::files_in;
use crate::macp::{LISTED_ENDED_SESSIONS, Location};
use crate::model::tally::Ballot;
use crate::os::clock;
use crate::text;
use crate::wire::pb::SessionMetadata;

const PAGE: usize = 50;
/// How many of the sessions that only logs name are tried for one page.
const UNLISTED_TRIED: usize = 500;

pub struct HistoryPage {
    /// Newest first.
    pub calls: Vec<HeldCall>,
    pub next: Option<Place>,
    /// What it could not cover.
    pub note: Option<String>,
}

/// A call's place in time. It displays as a cursor.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    at: i64,
    session_id: String,
}

impl Place {
    pub fn parse(cursor: &str) -> Option<Self> {
        let (at, session_id) = cursor.split_once('_')?;
        Some(Self { at: at.parse().ok()?, session_id: session_id.to_owned() })
    }

    fn of(session: &SessionMetadata) -> Self {
        Self { at: session.started_at_unix_ms, session_id: session.session_id.clone() }
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}_{}", self.at, self.session_id)
    }
}

/// A call is found if it has every word, in any letter case.
#[derive(Clone)]
struct Words(Vec<String>);

impl Words {
    fn are_in(&self, names: &[Option<&str>], ballots: &[Ballot], arguments: &Value) -> bool {
        let mut missing: Vec<_> = self.0.iter().collect();
        let mut read = |text: &str| {
            let text = if missing.is_empty() { String::new() } else { text.to_lowercase() };
            missing.retain(|word| !text.contains(*word));
        };
        names.iter().flatten().for_each(|name| read(name));
        ballots
            .iter()
            .flat_map(|it| [&it.voter, it.vote.past_tense(), &it.reason])
            .for_each(&mut read);
        let mut values = vec![arguments];
        while let Some(value) = values.pop() {
            match value {
                Value::String(text) => read(text),
                Value::Number(number) => read(&number.to_string()),
                Value::Array(items) => values.extend(items),
                Value::Object(members) => values.extend(members.values()),
                Value::Null | Value::Bool(_) => {}
            }
        }
        missing.is_empty()
    }

    fn find(&self, call: &HeldCall) -> bool {
        let (title, asker, source) = (call.title(), call.asker(), call.source.as_ref());
        let host = source.and_then(|source| source.host.as_deref());
        let project = source.and_then(|source| source.project.as_deref());
        let names = [Some(&*call.session_id), Some(&title), Some(&asker), host, project];
        self.are_in(&names, &call.ballots, call.arguments.as_ref().unwrap_or(&Value::Null))
    }

    fn find_logged(&self, call: &LoggedCall) -> bool {
        let title = format!("{}/{}", call.server, call.tool);
        let (host, project) = (call.host.as_deref(), call.project.as_deref());
        let caller = call.caller.as_ref().map(ToString::to_string);
        let names = [
            call.session_id.as_deref(),
            Some(&title),
            Some(&call.gate),
            caller.as_deref(),
            host,
            project,
        ];
        self.are_in(&names, &call.ballots, &call.arguments)
    }
}

impl Approver {
    /// The sessions that were `waiting` for this approver are not read, unless they have moved on.
    pub async fn history(
        &self,
        search: &str,
        before: Option<Place>,
        waiting: &HashSet<String>,
    ) -> Result<HistoryPage> {
        let words = Words(search.split_whitespace().map(str::to_lowercase).collect());
        let before = before.unwrap_or(Place { at: i64::MAX, session_id: String::new() });
        let mut sessions = self.client.sessions().await?;
        let horizon = horizon(&sessions);
        sessions.retain(|session| self.holds_call_for_me(session));
        let (recent, old): (BTreeSet<_>, BTreeSet<_>) = (sessions.iter().map(Place::of))
            .partition(|place| horizon.is_none_or(|horizon| place.at >= horizon));

        let still_waits = |session: &&SessionMetadata| {
            let mut senders = session.participant_activity.iter().map(|it| &it.participant_id);
            waiting.contains(&session.session_id)
                && State::of(session, clock::wall_ms()) == State::Waiting
                && senders.all(|sender| sender != self.name())
        };
        let waiting: HashSet<_> =
            sessions.iter().filter(still_waits).map(|it| &it.session_id).collect();

        let mut page = HistoryPage { calls: Vec::new(), next: None, note: None };
        let places = recent.range(..&before).filter(|place| !waiting.contains(&place.session_id));
        self.fill(&mut page, places.cloned().collect(), &words).await?;
        if page.next.is_none() && horizon.is_some() {
            let search = (words.clone(), before.clone());
            // Each may read every log, on threads that a gateway's storage needs too.
            static SEARCHES: Semaphore = Semaphore::const_new(2);
            let turn = SEARCHES.acquire().await;
            let find = move || {
                let _turn = turn;
                older_places(&recent, old, &search.0, &search.1)
            };
            let older = tokio::task::spawn_blocking(find).await.unwrap_or_default();
            let last_tried = older.first().filter(|_| older.len() == UNLISTED_TRIED).cloned();
            self.fill(&mut page, older.into_iter().collect(), &words).await?;
            if let Some(last) = last_tried.filter(|_| page.next.is_none()) {
                page.note = Some(format!("Looked back as far as {}.", text::timestamp(last.at)));
                page.next = Some(last);
            }
        }
        if page.next.is_none() {
            page.note = self.what_history_lacks(horizon);
        }
        page.calls = self.with_standings(page.calls).await;
        page.calls.sort_by_cached_key(|call| std::cmp::Reverse(call.order()));
        Ok(page)
    }

    /// Adds calls, from the last of `places` back, until the page is full.
    async fn fill(&self, page: &mut HistoryPage, places: Vec<Place>, words: &Words) -> Result<()> {
        let read =
            |place: Place| async move { (self.read_whole_id(&place.session_id).await, place) };
        let mut reads = stream::iter(places.into_iter().rev()).map(read).buffered(READS_AT_ONCE);
        while let Some((read, mut place)) = reads.next().await {
            let call = match read {
                Ok(call) => call,
                // A log also names other approvers' sessions, and other runtimes'.
                Err(ApproverError::Refused(_)) => continue,
                Err(error) => return Err(error),
            };
            if !call.is_put_to(self.name()) || call.waits_for(self.name()) || !words.find(&call) {
                continue;
            }
            if page.calls.len() == PAGE {
                // Just after this one, so that the next page starts with it.
                place.session_id.push('~');
                page.next = Some(place);
                break;
            }
            page.calls.push(call);
        }
        Ok(())
    }

    fn what_history_lacks(&self, horizon: Option<i64>) -> Option<String> {
        match (horizon, self.client.location()) {
            (Some(horizon), _) => Some(format!(
                "Calls from before {} are here only if an audit log on this machine names them, and a search skips what the log masks or cuts.",
                text::timestamp(horizon)
            )),
            (None, Location::Remote { .. }) => Some(
                "These are the calls that the runtime still lists. Some runtimes forget ended calls, which `macp-mcp audit list` on the gate's machine still shows.".to_owned(),
            ),
            (None, Location::Embedded { .. }) => None,
        }
    }
}

/// The time before which a listing may have gaps. It may also have a few older sessions that
/// someone has just asked for.
fn horizon(listed: &[SessionMetadata]) -> Option<i64> {
    let ended = listed.iter().filter(|session| session.state().has_ended());
    let mut starts: Vec<_> = ended.map(|session| session.started_at_unix_ms).collect();
    starts.sort_unstable();
    starts.into_iter().nth_back(LISTED_ENDED_SESSIONS - 1)
}

/// The newest sessions that are not `recent`, from the logs and from those that are listed. One
/// that a log names always has the log's time, so that its place is the same on every page.
fn older_places(
    recent: &BTreeSet<Place>,
    listed: BTreeSet<Place>,
    words: &Words,
    before: &Place,
) -> BTreeSet<Place> {
    let recent: HashSet<_> = recent.iter().map(|place| &place.session_id).collect();
    let mut unlogged: HashSet<_> = listed.iter().map(|place| &place.session_id).collect();
    let mut places = BTreeSet::<Place>::new();
    let add = |places: &mut BTreeSet<Place>, place: Place| {
        if place < *before && places.insert(place) && places.len() > UNLISTED_TRIED {
            places.pop_first();
        }
    };
    let written_at = |log: &std::path::Path| {
        let age = log.metadata().ok()?.modified().ok()?.duration_since(UNIX_EPOCH).ok()?;
        i64::try_from(age.as_millis()).ok()
    };
    let logs =
        log_folders().into_iter().flat_map(|folder| files_in(&folder, "jsonl").unwrap_or_default());
    let logs: BTreeSet<_> = logs.filter_map(|log| Some((written_at(&log)?, log))).collect();
    for (written_at, log) in logs.iter().rev() {
        if places.len() == UNLISTED_TRIED && places.first().is_some_and(|it| it.at > *written_at) {
            break;
        }
        each_call_in(log, |call| {
            let Some(id) = call.session_id.as_ref().filter(|id| !recent.contains(id)) else {
                return;
            };
            if unlogged.remove(id) || words.find_logged(&call) {
                add(&mut places, Place { at: call.received_at_unix_ms, session_id: id.clone() });
            }
        });
    }
    let unlogged = listed.iter().filter(|place| unlogged.contains(&place.session_id));
    unlogged.for_each(|place| add(&mut places, place.clone()));
    places
}
