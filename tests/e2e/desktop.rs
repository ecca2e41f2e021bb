//! Desktop notifications, against dunst on a bus and a display of each test's own.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::support::*;

/// It starts no services, so nothing but our dunst can answer.
const BUS: &str = r#"<busconfig><type>session</type><listen>unix:tmpdir=/tmp</listen>
<policy context="default"><allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy>
</busconfig>"#;

struct Desktop {
    world: World,
    /// The last is dunst.
    daemons: Vec<Child>,
}

impl Desktop {
    fn start() -> Self {
        let mut desktop = Self::without_dunst();
        desktop.start_dunst();
        desktop
    }

    fn without_dunst() -> Self {
        let mut desktop = Self { world: World::new(), daemons: Vec::new() };
        desktop.world.write("bus.conf", BUS);
        let address = format!("--address=unix:path={}", desktop.world.path("bus").display());
        desktop.daemon("dbus-daemon", &["--config-file=bus.conf", &address, "--print-address"]);
        let display = desktop.daemon("Xvfb", &["-displayfd", "1", "-nolisten", "tcp"]);
        desktop.world.set("DISPLAY", format!(":{}", display.trim()));

        let world = &mut desktop.world;
        world.set("WAYLAND_DISPLAY", "");
        world.set("USER", "login");
        let script = "{ env; echo \"PARENT=$PPID\"; } > \"$0.env\"; echo \"$1\" >> \"$0.links\"";
        world.set("BROWSER", format!("sh {}", world.write("browser", script).display()));
        desktop
    }

    fn start_dunst(&mut self) {
        let world = &self.world;
        world.write("dunstrc", "[global]\nmarkup = full\n");
        let mut dunst = world.program("dunst", &["-config", "dunstrc", "-print"]);
        dunst.env_remove("WAYLAND_DISPLAY").stderr(Stdio::null());
        dunst.stdout(std::fs::File::create(world.path("printed")).unwrap());
        self.daemons.push(dunst.spawn().expect("dunst"));
        eventually(|| (self.dunstctl(&["count"]).code == 0).then_some(()));
    }

    /// Gives the first line that it prints.
    fn daemon(&mut self, program: &str, args: &[&str]) -> String {
        let mut command = self.world.program(program, args);
        let mut child =
            command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().expect(program);
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        self.daemons.push(child);
        line
    }

    fn dunstctl(&self, args: &[&str]) -> Ran {
        Ran::of(&mut self.world.program("dunstctl", args))
    }

    fn count(&self, which: &str) -> usize {
        self.dunstctl(&["count", which]).success().trim().parse().unwrap()
    }

    fn await_displayed(&self, count: usize) {
        eventually(|| (self.count("displayed") == count).then_some(()));
    }

    fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.world.path(file)).unwrap_or_default()
    }

    /// Everything that dunst has been sent, once that has `part`.
    fn await_sent(&self, part: &str) -> String {
        eventually(|| Some(self.read("printed")).filter(|printed| printed.contains(part)))
    }

    fn click(&self) {
        self.await_displayed(1);
        // The gate can listen for a click only after dunst has answered.
        let listeners = || {
            let stats = "org.freedesktop.DBus.Debug.Stats.GetAllMatchRules";
            let args = [
                "--session",
                "--print-reply",
                "--dest=org.freedesktop.DBus",
                "/org/freedesktop/DBus",
                stats,
            ];
            Ran::of(&mut self.world.program("dbus-send", &args)).success()
        };
        eventually(|| listeners().contains("NotificationClosed").then_some(()));
        self.dunstctl(&["action", "0"]).success();
    }

    /// The browser's link of that number, counted from 1.
    fn opened(&self, number: usize) -> String {
        eventually(|| self.read("browser.links").lines().nth(number - 1).map(str::to_owned))
    }

    /// The inbox that last opened the browser.
    fn inbox_pid(&self) -> u32 {
        self.read("browser.env").rsplit_once("PARENT=").unwrap().1.trim().parse().unwrap()
    }

    /// Stripped as the official SDKs strip it, but for the way to our bus.
    fn stripped_gate(&self, path: &str) -> Host {
        let mut command: Command = self.world.gate_command(&policy(&["alice"]), &[]);
        command.env_clear().env("PATH", path).env("USER", "login").env("HOME", self.world.path(""));
        command.env("MACP_MCP_HOME", self.world.path("home")).env("MACP_MCP_INBOX_PORT", "0");
        Host::start(command.env("XDG_RUNTIME_DIR", self.world.path(""))).initialized()
    }
}

impl Drop for Desktop {
    fn drop(&mut self) {
        // An inbox that a click started is nobody's child.
        let inbox = self.read("browser.env").contains("PARENT=").then(|| self.inbox_pid());
        if let Some(pid) = inbox.filter(|pid| command_line(*pid).contains("--background")) {
            let _ = Command::new("kill").arg(pid.to_string()).output();
        }
        for daemon in self.daemons.iter_mut().rev() {
            for signal in ["-CONT", "-TERM"] {
                let _ = Command::new("kill").args([signal, &daemon.id().to_string()]).output();
            }
            let _ = daemon.wait();
        }
    }
}

fn command_line(pid: u32) -> String {
    std::fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default()
}

fn policy(approvers: &[&str]) -> Value {
    let rules = json!([{"tool": "*", "effect": "approve", "participants": approvers}]);
    merged(policy_v2(rules), json!({"notify_desktop": true, "hold_ms": 0}))
}

fn hold(gate: &mut Host, text: &str) -> Value {
    gate.begin_call("write_note", json!({"text": text}))
}

fn approve_one(world: &World, gate: &mut Host, text_sent: &str) {
    let request = hold(gate, text_sent);
    world.vote("alice", "approve", &world.held());
    assert_has(text(&gate.reply(&request)), text_sent);
}

const WARNING: &str = "no desktop notification was shown";

#[test]
fn without_a_daemon_calls_are_decided_and_there_is_one_warning() {
    let world = World::new();
    let mut gate = world.gate(&policy(&["alice"]));
    approve_one(&world, &mut gate, "first");
    gate.await_stderr(WARNING);
    approve_one(&world, &mut gate, "second");
    gate.close_input();
    assert_eq!(gate.exit_code(), Some(0));
    assert_eq!(gate.stderr().matches(WARNING).count(), 1);
}

#[test]
fn the_bus_is_left_alone_until_a_call_is_held_with_the_setting_on() {
    let world = World::new();
    let bus = std::os::unix::net::UnixListener::bind(world.path("bus")).unwrap();
    bus.set_nonblocking(true).unwrap();
    let mut off = world.gate(&merged(policy(&["alice"]), json!({"notify_desktop": false})));
    let mut on = world.gate(&policy(&["alice"]));
    approve_one(&world, &mut off, "unannounced");
    assert!(bus.accept().is_err());
    hold(&mut on, "announced");
    eventually(|| bus.accept().ok());
}

#[test]
#[ignore = "needs dbus, dunst and xvfb"]
fn a_burst_is_one_notification_without_arguments_that_goes_when_nothing_waits() {
    let desktop = Desktop::start();
    let mut gate = desktop.world.gate(&policy(&["alice"]));
    gate.begin_call("<b>x</b>\u{202e}", json!({"text": "private"}));
    desktop.await_sent("Approval needed: notes/⟨U+003C⟩b⟨U+003E⟩x⟨U+003C⟩/b⟨U+003E⟩⟨U+202E⟩");
    for number in 1..20 {
        hold(&mut gate, &format!("private {number}"));
    }
    let sent = desktop.await_sent("and 17 more");
    assert_has(&sent, "Approval needed: 20 calls");
    assert!(!sent.contains("private"));
    assert_eq!(["displayed", "waiting", "history"].map(|which| desktop.count(which)), [1, 0, 0]);

    let ids = desktop.world.await_held("alice", 20);
    ids[..19].iter().for_each(|id| desktop.world.vote("alice", "reject", id));
    desktop.await_sent("Approval needed: notes/write_note");
    assert_eq!(desktop.count("displayed"), 1);
    desktop.world.vote("alice", "approve", &ids[19]);
    desktop.await_displayed(0);

    hold(&mut gate, "left waiting");
    desktop.await_displayed(1);
    gate.close_input();
    desktop.await_displayed(0);
}

#[test]
#[ignore = "needs dbus, dunst and xvfb"]
fn a_click_opens_the_call_as_the_person_in_one_inbox_that_outlives_the_gate() {
    let desktop = Desktop::start();
    let mut command = desktop.world.gate_command(&policy(&["alice"]), &[]);
    command.env("MACP_AGENT_ID", "the-gate").env("API_KEY", "of-the-gate");
    let mut gate = Host::start(&mut command).initialized();
    hold(&mut gate, "first");
    let id = desktop.world.held();
    desktop.click();
    let (link, inbox) = (desktop.opened(1), desktop.inbox_pid());
    assert!(link.contains("/#ticket=") && link.ends_with(&format!("&call={id}")), "{link}");
    assert!(!desktop.read("browser.env").contains("the-gate"));
    assert_has(&command_line(inbox), "--as=alice");
    for stream in [0, 1] {
        let file = std::fs::read_link(format!("/proc/{inbox}/fd/{stream}")).unwrap();
        assert_eq!(file.to_str(), Some("/dev/null"));
    }

    desktop.await_displayed(0);
    desktop.world.vote("alice", "reject", &id);
    hold(&mut gate, "second");
    let id = desktop.world.held();
    desktop.click();
    assert!(desktop.opened(2).ends_with(&id));
    assert_eq!(desktop.inbox_pid(), inbox);
    gate.close_input();
    assert_eq!(gate.exit_code(), Some(0));
    assert!(is_alive(inbox));
}

#[test]
#[ignore = "needs dbus, dunst and xvfb"]
fn with_tokens_a_click_works_only_through_the_persons_own_inbox() {
    let (mut desktop, tls) = (Desktop::start(), Tls::new());
    let world = &mut desktop.world;
    let [of_gate, of_alice] = ["gate", "alice"]
        .map(|name| world.run(&["runtime", "token", "add", name]).success().trim().to_owned());
    world.write("cert.pem", tls.certificate);
    world.write("key.pem", tls.key);
    world.write("ca.pem", tls.ca);
    let runtime =
        Served::start(world, "127.0.0.1:0", &["--tls-cert", "cert.pem", "--tls-key", "key.pem"]);
    world.set("MACP_RUNTIME_TARGET", &runtime.address);
    world.set("MACP_TLS_CA_FILE", "ca.pem");
    let world = &desktop.world;
    let start = |mut command: Command, name: &str, token: &str| {
        Host::start(command.env("MACP_AGENT_ID", name).env("MACP_AUTH_TOKEN", token))
    };
    let mut gate =
        start(world.gate_command(&policy(&["alice"]), &[]), "gate", &of_gate).initialized();
    hold(&mut gate, "first");
    let id = gate.held_session();
    desktop.click();
    desktop.await_sent("needs your own token");
    desktop.dunstctl(&["close-all"]).success();

    let inbox = start(world.command(&["inbox"]), "alice", &of_alice);
    desktop.opened(1);
    hold(&mut gate, "second");
    desktop.click();
    assert!(desktop.opened(2).ends_with(&id));
    assert_eq!(desktop.inbox_pid(), inbox.pid());
}

#[test]
fn clicks_at_the_same_moment_leave_one_inbox() {
    let mut world = World::new();
    world.set("BROWSER", "true");
    let click = |_| Host::start(&mut world.command(&["inbox", "--background"]));
    let mut clicks: Vec<_> = (0..5).map(click).collect();
    eventually(|| (clicks.iter().filter(|click| is_alive(click.pid())).count() == 1).then_some(()));
    clicks.retain(|click| !is_alive(click.pid()));
    assert!(clicks.iter_mut().all(|click| click.exit_code() == Some(0)));
}

#[test]
fn an_inbox_that_a_click_started_ends_once_unused() {
    let mut world = World::new();
    world.set("BROWSER", "true");
    world.set("MACP_MCP_IDLE_MS", 500);
    assert_eq!(Host::start(&mut world.command(&["inbox", "--background"])).exit_code(), Some(0));
}

#[test]
#[ignore = "needs dbus, dunst and xvfb"]
fn a_click_does_not_guess_among_approvers() {
    let desktop = Desktop::start();
    let mut gate = desktop.world.gate(&policy(&["alice", "bob"]));
    hold(&mut gate, "for two");
    desktop.click();
    desktop.await_sent("cannot tell which approver you are");
    assert_eq!(desktop.read("browser.links"), "");
}

#[test]
#[ignore = "needs dbus, dunst and xvfb"]
fn with_a_stripped_environment_a_click_asks_the_service_manager_or_says_what_to_run() {
    use std::os::unix::fs::PermissionsExt;

    let desktop = Desktop::start();
    let browser = desktop.world.path("browser");
    for (number, listing) in
        [String::new(), format!("BROWSER=sh {}", browser.display())].iter().enumerate()
    {
        let stand_in = desktop.world.write("bin/systemctl", format!("#!/bin/sh\necho '{listing}'"));
        std::fs::set_permissions(stand_in, std::fs::Permissions::from_mode(0o755)).unwrap();
        let mut gate =
            desktop.stripped_gate(&format!("{}:/bin", desktop.world.path("bin").display()));
        hold(&mut gate, "stripped");
        let id = desktop.world.held();
        desktop.click();
        if number == 0 {
            desktop.await_sent("where your screen is. Run: macp-mcp inbox --as alice");
            desktop.dunstctl(&["close-all"]).success();
        } else {
            assert!(desktop.opened(1).ends_with(&id));
        }
        desktop.world.vote("alice", "reject", &id);
    }
}

#[test]
#[ignore = "needs dbus, dunst and xvfb"]
fn a_daemon_that_starts_late_is_told_of_what_waits() {
    let mut desktop = Desktop::without_dunst();
    let mut gate = desktop.world.gate(&policy(&["alice"]));
    hold(&mut gate, "early");
    gate.await_stderr(WARNING);
    desktop.start_dunst();
    desktop.await_sent("Approval needed: notes/write_note");
}

#[test]
#[ignore = "needs dbus, dunst and xvfb"]
fn a_hung_daemon_holds_nothing_up_and_catches_up_when_it_wakes() {
    let desktop = Desktop::start();
    let dunst = desktop.daemons.last().unwrap().id();
    freeze(dunst);
    let mut gate = desktop.world.gate(&policy(&["alice"]));
    approve_one(&desktop.world, &mut gate, "first");
    gate.await_stderr("does not answer");
    approve_one(&desktop.world, &mut gate, "second");
    signal("CONT", dunst);
    desktop.await_sent("Approval needed");
    desktop.await_displayed(0);

    freeze(dunst);
    hold(&mut gate, "third");
    desktop.world.held();
    gate.close_input();
    assert_eq!(gate.exit_code(), Some(0));
    assert_eq!(gate.stderr().matches(WARNING).count(), 1);
}

#[test]
#[ignore = "needs dbus, dunst and xvfb"]
fn a_permit_or_a_reload_takes_the_notification_down() {
    let desktop = Desktop::start();
    let world = &desktop.world;
    let mut policy = policy(&["alice"]);
    policy["rules"][0]["permit_ms"] = 3_600_000.into();
    let reload = |is_on: bool| {
        world.write(
            "gate.json",
            merged(policy.clone(), json!({"notify_desktop": is_on})).to_string(),
        );
        world.run(&["reload", "--policy", "gate.json"]).success();
    };
    let mut gate = world.gate(&policy);
    hold(&mut gate, "first");
    desktop.await_displayed(1);
    reload(false);
    desktop.await_displayed(0);

    reload(true);
    hold(&mut gate, "second");
    hold(&mut gate, "third");
    desktop.await_sent("2 calls");
    let ids = world.await_held("alice", 3);
    world.run(&["approvals", "approve", &ids[0], "--as", "alice", "--for", "10m"]).success();
    desktop.await_displayed(0);
}

#[test]
#[ignore = "needs dbus, dunst and xvfb"]
fn a_new_tool_is_announced_once_however_many_gates_see_it() {
    let desktop = Desktop::start();
    let policy = merged(pinned_to_nothing(&desktop.world), json!({"notify_desktop": true}));
    for name in ["first", "second"] {
        let tools = json!({"tools": [{"name": "first"}, {"name": name}]});
        desktop.world.write("tools.json", tools.to_string());
        let mut gate = desktop.world.gate(&policy);
        gate.request("tools/list", json!({}));
        let sent = desktop.await_sent(&format!("the tool {name} is new"));
        assert_has(&sent, "Server changed: notes");
        let body = |line: &&str| line.trim_start().starts_with("body:");
        assert_eq!(sent.lines().filter(body).filter(|line| line.contains("first")).count(), 1);
    }
}
