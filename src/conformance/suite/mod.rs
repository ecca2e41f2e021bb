//! Runs the cases in `contract/conformance/` against any implementation, as a black box.
//! `docs/conformance.md` describes their language.

mod cases;
mod mismatch;
mod pattern;
mod report;
mod steps;
mod subject;
mod variables;
mod witness;

use std::cell::Cell;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::timeout;
use wildmatch::WildMatch;

pub use self::cases::Tier;
use self::cases::{Case, Suite};
use self::mismatch::{Mismatch, silence};
pub use self::report::{Report, Verdict};
pub use self::subject::Implementation;
use self::subject::Subject;

/// Why the suite cannot run. It says nothing about the implementation.
#[derive(Debug, thiserror::Error)]
pub enum SuiteError {
    #[error("name a command after --")]
    NoCommand,
    #[error("cannot run {}: no such program", .0.display())]
    NoProgram(std::ffi::OsString),
    #[error("no case matches {filter:?}; names look like {example}")]
    NoMatch { filter: String, example: String },
    #[error("cannot run {0}: {1}")]
    CannotStart(String, Box<dyn std::error::Error>),
    #[error(transparent)]
    Case(#[from] variables::CaseError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// Cases of one tier with equal processes share one, in turn. Different processes run side by side.
pub async fn run(
    implementation: &Implementation,
    filter: &str,
    limit: Duration,
    progress: impl Fn(usize, usize),
) -> Result<Report, SuiteError> {
    let suite = Suite::load(&implementation.suite_program)?;
    let glob = WildMatch::new(filter);
    let chosen: Vec<_> = suite.cases.iter().filter(|case| glob.matches(&case.name)).collect();
    if chosen.is_empty() {
        return Err(SuiteError::NoMatch {
            filter: filter.to_owned(),
            example: suite.cases[0].name.clone(),
        });
    }
    let mut groups: Vec<Vec<&Case>> = Vec::new();
    for &case in &chosen {
        let fits = |first: &Case| first.tier == case.tier && first.process == case.process;
        match groups.iter_mut().find(|group| fits(group[0])) {
            Some(group) => group.push(case),
            None => groups.push(vec![case]),
        }
    }
    // The long ones first. Most of the rest only start and exit.
    groups.sort_by_key(|group| {
        std::cmp::Reverse(group.iter().map(|case| case.steps.len()).sum::<usize>())
    });

    let done = Cell::new(0);
    let count = || progress(done.replace(done.get() + 1) + 1, chosen.len());
    progress(0, chosen.len());
    let runner = Runner { implementation, suite: &suite, limit };
    let width = std::thread::available_parallelism().map_or(1, usize::from).min(12) + 2;
    let running = stream::iter(&groups).map(|group| runner.run_group(group, &count));
    let mut verdicts: Vec<Verdict> = running.buffer_unordered(width).try_concat().await?;
    verdicts.sort_by_key(|verdict| chosen.iter().position(|case| case.name == verdict.name));
    Ok(Report::new(verdicts))
}

struct Runner<'a> {
    implementation: &'a Implementation,
    suite: &'a Suite,
    limit: Duration,
}

impl Runner<'_> {
    async fn run_group(
        &self,
        group: &[&Case],
        count: &impl Fn(),
    ) -> Result<Vec<Verdict>, SuiteError> {
        let mut verdicts = Vec::new();
        // A process that would not start is not tried again for each case.
        let mut shared: Option<Result<Subject, Mismatch>> = None;
        for case in group {
            let began = Instant::now();
            let started = match shared.take() {
                Some(started) => started,
                None => self.start(case).await?,
            };
            let failure = match started {
                Ok(mut subject) => {
                    let failure = steps::run(case, &mut subject, self.limit).await.err();
                    shared = subject.is_reusable.then_some(Ok(subject));
                    failure
                }
                Err(failure) => {
                    shared = Some(Err(failure.clone()));
                    Some(failure)
                }
            };
            verdicts.push(Verdict::new(case, failure, began.elapsed()));
            count();
        }
        if let Some(Ok(subject)) = shared {
            subject.peer.close().await;
        }
        Ok(verdicts)
    }

    /// The outer error is the suite's own, and the inner one the implementation's.
    async fn start(&self, case: &Case) -> Result<Result<Subject, Mismatch>, SuiteError> {
        let mut subject =
            Subject::start(self.implementation, &case.process, &self.suite.governance)
                .await
                .map_err(|error| SuiteError::CannotStart(case.name.clone(), error))?;
        if case.process.skip_handshake {
            return Ok(Ok(subject));
        }
        let greeting = timeout(self.limit, subject.peer.handshake()).await;
        let mismatch = match greeting {
            Ok(Ok(greeting)) => {
                subject.greeting = greeting;
                return Ok(Ok(subject));
            }
            Ok(Err(why)) => Mismatch::new("an answer", why),
            Err(_) => Mismatch::new("an answer", silence(self.limit)),
        };
        Ok(Err(mismatch.during("initialize", &subject.stderr())))
    }
}
