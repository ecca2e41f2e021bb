//! Taking a gate out of a file that has been edited since, and leaving those edits.

use serde_json::Value;

use super::document::Document;
use super::entry::Entry;
use super::file::HostFile;
use crate::os::env::{IDENTITY_VARIABLE, TOKEN_VARIABLE};

pub struct Copies {
    pub original: HostFile,
    pub applied: HostFile,
}

impl Copies {
    /// The remote entry in whose place `entry` stands, and the gate as it was written there.
    fn remote(&self, entry: &Entry) -> Option<(&Entry, &Entry)> {
        let original = self.original.entry_at(&entry.place).filter(|it| it.remote.is_some());
        original.zip(self.applied.entry_at(&entry.place).filter(|it| it.gate().is_some()))
    }

    /// The gate that `--merge` wrote, if `entry` is that one, under any name.
    fn merged(&self, entry: &Entry) -> Option<&Entry> {
        let policy = entry.gate()?.policy();
        self.applied.entries.iter().find(|written| {
            written.gate().is_some_and(|gate| gate.wrapped().is_none() && gate.policy() == policy)
                && self.original.entry_at(&written.place).is_none_or(|it| it.gate().is_none())
        })
    }
}

/// A gate that somebody wrote by hand, or pasted, is theirs. Only a backup has a remote entry.
pub fn is_ours(entry: &Entry, copies: Option<&Copies>) -> bool {
    match entry.gate().and_then(|gate| gate.remote()) {
        Some(_) => copies.is_some_and(|copies| copies.remote(entry).is_some()),
        None => entry.wrapped().is_some() || copies.is_some_and(|it| it.merged(entry).is_some()),
    }
}

pub fn take_out(document: &mut Document, file: &HostFile, entry: &Entry, copies: Option<&Copies>) {
    let Some(gate) = entry.gate() else { return };
    if let (None, Some(copies)) = (gate.wrapped(), copies) {
        return unmerge(document, file, entry, copies);
    }
    if let (Some(_), Some(copies)) = (gate.remote(), copies) {
        return restore_remote(document, entry, copies);
    }
    entry.place.replace_words(document, gate.own.len() + 1, &gate.upstream[..1]);
    let known = copies.and_then(|Copies { original, applied }| {
        let applied = applied.entry_at(&entry.place).filter(|it| it.gate().is_some())?;
        Some((original.entry_at(&entry.place)?, applied))
    });
    match known {
        Some((original, applied)) => restore_settings(document, entry, original, applied),
        None => withdraw_trust(document, entry),
    }
}

fn unmerge(document: &mut Document, file: &HostFile, gate: &Entry, copies: &Copies) {
    let Some(written) = copies.merged(gate) else { return };
    document.remove(&gate.place.at(&[]));
    let is_free = |file: &HostFile, gate: &Entry, entry: &Entry| {
        entry.place.at(&[]) == gate.place.at(&[]) || file.entry_at(&entry.place).is_none()
    };
    let was_merged =
        |entry: &&Entry| is_free(&copies.applied, written, entry) && is_free(file, gate, entry);
    for entry @ Entry { place, .. } in copies.original.entries.iter().filter(was_merged) {
        document.copy(&place.at(&[]), copies.original.document());
        keep_renewed(document, entry, written, gate);
        if let (Ok(was), Ok(is), Ok(own)) =
            (written.server_words(), gate.server_words(), &entry.words)
            && was != is
            && was == own
        {
            place.replace_words(document, own.len(), is);
        }
    }
}

/// The entry as it was, with the settings that have been changed since.
fn restore_remote(document: &mut Document, gate: &Entry, copies: &Copies) {
    let (Some((original, written)), place) = (copies.remote(gate), &gate.place) else { return };
    document.copy(&place.at(&[]), copies.original.document());
    keep_renewed(document, original, written, gate);
    let for_programs =
        ["command", "args", "cwd", "env", "environment", "env_vars", "envFile", "type"];
    let keys = [gate, written].into_iter().flat_map(|it| it.get(&[]).as_object()).flatten();
    for (key, _) in keys.filter(|(key, _)| !for_programs.contains(&key.as_str())) {
        match gate.get(&[key]) {
            now if now == written.get(&[key]) => {}
            Value::Null => document.remove(&place.at(&[key])),
            now => document.set(&place.at(&[key]), now),
        }
    }
}

/// A secret of `entry` may have been renewed in its `gate` since that was `written`.
fn keep_renewed(document: &mut Document, entry: &Entry, written: &Entry, gate: &Entry) {
    let is_renewed = |(name, value): &(String, String)| {
        entry.env().contains_key(name) && written.env().get(name).is_some_and(|it| it != value)
    };
    for (name, value) in gate.env().into_iter().filter(is_renewed) {
        let mut carried = entry.remote.iter().flat_map(|remote| &remote.carried);
        let keys = match carried.find(|carried| carried.variable == name) {
            Some(carried) => carried.keys.iter().map(String::as_str).collect(),
            None => [entry.place.env_keys(), &[&name]].concat(),
        };
        document.set(&entry.place.at(&keys), &value.into());
    }
}

/// Each value that we set, and that is still as we set it.
fn restore_settings(document: &mut Document, entry: &Entry, original: &Entry, applied: &Entry) {
    let (place, env) = (&entry.place, entry.place.env_keys());
    let mut restore = |keys: &[&str]| match original.get(keys) {
        Value::Null => document.remove(&place.at(keys)),
        value => document.set(&place.at(keys), value),
    };
    // The command line may have been written as one string, or with no list.
    let listed = original.get(place.list_keys()).as_array().map(Vec::len);
    if let (Ok(words), Some(program)) = (original.server_words(), place.program_keys())
        && entry.server_words().is_ok_and(|now| now == words)
        && listed != Some(words.len() - 1)
    {
        restore(program);
        restore(place.list_keys());
    }
    let keys_in = |keys| applied.get(keys).as_object().into_iter().flatten().map(|(key, _)| key);
    let settings = keys_in(&[]).map(|key| vec![key.as_str()]);
    let settings = settings.filter(|keys| !matches!(keys[0], "command" | "args") && keys != env);
    let variables = keys_in(env).map(|name| [env, &[name.as_str()]].concat());
    let whole_env = original.get(env).is_null().then(|| env.to_vec());
    for keys in settings.chain(variables).chain(whole_env) {
        if applied.get(&keys) != original.get(&keys) && applied.get(&keys) == entry.get(&keys) {
            restore(&keys);
        }
    }
}

/// With no backup to go by, the host must ask again, and the server must not get the gate's token.
fn withdraw_trust(document: &mut Document, entry: &Entry) {
    let place = &entry.place;
    if let Some((key, _)) = entry.host().prompt_off().filter(|(key, off)| entry.get(&[key]) == off)
    {
        document.remove(&place.at(&[key]));
    }
    for name in [TOKEN_VARIABLE, IDENTITY_VARIABLE] {
        document.remove(&place.at(&[place.env_keys(), &[name]].concat()));
    }
    if let Some(names) = entry.get(&["env_vars"]).as_array()
        && names.iter().any(|name| name == TOKEN_VARIABLE)
    {
        let others = names.iter().filter(|name| *name != TOKEN_VARIABLE).cloned();
        document.set(&place.at(&["env_vars"]), &others.collect());
    }
}
