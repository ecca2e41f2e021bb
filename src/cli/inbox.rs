use std::time::Duration;

use super::output::{say, say_line};
use super::{Failure, Identity, Outcome, settings_as};
use crate::inbox::door::{self, Found};
use crate::inbox::{CallId, Inbox, Port};
use crate::os::inboxes::Door;
use crate::os::{self, env};

/// How long an inbox in the background outlives its last page.
const IDLE_MS: u64 = 600_000;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    identity: Identity,
    /// Listen on exactly this port of 127.0.0.1; 0 is any free one [default: MACP_MCP_INBOX_PORT
    /// or 7466, or the next that is free]
    #[arg(long)]
    port: Option<u16>,
    /// Print the link without opening a browser
    #[arg(long)]
    no_open: bool,
    /// Open this call
    #[arg(long, value_name = "ID")]
    call: Option<CallId>,
    /// For a click on a notification: leave the caller's session, and end once unused
    #[arg(long, hide = true, conflicts_with = "no_open")]
    background: bool,
}

pub async fn run(args: Args) -> Outcome {
    if args.background {
        os::detach();
    }
    let interrupted = os::termination()?;
    tokio::select! {
        outcome = serve(args) => outcome,
        () = interrupted => Ok(()),
    }
}

async fn serve(Args { identity, port, no_open, call, background }: Args) -> Outcome {
    let port = Port::chosen(port).map_err(Failure::usage)?;
    let idle_ms = env::positive("MACP_MCP_IDLE_MS").map_err(Failure::usage)?.unwrap_or(IDLE_MS);
    let approver = identity.person().await?;
    let name = approver.name();
    let runtime = settings_as(Some(name.to_owned()))?.runtime;
    // An inbox that runs has not this key, and one with a key opens for nobody who merely knocks.
    let home = env::home().ok().filter(|_| !approver.has_key());
    let door = home.map(|home| Door::of(&home, &runtime, name));

    let found = match door.as_ref().filter(|_| !no_open) {
        Some(door) => door::knock(door, port, call.clone()).await,
        None => Found::NoHelp,
    };
    let claim = match found {
        Found::Opened { port } => {
            say_line(format!(
                "The inbox of {name} already runs on port {port}, and has opened a browser."
            ));
            say("For a link to open yourself, add --no-open.");
            return Ok(());
        }
        Found::NoHelp if background => {
            return Err(Failure::Failed(format!("the inbox of {name} did not open a browser")));
        }
        Found::NoHelp => None,
        Found::Nobody(claim) => Some(claim),
    };

    let inbox = Inbox::listen(approver.clone(), port).await?;
    if let Some(door) = door {
        door::attend(&inbox, door, claim);
    }
    if background {
        return Ok(inbox.run_unattended(call, Duration::from_millis(idle_ms)).await?);
    }
    say_line(format!("Showing the calls that need {name}. Ctrl-C stops."));
    say(inbox.invitation(call.as_ref()));
    if !no_open {
        inbox.open_in_browser(call);
    }
    Ok(inbox.run(|news| say(news)).await?)
}
