//! `init --update`: listing a policy's servers again, and writing what the user accepts.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::discovery::{Undiscovered, discover_all};
use super::draft::Draft;
use super::error::InitError;
use super::review::Answers;
use super::task::Task;
use super::wrapping::Wrapping;
use crate::policy::Server;
use crate::setup::hosts::{Entry, HostFile, is_same_path};
use crate::setup::registered;
use crate::text;

pub struct Updated {
    /// Those that were written, and that running gates are to take.
    pub policies: Vec<PathBuf>,
    /// Every server that can be listed was, and every question was answered.
    pub is_whole: bool,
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
}

fn as_started(server: &Server, gate: Option<&Entry>) -> Result<Server, Undiscovered> {
    match gate {
        // The command line gave it, and this shell gives the rest.
        _ if server.wrapped && !server.is_remote() && !server.lacks_command() => Ok(server.clone()),
        Some(gate) if gate.is_disabled => Err(Undiscovered::Disabled),
        Some(gate) => Ok(gate.complete(server)?),
        None if server.lacks_command() => Err(Undiscovered::Unregistered),
        None => Ok(server.clone()),
    }
}
