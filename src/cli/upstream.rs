use std::path::PathBuf;

use super::Outcome;
use crate::conformance::notebook::Notebook;

#[derive(clap::Args)]
pub struct Args {
    /// Where to keep the notes and a journal of requests
    #[arg(long)]
    dir: Option<PathBuf>,
    /// The tools to list. Names that start with `read` are read-only
    #[arg(long, value_delimiter = ',', default_value = "read_note,write_note")]
    tools: Vec<String>,
    /// Tools on each page of the list
    #[arg(long, default_value = "100")]
    page_size: std::num::NonZeroUsize,
}

pub fn run(Args { dir, tools, page_size }: Args) -> Outcome {
    Ok(Notebook { dir, tools, page_size }.serve()?)
}
