use std::fs::{self, OpenOptions};
use std::io;
use std::os::windows::process::CommandExt;
use std::path::Path;
use std::time::Duration;

use process_wrap::tokio::{ChildWrapper, CommandWrap, JobObject};
use tokio::net::windows::named_pipe::{
    ClientOptions, NamedPipeClient, NamedPipeServer, ServerOptions,
};

use super::{Input, Output};

const DETACHED_PROCESS: u32 = 0x8;
const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
const ERROR_PIPE_BUSY: i32 = 231;

/// What an upstream inherits under policy version 2, besides the `LC_*` variables.
pub const BASIC_VARIABLES: &[&str] = &[
    "PATH",
    "PATHEXT",
    "COMSPEC",
    "SYSTEMROOT",
    "SYSTEMDRIVE",
    "WINDIR",
    "PROGRAMFILES",
    "APPDATA",
    "LOCALAPPDATA",
    "HOME",
    "HOMEDRIVE",
    "HOMEPATH",
    "USERNAME",
    "USERPROFILE",
    "LANG",
    "TMP",
    "TEMP",
    "PROCESSOR_ARCHITECTURE",
];

/// Files inherit the access rules of the user's profile.
pub fn private_file(options: &mut OpenOptions) -> &mut OpenOptions {
    options
}

pub fn create_private_folder(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)
}

/// A file takes its folder's access rules.
pub fn give_owner(_: &fs::File, _: &fs::Metadata) -> io::Result<()> {
    Ok(())
}

/// New files inherit their folder's access.
pub fn is_another_users(_: &fs::Metadata) -> bool {
    false
}

/// There is no stable call for a file's identity.
pub fn is_same_file(one: &fs::Metadata, other: &fs::Metadata) -> bool {
    one.created().ok() == other.created().ok()
}

/// NTFS journals its folders.
pub fn sync_folder(_: &Path) -> io::Result<()> {
    Ok(())
}

pub fn stdio() -> (Input, Output) {
    (Box::new(tokio::io::stdin()), Box::new(tokio::io::stdout()))
}

/// A thread is always reading it, and there is no safe call to look past that thread.
pub fn stdin_has_unread() -> bool {
    false
}

pub fn widen_pipe<T>(_: T) {}

/// A console has no safe call for this.
pub fn discard_typed_input() {}

pub fn termination() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    let mut close = tokio::signal::windows::ctrl_close()?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = close.recv() => {}
        }
    })
}

/// There is no hangup here.
pub fn service_termination(
    _: impl Fn() -> std::ops::ControlFlow<()>,
) -> io::Result<impl Future<Output = ()>> {
    termination()
}

pub fn as_process_tree(command: &mut CommandWrap) {
    command.wrap(JobObject);
}

/// There is no polite signal here: closing its input was the request.
pub fn ask_to_exit(_: &dyn ChildWrapper) {}

pub fn spawn_detached(command: &mut std::process::Command) -> io::Result<std::process::Child> {
    command.creation_flags(DETACHED_PROCESS | CREATE_NEW_PROCESS_GROUP).spawn()
}

pub fn detach() {}

pub fn allow_files(_: u64) {}

pub type Accepted = NamedPipeServer;
pub type LocalStream = NamedPipeClient;

pub async fn connect_ssh_agent() -> io::Result<Option<LocalStream>> {
    let pipe = std::env::var("SSH_AUTH_SOCK").ok().filter(|it| it.starts_with(r"\\.\pipe\"));
    match connect_local(pipe.as_deref().unwrap_or(r"\\.\pipe\openssh-ssh-agent")).await {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        connected => connected.map(Some),
    }
}

pub async fn connect_local(address: &str) -> io::Result<LocalStream> {
    loop {
        match ClientOptions::new().open(address) {
            Err(error) if error.raw_os_error() == Some(ERROR_PIPE_BUSY) => {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            other => return other,
        }
    }
}

/// A named pipe, to which by default only its creator and administrators may write.
pub struct LocalListener {
    next: NamedPipeServer,
    address: String,
}

impl LocalListener {
    pub fn bind(_: &Path) -> io::Result<Self> {
        let address = format!(r"\\.\pipe\macp-mcp-{}", uuid::Uuid::new_v4());
        Ok(Self { next: ServerOptions::new().first_pipe_instance(true).create(&address)?, address })
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn is_reachable(&self) -> bool {
        true
    }

    pub async fn accept(&mut self) -> io::Result<NamedPipeServer> {
        self.next.connect().await?;
        let next = ServerOptions::new().create(&self.address)?;
        Ok(std::mem::replace(&mut self.next, next))
    }
}
