//! What can be known of a condition without running it.

use std::collections::{BTreeSet, HashMap};

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr, LiteralValue, operators};

use crate::{json, text};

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

#[derive(Default)]
pub struct Survey {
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
    pub fn of(expression: &IdedExpr) -> Result<Self, String> {
        let mut survey = Self::default();
        survey.visit(expression, 0)?;
        match survey.degree > MAX_DEGREE {
            true => Err(format!("its loops nest more than {MAX_DEGREE} deep")),
            false => Ok(survey),
        }
    }

    fn visit(&mut self, expression: &IdedExpr, loops: u32) -> Result<(), String> {
        let children: Vec<&IdedExpr> = match &expression.expr {
            Expr::Ident(name) if self.bound.contains(name) || TYPES.contains(&name.as_str()) => {
                Vec::new()
            }
            Expr::Ident(name) if !VARIABLES.contains(&name.as_str()) => {
                return Err(unknown("variable", name, &VARIABLES));
            }
            Expr::Ident(name) => {
                // Each turn of a loop may then go through all of the arguments again.
                if name == "args" && loops > 0 {
                    self.degree = self.degree.max(loops + 1);
                }
                Vec::new()
            }
            Expr::Select(select) => {
                self.reads(&select.field);
                vec![&select.operand]
            }
            Expr::Call(call) => {
                self.check_call(call)?;
                call.target.as_deref().into_iter().chain(&call.args).collect()
            }
            Expr::Comprehension(each) => {
                self.degree = self.degree.max(loops + 1);
                self.visit(&each.iter_range, loops)?;
                let outer = self.bound.len();
                self.bound.extend(
                    [&each.iter_var, &each.accu_var].into_iter().chain(&each.iter_var2).cloned(),
                );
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
            Expr::Struct(_) => return Err("it has no message types to build".to_owned()),
            Expr::Literal(_) | Expr::Unspecified => Vec::new(),
        };
        children.into_iter().try_for_each(|child| self.visit(child, loops))
    }

    fn check_call(&mut self, call: &CallExpr) -> Result<(), String> {
        let name = call.func_name.as_str();
        // Operators have names such as `_>_` and `@in`.
        if name.starts_with(char::is_alphabetic) && !FUNCTIONS.contains(&name) {
            return Err(unknown("function", name, &FUNCTIONS));
        }
        match (name, call.args.iter().map(|argument| &argument.expr).collect::<Vec<_>>().as_slice())
        {
            ("under", arguments) if arguments.len() + usize::from(call.target.is_some()) != 2 => {
                return Err("under takes a path and a folder".to_owned());
            }
            ("matches", [.., Expr::Literal(LiteralValue::String(pattern))]) => {
                regex::Regex::new(pattern)
                    .map_err(|_| format!("{:?} is not a regular expression", &**pattern))?;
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

fn unknown(kind: &str, name: &str, known: &[&str]) -> String {
    format!(
        "unknown {kind} {name:?}; the nearest is {:?}",
        text::nearest(name, known.iter().copied()).unwrap_or_default()
    )
}
