use std::path::{Path, PathBuf};

use super::output::say_line;
use super::{Failure, LogFolder, Outcome, time};
use crate::evidence::audit::default_folder;
use crate::macp::Location;
use crate::serve::records::export::{Exported, Logs, export};
use crate::text::{self, counted};

#[derive(clap::Args)]
#[command(mut_arg("path", |it| it.help("A folder of logs on this machine [default: those of the gateway at MACP_RUNTIME_TARGET, or else `audit` in the state folder]")))]
pub struct Args {
    #[command(flatten)]
    folder: LogFolder,
    /// From this time on: a UTC date, RFC 3339, or an age such as 90d
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<i64>,
    /// Up to this time [default: now]
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<i64>,
    /// A new folder to write
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

pub async fn run(Args { folder, since, until, out }: Args) -> Outcome {
    // Any further would not survive as a JSON number.
    let (settings, period) = (super::settings()?, since.unwrap_or(0)..until.unwrap_or(1 << 52));
    if period.is_empty() {
        return Err(Failure::usage("--since must be before --until"));
    }
    let logs = match (&folder.path, &settings.runtime) {
        (None, Location::Remote { .. }) => Logs::AtTheGateway,
        (None, Location::Embedded { .. }) => Logs::Here(default_folder()?, folder.logs()?),
        (Some(path), _) if path.is_dir() => Logs::Here(path.clone(), folder.logs()?),
        (Some(path), _) => {
            Logs::Here(path.parent().unwrap_or(Path::new("")).into(), folder.logs()?)
        }
    };
    let Exported { manifest, receipts, missing } = export(&settings, logs, period, &out).await?;
    let (from, to) =
        (text::timestamp(manifest.since_unix_ms), text::timestamp(manifest.until_unix_ms));
    let (receipts, files) =
        (counted(receipts, "receipt"), counted(manifest.files.len(), "log file"));
    let out = text::shell_word(&out.to_string_lossy());
    say_line(format!(
        "Exported {receipts} and {files}, from {from} to {to}. To check them: macp-mcp audit verify {out}"
    ));
    missing.iter().for_each(|why| tracing::warn!("a receipt is missing: {why}"));
    if missing.is_empty() { Ok(()) } else { Err(Failure::Reported) }
}
