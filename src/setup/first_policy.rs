//! A safe first policy for servers that a user already has: read-only tools are allowed, the rest
//! need approval, and tools that appear later are denied.

use std::collections::{BTreeMap, HashSet};
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};

use super::host_file::{Entry, PLACEHOLDER};
use super::offer::{Offer, OfferError, offer};
use crate::os::env;
use crate::policy::{LaunchFault, Server, Version};
use crate::text;
use crate::wire::json::quote;

/// A first `npx` has to fetch its server.
const ANSWER_WITHIN: Duration = Duration::from_secs(120);

const PERMIT_MS: u64 = 3_600_000;

/// A server as the user runs it today. Not `Debug`: it may hold secrets.
pub struct Candidate {
    /// `None` takes the name that the server gives itself.
    pub key: Option<String>,
    pub words: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: Option<PathBuf>,
}

pub struct Discovered {
    pub key: String,
    pub candidate: Candidate,
    pub offer: Offer,
}

#[derive(Debug, thiserror::Error)]
pub enum Undiscovered {
    #[error(transparent)]
    Launch(LaunchFault),
    #[error("{0} did not list its tools: {1}")]
    Offer(String, OfferError),
}

impl Candidate {
    /// Starts it just as the gate will.
    pub async fn discover(self) -> Result<Discovered, Undiscovered> {
        let server = Server {
            key: self.key.clone().unwrap_or_else(|| "server".to_owned()),
            command: self.words.iter().map(Into::into).collect(),
            cwd: self.cwd.clone(),
            env: self.env.clone(),
            ..Server::default()
        };
        let launch = server
            .launch(Version::V2, None)
            .map_err(|mut faults| Undiscovered::Launch(faults.remove(0)))?;
        tracing::info!("starting {} to list its tools", server.key);
        let offer = offer(&launch, ANSWER_WITHIN)
            .await
            .map_err(|why| Undiscovered::Offer(server.key, why))?;
        let own_name = offer
            .name
            .as_deref()
            .and_then(|name| name.rsplit('/').next())
            .filter(|name| !name.is_empty());
        let key = self.key.as_deref().or(own_name).unwrap_or("server").replace(['*', '?'], "_");
        Ok(Discovered { key, candidate: self, offer })
    }

    /// Those that the host must give the gate. A `PATH` there would become every server's.
    pub fn passed_variables(&self) -> impl Iterator<Item = &String> {
        self.env.keys().filter(|name| *name != "PATH")
    }

    pub fn has_secret_argument(&self) -> bool {
        self.words_without_secrets() != self.words
    }

    /// The command line, with a placeholder for each word that looks like a secret.
    pub fn words_without_secrets(&self) -> Vec<String> {
        let is_secret = |word: &str, before: &str| {
            let is_flag =
                before.starts_with('-') && !before.contains('=') && !word.starts_with('-');
            text::has_secret(word) || (is_flag && text::has_secret(&format!("{before} value")))
        };
        let befores = [""].into_iter().chain(self.words.iter().map(String::as_str));
        let keep = |(word, before): (&String, &str)| {
            if is_secret(word, before) { PLACEHOLDER.to_owned() } else { word.clone() }
        };
        self.words.iter().zip(befores).map(keep).collect()
    }
}

/// The entries of a host's file that one gate can stand for: those `picked`, or else all. It says
/// which it leaves out.
pub fn candidates_in(mut entries: BTreeMap<String, Entry>, picked: &[String]) -> Vec<Candidate> {
    entries.retain(|name, entry| {
        let unless_picked = match () {
            () if !picked.is_empty() => return picked.contains(name),
            () if entry.disabled => "it is disabled",
            () if entry.is_local => "it belongs to one project",
            () => return true,
        };
        let option = format!("--server {}", text::shell_word(name));
        tracing::warn!("left out {name}: {unless_picked}; gate it with {option}");
        false
    });
    let is_alone = entries.len() == 1;
    let mut candidates: Vec<Candidate> = Vec::new();
    for (name, entry) in entries {
        let candidate = Candidate {
            key: Some(name.clone()),
            words: entry.words(),
            env: entry.env(),
            cwd: entry.cwd.clone(),
        };
        let clashes = |other: &Candidate| {
            other
                .passed_variables()
                .any(|name| candidate.env.get(name).is_some_and(|own| *own != other.env[name]))
        };
        let on_its_own = format!("gate it on its own with --server {}", text::shell_word(&name));
        let obstacle = match () {
            () if entry.command.is_none() => "it is not a stdio server".to_owned(),
            () if candidate.words.iter().any(|word| word.contains("${")) => {
                "only its host can fill in the ${…} in its command; gate it with --upstream"
                    .to_owned()
            }
            () if entry.is_gate() => "it is already a gate".to_owned(),
            () if candidate
                .env
                .keys()
                .any(|name| name.eq_ignore_ascii_case(env::TOKEN_VARIABLE)) =>
            {
                format!("it needs {}, which a gate never passes on", env::TOKEN_VARIABLE)
            }
            () if candidate.has_secret_argument() && !is_alone => {
                format!("an argument looks like a secret; {on_its_own}")
            }
            () if candidates.iter().any(clashes) => {
                format!("it sets a variable differently from another server; {on_its_own}")
            }
            () => {
                candidates.push(candidate);
                continue;
            }
        };
        tracing::warn!("left out {name}: {obstacle}");
    }
    candidates
}

/// The policy file's text, with one rule on each line.
pub fn policy_text(servers: &[Discovered], approver: &str) -> String {
    let (mut entries, mut rules) = (Vec::new(), Vec::new());
    let (mut taken, mut prompts_taken) = (HashSet::new(), false);
    for Discovered { key, candidate, offer } in servers {
        let may_collide = offer.tools.iter().any(|(tool, _)| taken.contains(tool))
            || (offer.has_prompts && prompts_taken);
        if !may_collide {
            taken.extend(offer.tools.iter().map(|(tool, _)| tool));
            prompts_taken |= offer.has_prompts;
        }
        let prefix: String =
            format!("{key}_").replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        // Such a command stays in the host's entry, after `--upstream`.
        let command = candidate.words.split_first().filter(|_| !candidate.has_secret_argument());
        let fields = [
            ("command", json!(command.map(|(program, _)| program))),
            ("args", json!(command.map(|(_, args)| args))),
            ("cwd", json!(candidate.cwd.as_ref().map(|cwd| cwd.to_string_lossy()))),
            ("env", json!(candidate.env.get("PATH").map(|path| json!({"PATH": path})))),
            ("env_passthrough", json!(candidate.passed_variables().collect::<Vec<_>>())),
            ("prefix", json!(may_collide.then_some(prefix))),
        ];
        entries.push(format!("    {}: {}", quote(key), one_line(fields)));

        // In a rule, such a name would match other tools too, or be refused. The default denies it.
        let tools = offer.tools.iter().filter(|(tool, _)| {
            !tool.is_empty() && !tool.contains(['*', '?']) && tool.trim() == text::visible(tool)
        });
        let (read_only, others): (Vec<_>, Vec<_>) = tools.partition(|(_, read_only)| *read_only);
        for (tool, read_only) in read_only.into_iter().chain(others) {
            let fields = [
                ("server", json!((servers.len() > 1).then_some(key))),
                ("tool", json!(tool)),
                ("effect", json!(if *read_only { "allow" } else { "approve" })),
                ("participants", json!((!read_only).then_some([approver]))),
                ("permit_ms", json!((!read_only).then_some(PERMIT_MS))),
            ];
            rules.push(format!("    {}", one_line(fields)));
        }
    }
    let (entries, rules) = (entries.join(",\n"), rules.join(",\n"));
    format!(
        "{{\n  \"version\": 2,\n  \"default\": \"deny\",\n  \"notify_desktop\": true,\n  \"servers\": {{\n{entries}\n  }},\n  \"rules\": [\n{rules}\n  ]\n}}\n"
    )
}

/// An object of the fields that have a value, in the order given.
fn one_line<const N: usize>(fields: [(&str, Value); N]) -> String {
    let given = fields.iter().filter(|(_, value)| !value.is_null() && *value != json!([]));
    format!(
        "{{ {} }}",
        given.map(|(key, value)| format!("\"{key}\": {value}")).collect::<Vec<_>>().join(", ")
    )
}
