use super::output::{say, say_line};
use super::{Identity, Outcome};
use crate::inbox::Inbox;
use crate::os;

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
    let interrupted = os::termination()?;
    let approver = args.identity.person().await?;
    let work = async {
        let inbox = Inbox::listen(approver.clone(), args.port).await?;
        say_line(format!("Showing the calls that need {}. Ctrl-C stops.", approver.name()));
        say(inbox.invitation());
        if !args.no_open {
            inbox.open_in_browser();
        }
        Ok(inbox.run().await?)
    };
    tokio::select! {
        outcome = work => outcome,
        () = interrupted => Ok(()),
    }
}
