//! `init --apply`: a gate before each entry, in its place, and one policy for all.

use std::collections::HashSet;
use std::path::Path;

use serde_json::Value;

use super::discovery::{Undiscovered, discover_all};
use super::draft::Draft;
use super::drift::Drift;
use super::error::InitError;
use super::launcher::Launcher;
use super::task::Task;
use super::wrapping::{Change, Wrapping};
use super::{rules, selection};
use crate::os::env;
use crate::setup::hosts::{Backup, Entry, HostFile, RemoteEntry};
use crate::text;
use crate::wire::contract::policy::{LockedServer, Origin};

/// The entries of one file that are to change.
pub(super) struct Plan<'a> {
    pub file: &'a HostFile,
    pub wrappings: Vec<Wrapping<'a>>,
}

impl Task<'_> {
    pub async fn wrap(&self) -> Result<(), InitError> {
        let selection = self.select()?;
        let files = &selection.files;
        self.check_picked(files)?;
        let policy = self.policy_in(files, |entry| entry.wrapped().is_some());
        let mut draft = self.open_draft(&policy.map_or_else(|| self.default_policy(), Ok)?)?;
        if draft.has_lost_lock() {
            return Err(InitError::LostLock(draft.lock_path));
        }
        let (plans, all_writable) = self.plan(files, &mut draft)?;
        let mut is_whole = all_writable && !selection.is_partial;
        if plans.is_empty() {
            let mut entries = files.iter().flat_map(|file| &file.entries);
            if !entries.any(|entry| entry.gate().is_some() && self.picks(entry)) {
                return Err(InitError::NothingToGate);
            }
            self.tell("Nothing to change: each entry that can be gated already is.");
        } else {
            plans.iter().for_each(|plan| self.preview(plan));
            let question = "Start these servers once to list their tools, and make these changes?";
            if self.dialogue.ask(question) != Some(true) {
                return Err(InitError::Declined);
            }
            self.enrol(&plans, &mut draft).await?;
            draft.save()?;
            self.tell(format!(
                "Wrote {}, and the pins in {}.",
                draft.path.display(),
                draft.lock_path.display()
            ));
            is_whole &= self.write(&plans)?;
            self.tell("");
            self.tell_how_to_decide(&draft);
            self.warn_of_weaknesses(&draft, Vec::new()).await;
        }
        is_whole.then_some(()).ok_or(InitError::Partly)
    }

    /// It says which entries it leaves out, and returns whether every file can be written.
    pub(super) fn plan<'a>(
        &self,
        files: &'a [HostFile],
        draft: &mut Draft,
    ) -> Result<(Vec<Plan<'a>>, bool), InitError> {
        let hosts = files.iter().filter(|file| !file.entries.is_empty()).map(|file| file.host);
        let launcher = Launcher::new(draft, hosts, self.settings)?;
        let ours = |entry: &'a Entry| entry.wrapped().filter(|_| entry.runs(&draft.path));
        let entries = files.iter().flat_map(|file| &file.entries);
        let mut taken: HashSet<_> = entries.filter_map(ours).map(str::to_owned).collect();
        let (mut plans, mut all_writable) = (Vec::new(), true);
        for file in files {
            let mut wrappings = Vec::new();
            for entry in file.entries.iter().filter(|entry| self.picks(entry)) {
                let (key, change) = match (ours(entry), selection::obstacle(entry)) {
                    (Some(key), _)
                        if !draft.has_server(key)
                            && entry.gate().is_some_and(|it| it.remote().is_some()) =>
                    {
                        tracing::warn!(
                            "left out {} in {}: the policy has lost its url; run `init --undo` first",
                            entry.label,
                            file.path.display()
                        );
                        continue;
                    }
                    (Some(key), _) => (key.to_owned(), Change::mend(entry, &launcher)),
                    (None, None) => {
                        let key = key_for(file, entry, draft, &taken);
                        taken.insert(key.clone());
                        let change = Change::wrap(entry, &key, &launcher)?;
                        (key, change)
                    }
                    (None, Some(why)) => {
                        tracing::warn!(
                            "left out {} in {}: {why}",
                            entry.label,
                            file.path.display()
                        );
                        continue;
                    }
                };
                if !change.is_empty() || !draft.has_server(&key) {
                    wrappings.push(Wrapping { entry, key, change });
                }
            }
            match file.check_writable() {
                _ if wrappings.is_empty() => {}
                Ok(()) => plans.push(Plan { file, wrappings }),
                Err(why) if self.host_config.is_some() => return Err(why.into()),
                Err(why) => {
                    tracing::warn!("{why}");
                    all_writable = false;
                }
            }
        }
        Ok((plans, all_writable))
    }

    pub(super) fn preview(&self, Plan { file, wrappings }: &Plan) {
        let host = file.host.name();
        self.tell(format!("In {}:", file.path.display()));
        wrappings
            .iter()
            .flat_map(Wrapping::describe)
            .for_each(|line| self.tell(format!("  {line}")));
        if file.host.prompt_off().is_none() {
            self.tell(format!("  This file cannot turn off {host}'s own prompt. If it asks too, tell it to always allow these tools."));
        }
        if file.project.is_some() {
            self.tell("  The new paths are this machine's, so do not commit them for others.");
        }
        self.tell("");
    }

    /// Gives each server that the policy lacks its rules and pins. One that it has keeps them.
    pub(super) async fn enrol(
        &self,
        plans: &[Plan<'_>],
        draft: &mut Draft,
    ) -> Result<(), InitError> {
        let all = plans.iter().flat_map(|plan| plan.wrappings.iter().map(|it| (plan.file, it)));
        let mut keys = HashSet::new();
        let is_new =
            |it: &Wrapping| matches!(it.change, Change::Wrap { .. }) || !draft.has_server(&it.key);
        let new: Vec<_> = all.filter(|(_, it)| is_new(it) && keys.insert(&it.key)).collect();
        let servers = new.iter().map(|(_, it)| match it.entry.is_disabled {
            true => Err(Undiscovered::Disabled),
            false => Ok(it.entry.server(&it.key)?),
        });
        let offers = discover_all(servers.collect(), &draft.path, self.patience).await;
        draft.enforce_pins();
        for ((file, Wrapping { entry, key, .. }), offer) in new.into_iter().zip(offers) {
            if draft.has_server(key) {
                if let Some(remote) = &entry.remote
                    && draft.set_address(key, &remote.policy_fields())
                {
                    self.tell(format!(
                        "{key}: the policy takes the entry's new address or headers"
                    ));
                }
                let pins = draft.pins_of(key);
                let differs = offer.is_ok_and(|it| !Drift::between(pins.as_ref(), &it).is_empty());
                self.tell(match differs {
                    true => format!("{key}: it keeps its rules and pins, and DIFFERS from those pins; run `macp-mcp init --update`"),
                    false => format!("{key}: it keeps its rules and pins"),
                });
                continue;
            }
            let (file, label) = (file.path.display().to_string(), entry.label.clone());
            // The host's file goes on saying which tools are switched off.
            let origin = Origin { file, entry: label, only: None, never: Vec::new() };
            let locked = LockedServer {
                origin: Some(origin),
                offer: offer.as_ref().ok().map(|it| it.as_pins()),
            };
            let remote = entry.remote.iter().flat_map(RemoteEntry::policy_fields);
            let fields: Vec<_> =
                [("wrapped", Value::Bool(true))].into_iter().chain(remote).collect();
            draft.add_server(key, &fields, locked);
            let approvers = draft.approvers_of(Some(key)).join(", ");
            self.tell(match offer {
                Ok(offer) => {
                    let effects = draft.add_rules(key, &rules::for_offer(&offer, &entry.filter))?;
                    format!("{key}: {}", rules::summary(&effects, &approvers))
                }
                Err(why) => {
                    draft.add_rules(key, &rules::for_unlisted(&entry.filter))?;
                    let remedy = match why {
                        Undiscovered::Unresolved(_) if entry.remote.is_some() => format!(". Set its MACP_REMOTE_ variables in this shell, and run: macp-mcp init --update --server {}", text::shell_word(key)),
                        Undiscovered::NeedsLogin(_) => ", and then `macp-mcp init --update`".to_owned(),
                        Undiscovered::Unresolved(_) => format!(". Give it its values with: macp-mcp init --update --server {} --upstream COMMAND", text::shell_word(key)),
                        Undiscovered::QuotesSecret(_) => String::new(),
                        _ => ". `init --update` tries again".to_owned(),
                    };
                    format!("{key}: every tool needs {approvers}, because {why}{remedy}")
                }
            });
        }
        Ok(())
    }

    /// Whether every file could be written.
    pub(super) fn write(&self, plans: &[Plan]) -> Result<bool, InitError> {
        let (home, mut is_whole) = (env::home()?, true);
        for Plan { file, wrappings } in plans {
            if wrappings.iter().all(|it| it.change.is_empty()) {
                continue;
            }
            let backup = Backup::of(file, &home);
            match backup.edit(|document| wrappings.iter().for_each(|it| it.apply(document))) {
                Ok(()) => self.tell_of_edit(file, &backup.original()),
                Err(why) => {
                    tracing::warn!("{why}");
                    is_whole = false;
                }
            }
        }
        Ok(is_whole)
    }

    pub(super) fn tell_of_edit(&self, file: &HostFile, backup: &Path) {
        let path = file.path.display().to_string();
        self.tell(format!("Changed {path}. Restart {} to use it.", file.host.name()));
        self.tell(format!("  Its backup is {}", backup.display()));
        self.tell(format!(
            "  To undo: macp-mcp init --host-config {} --undo",
            text::shell_word(&path)
        ));
    }
}

/// The key that this entry had before, or else a free one that is near its name.
fn key_for(file: &HostFile, entry: &Entry, draft: &Draft, taken: &HashSet<String>) -> String {
    let is_wrapped = |key: &str| {
        let mut servers = draft.existing.iter().flat_map(|it| &it.servers);
        servers.any(|it| it.key == key && it.wrapped && it.is_remote() == entry.remote.is_some())
    };
    let earlier = draft.lock.servers.iter().find(|(key, locked)| {
        let origin = locked.origin.as_ref();
        origin.is_some_and(|it| it.entry == entry.label && file.is_at(Path::new(&it.file)))
            && is_wrapped(key)
            && !taken.contains(*key)
    });
    let name = rules::as_key(&entry.place.name);
    let with_host =
        format!("{name}-{}", file.host.name().to_lowercase().replace("the ", "").replace(' ', "-"));
    let numbered = (2..).map(|number| format!("{with_host}-{number}"));
    let mut keys = [name, with_host.clone()].into_iter().chain(numbered);
    let is_free = |key: &String| !taken.contains(key) && !draft.has_server(key);
    earlier
        .map(|(key, _)| key.clone())
        .or_else(|| keys.find(is_free))
        .expect("the numbers never end")
}
