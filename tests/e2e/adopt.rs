//! `init --apply`, `--merge`, `--update` and `--undo`, and `doctor`, on the files of hosts.

mod doctor;
mod merge;
mod remote;
mod update;
mod wrap;

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

/// Each fixture, and where its host keeps it. All have the servers `notes` and `remote`.
const HOSTS: [(&str, &str); 8] = [
    ("claude-code.json", "user/.claude.json"),
    ("claude-desktop.json", "user/.config/Claude/claude_desktop_config.json"),
    ("codex.toml", "user/.codex/config.toml"),
    ("cursor.json", ".cursor/mcp.json"),
    ("gemini.json", "user/.gemini/settings.json"),
    ("opencode.json", "opencode.json"),
    ("vscode.json", ".vscode/mcp.json"),
    ("zed.json", "user/.config/zed/settings.json"),
];
const SECRET: &str = "s3cret-value";

/// A project, with a home folder of its own and the built-in upstream as `notebook`.
fn desk() -> World {
    let mut world = World::new();
    world.write(".git/HEAD", "");
    world.write("notes.env", format!("API_KEY={SECRET}\n"));
    fs::create_dir(world.path("bin")).unwrap();
    std::os::unix::fs::symlink(BIN, world.path("bin/notebook")).unwrap();
    world.set("PATH", format!("{}:/usr/bin:/bin", world.path("bin").display()));
    world.set("HOME", world.path("user").display());
    for moved in ["XDG_CONFIG_HOME", "CODEX_HOME", "CLAUDE_CONFIG_DIR", "GEMINI_CLI_HOME"] {
        world.set(moved, "");
    }
    world.set("USER", "alice");
    world.set("NOTES_KEY", SECRET);
    world.set("TOOLS", "read_note,write_note,read_keys");
    world
}

fn fixture(name: &str) -> String {
    fs::read_to_string(project_file(&format!("tests/fixtures/hosts/{name}")))
        .unwrap()
        .replace("REMOTE_URL", failing_url())
}

fn read(world: &World, name: &str) -> String {
    fs::read_to_string(world.path(name)).unwrap()
}

fn read_json(world: &World, name: &str) -> Value {
    serde_json::from_str(&read(world, name)).unwrap()
}

/// Writes `host.json`.
fn host_has(world: &World, servers: Value) {
    world.write("host.json", format!("{:#}", json!({"mcpServers": servers})));
}

fn notebook(tools: &str) -> Value {
    json!({"command": "notebook", "args": ["upstream", "--tools", tools]})
}

/// A server whose tools are those in the file `tools`.
fn upgradable(world: &World, tools: &str) -> Value {
    world.write("tools", tools);
    json!({"command": "sh", "args": ["-c", "exec notebook upstream --tools $(cat tools)"]})
}

fn init(world: &World, options: &[&str]) -> Ran {
    world.run(&[&["init", "--host-config", "host.json"], options].concat())
}

/// Starts an entry of `host.json`, as a host would.
fn start(world: &World, name: &str) -> Host {
    let entry = &read_json(world, "host.json")["mcpServers"][name];
    let args: Vec<String> = serde_json::from_value(entry["args"].clone()).unwrap();
    let env = entry["env"].as_object().into_iter().flatten();
    let mut command = world.program(entry["command"].as_str().unwrap(), &[]);
    command.args(args).envs(env.map(|(name, value)| (name, value.as_str().unwrap())));
    Host::start(&mut command).initialized()
}

/// The first word of what `explain` says.
fn effect(world: &World, policy: &str, server: &str, tool: &str) -> String {
    let said = world.run(&["explain", "--policy", policy, "--server", server, tool]).success();
    said.split_once(": ").unwrap().1.split([' ', ',']).next().unwrap().to_owned()
}
