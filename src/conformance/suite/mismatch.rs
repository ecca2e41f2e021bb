//! How what a step saw differs from what its case expects.

use std::fmt::Display;
use std::time::Duration;

use serde::Serialize;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Mismatch {
    step: String,
    /// A path into what the step saw.
    at: String,
    expected: String,
    actual: String,
    /// The last line that the implementation wrote there.
    stderr: String,
}

pub fn silence(limit: Duration) -> String {
    format!("nothing within {} s", limit.as_secs())
}

impl Mismatch {
    pub fn new(expected: impl Display, actual: impl Display) -> Self {
        Self { expected: expected.to_string(), actual: actual.to_string(), ..Self::default() }
    }

    pub fn malformed(why: impl Display) -> Self {
        Self::new("a well-formed case", why)
    }

    pub fn under(self, key: impl Display) -> Self {
        Self { at: format!("/{key}{}", self.at), ..self }
    }

    pub(super) fn during(self, step: impl Display, stderr: &str) -> Self {
        let stderr = stderr.lines().last().unwrap_or_default().to_owned();
        Self { step: step.to_string(), stderr, ..self }
    }

    pub fn rows(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let Self { step, at, expected, actual, stderr } = self;
        let labels = ["step", "at", "expected", "actual", "stderr"];
        labels.into_iter().zip([step, at, expected, actual, stderr].map(String::as_str))
    }
}
