//! What can be known of a condition without running it.

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, LiteralValue, operators};

use super::functions::NAMES;
use super::pattern::Patterns;
use crate::text;

const VARIABLES: [&str; 5] = ["args", "tool", "server", "seen", "caller"];
pub const CALLER_FIELDS: [&str; 2] = ["id", "owner"];
pub const TYPES: [&str; 10] =
    ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"];
const MAX_LOOPS: u32 = 3;

/// Why a condition does not load.
#[derive(Debug, thiserror::Error)]
pub enum ConditionError {
    #[error("is longer than {0} bytes")]
    TooLong(usize),
    #[error("is nested too deeply")]
    TooDeep,
    #[error("column {column}: {why}")]
    Syntax { column: isize, why: String },
    #[error("is not valid CEL")]
    Invalid,
    #[error("its loops nest more than {MAX_LOOPS} deep")]
    DeepLoops,
    #[error("unknown {kind} {name:?}; the nearest is {nearest:?}")]
    Unknown { kind: &'static str, name: String, nearest: &'static str },
    #[error("it has no message types to build")]
    Message,
    #[error("{0} takes a path and a folder")]
    PathArguments(String),
    #[error("{0:?} is not a regular expression")]
    Pattern(String),
}

#[derive(Default)]
pub struct Survey {
    pub patterns: Patterns,
    /// The labels that it looks for in `seen`.
    pub labels: Vec<String>,
    pub reads_seen: bool,
    /// The variables of the loops that we are in.
    bound: Vec<String>,
}

impl Survey {
    pub fn of(expression: &IdedExpr) -> Result<Self, ConditionError> {
        let mut survey = Self::default();
        survey.visit(expression, 0).map(|()| survey)
    }

    fn visit(&mut self, expression: &IdedExpr, loops: u32) -> Result<(), ConditionError> {
        let children: Vec<&IdedExpr> = match &expression.expr {
            Expr::Ident(name) if self.bound.contains(name) || TYPES.contains(&name.as_str()) => {
                Vec::new()
            }
            Expr::Ident(name) if VARIABLES.contains(&name.as_str()) => {
                self.reads_seen |= name == "seen";
                Vec::new()
            }
            Expr::Ident(name) => return Err(unknown("variable", name, &VARIABLES)),
            Expr::Select(select) => match &select.operand.expr {
                Expr::Ident(name)
                    if name == "caller"
                        && !self.bound.contains(name)
                        && !CALLER_FIELDS.contains(&select.field.as_str()) =>
                {
                    return Err(unknown("field of caller", &select.field, &CALLER_FIELDS));
                }
                _ => vec![&select.operand],
            },
            Expr::Call(call) => {
                self.check_call(call)?;
                call.target.as_deref().into_iter().chain(&call.args).collect()
            }
            Expr::Comprehension(_) if loops == MAX_LOOPS => return Err(ConditionError::DeepLoops),
            Expr::Comprehension(each) => {
                self.visit(&each.iter_range, loops)?;
                let outer = self.bound.len();
                self.bound.extend([&each.iter_var, &each.accu_var].map(String::clone));
                [&each.loop_cond, &each.loop_step, &each.result]
                    .into_iter()
                    .try_for_each(|body| self.visit(body, loops + 1))?;
                self.bound.truncate(outer);
                Vec::new()
            }
            Expr::List(list) => list.elements.iter().collect(),
            Expr::Map(map) => map
                .entries
                .iter()
                .flat_map(|entry| match &entry.expr {
                    EntryExpr::MapEntry(entry) => vec![&entry.key, &entry.value],
                    EntryExpr::StructField(field) => vec![&field.value],
                })
                .collect(),
            Expr::Struct(_) => return Err(ConditionError::Message),
            Expr::Literal(_) | Expr::Unspecified => Vec::new(),
        };
        children.into_iter().try_for_each(|child| self.visit(child, loops))
    }

    fn check_call(&mut self, call: &CallExpr) -> Result<(), ConditionError> {
        let name = call.func_name.as_str();
        // Operators have names such as `_>_` and `@in`.
        if name.starts_with(char::is_alphabetic) && !NAMES.contains(&name) {
            return Err(unknown("function", name, &NAMES));
        }
        match (name, call.args.iter().map(|argument| &argument.expr).collect::<Vec<_>>().as_slice())
        {
            ("under" | "inside", arguments)
                if arguments.len() + usize::from(call.target.is_some()) != 2 =>
            {
                return Err(ConditionError::PathArguments(name.to_owned()));
            }
            ("matches", [.., Expr::Literal(LiteralValue::String(pattern))]) => {
                self.patterns
                    .add(pattern)
                    .ok_or_else(|| ConditionError::Pattern(pattern.to_string()))?;
            }
            (operators::IN, [Expr::Literal(LiteralValue::String(label)), Expr::Ident(list)])
                if list == "seen" =>
            {
                self.labels.push(label.to_string());
            }
            _ => {}
        }
        Ok(())
    }
}

fn unknown(kind: &'static str, name: &str, known: &[&'static str]) -> ConditionError {
    let nearest = text::nearest(name, known.iter().copied()).unwrap_or_default();
    ConditionError::Unknown { kind, name: name.to_owned(), nearest }
}
