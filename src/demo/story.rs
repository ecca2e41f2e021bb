//! `demo`: one call passes, one is approved, one is rejected, one expires and one is forged.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use serde_json::{Value, json};
use ssh_key::PrivateKey;
use ssh_key::private::Ed25519Keypair;

use super::Result;
use super::stage::{Stage, text_of};
use crate::approver::{Approver, HeldCall, Signer};
use crate::conformance::notebook::NOTES;
use crate::evidence::receipt::{self, Signatures};
use crate::macp::Client;
use crate::macp::session::Session;
use crate::model::tally::{Ballot, Cast, Vote};
use crate::policy::Policy;
use crate::tools::{DecisionTools, Tools};
use crate::wire::COMMITMENT_META_KEY;

const NAMES: [&str; 3] = ["alice", "bob", "carol"];

/// Each approver's key, which exists only in this process.
pub struct People(BTreeMap<&'static str, PrivateKey>);

impl People {
    pub fn new() -> Result<Self> {
        let with_key = |name| {
            let mut seed = [0; 32];
            getrandom::fill(&mut seed)?;
            Ok((name, Ed25519Keypair::from_seed(&seed).into()))
        };
        Ok(Self(NAMES.into_iter().map(with_key).collect::<Result<_>>()?))
    }

    fn approver(&self, stage: &Stage, name: &str) -> Result<Approver> {
        let signer = Signer { key: Some(self.0[name].clone().try_into()?), ..Signer::default() };
        Ok(Approver::signing(Client::new(&stage.settings(name)), signer))
    }
}

pub fn policy(people: &People, program: &Path, folder: &Path) -> Value {
    let rule = |tool: &str, ttl_ms: u64| json!({"tool": tool, "effect": "approve", "participants": NAMES, "threshold": 2, "ttl_ms": ttl_ms});
    let keys =
        |(name, key): (_, &PrivateKey)| (name, json!({"keys": [key.public_key().to_string()]}));
    json!({
        "version": 2,
        "default": "allow",
        "approvers": people.0.iter().map(keys).collect::<BTreeMap<_, _>>(),
        "servers": {"notebook": {"command": program.to_string_lossy(), "args": ["upstream", "--dir", folder.to_string_lossy()]}},
        "rules": [rule("write_note", 60_000), rule("erase_notes", 1000)],
    })
}

pub async fn tell(stage: &Stage, people: &People) -> Result<()> {
    stage.say(
        "An agent is using a notebook through the gate. Changes need the signatures of two of alice, bob and carol.",
    );

    stage.say(
        "\n1. The agent reads the notebook. No rule names that tool, so the call passes through.",
    );
    stage.report(&stage.call("read_note", json!({})).await?, false, "")?;

    stage.say("\n2. The agent writes \"Ship on Friday\". The gate holds the call.");
    let kept = "Ship on Friday\n";
    let votes = [("alice", Vote::Approve, "looks right"), ("bob", Vote::Approve, "")];
    let approved = stage.write("Ship on Friday", stage.vote(people, &votes)).await?;
    stage.report(&approved, false, kept)?;

    stage.say("\n3. The agent writes \"Skip the tests\".");
    let votes = [("bob", Vote::Reject, "never"), ("carol", Vote::Reject, "no")];
    stage.report(&stage.write("Skip the tests", stage.vote(people, &votes)).await?, true, kept)?;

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
        "\n6. She exports the receipt, and checks it with nothing but the public keys in the policy.",
    );
    stage.check_receipt(text_of(&proof["session_id"])).await?;

    stage.say("\n7. The agent writes \"Trust me\", and sends approvals as alice and bob. It has no key of theirs.");
    let forged = stage.write("Trust me", stage.forge(&["alice", "bob"])).await?;
    text_of(&forged["content"][1]["text"]).lines().for_each(|it| stage.say(&format!("   {it}")));
    stage.report(&forged, true, kept)?;
    stage.say(
        "\nBe the approver yourself: macp-mcp demo --inbox\nGate a server of your own: macp-mcp init --help",
    );
    Ok(())
}

async fn next_call(approver: &Approver) -> Result<HeldCall> {
    loop {
        match approver.list(false).await?.pop() {
            Some(call) => return Ok(call),
            None => tokio::time::sleep(Duration::from_millis(10)).await,
        }
    }
}

impl Stage {
    async fn check_receipt(&self, session_id: &str) -> Result<()> {
        let carol = Approver::new(Client::new(&self.settings("carol")));
        let file = carol.export_receipt(session_id, None).await?;
        let checked = receipt::check(&file, &Default::default())?;
        let policy = Policy::load_unpinned(&self.policy_file, "")?;
        Signatures::of(&checked, &policy.keys, Some(&policy)).rule?;
        let (Some(call), Some(reason)) = (checked.call, checked.reason) else {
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

    async fn write(&self, text: &str, voting: impl Future<Output = Result<()>>) -> Result<Value> {
        Ok(tokio::try_join!(self.call("write_note", json!({"text": text})), voting)?.0)
    }

    async fn vote(&self, people: &People, votes: &[(&str, Vote, &str)]) -> Result<()> {
        for &(name, vote, reason) in votes {
            let approver = people.approver(self, name)?;
            let id = next_call(&approver).await?.session_id;
            let ballots = approver.decide(&id, vote, reason).await?.ballots;
            ballots.last().into_iter().for_each(|ballot| self.say(&format!("   {ballot}")));
        }
        Ok(())
    }

    /// Straight to the runtime, which takes anyone's word for who they are.
    async fn forge(&self, names: &[&str]) -> Result<()> {
        for name in names {
            let client = Client::new(&self.settings(name));
            let call = next_call(&Approver::new(client.clone())).await?;
            let ballot = Ballot::new(name, Vote::Approve, "");
            let (kind, payload) = call.poll().message(&Cast { ballot, signature: None });
            Session::presume(&client, &call.session_id, call.mode).send(kind, payload).await?;
        }
        Ok(())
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
