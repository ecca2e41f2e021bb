//! Settings outside an entry that go by its name, in any of its host's files.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::document::{Document, Syntax};
use super::file::HostFile;
use super::host::Host;
use super::{filter, locations};
use crate::wire::json;

/// Those that would not find an entry under another name, each with its place.
pub struct Settings(Vec<(String, String)>);

impl Settings {
    /// Those of `file`, and of its host's other files for this user and this project.
    pub fn around(file: &HostFile) -> Self {
        let mut settings = Vec::new();
        for (path, document) in files_of_its_host(file) {
            let is_own = file.is_at(&path);
            let projects = document["projects"].as_object().into_iter().flatten();
            for scope in projects.map(|(_, settings)| settings).chain([&document]) {
                settings.extend(pointers(file.host, is_own).iter().filter_map(|pointer| {
                    let key = pointer[1..].replace('/', ".");
                    let place = format!("{key} in {}", path.display());
                    Some((place, scope.pointer(pointer)?.to_string().to_lowercase()))
                }));
            }
        }
        Self(settings)
    }

    /// The place of the first that may mean the entry `name`.
    pub fn naming(&self, name: &str) -> Option<&str> {
        let name = name.to_lowercase();
        // Hosts put a name into their tools' names with `_` for what a model's API refuses.
        let in_tools = name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        let spellings = [&name, &in_tools].map(|name| {
            ["\"", ":", "\"mcp_", "\"mcp__"]
                .map(|before| ["\"", ":", "_", "*"].map(|after| format!("{before}{name}{after}")))
        });
        let spellings = spellings.as_flattened().as_flattened();
        let names = |text: &String| spellings.iter().any(|spelling| text.contains(spelling));
        self.0.iter().find(|(_, text)| names(text)).map(|(place, _)| place.as_str())
    }
}

/// A project's entry may be switched off in the user's settings, or in others of that project.
pub fn note_switched_off(file: &mut HostFile) {
    let Some(project) = file.project.clone() else { return };
    for (_, document) in files_of_its_host(file) {
        for settings in [&document, &document["projects"][&*project.to_string_lossy()]] {
            for entry in &mut file.entries {
                entry.is_disabled |= filter::is_disabled(&entry.place.name, &Value::Null, settings);
            }
        }
    }
}

/// What the entry's own file switches off by a tool's name becomes a rule, and is not among them.
fn pointers(host: Host, is_own: bool) -> &'static [&'static str] {
    match (host, is_own) {
        (Host::ClaudeCode, _) => &[
            "/disabledMcpServers",
            "/disabledMcpjsonServers",
            "/deniedMcpServers",
            "/permissions/deny",
            "/permissions/ask",
        ],
        (Host::Codex, false) => &["/mcp_servers"],
        (Host::Gemini, true) => &["/mcp", "/allowMCPServers", "/tools/core"],
        (Host::Gemini, false) => {
            &["/mcp", "/allowMCPServers", "/excludeMCPServers", "/tools", "/excludeTools"]
        }
        (Host::Opencode, true) => &["/tools", "/permission", "/agent"],
        (Host::Opencode, false) => &["/tools", "/permission", "/agent", "/mcp"],
        (Host::Zed, _) => &["/agent", "/assistant"],
        _ => &[],
    }
}

fn files_of_its_host(file: &HostFile) -> Vec<(PathBuf, Value)> {
    let with_document = |path: PathBuf| Some((path.clone(), read(&path)?));
    let mut files = vec![(file.path.clone(), file.document().value())];
    let found = locations::find().into_iter().filter_map(with_document);
    files.extend(found.filter(|(path, document)| Host::of(path, document) == file.host));
    if file.host == Host::ClaudeCode {
        let settings = locations::claude_settings(file.project.as_deref());
        files.extend(settings.into_iter().filter_map(with_document));
    }
    files
}

fn read(path: &Path) -> Option<Value> {
    let (text, _) = json::read_text(path).ok()?;
    Some(Document::parse(&text, Syntax::of(path)).ok()?.value())
}
