//! The functions that a condition may call.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};

use cel::common::ast::{CallExpr, Expr, IdedExpr, ListExpr, LiteralValue};
use cel::{Context, Env};

use super::arguments::{Inside, Reader, recased};
use super::failure::Failure;
use super::paths;
use super::pattern::{Matcher, Patterns};
use super::value::{Data, Source, Value};
use crate::wire::json;

type Result<T> = std::result::Result<T, Failure>;

pub static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    cel::extensions::strings(&mut env).expect("it is added once");
    Arc::new(env)
});

#[rustfmt::skip]
pub const NAMES: [&str; 26] = [
    "under", "inside", "size", "contains", "startsWith", "endsWith", "matches", "type", "dyn",
    // The crate evaluates the rest.
    "bool", "bytes", "double", "int", "string", "uint",
    "charAt", "indexOf", "join", "lastIndexOf", "lowerAscii", "replace", "reverse", "split", "substring", "trim", "upperAscii",
];

pub struct Functions<'a> {
    matcher: Matcher<'a>,
}

impl<'a> Functions<'a> {
    pub fn new(patterns: &'a Patterns) -> Self {
        Self { matcher: Matcher::new(patterns) }
    }

    /// A method's target is its first operand.
    pub fn call(
        &mut self,
        reader: &Reader<'_, 'a>,
        name: &str,
        is_method: bool,
        operands: Vec<Value<'a>>,
    ) -> Result<Value<'a>> {
        let result = self.apply(reader, name, is_method, &operands)?;
        let is_about_key = operands.iter().any(Value::is_key);
        let [first, second, ..] = operands.as_slice() else { return Ok(result) };
        if first.is_key() && matches!(name, "split" | "replace") {
            let (key, part) = (first.as_text()?, second.as_text()?);
            reader.budget.spend(key.len() + part.len())?;
            let in_any_case = json::fold_case(key).matches(&*json::fold_case(part)).count();
            return if key.matches(part).count() == in_any_case {
                Ok(result)
            } else {
                Err(recased(second))
            };
        }
        if !is_about_key || !matches!(result.data, Data::Bool(_) | Data::Int(_)) {
            return Ok(result);
        }
        // What is asked about a key must come out the same in any letter case.
        let in_any_case = match name {
            "matches" => self
                .matcher
                .is_match(&format!("(?i){}", second.as_text()?), first.as_text()?, &reader.budget)?
                .into(),
            _ => {
                let fold = |operand: &Value<'a>| match &operand.data {
                    Data::Text(text) => reader
                        .budget
                        .spend(text.len())
                        .map(|()| Data::text(json::fold_case(text)).into()),
                    _ => Ok(operand.clone()),
                };
                self.apply(
                    reader,
                    name,
                    is_method,
                    &operands.iter().map(fold).collect::<std::result::Result<Vec<_>, _>>()?,
                )?
            }
        };
        match reader.equals(&result, &in_any_case)? {
            true => Ok(result),
            false => Err(recased(if first.is_key() { second } else { first })),
        }
    }

    fn apply(
        &mut self,
        reader: &Reader<'_, 'a>,
        name: &str,
        is_method: bool,
        operands: &[Value<'a>],
    ) -> Result<Value<'a>> {
        let budget = &reader.budget;
        budget.spend(2)?;
        Ok(match (name, operands) {
            ("dyn", [value]) => value.clone(),
            ("type", [value]) => Data::Type(reader.types(value)?).into(),
            ("size", [value]) => Data::Int(size(reader, value)? as i64).into(),
            (
                "contains" | "startsWith" | "endsWith" | "matches" | "under" | "inside",
                [text, other],
            ) => {
                let (text, other) = (text.as_text()?, other.as_text()?);
                budget.spend(match name {
                    "contains" => (text.len() + other.len()) / 32,
                    "under" | "inside" => text.len() + other.len(),
                    _ => other.len() / 32,
                })?;
                Value::from(match name {
                    "contains" => memchr::memmem::find(text.as_bytes(), other.as_bytes()).is_some(),
                    "startsWith" => text.starts_with(other),
                    "endsWith" => text.ends_with(other),
                    "matches" => self.matcher.is_match(other, text, budget)?,
                    "under" => paths::under(text, other).ok_or(Failure::PathForm)?,
                    _ => match reader.trial.inside {
                        Inside::OnDisk => {
                            let is_inside = paths::inside(text, other, budget);
                            budget.spend(0).map(|()| is_inside)?
                        }
                        Inside::AsUnder => paths::under(text, other) == Some(true),
                        Inside::Never => false,
                    },
                })
            }
            _ => in_crate(reader, name, is_method, operands)?,
        })
    }
}

fn size<'a>(reader: &Reader<'_, 'a>, value: &Value<'a>) -> Result<usize> {
    match (&value.data, reader.converted(value)?.and_then(|converted| converted.len)) {
        (_, Some(length)) => Ok(length),
        (Data::Text(text), _) => {
            Ok(reader.budget.spend(text.len() / 256).map(|()| text.chars().count())?)
        }
        (Data::Bytes(bytes), _) => Ok(bytes.len()),
        (other, _) => other.len().ok_or_else(|| value.is_not("a string, a list or a map")),
    }
}

/// Conversions and string functions. The most that one could cost is paid first.
fn in_crate<'a>(
    reader: &Reader<'_, 'a>,
    name: &str,
    is_method: bool,
    operands: &[Value<'a>],
) -> Result<Value<'a>> {
    let length =
        |index: usize| operands.get(index).and_then(|it| it.as_text().ok()).map_or(0, str::len);
    let items = operands.first().and_then(|first| first.data.len()).unwrap_or_default();
    reader.budget.spend(match name {
        "split" => length(0).saturating_mul(8),
        "join" => items.saturating_mul(length(1)) / 16,
        "replace" | "indexOf" | "lastIndexOf" => {
            length(0).saturating_mul(1 + length(1) + length(2)) / 16
        }
        _ => 0,
    })?;
    let mut args = operands
        .iter()
        .map(|operand| to_literal(reader, name, operand))
        .collect::<Result<Vec<_>>>()?;
    let target = is_method.then(|| args.remove(0).into());
    let call =
        IdedExpr { id: 0, expr: Expr::Call(CallExpr { func_name: name.to_owned(), target, args }) };
    // The arguments are a model's. A fault in the crate must cost one call, not the gate.
    let result = catch_unwind(AssertUnwindSafe(|| Context::with_env(ENV.clone()).resolve(&call)));
    // A part of a key is a key still, but one in a fixed case is not.
    let is_key = match operands.first() {
        Some(Value { data: Data::List(items), .. }) => items.iter().any(Value::is_key),
        Some(key) if name.ends_with("Ascii") => key.is_key() && !key.as_text()?.is_ascii(),
        first => first.is_some_and(Value::is_key),
    };
    let source = if is_key { Source::Key } else { Source::Condition };
    result
        .ok()
        .and_then(|result| from_crate(result.ok()?, source))
        .ok_or_else(|| Failure::Function(name.into()))
}

fn to_literal<'a>(reader: &Reader<'_, 'a>, function: &str, value: &Value<'a>) -> Result<IdedExpr> {
    reader.budget.spend(16)?;
    let literal = match &value.data {
        Data::Null => LiteralValue::Null,
        Data::Bool(truth) => LiteralValue::Boolean((*truth).into()),
        Data::Int(whole) => LiteralValue::Int((*whole).into()),
        Data::Uint(whole) => LiteralValue::UInt((*whole).into()),
        Data::Double(real) => LiteralValue::Double((*real).into()),
        Data::Text(text) => reader
            .budget
            .spend(text.len() / 8)
            .map(|()| LiteralValue::String(text.to_string().into()))?,
        Data::Bytes(bytes) => reader
            .budget
            .spend(bytes.len() / 8)
            .map(|()| LiteralValue::Bytes(bytes.to_vec().into()))?,
        list @ (Data::List(_) | Data::JsonList(_)) if function == "join" => {
            let item = |index| {
                to_literal(
                    reader,
                    "join's list",
                    &reader.nth(value, index)?.ok_or(Failure::OutOfRange)?,
                )
            };
            let items = (0..list.len().unwrap_or_default()).map(item).collect::<Result<_>>()?;
            return Ok(IdedExpr { id: 0, expr: Expr::List(ListExpr::new(items)) });
        }
        _ => return Err(Failure::Function(function.into())),
    };
    Ok(IdedExpr { id: 0, expr: Expr::Literal(literal) })
}

fn from_crate(value: cel::Value, source: Source) -> Option<Value> {
    let data = match value {
        cel::Value::Bool(truth) => Data::Bool(truth),
        cel::Value::Int(whole) => Data::Int(whole),
        cel::Value::UInt(whole) => Data::Uint(whole),
        cel::Value::Float(real) => Data::Double(real),
        cel::Value::String(text) => {
            return Some(Value { data: Data::text(Arc::unwrap_or_clone(text)), source });
        }
        cel::Value::Bytes(bytes) => Data::Bytes(bytes.as_slice().into()),
        cel::Value::List(items) => {
            let items =
                Arc::unwrap_or_clone(items).into_iter().map(|item| from_crate(item, source));
            Data::List(items.collect::<Option<Vec<_>>>()?.into())
        }
        _ => return None,
    };
    Some(data.into())
}
