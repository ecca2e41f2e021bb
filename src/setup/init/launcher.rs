//! What an entry needs to start a gate that works, and that its host waits for.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::draft::Draft;
use super::error::InitError;
use crate::macp::Settings;
use crate::os::env::{self, IDENTITY_VARIABLE, PLACEHOLDER, TOKEN_VARIABLE};
use crate::policy::DEFAULT_HOLD_MS;
use crate::setup::hosts::{Host, has_reference};

pub struct Launcher {
    pub program: String,
    policy: String,
    /// A host passes on few variables, and the gate must find the runtime that this shell finds.
    variables: BTreeMap<String, String>,
    has_token: bool,
    hold_ms: Option<u64>,
    ttl_ms: u64,
}

/// One of an entry's own keys, and what it is for.
pub struct Setting {
    pub key: &'static str,
    pub value: Value,
    pub why: String,
}

impl Launcher {
    /// A new policy holds calls for as long as the most patient of `hosts` waits.
    pub fn new(
        draft: &mut Draft,
        mut hosts: impl Iterator<Item = Host>,
        settings: &Settings,
    ) -> Result<Self, InitError> {
        // The entries get this shell's runtime.
        let pinned =
            draft.existing.iter().try_for_each(|it| it.check_runtime(&settings.runtime.name()));
        pinned.map_err(|why| InitError::OtherRuntime(draft.path.clone(), why))?;
        if draft.existing.is_none() && hosts.any(|host| host.timeout().is_some()) {
            draft.set_default("hold_ms", 0.into());
        }
        if draft.existing.is_none() && settings.token.is_some() {
            draft.set_default("runtime", settings.runtime.name().into());
        }
        let named = |name: &str| Some((name.to_owned(), env::variable(name)?));
        let connection = ["MACP_RUNTIME_TARGET", "MACP_ALLOW_INSECURE", IDENTITY_VARIABLE];
        let mut variables: BTreeMap<_, _> = connection.into_iter().filter_map(named).collect();
        if let Some((name, file)) = named("MACP_TLS_CA_FILE") {
            variables.insert(name, std::path::absolute(file)?.display().to_string());
        }
        if named("MACP_MCP_HOME").or(named("XDG_STATE_HOME")).is_some() {
            variables.insert("MACP_MCP_HOME".to_owned(), env::home()?.display().to_string());
        }
        Ok(Self {
            program: program()?.display().to_string(),
            policy: draft.path.display().to_string(),
            variables,
            has_token: settings.token.is_some(),
            hold_ms: draft.hold_ms(),
            ttl_ms: draft.longest_ttl_ms(),
        })
    }

    /// Up to `--upstream`. `choice` names the gate's one server, if it has only one.
    pub fn words(&self, host: Host, choice: &[&str]) -> Result<Vec<String>, InitError> {
        let hold_ms = match (host.timeout(), self.hold_ms) {
            (Some(_), Some(_)) => Some(0),
            (None, None) => Some(DEFAULT_HOLD_MS),
            (Some(_), None) | (None, Some(_)) => None,
        };
        let mut words =
            [&self.program, "gate", "--policy", &self.policy].map(str::to_owned).to_vec();
        words.extend(choice.iter().map(|word| word.to_string()));
        words.extend(hold_ms.into_iter().flat_map(|ms| ["--hold-ms".to_owned(), ms.to_string()]));
        match words.iter().chain(self.variables.values()).find(|word| has_reference(host, word)) {
            Some(word) => Err(InitError::Expanded(host.name(), word.clone())),
            None => Ok(words),
        }
    }

    /// The token is never copied.
    pub fn variables(&self, host: Host) -> BTreeMap<String, String> {
        let mut variables = self.variables.clone();
        if self.has_token && host != Host::Codex {
            let value = host.reference(TOKEN_VARIABLE).unwrap_or_else(|| PLACEHOLDER.to_owned());
            variables.insert(TOKEN_VARIABLE.to_owned(), value);
        }
        variables
    }

    /// `call_ms` is how long the host lets a tool take now, and `forwarded` its `env_vars`.
    pub fn settings(&self, host: Host, call_ms: Option<u64>, forwarded: &[Value]) -> Vec<Setting> {
        let (name, mut settings) = (host.name(), Vec::new());
        if let Some((key, value)) = host.prompt_off() {
            let why = format!("turns off {name}'s own prompt, so that nobody is asked twice");
            settings.push(Setting { key, value, why });
        }
        if let Some(timeout) = host.timeout() {
            let ms = call_ms.unwrap_or(timeout.default_ms).saturating_add(self.ttl_ms);
            let why = format!("{name} waits for the whole TTL, and then as long as before");
            settings.push(Setting {
                key: timeout.key,
                value: ms.div_ceil(timeout.unit_ms).into(),
                why,
            });
        }
        let mut names = forwarded.to_vec();
        names.extend((self.has_token && host == Host::Codex).then(|| json!(TOKEN_VARIABLE)));
        if !names.is_empty() {
            let why = "the variables that it passes on".to_owned();
            settings.push(Setting { key: "env_vars", value: names.into(), why });
        }
        settings
    }
}

/// A link on the `PATH` outlasts an upgrade that moves the binary.
fn program() -> std::io::Result<PathBuf> {
    let own = std::env::current_exe()?;
    let is_same = |found: &PathBuf| {
        found.is_absolute() && found.canonicalize().ok() == own.canonicalize().ok()
    };
    Ok(which::which("macp-mcp").ok().filter(is_same).unwrap_or(own))
}
