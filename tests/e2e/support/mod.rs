//! A private world for each test: its own state folder, files and processes.

#[cfg(target_os = "linux")]
pub mod disk;
pub mod gateway;
mod host;
#[cfg(target_os = "linux")]
pub mod large;
mod runtime;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

pub use self::host::Host;
pub use self::runtime::*;

pub const BIN: &str = env!("CARGO_BIN_EXE_macp-mcp");
pub const QUORUM: &str = "macp.mode.quorum.v1";
pub const DECISION: &str = "macp.mode.decision.v1";
pub const COMMITMENT: &str = "io.multiagentcoordinationprotocol/commitment";
pub const PERMIT: &str = "io.multiagentcoordinationprotocol/permit";
pub const REFUSAL: &str = "io.multiagentcoordinationprotocol/refusal";
/// Only a bound on a hang. No test measures speed.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub struct World {
    folder: tempfile::TempDir,
    env: Vec<(String, String)>,
    binary: String,
}

/// How a command ended.
#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl World {
    /// Its processes use the embedded runtime, unless [`World::connect`] names another.
    pub fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), env: Vec::new(), binary: BIN.to_owned() }
    }

    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.env.push((name.to_owned(), value.to_string()));
    }

    /// For its commands from now on.
    pub fn use_program(&mut self, binary: impl ToString) {
        self.binary = binary.to_string();
    }

    pub fn connect(&mut self, address: impl ToString) {
        self.set("MACP_RUNTIME_TARGET", address);
        self.set("MACP_ALLOW_INSECURE", "1");
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
        self.path(name)
    }

    /// Runs in the world's folder, so files can be named by relative paths.
    pub fn command(&self, args: &[&str]) -> Command {
        self.program(&self.binary, args)
    }

    pub fn program(&self, program: &str, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        let is_ours =
            |name: &str| name.starts_with("MACP_") || name.to_uppercase().ends_with("_PROXY");
        for (name, _) in std::env::vars().filter(|(name, _)| is_ours(name)) {
            command.env_remove(name);
        }
        command.args(args).current_dir(self.folder.path()).env("MACP_MCP_HOME", self.path("home"));
        // No test may reach the user's desktop or SSH agent, or take the port of their inbox.
        command
            .env("DBUS_SESSION_BUS_ADDRESS", format!("unix:path={}", self.path("bus").display()));
        command.env("MACP_MCP_INBOX_PORT", "0").env_remove("SSH_AUTH_SOCK");
        command.envs(self.env.iter().cloned());
        command
    }

    pub fn run(&self, args: &[&str]) -> Ran {
        Ran::of(&mut self.command(args))
    }

    /// The eight-tool server, as `agent`.
    pub fn server(&self, agent: &str) -> Host {
        Host::start(self.command(&[]).env("MACP_AGENT_ID", agent)).initialized()
    }

    /// A gate over the built-in upstream, which keeps its journal in the world's folder.
    pub fn gate_command(&self, policy: &Value, options: &[&str]) -> Command {
        self.write("gate.json", policy.to_string());
        let upstream = ["--upstream", BIN, "upstream", "--dir", "."];
        self.command(&[&["gate", "--policy", "gate.json"], options, &upstream].concat())
    }

    pub fn gate(&self, policy: &Value) -> Host {
        self.gate_with(policy, &[])
    }

    pub fn gate_with(&self, policy: &Value, options: &[&str]) -> Host {
        Host::start(&mut self.gate_command(policy, options)).initialized()
    }

    /// Every line that has reached the built-in upstream whose `--dir` is `folder`.
    pub fn received_in(&self, folder: &str) -> Vec<String> {
        let journal =
            fs::read_to_string(self.path(folder).join("received.jsonl")).unwrap_or_default();
        journal.split_terminator('\n').map(str::to_owned).collect()
    }

    pub fn received(&self) -> Vec<String> {
        self.received_in(".")
    }

    /// How often `write_note` has reached the upstream, by a lenient reading.
    pub fn writes(&self) -> usize {
        self.received().iter().filter(|line| line.contains("write_note")).count()
    }

    pub fn waiting(&self, approver: &str) -> Vec<Value> {
        self.run(&["approvals", "list", "--json", "--as", approver])
            .json()
            .as_array()
            .unwrap()
            .clone()
    }

    /// The ids of the calls that wait for `approver`, once there are `count`.
    pub fn await_held(&self, approver: &str, count: usize) -> Vec<String> {
        let calls =
            eventually(|| Some(self.waiting(approver)).filter(|calls| calls.len() == count));
        calls.iter().map(|call| call["session_id"].as_str().unwrap().to_owned()).collect()
    }

    /// The id of the one call that waits for alice.
    pub fn held(&self) -> String {
        self.await_held("alice", 1).remove(0)
    }

    pub fn vote(&self, approver: &str, verb: &str, id: &str) {
        self.run(&["approvals", verb, id, "--as", approver]).success();
    }

    pub fn show(&self, id: &str) -> Value {
        self.run(&["approvals", "show", id, "--json", "--as", "alice"]).json()
    }

    pub fn await_state(&self, id: &str, state: &str) {
        eventually(|| (self.show(id)["state"] == state).then_some(()));
    }

    /// The state folder has nothing but the list of running gates.
    pub fn has_no_log_or_runtime(&self) -> bool {
        fs::read_dir(self.path("home")).unwrap().all(|entry| entry.unwrap().file_name() == "gates")
    }

    pub fn runtime_pid(&self) -> Option<u32> {
        self.run(&["runtime", "status", "--json"]).json()["pid"].as_u64().map(|pid| pid as u32)
    }
}

impl Drop for World {
    fn drop(&mut self) {
        let _ = self.command(&["runtime", "stop"]).output();
    }
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let Output { status, stdout, stderr } = command.stdin(Stdio::null()).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: status.code().unwrap_or(-1), stdout: text(stdout), stderr: text(stderr) }
    }

    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, 0, "{self:?}");
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.success()).unwrap()
    }

    /// Everything that it printed, given that it exited with `code`.
    #[track_caller]
    pub fn failure(self, code: i32) -> String {
        assert_eq!(self.code, code, "{self:?}");
        self.stdout + &self.stderr
    }
}

/// `object` with the members of `changes` set.
pub fn merged(mut object: Value, changes: Value) -> Value {
    object.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    object
}

/// A loopback address on which we were listening a moment ago.
pub fn closed_port() -> std::net::SocketAddr {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap()
}

/// A server of ours that answers each request with 503.
pub fn failing_url() -> &'static str {
    static URL: LazyLock<String> = LazyLock::new(|| {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/mcp", listener.local_addr().unwrap());
        listener.set_nonblocking(true).unwrap();
        std::thread::spawn(|| {
            tokio::runtime::Runtime::new().unwrap().block_on(async {
                let fail = async |_: String| axum::http::StatusCode::SERVICE_UNAVAILABLE;
                let listener = tokio::net::TcpListener::from_std(listener).unwrap();
                axum::serve(listener, axum::Router::new().fallback(fail)).await
            })
        });
        url
    });
    &URL
}

/// A version 1 policy in which `write_note` needs alice, with `changes` made to that rule.
pub fn policy_v1(changes: Value) -> Value {
    let rule =
        merged(json!({"tool": "write_note", "mode": QUORUM, "participants": ["alice"]}), changes);
    json!({"version": 1, "server": "notes", "rules": [rule]})
}

/// A version 2 policy for one server whose command comes from `--upstream`.
pub fn policy_v2(rules: Value) -> Value {
    json!({"version": 2, "default": "deny", "servers": {"notes": {}}, "rules": rules})
}

/// A version 2 policy under which each of the built-in upstream's tools is new.
pub fn pinned_to_nothing(world: &World) -> Value {
    let offer = json!({"instructions": "A notebook.", "tools": {}});
    let lock = json!({"format": "macp-mcp-lock/1", "servers": {"notes": {"offer": offer}}});
    world.write("gate.lock", lock.to_string());
    merged(policy_v2(json!([])), json!({"pins": "gate.lock"}))
}

/// The text of a reply's first content block.
#[track_caller]
pub fn text(reply: &Value) -> &str {
    reply["result"]["content"][0]["text"].as_str().unwrap_or_else(|| panic!("no text in {reply}"))
}

/// The text of a tool error.
#[track_caller]
pub fn refusal(reply: &Value) -> &str {
    assert_eq!(reply["result"]["isError"], true, "{reply}");
    text(reply)
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text}");
}

#[track_caller]
pub fn eventually<T>(mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "it never happened");
        std::thread::sleep(Duration::from_millis(25));
    }
}

#[cfg(unix)]
pub fn signal(name: &str, pid: u32) {
    assert!(Command::new("kill").args(["-s", name, &pid.to_string()]).status().unwrap().success());
}

/// `kill` returns before the process has stopped, and meanwhile its other threads go on answering.
#[cfg(unix)]
pub fn freeze(pid: u32) {
    signal("STOP", pid);
    let each_thread: &[&str] = if cfg!(target_os = "linux") { &["-L"] } else { &[] };
    eventually(|| {
        let mut ps = Command::new("ps");
        let states = Ran::of(ps.args(each_thread).args(["-o", "stat=", "-p", &pid.to_string()]));
        states.success().lines().all(|state| state.trim_start().starts_with('T')).then_some(())
    });
}

/// A zombie that nobody has reaped counts as gone.
#[cfg(unix)]
pub fn is_alive(pid: u32) -> bool {
    let state = Command::new("ps").args(["-o", "stat=", "-p", &pid.to_string()]).output().unwrap();
    state.stdout.trim_ascii().first().is_some_and(|letter| *letter != b'Z')
}

pub fn project_file(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Compares `text` with `snapshots/{name}.snap`.
pub fn assert_snapshot(name: &str, text: &str) {
    let mut settings = insta::Settings::new();
    settings.set_snapshot_path(project_file("snapshots"));
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    // Each system has its own words for this.
    let text = text.replace(&std::io::Error::from_raw_os_error(2).to_string(), "[no such file]");
    settings.bind(|| insta::assert_snapshot!(name, text));
}
