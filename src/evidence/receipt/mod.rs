//! A runtime's signed receipt, with the call that it decided.

#[cfg(feature = "embedded")]
mod check;
#[cfg(feature = "embedded")]
pub mod jws;
#[cfg(feature = "embedded")]
mod signed;

use std::path::Path;

use serde_json::{Value, json};

#[cfg(feature = "embedded")]
pub use self::check::{Checked, Level, ReceiptError, Signature, check, read_approvers, read_keys};
#[cfg(feature = "embedded")]
pub use self::signed::Signatures;

use super::audit::parts::Part;
use super::audit::{query, reader};
use crate::model::call::Call;
use crate::model::commitment::Reason;

const FORMAT: &str = "macp-mcp-receipt/1";

/// The call of `receipt`, if a log in `folder` has it unmasked and whole.
pub fn logged_call(receipt: &Value, folder: &Path) -> Option<Call> {
    let reason = reason_in(receipt)?;
    let log = &reason.audit.as_ref()?.log;
    let path =
        reader::logs_in(folder).ok()?.into_iter().find(|path| Part::at(path).log() == *log)?;
    let logged =
        query::calls_in(&path, |call| call.context_id.as_ref() == Some(&reason.context_id))
            .0
            .into_iter()
            .next()?;
    Call::from_value(&logged.server, &logged.tool, &logged.arguments)
        .ok()
        .filter(|call| call.context_id() == reason.context_id)
}

fn is_veto(receipt: &Value) -> bool {
    receipt["receipt_format"] == crate::wire::VETO_FORMAT
}

fn reason_in(receipt: &Value) -> Option<Reason> {
    let holder = if is_veto(receipt) { receipt } else { &receipt["commitment"] };
    Reason::parse(holder["reason"].as_str()?)
}

/// The file holds nothing that the receipt does not bind, so all of it can be checked.
pub fn export(receipt: Value, call: Option<&Call>) -> Value {
    let reason = reason_in(&receipt);
    let call = call.filter(|call| {
        reason.as_ref().is_some_and(|reason| reason.context_id == call.context_id())
    });
    let call = call.map(|call| json!({"server": call.server(), "tool": call.tool(), "arguments": call.arguments_value()}));
    json!({"format": FORMAT, "call": call, "ballots": reason.map(|reason| reason.ballots), "receipt": receipt})
}
