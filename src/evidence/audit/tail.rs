//! Following a few calls in a log that may be long and still growing. Only those calls are kept,
//! and reading starts near the first of them and stops when none can change.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ops::ControlFlow;
use std::path::PathBuf;

use super::query::{Gathering, LoggedCall};
use super::reader::{Cursor, NEAR_BYTES};
use super::record::Entry;
use crate::model::CallNumber;

pub struct Tail {
    path: PathBuf,
    /// Every call that can still change is up to date as far as this.
    cursor: Cursor,
    gathering: Gathering,
    /// Those that the log lacks, or in whose records the chain breaks.
    missing: BTreeSet<CallNumber>,
    /// Of the sessions that have been asked about by id.
    numbers: HashMap<String, Option<CallNumber>>,
}

impl Tail {
    pub fn new(path: PathBuf) -> Self {
        let (cursor, gathering, missing, numbers) = Default::default();
        Self { path, cursor, gathering, missing, numbers }
    }

    /// False once the file is gone or has been cut short.
    pub fn is_in_place(&self) -> bool {
        let file = self.cursor.file(&self.path).metadata();
        file.is_ok_and(|file| file.is_file() && file.len() >= self.cursor.offset())
    }

    /// Whether the gate has ended. It is known only while some call is not final.
    pub fn is_closed(&self) -> bool {
        self.cursor.chain.closed
    }

    /// It has no arguments, nor what the log's first record says.
    pub fn call(&self, call: CallNumber) -> Option<&LoggedCall> {
        self.gathering.calls.get(&call)
    }

    /// The calls that these ended sessions decided. A new id takes a search from the log's start.
    pub fn numbers_of(&mut self, sessions: &HashSet<&str>) -> &HashMap<String, Option<CallNumber>> {
        self.numbers.retain(|id, _| sessions.contains(id.as_str()));
        let mut sought = sessions.clone();
        sought.retain(|id| !self.numbers.contains_key(*id));
        if !sought.is_empty() {
            Cursor::default().advance(&self.path, |record, _, _| {
                if let Entry::Held { call, session_id } = record.entry
                    && sought.remove(session_id.as_str())
                {
                    self.numbers.insert(session_id, Some(call));
                }
                if sought.is_empty() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            });
        }
        self.numbers.extend(sought.into_iter().map(|id| (id.to_owned(), None)));
        &self.numbers
    }

    /// Brings the `wanted` calls up to date, and forgets all others. A gate logs a call before it
    /// opens a session, so one that is not there yet never will be.
    pub fn follow(&mut self, wanted: &BTreeSet<CallNumber>) {
        self.gathering.calls.retain(|call, _| wanted.contains(call));
        self.missing.retain(|call| wanted.contains(call));
        let mut sought = wanted - &self.missing;
        sought.retain(|call| self.call(*call).is_none());
        let changing = self.gathering.calls.iter().filter(|(_, logged)| can_change(logged));
        let mut changing: BTreeSet<_> = changing.map(|(call, _)| *call).collect();
        if !changing.is_empty() {
            self.read_on(&mut sought, &mut changing, None);
        }
        while let Some(&first) = sought.first() {
            self.cursor = Cursor::near(&self.path, first);
            self.read_on(&mut sought, &mut changing, Some(first));
            self.missing.extend(sought.take(&first));
        }
    }

    /// Reads at least as far as `goal`, and on while a call is `changing` or others follow closely.
    fn read_on(
        &mut self,
        sought: &mut BTreeSet<CallNumber>,
        changing: &mut BTreeSet<CallNumber>,
        mut goal: Option<CallNumber>,
    ) {
        let (gathering, mut idle_bytes) = (&mut self.gathering, 0);
        self.cursor.advance(&self.path, |record, _, line| {
            let is_start = matches!(record.entry, Entry::Call { .. });
            idle_bytes += line.len() as u64;
            if let Some(call) = record.entry.call() {
                goal.take_if(|goal| is_start && call >= *goal);
                if changing.contains(&call) || is_start && sought.remove(&call) {
                    gathering.take(record, None);
                    idle_bytes = 0;
                    match gathering.calls.get(&call).is_some_and(can_change) {
                        true => changing.insert(call),
                        false => changing.remove(&call),
                    };
                }
            }
            let is_done = sought.is_empty() || idle_bytes > NEAR_BYTES;
            match goal.is_none() && changing.is_empty() && is_done {
                true => ControlFlow::Break(()),
                false => ControlFlow::Continue(()),
            }
        });
        if self.cursor.chain.fault.is_some() {
            self.gathering.calls.retain(|call, _| !changing.contains(call));
            self.missing.append(changing);
        }
    }
}

/// A call that is cancelled at once has its outcome before its session.
fn can_change(call: &LoggedCall) -> bool {
    !call.is_final() || call.session_id.is_none()
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::io::Write;

    use super::super::record::{FORMAT, Record};
    use super::*;
    use crate::model::{EffectKind, Outcome};

    /// A log in memory, so that a test chooses how much of it is on disk.
    struct Script {
        bytes: Vec<u8>,
        records: u64,
        head: String,
        last_call: CallNumber,
        file: tempfile::NamedTempFile,
    }

    impl Script {
        fn new() -> Self {
            let (bytes, records, head, last_call) = Default::default();
            let file = tempfile::NamedTempFile::new().unwrap();
            let mut script = Self { bytes, records, head, last_call, file };
            let start = serde_json::json!({
                "type": "start", "format": FORMAT, "log": "l", "gate": "g", "gate_version": "", "policy_digest": "",
            });
            script.add(serde_json::from_value(start).unwrap());
            script
        }

        fn add(&mut self, entry: Entry) {
            let prev = self.head.clone();
            let record = Record { seq: self.records, prev, at_unix_ms: 1, entry: &entry };
            let (line, hash) = record.seal().unwrap();
            self.bytes.extend(line);
            (self.records, self.head) = (self.records + 1, hash);
        }

        fn hold(&mut self) -> CallNumber {
            let call = self.last_call.next();
            self.last_call = call;
            self.add(Entry::Call {
                call,
                server: "s".into(),
                tool: "t".into(),
                context_id: None,
                arguments: "x".repeat(200).into(),
                rule: String::new(),
                effect: EffectKind::Approve,
                host: None,
                caller: None,
            });
            self.add(Entry::Held { call, session_id: format!("session-{call}") });
            call
        }

        fn end(&mut self, call: CallNumber, outcome: Outcome) {
            self.add(Entry::Outcome { call, outcome, reason: None, result: None, unsent: false });
        }

        fn finished_calls(&mut self, count: usize) -> Vec<CallNumber> {
            let one = |_| {
                let call = self.hold();
                self.add(Entry::Forward { call });
                self.end(call, Outcome::Succeeded);
                call
            };
            (0..count).map(one).collect()
        }

        fn save(&self) -> Tail {
            fs::write(self.file.path(), &self.bytes).unwrap();
            Tail::new(self.file.path().to_owned())
        }
    }

    fn outcomes(tail: &mut Tail, wanted: &[CallNumber]) -> Vec<Option<Outcome>> {
        tail.follow(&wanted.iter().copied().collect());
        wanted.iter().map(|call| Some(tail.call(*call)?.outcome)).collect()
    }

    #[test]
    fn a_log_that_grows_a_byte_at_a_time_is_followed() {
        let mut script = Script::new();
        let call = script.hold();
        let (mut tail, saved) = (script.save(), script.bytes.len());
        script.add(Entry::Forward { call });
        script.end(call, Outcome::Failed);
        let mut file = fs::OpenOptions::new().append(true).open(script.file.path()).unwrap();
        let mut seen = outcomes(&mut tail, &[call]);
        for byte in &script.bytes[saved..] {
            file.write_all(&[*byte]).unwrap();
            seen.extend(outcomes(&mut tail, &[call]));
        }
        seen.dedup();
        assert_eq!(seen, [Outcome::Pending, Outcome::Unknown, Outcome::Failed].map(Some));
    }

    #[test]
    fn any_call_of_a_long_log_is_found_and_no_other_is_kept() {
        let mut script = Script::new();
        let calls = script.finished_calls(400);
        let mut tail = script.save();
        for call in calls.iter().rev().step_by(21) {
            assert_eq!(outcomes(&mut tail, &[*call]), [Some(Outcome::Succeeded)]);
            assert_eq!(tail.gathering.calls.len(), 1);
        }
        let (succeeded, absent) = (Some(Outcome::Succeeded), script.last_call.next());
        let scattered = [calls[0], calls[1], calls[200], calls[399], absent];
        assert_eq!(
            outcomes(&mut tail, &scattered),
            [succeeded, succeeded, succeeded, succeeded, None]
        );
        let numbers = tail.numbers_of(&["session-7", "session-0"].into());
        assert_eq!((numbers["session-7"], numbers["session-0"]), (Some(calls[6]), None));
    }

    /// Damage shows what is read, since a reader that met it would lose the call.
    #[test]
    fn what_lies_far_before_a_call_or_has_been_read_is_not_read_again() {
        let mut script = Script::new();
        script.finished_calls(100);
        script.bytes[1000] ^= 1;
        let (call, held_at) = (script.hold(), script.bytes.len());
        let later = script.finished_calls(100);
        let mut tail = script.save();
        assert_eq!(outcomes(&mut tail, &[call]), [Some(Outcome::Pending)]);

        script.bytes[held_at + 1000] ^= 1;
        script.add(Entry::Forward { call });
        script.end(call, Outcome::Succeeded);
        let mut afresh = script.save();
        assert_eq!(outcomes(&mut tail, &[call, later[99]]), [Some(Outcome::Succeeded); 2]);
        assert_eq!(outcomes(&mut afresh, &[call]), [None]);
    }

    #[test]
    fn a_call_that_is_held_anew_goes_by_its_later_session_until_it_has_ended() {
        let mut script = Script::new();
        let call = script.hold();
        script.end(call, Outcome::Pending);
        script.add(Entry::Held { call, session_id: "anew".into() });
        let mut tail = script.save();
        outcomes(&mut tail, &[call]);
        assert!(tail.call(call).unwrap().caller_has_left);

        script.end(call, Outcome::Expired);
        script.add(Entry::Held { call, session_id: "late".into() });
        script.save();
        let logged = &super::super::query::calls_in(script.file.path(), |_| true).0[0];
        assert_eq!(logged.session_id.as_deref(), Some("anew"));
        assert_eq!(logged.withdrawn_sessions, ["session-1"]);
    }

    #[test]
    fn going_back_for_one_call_applies_no_record_twice_to_another() {
        let mut script = Script::new();
        let (earlier, call) = (script.hold(), script.hold());
        script.end(call, Outcome::Pending);
        script.add(Entry::Forward { call });
        let mut tail = script.save();
        outcomes(&mut tail, &[call]);
        outcomes(&mut tail, &[earlier, call]);
        let outcome = Outcome::Cancelled;
        script.add(Entry::Outcome { call, outcome, reason: None, result: None, unsent: true });
        script.save();
        outcomes(&mut tail, &[earlier, call]);
        assert_eq!(tail.call(call).unwrap().forwarded_at_unix_ms, None);
    }
}
