//! Giving, listing and revoking permits.

use std::path::Path;

use futures_util::{StreamExt, TryStreamExt, stream};
use prost::Message;
use serde::Serialize;

use super::fate::CallerState;
use super::held_call::{HeldCall, State};
use super::{Approver, ApproverError, READS_AT_ONCE, Result};
use crate::macp::session::{Session, history};
use crate::model::permit::{Issued, MAX_USES, Permit, PermitTerms};
use crate::model::tally::{MAX_FOLDER_BYTES, Mode, Vote};
use crate::model::target;
use crate::os::clock;
use crate::os::gates::{self, Presence};
use crate::policy::{Folder, without_climbing};
use crate::wire::json;
use crate::wire::pb::{Envelope, SessionMetadata, decision};
use crate::{text, wire};

const FOLDERS_SUGGESTED: usize = 4;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct LivePermit {
    #[serde(flatten)]
    pub issued: Issued,
    /// The gate's identity.
    pub held_by: String,
    pub uses: usize,
    /// Each of them may revoke it.
    #[serde(skip)]
    pub participants: Vec<String>,
}

impl LivePermit {
    pub fn is_session_of_one(session: &SessionMetadata) -> bool {
        session.context_id.starts_with(&wire::permit_context_id(""))
    }

    /// A gate that was killed could not end its permits, and nothing can use them.
    pub fn has_its_gate(&self) -> bool {
        gates::presence(&self.issued.gate_run) != Presence::Gone
    }

    /// `None` once it is revoked.
    fn from_history(session: &SessionMetadata, history: &[Envelope]) -> Option<Self> {
        let is_gates =
            |it: &&Envelope| it.message_type == "Proposal" && it.sender == session.initiator;
        let mut proposals = history.iter().filter(is_gates);
        let first = decision::ProposalPayload::decode(proposals.next()?.payload.as_slice()).ok()?;
        let issued = serde_json::from_str::<Issued>(&first.rationale).ok()?;
        let is_revoked = history.iter().any(|envelope| envelope.message_type == "Vote");
        (issued.permit.id == session.session_id && !is_revoked).then(|| Self {
            issued,
            held_by: session.initiator.clone(),
            uses: proposals.count(),
            participants: session.participants.clone(),
        })
    }
}

impl HeldCall {
    /// What a permit on `terms` would cover, as a sentence, or why there can be none.
    pub fn permit_covers(&self, terms: &PermitTerms) -> Result<String> {
        let refuse = |why: String| {
            let (title, id) = (self.title(), self.short_id());
            ApproverError::Refused(format!("{title} ({id}) cannot have that permit: {why}"))
        };
        let (Some(longest), Some(server), Some(tool), Some(arguments)) =
            (self.permit_ms, &self.server, &self.tool, &self.arguments)
        else {
            return Err(refuse(
                "its rule offers none, which takes `permit_ms` in the policy".into(),
            ));
        };
        if !(1..=longest).contains(&terms.for_ms) {
            let longest = text::duration(longest.try_into().unwrap_or(i64::MAX));
            return Err(refuse(format!("its rule offers one for up to {longest}")));
        }
        let bind = |dir: &String| {
            let folder = Folder::binding(&json::canonical(arguments), dir);
            folder.map(|folder| folder.bound()).map_err(|why| refuse(why.to_string()))
        };
        if terms.under.as_ref().is_some_and(|dir| dir.len() > MAX_FOLDER_BYTES) {
            return Err(refuse(format!("its folder's name is over {MAX_FOLDER_BYTES} bytes")));
        }
        let under = terms.under.iter().map(bind).collect::<Result<_>>()?;
        if let Some(why) = self.why_no_permit() {
            return Ok(format!(
                "No permit can come about, since {why}. The vote is for this call alone."
            ));
        }
        let scope = Permit::new(server, tool, terms.for_ms, 0, under).scope();
        let span = text::duration(terms.for_ms.try_into().unwrap_or(i64::MAX));
        let others = match self.threshold {
            Some(1) => "",
            _ => " It counts only if everyone who approves gives one, and then the narrowest does.",
        };
        Ok(format!(
            "For {span}, {scope} run without asking anyone. That holds for this caller under this rule, for up to {MAX_USES} calls, and includes those that wait now.{others}"
        ))
    }

    /// `None` if it has given one, or still could.
    pub(super) fn why_no_permit(&self) -> Option<String> {
        let gave_none =
            self.ballots.iter().find(|it| it.vote == Vote::Approve && it.permit.is_none());
        Some(match (self.state, gave_none) {
            _ if self.granted_permit.is_some() => return None,
            (_, Some(ballot)) => format!("{} approved without one", ballot.voter),
            (State::Waiting | State::Suspended, None) => {
                (self.caller == Some(CallerState::Gone)).then(|| "its gate is gone".to_owned())?
            }
            (State::Approved, None) => "the gate granted none".to_owned(),
            (state, None) => format!("the call ended as {}", state.name()),
        })
    }

    /// The folders that a permit might be limited to, the narrowest first.
    pub fn permit_folders(&self) -> Vec<String> {
        let named = self.arguments.iter().flat_map(target::all_named);
        // `..` is taken out, or the caller could make any folder look like a narrow one.
        let paths: Vec<_> = named
            .filter(|(text, _)| Path::new(text).is_absolute())
            .map(|(text, is_folder)| (without_climbing(Path::new(text)), is_folder))
            .collect();
        let Some((first, is_folder)) = paths.first() else { return Vec::new() };
        let is_plain = |dir: &str| dir.len() <= MAX_FOLDER_BYTES && text::visible(dir) == dir;
        let holds_all = |dir: &&Path| {
            dir.parent().is_some()
                && dir.to_str().is_some_and(is_plain)
                && paths.iter().all(|(path, _)| path.starts_with(dir))
        };
        let folders = first.ancestors().skip(usize::from(!is_folder)).filter(holds_all);
        let mut folders: Vec<_> = folders.map(|dir| dir.display().to_string()).collect();
        let project = self.project_around(&folders);
        folders.truncate(FOLDERS_SUGGESTED);
        folders.extend(project.filter(|dir| !folders.contains(dir)));
        folders
    }

    /// The one of `folders` that is the call's project. Some hosts start their servers in the home
    /// folder, which is no project.
    pub(super) fn project_around(&self, folders: &[String]) -> Option<String> {
        let project = Path::new(self.source.as_ref()?.project.as_ref()?);
        let is_home = Some(project) == dirs::home_dir().as_deref();
        folders.iter().find(|dir| Path::new(dir) == project && !is_home).cloned()
    }
}

impl Approver {
    /// The live permits that this approver may revoke, the first to end first.
    pub async fn permits(&self) -> Result<Vec<LivePermit>> {
        let sessions = self.client.sessions().await?;
        let reads =
            stream::iter(sessions).map(|session| async move { self.read_permit(&session).await });
        let permits: Vec<_> = reads.buffer_unordered(READS_AT_ONCE).try_collect().await?;
        let mut permits: Vec<_> =
            permits.into_iter().flatten().filter(LivePermit::has_its_gate).collect();
        permits.sort_by_key(|live| live.issued.permit.expires_at_unix_ms);
        Ok(permits)
    }

    /// `None`, with nothing asked of the runtime, unless it is the open session of a permit.
    pub async fn read_permit(&self, session: &SessionMetadata) -> Result<Option<LivePermit>> {
        let is_open = State::of(session, clock::wall_ms()) == State::Waiting;
        if !(is_open && LivePermit::is_session_of_one(session) && self.is_asked_in(session)) {
            return Ok(None);
        }
        match self.client.replay(&session.session_id, 0).await {
            Ok(history) => Ok(LivePermit::from_history(session, &history)),
            Err(error) if history::is_gone(&error) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// `id` starts the permit's id, or that of the call with which it was given. After a vote, a
    /// Decision session takes no more proposals, so the runtime itself refuses every later use.
    pub async fn revoke(&self, id: &str) -> Result<LivePermit> {
        let id = id.trim();
        let mut permits = self.permits().await?;
        permits.retain(|LivePermit { issued, .. }| {
            !id.is_empty()
                && (issued.permit.id.starts_with(id) || issued.granted_in.starts_with(id))
        });
        let live = match <[_; 1]>::try_from(permits) {
            Ok([live]) => live,
            Err(none) if none.is_empty() => {
                let name = self.name();
                return Err(ApproverError::Refused(format!(
                    "{name} has no live permit whose id starts with {id:?}"
                )));
            }
            Err(several) => {
                let count = several.len();
                return Err(ApproverError::Refused(format!(
                    "{count} ids start with {id:?}: give more of it"
                )));
            }
        };
        let (kind, vote) =
            Vote::Reject.message(Mode::Decision, wire::PERMIT_PROPOSAL_ID, "revoked");
        Session::presume(&self.client, &live.issued.permit.id, Mode::Decision)
            .send(kind, vote)
            .await?;
        Ok(live)
    }
}
