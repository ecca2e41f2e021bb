//! `init --update`: what has changed since the pins were written, one question each.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::discovery::{Undiscovered, discover_all};
use super::draft::Draft;
use super::drift::Drift;
use super::error::InitError;
use super::task::Task;
use super::wrap::Plan;
use super::wrapping::Wrapping;
use crate::model::EffectKind;
use crate::policy::Server;
use crate::setup::hosts::{Entry, Filter, HostFile, is_same_path};
use crate::setup::offer::{Offer, is_read_only};
use crate::setup::registered;
use crate::text;

pub struct Updated {
    /// Those that were written, and that running gates are to take.
    pub policies: Vec<PathBuf>,
    /// Every server that can be listed was, and every question was answered.
    pub is_whole: bool,
}

#[derive(Default)]
struct Answers {
    accepted: usize,
    declined: usize,
    unanswered: usize,
}

impl Task<'_> {
    /// `upstream` is the command of the one picked server, if no entry can give it.
    pub async fn update(&self, upstream: Vec<OsString>) -> Result<Updated, InitError> {
        let selection = self.select()?;
        let named = self.policy_in(&selection.files, |_| true);
        let default = self.default_policy()?;
        let usual =
            named.unwrap_or_else(|| if default.exists() { default } else { self.policy_here() });
        let mut paths = Vec::from_iter(usual.exists().then(|| usual.clone()));
        if self.policy.is_none() && self.host_config.is_none() && self.picked.is_empty() {
            for path in registered::drifted_policies() {
                paths.extend((!paths.iter().any(|it| is_same_path(it, &path))).then_some(path));
            }
        }
        if paths.is_empty() {
            return Err(InitError::NoPolicy(std::path::absolute(usual)?));
        }
        let mut updated = Updated { policies: Vec::new(), is_whole: !selection.is_partial };
        for path in paths {
            self.update_one(&path, selection.files.clone(), upstream.clone(), &mut updated).await?;
        }
        Ok(updated)
    }

    async fn update_one(
        &self,
        path: &Path,
        mut files: Vec<HostFile>,
        upstream: Vec<OsString>,
        updated: &mut Updated,
    ) -> Result<(), InitError> {
        let mut draft = self.open_draft(path)?;
        self.tell(format!("Checking the servers of {}", draft.path.display()));
        let origins: Vec<_> = draft.lock.servers.values().flat_map(|it| &it.origin).collect();
        // Only a file that uses the policy has asked for its new servers to be gated.
        files.retain(|file| {
            // A stranger's project may name your policy, and must not get its commands run for that.
            let is_known =
                file.project.is_none() || origins.iter().any(|it| file.is_at(it.file.as_ref()));
            self.host_config.is_some()
                || (is_known && file.entries.iter().any(|it| it.runs(&draft.path)))
        });
        let (in_use, files) = (files.len(), registered::with_origins(files, &draft.lock_path));

        let (mut answers, mut is_whole) = (Answers::default(), true);
        let servers = self.servers_to_list(&draft, &files, upstream)?;
        let gates: Vec<_> =
            servers.iter().map(|it| registered::gate_of(it, &draft.path, &files)).collect();
        let started = servers.iter().zip(&gates).map(|(server, gate)| as_started(server, *gate));
        let offers = discover_all(started.collect(), &draft.path, self.patience).await;
        for ((server, gate), offer) in servers.iter().zip(gates).zip(offers) {
            let origin = draft.lock.servers.get(&server.key).and_then(|it| it.origin.as_ref());
            let filter =
                gate.filter(|_| server.wrapped).map_or(origin.into(), |it| it.filter.clone());
            match offer {
                Ok(offer) => self.review(&mut draft, &server.key, &offer, &filter, &mut answers)?,
                Err(why) => {
                    is_whole &= matches!(
                        why,
                        Undiscovered::Disabled
                            | Undiscovered::Unresolved(_)
                            | Undiscovered::Unregistered
                            | Undiscovered::QuotesSecret(_)
                    );
                    tracing::warn!("{} was not checked: {why}", server.key);
                }
            }
        }

        let (mut plans, all_writable) = self.plan(&files[..in_use], &mut draft)?;
        // One that has its rules and no gate was undone on purpose.
        let was_undone = |it: &Wrapping| it.entry.gate().is_none() && draft.has_server(&it.key);
        plans.iter_mut().for_each(|plan| plan.wrappings.retain(|it| !was_undone(it)));
        plans = plans.into_iter().flat_map(|plan| self.accepted_of(plan, &mut answers)).collect();
        if !plans.is_empty() {
            self.enrol(&plans, &mut draft).await?;
        }
        let Answers { accepted, declined, unanswered } = answers;
        let changes = |count| text::counted(count, "change");
        if accepted > 0 {
            draft.save()?;
            self.tell(format!(
                "Wrote {} to {} and its pins. Restart any host that still runs an older server.",
                changes(accepted),
                draft.path.display()
            ));
            if !draft.enforces_pins() {
                let name = draft.lock_path.file_name().unwrap_or_default();
                self.tell(format!(
                    "  No gate enforces them until the policy has \"pins\": {name:?}"
                ));
            }
            is_whole &= self.write(&plans)?;
        }
        match (accepted + declined, unanswered) {
            (0, 0) => self.tell("Nothing has changed in the servers that were listed. If a gate still withholds a tool, restart its host, which may run an older server."),
            (_, 0) if declined > 0 => self.tell(format!("Declined {}.", changes(declined))),
            (_, 0) => {}
            _ => tracing::warn!(
                "{} got no answer: run this at a terminal, or pass --yes", changes(unanswered)
            ),
        }
        updated.is_whole &= is_whole && all_writable && unanswered == 0;
        updated.policies.extend((accepted > 0).then_some(draft.path));
        Ok(())
    }

    fn servers_to_list(
        &self,
        draft: &Draft,
        files: &[HostFile],
        upstream: Vec<OsString>,
    ) -> Result<Vec<Server>, InitError> {
        let mut policy = draft.policy()?;
        if !upstream.is_empty() {
            let key = self.picked.first().map(String::as_str);
            policy
                .choose(key, upstream)
                .map_err(|why| InitError::Choice(draft.path.clone(), why))?;
        }
        let entries = || files.iter().flat_map(|file| &file.entries);
        let is_known =
            |name: &&String| draft.has_server(name) || entries().any(|it| it.label == **name);
        if let Some(name) = self.picked.iter().find(|name| !is_known(name)) {
            return Err(InitError::NoEntry(draft.path.display().to_string(), name.clone()));
        }
        let is_picked = |key: &String| {
            self.picked.is_empty()
                || self.picked.contains(key)
                || entries().any(|entry| self.picks(entry) && entry.wrapped() == Some(key))
        };
        Ok(policy.servers.into_iter().filter(|server| is_picked(&server.key)).collect())
    }

    fn review(
        &self,
        draft: &mut Draft,
        key: &str,
        offer: &Offer,
        filter: &Filter,
        answers: &mut Answers,
    ) -> Result<(), InitError> {
        if draft.pins_of(key).is_none() {
            // A tool that the policy hides may be hidden on purpose, so it gets a question of its own.
            let (policy, mut in_use) = (draft.policy()?, offer.clone());
            in_use.tools.retain(|tool, _| policy.can_reach(key, tool) || filter.hides(tool));
            self.ask_about(draft, key, &in_use, filter, answers)?;
            if draft.pins_of(key).is_none() {
                return Ok(());
            }
        }
        self.ask_about(draft, key, offer, filter, answers)
    }

    fn ask_about(
        &self,
        draft: &mut Draft,
        key: &str,
        offer: &Offer,
        filter: &Filter,
        answers: &mut Answers,
    ) -> Result<(), InitError> {
        let pinned = draft.pins_of(key);
        for drift in Drift::between(pinned.as_ref(), offer) {
            self.tell(format!("{key}: {}", drift.headline()));
            drift.difference().iter().for_each(|line| self.tell(format!("    {line}")));
            let before = draft.checkpoint();
            let effects = drift.write_rules(draft, key, filter)?;
            for (tool, effect) in effects {
                self.tell(match effect {
                    EffectKind::Allow if is_read_only(&offer.tools[&tool]) => {
                        format!("  {tool} will be allowed, since it says that it is read-only")
                    }
                    EffectKind::Allow => {
                        format!("  {tool} will be allowed by your rule, though it is NOT read-only")
                    }
                    EffectKind::Approve => format!("  {tool} will need approval"),
                    EffectKind::Deny => format!("  {tool} will be denied"),
                });
            }
            if let Some(rival) = drift.rival(draft, key)? {
                self.tell(format!(
                    "  {rival} has a tool of that name, so BOTH will be left out until one server has a prefix"
                ));
            }
            match answers.note(self.dialogue.ask("Accept this?")) {
                true => drift.pin(draft, key),
                false => draft.go_back(before),
            }
            self.tell("");
        }
        Ok(())
    }

    fn accepted_of<'a>(
        &self,
        Plan { file, wrappings }: Plan<'a>,
        answers: &mut Answers,
    ) -> Option<Plan<'a>> {
        let accepted = wrappings.into_iter().flat_map(|wrapping| {
            let one = Plan { file, wrappings: vec![wrapping] };
            self.preview(&one);
            let is_accepted = answers
                .note(self.dialogue.ask("Start this server once to list its tools, and gate it?"));
            one.wrappings.into_iter().filter(move |_| is_accepted)
        });
        Some(Plan { file, wrappings: accepted.collect() }).filter(|plan| !plan.wrappings.is_empty())
    }
}

impl Answers {
    fn note(&mut self, answer: Option<bool>) -> bool {
        *match answer {
            Some(true) => &mut self.accepted,
            Some(false) => &mut self.declined,
            None => &mut self.unanswered,
        } += 1;
        answer == Some(true)
    }
}

fn as_started(server: &Server, gate: Option<&Entry>) -> Result<Server, Undiscovered> {
    match gate {
        // The command line gave it, and this shell gives the rest.
        _ if server.wrapped && !server.command.is_empty() => Ok(server.clone()),
        Some(gate) if gate.is_disabled => Err(Undiscovered::Disabled),
        Some(gate) => Ok(gate.complete(server)?),
        None if server.command.is_empty() => Err(Undiscovered::Unregistered),
        None => Ok(server.clone()),
    }
}
