use super::output::say_line;
use super::{Failure, Outcome};
use crate::demo::{self, Play};

#[derive(clap::Args)]
pub struct Args {
    /// Be the approver yourself, in a browser
    #[arg(long)]
    inbox: bool,
    /// Print the inbox's link without opening a browser
    #[arg(long, requires = "inbox")]
    no_open: bool,
}

pub async fn run(args: Args) -> Outcome {
    let play = if args.inbox { Play::Inbox { opens_browser: !args.no_open } } else { Play::Story };
    demo::run(play, |text| text.split('\n').for_each(say_line))
        .await
        .map_err(|why| Failure::Failed(why.to_string()))
}
