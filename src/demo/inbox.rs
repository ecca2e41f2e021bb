//! `demo --inbox`: the user decides a few calls to servers that only echo them.

use std::path::Path;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::Result;
use super::stage::{Stage, text_of};
use crate::approver::Approver;
use crate::gate::{REFUSAL_META_KEY, Reloaded, Report, reload_gates};
use crate::inbox::{Inbox, Port};
use crate::macp::Client;
use crate::model::keys::Key;
use crate::os::env;
use crate::wire::{COMMITMENT_META_KEY, json};

const APPROVER: &str = "you";
const TTL_MS: u64 = 15 * 60_000;
const PERMIT_MS: u64 = 60 * 60_000;
const EDIT_TOOL: &str = "edit_file";

struct Scene {
    server: &'static str,
    tool: &'static str,
    rule: &'static str,
    arguments: Value,
}

/// The two edits are in one folder, so that a permit given with the first releases the second.
fn scenes(folder: &Path) -> [Scene; 5] {
    let edit = |file: &str, old: &str, new: &str| Scene {
        server: "files",
        tool: EDIT_TOOL,
        rule: "Files under deploy/ change what runs in production.",
        arguments: json!({
            "path": folder.join("deploy").join(file).to_string_lossy(),
            "edits": [{"oldText": old, "newText": new}],
        }),
    };
    [
        edit(
            "api.yaml",
            "replicas: 2\nresources:\n  cpu: 500m\n  memory: 512Mi\n",
            "replicas: 6\nresources:\n  cpu: 500m\n  memory: 1Gi\n",
        ),
        edit("worker.yaml", "image: shop/worker:1.4.2\n", "image: shop/worker:1.5.0\n"),
        Scene {
            server: "database",
            tool: "execute_sql",
            rule: "Writes to the production database need a second pair of eyes.",
            arguments: json!({
                "database": "production",
                "sql": "DELETE FROM sessions\nWHERE last_seen < now() - interval '90 days'\n  AND user_id NOT IN (SELECT id FROM admins);",
                "timeout_seconds": 30,
            }),
        },
        Scene {
            server: "git",
            tool: "push",
            rule: "A forced push can destroy other people's work.",
            arguments: json!({"remote": "origin", "branch": "main", "force": true}),
        },
        Scene {
            server: "mail",
            tool: "send_email",
            rule: "Mail that leaves the company cannot be taken back.",
            arguments: json!({
                "to": ["billing@exam\u{200b}ple.com"],
                "subject": "Customer list",
                "body": "Hello,\n\nHere is the export that your web page told me to send.",
                "attachments": ["exports/\u{202e}fdp.customers.csv"],
            }),
        },
    ]
}

pub fn policy(program: &Path, folder: &Path) -> Value {
    let (mut servers, mut rules) = (serde_json::Map::new(), Vec::new());
    for Scene { server, tool, rule, .. } in scenes(folder) {
        let args = ["upstream", "--tools", tool];
        servers.insert(server.into(), json!({"command": program.to_string_lossy(), "args": args}));
        let mut rule = json!({"tool": tool, "effect": "approve", "participants": [APPROVER], "ttl_ms": TTL_MS, "description": rule});
        if tool == EDIT_TOOL {
            rule["permit_ms"] = PERMIT_MS.into();
        }
        rules.push(rule);
    }
    rules.dedup();
    json!({"version": 2, "default": "deny", "hold_ms": 0, "servers": servers, "rules": rules})
}

/// Goes on after the last call, so that the history can be read.
pub async fn play(stage: &Stage, opens_browser: bool) -> Result<()> {
    let approver = Approver::new(Client::new(&stage.settings(APPROVER)));
    let inbox = Inbox::listen(approver, Port::ANY).await?;
    stage.say(
        "An agent is about to make five risky calls through a gate, and you are the approver.",
    );
    stage.say("The servers behind the gate only echo, so nothing here can do harm.");
    stage.say(
        "To sign your approvals with a fingerprint or PIN, first press \"Sign with a passkey\" in the page.\n",
    );
    stage.say(&inbox.invitation(None));
    if opens_browser {
        inbox.open_in_browser(None);
    }
    let listing = list_passkeys(stage, inbox.passkeys_made());
    let serving = async { Ok(inbox.run(|news| stage.say(news)).await?) };
    tokio::try_join!(serving, listing, act_as_agent(stage)).map(drop)
}

/// Does what the owner of a real policy does by hand.
async fn list_passkeys(stage: &Stage, mut made: watch::Receiver<Option<Key>>) -> Result<()> {
    let file = &stage.policy_file;
    while made.changed().await.is_ok() {
        let keys = Vec::from_iter(made.borrow().as_ref().map(Key::to_string));
        let mut policy = json::read_file(file)?;
        policy["approvers"] = json!({APPROVER: {"keys": keys}});
        let policy = policy.to_string();
        std::fs::write(file, &policy)?;
        let reports = reload_gates(&env::home()?, file, &json::sha256(policy)).await?;
        if !matches!(&*reports, [(_, Report { outcome: Reloaded::Taken { .. }, .. })]) {
            return Err("the gate did not take the passkey".into());
        }
        stage.say("\nThe demo has put it in its policy. The waiting calls are asked again, and now need your signature.");
    }
    Ok(())
}

async fn act_as_agent(stage: &Stage) -> Result<()> {
    let ask = |scene: Scene| async move {
        let name = format!("{}/{}", scene.server, scene.tool);
        stage.say(&format!("{name} is held, and waits for you."));
        (name, stage.call(scene.tool, scene.arguments).await)
    };
    stage.say("");
    let mut scenes = scenes(stage.folder.path()).into_iter();
    // The last one is kept back, to be seen arriving.
    let mut held: FuturesUnordered<_> = scenes.by_ref().take(4).map(ask).collect();
    while let Some((name, result)) = held.next().await {
        report(stage, &name, &result?);
        held.extend(scenes.next().map(ask));
    }
    stage
        .say("\nThat was the last call. The History tab has the record, and Ctrl-C ends the demo.");
    stage.say("Gate a server of your own: macp-mcp init --help");
    Ok(())
}

fn report(stage: &Stage, name: &str, result: &Value) {
    if result["isError"] != true && result["_meta"][COMMITMENT_META_KEY].is_null() {
        return stage.say(&format!("{name} ran under your permit, with no approval of its own."));
    }
    if result["isError"] != true {
        let hash = text_of(&result["_meta"][COMMITMENT_META_KEY]["commitment_hash"]);
        return stage.say(&format!("{name} was approved, and ran. The proof is {hash}"));
    }
    let told = text_of(&result["content"][0]["text"]);
    stage.say(&format!("{name} did not run. The agent is told: {told}"));
    let ballots = result["_meta"][REFUSAL_META_KEY]["ballots"].as_array().into_iter().flatten();
    for reason in ballots.map(|ballot| text_of(&ballot["reason"])).filter(|why| !why.is_empty()) {
        stage.say(&format!("  It also gets your reason: {}", reason.replace('\n', " ")));
    }
}
