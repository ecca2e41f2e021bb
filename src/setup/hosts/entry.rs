//! One server in a host's file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::document::Document;
use super::filter::{self, Filter};
use super::gate_line::GateLine;
use super::host::Host;
use super::locations::is_same_path;
use super::place::Place;
use super::references::{Scope, Unfilled};
use super::remote::{self, RemoteEntry};

/// Not `Debug`: it may hold secrets.
#[derive(Clone)]
pub struct Entry {
    pub place: Place,
    /// Its name, after that of its project if Claude Code has it for one alone.
    pub label: String,
    /// The command line as it is written, with any references.
    pub words: Result<Vec<String>, NotStdio>,
    /// Then it has no words.
    pub remote: Option<RemoteEntry>,
    pub is_disabled: bool,
    pub filter: Filter,
    pub(super) value: Value,
    scope: Scope,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum NotStdio {
    #[error("it is a remote server")]
    Remote,
    #[error("it has no command")]
    NoCommand,
    #[error("its {0} has the wrong type")]
    WrongType(&'static str),
}

impl Entry {
    pub(super) fn new(place: Place, value: &Value, settings: &Value, scope: Scope) -> Self {
        let remote =
            RemoteEntry::of(scope.host, &place.name, value, |text| scope.expand(text).ok());
        // It is laid out as its gate will be.
        let place = match remote {
            Some(_) => Place::new(scope.host, place.list, &place.name),
            None => place,
        };
        let name = &place.name;
        let mut entry = Self {
            label: match &place.list[..] {
                [_, project, _] => format!("{project}: {name}"),
                _ => name.clone(),
            },
            words: Err(NotStdio::NoCommand),
            remote,
            is_disabled: filter::is_disabled(name, value, settings),
            filter: Filter::of(scope.host, name, value, settings),
            value: value.clone(),
            place,
            scope,
        };
        entry.words = entry.read_words();
        entry
    }

    pub fn host(&self) -> Host {
        self.scope.host
    }

    pub fn get(&self, keys: &[&str]) -> &Value {
        keys.iter().fold(&self.value, |value, key| &value[key])
    }

    fn read_words(&self) -> Result<Vec<String>, NotStdio> {
        if self.remote.is_some() {
            return Err(NotStdio::Remote);
        }
        let program = match self.place.program_keys().map(|keys| self.get(keys)) {
            None => Vec::new(),
            Some(Value::String(command)) => self.split(command),
            Some(Value::Null) => return Err(NotStdio::NoCommand),
            Some(_) => return Err(NotStdio::WrongType("command")),
        };
        let list = serde_json::from_value::<Option<_>>(self.get(self.place.list_keys()).clone());
        let list = list.map_err(|_| NotStdio::WrongType("list of arguments"))?;
        if !matches!(self.get(self.place.env_keys()), Value::Object(_) | Value::Null) {
            return Err(NotStdio::WrongType("env"));
        }
        let words = [program, list.unwrap_or_default()].concat();
        words.first().filter(|program| !program.is_empty()).ok_or(NotStdio::NoCommand)?;
        Ok(words)
    }

    /// Some hosts take a whole command line in `command`. A path with a space is not one.
    fn split(&self, command: &str) -> Vec<String> {
        let is_file = |text: &str| self.locate(text).is_ok_and(|path| path.is_file());
        let starts_with_program = |words: &Vec<String>| {
            words.len() > 1 && (!words[0].contains(['/', '\\']) || is_file(&words[0]))
        };
        // A backslash is a path's, not an escape.
        let words = shlex::split(&command.replace('\\', r"\\")).filter(starts_with_program);
        words.filter(|_| !is_file(command)).unwrap_or_else(|| vec![command.to_owned()])
    }

    pub fn gate(&self) -> Option<GateLine<'_>> {
        GateLine::of(self.words.as_ref().ok()?)
    }

    /// The key of the server that its gate wraps.
    pub fn wrapped(&self) -> Option<&str> {
        self.gate()?.wrapped()
    }

    /// Its gate's.
    pub fn policy(&self) -> Option<PathBuf> {
        self.locate(self.gate()?.policy()?).ok()
    }

    /// Whether it starts a gate with this policy.
    pub fn runs(&self, policy: &Path) -> bool {
        let Some(given) = self.gate().and_then(|gate| gate.policy()) else { return false };
        let is_absolute = self.expand(given).is_ok_and(|path| Path::new(&path).is_absolute());
        match self.policy() {
            path if is_absolute || self.scope.is_projects => {
                path.is_some_and(|path| is_same_path(&path, policy))
            }
            // Only the host knows where it starts the gate.
            _ => Path::new(given).file_name() == policy.file_name(),
        }
    }

    /// The server's own command line, whether or not a gate stands before it.
    pub fn server_words(&self) -> Result<&[String], NotStdio> {
        let words = self.words.as_ref().map_err(Clone::clone)?;
        Ok(self.gate().map_or(words, |gate| gate.upstream))
    }

    /// Its `type` once it starts a gate, if it has one.
    pub fn local_type(&self) -> Option<&'static str> {
        self.value["type"]
            .as_str()
            .map(|_| if self.host() == Host::Opencode { "local" } else { "stdio" })
    }

    /// Puts a gate's words before the command line, or in place of the URL.
    pub fn wrap(&self, document: &mut Document, gate: &[String]) {
        let Ok(words) = &self.words else {
            // Written first, so that the entry is never empty, and keeps its place in the file.
            document.remove(&self.place.at(self.place.list_keys()));
            self.place.replace_words(document, 0, gate);
            remote::KEYS.into_iter().for_each(|key| document.remove(&self.place.at(&[key])));
            self.local_type().inspect(|it| document.set(&self.place.at(&["type"]), &(*it).into()));
            return;
        };
        let listed = self.get(self.place.list_keys()).as_array().map_or(0, Vec::len);
        let moved = &words[..words.len() - listed];
        self.place.replace_words(document, moved.len().min(1), &[gate, moved].concat());
    }

    /// As they are written. Of a remote entry, those that its gate is to have.
    pub fn env(&self) -> BTreeMap<String, String> {
        if let Some(remote) = &self.remote {
            return remote
                .carried
                .iter()
                .map(|it| (it.variable.clone(), it.value.clone()))
                .collect();
        }
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let given = self.get(self.place.env_keys()).as_object().into_iter().flatten();
        given
            .filter(|(_, value)| !value.is_null())
            .map(|(name, value)| (name.clone(), text(value)))
            .collect()
    }

    /// The variables of its own that Codex is told to pass on, or would have to be.
    pub fn forwarded_variables(&self) -> Vec<String> {
        if let Some(remote) = &self.remote {
            return remote.forwarded.clone();
        }
        let names = self.value["env_vars"].as_array().into_iter().flatten();
        names.filter_map(|it| it.as_str().or(it["name"].as_str())).map(str::to_owned).collect()
    }

    pub fn is_sandboxed(&self) -> bool {
        self.value["sandboxEnabled"] == true
    }

    /// How long the host lets a tool take, if the entry says.
    pub fn timeout_ms(&self) -> Option<u64> {
        let timeout = self.host().timeout()?;
        Some((self.value[timeout.key].as_f64()? * timeout.unit_ms as f64) as u64)
            .filter(|ms| *ms > 0)
    }

    /// A key that only the host can honour.
    pub fn foreign_key(&self) -> Option<&str> {
        let harmless = "command args env environment env_vars cwd type source description trust \
            timeout tool_timeout_sec startup_timeout_sec startup_timeout_ms required autoApprove \
            alwaysAllow default_tools_approval_mode gallery version";
        let of_remote = || remote::KEYS.into_iter().filter(|_| self.remote.is_some());
        let is_known = |key: &str| {
            harmless.split(' ').chain(filter::KEYS).chain(of_remote()).any(|it| it == key)
        };
        let mut members = self.value.as_object()?.iter();
        let is_set = |value: &Value| !value.is_null() && *value != false;
        members.find(|(key, value)| !is_known(key) && is_set(value)).map(|(key, _)| key.as_str())
    }

    pub fn expand(&self, text: &str) -> Result<String, Unfilled> {
        self.scope.expand(text)
    }

    pub(super) fn locate(&self, path: &str) -> Result<PathBuf, Unfilled> {
        Ok(self.scope.workspace.join(self.expand(path)?).components().collect())
    }

    /// Where the host starts it.
    pub fn folder(&self) -> Result<PathBuf, Unfilled> {
        self.locate(self.value["cwd"].as_str().unwrap_or_default())
    }
}
