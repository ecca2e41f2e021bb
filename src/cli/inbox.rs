use super::output::{say, say_line};
use super::{Failure, Identity, Outcome};
use crate::inbox::Inbox;
use crate::{log, platform};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    identity: Identity,
    /// Listen on this port of 127.0.0.1 [default: any free one]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
    /// Print the link without opening a browser
    #[arg(long)]
    no_open: bool,
}

pub async fn run(args: Args) -> Outcome {
    let interrupted = platform::termination()?;
    let approver = args.identity.person().await?;
    let work = async {
        let inbox = Inbox::listen(approver.clone(), args.port).await.map_err(Failure::Failed)?;
        say_line(format!("Showing the calls that need {}. Ctrl-C stops.", approver.name()));
        serve(inbox, !args.no_open).await
    };
    tokio::select! {
        outcome = work => outcome,
        () = interrupted => Ok(()),
    }
}

pub async fn serve(inbox: Inbox, opens_browser: bool) -> Outcome {
    say(format!("Whoever has this link can vote as you:\n\n  {}", inbox.link()));
    if opens_browser {
        let link = inbox.single_use_link();
        // Opening a text browser returns only when it exits.
        std::thread::spawn(move || {
            if webbrowser::open(&link).is_err() {
                log::note("no browser could be opened: open the link yourself");
            }
        });
    }
    Ok(inbox.run().await?)
}
