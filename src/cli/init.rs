use std::cell::Cell;
use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::time::Duration;

use super::output::{say, say_line};
use super::{Failure, Outcome, UpstreamCommand, interrupt, reload};
use crate::observe::log;
use crate::setup::init::{Dialogue, InitError, Task, Updated, Upstream};
use crate::{os, text};

#[derive(clap::Args)]
#[command(
    group = clap::ArgGroup::new("what").required(true).multiple(true).args(["host_config", "words", "apply", "undo", "update"]),
    group = clap::ArgGroup::new("action").args(["apply", "undo", "update"]),
)]
pub struct Args {
    /// Put a gate before each server in your hosts' files, and keep a backup
    #[arg(long, conflicts_with = "words")]
    apply: bool,
    /// With --apply: replace the file's entries with one gate for all
    #[arg(long, requires = "apply", requires = "host_config")]
    merge: bool,
    /// Take out the gates that --apply put in
    #[arg(long, conflicts_with_all = ["words", "approver"])]
    undo: bool,
    /// Review what the servers have changed, gate new ones, and reload
    #[arg(long)]
    update: bool,
    /// Accept every change without asking
    #[arg(long, short)]
    yes: bool,
    /// A host's file [default with --apply, --undo and --update: this user's and this project's]
    #[arg(long, value_name = "FILE", conflicts_with = "words")]
    host_config: Option<PathBuf>,
    /// Only this entry of the file, or the name of the --upstream server
    #[arg(long = "server", value_name = "NAME")]
    servers: Vec<String>,
    /// The policy file [default: gate.json, in the state folder if the hosts' files are found]
    #[arg(long, short, visible_alias = "policy", value_name = "FILE")]
    output: Option<PathBuf>,
    /// Who approves [default: your login name]
    #[arg(long, value_name = "NAME")]
    approver: Option<String>,
    /// How long a server has to list its tools. A first `npx` has to fetch it
    #[arg(long, value_name = "MS", default_value_t = 120_000)]
    timeout_ms: u64,
    /// A variable of this shell that the --upstream server needs
    #[arg(long = "env", value_name = "NAME", conflicts_with_all = ["host_config", "action"])]
    variables: Vec<String>,
    #[command(flatten)]
    upstream: UpstreamCommand,
}

pub async fn run(args: Args) -> Outcome {
    interrupt::until_interrupted(carry_out(args)).await?
}

async fn carry_out(args: Args) -> Outcome {
    // A script that says `--apply` has answered. One that says `--update` has not seen the changes.
    let accepts_all = args.yes || (args.apply && !std::io::stdin().is_terminal());
    let task = Task {
        host_config: args.host_config,
        picked: args.servers,
        policy: args.output,
        approver: args.approver,
        patience: Duration::from_millis(args.timeout_ms),
        settings: &super::settings()?,
        dialogue: &Terminal { accepts_all: accepts_all.into(), offers_all: args.update },
    };
    let words = args.upstream.into_words();
    let done = match () {
        () if args.merge => task.apply_merged().await,
        () if args.apply => task.wrap().await,
        () if args.undo => task.undo(),
        () if args.update => {
            let Updated { policies, is_whole } = task.update(words).await.map_err(failure)?;
            for policy in policies {
                reload::tell_gates(&policy, false).await?;
            }
            is_whole.then_some(()).ok_or(InitError::Partly)
        }
        () => {
            let words = words.iter().map(|word| word.to_string_lossy().into_owned()).collect();
            task.print(Upstream { words, variables: args.variables }).await
        }
    };
    done.map_err(failure)
}

fn failure(error: InitError) -> Failure {
    if error.is_usage() { Failure::usage(error) } else { error.into() }
}

struct Terminal {
    accepts_all: Cell<bool>,
    offers_all: bool,
}

impl Dialogue for Terminal {
    fn tell(&self, line: &str) {
        log::flush();
        say_line(line);
    }

    fn show(&self, document: &str) {
        say(text::visible_json(document.trim()));
    }

    fn ask(&self, question: &str) -> Option<bool> {
        if self.accepts_all.get() {
            return Some(true);
        }
        log::flush();
        os::discard_typed_input();
        let choices = if self.offers_all { "[y/N, or a for all]" } else { "[y/N]" };
        loop {
            let _ = write!(std::io::stdout(), "{} {choices} ", text::line(question));
            let _ = std::io::stdout().flush();
            let (answer, is_terminal) = (interrupt::read_line(), std::io::stdin().is_terminal());
            if answer.is_none() || !is_terminal {
                say("");
            }
            match answer?.trim().to_lowercase().as_str() {
                "a" | "all" if self.offers_all => self.accepts_all.set(true),
                "y" | "yes" => {}
                "" | "n" | "no" => return Some(false),
                _ if is_terminal => continue,
                _ => return Some(false),
            }
            return Some(true);
        }
    }
}
