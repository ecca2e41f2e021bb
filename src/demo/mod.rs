//! A real gate process, between this process as its host and the built-in notebook.

mod inbox;
mod stage;
mod story;

use std::time::Duration;

use self::stage::Stage;
use crate::os;

pub enum Play {
    Story,
    /// The user is the approver.
    Inbox {
        opens_browser: bool,
    },
}

/// A demo that cannot go on only says why.
type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// `say` shows the user some lines.
pub async fn run(play: Play, say: fn(&str)) -> Result<()> {
    let interrupted = os::termination()?;
    let stage =
        Stage::set(if let Play::Story = play { story::plan } else { inbox::plan }, say).await?;
    let playing = async {
        match play {
            Play::Story => {
                tokio::time::timeout(Duration::from_secs(60), story::tell(&stage)).await?
            }
            Play::Inbox { opens_browser } => inbox::play(&stage, opens_browser).await,
        }
    };
    let outcome = tokio::select! {
        outcome = playing => outcome,
        () = interrupted => Ok(()),
    };
    stage.gate.close().await;
    outcome
}
