//! MCP hosts' own files: finding them, reading them as the host would, and editing them in place.

mod backup;
mod document;
mod entry;
mod file;
mod filter;
mod gate_line;
mod host;
mod launch;
mod locations;
mod mentions;
mod place;
mod references;
mod remote;
mod unwrap;

pub use self::backup::{Backup, Undone};
#[cfg(fuzzing)]
pub use self::document::Syntax;
pub use self::document::{Document, verbatim};
pub use self::entry::Entry;
pub use self::file::{HostFile, HostFileError};
pub use self::filter::Filter;
pub use self::host::Host;
pub use self::launch::Unresolved;
pub use self::locations::{find, is_same_path};
pub use self::mentions::Settings;
pub use self::place::Place;
pub use self::references::{has_reference, without_references};
pub use self::remote::RemoteEntry;
