//! Plain `init`, and `--apply --merge`: one gate, and one entry, for several servers.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::discovery::{Undiscovered, discover_all};
use super::draft::Draft;
use super::error::InitError;
use super::launcher::Launcher;
use super::member::Member;
use super::prefix::Names;
use super::task::Task;
use super::{rules, secrets};
use crate::model::EffectKind;
use crate::os::env::{self, PLACEHOLDER};
use crate::setup::hosts::{Backup, Document, Entry, Host, HostFile, Place};
use crate::text;
use crate::wire::contract::policy::{LockedServer, Origin};

/// A server that is given on the command line.
pub struct Upstream {
    pub words: Vec<String>,
    /// The names of this shell's variables that it needs.
    pub variables: Vec<String>,
}

/// An entry's keys that mean the same for a gate.
const CARRIED: [&str; 4] = ["source", "required", "startup_timeout_sec", "startup_timeout_ms"];

/// The gate's entry.
struct Merged<'a> {
    members: Vec<Member<'a>>,
    host: Host,
    place: Place,
    launcher: Launcher,
    words: Vec<String>,
    /// What the policy does with each server's tools.
    summaries: Vec<String>,
}

impl Task<'_> {
    /// Writes a policy, and prints the entry for it.
    pub async fn print(&self, upstream: Upstream) -> Result<(), InitError> {
        let mut draft = self.new_draft()?;
        let file = self.host_config.as_deref().map(HostFile::read).transpose()?;
        let members = match &file {
            Some(file) => self.members_in(file)?,
            None => vec![Member::of_command(
                self.picked.first().cloned(),
                upstream.words,
                upstream.variables,
            )?],
        };
        let merged = self.merge(file.as_ref(), members, &mut draft).await?;
        self.save(&draft, &merged)?;
        self.tell("");
        self.tell(match &file {
            Some(_) => format!(
                "In the host's file, replace {} with this entry, and restart the host:",
                merged.labels()
            ),
            None => {
                "Give your MCP host this entry, in place of any that starts the server directly:"
                    .to_owned()
            }
        });
        self.dialogue.show(&merged.printed(PLACEHOLDER));
        self.finish(&draft, &merged).await;
        Ok(())
    }

    /// Writes a policy, and puts the entry for it in place of the servers' own.
    pub async fn apply_merged(&self) -> Result<(), InitError> {
        let files = self.select()?.files;
        let [file] = &files[..] else { return Err(InitError::NoHostFile) };
        let is_merged = |entry: &Entry| entry.wrapped().is_none() && entry.gate().is_some();
        let policy = self.policy_in(&files, is_merged).filter(|policy| policy.exists());
        if policy.is_some_and(|policy| file.entries.iter().any(|entry| entry.runs(&policy))) {
            self.tell(
                "Nothing to change: this file has its gate. `init --update` adds new servers.",
            );
            return Ok(());
        }
        file.check_writable()?;
        let (mut draft, members) = (self.new_draft()?, self.members_in(file)?);
        let labels =
            members.iter().flat_map(|member| member.entry).map(|entry| entry.label.as_str());
        let question = format!(
            "Start these servers once to list their tools: {}?",
            labels.collect::<Vec<_>>().join(", ")
        );
        if !members.is_empty() && self.dialogue.ask(&question) != Some(true) {
            return Err(InitError::Declined);
        }
        draft.enforce_pins();
        let merged = self.merge(Some(file), members, &mut draft).await?;
        self.tell(format!(
            "In {}, this entry replaces {}, and takes over their variables' values:",
            file.path.display(),
            merged.labels()
        ));
        self.dialogue.show(&merged.printed(text::MASKED));
        if self.dialogue.ask("Make this change?") != Some(true) {
            return Err(InitError::Declined);
        }
        self.save(&draft, &merged)?;
        let backup = Backup::of(file, &env::home()?);
        backup.edit(|document| {
            // Written first, so that a list is never empty, and keeps its place in the file.
            merged.write(document, Secrets::Kept);
            let entries = merged.members.iter().flat_map(|member| member.entry);
            entries
                .filter(|it| it.place.name != merged.place.name)
                .for_each(|it| document.remove(&it.place.at(&[])));
        })?;
        self.tell_of_edit(file, &backup.original());
        self.finish(&draft, &merged).await;
        Ok(())
    }

    fn new_draft(&self) -> Result<Draft, InitError> {
        let path = std::path::absolute(self.policy_here())?;
        if path.symlink_metadata().is_ok() {
            Err(InitError::Exists(path))
        } else {
            self.open_draft(&path)
        }
    }

    fn members_in<'a>(&self, file: &'a HostFile) -> Result<Vec<Member<'a>>, InitError> {
        self.check_picked(std::slice::from_ref(file))?;
        Ok(Member::all_in(file, &self.picked))
    }

    async fn merge<'a>(
        &self,
        file: Option<&HostFile>,
        members: Vec<Member<'a>>,
        draft: &mut Draft,
    ) -> Result<Merged<'a>, InitError> {
        let host = file.map_or(Host::Unknown, |file| file.host);
        let launcher = Launcher::new(draft, [host].into_iter(), self.settings)?;
        let words = launcher.words(host, &[])?;
        let servers = members.iter().map(|member| Ok(member.server()?)).collect();
        let mut found = Vec::new();
        for (offer, member) in
            discover_all(servers, &draft.path, self.patience).await.into_iter().zip(members)
        {
            match offer {
                Ok(offer) => found.push((member, offer)),
                Err(Undiscovered::NeedsLogin(_)) => tracing::warn!(
                    "left out {}: it needs a login; `init --apply` can gate it in place",
                    member.name.as_deref().unwrap_or("the server")
                ),
                Err(why) => tracing::warn!(
                    "left out {}: {why}",
                    member.name.as_deref().unwrap_or("the server")
                ),
            }
        }
        let (is_alone, mut names) = (found.len() == 1, Names::default());
        let (mut members, mut summaries, mut name) = (Vec::new(), Vec::new(), "gate".to_owned());
        for (member, offer) in found {
            let own_name = offer.name.as_deref().and_then(|name| name.rsplit('/').next());
            let mut key = rules::as_key(member.name.as_deref().or(own_name).unwrap_or_default());
            while draft.has_server(&key) {
                key.push('_');
            }
            let wanted = rules::for_offer(&offer, &member.filter());
            let shown = wanted.iter().filter(|rule| rule.effect != EffectKind::Deny);
            let shown: Vec<_> = shown.map(|rule| rule.tool.as_str()).collect();
            let prefix =
                Some(names.claim(&key, &shown, offer.has_prompts)).filter(|it| !it.is_empty());
            let renaming = prefix.as_ref().map(|it| format!("; their names now start with {it}"));
            let shared =
                vec![("prefix", json!(prefix)), ("optional", json!((!is_alone).then_some(true)))];
            let origin = file.zip(member.entry).map(|(file, entry)| Origin {
                file: file.path.display().to_string(),
                entry: entry.label.clone(),
                only: entry.filter.only.clone(),
                never: entry.filter.never.clone(),
            });
            draft.add_server(
                &key,
                &[member.fields(), shared].concat(),
                LockedServer { origin, offer: Some(offer.as_pins()) },
            );
            let effects = draft.add_rules(&key, &wanted)?;
            summaries.push(format!(
                "  {key}: {}{}",
                rules::summary(&effects, &draft.approvers().join(", ")),
                renaming.unwrap_or_default()
            ));
            if is_alone {
                name = member.name.clone().unwrap_or(key);
            }
            members.push(member);
        }
        let first = members.first().ok_or(InitError::NothingToGate)?.entry;
        let list = first.map_or(vec!["mcpServers".to_owned()], |entry| entry.place.list.clone());
        let mut place = Place::new(host, list, &name);
        while !is_alone && file.is_some_and(|file| file.entry_at(&place).is_some()) {
            place.name.insert_str(0, "macp-");
        }
        Ok(Merged { members, host, place, launcher, words, summaries })
    }

    fn save(&self, draft: &Draft, merged: &Merged) -> Result<(), InitError> {
        draft.save()?;
        let path = draft.path.display();
        self.tell(format!("Wrote {path}. It has each server's command line or url, and denies tools that it does not name."));
        merged.summaries.iter().for_each(|summary| self.tell(summary));
        Ok(())
    }

    async fn finish(&self, draft: &Draft, merged: &Merged<'_>) {
        self.tell("");
        self.tell_how_to_decide(draft);
        let mut losers = BTreeMap::<_, Vec<_>>::new();
        for member in &merged.members {
            losers.entry(member.lost_variables()).or_default().extend(member.name.clone());
        }
        for (lost, names) in losers.into_iter().filter(|(lost, _)| !lost.is_empty()) {
            tracing::warn!(
                "warning: {} will no longer get these variables, unless env_passthrough names them: {}",
                names.join(", "),
                lost.join(" ")
            );
        }
        let kept = merged.members.iter().filter(|member| member.keeps_command());
        self.warn_of_weaknesses(draft, kept.flat_map(|member| member.words.clone()).collect())
            .await;
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Secrets {
    Kept,
    ReplacedBy(&'static str),
}

impl Merged<'_> {
    fn labels(&self) -> String {
        let entries = self.members.iter().flat_map(|member| member.entry);
        entries.map(|entry| entry.label.as_str()).collect::<Vec<_>>().join(", ")
    }

    fn printed(&self, stand_in: &'static str) -> String {
        let mut document = Document::empty(self.host);
        self.write(&mut document, Secrets::ReplacedBy(stand_in));
        document.text()
    }

    fn write(&self, document: &mut Document, secrets: Secrets) {
        let Self { members, host, place, launcher, .. } = self;
        let mut words = self.words.clone();
        for member in members.iter().filter(|member| member.keeps_command()) {
            words.push("--upstream".to_owned());
            words.extend(match secrets {
                Secrets::Kept => member.words.clone(),
                Secrets::ReplacedBy(stand_in) => secrets::replaced(*host, &member.words, stand_in),
            });
        }
        document.set(&place.at(&[]), &json!({}));
        place.replace_words(document, 0, &words);

        let passed = members.iter().flat_map(Member::passed).map(|(name, value)| match secrets {
            Secrets::Kept => (name.clone(), value.clone()),
            Secrets::ReplacedBy(stand_in) => {
                (name.clone(), secrets::printable(*host, value, stand_in))
            }
        });
        let env: BTreeMap<_, _> = passed.chain(launcher.variables(*host)).collect();
        if !env.is_empty() {
            document.set(&place.at(place.env_keys()), &json!(env));
        }
        let entries = || members.iter().flat_map(|member| member.entry);
        if let Some(kind) = entries().find_map(Entry::local_type) {
            document.set(&place.at(&["type"]), &kind.into());
        }
        for key in CARRIED {
            if let Some(value) =
                entries().map(|entry| entry.get(&[key])).find(|value| !value.is_null())
            {
                document.set(&place.at(&[key]), value);
            }
        }
        let mut forwarded: Vec<Value> =
            members.iter().flat_map(|it| it.forwarded.clone()).map(Into::into).collect();
        forwarded.sort_by_key(Value::to_string);
        forwarded.dedup();
        for setting in
            launcher.settings(*host, entries().filter_map(Entry::timeout_ms).max(), &forwarded)
        {
            document.set(&place.at(&[setting.key]), &setting.value);
        }
    }
}
