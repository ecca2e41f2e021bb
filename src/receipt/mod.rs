//! A runtime's signed receipt, with the call that it decided.

#[cfg(feature = "embedded")]
mod check;

use std::path::Path;

use serde_json::{Value, json};

#[cfg(feature = "embedded")]
pub use self::check::{Checked, Signature, check, read_keys, trusted_keys};
use crate::approver::{Approver, ApproverError};
use crate::audit::reader;
use crate::call::Call;
use crate::commitment::Reason;
use crate::json;

const FORMAT: &str = "macp-mcp-receipt/1";

/// The file for a session. If the runtime has compacted the call, it is looked for in `logs`.
pub async fn fetch(
    approver: &Approver,
    session: &str,
    logs: Option<&Path>,
) -> Result<Value, ApproverError> {
    let id = approver.resolve(session).await?;
    let receipt = approver.client().receipt(&id).await.map_err(|error| match error.code() {
        "FORBIDDEN" => ApproverError::Refused(format!(
            "{} took no part in session {id}: ask as its gate or an approver",
            approver.name()
        )),
        "RECEIPT_UNAVAILABLE" => ApproverError::Refused(format!(
            "session {id} has no receipt: it is still open, or ended without a Commitment"
        )),
        _ => error.into(),
    })?;
    let receipt = json::parse(&receipt).map_err(|error| {
        ApproverError::Refused(format!("the runtime's receipt is not JSON: {error}"))
    })?;
    let held = approver.read(&id).await.ok();
    let call =
        held.and_then(|held| Call::from_value(&held.server?, &held.tool?, &held.arguments?).ok());
    let call = call.or_else(|| logged_call(&reason_in(&receipt)?, logs?));
    Ok(export(receipt, call.as_ref()))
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

fn reason_in(receipt: &Value) -> Option<Reason> {
    Reason::parse(receipt["commitment"]["reason"].as_str()?)
}

/// The file holds nothing that the receipt does not bind, so all of it can be checked.
fn export(receipt: Value, call: Option<&Call>) -> Value {
    let reason = reason_in(&receipt);
    let call = call.filter(|call| {
        reason.as_ref().is_some_and(|reason| reason.context_id == call.context_id())
    });
    let call = call.map(|call| json!({"server": call.server(), "tool": call.tool(), "arguments": call.arguments_value()}));
    json!({"format": FORMAT, "call": call, "ballots": reason.map(|reason| reason.ballots), "receipt": receipt})
}
