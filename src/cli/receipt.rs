use std::path::PathBuf;

use super::output::say_json;
use super::{Outcome, receipt_verify};
use crate::approver::Approver;
use crate::evidence::audit;
use crate::macp::Client;
use crate::wire::json;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a decided call's signed receipt, with the call and its ballots, as one JSON file
    Export {
        /// The session id, or any prefix that no other has
        session: String,
        /// Ask as this gate or approver [default: MACP_AGENT_ID]
        #[arg(long = "as", value_name = "NAME")]
        identity: Option<String>,
        /// Where to look for the call if the runtime has compacted it [default: the state folder's]
        #[arg(long, value_name = "DIR")]
        audit: Option<PathBuf>,
    },
    /// Print the public keys with which the runtime signs receipts
    Keys,
    /// Check a receipt offline, and show who approved what
    Verify(receipt_verify::Args),
}

pub async fn run(command: Command) -> Outcome {
    match command {
        Command::Export { session, identity, audit } => {
            export(Client::new(&super::settings_as(identity)?), &session, audit).await
        }
        Command::Keys => {
            say_json(&json::parse(&Client::new(&super::settings()?).receipt_keys().await?)?)
        }
        Command::Verify(args) => receipt_verify::run(args),
    }
}

async fn export(client: Client, session: &str, logs: Option<PathBuf>) -> Outcome {
    let logs = logs.or_else(|| audit::default_folder().ok());
    let file = Approver::new(client).export_receipt(session, logs.as_deref()).await?;
    match (file["ballots"].is_null(), file["call"].is_null()) {
        (true, _) => tracing::warn!(
            "this Commitment is a twin's or another program's, and does not bind the arguments or the voters, so they are left out"
        ),
        (false, true) => tracing::warn!(
            "the runtime has compacted the call, and no audit log has it unmasked and whole, so it is left out"
        ),
        (false, false) => {}
    }
    say_json(&file)
}
