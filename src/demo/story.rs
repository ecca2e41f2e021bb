//! `demo`: one call passes, one is approved, one is rejected and one expires.

use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};

use super::Result;
use super::stage::{Plan, Stage, text_of};
use crate::approver::Approver;
use crate::conformance::notebook::NOTES;
use crate::evidence::receipt::{self, Level};
use crate::macp::Client;
use crate::model::tally::Vote;
use crate::tools::{DecisionTools, Tools};
use crate::wire::{COMMITMENT_META_KEY, json};

pub fn plan(program: &Path, folder: &Path) -> Plan {
    let rule = |tool: &str, ttl_ms: u64| json!({"tool": tool, "mode": "macp.mode.quorum.v1", "participants": ["alice", "bob", "carol"], "threshold": 2, "ttl_ms": ttl_ms});
    let rules = [rule("write_note", 60_000), rule("erase_notes", 1000)];
    let word = Path::new;
    let options = [word("--upstream"), program, word("upstream"), word("--dir"), folder];
    Plan {
        policy: json!({"version": 1, "server": "notebook", "rules": rules}),
        options: options.map(Into::into).to_vec(),
    }
}

pub async fn tell(stage: &Stage) -> Result<()> {
    stage.say(
        "An agent is using a notebook through the gate. Changes need two of alice, bob and carol.",
    );

    stage.say(
        "\n1. The agent reads the notebook. No rule names that tool, so the call passes through.",
    );
    stage.report(&stage.call("read_note", json!({})).await?, false, "")?;

    stage.say("\n2. The agent writes \"Ship on Friday\". The gate holds the call.");
    let kept = "Ship on Friday\n";
    let votes = [("alice", Vote::Approve, "looks right"), ("bob", Vote::Approve, "")];
    let approved = stage.write("Ship on Friday", &votes).await?;
    stage.report(&approved, false, kept)?;

    stage.say("\n3. The agent writes \"Skip the tests\".");
    let votes = [("bob", Vote::Reject, "never"), ("carol", Vote::Reject, "no")];
    stage.report(&stage.write("Skip the tests", &votes).await?, true, kept)?;

    stage.say(
        "\n4. The agent erases the notebook. That rule allows one second, and nobody answers.",
    );
    stage.report(&stage.call("erase_notes", json!({})).await?, true, kept)?;

    stage.say(
        "\n5. carol checks the hash that came with the approved write against the runtime's record.",
    );
    let proof = &approved["_meta"][COMMITMENT_META_KEY];
    let claim =
        json!({"session_id": proof["session_id"], "commitment_hash": proof["commitment_hash"]});
    let verdict = DecisionTools::new(&stage.settings("carol")).call("verify", claim).await;
    let verdict = verdict.map_err(|error| error.0)?;
    stage.say(&format!(
        "   {}: {}",
        text_of(&verdict["claimed_hash"]),
        text_of(&verdict["outcome"])
    ));
    if verdict["outcome"] != "match" {
        return Err("the commitment hash did not verify".into());
    }
    stage.say(
        "\n6. She exports the signed receipt, and checks it with nothing but the runtime's public key.",
    );
    stage.check_receipt(text_of(&proof["session_id"])).await?;
    stage.say(
        "\nBe the approver yourself: macp-mcp demo --inbox\nGate a server of your own: macp-mcp init --help",
    );
    Ok(())
}

impl Stage {
    async fn check_receipt(&self, session_id: &str) -> Result<()> {
        let carol = Approver::new(Client::new(&self.settings("carol")));
        let file = carol.export_receipt(session_id, None).await?;
        let keys = carol.client().receipt_keys().await?;
        let keys = receipt::trusted_keys(&json::parse(&keys)?)?;
        let checked = receipt::check(&file, &keys)?;
        let shortfall = checked.shortfall(Level::Witnessed);
        let (None, Some(call), Some(reason)) = (shortfall, checked.call, checked.reason) else {
            return Err("the receipt did not verify".into());
        };
        let voters: Vec<_> = reason.ballots.iter().map(|ballot| ballot.voter.as_str()).collect();
        self.say(&format!(
            "   Verified: {} approved {} {}",
            voters.join(" and "),
            call.tool(),
            call.arguments()
        ));
        Ok(())
    }

    async fn write(&self, text: &str, votes: &[(&str, Vote, &str)]) -> Result<Value> {
        let voting = async {
            for &(name, vote, reason) in votes {
                let approver = Approver::new(Client::new(&self.settings(name)));
                let call = loop {
                    match approver.list(false).await?.pop() {
                        Some(call) => break call,
                        None => tokio::time::sleep(Duration::from_millis(10)).await,
                    }
                };
                let call = approver.decide(&call.session_id, vote, reason).await?;
                call.ballots
                    .last()
                    .into_iter()
                    .for_each(|ballot| self.say(&format!("   {ballot}")));
            }
            Ok(())
        };
        Ok(tokio::try_join!(self.call("write_note", json!({"text": text})), voting)?.0)
    }

    /// Shows what the agent got and what is on disk, and fails if the story would be untrue.
    fn report(&self, result: &Value, is_refused: bool, notes: &str) -> Result<()> {
        let on_disk = std::fs::read_to_string(self.folder.path().join(NOTES))?;
        match result["isError"] == true {
            true => self
                .say(&format!("   The agent is told: {}", text_of(&result["content"][0]["text"]))),
            false => self.say("   The call ran."),
        }
        self.say(&format!("   The notebook holds: {:?}", on_disk.trim_end()));
        match (result["isError"] == true) == is_refused && on_disk == notes {
            true => Ok(()),
            false => Err("that is not what should have happened".into()),
        }
    }
}
