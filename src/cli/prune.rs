use std::path::PathBuf;

use super::output::say_line;
use super::server_args::Data;
use super::{Failure, Outcome};
use crate::serve::records::prune::Plan;
use crate::text::{self, counted};

#[derive(clap::Args)]
pub struct Args {
    /// A UTC date, RFC 3339, or an age such as 400d
    #[arg(long, value_name = "TIME", value_parser = super::time)]
    before: i64,
    #[command(flatten)]
    data: Data,
    /// The folder of audit logs [default: `audit` in the data folder]
    #[arg(long, value_name = "DIR")]
    audit: Option<PathBuf>,
    /// Only say what would be removed
    #[arg(long)]
    dry_run: bool,
}

pub fn run(Args { before, data, audit, dry_run }: Args) -> Outcome {
    let folder = data.own_folder()?;
    if let Some(missing) = [&folder.0].into_iter().chain(&audit).find(|it| !it.is_dir()) {
        return Err(Failure::usage(format!("{} is not a folder", missing.display())));
    }
    let when = text::timestamp(before);
    if before > crate::os::clock::wall_ms() {
        return Err(Failure::usage(format!("--before {when} is in the future")));
    }
    let alone = crate::os::lock_file(&folder.0.join("prune.lock"))?;
    alone.lock()?;
    let plan = Plan::new(&folder, &audit.unwrap_or_else(|| folder.0.join("audit")), before)?;
    if !dry_run {
        plan.carry_out()?;
    }
    let (logs, sessions) =
        (counted(plan.logs.files.len(), "audit log file"), counted(plan.sessions.len(), "session"));
    let (verb, days) =
        (if dry_run { "Would remove" } else { "Removed" }, counted(plan.access_logs.len(), "day"));
    say_line(format!(
        "{verb} {logs}, {sessions} and {days} of the access log, all from before {when}."
    ));
    plan.logs
        .faults
        .iter()
        .for_each(|fault| tracing::warn!("kept a log whose chain is broken: {fault}"));
    if plan.logs.faults.is_empty() { Ok(()) } else { Err(Failure::Reported) }
}
