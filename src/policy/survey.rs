//! What can be known of a condition without running it.

use std::collections::{BTreeSet, HashMap};

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, LiteralValue, operators};

use super::arguments::Need;
use crate::text;
use crate::wire::json;

const VARIABLES: [&str; 4] = ["args", "tool", "server", "seen"];
const TYPES: [&str; 10] =
    ["bool", "bytes", "double", "int", "list", "map", "null_type", "string", "type", "uint"];
const FUNCTIONS: [&str; 14] = [
    "under",
    "size",
    "contains",
    "startsWith",
    "endsWith",
    "matches",
    "bool",
    "bytes",
    "double",
    "int",
    "string",
    "uint",
    "type",
    "dyn",
];
const MAX_DEGREE: u32 = 3;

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
    #[error("its loops nest more than {MAX_DEGREE} deep")]
    DeepLoops,
    #[error("unknown {kind} {name:?}; the nearest is {nearest:?}")]
    Unknown { kind: &'static str, name: String, nearest: &'static str },
    #[error("it has no message types to build")]
    Message,
    #[error("under takes a path and a folder")]
    UnderArguments,
    #[error("{0:?} is not a regular expression")]
    Pattern(String),
}

#[derive(Default)]
pub struct Survey {
    /// All of the arguments that its value can depend on.
    pub needs: Need,
    /// Its cost grows as the size of the arguments to this power. Zero if it has no loop.
    pub degree: u32,
    /// The keys that it reads, by their case-folded form.
    pub keys: HashMap<String, BTreeSet<String>>,
    /// The labels that it looks for in `seen`.
    pub labels: Vec<String>,
    /// The variables of the loops that we are in.
    bound: Vec<String>,
}

impl Survey {
    pub fn of(expression: &IdedExpr) -> Result<Self, ConditionError> {
        let mut survey = Self::default();
        survey.visit(expression, 0, Need::All)?;
        match survey.degree > MAX_DEGREE {
            true => Err(ConditionError::DeepLoops),
            false => Ok(survey),
        }
    }

    /// `need` is how much of this expression's value is used.
    fn visit(
        &mut self,
        expression: &IdedExpr,
        loops: u32,
        need: Need,
    ) -> Result<(), ConditionError> {
        let children: Vec<&IdedExpr> = match &expression.expr {
            Expr::Ident(name) if self.bound.contains(name) || TYPES.contains(&name.as_str()) => {
                Vec::new()
            }
            Expr::Ident(name) if !VARIABLES.contains(&name.as_str()) => {
                return Err(unknown("variable", name, &VARIABLES));
            }
            Expr::Ident(name) => {
                if name == "args" {
                    self.needs.add(need);
                }
                // Each turn of a loop may then go through all of the arguments again.
                if name == "args" && loops > 0 {
                    self.degree = self.degree.max(loops + 1);
                }
                Vec::new()
            }
            Expr::Select(select) => {
                self.reads(&select.field);
                let need = if select.test { Need::Presence } else { need };
                return self.visit(&select.operand, loops, Need::at(&select.field, need));
            }
            Expr::Call(call) => {
                self.check_call(call)?;
                let operands: Vec<_> =
                    call.target.as_deref().into_iter().chain(&call.args).collect();
                match narrowed(&call.func_name, &operands, need) {
                    Some((operand, need)) => return self.visit(operand, loops, need),
                    None => operands,
                }
            }
            Expr::Comprehension(each) => {
                self.degree = self.degree.max(loops + 1);
                [&each.iter_range, &each.accu_init]
                    .into_iter()
                    .try_for_each(|start| self.visit(start, loops, Need::All))?;
                let outer = self.bound.len();
                self.bound.extend(
                    [&each.iter_var, &each.accu_var].into_iter().chain(&each.iter_var2).cloned(),
                );
                [&each.loop_cond, &each.loop_step, &each.result]
                    .into_iter()
                    .try_for_each(|body| self.visit(body, loops + 1, Need::All))?;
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
        children.into_iter().try_for_each(|child| self.visit(child, loops, Need::All))
    }

    fn check_call(&mut self, call: &CallExpr) -> Result<(), ConditionError> {
        let name = call.func_name.as_str();
        // Operators have names such as `_>_` and `@in`.
        if name.starts_with(char::is_alphabetic) && !FUNCTIONS.contains(&name) {
            return Err(unknown("function", name, &FUNCTIONS));
        }
        match (name, call.args.iter().map(|argument| &argument.expr).collect::<Vec<_>>().as_slice())
        {
            ("under", arguments) if arguments.len() + usize::from(call.target.is_some()) != 2 => {
                return Err(ConditionError::UnderArguments);
            }
            ("matches", [.., Expr::Literal(LiteralValue::String(pattern))]) => {
                regex::Regex::new(pattern)
                    .map_err(|_| ConditionError::Pattern(pattern.to_string()))?;
            }
            (operators::IN, [Expr::Literal(LiteralValue::String(label)), Expr::Ident(list)])
                if list == "seen" =>
            {
                self.labels.push(label.to_string());
            }
            (operators::IN, [Expr::Literal(LiteralValue::String(key)), Expr::Ident(_)])
            | (operators::INDEX, [_, Expr::Literal(LiteralValue::String(key))]) => self.reads(key),
            _ => {}
        }
        Ok(())
    }

    fn reads(&mut self, key: &str) {
        self.keys.entry(json::fold_case(key)).or_default().insert(key.to_owned());
    }
}

/// The one operand that is no literal, for a call that uses only a part of it.
fn narrowed<'a>(
    function: &str,
    operands: &[&'a IdedExpr],
    need: Need,
) -> Option<(&'a IdedExpr, Need)> {
    let text = |operand: &'a IdedExpr| match &operand.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(&**text),
        _ => None,
    };
    match (function, operands) {
        ("size", [sized]) => Some((sized, Need::Size)),
        (operators::INDEX, [map, key]) => Some((map, Need::at(text(key)?, need))),
        (operators::IN, [key, map]) => Some((map, Need::at(text(key)?, Need::Presence))),
        _ => None,
    }
}

fn unknown(kind: &'static str, name: &str, known: &[&'static str]) -> ConditionError {
    let nearest = text::nearest(name, known.iter().copied()).unwrap_or_default();
    ConditionError::Unknown { kind, name: name.to_owned(), nearest }
}
