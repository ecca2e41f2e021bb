//! Holding a server to its pins: what it lists is compared with them, and no call goes unchecked.

use std::borrow::Cow;
use std::collections::HashMap;

use super::Catalog;
use super::list::List;
use super::questions::{self, Purpose, Question};
use crate::gate::limits::REMEMBERED;
use crate::gate::refusal::Refusal;
use crate::model::ServerId;
use crate::observe::{Drift, DriftKind, Event};
use crate::policy::pins::{self, Fit};
use crate::text;
use crate::wire::json::{self, Canonical};

/// Only the server's own calls wait, and `npx` may still be fetching it.
const LIST_WITHIN_MS: i64 = 30_000;
/// A remote server can be replaced with no sign of it.
const REMOTE_LIST_HOLDS_MS: i64 = 60_000;
/// For a list that changes while it is read.
const RETRIES: u8 = 3;
const MAX_NAME_CHARS: usize = 200;
const MAX_INTRODUCTION_BYTES: usize = 16 << 10;
const CAPABILITIES: &[&str] = &["params", "_meta", "io.modelcontextprotocol/clientCapabilities"];

/// How one server's pinned tools were found.
#[derive(Default)]
pub struct Findings {
    /// Each with the part that has changed, if one has.
    tools: HashMap<String, Option<&'static str>>,
    /// They are from a whole list, and hold until then unless the server announces a change.
    current_until: Option<i64>,
}

impl Findings {
    pub fn outdate(&mut self) {
        self.current_until = None;
    }
}

/// Whether its pin lets a tool be called.
pub enum Standing {
    Clear,
    /// Its server is being listed. Ask again when the catalog has news.
    Checking,
    Barred(Refusal),
}

impl Catalog {
    /// `tool` has no prefix. `has_waited` says that this call was told [`Standing::Checking`].
    pub fn standing(
        &mut self,
        server: ServerId,
        tool: &str,
        request: &str,
        has_waited: bool,
    ) -> Standing {
        let (settings, findings) = (self.policy.server(server), &self.findings[server.0]);
        let Some(pins) = &settings.pins else { return Standing::Clear };
        let key = &settings.key;
        let is_current = findings.current_until.is_some_and(|until| self.now < until);
        let unchecked = || match &self.servers[server.0].fault {
            Some((why, _)) => Refusal::server_absent(tool, key, why),
            None => Refusal::unchecked(tool, key),
        };
        let refusal = match findings.tools.get(tool).filter(|_| is_current) {
            Some(None) => return Standing::Clear,
            Some(Some(part)) => Refusal::tool_changed(tool, key, part),
            None if !pins.has(tool) => Refusal::not_pinned(tool, key),
            // It is refused whatever a list says.
            None if !self.is_up(server) || !self.policy.can_reach(key, tool) => unchecked(),
            None if self.is_checking(server) => return Standing::Checking,
            None if !has_waited => {
                let (method, due) = (List::Tools.method(), self.now + LIST_WITHIN_MS);
                let request = questions::on_terms_of(request, method);
                self.ask(server, (method, &request), Purpose::Pins { retries: RETRIES }, Some(due));
                return Standing::Checking;
            }
            None if is_current => Refusal::not_listed(tool, key),
            None => unchecked(),
        };
        Standing::Barred(refusal)
    }

    pub(super) fn is_withheld(&self, server: ServerId, tool: &str) -> bool {
        self.policy.server(server).pins.as_ref().is_some_and(|pins| {
            !pins.has(tool) || matches!(self.findings[server.0].tools.get(tool), Some(Some(_)))
        })
    }

    /// `name` has the server's prefix.
    pub(super) fn is_pinned_to_absent(&self, server: ServerId, name: &str) -> bool {
        let settings = self.policy.server(server);
        let tool = settings.own_name(name);
        !self.is_up(server) && settings.pins.as_ref().is_some_and(|pins| pins.has(tool))
    }

    pub(super) fn note_introduction(&mut self, method: &str, line: &str) {
        let said = match method {
            "initialize" => json::get_in(line, &["params"]).map(str::to_owned),
            "server/discover" => json::get_in(line, CAPABILITIES)
                .map(|capabilities| json::set_in("{}", &["capabilities"], capabilities)),
            _ => return,
        };
        self.introduction =
            said.filter(|it| it.len() <= MAX_INTRODUCTION_BYTES).unwrap_or_default();
    }

    /// The definition in the pinned words, unless the tool is withheld.
    pub(super) fn as_pinned<'a>(
        &self,
        server: ServerId,
        tool: &str,
        definition: &'a str,
    ) -> Option<Cow<'a, str>> {
        let Some(pins) = &self.policy.server(server).pins else { return Some(definition.into()) };
        if self.is_withheld(server, tool) {
            return None;
        }
        match pins.check(tool, definition) {
            Fit::Same => Some(definition.into()),
            Fit::Masked(pinned) | Fit::Reworded(pinned) => Some(pinned.into()),
            Fit::Changed(_) | Fit::New => None,
        }
    }

    /// What the model is given in place of the server's `own`.
    pub(super) fn instructions_of<'a>(
        &'a self,
        server: ServerId,
        own: Option<&'a str>,
    ) -> Option<&'a str> {
        self.policy.server(server).pins.as_ref().map_or(own, |pins| pins.instructions())
    }

    pub(super) fn check_instructions(&mut self, server: ServerId, own: Option<&str>) {
        let text = own.unwrap_or_default();
        if !pins::is_masked_form(self.instructions_of(server, own).unwrap_or_default(), text) {
            let drift = self.drift(server, DriftKind::Instructions, "", text);
            self.report(server, Vec::from_iter(drift));
        }
    }

    /// A whole list, in answer to one of the catalog's own questions.
    pub(super) fn check_listing<'a>(
        &mut self,
        question: &Question,
        tools: impl Iterator<Item = (Cow<'a, str>, &'a str)>,
    ) {
        let server = question.server;
        if !question.is_outdated {
            let is_remote = self.policy.server(server).is_remote();
            let current_until =
                Some(if is_remote { self.now + REMOTE_LIST_HOLDS_MS } else { i64::MAX });
            self.findings[server.0] = Findings { tools: HashMap::new(), current_until };
        } else if let Purpose::Pins { retries: left @ 1.. } = question.purpose {
            let purpose = Purpose::Pins { retries: left - 1 };
            self.ask(server, (&question.method, &question.request), purpose, question.due);
        }
        self.check_tools(server, tools);
    }

    /// A page that the client asked for may bar a tool. Only a whole list can clear one.
    pub(super) fn check_page<'a>(
        &mut self,
        server: ServerId,
        first_page: bool,
        tools: impl Iterator<Item = (Cow<'a, str>, &'a str)>,
    ) {
        let findings = &mut self.findings[server.0];
        // A change may have been undone.
        if first_page && findings.tools.values().any(Option::is_some) {
            *findings = Findings::default();
        }
        self.check_tools(server, tools);
    }

    fn check_tools<'a>(
        &mut self,
        server: ServerId,
        tools: impl Iterator<Item = (Cow<'a, str>, &'a str)>,
    ) {
        let Some(pins) = self.policy.server(server).pins.clone() else { return };
        let mut drifts = Vec::new();
        for (tool, definition) in tools {
            let kind = match pins.check(&tool, definition) {
                Fit::Same | Fit::Masked(_) => None,
                Fit::Reworded(_) => Some(DriftKind::Reworded),
                Fit::Changed(part) => Some(DriftKind::Changed(part)),
                Fit::New => {
                    drifts.extend(self.drift(server, DriftKind::New, &tool, ""));
                    continue;
                }
            };
            // Of two definitions under one name, the worse decides.
            let found = self.findings[server.0].tools.entry(tool.to_string()).or_default();
            if let (None, Some(DriftKind::Changed(part))) = (*found, kind) {
                *found = Some(part);
                self.mail().changed.push((server, tool.to_string(), part));
            }
            let Some(kind) = kind else { continue };
            let canonical = Canonical::of(definition);
            let content = canonical.as_ref().map_or(definition, Canonical::as_str);
            drifts.extend(self.drift(server, kind, &tool, content));
        }
        self.report(server, drifts);
    }

    fn is_checking(&self, server: ServerId) -> bool {
        let mut asked = self.asked.values();
        asked.any(|asked| asked.server == server && matches!(asked.purpose, Purpose::Pins { .. }))
    }

    /// Unless the user has been told of it.
    fn drift(
        &mut self,
        server: ServerId,
        kind: DriftKind,
        tool: &str,
        content: &str,
    ) -> Option<Drift> {
        if self.told.len() >= REMEMBERED {
            return None;
        }
        let key = &self.policy.server(server).key;
        let digest = json::sha256(format!("{key:?} {} {tool:?} {content}", kind.name()));
        let tool = text::shorten(tool, MAX_NAME_CHARS).into_owned();
        self.told.insert(digest.clone()).then_some(Drift { kind, tool, digest })
    }

    fn report(&mut self, server: ServerId, drifts: Vec<Drift>) {
        if !drifts.is_empty() {
            let server = self.policy.server(server).key.clone();
            let greeting = self.introduction.clone();
            self.mail().events.push(Event::Drifted { server, drifts, greeting });
        }
    }
}
