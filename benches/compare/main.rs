//! The release build beside the Python twin, a direct connection and the floor, in one run.
//!
//! `benches/run` installs the twin and runs this. It reads `/proc`, so it needs Linux. Arguments
//! pick parts by name.

mod gateway;
mod held;
mod http;
mod limits;
mod pipe;
mod pressure;
mod relay;
mod remote;
mod scaling;
mod sessions;
#[allow(dead_code, unused_imports, reason = "the tests use the rest")]
#[path = "../../tests/e2e/support/mod.rs"]
mod support;

fn main() {
    let twin =
        std::env::var("MACP_MCP_TWIN").expect("MACP_MCP_TWIN names the Python twin's macp-mcp");
    let wanted: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let parts: [(&str, &dyn Fn()); 18] = [
        ("relay", &|| relay::compare(&twin)),
        ("remote", &remote::compare),
        ("gateway", &gateway::compare),
        ("agents", &gateway::agents),
        ("strangers", &gateway::strangers),
        ("sessions", &|| sessions::compare(&twin)),
        ("history", &scaling::history),
        ("rules", &scaling::rules),
        ("conditions", &limits::conditions),
        ("stored", &limits::stored),
        ("held", &held::held),
        ("crowd", &held::crowd),
        ("finished", &scaling::finished),
        ("soak", &scaling::soak),
        ("idle", &scaling::idle),
        ("memory", &pressure::memory),
        ("disk", &pressure::disk),
        ("earlier", &relay::earlier),
    ];
    for (name, part) in parts {
        if wanted.is_empty() || wanted.iter().any(|word| word == name) {
            println!("\n{name}");
            part();
        }
    }
}

/// Prints how a measured ratio stands to its target.
fn at_most(what: &str, ratio: f64, limit: f64) {
    println!(
        "  => {what}: {ratio:.2} (at most {limit}: {})",
        if ratio <= limit { "met" } else { "NOT MET" }
    );
}

fn at_least(what: &str, ratio: f64, limit: f64) {
    println!(
        "  => {what}: {ratio:.1} (at least {limit}: {})",
        if ratio >= limit { "met" } else { "NOT MET" }
    );
}

fn percentile(samples: &mut [f64], share: f64) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[((samples.len() - 1) as f64 * share).round() as usize]
}

fn median(samples: impl IntoIterator<Item = f64>) -> f64 {
    percentile(&mut samples.into_iter().collect::<Vec<_>>(), 0.5)
}

fn milliseconds<T>(work: impl FnOnce() -> T) -> f64 {
    let start = std::time::Instant::now();
    let _kept_until_timed = work();
    start.elapsed().as_secs_f64() * 1000.0
}

fn resident_mib(pid: u32) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    // A process that has just exited has no such line.
    let line = status.lines().find(|line| line.starts_with("VmRSS:"));
    line.map_or(0.0, |line| {
        line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
    })
}
