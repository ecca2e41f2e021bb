//! What a gate would do with one call, and why.

use crate::gate::classify;
use crate::model::Caller;
use crate::model::call::{self, CallError};
use crate::policy::{Decider, Effect, Facts, Fit, Policy, Rule, Seen, Server, Trial};

pub struct Question {
    /// As the host sees it.
    pub tool: String,
    /// JSON text.
    pub arguments: String,
    pub caller: Caller,
    pub seen: Seen,
    /// The server's key, where prefixes do not tell.
    pub server: Option<String>,
}

pub struct Explanation<'a> {
    pub server: &'a str,
    pub tool: &'a str,
    pub decider: Decider,
    /// Each rule up to the one that decides.
    pub tried: Vec<(&'a Rule, Fit)>,
    /// With the approvers of this caller, or the refusal.
    pub effect: Result<Effect, String>,
    /// `None` if an integer is too large.
    pub context_id: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum QuestionError {
    #[error(transparent)]
    Arguments(#[from] CallError),
    #[error("no server fits {tool:?}; there are {}", .known.join(", "))]
    NoServer { tool: String, known: Vec<String> },
}

impl Question {
    /// One for each server that may be the one to offer the tool.
    pub fn explain<'a>(
        &'a self,
        policy: &'a Policy,
    ) -> Result<Vec<Explanation<'a>>, QuestionError> {
        call::parse_arguments(&self.tool, &self.arguments)?;
        let could_offer = |server: &&Server| match &self.server {
            Some(key) => *key == server.key,
            None => self.tool.starts_with(&server.prefix),
        };
        let servers = policy.servers.iter().filter(could_offer);
        let Some(longest) = servers.clone().map(|server| server.prefix.len()).max() else {
            let known =
                policy.servers.iter().map(|server| format!("{} ({}*)", server.key, server.prefix));
            return Err(QuestionError::NoServer {
                tool: self.tool.clone(),
                known: known.collect(),
            });
        };
        let servers = servers.filter(|server| server.prefix.len() == longest);
        let is_pinned_with_it = |server: &Server| {
            server.pins.as_ref().map(|pins| pins.has(server.own_name(&self.tool)))
        };
        // A gate refuses a tool that a server's pins lack.
        let has_owner = servers.clone().any(|server| is_pinned_with_it(server) == Some(true));
        let servers =
            servers.filter(|server| !has_owner || is_pinned_with_it(server) != Some(false));
        Ok(servers.map(|server| self.on(policy, server)).collect())
    }

    fn on<'a>(&'a self, policy: &'a Policy, server: &'a Server) -> Explanation<'a> {
        let tool = server.own_name(&self.tool);
        let facts = Facts::new(&server.key, tool, &self.arguments, (&self.caller, &self.seen));
        let ((decider, effect), call) = (classify::decide(policy, &facts), facts.call());
        let effect = match (effect, &call) {
            (Err(refusal), _) => Err(refusal.text),
            (Ok(Some(_)), Err(error)) => Err(error.to_string()),
            (Ok(approval), _) => Ok(approval.map_or(Effect::Allow, Effect::Approve)),
        };
        let tried = match decider {
            Decider::Rule(index) => &policy.rules[..=index],
            Decider::Default => &policy.rules[..],
        };
        let trial = Trial::new(&facts);
        let _ = policy.try_call(&trial);
        let tried = tried.iter().map(|rule| (rule, rule.fit(&trial))).collect();
        let context_id = call.ok().map(|call| call.context_id().to_owned());
        Explanation { server: &server.key, tool, decider, tried, effect, context_id }
    }
}
