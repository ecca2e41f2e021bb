//! Walking an expression.

use cel::common::ast::{
    CallExpr, ComprehensionExpr, EntryExpr, Expr, IdedExpr, LiteralValue, MapExpr, SelectExpr,
    operators,
};

use super::arguments::{Reader, Trial};
use super::budget::Budget;
use super::failure::Failure;
use super::functions::Functions;
use super::pattern::Patterns;
use super::survey::{CALLER_FIELDS, TYPES};
use super::value::{Data, Value};

type Result<T> = std::result::Result<T, Failure>;

struct Evaluation<'t, 'a> {
    reader: Reader<'t, 'a>,
    functions: Functions<'a>,
    /// The variables of the loops that we are in. An accumulator may hold a failure.
    bound: Vec<(&'a str, Result<Value<'a>>)>,
    args: Value<'a>,
}

pub fn truth<'a>(
    expression: &'a IdedExpr,
    patterns: &'a Patterns,
    trial: &Trial<'a>,
) -> Result<bool> {
    let reader = Reader { trial, budget: Budget::new() };
    // Arguments that cannot be read fail every condition, whether or not it looks at them.
    let args = reader.root()?;
    Evaluation { reader, functions: Functions::new(patterns), bound: Vec::new(), args }
        .truth(expression)
}

impl<'a> Evaluation<'_, 'a> {
    fn truth(&mut self, expression: &'a IdedExpr) -> Result<bool> {
        self.value(expression)?.as_bool()
    }

    fn value(&mut self, expression: &'a IdedExpr) -> Result<Value<'a>> {
        self.reader.budget.spend(1)?;
        match &expression.expr {
            Expr::Literal(literal) => Ok(of_literal(literal).into()),
            Expr::Ident(name) => self.variable(name),
            Expr::Select(select) => self.select(select),
            Expr::Call(call) => self.call(call),
            Expr::Comprehension(each) => self.comprehension(each),
            Expr::List(list) => {
                let items: Result<Vec<_>> =
                    list.elements.iter().map(|item| self.value(item)).collect();
                self.reader.budget.spend(2)?;
                Ok(Data::List(items?.into()).into())
            }
            Expr::Map(map) => self.map(map),
            Expr::Struct(_) | Expr::Unspecified => Ok(Data::Null.into()),
        }
    }

    fn variable(&self, name: &str) -> Result<Value<'a>> {
        if let Some((_, value)) = self.bound.iter().rfind(|(bound, _)| *bound == name) {
            return value.clone();
        }
        let facts = self.reader.trial.facts;
        let data = match name {
            "args" => return Ok(self.args.clone()),
            "tool" => Data::text(facts.tool),
            "server" => Data::text(facts.server),
            "caller" => {
                let values = [facts.caller.id(), facts.caller.owner().unwrap_or_default()];
                let entry = |(key, value)| [Data::text(key).into(), Data::text(value).into()];
                Data::Map(
                    CALLER_FIELDS.into_iter().zip(values).map(entry).collect::<Vec<_>>().into(),
                )
            }
            "seen" => {
                self.reader.budget.spend(2 + facts.seen.len())?;
                Data::List(
                    facts
                        .seen
                        .iter()
                        .map(|label| Data::text(label).into())
                        .collect::<Vec<_>>()
                        .into(),
                )
            }
            _ => TYPES.into_iter().find(|known| *known == name).map_or(Data::Null, Data::Type),
        };
        Ok(data.into())
    }

    fn select(&mut self, select: &'a SelectExpr) -> Result<Value<'a>> {
        let (holder, key) = (self.value(&select.operand)?, Data::text(&select.field).into());
        match holder.data {
            Data::Map(_) | Data::JsonMap(_) if select.test => {
                self.reader.contains(&holder, &key).map(Value::from)
            }
            Data::Map(_) | Data::JsonMap(_) => self.get(&holder, &key, Some(&select.field)),
            _ => Err(holder.is_not("a map")),
        }
    }

    /// `name` is the key, if the condition spells it.
    fn get(&self, holder: &Value<'a>, key: &Value<'a>, name: Option<&'a str>) -> Result<Value<'a>> {
        self.reader.get(holder, key, name)?.ok_or_else(|| {
            name.map_or(Failure::NoSuchComputedKey, |name| Failure::NoSuchKey(name.into()))
        })
    }

    fn map(&mut self, map: &'a MapExpr) -> Result<Value<'a>> {
        let mut entries: Vec<[Value; 2]> = Vec::new();
        for entry in &map.entries {
            let EntryExpr::MapEntry(entry) = &entry.expr else { continue };
            let key = self.value(&entry.key)?;
            for [earlier, _] in &entries {
                if self.reader.equals(earlier, &key) == Ok(true) {
                    return Err(Failure::Function("a map".into()));
                }
            }
            entries.push([key, self.value(&entry.value)?]);
        }
        self.reader.budget.spend(2)?;
        Ok(Data::Map(entries.into()).into())
    }

    fn call(&mut self, call: &'a CallExpr) -> Result<Value<'a>> {
        let name = call.func_name.as_str();
        match (name, call.args.as_slice()) {
            (operators::LOGICAL_AND, [left, right]) => self.either_is(false, left, right),
            (operators::LOGICAL_OR, [left, right]) => self.either_is(true, left, right),
            (operators::LOGICAL_NOT, [operand]) => Ok((!self.truth(operand)?).into()),
            (operators::NOT_STRICTLY_FALSE, [operand]) => {
                Ok((self.truth(operand) != Ok(false)).into())
            }
            (operators::CONDITIONAL, [test, then, otherwise]) => {
                let chosen = if self.truth(test)? { then } else { otherwise };
                self.value(chosen)
            }
            (operators::NEGATE, [operand]) => {
                let operand = self.value(operand)?;
                self.reader.calculate(operators::MULTIPLY, operand, Data::Int(-1).into())
            }
            (_, [left, right]) if !name.starts_with(char::is_alphabetic) => {
                self.operate(name, left, right)
            }
            _ => {
                let operands = call.target.as_deref().into_iter().chain(&call.args);
                let operands: Result<Vec<_>> =
                    operands.map(|operand| self.value(operand)).collect();
                self.functions.call(&self.reader, name, call.target.is_some(), operands?)
            }
        }
    }

    /// One side that is `deciding` outweighs a failure of the other.
    fn either_is(
        &mut self,
        deciding: bool,
        left: &'a IdedExpr,
        right: &'a IdedExpr,
    ) -> Result<Value<'a>> {
        let left = self.truth(left);
        if left == Ok(deciding) {
            return Ok(deciding.into());
        }
        // Failures are built, and thrown away.
        self.reader.budget.spend(if left.is_err() { 8 } else { 0 })?;
        match self.truth(right) {
            Ok(truth) if truth == deciding => Ok(deciding.into()),
            Err(Failure::TooCostly) => Err(Failure::TooCostly),
            right => left.and(right).map(Value::from),
        }
    }

    fn operate(
        &mut self,
        operator: &str,
        left: &'a IdedExpr,
        right: &'a IdedExpr,
    ) -> Result<Value<'a>> {
        let spelled = match &right.expr {
            Expr::Literal(LiteralValue::String(key)) => Some(&**key),
            _ => None,
        };
        let left = match (&left.expr, self.bound.iter_mut().rev().nth(1)) {
            // Taken out of the loop's variable, which this step replaces, so that it can grow in place.
            (Expr::Ident(name), Some((bound, sum)))
                if operator == operators::ADD && name == bound && name.starts_with('@') =>
            {
                std::mem::replace(sum, Ok(Data::Null.into()))?
            }
            _ => self.value(left)?,
        };
        let right = self.value(right)?;
        let reader = &self.reader;
        Ok(Value::from(match operator {
            operators::EQUALS => reader.equals(&left, &right)?,
            operators::NOT_EQUALS => !reader.equals(&left, &right)?,
            operators::LESS => reader.order(&left, &right)?.is_lt(),
            operators::LESS_EQUALS => reader.order(&left, &right)?.is_le(),
            operators::GREATER => reader.order(&left, &right)?.is_gt(),
            operators::GREATER_EQUALS => reader.order(&left, &right)?.is_ge(),
            operators::IN => reader.contains(&right, &left)?,
            operators::INDEX => return self.get(&left, &right, spelled),
            _ => return reader.calculate(operator, left, right),
        }))
    }

    fn comprehension(&mut self, each: &'a ComprehensionExpr) -> Result<Value<'a>> {
        let (range, start) = (self.value(&each.iter_range)?, self.value(&each.accu_init));
        let sum = self.bound.len();
        self.bound
            .extend([(each.accu_var.as_str(), start), (&each.iter_var, Ok(Data::Null.into()))]);
        let mut turns = || {
            for index in 0.. {
                let Some(item) = self.reader.nth(&range, index)? else { break };
                self.bound[sum + 1].1 = Ok(item);
                if !self.truth(&each.loop_cond)? {
                    break;
                }
                self.bound[sum].1 = self.value(&each.loop_step);
            }
            self.value(&each.result)
        };
        let result = turns();
        self.bound.truncate(sum);
        result
    }
}

fn of_literal(literal: &LiteralValue) -> Data<'_> {
    match literal {
        LiteralValue::Null => Data::Null,
        LiteralValue::Boolean(truth) => Data::Bool(*truth.inner()),
        LiteralValue::Int(whole) => Data::Int(*whole.inner()),
        LiteralValue::UInt(whole) => Data::Uint(*whole.inner()),
        LiteralValue::Double(real) => Data::Double(*real.inner()),
        LiteralValue::String(text) => Data::text(text.inner()),
        LiteralValue::Bytes(bytes) => Data::Bytes(bytes.inner().into()),
    }
}
