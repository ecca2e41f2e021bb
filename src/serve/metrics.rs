//! Counts for Prometheus. No label holds a caller, a tool or anything else that a client chooses.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use crate::observe::{Event, Sink};

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Label<Value> = [(&'static str, Value); 1];

pub struct Metrics {
    registry: Registry,
    requests: Family<(Label<&'static str>, Label<u16>), Counter>,
    seconds: Histogram,
    events: Family<Label<&'static str>, Counter>,
    decisions: Family<Label<String>, Counter>,
    pub failed_sign_ins: Counter,
    pub held_calls: Gauge,
    pub sessions: Gauge,
    pub connections: Gauge,
    pub runtime_up: Gauge,
    pub healthy: Gauge,
}

fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    pub fn new() -> Self {
        let mut all = Registry::with_prefix("macp");
        let buckets = Histogram::new(exponential_buckets(0.0005, 4.0, 9));
        let metrics = Self {
            requests: add(
                &mut all,
                "http_requests",
                "Requests, by route and status",
                Family::default(),
            ),
            seconds: add(
                &mut all,
                "mcp_response_seconds",
                "Until a response of /mcp began",
                buckets,
            ),
            events: add(
                &mut all,
                "gate_events",
                "What happened to calls and servers",
                Family::default(),
            ),
            decisions: add(
                &mut all,
                "decisions",
                "Calls put before approvers, by how that ended",
                Family::default(),
            ),
            failed_sign_ins: add(
                &mut all,
                "failed_sign_ins",
                "Tokens, passkeys and invitations refused",
                Counter::default(),
            ),
            held_calls: add(
                &mut all,
                "held_calls",
                "Calls that wait for approvers or for their caller",
                Gauge::default(),
            ),
            sessions: add(
                &mut all,
                "sessions",
                "Clients that are known, resting ones included",
                Gauge::default(),
            ),
            connections: add(&mut all, "connections", "Open connections", Gauge::default()),
            runtime_up: add(
                &mut all,
                "runtime_up",
                "1 while the runtime answers",
                Gauge::default(),
            ),
            healthy: add(&mut all, "healthy", "1 while /healthz answers 200", Gauge::default()),
            registry: all,
        };
        metrics.runtime_up.set(1);
        metrics
    }

    pub fn count_request(&self, route: &'static str, status: StatusCode, took: Duration) {
        self.requests.get_or_create(&([("route", route)], [("status", status.as_u16())])).inc();
        if route == "mcp" {
            self.seconds.observe(took.as_secs_f64());
        }
    }

    pub fn text(&self) -> String {
        let mut text = String::new();
        encode(&mut text, &self.registry).expect("a string takes any text");
        text
    }
}

impl Sink for Arc<Metrics> {
    fn hear(&self, event: &Event) {
        let name = match event {
            Event::Decided { verdict, .. } => {
                self.decisions.get_or_create(&[("outcome", verdict.name())]).inc();
                return;
            }
            Event::Held { .. } => "held",
            Event::PermitGiven(_) => "permit_given",
            Event::Permitted { .. } => "permitted",
            Event::PermitEnded { .. } => "permit_ended",
            Event::Reloaded { .. } => "reloaded",
            Event::Refused { .. } => "refused",
            Event::Stopped { .. } => "stopped",
            Event::TimedOut { .. } => "timed_out",
            Event::ServerFailed { .. } => "server_failed",
            Event::Drifted { .. } => "drifted",
            Event::Trouble(_) => "trouble",
        };
        self.events.get_or_create(&[("event", name)]).inc();
    }
}
