use std::path::{Path, PathBuf};

use super::output::{say, say_json};
use super::{Failure, Outcome};
use crate::approver::{Approver, fields};
use crate::evidence::audit;
use crate::evidence::receipt::{self, Checked, ReceiptError};
use crate::macp::Client;
use crate::text::details;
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
    Verify {
        file: PathBuf,
        /// The output of `receipt keys`, from a source that you trust
        #[arg(long, value_name = "FILE")]
        keys: Option<PathBuf>,
    },
}

pub async fn run(command: Command) -> Outcome {
    match command {
        Command::Export { session, identity, audit } => {
            export(Client::new(&super::settings_as(identity)?), &session, audit).await
        }
        Command::Keys => {
            say_json(&json::parse(&Client::new(&super::settings()?).receipt_keys().await?)?)
        }
        Command::Verify { file, keys } => verify(&file, keys.as_deref()),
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

fn verify(file: &Path, keys: Option<&Path>) -> Outcome {
    let keys =
        keys.map(receipt::read_keys).transpose().map_err(Failure::usage)?.unwrap_or_default();
    let about_file = |why: String| format!("{}: {why}", file.display());
    if !file.exists() {
        return Err(Failure::Usage(about_file("there is no such file".to_owned())));
    }
    let checked = json::read_file(file)
        .map_err(ReceiptError::from)
        .and_then(|document| receipt::check(&document, &keys));
    let checked = checked
        .map_err(|why| Failure::Failed(format!("NOT VERIFIED: {}", about_file(why.to_string()))))?;
    let doubt = checked.doubt();
    say(doubt.map_or("VERIFIED: signed by a trusted key, and unchanged.".to_owned(), |doubt| {
        format!("NOT VERIFIED: {doubt}.")
    }));
    describe(&checked, doubt.is_none());
    doubt.map_or(Ok(()), |_| Err(Failure::Reported))
}

fn describe(checked: &Checked, is_verified: bool) {
    if let Some(call) = &checked.call {
        say(details([("Server", call.server().to_owned()), ("Tool", call.tool().to_owned())]));
        say(format!("  Arguments\n{}", fields::indented(&call.arguments_value())));
    }
    let mut rows = vec![
        ("Outcome", if checked.is_positive() { "approved" } else { "denied" }.to_owned()),
        ("Scope", checked.field("authority_scope")),
    ];
    if let Some(reason) = &checked.reason {
        rows.push(("Needed", format!("{} of {}", reason.threshold, reason.approvers.join(", "))));
        rows.extend(reason.ballots.iter().map(|ballot| ("Vote", ballot.to_string())));
        rows.push(("Context", reason.context_id.clone()));
        rows.extend(
            reason
                .audit
                .iter()
                .map(|anchor| ("Audit log", format!("{} up to record {}", anchor.log, anchor.seq))),
        );
    }
    let record = [
        ("Session", "session_id"),
        ("Commitment", "commitment_hash"),
        ("Issuer", "issuer"),
        ("Issued", "issued_at"),
    ];
    say(details(rows.into_iter().chain(record.map(|(label, key)| (label, checked.field(key))))));

    if is_verified {
        say("\nAttested by the runtime: this session ended in exactly this Commitment.");
    }
    match checked.reason {
        Some(_) if is_verified => say(
            "Attested by the gate, inside that Commitment: the call, the ballots and the audit log's head.\n\
             Attested by neither: who ran the gate, and whether the tool then ran. The audit log records those.",
        ),
        Some(_) => {}
        None => say(
            "It comes from a twin or another program, and so does not bind the arguments or the voters.",
        ),
    }
}
