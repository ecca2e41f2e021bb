//! An MCP host's list of servers: the `mcpServers` file of Claude Desktop, Claude Code or Cursor.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use crate::wire::json;

/// Stands for a secret in an entry that we print.
pub const PLACEHOLDER: &str = "PASTE THE VALUE HERE";

/// Not `Debug`: it may hold secrets.
#[derive(Deserialize)]
pub struct Entry {
    /// Absent for a server that is reached over HTTP.
    pub command: Option<String>,
    #[serde(default)]
    pub args: Vec<String>,
    #[serde(default)]
    env: BTreeMap<String, Value>,
    pub cwd: Option<PathBuf>,
    #[serde(default)]
    pub disabled: bool,
    /// Whether it is for one of Claude Code's projects alone.
    #[serde(skip)]
    pub is_local: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("{}: {fault}", .file.display())]
pub struct HostFileError {
    file: PathBuf,
    fault: Fault,
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error(transparent)]
    File(json::FileError),
    #[error("has no \"mcpServers\" object")]
    NoServers,
    #[error("mcpServers.{entry}.{place}: has the wrong type")]
    WrongType { entry: String, place: String },
}

/// The entries by name. Claude Code's per-project ones are named `project: name`.
pub fn read(path: &Path) -> Result<BTreeMap<String, Entry>, HostFileError> {
    let at = |fault| HostFileError { file: path.to_owned(), fault };
    let document = json::read_file(path).map_err(|why| at(Fault::File(why)))?;
    let projects = document["projects"].as_object().into_iter().flatten();
    let lists = [("", &document["mcpServers"]), ("", &document["servers"])].into_iter();
    let lists: Vec<_> = lists
        .chain(projects.map(|(project, settings)| (project.as_str(), &settings["mcpServers"])))
        .filter_map(|(project, list)| Some((project, list.as_object()?)))
        .collect();
    if lists.is_empty() {
        return Err(at(Fault::NoServers));
    }
    let mut entries = BTreeMap::new();
    for (project, list) in lists {
        for (name, entry) in list {
            // serde's own message would quote the value, which may be a secret.
            let mut entry: Entry = serde_path_to_error::deserialize(entry).map_err(|error| {
                at(Fault::WrongType { entry: name.clone(), place: error.path().to_string() })
            })?;
            entry.is_local = !project.is_empty();
            entries.insert(
                if project.is_empty() { name.clone() } else { format!("{project}: {name}") },
                entry,
            );
        }
    }
    Ok(entries)
}

impl Entry {
    pub fn words(&self) -> Vec<String> {
        self.command.iter().chain(&self.args).cloned().collect()
    }

    pub fn env(&self) -> BTreeMap<String, String> {
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        self.env.iter().map(|(name, value)| (name.clone(), text(value))).collect()
    }

    pub fn is_gate(&self) -> bool {
        self.args.iter().any(|word| word == "gate")
            && self.args.iter().any(|word| word.starts_with("--policy"))
    }

    /// What a gate entry has after `--upstream`.
    pub fn upstream(&self) -> Vec<String> {
        self.args.iter().skip_while(|word| *word != "--upstream").skip(1).cloned().collect()
    }
}
