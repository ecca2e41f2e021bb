//! A host's file: its entries, and its bytes.

use std::path::{Path, PathBuf};
use std::{fs, io};

use encoding_rs::{Encoding, UTF_8, UTF_16LE};
use serde_json::Value;

use super::document::{Document, Syntax, SyntaxError};
use super::entry::Entry;
use super::host::Host;
use super::locations::{self, is_same_path};
use super::mentions::{RelatedFiles, Settings};
use super::place::Place;
use super::references::Scope;
use crate::os;
use crate::wire::json;

/// Not `Debug`: it may hold secrets.
#[derive(Clone)]
pub struct HostFile {
    /// Absolute.
    pub path: PathBuf,
    pub host: Host,
    /// The project whose file it is.
    pub project: Option<PathBuf>,
    pub entries: Vec<Entry>,
    pub(super) bytes: Vec<u8>,
    text: String,
    syntax: Syntax,
}

#[derive(Debug, thiserror::Error)]
#[error("{}: {fault}", .file.display())]
pub struct HostFileError {
    file: PathBuf,
    fault: Fault,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Fault {
    #[error(transparent)]
    File(#[from] json::FileError),
    #[error(transparent)]
    Syntax(#[from] SyntaxError),
    #[error("has no servers under mcpServers, mcp_servers, servers, context_servers or mcp")]
    NoServers,
    #[error("is read-only, and was left as it is")]
    ReadOnly,
    #[error("was edited meanwhile, and was left as it is: run this again")]
    Raced,
    #[error("cannot be written: {0}")]
    Unwritable(io::Error),
    #[error("was left as it is, because its backup cannot be kept: {0}")]
    NoBackup(io::Error),
}

impl HostFileError {
    /// Whether the file is sound, and only has nothing to gate.
    pub fn has_no_servers(&self) -> bool {
        matches!(self.fault, Fault::NoServers | Fault::File(json::FileError::Empty))
    }
}

impl HostFile {
    pub fn read(path: &Path) -> Result<Self, HostFileError> {
        let mut file = Self::read_copy(path, path)
            .map_err(|fault| HostFileError { file: path.to_owned(), fault })?;
        if let Some(project) = &file.project {
            let related = file.related();
            for entry in &mut file.entries {
                entry.is_disabled |= related.switch_off(&entry.place.name, project);
            }
        }
        if file.host == Host::Codex && file.entries.iter().any(|entry| entry.remote.is_some()) {
            let related = file.related();
            for Entry { remote, place, .. } in &mut file.entries {
                if let Some((remote, other)) = remote.as_mut().zip(related.layer_of(&place.name)) {
                    remote.obstacle = Some(format!(
                        "Codex joins it with the entry of that name in {}; rename one of them",
                        other.display()
                    ));
                }
            }
        }
        Ok(file)
    }

    /// Reads `copy` as if it stood at `path`.
    pub(super) fn read_copy(copy: &Path, path: &Path) -> Result<Self, Fault> {
        let (text, bytes) = json::read_text(copy)?;
        let path = std::path::absolute(path).map_err(json::FileError::from)?;
        let syntax = Syntax::of(&path);
        let document = Document::parse(&text, syntax)?.value();
        let (host, project) = (Host::of(&path, &document), locations::project_of(&path));
        let scope = Scope {
            host,
            workspace: project.clone().or(std::env::current_dir().ok()).unwrap_or_default(),
            is_projects: project.is_some(),
            folder: path.parent().unwrap_or(&path).to_owned(),
        };
        let entries = entries_in(&document, &scope).ok_or(Fault::NoServers)?;
        Ok(Self { path, host, project, entries, bytes, text, syntax })
    }

    pub fn is_at(&self, path: &Path) -> bool {
        is_same_path(&self.path, path)
    }

    pub fn entry_at(&self, place: &Place) -> Option<&Entry> {
        self.entries.iter().find(|entry| entry.place.at(&[]) == place.at(&[]))
    }

    /// Those that go by an entry's name, here and in its host's other files.
    pub fn settings(&self) -> Settings {
        self.related().settings()
    }

    fn related(&self) -> RelatedFiles {
        RelatedFiles::read(self.host, &self.path, self.document().value(), self.project.as_deref())
    }

    pub fn check_writable(&self) -> Result<(), HostFileError> {
        match fs::metadata(&self.path).is_ok_and(|file| file.permissions().readonly()) {
            true => Err(self.error(Fault::ReadOnly)),
            false => Ok(()),
        }
    }

    /// The file as it is now. A host may write its other settings at any time, but not its entries.
    pub(super) fn read_again(&self) -> Result<Self, HostFileError> {
        let now = Self::read_copy(&self.path, &self.path).map_err(|fault| self.error(fault))?;
        let values = |file: &Self| -> Vec<_> {
            file.entries.iter().map(|entry| (entry.label.clone(), entry.value.clone())).collect()
        };
        if values(&now) == values(self) { Ok(now) } else { Err(self.error(Fault::Raced)) }
    }

    pub(super) fn document(&self) -> Document {
        Document::parse(&self.text, self.syntax).expect("it was parsed before")
    }

    /// The bytes after `edit`, in the encoding that the file has.
    pub(super) fn edited(&self, edit: impl FnOnce(&mut Document)) -> Vec<u8> {
        let mut document = self.document();
        edit(&mut document);
        let text = document.text();
        let (encoding, mark) = Encoding::for_bom(&self.bytes).unwrap_or((UTF_8, 0));
        let body = match encoding {
            _ if encoding == UTF_8 => text.into_bytes(),
            _ if encoding == UTF_16LE => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            _ => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        };
        [&self.bytes[..mark], &body].concat()
    }

    pub(super) fn write(&self, bytes: &[u8]) -> Result<(), HostFileError> {
        self.check_writable()?;
        os::replace(&self.path, bytes).map_err(|error| self.error(Fault::Unwritable(error)))
    }

    pub(super) fn error(&self, fault: Fault) -> HostFileError {
        HostFileError { file: self.path.clone(), fault }
    }
}

/// `None` if there is no list at all.
fn entries_in(document: &Value, scope: &Scope) -> Option<Vec<Entry>> {
    let own: &[&[&str]] = match scope.host {
        Host::Codex => &[&["mcp_servers"]],
        Host::Zed => &[&["context_servers"]],
        Host::Opencode => &[&["mcp"]],
        _ => &[&["mcpServers"], &["servers"], &["mcp", "servers"]],
    };
    let own = own.iter().map(|keys| (keys.to_vec(), document, scope.clone()));
    let projects = document["projects"].as_object().into_iter().flatten();
    let projects = projects.map(|(folder, settings)| {
        let scope = Scope { workspace: folder.into(), ..scope.clone() };
        (vec!["projects", folder, "mcpServers"], settings, scope)
    });
    let mut entries: Option<Vec<_>> = None;
    for (keys, settings, scope) in own.chain(projects) {
        let Some(list) = keys.iter().fold(document, |value, key| &value[key]).as_object() else {
            continue;
        };
        entries.get_or_insert_default().extend(list.iter().map(|(name, value)| {
            Entry::new(Place::of(&keys, name, value), value, settings, scope.clone())
        }));
    }
    entries
}
