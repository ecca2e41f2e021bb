//! Settings outside an entry that go by its name, in any of its host's files.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::document::{Document, Syntax};
use super::host::Host;
use super::{filter, locations};
use crate::wire::json;

/// Those that would not find an entry under another name, each with its place.
pub struct Settings(Vec<(String, String)>);

impl Settings {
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

/// One file, and its host's others for this user and this project.
pub struct RelatedFiles {
    host: Host,
    own: PathBuf,
    documents: Vec<(PathBuf, Value)>,
}

impl RelatedFiles {
    pub fn read(host: Host, own: &Path, document: Value, project: Option<&Path>) -> Self {
        let with_document = |path: PathBuf| Some((path.clone(), read(&path)?));
        let mut documents = vec![(own.to_owned(), document)];
        let found = locations::find().into_iter().filter_map(with_document);
        documents.extend(found.filter(|(path, document)| Host::of(path, document) == host));
        if host == Host::ClaudeCode {
            let settings = locations::claude_settings(project);
            documents.extend(settings.into_iter().filter_map(with_document));
        }
        Self { host, own: own.to_owned(), documents }
    }

    pub fn settings(&self) -> Settings {
        let mut settings = Vec::new();
        for (path, document) in &self.documents {
            let is_own = locations::is_same_path(&self.own, path);
            let projects = document["projects"].as_object().into_iter().flatten();
            for scope in projects.map(|(_, settings)| settings).chain([document]) {
                settings.extend(pointers(self.host, is_own).iter().filter_map(|pointer| {
                    let key = pointer[1..].replace('/', ".");
                    let place = format!("{key} in {}", path.display());
                    Some((place, scope.pointer(pointer)?.to_string().to_lowercase()))
                }));
            }
        }
        Settings(settings)
    }

    /// Another file of Codex's whose entry `name` it lays over or under this file's. Either way,
    /// a command would meet a URL, or the gate would miss inherited credentials.
    pub fn layer_of(&self, name: &str) -> Option<PathBuf> {
        let is_users = |path: &Path| locations::project_of(path).is_none();
        let (_, own) = self.documents.first()?;
        let trusted = own["projects"].as_object().into_iter().flatten();
        let trusted = trusted.map(|(folder, _)| Path::new(folder).join(".codex/config.toml"));
        let trusted = trusted.filter_map(|path| Some((path.clone(), read(&path)?)));
        let mut others = self.documents.iter().cloned().chain(trusted);
        let is_layer = |(path, document): &(PathBuf, Value)| {
            is_users(path) != is_users(&self.own) && document["mcp_servers"][name].is_object()
        };
        others.find(is_layer).map(|(path, _)| path)
    }

    /// A project's entry may be switched off in the user's settings, or in others of that project.
    pub fn switch_off(&self, name: &str, project: &Path) -> bool {
        let project = project.to_string_lossy();
        self.documents
            .iter()
            .flat_map(|(_, document)| [document, &document["projects"][&*project]])
            .any(|settings| filter::is_disabled(name, &Value::Null, settings))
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

fn read(path: &Path) -> Option<Value> {
    let (text, _) = json::read_text(path).ok()?;
    Some(Document::parse(&text, Syntax::of(path)).ok()?.value())
}
