use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io;
use std::ops::ControlFlow;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use process_wrap::tokio::{ChildWrapper, CommandWrap, ProcessGroup};
use rustix::event::{self, PollFd, PollFlags, Timespec};
use rustix::process::{self, Signal};
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{SignalKind, signal};

use super::{Input, Output};

/// What an upstream inherits under policy version 2, besides the `LC_*` variables.
pub const BASIC_VARIABLES: &[&str] = &[
    "PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TZ", "LANG", "LANGUAGE", "TMPDIR", "TMP",
    "TEMP",
];

pub fn private_file(options: &mut OpenOptions) -> &mut OpenOptions {
    options.mode(0o600)
}

/// Folders that this creates are the owner's alone.
pub fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Whether `path` still names this open file.
pub fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    let (open, named) = (file.metadata()?, path.metadata()?);
    Ok((open.dev(), open.ino()) == (named.dev(), named.ino()))
}

pub fn give_owner(file: &File, like: &fs::Metadata) -> io::Result<()> {
    std::os::unix::fs::fchown(file, Some(like.uid()), Some(like.gid()))
}

pub fn is_another_users(file: &fs::Metadata) -> bool {
    file.uid() != process::geteuid().as_raw()
}

/// Of a file that is open for appending.
pub fn shorten(file: &File, _: &Path, length: u64) -> io::Result<()> {
    file.set_len(length)
}

/// Makes a new entry in the folder durable.
pub fn sync_folder(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Standard input and output on the event loop, which saves a thread switch per message. Hosts
/// written for Node connect them with sockets, and most others with pipes.
pub fn stdio() -> (Input, Output) {
    fn socket(stream: impl AsFd) -> Option<UnixStream> {
        let file = File::from(stream.as_fd().try_clone_to_owned().ok()?);
        file.metadata().ok().filter(|found| found.file_type().is_socket())?;
        let socket = std::os::unix::net::UnixStream::from(OwnedFd::from(file));
        socket.set_nonblocking(true).ok()?;
        UnixStream::from_std(socket).ok()
    }
    if let Some(input) = socket(io::stdin()) {
        return match socket(io::stdout()) {
            Some(output) => (Box::new(input), Box::new(output)),
            None => (Box::new(input), Box::new(tokio::io::stdout())),
        };
    }
    widen_pipe(io::stdout());
    let (input, output) = rmcp::transport::io::stdio_pipes();
    (Box::new(input), Box::new(output))
}

/// Whether bytes, or the end, wait on standard input. The event loop may not have heard of them yet.
pub fn stdin_has_unread() -> bool {
    let stdin = io::stdin();
    let mut polled = [PollFd::new(&stdin, PollFlags::IN)];
    let _ = rustix::io::retry_on_intr(|| event::poll(&mut polled, Some(&Timespec::default())));
    polled[0].revents().intersects(PollFlags::IN | PollFlags::HUP)
}

/// Lets a large result cross a pipe in fewer turns. It is only a hint.
pub fn widen_pipe(pipe: impl AsFd) {
    #[cfg(target_os = "linux")]
    let _ = rustix::pipe::fcntl_setpipe_size(&pipe, 1 << 20);
    drop(pipe);
}

/// Drops a line that is half typed at the terminal.
pub fn discard_typed_input() {
    let _ = rustix::termios::tcflush(io::stdin(), rustix::termios::QueueSelector::IFlush);
}

/// Listens from now on, and completes when the process is asked to end.
pub fn termination() -> io::Result<impl Future<Output = ()>> {
    service_termination(|| ControlFlow::Break(()))
}

/// As [`termination`], for a service, to which a hangup may mean "read your files again".
pub fn service_termination(
    on_hangup: impl Fn() -> ControlFlow<()>,
) -> io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(async move {
        loop {
            tokio::select! {
                _ = terminate.recv() => return,
                _ = interrupt.recv() => return,
                _ = hangup.recv() => if on_hangup().is_break() { return },
            }
        }
    })
}

/// Makes killing the child reach its descendants.
pub fn as_process_tree(command: &mut CommandWrap) {
    command.wrap(ProcessGroup::leader());
}

pub fn ask_to_exit(child: &dyn ChildWrapper) {
    let _ = child.signal(Signal::TERM.as_raw());
}

/// The parent's half of starting a process that outlives it. It gets only the variables that
/// `command` sets. With a `log` for its standard error, its pipe to us is its standard output.
pub fn spawn_detached(mut command: Command, log: Option<File>) -> io::Result<Child> {
    let variables: Vec<_> = command
        .get_envs()
        .filter_map(|(name, it)| Some((name.to_owned(), it?.to_owned())))
        .collect();
    command.env_clear().envs(variables).stdin(Stdio::null());
    match log {
        Some(log) => command.stdout(Stdio::piped()).stderr(log).spawn(),
        None => command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn(),
    }
}

/// The child's half: out of reach of the terminal's and the host's signals.
pub fn detach() {
    let _ = process::setsid();
}

/// As far as the system lets it.
pub fn allow_files(wanted: u64) {
    let mut limit = process::getrlimit(process::Resource::Nofile);
    if limit.current.is_some_and(|current| current < wanted) {
        limit.current = Some(limit.maximum.unwrap_or(wanted).min(wanted));
        let _ = process::setrlimit(process::Resource::Nofile, limit);
    }
}

pub type LocalStream = UnixStream;
pub type Accepted = UnixStream;

fn is_same_user(stream: &UnixStream) -> bool {
    stream.peer_cred().is_ok_and(|peer| peer.uid() == process::geteuid().as_raw())
}

/// Its socket may be launchd's or a container's, so it can belong to another user.
pub async fn connect_ssh_agent() -> io::Result<Option<LocalStream>> {
    match std::env::var_os("SSH_AUTH_SOCK").filter(|socket| !socket.is_empty()) {
        Some(socket) => UnixStream::connect(socket).await.map(Some),
        None => Ok(None),
    }
}

/// Connects to a [`LocalListener`] of this user's.
pub async fn connect_local(address: &str) -> io::Result<LocalStream> {
    let stream = UnixStream::connect(address).await?;
    if !is_same_user(&stream) {
        return Err(io::Error::other(format!("{address} belongs to another user")));
    }
    Ok(stream)
}

/// A socket that only this user can reach.
pub struct LocalListener {
    listener: UnixListener,
    address: String,
    _short_folder: Option<tempfile::TempDir>,
}

impl LocalListener {
    /// The caller must be the only process that listens for `folder`.
    pub fn bind(folder: &Path) -> io::Result<Self> {
        // A socket's path has room for about a hundred bytes.
        let fits = folder.to_str().is_some_and(|path| path.len() < 90);
        let mut builder = tempfile::Builder::new();
        builder.prefix("macp-mcp-").permissions(Permissions::from_mode(0o700));
        let short_folder = (!fits).then(|| builder.tempdir_in("/tmp")).transpose()?;
        let path = short_folder.as_ref().map_or(folder, |short| short.path()).join("socket");
        let _ = fs::remove_file(&path);
        let listener = UnixListener::bind(&path)?;
        fs::set_permissions(&path, Permissions::from_mode(0o600))?;
        Ok(Self { listener, address: path.display().to_string(), _short_folder: short_folder })
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    /// False once someone has deleted the socket.
    pub fn is_reachable(&self) -> bool {
        Path::new(&self.address).exists()
    }

    pub async fn accept(&mut self) -> io::Result<UnixStream> {
        loop {
            let (stream, _) = self.listener.accept().await?;
            if is_same_user(&stream) {
                return Ok(stream);
            }
        }
    }
}

impl Drop for LocalListener {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.address);
    }
}
