//! Logged calls, added up: what ran on whose say, where, and what deserves a second look.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::query::LoggedCall;
use crate::model::tally::Vote;
use crate::model::{EffectKind, Outcome, target};

/// What let a call through, or stopped it.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Passage {
    Allowed,
    Approved,
    Permitted,
    Rejected,
    Denied,
    NotRun,
}

#[derive(Debug, Default, Serialize)]
pub struct Counts {
    pub calls: usize,
    /// Forwarded by the policy alone.
    pub allowed: usize,
    /// Forwarded on an approval of their own.
    pub approved: usize,
    /// Forwarded under a permit.
    pub permitted: usize,
    pub rejected: usize,
    pub denied: usize,
    /// Not forwarded for any other reason, or not yet.
    pub not_run: usize,
}

#[derive(Debug, Default, Serialize)]
pub struct Summary {
    #[serde(flatten)]
    pub counts: Counts,
    pub first_at_unix_ms: Option<i64>,
    pub last_at_unix_ms: Option<i64>,
    pub outcomes: BTreeMap<String, usize>,
    /// Calls on which anyone voted.
    pub decisions: usize,
    /// From arrival to decision, over those calls.
    pub waited_ms: i64,
    pub permits_granted: usize,
    /// Each list has the busiest first.
    pub projects: Vec<Project>,
    pub tools: Vec<Tool>,
    /// Of the calls that were forwarded on an approval or a permit.
    pub targets: Vec<Touched>,
    /// Calls that needed approval and did not succeed, and denied ones, oldest first.
    pub setbacks: Vec<Setback>,
}

#[derive(Debug, Serialize)]
pub struct Project {
    pub project: Option<String>,
    pub host: Option<String>,
    #[serde(flatten)]
    pub counts: Counts,
}

#[derive(Debug, Serialize)]
pub struct Tool {
    pub server: String,
    pub tool: String,
    #[serde(flatten)]
    pub counts: Counts,
}

#[derive(Debug, Serialize)]
pub struct Touched {
    pub target: String,
    pub calls: usize,
    pub tools: BTreeSet<String>,
}

#[derive(Debug, Serialize)]
pub struct Setback {
    pub id: String,
    pub call: String,
    pub target: Option<String>,
    pub outcome: Outcome,
    /// The rejections, or else what the gate said.
    pub why: Option<String>,
}

impl LoggedCall {
    /// From the arguments as they were logged, so it may be masked.
    pub fn shown_target(&self) -> Option<String> {
        target::of(&self.arguments).map(|target| target.to_string())
    }

    fn passage(&self) -> Passage {
        match (self.forwarded_at_unix_ms, self.outcome) {
            (Some(_), _) if self.effect == EffectKind::Allow => Passage::Allowed,
            (Some(_), _) if self.permit.is_some() => Passage::Permitted,
            (Some(_), _) => Passage::Approved,
            (None, Outcome::Rejected) => Passage::Rejected,
            (None, Outcome::Denied) => Passage::Denied,
            (None, _) => Passage::NotRun,
        }
    }
}

impl Counts {
    fn add(&mut self, passage: Passage) {
        self.calls += 1;
        *match passage {
            Passage::Allowed => &mut self.allowed,
            Passage::Approved => &mut self.approved,
            Passage::Permitted => &mut self.permitted,
            Passage::Rejected => &mut self.rejected,
            Passage::Denied => &mut self.denied,
            Passage::NotRun => &mut self.not_run,
        } += 1;
    }
}

impl Setback {
    fn of(call: &LoggedCall) -> Self {
        let against = call.ballots.iter().filter(|ballot| ballot.vote == Vote::Reject);
        let against = against.map(ToString::to_string).collect::<Vec<_>>().join("; ");
        let against =
            Some(against).filter(|it| call.outcome == Outcome::Rejected && !it.is_empty());
        Self {
            id: call.id.clone(),
            call: format!("{}/{}", call.server, call.tool),
            target: call.shown_target(),
            outcome: call.outcome,
            why: against.or_else(|| call.reason.clone()),
        }
    }
}

impl Summary {
    /// `calls` come oldest first.
    pub fn of(calls: &[LoggedCall]) -> Self {
        // Each of the others stands again as a later call.
        let calls: Vec<_> =
            calls.iter().filter(|call| call.outcome != Outcome::JudgedAgain).collect();
        let mut summary = Self {
            first_at_unix_ms: calls.first().map(|call| call.received_at_unix_ms),
            last_at_unix_ms: calls.last().map(|call| call.received_at_unix_ms),
            ..Self::default()
        };
        let mut projects = BTreeMap::<_, Counts>::new();
        let mut tools = BTreeMap::<_, Counts>::new();
        let mut targets = BTreeMap::<_, (usize, BTreeSet<_>)>::new();
        for call in calls {
            let passage = call.passage();
            summary.counts.add(passage);
            projects.entry((call.project.clone(), call.host.clone())).or_default().add(passage);
            tools.entry((call.server.clone(), call.tool.clone())).or_default().add(passage);
            *summary.outcomes.entry(call.outcome.to_string()).or_default() += 1;
            summary.permits_granted += usize::from(call.granted_permit.is_some());
            if let Some(at) = call.decided_at_unix_ms.filter(|_| !call.ballots.is_empty()) {
                summary.decisions += 1;
                summary.waited_ms += (at - call.received_at_unix_ms).max(0);
            }
            if matches!(passage, Passage::Approved | Passage::Permitted)
                && let Some(target) = call.shown_target()
            {
                let (count, tools) = targets.entry(target).or_default();
                *count += 1;
                tools.insert(call.tool.clone());
            }
            if passage != Passage::Allowed && call.outcome != Outcome::Succeeded {
                summary.setbacks.push(Setback::of(call));
            }
        }
        let project = |((project, host), counts)| Project { project, host, counts };
        let tool = |((server, tool), counts)| Tool { server, tool, counts };
        let touched = |(target, (calls, tools))| Touched { target, calls, tools };
        summary.projects = busiest_first(projects.into_iter().map(project), |it| it.counts.calls);
        summary.tools = busiest_first(tools.into_iter().map(tool), |it| it.counts.calls);
        summary.targets = busiest_first(targets.into_iter().map(touched), |it| it.calls);
        summary
    }
}

fn busiest_first<T>(rows: impl Iterator<Item = T>, calls: impl Fn(&T) -> usize) -> Vec<T> {
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by_key(|row| std::cmp::Reverse(calls(row)));
    rows
}
