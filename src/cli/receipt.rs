use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::output::{say, say_json};
use super::{Failure, Outcome};
use crate::approver::Approver;
use crate::approver::terminal::{self, Style};
use crate::evidence::audit;
use crate::evidence::receipt::{self, Checked, Level, ReceiptError};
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
        /// Fail unless the call was approved, by ballots of at least this level
        #[arg(long, value_name = "LEVEL", value_parser = level())]
        require: Option<Level>,
    },
}

fn level() -> impl TypedValueParser<Value = Level> {
    let by_name = |name: String| {
        Level::ALL.into_iter().find(|level| level.name() == name).ok_or("no such level")
    };
    PossibleValuesParser::new(Level::ALL.map(Level::name)).try_map(by_name)
}

pub async fn run(command: Command) -> Outcome {
    match command {
        Command::Export { session, identity, audit } => {
            export(Client::new(&super::settings_as(identity)?), &session, audit).await
        }
        Command::Keys => {
            say_json(&json::parse(&Client::new(&super::settings()?).receipt_keys().await?)?)
        }
        Command::Verify { file, keys, require } => verify(&file, keys.as_deref(), require),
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

fn verify(file: &Path, keys: Option<&Path>, required: Option<Level>) -> Outcome {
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
    let doubt = checked.doubt().map(str::to_owned).or_else(|| checked.shortfall(required?));
    say(match &doubt {
        Some(doubt) => format!("NOT VERIFIED: {doubt}."),
        None if checked.reason.is_some() && checked.level() == Level::Claimed => {
            "VOTES NOT PROVEN: the receipt is signed by a trusted key, but its votes are only claimed.".to_owned()
        }
        None => "VERIFIED: signed by a trusted key, and unchanged.".to_owned(),
    });
    describe(&checked, checked.doubt().is_none());
    doubt.map_or(Ok(()), |_| Err(Failure::Reported))
}

fn describe(checked: &Checked, is_signed: bool) {
    if let Some(call) = &checked.call {
        say(details([("Server", call.server().to_owned()), ("Tool", call.tool().to_owned())]));
        say(format!("  Arguments\n{}", terminal::arguments(&call.arguments_value(), Style::RAW)));
    }
    let outcome = match (checked.is_positive(), checked.is_veto()) {
        (true, _) => "approved",
        (false, true) => "vetoed",
        (false, false) => "denied",
    };
    let mut rows =
        vec![("Outcome", outcome.to_owned()), ("Scope", checked.field("authority_scope"))];
    if let Some(reason) = &checked.reason {
        rows.push(("Needed", format!("{} of {}", reason.threshold, reason.approvers.join(", "))));
        rows.extend(checked.witnessed_gate().map(|gate| ("Asked by", gate.to_owned())));
        // The level comes first, where no voter's words can stand.
        rows.extend(
            reason
                .ballots
                .iter()
                .map(|ballot| ("Vote", format!("[{}] {ballot}", checked.level().name()))),
        );
        rows.extend(reason.permit.iter().map(|permit| {
            let until = crate::text::timestamp(permit.expires_at_unix_ms);
            ("Permit", format!("{}: {}, until {until}", permit.id, permit.scope()))
        }));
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

    match (&checked.reason, checked.level()) {
        (None, _) => say(
            "\nIt comes from a twin or another program, and so does not bind the arguments or the voters.",
        ),
        _ if !is_signed => {}
        _ if checked.is_veto() => say(
            "\nAttested by the runtime: who asked for this call, each vote, and that the session was cancelled.",
        ),
        (_, Level::Claimed) => {
            say("\nAttested by the runtime: this session ended in exactly this Commitment.\n\
             Attested by nobody: the call and the votes. Anyone who may use that runtime could have written them.")
        }
        _ => say(
            "\nAttested by the runtime: who asked for this call, each vote, and the Commitment.\n\
             Attested by the gate, inside that Commitment: the audit log's head.\n\
             Attested by neither: whether the tool then ran. The audit log records that.",
        ),
    }
}
