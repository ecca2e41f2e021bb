//! The machine: its clock, the environment, and everything that differs between systems.

pub mod clock;
pub mod desktop;
pub mod env;
pub mod gates;
pub mod inboxes;
pub mod messages;
pub mod notifications;

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::path::Path;

use tokio::io::{AsyncRead, AsyncWrite};

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

pub use self::system::*;

pub type Input = Box<dyn AsyncRead + Send + Unpin>;
pub type Output = Box<dyn AsyncWrite + Send + Unpin>;

/// With room for JSON and for conditions at their nesting limits, also in a debug build.
pub fn deep_thread() -> std::thread::Builder {
    std::thread::Builder::new().stack_size(32 << 20)
}

/// Before an HTTP client is built.
pub fn prepare_tls() {
    let _ = tls_provider().install_default();
}

#[expect(deprecated, reason = "tonic uses ring too, and the alternative is a second C library")]
pub fn tls_provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Opens a file that exists only to be locked.
pub fn lock_file(path: &Path) -> io::Result<File> {
    private_file(OpenOptions::new().create(true).truncate(false).write(true)).open(path)
}

/// Replaces `path` whole and durably, with a file that only its owner can read.
pub fn write_private(path: &Path, contents: &[u8]) -> io::Result<()> {
    write_whole(path, contents, None)
}

/// As [`write_private`], but a file that exists keeps its owner and permissions, and a link stays one.
pub fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    match path.canonicalize() {
        Ok(real) => write_whole(&real, contents, Some(fs::metadata(&real)?)),
        Err(_) => write_private(path, contents),
    }
}

fn write_whole(path: &Path, contents: &[u8], like: Option<fs::Metadata>) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(contents)?;
    if let Some(like) = like {
        give_owner(file.as_file(), &like)?;
        file.as_file().set_permissions(like.permissions())?;
    }
    file.as_file().sync_all()?;
    // On Windows, `persist` fails while anyone reads the old file.
    let (_, written) = file.keep()?;
    fs::rename(&written, path).inspect_err(|_| _ = fs::remove_file(&written))?;
    sync_folder(folder)
}

/// `None` if there is no such file.
pub fn read_if_present(path: &Path) -> io::Result<Option<String>> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
