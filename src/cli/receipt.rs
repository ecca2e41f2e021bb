use std::path::{Path, PathBuf};

use super::output::{details, say, say_json};
use super::{Failure, Outcome};
use crate::approver::{Approver, fields};
use crate::audit::{self, reader};
use crate::call::Call;
use crate::commitment::Reason;
use crate::receipt::{self, Checked, Signature};
use crate::runtime::Client;
use crate::{json, log};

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

async fn export(client: Client, session: &str, audit_folder: Option<PathBuf>) -> Outcome {
    let approver = Approver::new(client.clone());
    let id = approver.resolve(session).await?;
    let receipt = client.receipt(&id).await.map_err(|error| match error.code() {
        "FORBIDDEN" => Failure::Failed(format!(
            "{} took no part in session {id}: pass --as with the gate's or an approver's name",
            client.identity()
        )),
        "RECEIPT_UNAVAILABLE" => Failure::Failed(format!(
            "session {id} has no receipt: it is still open, or ended without a Commitment"
        )),
        _ => error.into(),
    })?;
    let receipt = json::parse(&receipt)?;
    let reason = receipt::reason_in(&receipt);
    let held = approver.read(&id).await.ok();
    let call =
        held.and_then(|held| Call::from_value(&held.server?, &held.tool?, &held.arguments?).ok());
    let call = call.or_else(|| {
        logged_call(reason.as_ref()?, &audit_folder.or_else(|| audit::default_folder().ok())?)
    });
    match (&reason, &call) {
        (None, _) => log::note(
            "this Commitment is not from this gate, and does not bind the arguments or the voters, so they are left out",
        ),
        (Some(_), None) => log::note(
            "the runtime has compacted the call, and no audit log has it unmasked and whole, so it is left out",
        ),
        _ => {}
    }
    say_json(&receipt::export(receipt, call.as_ref()))
}

fn logged_call(reason: &Reason, folder: &Path) -> Option<Call> {
    let log = &reason.audit.as_ref()?.log;
    let path = reader::logs_in(folder)
        .ok()?
        .into_iter()
        .find(|path| path.file_stem().is_some_and(|stem| stem == log.as_str()))?;
    let logged = reader::calls_in(&path)
        .0
        .into_iter()
        .find(|call| call.context_id.as_ref() == Some(&reason.context_id))?;
    Call::from_value(&logged.server, &logged.tool, &logged.arguments)
        .ok()
        .filter(|call| call.context_id() == reason.context_id)
}

fn verify(file: &Path, keys: Option<&Path>) -> Outcome {
    let keys =
        keys.map(receipt::read_keys).transpose().map_err(Failure::Usage)?.unwrap_or_default();
    let about_file = |why: String| format!("{}: {why}", file.display());
    if !file.exists() {
        return Err(Failure::Usage(about_file("there is no such file".to_owned())));
    }
    let checked = json::read_file(file).and_then(|(document, _)| receipt::check(&document, &keys));
    let checked =
        checked.map_err(|why| Failure::Failed(format!("NOT VERIFIED: {}", about_file(why))))?;
    let doubt = match checked.signature {
        Signature::Unsigned => Some("the receipt is unsigned, so anyone could have written it"),
        Signature::UnknownKey => {
            Some("the receipt is signed by an unknown key: one that --keys does not hold")
        }
        Signature::Valid if checked.reason.is_some() && checked.call.is_none() => Some(
            "the signature holds, but the file leaves out the call, so only its context_id is known",
        ),
        Signature::Valid => None,
    };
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
