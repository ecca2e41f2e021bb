//! Very many calls that wait at once.

use std::collections::HashSet;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use serde_json::json;

use crate::pipe::{Pipe, call};
use crate::support::{Grpc, Served, World, policy_v1};
use crate::{at_most, median, milliseconds, resident_mib};

const IN_MEMORY: &[&str] = &["--dev", "--memory"];

struct Cost {
    ms_each: f64,
    gate_kib: f64,
    runtime_kib: f64,
}

pub fn held() {
    let runs = [(); 3].map(|()| [1000, 10_000].map(|count| hold_and_run(count, IN_MEMORY)));
    let of_many = |figure: fn(&Cost) -> f64| median(runs.iter().map(|[_, many]| figure(many)));
    at_most("the gate's KiB for each of 10,000", of_many(|it| it.gate_kib), 50.0);
    at_most("the runtime's KiB for each of 10,000", of_many(|it| it.runtime_kib), 25.0);
    let few_ms = median(runs.iter().map(|[few, _]| few.ms_each));
    at_most("time for each, of 10,000 / of 1,000", of_many(|it| it.ms_each) / few_ms, 1.1);
    println!("  with the sessions on disk:");
    at_most("the runtime's KiB for each", hold_and_run(10_000, &["--dev"]).runtime_kib, 25.0);
}

pub fn crowd() {
    let [many, crowd] = [10_000, 100_000].map(|count| hold_and_run(count, IN_MEMORY));
    at_most("time for each, of 100,000 / of 10,000", crowd.ms_each / many.ms_each, 1.1);
}

fn hold_and_run(count: usize, runtime_options: &[&str]) -> Cost {
    let mut world = World::new();
    let runtime = Served::start(&world, "127.0.0.1:0", runtime_options);
    world.connect(&runtime.address);
    let (policy, limit) = (policy_v1(json!({"ttl_ms": 3_600_000})), count.to_string());
    let (said, stderr) = std::io::pipe().unwrap();
    let mut gate = Pipe::open_with(
        &mut world.gate_command(&policy, &["--max-held", &limit]),
        Stdio::from(stderr),
    );
    let mut grpc = Grpc::connect(&runtime.address);
    let memory = || [gate.pid(), runtime.pid()];
    let (processes, before) = (memory(), memory().map(resident_mib));

    // Listing the sessions would cost more than holding them.
    let all_held = std::thread::spawn(move || {
        let mut lines = BufReader::new(said).lines().map_while(Result::ok);
        lines.by_ref().filter(|line| line.contains("holding")).nth(count - 1).unwrap();
        std::thread::spawn(|| lines.count());
    });
    let hold = milliseconds(|| {
        (0..count).for_each(|n| gate.send(&call("write_note", json!({"text": n.to_string()}))));
        all_held.join().unwrap();
    });
    // Each call's stream opens after that line.
    sleep(Duration::from_secs(3 + count as u64 / 10_000));
    let [gate_kib, runtime_kib] =
        [0, 1].map(|it| (resident_mib(processes[it]) - before[it]) * 1024.0 / count as f64);
    let run = milliseconds(|| {
        std::thread::scope(|scope| {
            scope.spawn(|| grpc.approve_all("alice"));
            (0..count).for_each(|_| gate.receive());
        })
    });

    let notes = std::fs::read_to_string(world.path("notes.txt")).unwrap();
    assert_eq!(notes.lines().count(), count);
    assert_eq!(notes.lines().collect::<HashSet<_>>().len(), count);
    println!(
        "  {count} calls: held in {hold:.0} ms, approved and run once each in {run:.0} ms; KiB each: gate {gate_kib:.1}, runtime {runtime_kib:.1}"
    );
    Cost { ms_each: (hold + run) / count as f64, gate_kib, runtime_kib }
}
