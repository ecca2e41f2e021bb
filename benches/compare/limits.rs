//! The most that a condition can cost, and what large approved calls leave behind.

use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use crate::pipe::{Pipe, call};
use crate::sessions::instant_approver;
use crate::support::{Ran, Served, World, policy_v1, policy_v2};
use crate::{at_most, median, milliseconds, resident_mib};

pub fn conditions() {
    let world = World::new();
    let addresses = |count| (0..count).map(|n| format!("user{n}@example.com")).collect::<Vec<_>>();
    let address = r"args.to.all(t, t.matches('^[\\w.+-]{1,64}@example\\.com$'))";
    let noise: String =
        (0..100_000_u32).map(|n| format!("{:b}", n.wrapping_mul(2_654_435_761) >> 20)).collect();
    let cases = [
        ("500 addresses", address, json!(addresses(500))),
        ("100,000 addresses", address, json!(addresses(100_000))),
        ("nested loops", "args.to.all(a, args.to.all(b, a + b >= 0))", json!(vec![1; 5000])),
        (
            "strings that are built",
            "args.to.all(a, args.to.all(b, (a + b).lowerAscii() != ''))",
            json!(addresses(5000)),
        ),
        (
            "lists that are built",
            "args.to.all(a, size(args.to.map(b, [a, b])) > 0)",
            json!(vec![1; 5000]),
        ),
        (
            "keys",
            "args.to.all(a, args.to.all(b, !has(b.x)))",
            json!(vec![json!({"a": 1, "b": 2}); 5000]),
        ),
        ("a pattern with many states", "!args.to.matches('1[01]{200}x')", json!(noise)),
        ("patterns from the call", "args.to.all(t, !'x'.matches(t))", json!(addresses(5000))),
        (
            "paths on the disk",
            "args.to.all(t, inside(t, '/usr'))",
            json!(vec!["/usr/lib/a/b"; 5000]),
        ),
    ];
    let mut most: f64 = 0.0;
    for (name, when, to) in cases {
        let rules = json!([{"tool": "t", "when": when, "effect": "deny"}, {"tool": "floor", "when": "has(args.to)", "effect": "deny"}]);
        let mut gate = Pipe::open(&mut world.gate_command(&policy_v2(rules), &["--no-audit"]));
        let mut time = |tool| {
            let request = call(tool, json!({"to": to}));
            median((0..7).map(|_| gate.time_refusal(&request)))
        };
        let cost = time("t") - time("floor");
        println!("  {name}: {cost:.1} ms");
        most = most.max(cost);
    }
    at_most("ms for the dearest condition", most, 50.0);
}

pub fn stored() {
    const BYTES: usize = 500_000;
    let world = World::new();
    for total in [80, 160] {
        let runtime = Served::start(&world, "127.0.0.1:0", &["--dev", "--data", "home/runtime"]);
        let approver = instant_approver(&runtime.address);
        let mut command = world.gate_command(&policy_v1(json!({})), &[]);
        let mut gate = Pipe::open(
            command.env("MACP_RUNTIME_TARGET", &runtime.address).env("MACP_ALLOW_INSECURE", "1"),
        );
        (0..80)
            .for_each(|_| _ = gate.time(&call("write_note", json!({"text": "z".repeat(BYTES)}))));
        sleep(Duration::from_secs(4));
        let running = resident_mib(runtime.pid());
        drop((gate, approver, runtime));
        let start = milliseconds(|| world.waiting("alice"));
        let restarted = resident_mib(world.runtime_pid().unwrap());
        world.run(&["runtime", "stop"]).success();
        let used = Ran::of(&mut world.program("du", &["-sb", "home/runtime"])).success();
        let used: f64 = used.split('\t').next().unwrap().parse().unwrap();
        println!(
            "  {} MB approved: runtime {running:.0} MiB; start and list {start:.0} ms, then {restarted:.0} MiB",
            total * BYTES / 1_000_000
        );
        at_most("disk, in times the arguments", used / (total * BYTES) as f64, 6.0);
    }
}
