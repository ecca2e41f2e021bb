//! Calls that no rule holds.

use serde_json::json;

use crate::pipe::{Pipe, call};
use crate::support::{BIN, World, closed_port, policy_v1, policy_v2};
use crate::{at_least, at_most, median, percentile, resident_mib};

pub fn compare(twin: &str) {
    let mut world = World::new();
    world.connect(closed_port());
    world.write("v1.json", policy_v1(json!({})).to_string());
    world
        .write("v2.json", policy_v2(json!([{"tool": "read_note", "effect": "allow"}])).to_string());
    let gate = |program, policy| {
        world.program(program, &["gate", "--policy", policy, "--upstream", BIN, "upstream"])
    };
    let names = ["direct", "floor", "ours", "ours, v2 and audit", "Python twin"];
    let commands = [
        world.command(&["upstream"]),
        world.program("sh", &["-c", r#"cat | "$0" upstream | cat"#, BIN]),
        gate(BIN, "v1.json"),
        gate(BIN, "v2.json"),
        gate(twin, "v1.json"),
    ];
    let mut pipes = commands.map(|mut command| Pipe::open(&mut command));
    let small = call("read_note", json!({"path": "/srv/notes/today.md", "lines": 20}));
    let large = call("read_note", json!({"script": {"bytes": 5 << 20}}));
    pipes.iter_mut().for_each(|pipe| (0..100).for_each(|_| _ = pipe.time(&small)));
    let [_, _, ours_mib, audited_mib, twin_mib] =
        pipes.each_ref().map(|pipe| resident_mib(pipe.pid()));

    let mut samples: [[Vec<f64>; 3]; 5] = Default::default();
    for _ in 0..100 {
        for (pipe, [latency, ..]) in pipes.iter_mut().zip(&mut samples) {
            latency.extend((0..50).map(|_| pipe.time(&small)));
        }
    }
    for round in 0..25 {
        for (pipe, [_, big, rate]) in pipes.iter_mut().zip(&mut samples) {
            big.push(pipe.time(&large));
            rate.extend((round % 5 == 0).then(|| pipe.throughput(&small, 2000)));
        }
    }

    println!("  {:20}{:>10}{:>10}{:>10}{:>12}", "", "p50 ms", "p99 ms", "5 MiB ms", "calls/s");
    let figures = samples.map(|[mut latency, big, rate]| {
        [percentile(&mut latency, 0.5), percentile(&mut latency, 0.99), median(big), median(rate)]
    });
    for (name, [p50, p99, big, rate]) in names.iter().zip(figures) {
        println!("  {name:20}{p50:10.4}{p99:10.4}{big:10.1}{rate:12.0}");
    }
    let [_, floor, ours, audited, twins] = figures.map(|figure| figure[0] - figures[0][0]);
    at_least("added latency, twin / ours", twins / ours, 20.0);
    at_most("added latency, ours / floor", ours / floor, 1.5);
    at_most("added latency, ours with v2 and audit / floor", audited / floor, 2.0);
    at_most("5 MiB result, ours / floor", figures[2][2] / figures[1][2], 2.0);
    println!(
        "  idle memory in MiB: ours {ours_mib:.1}, with v2 and audit {audited_mib:.1}, twin {twin_mib:.1}"
    );
    at_least("idle memory, twin / ours", twin_mib / ours_mib, 6.0);
}

/// Beside the build that `MACP_MCP_EARLIER` names.
pub fn earlier() {
    let Ok(earlier) = std::env::var("MACP_MCP_EARLIER") else {
        return println!("  not run: MACP_MCP_EARLIER names no earlier build");
    };
    let mut world = World::new();
    world.connect(closed_port());
    let small = call("read_note", json!({"path": "/srv/notes/today.md", "lines": 20}));
    let audited = policy_v2(json!([{"tool": "read_note", "effect": "allow"}]));
    for (name, policy) in [("version 1", policy_v1(json!({}))), ("version 2 and audit", audited)] {
        world.write("gate.json", policy.to_string());
        let gate = |program| {
            world
                .program(program, &["gate", "--policy", "gate.json", "--upstream", BIN, "upstream"])
        };
        let (mut latencies, mut memories): ([Vec<f64>; 3], [Vec<f64>; 3]) = Default::default();
        // New processes each time, since where the system puts one changes its speed.
        for _ in 0..20 {
            let mut pipes = [world.command(&["upstream"]), gate(&earlier), gate(BIN)]
                .map(|mut command| Pipe::open(&mut command));
            for _ in 0..20 {
                for (pipe, samples) in pipes.iter_mut().zip(&mut latencies) {
                    samples.extend((0..50).map(|_| pipe.time(&small)));
                }
            }
            pipes
                .iter()
                .zip(&mut memories)
                .for_each(|(pipe, samples)| samples.push(resident_mib(pipe.pid())));
        }
        let ([direct, before, now], [_, mib_before, mib_now]) =
            (latencies.map(median), memories.map(median));
        println!(
            "  {name}: p50 {before:.4} ms before and {now:.4} now, direct {direct:.4}; {mib_before:.1} MiB before and {mib_now:.1} now"
        );
        at_most("added latency, now / before", (now - direct) / (before - direct), 1.1);
        at_most("idle memory, now / before", mib_now / mib_before, 1.1);
    }
}
