use std::fs::{self, File, OpenOptions};
use std::io;
use std::path::Path;
use std::time::Duration;

use process_wrap::tokio::{ChildWrapper, CommandWrap, JobObject, KillOnDrop};
use same_file::Handle;
use tokio::net::windows::named_pipe::{
    ClientOptions, NamedPipeClient, NamedPipeServer, ServerOptions,
};
use windows_permissions::constants::SeObjectType::SE_KERNEL_OBJECT;
use windows_permissions::constants::SecurityInformation;
use windows_permissions::utilities::current_process_sid;
use windows_permissions::wrappers::{GetSecurityInfo, SetSecurityInfo};
use windows_permissions::{LocalBox, SecurityDescriptor};
use windows_spawn::{Child, CreationFlags, SpawnOptions, Stdio};

use super::{Input, Output};

/// An elevated process gives what it creates to this group.
const ADMINISTRATORS: &str = "S-1-5-32-544";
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

/// Whether `path` still names this open file.
pub fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    Ok(Handle::from_file(file.try_clone()?)? == Handle::from_path(path)?)
}

/// A handle that is open for appending has no right to do that, so it takes another.
pub fn shorten(file: &File, path: &Path, length: u64) -> io::Result<()> {
    let writable = OpenOptions::new().write(true).open(path)?;
    match is_at(file, path)? {
        true => writable.set_len(length),
        false => Err(io::Error::other(format!("{} has been replaced", path.display()))),
    }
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

/// The job ends with its handle, and so also with a gate that is terminated.
pub fn as_process_tree(command: &mut CommandWrap) {
    command.wrap(KillOnDrop).wrap(JobObject);
}

/// There is no polite signal here: closing its input was the request.
pub fn ask_to_exit(_: &dyn ChildWrapper) {}

/// `std` would hand it every inheritable handle, and a host would wait for its pipes to close.
pub fn spawn_detached(like: std::process::Command, log: Option<File>) -> io::Result<Child> {
    let mut command = windows_spawn::Command::new(like.get_program());
    command.args(like.get_args()).stdin(Stdio::null()).env_clear();
    command.envs(like.get_envs().filter_map(|(name, value)| Some((name, value?))));
    if let Some(folder) = like.get_current_dir() {
        command.current_dir(folder);
    }
    match log {
        Some(log) => command.stdout(Stdio::piped()).stderr(log),
        None => command.stdout(Stdio::null()).stderr(Stdio::piped()),
    };
    let detached = CreationFlags::DETACHED_PROCESS | CreationFlags::NEW_PROCESS_GROUP;
    let mut spawn = |flags| command.spawn_with(SpawnOptions::new().creation_flags(flags));
    match spawn(detached | CreationFlags::BREAKAWAY_FROM_JOB) {
        // Our job lets nobody leave, so the process ends with it, and the next client starts another.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => spawn(detached),
        spawned => spawned,
    }
}

pub fn detach() {}

pub fn allow_files(_: u64) {}

pub type Accepted = NamedPipeServer;
pub type LocalStream = NamedPipeClient;

/// Its pipe belongs to a service.
pub async fn connect_ssh_agent() -> io::Result<Option<LocalStream>> {
    let pipe = std::env::var("SSH_AUTH_SOCK").ok().filter(|it| it.starts_with(r"\\.\pipe\"));
    match connect(pipe.as_deref().unwrap_or(r"\\.\pipe\openssh-ssh-agent")).await {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        connected => connected.map(Some),
    }
}

/// Connects to a [`LocalListener`] of this user's. Anyone can take the name of one that has died.
pub async fn connect_local(address: &str) -> io::Result<LocalStream> {
    let pipe = connect(address).await?;
    let security = GetSecurityInfo(&pipe, SE_KERNEL_OBJECT, SecurityInformation::Owner)?;
    let user = current_process_sid()?;
    match security.owner() {
        Some(owner) if *owner == *user || owner.to_string() == ADMINISTRATORS => Ok(pipe),
        _ => Err(io::Error::other(format!("{address} belongs to another user"))),
    }
}

async fn connect(address: &str) -> io::Result<LocalStream> {
    loop {
        match ClientOptions::new().open(address) {
            Err(error) if error.raw_os_error() == Some(ERROR_PIPE_BUSY) => {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            other => return other,
        }
    }
}

/// A named pipe that only this user can open.
pub struct LocalListener {
    next: NamedPipeServer,
    address: String,
}

impl LocalListener {
    pub fn bind(_: &Path) -> io::Result<Self> {
        let address = format!(r"\\.\pipe\macp-mcp-{}", uuid::Uuid::new_v4());
        let mut next =
            ServerOptions::new().first_pipe_instance(true).write_dac(true).create(&address)?;
        // By default, everyone may read.
        let only_us: LocalBox<SecurityDescriptor> =
            format!("D:P(A;;FA;;;{})", current_process_sid()?).parse()?;
        let what = SecurityInformation::Dacl;
        SetSecurityInfo(&mut next, SE_KERNEL_OBJECT, what, None, None, only_us.dacl(), None)?;
        Ok(Self { next, address })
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
