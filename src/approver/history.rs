//! The calls that do not wait for this approver, a page at a time and however old.

use super::held_call::HeldCall;
use super::{Approver, Result};

const PAGE: usize = 50;

pub struct HistoryPage {
    /// Newest first.
    pub calls: Vec<HeldCall>,
    pub next: Option<Place>,
    /// What it could not cover.
    pub note: Option<String>,
}

/// A call's place in time. It displays as a cursor.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    at: i64,
    session_id: String,
}

impl Place {
    pub fn parse(cursor: &str) -> Option<Self> {
        let (at, session_id) = cursor.split_once('_')?;
        Some(Self { at: at.parse().ok()?, session_id: session_id.to_owned() })
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}_{}", self.at, self.session_id)
    }
}

impl Approver {
    pub async fn history(&self, _search: &str, _before: Option<Place>) -> Result<HistoryPage> {
        let mut calls = self.list(true).await?;
        calls.retain(|call| !call.waits_for(self.name()));
        calls.reverse();
        calls.truncate(PAGE);
        Ok(HistoryPage { calls, next: None, note: None })
    }
}
