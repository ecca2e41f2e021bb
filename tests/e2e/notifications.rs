//! The webhook, against a loopback receiver.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{self, Receiver};

use serde_json::{Value, json};

use crate::support::*;

/// Answers each post with the next status, and gives its body. The URL goes into `HOOK`.
pub fn receiver(world: &mut World, statuses: &'static [u16]) -> Receiver<Value> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    world.set("HOOK", format!("http://{}/s3cret", listener.local_addr().unwrap()));
    let (sender, bodies) = mpsc::channel();
    std::thread::spawn(move || {
        for (status, stream) in statuses.iter().zip(listener.incoming()) {
            let mut stream = BufReader::new(stream.unwrap());
            let headers: Vec<_> = stream
                .by_ref()
                .lines()
                .map(Result::unwrap)
                .take_while(|line| !line.is_empty())
                .collect();
            let length = headers.iter().find_map(|line| {
                line.to_lowercase().strip_prefix("content-length: ")?.parse().ok()
            });
            let mut body = vec![0; length.unwrap()];
            stream.read_exact(&mut body).unwrap();
            write!(
                stream.get_mut(),
                "HTTP/1.1 {status} X\r\nretry-after: 2\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"
            )
            .unwrap();
            let _ = sender.send(serde_json::from_slice(&body).unwrap());
        }
    });
    bodies
}

#[test]
fn it_hears_of_held_and_decided_calls_without_their_arguments() {
    let mut world = World::new();
    let bodies = receiver(&mut world, &[503, 200, 200]);
    let mut gate =
        world.gate_with(&policy_v1(json!({"tool": "write*"})), &["--notify-env", "HOOK"]);
    assert_eq!(text(&gate.call("probe", json!({"script": {"env": "HOOK"}}))), "(unset)");
    gate.begin_call("write<!channel>", json!({"text": "private"}));
    let id = world.held();
    world.run(&["approvals", "reject", &id, "--as", "alice", "--reason", "private"]).success();

    let [failed, held, decided] = [(); 3].map(|()| bodies.recv_timeout(PATIENCE).unwrap());
    assert_eq!(failed, held);
    for part in [
        "notes/write&lt;!channel&gt;",
        "1 of alice",
        ", by 20",
        &format!("macp-mcp approvals show {id}"),
    ] {
        assert_has(held["text"].as_str().unwrap(), part);
    }
    assert_has(decided["text"].as_str().unwrap(), "rejected. alice rejected.");
    assert!(!format!("{held}{decided}").contains("private"));
}

#[test]
fn a_failing_or_silent_receiver_changes_no_decision_and_its_url_stays_secret() {
    let mut world = World::new();
    let bodies = receiver(&mut world, &[500, 500, 500, 500, 404, 200]);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    world.set("SILENT", format!("http://{}/", silent.local_addr().unwrap()));
    let approve_through = |variable| {
        let mut gate = world.gate_with(&policy_v1(json!({})), &["--notify-env", variable]);
        let request = gate.begin_call("write_note", json!({}));
        world.vote("alice", "approve", &world.held());
        assert_eq!(gate.reply(&request)["result"]["_meta"][COMMITMENT]["outcome"], "approve");
        gate
    };
    approve_through("SILENT");
    let gate = approve_through("HOOK");
    gate.await_stderr("not delivered: HTTP 404");
    let events: Vec<_> =
        (0..5).map(|_| bodies.recv_timeout(PATIENCE).unwrap()["macp"]["event"].clone()).collect();
    assert_eq!(events, ["held", "held", "held", "held", "decided"]);
    assert!(!gate.stderr().contains("s3cret"));
}

#[test]
fn it_is_not_asked_again_before_the_time_that_it_names() {
    let mut world = World::new();
    let bodies = receiver(&mut world, &[429, 200]);
    let mut gate = world.gate_with(&policy_v1(json!({"tool": "*"})), &["--notify-env", "HOOK"]);
    let start = std::time::Instant::now();
    gate.begin_call("https://pay.example", json!({}));
    let posts = [(); 2].map(|()| bodies.recv_timeout(PATIENCE).unwrap());
    assert!(start.elapsed().as_secs() >= 2);
    assert_has(posts[1]["text"].as_str().unwrap(), "notes/https[:]//pay[.]example");
}

#[test]
fn it_hears_of_a_new_tool_once_however_many_gates_see_it() {
    let mut world = World::new();
    let bodies = receiver(&mut world, &[200, 200]);
    let policy = pinned_to_nothing(&world);
    for name in ["<!channel>", "later"] {
        world.write(
            "tools.json",
            json!({"tools": [{"name": "<!channel>"}, {"name": name}]}).to_string(),
        );
        let mut gate = world.gate_with(&policy, &["--notify-env", "HOOK"]);
        gate.request("tools/list", json!({}));
        gate.await_stderr(r#"the tool "<!channel>" is new"#);
        let body = bodies.recv_timeout(PATIENCE).unwrap();
        let (changes, command) =
            (json!([{"change": "new", "tool": name}]), "macp-mcp init --update");
        assert_eq!(
            body["macp"],
            json!({"event": "drifted", "server": "notes", "changes": changes, "command": command})
        );
        assert!(!body["text"].as_str().unwrap().contains('<'));
    }
}
