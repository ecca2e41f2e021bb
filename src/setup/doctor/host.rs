//! What in a host's file goes round the gate.

use std::path::Path;

use super::program::{place_of, program_of};
use super::report::{Code, Report};
use crate::policy::{Policy, Way};
use crate::setup::hosts::{Entry, HostFile};

pub fn check(policy: &Policy, policy_file: &Path, file: &HostFile, report: &mut Report) {
    let active = || file.entries.iter().filter(|entry| !entry.is_disabled);
    let gate = active().find(|entry| entry.runs(policy_file));
    let gates_folder =
        gate.or(file.entries.first()).and_then(|it| it.folder().ok()).unwrap_or_default();
    let in_policy = policy.servers.iter().map(|server| {
        let program = match &server.way {
            Way::Process(process) => {
                let words = process.command.iter().map(|word| word.to_string_lossy().into_owned());
                program_of(
                    &words.collect::<Vec<_>>(),
                    process.cwd.as_ref().unwrap_or(&gates_folder),
                )
            }
            Way::Remote(remote) => remote.known_url().and_then(|url| place_of(&url)),
        };
        (server.key.as_str(), program)
    });
    let in_file = active()
        .filter(|entry| entry.gate().is_some())
        .map(|it| (it.label.as_str(), program_in(it)));
    let gated: Vec<_> = in_policy.chain(in_file).collect();

    report.check("every entry of the host's file is gated", |report| {
        for entry in file.entries.iter().filter(|entry| entry.gate().is_none()) {
            let (name, program) = (&entry.label, program_in(entry));
            let verb = if entry.remote.is_some() { "reaches" } else { "starts" };
            let is_same = |(key, its): &&(&str, Option<String>)| match its {
                None => key == name && program.is_some(),
                Some(_) => *its == program,
            };
            match gated.iter().find(is_same).filter(|_| !entry.is_disabled) {
                Some((key, _)) => report.error(Code::RegisteredDirectly, format!(
                    "the host's entry {name:?} {verb} the gated server {key} directly, so its calls go round the gate"
                )),
                None => note_ungated(entry, report),
            }
        }
    });
    if gate.is_none() {
        let message = "the host's file has no entry that runs a gate with this policy";
        report.warn(Code::NotRegistered, message.to_owned());
    }
    report.cannot_know(
        "whether the host has other configuration files, or reaches the same server at another address",
    );
}

pub fn check_startable<'a>(
    policy: &Policy,
    policy_file: &Path,
    entries: impl Iterator<Item = &'a Entry>,
    report: &mut Report,
) {
    for entry in entries.filter(|entry| entry.runs(policy_file)) {
        let Some(gate) = entry.gate() else { continue };
        let why = match gate.server() {
            None => continue,
            Some(_) if gate.has_lost_program() => format!("{} is gone", gate.own[0]),
            Some(key) if policy.servers.iter().any(|server| server.key == key) => continue,
            Some(key) => format!("the policy has no server {key:?}"),
        };
        report.error(
            Code::NotRegistered,
            format!(
                "the host's entry {:?} cannot start, because {why}; `init --apply` mends that",
                entry.label
            ),
        );
    }
}

/// Unless it is a gate.
pub fn note_ungated(entry: &Entry, report: &mut Report) {
    let why = match entry.unfitness() {
        _ if entry.gate().is_some() => return,
        None if entry.is_disabled => {
            "it is switched off for now; `init --apply` gates it".to_owned()
        }
        None => "`init --apply` gates it".to_owned(),
        Some(why) => why,
    };
    report.warn(Code::NotGated, format!("the host's entry {:?} is not gated: {why}", entry.label));
}

fn program_in(entry: &Entry) -> Option<String> {
    let expanded = |word: &String| entry.expand(word).unwrap_or_else(|_| word.clone());
    if let Some(remote) = &entry.remote {
        return place_of(&expanded(&remote.url));
    }
    let words: Vec<_> = entry.server_words().ok()?.iter().map(expanded).collect();
    program_of(&words, &entry.folder().unwrap_or_default())
}
