//! Changing a host's file so that the change can be taken back.
//!
//! The state folder keeps two copies: the file without our entries, and the file as we left it.
//! They hold the host's secrets, so they are private, and never lie beside a file that may be shared.

use std::fs;
use std::path::{Path, PathBuf};

use super::document::Document;
use super::entry::Entry;
use super::file::{Fault, HostFile, HostFileError};
use super::unwrap::{self, Copies};
use crate::os;
use crate::wire::json;

pub struct Backup<'a> {
    file: &'a HostFile,
    folder: PathBuf,
}

/// The labels of the entries that were given back.
pub struct Undone {
    pub entries: Vec<String>,
    pub is_exact: bool,
}

impl<'a> Backup<'a> {
    pub fn of(file: &'a HostFile, home: &Path) -> Self {
        let real = file.path.canonicalize().unwrap_or_else(|_| file.path.clone());
        let name = json::sha256(real.as_os_str().as_encoded_bytes());
        Self { file, folder: home.join("backups").join(&name[name.len() - 16..]) }
    }

    pub fn original(&self) -> PathBuf {
        self.folder.join("original")
    }

    /// It is kept if undoing had to work round later edits.
    pub fn before_undo(&self) -> PathBuf {
        self.folder.join("before-undo")
    }

    fn applied(&self) -> PathBuf {
        self.folder.join("applied")
    }

    pub fn edit(&self, edit: impl FnOnce(&mut Document)) -> Result<(), HostFileError> {
        let file = self.file.read_again()?;
        let ((original, _), applied) = (self.undone(&file, |_| true), file.edited(edit));
        self.keep(&[(self.original(), &original), (self.applied(), &applied)])?;
        file.write(&applied)
    }

    pub fn undo(&self, is_picked: impl Fn(&Entry) -> bool) -> Result<Undone, HostFileError> {
        let (bytes, undone) = self.undone(self.file, is_picked);
        if undone.entries.is_empty() {
            return Ok(undone);
        }
        if !undone.is_exact {
            self.keep(&[(self.before_undo(), &self.file.bytes)])?;
        }
        self.file.write(&bytes)?;
        if undone.is_exact {
            let _ = [self.original(), self.applied()].map(fs::remove_file);
            let _ = fs::remove_dir(&self.folder);
        }
        Ok(undone)
    }

    fn keep(&self, copies: &[(PathBuf, &Vec<u8>)]) -> Result<(), HostFileError> {
        let write = |(path, bytes): &(PathBuf, &Vec<u8>)| os::write_private(path, bytes);
        let kept = os::create_private_folder(&self.folder)
            .and_then(|()| copies.iter().try_for_each(write));
        kept.map_err(|error| self.file.error(Fault::NoBackup(error)))
    }

    fn undone(&self, file: &HostFile, is_picked: impl Fn(&Entry) -> bool) -> (Vec<u8>, Undone) {
        let read = |copy: PathBuf| HostFile::read_copy(&copy, &file.path).ok();
        let copies = read(self.original()).zip(read(self.applied()));
        let copies = copies.map(|(original, applied)| Copies { original, applied });
        let ours = file.entries.iter().filter(|entry| unwrap::is_ours(entry, copies.as_ref()));
        let (picked, others): (Vec<_>, Vec<_>) = ours.partition(|entry| is_picked(entry));
        let entries = picked.iter().map(|entry| entry.label.clone()).collect();
        match copies {
            Some(copies) if copies.applied.bytes == file.bytes && others.is_empty() => {
                (copies.original.bytes, Undone { entries, is_exact: true })
            }
            _ if picked.is_empty() => (file.bytes.clone(), Undone { entries, is_exact: false }),
            copies => {
                let take_out = |document: &mut Document| {
                    for entry in picked {
                        unwrap::take_out(document, file, entry, copies.as_ref());
                    }
                };
                (file.edited(take_out), Undone { entries, is_exact: false })
            }
        }
    }
}
