//! The change to one entry: shown and made from the same value.

use serde_json::Value;

use super::error::InitError;
use super::launcher::{Launcher, Setting};
use super::secrets;
use crate::os::env::PLACEHOLDER;
use crate::setup::hosts::{Document, Entry, RemoteEntry};
use crate::text;

pub struct Wrapping<'a> {
    pub entry: &'a Entry,
    /// Its server's key in the policy.
    pub key: String,
    pub change: Change,
}

pub enum Change {
    Wrap {
        /// Up to and with any `--upstream`.
        gate: Vec<String>,
        variables: Vec<(String, String)>,
        settings: Vec<Setting>,
    },
    /// Its gate's binary has moved here.
    Program(String),
    None,
}

impl Change {
    pub fn wrap(entry: &Entry, key: &str, launcher: &Launcher) -> Result<Self, InitError> {
        let (host, own) = (entry.host(), entry.env());
        let (gate, forwarded) = match &entry.remote {
            Some(remote) => {
                (launcher.words(host, &["--remote", key])?, remote.forwarded.clone().into())
            }
            None => {
                let gate =
                    [launcher.words(host, &["--server", key])?, vec!["--upstream".to_owned()]];
                (gate.concat(), entry.get(&["env_vars"]).clone())
            }
        };
        let variables =
            launcher.variables(host).into_iter().filter(|(name, _)| !own.contains_key(name));
        let forwarded = forwarded.as_array().map_or(&[][..], Vec::as_slice);
        let mut settings = launcher.settings(host, entry.timeout_ms(), forwarded);
        settings.retain(|setting| *entry.get(&[setting.key]) != setting.value);
        Ok(Self::Wrap { gate, variables: variables.collect(), settings })
    }

    /// For an entry that is wrapped already.
    pub fn mend(entry: &Entry, launcher: &Launcher) -> Self {
        match entry.gate().is_some_and(|gate| gate.has_lost_program()) {
            true => Self::Program(launcher.program.clone()),
            false => Self::None,
        }
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::None)
    }
}

impl Wrapping<'_> {
    pub fn apply(&self, document: &mut Document) {
        let place = &self.entry.place;
        match &self.change {
            Change::Wrap { gate, variables, settings } => {
                self.entry.wrap(document, gate);
                let carried = self.entry.remote.iter().flat_map(|remote| &remote.carried);
                let carried = carried.map(|it| (&it.variable, &it.value));
                for (name, value) in
                    carried.chain(variables.iter().map(|(name, value)| (name, value)))
                {
                    let keys = [place.env_keys(), &[name]].concat();
                    document.set(&place.at(&keys), &Value::from(value.as_str()));
                }
                settings.iter().for_each(|it| document.set(&place.at(&[it.key]), &it.value));
            }
            Change::Program(path) => place.replace_words(document, 1, std::slice::from_ref(path)),
            Change::None => {}
        }
    }

    /// Not a diff of the text, whose lines may hold secrets.
    pub fn describe(&self) -> Vec<String> {
        let entry = self.entry;
        let own =
            secrets::replaced(entry.host(), entry.server_words().unwrap_or_default(), text::MASKED);
        let joined = |words: &[String]| {
            let word = |word: &String| {
                if word == text::MASKED { word.clone() } else { text::shell_word(word) }
            };
            words.iter().map(word).collect::<Vec<_>>().join(" ")
        };
        let mut lines = vec![entry.label.clone()];
        match &self.change {
            Change::Wrap { gate, variables, settings } => {
                lines.push(format!(
                    "  - {}",
                    entry.remote.as_ref().map_or(joined(&own), RemoteEntry::shown_url)
                ));
                lines.push(format!("  + {}", joined(&[&gate[..], &own].concat())));
                if let Some(remote) = &entry.remote {
                    lines.extend(remote.carried.iter().map(|it| {
                        let value = secrets::printable(entry.host(), &it.value, text::MASKED);
                        format!("  + {}={value}  (was {})", it.variable, it.keys.join("."))
                    }));
                    if remote.fields.contains_key("allow_http") {
                        lines.push(
                            "  It is plain HTTP to another machine, which the policy will allow."
                                .to_owned(),
                        );
                    }
                }
                lines.extend(variables.iter().map(|(name, value)| {
                    let note =
                        if value == PLACEHOLDER { "  (do that before you restart)" } else { "" };
                    format!("  + {name}={value}{note}")
                }));
                lines.extend(
                    settings
                        .iter()
                        .map(|it| format!("  + {} = {}  ({})", it.key, it.value, it.why)),
                );
                if entry.is_sandboxed() {
                    lines.push("  The gate will run in the sandbox too, which must let it reach its policy and state folder.".to_owned());
                }
            }
            Change::Program(path) => {
                lines.push(format!("  + {path}  (its gate's binary was gone)"))
            }
            Change::None => {
                lines.push(format!("  It stays, and the policy gets rules for: {}", joined(&own)))
            }
        }
        lines
    }
}
