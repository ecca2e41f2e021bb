//! A rule's `when`: a CEL expression over the call and what the model has seen.
//!
//! The `cel` crate parses it. It is evaluated here, because a gate must refuse where CEL would say
//! false: a server may read `"true"` as `true`, and `Force` as `force`.

mod arguments;
mod budget;
mod compare;
mod evaluate;
mod failure;
mod functions;
mod paths;
mod pattern;
mod survey;
#[cfg(test)]
mod tests;
mod value;

use cel::Program;

pub use self::arguments::{Inside, Trial};
pub(super) use self::budget::Budget;
pub use self::failure::Failure;
pub(super) use self::paths::{destination, inside};
pub use self::paths::{is_under, without_climbing};
use self::survey::{ConditionError, Survey};
use crate::text;

const MAX_SOURCE_BYTES: usize = 4096;

pub struct Condition {
    source: String,
    program: Program,
    survey: Survey,
}

impl Condition {
    pub fn compile(source: &str) -> Result<Self, ConditionError> {
        if source.len() > MAX_SOURCE_BYTES {
            return Err(ConditionError::TooLong(MAX_SOURCE_BYTES));
        }
        let program =
            functions::ENV.compile(source).map_err(|faults| match faults.errors.first() {
                Some(fault) if fault.msg.contains("Recursion limit") => ConditionError::TooDeep,
                Some(fault) => ConditionError::Syntax {
                    column: fault.pos.1,
                    why: text::shorten(&fault.msg, 100).into_owned(),
                },
                None => ConditionError::Invalid,
            })?;
        Ok(Self { source: source.to_owned(), survey: Survey::of(program.expression())?, program })
    }

    /// Whether this label in `seen` may sway it.
    pub fn looks_for(&self, label: &str) -> bool {
        let labels = self.labels();
        self.survey.reads_seen && (labels.is_empty() || labels.iter().any(|it| it == label))
    }

    pub(super) fn labels(&self) -> &[String] {
        &self.survey.labels
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    pub(super) fn holds<'a>(&'a self, trial: &Trial<'a>) -> Result<bool, Failure> {
        evaluate::truth(self.program.expression(), &self.survey.patterns, trial)
    }
}
