//! A real gate process, between this process as its host and the built-in notebook.

mod inbox;

use std::ffi::OsString;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};

use super::output::{say, say_line};
use super::{Failure, Outcome};
use crate::approver::Approver;
use crate::config::Settings;
use crate::contract::wire::COMMITMENT_META_KEY;
use crate::local::serve;
use crate::peer::Peer;
use crate::platform;
use crate::policy::Launch;
use crate::receipt::{self, Checked, Signature};
use crate::runtime::Client;
use crate::scripted::NOTES;
use crate::server::DecisionTools;
use crate::tally::Vote;
use crate::toolbox::Tools;

#[derive(clap::Args)]
pub struct Args {
    /// Be the approver yourself, in a browser
    #[arg(long)]
    inbox: bool,
    /// Print the inbox's link without opening a browser
    #[arg(long, requires = "inbox")]
    no_open: bool,
}

struct Stage {
    gate: Peer,
    runtime: std::net::SocketAddr,
    /// Last, so that it is removed after the processes that use it are gone.
    folder: tempfile::TempDir,
}

/// How to start the gate.
struct Plan {
    policy: Value,
    options: Vec<OsString>,
}

pub async fn run(args: Args) -> Outcome {
    let interrupted = platform::termination()?;
    let stage = Stage::set(if args.inbox { inbox::plan } else { notebook }).await?;
    let play = async {
        match args.inbox {
            true => inbox::play(&stage, !args.no_open).await,
            false => tokio::time::timeout(Duration::from_secs(60), story(&stage)).await?,
        }
    };
    let outcome = tokio::select! {
        outcome = play => outcome,
        () = interrupted => Ok(()),
    };
    stage.gate.close().await;
    outcome
}

fn notebook(program: &Path, folder: &Path) -> Plan {
    let rule = |tool: &str, ttl_ms: u64| json!({"tool": tool, "mode": "macp.mode.quorum.v1", "participants": ["alice", "bob", "carol"], "threshold": 2, "ttl_ms": ttl_ms});
    let rules = [rule("write_note", 60_000), rule("erase_notes", 1000)];
    let word = Path::new;
    let options = [word("--upstream"), program, word("upstream"), word("--dir"), folder];
    Plan {
        policy: json!({"version": 1, "server": "notebook", "rules": rules}),
        options: options.map(Into::into).to_vec(),
    }
}

async fn story(stage: &Stage) -> Outcome {
    say("An agent is using a notebook through the gate. Changes need two of alice, bob and carol.");

    say("\n1. The agent reads the notebook. No rule names that tool, so the call passes through.");
    stage.report(&stage.call("read_note", json!({})).await?, false, "")?;

    say("\n2. The agent writes \"Ship on Friday\". The gate holds the call.");
    let kept = "Ship on Friday\n";
    let votes = [("alice", Vote::Approve, "looks right"), ("bob", Vote::Approve, "")];
    let approved = stage.write("Ship on Friday", &votes).await?;
    stage.report(&approved, false, kept)?;

    say("\n3. The agent writes \"Skip the tests\".");
    let votes = [("bob", Vote::Reject, "never"), ("carol", Vote::Reject, "no")];
    stage.report(&stage.write("Skip the tests", &votes).await?, true, kept)?;

    say("\n4. The agent erases the notebook. That rule allows one second, and nobody answers.");
    stage.report(&stage.call("erase_notes", json!({})).await?, true, kept)?;

    say(
        "\n5. carol checks the hash that came with the approved write against the runtime's record.",
    );
    let proof = &approved["_meta"][COMMITMENT_META_KEY];
    let claim =
        json!({"session_id": proof["session_id"], "commitment_hash": proof["commitment_hash"]});
    let verdict = DecisionTools::new(&stage.settings("carol")).call("verify", claim).await;
    let verdict = verdict.map_err(|error| Failure::Failed(error.0))?;
    say_line(format!("   {}: {}", text_of(&verdict["claimed_hash"]), text_of(&verdict["outcome"])));
    if verdict["outcome"] != "match" {
        return Err(Failure::Failed("the commitment hash did not verify".to_owned()));
    }
    say(
        "\n6. She exports the signed receipt, and checks it with nothing but the runtime's public key.",
    );
    stage.check_receipt(text_of(&proof["session_id"])).await.map_err(Failure::Failed)?;
    say(
        "\nBe the approver yourself: macp-mcp demo --inbox\nGate a server of your own: macp-mcp init --help",
    );
    Ok(())
}

impl Stage {
    /// `plan` is given this program, and a folder that goes when the demo ends.
    async fn set(plan: fn(&Path, &Path) -> Plan) -> Result<Self, Failure> {
        let runtime = serve::Options::throwaway().listen().await.map_err(Failure::Failed)?;
        let address = runtime.address;
        tokio::spawn(runtime.run());

        let folder = tempfile::Builder::new().prefix("macp-mcp-demo-").tempdir()?;
        let program = std::env::current_exe()?;
        let Plan { policy, options } = plan(&program, folder.path());
        let policy_file = folder.path().join("gate.json");
        std::fs::write(&policy_file, policy.to_string())?;
        let args = [vec!["gate".into(), "--policy".into(), policy_file.into()], options].concat();
        let own = [
            ("MACP_RUNTIME_TARGET", address.to_string()),
            ("MACP_ALLOW_INSECURE", "1".into()),
            ("MACP_AGENT_ID", "demo-agent".into()),
        ];
        let inherited =
            std::env::vars_os().filter(|(name, _)| !name.as_encoded_bytes().starts_with(b"MACP_"));
        let env = inherited.chain(own.map(|(name, value)| (name.into(), value.into()))).collect();
        let launch = Launch { args, program, cwd: None, env };

        let mut gate = Peer::spawn(&launch, Stdio::null())?;
        gate.handshake()
            .await
            .map_err(|why| Failure::Failed(format!("the gate did not start: {why}")))?;
        Ok(Self { gate, runtime: address, folder })
    }

    async fn check_receipt(&self, session_id: &str) -> Result<(), String> {
        let carol = Approver::new(Client::new(&self.settings("carol")));
        let file =
            receipt::fetch(&carol, session_id, None).await.map_err(|error| error.to_string())?;
        let keys = carol.client().receipt_keys().await.map_err(|error| error.to_string())?;
        let keys =
            receipt::trusted_keys(&crate::json::parse(&keys).map_err(|error| error.to_string())?)?;
        let Checked { signature: Signature::Valid, call: Some(call), reason: Some(reason), .. } =
            receipt::check(&file, &keys)?
        else {
            return Err("the receipt did not verify".to_owned());
        };
        let voters: Vec<_> = reason.ballots.iter().map(|ballot| ballot.voter.as_str()).collect();
        say_line(format!(
            "   Verified: {} approved {} {}",
            voters.join(" and "),
            call.tool(),
            call.arguments()
        ));
        Ok(())
    }

    fn settings(&self, name: &str) -> Settings {
        Settings::plaintext(name, self.runtime)
    }

    async fn call(&self, tool: &str, arguments: Value) -> Result<Value, Failure> {
        self.gate
            .request("tools/call", json!({"name": tool, "arguments": arguments}))
            .await
            .map_err(Failure::Failed)
    }

    async fn write(&self, text: &str, votes: &[(&str, Vote, &str)]) -> Result<Value, Failure> {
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
                call.ballots.last().into_iter().for_each(|ballot| say_line(format!("   {ballot}")));
            }
            Ok(())
        };
        Ok(tokio::try_join!(self.call("write_note", json!({"text": text})), voting)?.0)
    }

    /// Shows what the agent got and what is on disk, and fails if the story would be untrue.
    fn report(&self, result: &Value, is_refused: bool, notes: &str) -> Outcome {
        let on_disk = std::fs::read_to_string(self.folder.path().join(NOTES))?;
        match result["isError"] == true {
            true => say_line(format!(
                "   The agent is told: {}",
                text_of(&result["content"][0]["text"])
            )),
            false => say("   The call ran."),
        }
        say_line(format!("   The notebook holds: {:?}", on_disk.trim_end()));
        match (result["isError"] == true) == is_refused && on_disk == notes {
            true => Ok(()),
            false => Err(Failure::Failed("that is not what should have happened".to_owned())),
        }
    }
}

fn text_of(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
