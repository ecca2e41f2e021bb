//! What one server contributes to an answer.

use super::list::List;
use crate::model::ServerId;
use crate::wire::json;
use crate::wire::jsonrpc::{self, ErrorCode};

/// Handshakes and acknowledgements are merged as trees, which cost many times their text.
const MAX_TREE_MARKS: usize = 10_000;
const MAX_PAGES: usize = 1000;
const MAX_LIST_BYTES: usize = 64 << 20;

/// The `result` of each page, as JSON text.
pub type Pages = Vec<String>;
/// The pages of each server that answered.
pub type Answers = [(ServerId, Pages)];

pub enum Share {
    /// It was not asked, and has nothing to add.
    Nothing,
    Awaited,
    /// It is late, or not running.
    Absent,
    Given(Pages),
    /// With the error, as JSON text.
    Failed(String),
}

pub enum Paging<'a> {
    /// With the cursor, as JSON text.
    Next(&'a str),
    Done(Share),
}

impl Share {
    pub fn failure(message: &str) -> Self {
        Self::Failed(error_object(message))
    }

    pub fn is_awaited(&self) -> bool {
        matches!(self, Self::Awaited)
    }

    pub fn lacks_method(&self) -> bool {
        let Self::Failed(error) = self else { return false };
        json::get_in(error, &["code"])
            .is_some_and(|code| code.parse() == Ok(ErrorCode::MethodNotFound as i32))
    }
}

/// Adds a server's `reply` to the `pages` that it has given so far.
pub fn add_page<'a>(pages: &mut Pages, method: &str, reply: &'a str) -> Paging<'a> {
    let list = List::from_method(method);
    if list.is_some_and(|list| had_ended(pages, list, reply)) {
        return Paging::Done(Share::Given(std::mem::take(pages)));
    }
    let Some(result) = json::get_in(reply, &["result"]) else {
        let error = json::get_in(reply, &["error"]).map(|error| Share::Failed(error.to_owned()));
        return Paging::Done(error.unwrap_or_else(|| Share::failure("its reply has no result")));
    };
    if pages.len() >= MAX_PAGES || pages.iter().map(String::len).sum::<usize>() > MAX_LIST_BYTES {
        return Paging::Done(Share::failure("its list does not end"));
    }
    if matches!(method, "initialize" | "server/discover") && !fits_tree(result) {
        let why = format!("its handshake has more than {MAX_TREE_MARKS} commas and brackets");
        return Paging::Done(Share::failure(&why));
    }
    pages.push(result.to_owned());
    match list.and_then(|_| json::get_in(result, &["nextCursor"])) {
        None | Some("null") => Paging::Done(Share::Given(std::mem::take(pages))),
        Some(cursor) => Paging::Next(cursor),
    }
}

/// Some servers mean the end by an empty cursor. Given it, they fail or start again.
fn had_ended(pages: &Pages, list: List, reply: &str) -> bool {
    if pages.last().and_then(|page| json::get_in(page, &["nextCursor"])) != Some("\"\"") {
        return false;
    }
    let items = json::get_in(reply, &["result", list.result_key()]);
    pages.iter().any(|page| items.is_none() || json::get_in(page, &[list.result_key()]) == items)
}

pub fn fits_tree(text: &str) -> bool {
    memchr::memchr3_iter(b',', b'[', b'{', text.as_bytes()).nth(MAX_TREE_MARKS).is_none()
}

pub fn error_object(message: &str) -> String {
    jsonrpc::error_object(ErrorCode::Internal, message)
}
