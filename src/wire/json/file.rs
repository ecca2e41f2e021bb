//! A JSON file as an editor saved it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use serde_json::Value;

use super::strict::parse;

pub const MAX_FILE_BYTES: u64 = 16 << 20;

/// It does not name the file.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("cannot be read: {0}")]
    Unreadable(#[from] io::Error),
    #[error("is larger than {} MiB", MAX_FILE_BYTES >> 20)]
    TooLarge,
    #[error("line {line} is not valid {encoding}: save the file as UTF-8")]
    Encoding { line: usize, encoding: &'static str },
    #[error("is empty")]
    Empty,
    #[error("line {} column {}: {}", .0.cause.line(), .0.cause.column(), .0)]
    Syntax(#[from] SyntaxError),
}

/// It displays without its place, and with a hint where people often make that mistake.
#[derive(Debug, thiserror::Error)]
#[error("not valid JSON: {}{hint}", without_place(.cause))]
pub struct SyntaxError {
    pub offset: usize,
    cause: serde_json::Error,
    hint: &'static str,
}

fn without_place(error: &serde_json::Error) -> String {
    let why = error.to_string();
    why.rsplit_once(" at line ").map_or(&*why, |(why, _)| why).to_owned()
}

pub fn read_file(path: &Path) -> Result<Value, FileError> {
    Ok(parse_file(&read_text(path)?.0)?)
}

/// A file's text, and its bytes.
pub fn read_text(path: &Path) -> Result<(String, Vec<u8>), FileError> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(FileError::TooLarge);
    }
    let (text, encoding, malformed) = encoding_rs::UTF_8.decode(&bytes);
    if malformed {
        let line = text.split('\u{fffd}').next().unwrap_or_default().split('\n').count();
        return Err(FileError::Encoding { line, encoding: encoding.name() });
    }
    match text.trim().is_empty() {
        true => Err(FileError::Empty),
        false => Ok((text.into_owned(), bytes)),
    }
}

pub fn parse_file(text: &str) -> Result<Value, SyntaxError> {
    parse(text).map_err(|cause| {
        let lines_before = text.split_inclusive('\n').take(cause.line().saturating_sub(1));
        let offset = lines_before.map(str::len).sum::<usize>() + cause.column().saturating_sub(1);
        let hint = match text.get(offset..).and_then(|rest| rest.chars().next()) {
            Some('/' | '#') => "; JSON has no comments",
            Some('`') => "; remove the Markdown fence",
            Some('\'' | '“' | '”') => "; JSON takes only straight double quotes",
            _ => "",
        };
        SyntaxError { offset, cause, hint }
    })
}
