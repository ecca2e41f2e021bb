//! Very large lines, and a slow disk.

use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use crate::sessions::instant_approver;
use crate::support::large::SHAPES;
use crate::support::{Host, Served, World, policy_v1};
use crate::{at_most, median, milliseconds, percentile};

const SYNC_MS: u64 = 100;
const APPROVALS: usize = 40;

pub fn memory() {
    println!("  {:28}{:>8}{:>8}{:>8}", "times the line, in MiB", 6, 30, 64);
    let costs = SHAPES.map(|shape| {
        let costs = [6, 30, 64].map(|mib| shape.cost(mib << 20, 12));
        println!("  {:28}{:8.1}{:8.1}{:8.1}", shape.name, costs[0], costs[1], costs[2]);
        costs
    });
    at_most("the largest", costs.into_iter().flatten().fold(0.0, f64::max), 10.0);
}

pub fn disk() {
    let mut world = World::new();
    let runtime = Served::start(&world, "127.0.0.1:0", &["--dev", "--memory"]);
    world.connect(&runtime.address);
    let _approver = instant_approver(&runtime.address);
    let command = world.gate_command(&policy_v1(json!({})), &["--audit", "audit"]);
    let mut gate = Host::start(&mut world.on_slow_disk(command, SYNC_MS)).initialized();
    let read = |gate: &mut Host| {
        sleep(Duration::from_millis(2));
        milliseconds(|| gate.call("read_note", json!({})))
    };
    let quiet = median((0..200).map(|_| read(&mut gate)));

    let (before, mut busy) = (world.syncs(), Vec::new());
    let all = milliseconds(|| {
        let requests = [(); APPROVALS].map(|()| gate.begin_call("write_note", json!({})));
        while world.writes() < APPROVALS {
            busy.push(read(&mut gate));
        }
        assert!(requests.iter().all(|request| gate.reply(request)["result"]["isError"].is_null()));
    });
    let slowest = percentile(&mut busy, 1.0);
    println!(
        "  {APPROVALS} approvals with syncs of {SYNC_MS} ms: {all:.0} ms, {} syncs",
        world.syncs() - before
    );
    println!(
        "  an ungated call: {quiet:.2} ms before; meanwhile {:.2} ms, at most {slowest:.1}",
        median(busy)
    );
    at_most("the slowest ungated call / a sync", slowest / SYNC_MS as f64, 0.5);
}
