//! Our own cost at a usual size and at ten times that.

use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use crate::pipe::{Pipe, call};
use crate::sessions::instant_approver;
use crate::support::{BIN, Served, World, merged, policy_v1, policy_v2};
use crate::{at_most, median, milliseconds, resident_mib};

fn in_memory() -> (World, Served) {
    let mut world = World::new();
    let runtime = Served::start(&world, "127.0.0.1:0", &["--dev", "--memory"]);
    world.connect(&runtime.address);
    (world, runtime)
}

pub fn history() {
    let (world, _runtime) = in_memory();
    let mut server = Pipe::open(&mut world.command(&[]));
    for messages in [100, 1000] {
        let id = server.structured(&call("start_session", json!({"intent": "i", "participants": []})))["session_id"].take();
        for n in 0..messages {
            server.time(&call(
                "propose",
                json!({"session_id": id, "proposal_id": n.to_string(), "option": "o"}),
            ));
        }
        let read = call("get_session", json!({"session_id": id}));
        println!(
            "  {messages} messages: get_session {:.2} ms",
            median((0..21).map(|_| server.time(&read)))
        );
    }
}

pub fn rules() {
    let world = World::new();
    let mut latencies = Vec::new();
    for count in [1, 100, 1000] {
        let rules = (1..=count).map(
            |n| json!({"tool": format!("tool_{n}_*"), "when": "args.n < 5", "effect": "allow"}),
        );
        world.write("gate.json", policy_v2(rules.collect()).to_string());
        let mut gate = None;
        let command =
            ["gate", "--no-audit", "--policy", "gate.json", "--upstream", BIN, "upstream"];
        let start = milliseconds(|| gate = Some(Pipe::open(&mut world.command(&command))));
        let (mut gate, last) = (gate.unwrap(), call(&format!("tool_{count}_x"), json!({"n": 1})));
        latencies.push(median((0..5000).map(|_| gate.time(&last))) * 1000.0);
        println!(
            "  {count} rules with conditions: start {start:.0} ms, a call of the last {:.0} µs",
            latencies[latencies.len() - 1]
        );
    }
    at_most("µs that 1,000 rules add to one", latencies[2] - latencies[0], 100.0);
}

pub fn finished() {
    let world = World::new();
    let mut made = 0;
    for count in [1000, 10_000] {
        {
            let runtime =
                Served::start(&world, "127.0.0.1:0", &["--dev", "--data", "home/runtime"]);
            let _approver = instant_approver(&runtime.address);
            let mut command = world.gate_command(&policy_v1(json!({})), &[]);
            let mut gate = Pipe::open(
                command
                    .env("MACP_RUNTIME_TARGET", &runtime.address)
                    .env("MACP_ALLOW_INSECURE", "1"),
            );
            (made..count)
                .step_by(20)
                .for_each(|_| _ = gate.throughput(&call("write_note", json!({"text": "hi"})), 20));
            made = count;
            // Long enough for the runtime's next sweep.
            sleep(Duration::from_secs(11));
        }
        let list = || milliseconds(|| world.waiting("alice"));
        let start = median((0..5).map(|_| {
            world.run(&["runtime", "stop"]).success();
            list()
        }));
        let (warm, memory) =
            (median((0..11).map(|_| list())), resident_mib(world.runtime_pid().unwrap()));
        println!(
            "  {count} finished sessions: start and list {start:.0} ms, approvals list {warm:.1} ms, runtime {memory:.1} MiB"
        );
        world.run(&["runtime", "stop"]).success();
    }
}

pub fn soak() {
    let world = World::new();
    world.write("gate.json", merged(policy_v2(json!([])), json!({"default": "allow"})).to_string());
    let mut gate = Pipe::open(&mut world.command(&[
        "gate",
        "--policy",
        "gate.json",
        "--upstream",
        BIN,
        "upstream",
    ]));
    for tenth in 1..=10 {
        let rate =
            median((0..200).map(|_| gate.throughput(&call("read_note", json!({"n": 1})), 500)));
        println!(
            "  after {:>7} audited calls: {:.1} MiB, {rate:.0} calls/s",
            tenth * 100_000,
            resident_mib(gate.pid())
        );
    }
    drop(gate);
    let mut peak_mib: f64 = 0.0;
    let elapsed = milliseconds(|| {
        let mut verify = world
            .command(&["audit", "verify"])
            .stdout(std::process::Stdio::null())
            .spawn()
            .unwrap();
        while verify.try_wait().unwrap().is_none() {
            peak_mib = peak_mib.max(resident_mib(verify.id()));
            sleep(Duration::from_millis(50));
        }
        assert!(verify.wait().unwrap().success());
    });
    at_most(
        "audit verify, seconds for each million of the 2,000,000 records",
        elapsed / 2000.0,
        10.0,
    );
    at_most("audit verify, MiB", peak_mib, 50.0);
}

pub fn idle() {
    let world = World::new();
    let mut gate = Pipe::open(
        &mut world.gate_command(&merged(policy_v2(json!([])), json!({"default": "allow"})), &[]),
    );
    gate.time(&call("read_note", json!({})));
    let nanoseconds = || -> u64 {
        let threads = std::fs::read_dir(format!("/proc/{}/task", gate.pid())).unwrap();
        let statistics = threads.map(|thread| {
            std::fs::read_to_string(thread.unwrap().path().join("schedstat")).unwrap()
        });
        statistics.map(|line| line.split(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    };
    // The thread that synced the log exits after ten seconds.
    sleep(Duration::from_secs(12));
    let before = nanoseconds();
    sleep(Duration::from_secs(10));
    println!("  CPU time in 10 idle seconds: {} ns", nanoseconds() - before);
}
