//! The variables that a host fills in before it starts a server.

use std::path::{MAIN_SEPARATOR_STR, Path, PathBuf};
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::host::Host;

/// Every host's forms: `${…}`, `$NAME`, and `{env:…}` or `{file:…}`.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| {
    let forms =
        r"\$\{(?<braced>[^}]+)\}|\$(?<bare>[A-Za-z_][A-Za-z0-9_]*)|\{(?<typed>(env|file):[^}]+)\}";
    Regex::new(forms).expect("the pattern is valid")
});

/// What a reference is filled in from.
#[derive(Clone)]
pub struct Scope {
    pub host: Host,
    /// The project, in which the host starts its servers.
    pub workspace: PathBuf,
    /// The file is that project's own, so the folder is no guess.
    pub is_projects: bool,
    /// The folder of the host's file.
    pub folder: PathBuf,
}

/// A reference that only the running host can fill in. It holds no default, which may be a secret.
#[derive(Debug, thiserror::Error)]
#[error("{0} has no value in this shell")]
pub struct Unfilled(String);

enum Meaning<'a> {
    Variable(&'a str, Option<&'a str>),
    File(&'a str),
    /// Such as `workspaceFolder` or `input:token`.
    Editors(&'a str),
}

/// `None` where this host takes it as plain text.
fn meaning<'a>(host: Host, found: &Captures<'a>) -> Option<Meaning<'a>> {
    let group = |name| found.name(name).map(|it| it.as_str());
    let variable = |text: &'a str| {
        let (name, default) = text.split_once(":-").map_or((text, None), |(a, b)| (a, Some(b)));
        Meaning::Variable(name, default)
    };
    let is_shouted = |text: &str| text.split(":-").take(1).all(|name| name == name.to_uppercase());
    match (host, group("braced"), group("bare"), group("typed").and_then(|it| it.split_once(':'))) {
        (Host::ClaudeCode | Host::Gemini, Some(text), ..) | (Host::Gemini, _, Some(text), _) => {
            Some(variable(text))
        }
        (Host::VsCode | Host::Cursor | Host::Unknown, Some(text), ..) => {
            Some(match text.strip_prefix("env:") {
                Some(name) => variable(name),
                None if text != "/" && is_shouted(text) => variable(text),
                None => Meaning::Editors(text),
            })
        }
        (Host::Opencode, .., Some(("env", name))) => Some(variable(name)),
        (Host::Opencode, .., Some((_, path))) => Some(Meaning::File(path)),
        _ => None,
    }
}

pub fn has_reference(host: Host, text: &str) -> bool {
    REFERENCE.captures_iter(text).any(|found| meaning(host, &found).is_some())
}

/// What `text` says by itself, defaults included.
pub fn without_references(host: Host, text: &str) -> String {
    let own_words = |found: &Captures| match meaning(host, found) {
        Some(Meaning::Variable(_, default)) => default.unwrap_or_default().to_owned(),
        Some(_) => String::new(),
        None => found[0].to_owned(),
    };
    REFERENCE.replace_all(text, own_words).into_owned()
}

impl Scope {
    pub fn expand(&self, text: &str) -> Result<String, Unfilled> {
        let mut unfilled = None;
        let expanded = REFERENCE.replace_all(text, |found: &Captures| {
            let value = meaning(self.host, found).map(|meaning| self.value_of(meaning));
            // An unset `$x` is more likely a shell script's own.
            let is_scripts = found.name("bare").is_some() && found[0] != *text;
            match value {
                Some(Ok(value)) => return value,
                Some(Err(why)) if !is_scripts => _ = unfilled.get_or_insert(why),
                Some(Err(_)) | None => {}
            }
            found[0].to_owned()
        });
        let expanded = match self.host {
            Host::VsCode | Host::Cursor => with_home(&expanded).to_string_lossy().into_owned(),
            _ => expanded.into_owned(),
        };
        unfilled.map_or(Ok(expanded), Err)
    }

    fn value_of(&self, meaning: Meaning) -> Result<String, Unfilled> {
        let text = |path: &Path| Some(path.to_string_lossy().into_owned());
        let (name, value) = match meaning {
            Meaning::Variable(name, default) => {
                let value = std::env::var(name).ok().or_else(|| self.in_dotenv(name));
                let value = value.filter(|it| !it.is_empty() || default.is_none());
                (name, value.or(default.map(str::to_owned)))
            }
            Meaning::File(path) => {
                let read = std::fs::read_to_string(self.folder.join(with_home(path)));
                (path, read.ok().map(|content| content.trim().to_owned()))
            }
            Meaning::Editors(name) => (
                name,
                match name {
                    "workspaceFolder" | "workspaceRoot" | "cwd" => text(&self.workspace),
                    "workspaceFolderBasename" => {
                        self.workspace.file_name().and_then(|name| text(name.as_ref()))
                    }
                    "userHome" => dirs::home_dir().and_then(|home| text(&home)),
                    "pathSeparator" | "/" => Some(MAIN_SEPARATOR_STR.to_owned()),
                    _ => None,
                },
            ),
        };
        value.ok_or_else(|| Unfilled(format!("${{{}}}", name.split(":-").next().unwrap_or(name))))
    }

    /// Gemini adds the nearest `.env` to its environment.
    fn in_dotenv(&self, name: &str) -> Option<String> {
        let home = dirs::home_dir().filter(|_| self.host == Host::Gemini)?;
        let folders = self.workspace.ancestors().chain([home.as_path()]);
        let mut files =
            folders.flat_map(|folder| [".gemini/.env", ".env"].map(|it| folder.join(it)));
        let variables = dotenvy::from_path_iter(files.find(|file| file.is_file())?).ok()?;
        variables.flatten().filter(|(found, _)| found == name).last().map(|(_, value)| value)
    }
}

fn with_home(text: &str) -> PathBuf {
    let in_home = text.strip_prefix("~/").and_then(|rest| Some(dirs::home_dir()?.join(rest)));
    in_home.unwrap_or_else(|| text.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_host_fills_in_its_own_forms_alone() {
        let name = env!("CARGO_PKG_NAME");
        let expand = |host, text: &str| {
            let scope = Scope {
                host,
                workspace: "/w/app".into(),
                is_projects: true,
                folder: "/none".into(),
            };
            let text = text.replace("SET", "CARGO_PKG_NAME");
            scope.expand(&text).map(|it| it.replace(name, "=")).map_err(|why| why.0)
        };
        for (host, text, expanded) in [
            (Host::ClaudeCode, "${SET} ${NO_SUCH:-d} $1 {env:x}", "= d $1 {env:x}"),
            (Host::Gemini, "$SET/${SET} for $no_such", "=/= for $no_such"),
            (
                Host::VsCode,
                "${env:SET} ${workspaceFolder}/${workspaceFolderBasename}",
                "= /w/app/app",
            ),
            (Host::Opencode, "{env:SET} ${HOME}", "= ${HOME}"),
            (Host::Codex, "${HOME} $HOME", "${HOME} $HOME"),
        ] {
            assert_eq!(expand(host, text).as_deref(), Ok(expanded));
        }
        for (host, text, unfilled) in [
            (Host::ClaudeCode, "a${NO_SUCH}", "${NO_SUCH}"),
            (Host::Gemini, "$NO_SUCH", "${NO_SUCH}"),
            (Host::VsCode, "${input:token}", "${input:token}"),
            (Host::Opencode, "{file:key}", "${key}"),
        ] {
            assert_eq!(expand(host, text), Err(unfilled.to_owned()));
        }
    }
}
