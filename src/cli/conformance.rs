use std::ffi::OsString;
use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::time::Duration;

use super::output::{say, say_json, say_line};
use super::{Failure, Outcome};
use crate::conformance::suite::{self, Implementation, Report, Tier, Verdict};
use crate::{os, text};

#[derive(clap::Args)]
#[command(
    after_help = "Exit status: 1 if a contract case fails, 2 if the suite cannot run. The extended tier never changes it."
)]
pub struct Args {
    /// Print a JSON object
    #[arg(long)]
    json: bool,
    /// Also write a JUnit report
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Run only the cases whose whole name matches, such as 'gate/quorum/*'
    #[arg(long, value_name = "GLOB", default_value = "*", hide_default_value = true)]
    filter: String,
    /// How long a start-up or a case may take
    #[arg(long, value_name = "SECONDS", default_value_t = 30, value_parser = clap::value_parser!(u64).range(1..=3600))]
    timeout: u64,
    /// What starts the implementation's server. The suite adds `gate ...` to start its gate
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub async fn run(args: Args) -> Outcome {
    let report = judge(&args).await?;
    match args.json {
        true => say_json(&report)?,
        false => explain(&report),
    }
    if let Some(path) = &args.junit {
        std::fs::write(path, report.junit())
            .map_err(|error| Failure::Usage(format!("cannot write {}: {error}", path.display())))?;
    }
    if report.contract.failed == 0 { Ok(()) } else { Err(Failure::Reported) }
}

async fn judge(args: &Args) -> Result<Report, Failure> {
    let interrupted = os::termination().map_err(Failure::usage)?;
    let implementation = Implementation::find(&args.command).map_err(Failure::usage)?;
    let limit = Duration::from_secs(args.timeout);
    let is_watched = std::io::stderr().is_terminal();
    let progress = |done: usize, total: usize| {
        let line = format!("{done} of {total} cases");
        let blank = " ".repeat(line.len());
        if is_watched {
            let _ = write!(std::io::stderr(), "{}\r", if done < total { line } else { blank });
        }
    };
    tokio::select! {
        report = suite::run(&implementation, &args.filter, limit, progress) => report.map_err(Failure::usage),
        () = interrupted => Err(Failure::usage("interrupted")),
    }
}

fn explain(report: &Report) {
    for (tier, label) in [(Tier::Extended, "differs"), (Tier::Contract, "FAILED")] {
        for Verdict { name, failure, .. } in report.cases.iter().filter(|case| case.tier == tier) {
            let Some(failure) = failure else { continue };
            let rows = failure.rows().map(|(label, row)| (label, text::shorten(row, 400).into()));
            say_line(format!("{label} {name}"));
            say(text::details(rows) + "\n");
        }
    }
    let (contract, extended) = (&report.contract, &report.extended);
    say(format!("Contract: {} passed, {} failed", contract.passed, contract.failed));
    say(format!(
        "Extended: {} passed, {} differ (not required of a twin)",
        extended.passed, extended.failed
    ));
}
