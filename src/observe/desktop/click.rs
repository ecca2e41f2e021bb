//! What a click does: it runs `macp-mcp inbox --call ID` as the person, with nothing of the gate's.

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use crate::macp::{Location, Settings};
use crate::model::tally::Approval;
use crate::os::inboxes::{Door, PORT_VARIABLE};
use crate::os::{self, desktop, env};
use crate::text;

const PASSED_ON: [&str; 3] = ["MACP_ALLOW_INSECURE", "MACP_MCP_IDLE_MS", PORT_VARIABLE];
const CA_VARIABLE: &str = "MACP_TLS_CA_FILE";

#[derive(Clone)]
pub struct Opener {
    /// Found early, since an upgrade that replaces the file changes the answer.
    program: Option<PathBuf>,
    runtime: Location,
    needs_token: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum NotOpened {
    #[error("the gate cannot tell which approver you are. Run: macp-mcp inbox --as NAME")]
    UnknownPerson,
    #[error("this runtime needs your own token. Set it, and run: macp-mcp inbox")]
    NoToken,
    #[error("the host did not tell the gate where your screen is. Run: macp-mcp inbox --as {0}")]
    NoScreen(String),
    #[error("{0}. Run: macp-mcp inbox --as {1}")]
    Failed(String, String),
    #[error(transparent)]
    Env(#[from] env::EnvError),
    #[error("{0}. Run: macp-mcp inbox")]
    Io(#[from] io::Error),
}

impl Opener {
    pub fn new(settings: &Settings) -> Self {
        let (runtime, needs_token) = (settings.runtime.clone(), settings.token.is_some());
        Self { program: std::env::current_exe().ok(), runtime, needs_token }
    }

    pub fn open(
        &self,
        session_id: String,
        approval: Arc<Approval>,
        fail: impl FnOnce(NotOpened) + Send + 'static,
    ) {
        let opener = self.clone();
        // It waits for the inbox to end, to reap it and to learn why.
        std::thread::spawn(move || opener.run(&session_id, &approval.approvers).map_err(fail));
    }

    fn run(&self, session_id: &str, approvers: &[String]) -> Result<(), NotOpened> {
        let home = env::home()?;
        let has_inbox = |name: &str| Door::of(&home, &self.runtime, name).is_claimed();
        let person = person(approvers, env::login_name().as_deref(), has_inbox);
        if self.needs_token && !person.is_some_and(has_inbox) {
            return Err(NotOpened::NoToken);
        }
        let person = person.ok_or(NotOpened::UnknownPerson)?;
        let variables = desktop::environment();
        if !has_inbox(person) && !desktop::has_screen(|name| variables.contains_key(name)) {
            return Err(NotOpened::NoScreen(text::shell_word(person)));
        }

        let program = self.program.as_ref().ok_or(io::Error::from(io::ErrorKind::NotFound))?;
        let mut command = Command::new(program);
        command.args(["inbox", "--background", &format!("--as={person}")]);
        command.arg(format!("--call={session_id}")).envs(variables);
        self.name_runtime(&mut command, &home)?;
        os::create_private_folder(&home)?;
        command.current_dir(&home);
        let ended = os::spawn_detached(command, None)?.wait_with_output()?;
        // Without a code, someone ended it.
        if matches!(ended.status.code(), Some(0) | None) {
            return Ok(());
        }
        let said = String::from_utf8_lossy(&ended.stderr);
        let why = said.lines().last().unwrap_or("it failed").trim_start_matches("macp-mcp: ");
        Err(NotOpened::Failed(why.to_owned(), text::shell_word(person)))
    }

    fn name_runtime(&self, command: &mut Command, home: &Path) -> io::Result<()> {
        command.envs(PASSED_ON.into_iter().filter_map(|name| Some((name, env::variable(name)?))));
        command.env("MACP_MCP_HOME", home);
        if let Location::Remote { target, .. } = &self.runtime {
            command.env("MACP_RUNTIME_TARGET", target.as_str());
        }
        if let Some(file) = env::variable(CA_VARIABLE) {
            command.env(CA_VARIABLE, std::path::absolute(file)?);
        }
        Ok(())
    }
}

/// The approver who sits at this desktop. One who alone decides what this user's gate holds is
/// taken for this user, as after `init --approver`. Among several, a guess would cast another's vote.
fn person<'a>(
    approvers: &'a [String],
    login: Option<&str>,
    has_inbox: impl Fn(&str) -> bool,
) -> Option<&'a str> {
    let names = || approvers.iter().map(String::as_str);
    let only = |found: Vec<&'a str>| found.first().copied().filter(|_| found.len() == 1);
    names()
        .find(|name| Some(*name) == login)
        .or_else(|| only(names().filter(|name| has_inbox(name)).collect()))
        .or_else(|| only(names().collect()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_person_is_never_guessed_among_several() {
        let both = ["alice".to_owned(), "bob".to_owned()];
        assert_eq!(person(&both, Some("bob"), |name| name == "alice"), Some("bob"));
        assert_eq!(person(&both, Some("root"), |name| name == "bob"), Some("bob"));
        assert_eq!(person(&both[..1], Some("root"), |_| false), Some("alice"));
        assert_eq!(person(&both, Some("root"), |_| false), None);
        assert_eq!(person(&both, None, |_| true), None);
    }
}
