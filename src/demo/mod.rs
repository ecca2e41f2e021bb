//! A real gate process, between this process as its host and the built-in notebook.

mod inbox;
mod stage;
mod story;

use std::path::Path;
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
    let people = story::People::new()?;
    let policy = |program: &Path, folder: &Path| match play {
        Play::Story => story::policy(&people, program, folder),
        Play::Inbox { .. } => inbox::policy(program, folder),
    };
    let stage = Stage::set(policy, say).await?;
    let playing = async {
        match play {
            Play::Story => {
                tokio::time::timeout(Duration::from_secs(60), story::tell(&stage, &people)).await?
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
