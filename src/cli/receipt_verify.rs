use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::output::{say, say_line};
use super::{Failure, Outcome};
use crate::approver::terminal::{self, Style};
use crate::evidence::receipt::{self, Checked, Level, ReceiptError, Signatures};
use crate::model::commitment::Reason;
use crate::model::signature::Unproven;
use crate::model::tally::has_rejection;
use crate::policy::Policy;
use crate::text::{self, details};
use crate::wire::json;

#[derive(clap::Args)]
pub struct Args {
    file: PathBuf,
    /// The output of `receipt keys`, from a source that you trust
    #[arg(long, value_name = "FILE")]
    keys: Option<PathBuf>,
    /// Fail unless the approvers' own signatures meet this policy's keys and rules
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Fail unless the call was approved, by ballots of at least this level
    #[arg(long, value_name = "LEVEL", value_parser = level())]
    require: Option<Level>,
}

fn level() -> impl TypedValueParser<Value = Level> {
    let by_name = |name: String| {
        Level::ALL.into_iter().find(|level| level.name() == name).ok_or("no such level")
    };
    PossibleValuesParser::new(Level::ALL.map(Level::name)).try_map(by_name)
}

pub fn run(args: Args) -> Outcome {
    let policy = args.policy.as_deref().map(|path| Policy::load_unpinned(path, ""));
    let policy = policy.transpose().map_err(Failure::usage)?;
    let checked = read(&args.file, args.keys.as_deref())?;
    let enrolled = args.keys.as_deref().map(receipt::read_approvers).transpose();
    let enrolled = enrolled.map_err(Failure::usage)?.unwrap_or_default();
    let keyring = policy.as_ref().map_or(enrolled.clone(), |policy| policy.keys.with(&enrolled));
    let signatures = (policy.is_some() || !keyring.is_empty())
        .then(|| Signatures::of(&checked, &keyring, policy.as_ref()));
    let mut unmet = signatures.as_ref().map(|it| it.rule.as_ref().err().map(ToString::to_string));
    unmet.take_if(|unmet| {
        unmet.is_some() && policy.is_none() && args.require != Some(Level::Signed)
    });
    let is_signed = unmet == Some(None);
    let runtime_doubt = checked.doubt().map(str::to_owned);
    let doubt = match unmet {
        // The approvers' signatures need no runtime's, unless that was asked for too.
        Some(None) => runtime_doubt.filter(|_| args.keys.is_some()),
        Some(unmet) => unmet,
        None if args.require == Some(Level::Signed) => checked.shortfall(Level::Signed),
        None => runtime_doubt.or_else(|| checked.shortfall(args.require?)),
    };
    say_line(match &doubt {
        Some(doubt) => format!("NOT VERIFIED: {doubt}."),
        None if is_signed => "VERIFIED: its approvers signed exactly this call.".to_owned(),
        None if checked.reason.is_some() && checked.level() == Level::Claimed => {
            "VOTES NOT PROVEN: the receipt is signed by a trusted key, but its votes are only claimed.".to_owned()
        }
        None => "VERIFIED: signed by a trusted key, and unchanged.".to_owned(),
    });
    describe(&checked, signatures.as_ref(), policy.is_some());
    let attested = attested(&checked, is_signed);
    if !attested.is_empty() {
        say(format!("\n{}", attested.join("\n")));
    }
    doubt.map_or(Ok(()), |_| Err(Failure::Reported))
}

fn read(file: &Path, keys: Option<&Path>) -> Result<Checked, Failure> {
    let keys =
        keys.map(receipt::read_keys).transpose().map_err(Failure::usage)?.unwrap_or_default();
    let about_file = |why: String| format!("{}: {why}", file.display());
    if !file.exists() {
        return Err(Failure::Usage(about_file("there is no such file".to_owned())));
    }
    json::read_file(file)
        .map_err(ReceiptError::from)
        .and_then(|document| receipt::check(&document, &keys))
        .map_err(|why| Failure::Failed(format!("NOT VERIFIED: {}", about_file(why.to_string()))))
}

fn describe(checked: &Checked, signatures: Option<&Signatures>, has_policy: bool) {
    if let Some(call) = &checked.call {
        say(details([("Server", call.server().to_owned()), ("Tool", call.tool().to_owned())]));
        say(format!("  Arguments\n{}", terminal::arguments(&call.arguments_value(), Style::RAW)));
    }
    let is_rejected = checked.reason.as_ref().is_some_and(|it| has_rejection(&it.ballots));
    let outcome = match (checked.is_positive(), checked.is_veto() && is_rejected) {
        (true, _) => "approved",
        (false, true) => "vetoed",
        (false, false) => "denied",
    };
    let mut rows =
        vec![("Outcome", outcome.to_owned()), ("Scope", checked.field("authority_scope"))];
    if let Some(reason) = &checked.reason {
        rows.push((
            "Needed",
            match signatures.and_then(|it| it.rule.as_ref().ok()?.as_ref()) {
                Some((rule, approval)) => {
                    format!("{}, by {rule} of the policy", approval.summary())
                }
                None => format!("{} of {}", reason.threshold, reason.approvers.join(", ")),
            },
        ));
        rows.extend(reason.caller.iter().map(|agent| ("Caller", agent.to_string())));
        rows.extend(checked.witnessed_gate().map(|gate| ("Asked by", gate.to_owned())));
        rows.extend(votes(reason, checked.level(), (signatures, has_policy)));
        rows.extend(reason.permit.iter().map(|permit| {
            let until = text::timestamp(permit.expires_at_unix_ms);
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
}

/// The level comes first, where no voter's words can stand.
fn votes(
    reason: &Reason,
    otherwise: Level,
    (signatures, has_policy): (Option<&Signatures>, bool),
) -> Vec<(&'static str, String)> {
    let mut rows = Vec::new();
    for (index, ballot) in reason.ballots.iter().enumerate() {
        let (level, key) = match signatures.map(|it| it.keys[index]) {
            Some(Ok(key)) => (Level::Signed, key.label()),
            None | Some(Err(Unproven::Unsigned)) => (otherwise, String::new()),
            // Only a policy has all of an approver's keys.
            Some(Err(Unproven::UnknownKey)) if !has_policy => {
                (otherwise, "a key that --keys does not hold".to_owned())
            }
            Some(Err(why)) => (otherwise, format!("NOT PROVEN: {why}")),
        };
        rows.push(("Vote", format!("[{}] {}", level.name(), ballot.clone().without_signature())));
        rows.push(("  by", key));
    }
    rows
}

fn attested(checked: &Checked, is_signed: bool) -> Vec<&'static str> {
    const BY_APPROVERS: &str =
        "Attested by the approvers' own keys: the call, the session, and each vote marked signed.";
    let mut lines = Vec::from_iter(is_signed.then_some(BY_APPROVERS));
    lines.extend_from_slice(match (&checked.reason, checked.level()) {
        (None, _) => &["It comes from a twin or another program, and so does not bind the arguments or the voters."],
        _ if checked.doubt().is_some() && is_signed => &[
            "Attested by nobody: the rest, such as that no other vote was cast. For the runtime's word, add --keys.",
        ],
        _ if checked.doubt().is_some() => &[],
        _ if checked.is_veto() => &[
            "Attested by the runtime: who asked for this call, each vote, and that the session was cancelled.",
        ],
        (_, Level::Claimed) if is_signed => {
            &["Attested by the runtime: this session ended in exactly this Commitment."]
        }
        (_, Level::Claimed) => &[
            "Attested by the runtime: this session ended in exactly this Commitment.",
            "Attested by nobody: the call and the votes. Anyone who may use that runtime could have written them.",
        ],
        _ => &[
            "Attested by the runtime: who asked for this call, each vote, and the Commitment.",
            "Attested by the gate, inside that Commitment: the audit log's head.",
            "Attested by neither: whether the tool then ran. The audit log records that.",
        ],
    });
    lines
}
