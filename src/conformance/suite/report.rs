//! What the suite found.

use std::time::Duration;

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};
use serde::Serialize;

use super::cases::{Case, Tier};
use super::mismatch::Mismatch;

#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub contract: Count,
    pub extended: Count,
    pub cases: Vec<Verdict>,
}

#[derive(Serialize)]
pub struct Count {
    pub passed: usize,
    pub failed: usize,
}

#[derive(Serialize)]
pub struct Verdict {
    pub name: String,
    pub tier: Tier,
    passed: bool,
    duration_ms: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Mismatch>,
}

impl Verdict {
    pub(super) fn new(case: &Case, failure: Option<Mismatch>, took: Duration) -> Self {
        Self {
            name: case.name.clone(),
            tier: case.tier,
            passed: failure.is_none(),
            duration_ms: took.as_millis() as u64,
            failure,
        }
    }

    /// An extended case that differs is marked skipped, so that it fails no twin's build.
    fn junit(&self) -> TestCase {
        let mut status = match (&self.failure, self.tier) {
            (None, _) => TestCaseStatus::success(),
            (Some(_), Tier::Contract) => TestCaseStatus::non_success(NonSuccessKind::Failure),
            (Some(_), Tier::Extended) => TestCaseStatus::skipped(),
        };
        if let Some(failure) = &self.failure {
            let rows: Vec<_> =
                failure.rows().map(|(label, row)| format!("{label}: {row}")).collect();
            status.set_description(rows.join("\n"));
        }
        let mut case = TestCase::new(self.name.as_str(), status);
        case.set_time(Duration::from_millis(self.duration_ms));
        case
    }
}

impl Report {
    pub fn new(cases: Vec<Verdict>) -> Self {
        let count = |tier| {
            let with = |passed| {
                cases.iter().filter(|case| case.tier == tier && case.passed == passed).count()
            };
            Count { passed: with(true), failed: with(false) }
        };
        Self { contract: count(Tier::Contract), extended: count(Tier::Extended), cases }
    }

    pub fn junit(&self) -> String {
        let mut report = quick_junit::Report::new("macp-mcp conformance");
        for (name, tier) in [("contract", Tier::Contract), ("extended", Tier::Extended)] {
            let mut suite = TestSuite::new(name);
            let cases = self.cases.iter().filter(|case| case.tier == tier);
            suite.add_test_cases(cases.map(Verdict::junit));
            report.add_test_suite(suite);
        }
        report.to_string().expect("it is written to memory")
    }
}
