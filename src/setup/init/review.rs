//! The questions of `init --update`: one for each difference, and one for each new entry.

use super::draft::Draft;
use super::drift::Drift;
use super::error::InitError;
use super::task::Task;
use super::wrap::Plan;
use crate::model::EffectKind;
use crate::setup::hosts::Filter;
use crate::setup::offer::{Offer, is_read_only};

#[derive(Default)]
pub struct Answers {
    pub accepted: usize,
    pub declined: usize,
    pub unanswered: usize,
}

impl Answers {
    fn note(&mut self, answer: Option<bool>) -> bool {
        *match answer {
            Some(true) => &mut self.accepted,
            Some(false) => &mut self.declined,
            None => &mut self.unanswered,
        } += 1;
        answer == Some(true)
    }
}

impl Task<'_> {
    pub(super) fn review(
        &self,
        draft: &mut Draft,
        key: &str,
        offer: &Offer,
        filter: &Filter,
        answers: &mut Answers,
    ) -> Result<(), InitError> {
        if draft.pins_of(key).is_none() {
            // A tool that the policy hides may be hidden on purpose, so it gets a question of its own.
            let (policy, mut in_use) = (draft.policy()?, offer.clone());
            in_use.tools.retain(|tool, _| policy.can_reach(key, tool) || filter.hides(tool));
            self.ask_about(draft, key, &in_use, filter, answers)?;
            if draft.pins_of(key).is_none() {
                return Ok(());
            }
        }
        self.ask_about(draft, key, offer, filter, answers)
    }

    fn ask_about(
        &self,
        draft: &mut Draft,
        key: &str,
        offer: &Offer,
        filter: &Filter,
        answers: &mut Answers,
    ) -> Result<(), InitError> {
        let pinned = draft.pins_of(key);
        for drift in Drift::between(pinned.as_ref(), offer) {
            self.tell(format!("{key}: {}", drift.headline()));
            drift.difference().iter().for_each(|line| self.tell(format!("    {line}")));
            let before = draft.checkpoint();
            let effects = drift.write_rules(draft, key, filter)?;
            for (tool, effect) in effects {
                self.tell(match effect {
                    EffectKind::Allow if is_read_only(&offer.tools[&tool]) => {
                        format!("  {tool} will be allowed, since it says that it is read-only")
                    }
                    EffectKind::Allow => {
                        format!("  {tool} will be allowed by your rule, though it is NOT read-only")
                    }
                    EffectKind::Approve => format!("  {tool} will need approval"),
                    EffectKind::Deny => format!("  {tool} will be denied"),
                });
            }
            if let Some(rival) = drift.rival(draft, key)? {
                self.tell(format!(
                    "  {rival} has a tool of that name, so BOTH will be left out until one server has a prefix"
                ));
            }
            match answers.note(self.dialogue.ask("Accept this?")) {
                true => drift.pin(draft, key),
                false => draft.go_back(before),
            }
            self.tell("");
        }
        Ok(())
    }

    pub(super) fn accepted_of<'a>(
        &self,
        Plan { file, wrappings }: Plan<'a>,
        answers: &mut Answers,
    ) -> Option<Plan<'a>> {
        let accepted = wrappings.into_iter().flat_map(|wrapping| {
            let one = Plan { file, wrappings: vec![wrapping] };
            self.preview(&one);
            let is_accepted = answers
                .note(self.dialogue.ask("Start this server once to list its tools, and gate it?"));
            one.wrappings.into_iter().filter(move |_| is_accepted)
        });
        Some(Plan { file, wrappings: accepted.collect() }).filter(|plan| !plan.wrappings.is_empty())
    }
}
