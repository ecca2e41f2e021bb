//! A policy and its lock file, while `init` writes or extends them. What the user wrote stays as it is.

use std::fs;
use std::path::{Path, PathBuf};

use jsonc_parser::cst::{CstObject, CstRootNode};
use serde_json::{Value, json};

use super::error::InitError;
use super::lines::{Terms, line_of, one_line, repetition};
use super::rules::{self, Placing, Wanted};
use crate::model::EffectKind;
use crate::os::{self, env};
use crate::policy::{DEFAULT_HOLD_MS, Effect, Policy, PolicyFault, Rule, Version, pins};
use crate::setup::hosts::verbatim;
use crate::setup::registered;
use crate::wire::contract::policy::{Lock, LockFormat, LockedOffer, LockedServer};
use crate::wire::contract::wire::DEFAULT_TTL_MS;
use crate::wire::json;

const EMPTY: &str = r#"{
  "version": 2,
  "default": "deny",
  "notify_desktop": true,
  "servers": {
  },
  "rules": [
  ]
}
"#;
const PERMIT_MS: u64 = 3_600_000;
/// A rule's keys that say who decides, and how.
const TERMS: [&str; 7] =
    ["participants", "threshold", "mode", "veto", "ttl_ms", "permit_ms", "policy_version"];

pub struct Draft {
    /// Absolute.
    pub path: PathBuf,
    /// As it was when it was opened.
    pub existing: Option<Policy>,
    pub lock: Lock,
    pub lock_path: PathBuf,
    text: String,
    /// Both files, as they were read.
    read: [Option<Vec<u8>>; 2],
    /// One who was named stands in place of the policy's.
    approver: Approver,
    gate_id: String,
}

/// The policy's text at some moment.
pub struct Checkpoint(String);

enum Approver {
    Named(String),
    Fallback(String),
}

impl Draft {
    pub fn open(path: &Path, named: Option<String>, gate_id: &str) -> Result<Self, InitError> {
        let path = std::path::absolute(path)?;
        let exists = path.symlink_metadata().is_ok();
        let existing = exists.then(|| Policy::load_unpinned(&path, gate_id)).transpose()?;
        if existing.as_ref().is_some_and(|policy| policy.version == Version::V1) {
            return Err(InitError::Version1(path));
        }
        let lock_path = registered::lock_of(existing.as_ref(), &path);
        let read = [&path, &lock_path].map(|file| fs::read(file).ok());
        let lock = read[1].as_ref().map(|_| pins::read_lock(&lock_path)).transpose()?;
        let mut empty = Lock { format: LockFormat::MacpMcpLock1, servers: Default::default() };
        // With its lock lost, no tool counts as accepted.
        for policy in existing.iter().filter(|policy| policy.lock.is_some()) {
            let listed = policy.servers.iter().filter(|it| !rules::is_unlisted(policy, &it.key));
            let offer = Some(LockedOffer { instructions: None, tools: Default::default() });
            let nothing = LockedServer { origin: None, offer };
            empty.servers.extend(listed.map(|server| (server.key.clone(), nothing.clone())));
        }
        let text = match exists {
            true => json::read_text(&path).map_err(|why| PolicyFault::in_file(&path, why))?.0,
            false => EMPTY.to_owned(),
        };
        let approver = named.map(Approver::Named).or(env::login_name().map(Approver::Fallback));
        let draft = Self {
            lock: lock.filter(|_| exists).map_or(empty, |(lock, _)| lock),
            approver: approver.ok_or(InitError::NoApprover)?,
            gate_id: gate_id.to_owned(),
            path,
            existing,
            lock_path,
            text,
            read,
        };
        match draft.approvers().iter().any(|name| name == gate_id) {
            true => Err(InitError::ApproverIsGate(gate_id.to_owned())),
            false => Ok(draft),
        }
    }

    /// It fails until there is a server.
    pub fn policy(&self) -> Result<Policy, InitError> {
        let folder = self.path.parent().unwrap_or(&self.path);
        Policy::from_json(&self.document(), String::new(), folder, &self.gate_id)
            .map_err(|flaw| InitError::Invalid(self.path.clone(), flaw))
    }

    fn document(&self) -> Value {
        json::parse(&self.text).expect("it loaded, and each edit keeps it JSON")
    }

    fn edit(&mut self, edit: impl FnOnce(CstObject)) {
        let root = CstRootNode::parse(&self.text, &Default::default()).expect("it is JSON");
        edit(root.object_value_or_set());
        self.text = root.to_string();
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint(self.text.clone())
    }

    pub fn go_back(&mut self, Checkpoint(text): Checkpoint) {
        self.text = text;
    }

    pub fn has_server(&self, key: &str) -> bool {
        self.document()["servers"].get(key).is_some()
    }

    /// `None` holds a request until its call is decided.
    pub fn hold_ms(&self) -> Option<u64> {
        Some(self.document()["hold_ms"].as_u64().unwrap_or(DEFAULT_HOLD_MS)).filter(|ms| *ms > 0)
    }

    pub fn longest_ttl_ms(&self) -> u64 {
        let rules = self.existing.iter().flat_map(|policy| &policy.rules);
        let ttls = rules.filter_map(|rule| match &rule.effect {
            Effect::Approve(approval) => Some(approval.ttl_ms),
            Effect::Allow | Effect::Deny => None,
        });
        ttls.fold(DEFAULT_TTL_MS, u64::max)
    }

    /// Unless the policy has that key.
    pub fn set_default(&mut self, key: &str, value: Value) {
        self.edit(|top| {
            let mut names = top.properties().into_iter().map(|member| member.decoded_name());
            let at = names.position(|name| name.as_deref() == Some("servers")).unwrap_or_default();
            if top.get(key).is_none() {
                top.insert(at, key, verbatim(value.to_string()));
            }
        });
    }

    pub fn has_lost_lock(&self) -> bool {
        self.read[1].is_none() && self.existing.as_ref().is_some_and(|it| it.lock.is_some())
    }

    pub fn enforces_pins(&self) -> bool {
        self.document().get("pins").is_some()
    }

    pub fn pins_of(&self, key: &str) -> Option<LockedOffer> {
        self.lock.servers.get(key)?.offer.clone()
    }

    pub fn enforce_pins(&mut self) {
        let name = self.lock_path.file_name().map(|name| name.to_string_lossy());
        self.set_default("pins", json!(name));
    }

    pub fn add_server(&mut self, key: &str, fields: &[(&str, Value)], locked: LockedServer) {
        let server = verbatim(one_line(fields));
        self.edit(|top| drop(top.object_value_or_set("servers").append(key, server)));
        self.lock.servers.insert(key.to_owned(), locked);
    }

    /// Whether that changed anything. What a host's entry cannot say stays as the policy has it.
    pub fn set_address(&mut self, key: &str, fields: &[(&str, Value)]) -> bool {
        let (was, is) = (self.document()["servers"][key].take(), json::parse(&one_line(fields)));
        let is = is.expect("it was written as JSON");
        let is_changed =
            |name: &&str| was[name] != is[name] && (*name != "oauth" || is[name].is_object());
        let changed: Vec<_> = fields.iter().map(|(name, _)| *name).filter(is_changed).collect();
        self.edit(|top| {
            let server = top.object_value_or_set("servers").object_value_or_set(key);
            for &name in &changed {
                server.get(name).into_iter().for_each(|old| old.remove());
                if !is[name].is_null() {
                    server.append(name, verbatim(is[name].to_string()));
                }
            }
        });
        !changed.is_empty()
    }

    /// What each tool then gets.
    pub fn add_rules(
        &mut self,
        key: &str,
        wanted: &[Wanted],
    ) -> Result<Vec<EffectKind>, InitError> {
        self.add_rules_on(key, wanted, &self.terms(Some(key)))
    }

    pub fn add_rules_on(
        &mut self,
        key: &str,
        wanted: &[Wanted],
        terms: &Terms,
    ) -> Result<Vec<EffectKind>, InitError> {
        let mut effects = Vec::new();
        // A wildcard bears on where other rules must stand. One tool's rule does not.
        for apart in wanted.chunk_by(|one, next| one.is_one_tool() && next.is_one_tool()) {
            effects.extend(self.add_independent_rules(key, apart, terms)?);
        }
        Ok(effects)
    }

    fn add_independent_rules(
        &mut self,
        key: &str,
        wanted: &[Wanted],
        terms: &Terms,
    ) -> Result<Vec<EffectKind>, InitError> {
        let (policy, document) = (self.policy()?, self.document());
        let (mut effects, mut lines) = (Vec::new(), Vec::new());
        for rule in wanted {
            effects.push(match rules::place(&policy, key, rule) {
                Placing::Settled(effect) => effect,
                Placing::Before { at, repeats, settled } => {
                    let repeats = repeats.into_iter().map(|index| &document["rules"][index]);
                    lines.extend(repeats.map(|old| (at, repetition(key, rule, old))));
                    lines.extend(settled.is_none().then(|| (at, line_of(key, rule, terms))));
                    settled.unwrap_or(rule.effect)
                }
            });
        }
        lines.sort_by_key(|(at, _)| *at);
        self.edit(|top| {
            let list = top.array_value_or_set("rules");
            for (added, (at, line)) in lines.into_iter().enumerate() {
                list.insert(at + added, verbatim(line));
            }
        });
        Ok(effects)
    }

    /// Only among the rules that are for this one server and have no condition.
    pub fn remove_rules(
        &mut self,
        key: &str,
        is_picked: impl Fn(&Rule) -> bool,
    ) -> Result<(), InitError> {
        let policy = self.policy()?;
        self.edit(|top| {
            for (line, rule) in
                top.array_value_or_set("rules").elements().into_iter().zip(&policy.rules)
            {
                if rule.when.is_none() && rules::is_own(&policy, rule, key) && is_picked(rule) {
                    line.remove();
                }
            }
        });
        Ok(())
    }

    /// It is never empty.
    pub fn approvers(&self) -> Vec<String> {
        self.approvers_of(None)
    }

    pub fn approvers_of(&self, key: Option<&str>) -> Vec<String> {
        serde_json::from_value(self.terms(key)[0].1.clone()).expect("a policy's are names")
    }

    /// Those of the server's other rules, or of the policy's.
    pub fn terms(&self, key: Option<&str>) -> Terms {
        let document = self.document();
        let rules = document["rules"].as_array().into_iter().flatten();
        let approving = rules.filter(|rule| rule["effect"] == "approve");
        match (&self.approver, approving.min_by_key(|rule| rule["server"].as_str() != key)) {
            (Approver::Fallback(_), Some(rule)) => {
                let mut rule = rule.clone();
                if rule["description"] == rules::UNLISTED {
                    rule["permit_ms"] = PERMIT_MS.into();
                }
                TERMS.map(|term| (term, rule[term].clone())).into()
            }
            (Approver::Named(name) | Approver::Fallback(name), _) => {
                vec![("participants", json!([name])), ("permit_ms", json!(PERMIT_MS))]
            }
        }
    }

    pub fn save(&self) -> Result<(), InitError> {
        self.policy()?;
        let lock = format!("{:#}\n", json!(self.lock));
        let files = [(&self.path, &self.text), (&self.lock_path, &lock)];
        for ((path, text), read) in files.iter().zip(&self.read) {
            if fs::read(path).ok() != *read {
                return Err(InitError::Raced(path.to_path_buf()));
            }
            if text.len() as u64 > json::MAX_FILE_BYTES {
                return Err(InitError::TooLarge(path.to_path_buf()));
            }
        }
        let mut changed: Vec<_> = files.into_iter().zip(&self.read).collect();
        changed.retain(|((_, text), read)| read.as_deref() != Some(text.as_bytes()));
        // A new policy must find its lock. An old one must have a tool's rule before its pin frees it.
        if self.read[1].is_none() {
            changed.reverse();
        }
        for ((path, text), _) in changed {
            let write = || {
                os::create_private_folder(path.parent().unwrap_or(path))?;
                os::replace(path, text.as_bytes())
            };
            write().map_err(|error| InitError::Unwritable(path.clone(), error))?;
        }
        Ok(())
    }
}
