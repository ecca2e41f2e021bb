//! Exporting a decided call's receipt.

use std::path::Path;

use serde_json::Value;

use super::{Approver, ApproverError};
use crate::evidence::receipt;
use crate::macp::Code;
use crate::model::call::Call;
use crate::wire::json;

impl Approver {
    /// The receipt file for a session. If the runtime has compacted the call, it is looked for in `logs`.
    pub async fn export_receipt(
        &self,
        session: &str,
        logs: Option<&Path>,
    ) -> Result<Value, ApproverError> {
        let id = self.resolve(session).await?;
        let receipt = self.client().receipt(&id).await.map_err(|error| match error.kind() {
            Code::Forbidden => ApproverError::Refused(format!(
                "{} took no part in session {id}: ask as its gate or an approver",
                self.name()
            )),
            Code::ReceiptUnavailable => ApproverError::Refused(format!(
                "session {id} has no receipt: it is still open, or ended with neither a Commitment nor a witnessed veto"
            )),
            _ => error.into(),
        })?;
        let receipt = json::parse(&receipt).map_err(|error| {
            ApproverError::Refused(format!("the runtime's receipt is not JSON: {error}"))
        })?;
        let held = self.read_whole_id(&id).await.ok();
        let call = held
            .and_then(|held| Call::from_value(&held.server?, &held.tool?, &held.arguments?).ok());
        let call = call.or_else(|| receipt::logged_call(&receipt, logs?));
        Ok(receipt::export(receipt, call.as_ref()))
    }
}
