//! One of the servers that a merged gate stands for, and what keeps an entry from being one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::error::InitError;
use super::{secrets, selection};
use crate::policy::{Process, Server, Way, is_basic_variable};
use crate::setup::hosts::{
    Entry, Filter, Host, HostFile, RemoteEntry, Settings, Unresolved, has_reference,
};
use crate::text;

/// Not `Debug`: it may hold secrets.
pub struct Member<'a> {
    /// `None` takes the name that the server gives itself.
    pub name: Option<String>,
    pub entry: Option<&'a Entry>,
    pub host: Host,
    /// As they are written, with any references.
    pub words: Vec<String>,
    env: BTreeMap<String, String>,
    pub forwarded: Vec<String>,
    cwd: Option<PathBuf>,
}

impl<'a> Member<'a> {
    /// `variables` are this shell's.
    pub fn of_command(
        name: Option<String>,
        words: Vec<String>,
        variables: Vec<String>,
    ) -> Result<Self, InitError> {
        let with_value = |name: String| match std::env::var(&name) {
            Ok(value) => Ok((name, value)),
            Err(_) => Err(InitError::Unset(name.split('=').take(1).collect())),
        };
        // The host will not start the gate in this folder.
        let is_local = |word: &String| Path::new(word).is_relative() && Path::new(word).exists();
        let cwd = std::env::current_dir().ok().filter(|_| words.iter().any(is_local));
        let env = variables.into_iter().map(with_value).collect::<Result<_, _>>()?;
        Ok(Self { name, entry: None, host: Host::Unknown, words, env, forwarded: Vec::new(), cwd })
    }

    /// The entries that one gate can stand for: those `picked`, or else all. It says which it leaves out.
    pub fn all_in(file: &'a HostFile, picked: &[String]) -> Vec<Self> {
        let is_taken = |entry: &&Entry| {
            let unless_picked = match () {
                () if !picked.is_empty() => return picked.contains(&entry.label),
                () if entry.is_disabled => "it is disabled",
                () if entry.label != entry.place.name => "it belongs to one project",
                () => return true,
            };
            let (name, word) = (&entry.label, text::shell_word(&entry.label));
            tracing::warn!("left out {name}: {unless_picked}; gate it with --server {word}");
            false
        };
        let entries: Vec<_> = file.entries.iter().filter(is_taken).collect();
        let (mut members, settings) = (Vec::new(), file.settings());
        let fit = || entries.iter().filter(|entry| selection::obstacle(entry).is_none());
        let programs: Vec<_> = fit().filter(|entry| entry.remote.is_none()).collect();
        // An only program that can share a gate with no other server comes before remote ones.
        let is_alone = fit().count() == 1
            || matches!(programs[..], [only] if Self::of_entry(file, only, &[], false, &settings).is_err()
                && Self::of_entry(file, only, &[], true, &settings).is_ok());
        for &entry in &entries {
            let member = match selection::obstacle(entry) {
                Some(why) => Err(why),
                None if is_alone && entry.remote.is_some() && !programs.is_empty() => Err(format!(
                    "{} needs a gate to itself; `init --apply` can gate both in place",
                    programs[0].label
                )),
                None => Self::of_entry(file, entry, &members, is_alone, &settings)
                    .map_err(|why| format!("{why}; `init --apply` can gate it in place")),
            };
            match member {
                Ok(member) => members.push(member),
                Err(why) => tracing::warn!("left out {}: {why}", entry.label),
            }
        }
        members
    }

    fn of_entry(
        file: &HostFile,
        entry: &'a Entry,
        others: &[Self],
        is_alone: bool,
        settings: &Settings,
    ) -> Result<Self, String> {
        let host = entry.host();
        let cwd = match entry.get(&["cwd"]).as_str() {
            None | Some("" | "." | "./") => None,
            Some(cwd) if Path::new(cwd).is_absolute() && !has_reference(host, cwd) => {
                Some(cwd.into())
            }
            Some(_) => {
                let folder = entry.folder().ok().filter(|_| file.project.is_some());
                Some(folder.ok_or("only its host knows where its cwd is")?)
            }
        };
        let member = Self {
            name: Some(entry.place.name.clone()),
            entry: Some(entry),
            host,
            words: entry.words.clone().unwrap_or_default(),
            env: entry.env(),
            forwarded: entry.forwarded_variables(),
            cwd,
        };
        let clashes = |other: &Self| {
            other
                .passed()
                .any(|(name, value)| member.passed().any(|own| own.0 == name && own.1 != value))
                || other.passed().any(|(name, _)| member.forwarded.contains(name))
                || member.passed().any(|(name, _)| other.forwarded.contains(name))
        };
        let is_elsewhere =
            |other: &Self| other.entry.is_some_and(|it| it.place.list != entry.place.list);
        let shared =
            member.passed().find(|(name, _)| is_basic_variable(name)).map(|(name, _)| name.clone());
        Err(match (entry.foreign_key(), settings.naming(&entry.place.name), shared) {
            (Some(key), ..) => format!("only its host can honour its {key}"),
            _ if others.iter().any(is_elsewhere) => "it is in another list of servers".to_owned(),
            _ if is_alone => return Ok(member),
            (_, Some(setting), _) => format!("the setting {setting} goes by its name"),
            (.., Some(name)) => format!("its {name} would become every server's"),
            _ if member.has_reference() => {
                "only its host can fill in the variables in its command".to_owned()
            }
            _ if member.keeps_command() => "an argument looks like a secret".to_owned(),
            _ if others.iter().any(clashes) => {
                "it sets a variable differently from another server".to_owned()
            }
            _ => return Ok(member),
        })
    }

    pub fn remote(&self) -> Option<&RemoteEntry> {
        self.entry?.remote.as_ref()
    }

    fn has_reference(&self) -> bool {
        self.entry.is_some() && self.words.iter().any(|word| has_reference(self.host, word))
    }

    /// Whether its command must stay in the host's entry, after `--upstream`.
    pub fn keeps_command(&self) -> bool {
        self.has_reference() || secrets::replaced(self.host, &self.words, "\0") != self.words
    }

    /// In the gate's entry, a variable such as `PATH` would become every server's.
    fn is_in_policy(&self, name: &str, value: &str) -> bool {
        is_basic_variable(name) && !has_reference(self.host, value)
    }

    /// The variables that the host must give the gate.
    pub fn passed(&self) -> impl Iterator<Item = (&String, &String)> {
        self.env.iter().filter(|(name, value)| !self.is_in_policy(name, value))
    }

    pub fn filter(&self) -> Filter {
        self.entry.map(|entry| entry.filter.clone()).unwrap_or_default()
    }

    /// Just as the gate will start it.
    pub fn server(&self) -> Result<Server, Unresolved> {
        let key = self.name.clone().unwrap_or_else(|| "server".to_owned());
        Ok(match self.entry {
            Some(entry) => Server { wrapped: false, ..entry.server(&key)? },
            None => Server {
                key,
                way: Way::Process(Process {
                    command: self.words.iter().map(Into::into).collect(),
                    cwd: self.cwd.clone(),
                    env: self.env.clone(),
                    ..Process::default()
                }),
                ..Server::default()
            },
        })
    }

    /// Its part of the policy.
    pub fn fields(&self) -> Vec<(&'static str, Value)> {
        let timeout = ("timeout_ms", json!(self.entry.and_then(Entry::timeout_ms)));
        if let Some(remote) = self.remote() {
            return [remote.policy_fields(), vec![timeout]].concat();
        }
        let command = self.words.split_first().filter(|_| !self.keeps_command());
        let own: BTreeMap<_, _> =
            self.env.iter().filter(|(name, value)| self.is_in_policy(name, value)).collect();
        // The gate refuses to start without one that it is to pass on.
        let forwarded = self.forwarded.iter().filter(|name| std::env::var_os(name).is_some());
        let passed: Vec<_> = self.passed().map(|(name, _)| name).chain(forwarded).collect();
        vec![
            ("command", json!(command.map(|(program, _)| program))),
            ("args", json!(command.map(|(_, args)| args))),
            ("cwd", json!(self.cwd.as_ref().map(|cwd| cwd.to_string_lossy()))),
            ("env", json!(own)),
            ("env_passthrough", json!(passed)),
            timeout,
        ]
    }

    /// Those of this shell's variables that it has today, and that a merged gate will not pass on.
    pub fn lost_variables(&self) -> Vec<String> {
        let is_shells = |name: &str| {
            ["_", "PWD", "OLDPWD", "SHLVL", "LS_COLORS"].contains(&name)
                || name.starts_with("MACP_")
        };
        let had = |name: &String| {
            self.entry.is_some() && self.remote().is_none() && self.host.passes(name)
        };
        let keeps = |name: &String| self.env.contains_key(name) || self.forwarded.contains(name);
        let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let lost = names.filter(|name| {
            had(name) && !keeps(name) && !is_basic_variable(name) && !is_shells(name)
        });
        let unset = self
            .forwarded
            .iter()
            .filter(|name| self.remote().is_none() && std::env::var_os(name).is_none());
        let mut lost: Vec<_> = lost.chain(unset.cloned()).collect();
        // Those that a server most often needs come first.
        let is_for_network =
            |name: &str| ["PROXY", "CERT", "_CA"].iter().any(|it| name.contains(it));
        lost.sort_by_cached_key(|name| (!is_for_network(&name.to_uppercase()), name.clone()));
        lost
    }
}
