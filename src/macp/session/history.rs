//! Reading a session's Commitment, also after the runtime has compacted or evicted its history.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::macp::Code;
use crate::macp::{Client, Result, RuntimeError};

pub struct RecordedCommitment {
    pub wire: Vec<u8>,
    /// A receipt has neither.
    pub sender: Option<String>,
    pub message_id: Option<String>,
}

pub fn is_gone(error: &RuntimeError) -> bool {
    matches!(error.kind(), Code::HistoryUnavailable | Code::SessionNotFound)
}

pub async fn commitment(client: &Client, session_id: &str) -> Result<Option<RecordedCommitment>> {
    let gone = match client.replay(session_id, 0).await {
        Ok(history) => {
            let found = history.into_iter().find(|envelope| envelope.message_type == "Commitment");
            return Ok(found.map(|envelope| RecordedCommitment {
                wire: envelope.payload,
                sender: Some(envelope.sender),
                message_id: Some(envelope.message_id),
            }));
        }
        Err(error) if is_gone(&error) => error,
        Err(error) => return Err(error),
    };
    match client.receipt(session_id).await {
        Ok(receipt) => {
            let wire = wire_in(&receipt).ok_or(gone)?;
            Ok(Some(RecordedCommitment { wire, sender: None, message_id: None }))
        }
        Err(error) if error.kind() == Code::ReceiptUnavailable => Ok(None),
        // Older runtimes have no receipts.
        Err(error) if error.kind() == Code::Unimplemented => Err(gone),
        Err(error) => Err(error),
    }
}

fn wire_in(receipt: &str) -> Option<Vec<u8>> {
    let receipt: Value = serde_json::from_str(receipt).ok()?;
    BASE64_STANDARD.decode(receipt["commitment_wire_b64"].as_str()?).ok()
}
