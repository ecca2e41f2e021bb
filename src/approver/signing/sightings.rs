//! Which call each id has stood for. A runtime could show a harmless call, and then answer with
//! another when the vote reads the session again. A signature would make that one count.

use std::collections::HashMap;
use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use uuid::Uuid;

use crate::os::env::EnvError;
use crate::os::{self, clock};

/// A session id and a `context_id`.
type Sighting = (String, String);

#[derive(Default)]
pub struct Sightings {
    record: Record,
    known: Mutex<Known>,
}

#[derive(Default)]
enum Record {
    /// For a process that alone shows calls to its approver.
    #[default]
    Memory,
    /// A file for each day, since `show` and `approve` are two processes.
    Folder(PathBuf),
    /// Why there is no folder.
    Missing(String),
}

#[derive(Default)]
struct Known {
    day: i64,
    /// On which day each was last read, and how often by this process.
    reads: HashMap<Sighting, (i64, usize)>,
}

#[derive(Debug, thiserror::Error)]
pub enum Doubt {
    #[error(
        "the runtime has also shown another call under {0:?}. If that is a short id, give the whole one; otherwise do not trust this runtime"
    )]
    TwoCalls(String),
    #[error("what you were shown cannot be compared with it, because {0}")]
    NoRecord(String),
}

impl Sightings {
    pub fn in_home(home: Result<PathBuf, EnvError>) -> Self {
        let record = match home {
            Ok(home) => Record::Folder(home.join("shown")),
            Err(why) => Record::Missing(why.to_string()),
        };
        Self { record, known: Mutex::default() }
    }

    /// A folder that cannot be used matters only to [`Self::check`].
    pub fn note(&self, session_id: &str, context_id: &str) {
        let (mut known, today) = (self.known(), clock::today());
        if std::mem::replace(&mut known.day, today) != today {
            // No call waits longer than a day, so today's and yesterday's are enough.
            known.reads.retain(|_, (day, _)| *day >= today - 1);
            let _ = self.load(&mut known);
        }
        let sighting = (session_id.to_owned(), context_id.to_owned());
        let (day, times) = known.reads.entry(sighting.clone()).or_default();
        *times += 1;
        if std::mem::replace(day, today) != today
            && let Record::Folder(folder) = &self.record
        {
            let _ = append(folder, today, &sighting);
        }
    }

    /// Whether this is the only call that `typed` can have meant. It has just been noted.
    pub fn check(&self, typed: &str, session_id: &str, context_id: &str) -> Result<(), Doubt> {
        let (mut known, this) = (self.known(), (session_id.to_owned(), context_id.to_owned()));
        let was_read_here = known.reads.get(&this).is_some_and(|(_, times)| *times > 1);
        let kept = match &self.record {
            Record::Memory => Ok(()),
            // If this cannot be written, the call that was shown may not have been either.
            Record::Folder(folder) => append(folder, known.day, &this)
                .and_then(|()| self.load(&mut known))
                .map_err(|why| format!("{} cannot be used: {why}", folder.display())),
            Record::Missing(why) => Err(why.clone()),
        };
        if !was_read_here {
            kept.map_err(Doubt::NoRecord)?;
        }
        let could_be = |id: &str| match Uuid::try_parse(id) {
            Ok(usual) if usual.to_string() == id => id.starts_with(typed),
            // An id that no gate would make may only look like the one that was typed.
            _ => typed != session_id || id.to_lowercase().contains(typed) || !is_legal(id),
        };
        match known.reads.keys().any(|other| *other != this && could_be(&other.0)) {
            true => Err(Doubt::TwoCalls(typed.to_owned())),
            false => Ok(()),
        }
    }

    fn load(&self, known: &mut Known) -> io::Result<()> {
        let Record::Folder(folder) = &self.record else { return Ok(()) };
        for file in fs::read_dir(folder)? {
            let path = file?.path();
            match path.file_name().and_then(|name| name.to_str()?.parse::<i64>().ok()) {
                Some(day) if day < known.day - 1 => _ = fs::remove_file(path),
                Some(day) => {
                    for line in fs::read(path)?.split(|byte| *byte == b'\n') {
                        let Ok(sighting) = serde_json::from_slice(line) else { continue };
                        let (last_day, _) = known.reads.entry(sighting).or_default();
                        *last_day = day.max(*last_day);
                    }
                }
                None => {}
            }
        }
        Ok(())
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// No honest runtime starts a session under any other id.
fn is_legal(id: &str) -> bool {
    id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

fn append(folder: &Path, day: i64, sighting: &Sighting) -> io::Result<()> {
    os::create_private_folder(folder)?;
    // Starting with a line break leaves any torn line behind.
    let line = format!("\n{}", serde_json::json!(sighting));
    os::private_file(OpenOptions::new().create(true).append(true))
        .open(folder.join(day.to_string()))?
        .write_all(line.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: &str = "4ad70000-0000-4000-8000-000000000000";

    #[test]
    fn an_id_or_its_start_that_has_stood_for_another_call_is_in_doubt() {
        let folder = tempfile::tempdir().unwrap();
        let after = |shown_id: &str, shown: &str, typed: &str| {
            let own = tempfile::tempdir_in(&folder).unwrap();
            Sightings::in_home(Ok(own.path().into())).note(shown_id, shown);
            let later = Sightings::in_home(Ok(own.path().into()));
            later.note(ID, "real");
            later.check(typed, ID, "real").is_ok()
        };
        let alike = ID.replace("-8000", "-9000");
        assert!(after(ID, "real", "4ad7") && after(&ID.replace("4ad7", "91c0"), "other", "4ad7"));
        assert!(!after(ID, "harmless", ID) && !after(&alike, "harmless", "4ad7"));
        assert!(!after(&ID.replace('a', "\u{430}"), "harmless", "4ad7"));
        assert!(after(&alike, "other", ID) && after("a_twins_own_kind_of_id", "other", ID));
        let cyrillic = ID.replace('a', "\u{430}");
        for lookalike in [format!(" {ID}"), format!("_{ID}"), ID.to_uppercase(), cyrillic] {
            assert!(!after(&lookalike, "harmless", ID), "{lookalike:?}");
        }
    }

    #[test]
    fn without_its_folder_only_a_process_that_has_shown_the_call_can_tell() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for home in [Ok(file.path().into()), Err(EnvError::NoHome)] {
            let sightings = Sightings::in_home(home);
            sightings.note(ID, "real");
            assert!(matches!(sightings.check(ID, ID, "real"), Err(Doubt::NoRecord(..))));
            sightings.note(ID, "real");
            assert!(sightings.check(ID, ID, "real").is_ok());
        }
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_record_that_opens_but_takes_no_bytes_is_no_record() {
        let home = tempfile::tempdir().unwrap();
        let sightings = Sightings::in_home(Ok(home.path().into()));
        sightings.note(ID, "real");
        let today = home.path().join("shown").join(sightings.known().day.to_string());
        fs::remove_file(&today).unwrap();
        std::os::unix::fs::symlink("/dev/full", today).unwrap();
        let doubt = sightings.check(ID, ID, "real").unwrap_err();
        assert!(doubt.to_string().contains("No space left"), "{doubt}");
    }
}
