//! Comparing, finding and calculating. Values of two kinds are never simply unequal.

use std::cmp::Ordering;
use std::rc::Rc;

use cel::common::ast::operators;

use super::arguments::{Reader, recased};
use super::failure::Failure;
use super::value::{Data, Source, Value};
use crate::wire::json;

type Result<T> = std::result::Result<T, Failure>;

/// CEL's `||` over many: one true outweighs every failure, and a failure every false.
fn any(count: usize, mut test: impl FnMut(usize) -> Result<bool>) -> Result<bool> {
    let mut verdict = Ok(false);
    for index in 0..count {
        match test(index) {
            Ok(false) => {}
            settled @ (Ok(true) | Err(Failure::TooCostly)) => return settled,
            failure => verdict = verdict.and(failure),
        }
    }
    verdict
}

impl<'a> Reader<'_, 'a> {
    pub fn equals(&self, left: &Value<'a>, right: &Value<'a>) -> Result<bool> {
        self.budget.spend(1)?;
        let converted = self.both_converted(left, right)?;
        let (left, right) = converted.as_ref().map_or((left, right), |[left, right]| (left, right));
        match (&left.data, &right.data) {
            (Data::Null, other) | (other, Data::Null) => Ok(matches!(other, Data::Null)),
            (one, other) if one.kind() != other.kind() => Err(self.incomparable(left, right)),
            (Data::Text(one), Data::Text(other)) => {
                self.budget.spend(one.len().min(other.len()) / 256)?;
                match **one == **other {
                    false
                        if (left.is_key() || right.is_key()) && self.is_recased(one, other)? =>
                    {
                        Err(recased(if left.is_key() { right } else { left }))
                    }
                    is_equal => Ok(is_equal),
                }
            }
            (Data::Type(one), Data::Type(other)) => {
                Ok(one.split(' ').any(|name| other.split(' ').any(|it| it == name)))
            }
            (one, other) => match (one.len(), other.len()) {
                (Some(length), Some(other)) if length == other => {
                    any(length, |index| self.differ_at(left, right, index)).map(|differ| !differ)
                }
                (Some(_), _) => Ok(false),
                (None, _) => Ok(self.order(left, right)?.is_eq()),
            },
        }
    }

    pub fn order(&self, left: &Value<'a>, right: &Value<'a>) -> Result<Ordering> {
        let converted = self.both_converted(left, right)?;
        let (left, right) = converted.as_ref().map_or((left, right), |[left, right]| (left, right));
        match (&left.data, &right.data) {
            (Data::Bool(one), Data::Bool(other)) => Ok(one.cmp(other)),
            (Data::Bytes(one), Data::Bytes(other)) => {
                self.budget.spend(one.len() / 256)?;
                Ok(one.cmp(other))
            }
            (Data::Text(one), Data::Text(other)) => {
                self.budget.spend(one.len() / 256)?;
                let order = str::cmp(one, other);
                if left.is_key() || right.is_key() {
                    self.budget.spend(one.len() + other.len())?;
                    if json::fold_case(one).cmp(&json::fold_case(other)) != order {
                        return Err(recased(if left.is_key() { right } else { left }));
                    }
                }
                Ok(order)
            }
            (one, other) => match (one.whole().zip(other.whole()), one.real().zip(other.real())) {
                (Some((one, other)), _) => Ok(one.cmp(&other)),
                (_, Some((one, other))) => one.partial_cmp(&other).ok_or(Failure::OutOfRange),
                _ => Err(self.incomparable(left, right)),
            },
        }
    }

    pub fn contains(&self, holder: &Value<'a>, wanted: &Value<'a>) -> Result<bool> {
        match &holder.data {
            Data::JsonMap(object) => Ok(self.member(object, wanted)?.is_some()),
            other => {
                let count = other.len().ok_or_else(|| holder.is_not("a list or a map"))?;
                any(count, |index| {
                    self.nth(holder, index)?.map_or(Ok(false), |item| self.equals(wanted, &item))
                })
            }
        }
    }

    /// `None` if a map has no such key. `name` is what the condition calls the value.
    pub fn get(
        &self,
        holder: &Value<'a>,
        key: &Value<'a>,
        name: Option<&'a str>,
    ) -> Result<Option<Value<'a>>> {
        match &holder.data {
            Data::JsonMap(object) => {
                let source = name.map_or(holder.source, Source::Argument);
                self.member(object, key)?.map(|text| self.value(text, source)).transpose()
            }
            Data::Map(entries) => {
                let mut tried = 0;
                let is_found = any(entries.len(), |index| {
                    self.equals(key, &entries[index][0]).inspect(|_| tried = index)
                })?;
                Ok(is_found.then(|| entries[tried][1].clone()))
            }
            Data::List(_) | Data::JsonList(_) => {
                let index = key.data.whole().ok_or_else(|| key.is_not("a whole number"))?;
                let item = self.nth(holder, index.try_into().map_err(|_| Failure::OutOfRange)?)?;
                item.ok_or(Failure::OutOfRange).map(Some)
            }
            _ => Err(holder.is_not("a list or a map")),
        }
    }

    pub fn calculate(
        &self,
        operator: &str,
        left: Value<'a>,
        right: Value<'a>,
    ) -> Result<Value<'a>> {
        let [left, right] = self.both_converted(&left, &right)?.unwrap_or([left, right]);
        let source = if left.is_argument() { left.source } else { right.source };
        let data = match (&left.data, &right.data) {
            (one, other) if one.real().is_some() && other.real().is_some() => {
                // JSON has one kind of number, so dividing one of the arguments drops nothing.
                arithmetic(operator, one, other, left.is_argument() || right.is_argument())
                    .ok_or(Failure::OutOfRange)?
            }
            (one, other) if operator != operators::ADD || one.kind() != other.kind() => {
                let wanted = if operator == operators::ADD {
                    if one.real().is_some() { one } else { other }.kind()
                } else {
                    "a number"
                };
                return Err(if one.real().is_some() { right } else { left }.is_not(wanted));
            }
            (Data::Text(one), Data::Text(other)) => {
                self.budget.spend(2 + (one.len() + other.len()) / 32)?;
                Data::text([&**one, other].concat())
            }
            (Data::Bytes(one), Data::Bytes(other)) => {
                self.budget.spend(2 + (one.len() + other.len()) / 32)?;
                Data::Bytes([&**one, other].concat().into())
            }
            (Data::List(_) | Data::JsonList(_), _) => return self.join(left, &right),
            _ => return Err(left.is_not("a number, a string or a list")),
        };
        Ok(Value { data, source })
    }

    /// It adds in place if it can, so that `map` and `filter` take linear time.
    fn join(&self, first: Value<'a>, second: &Value<'a>) -> Result<Value<'a>> {
        let (mut joined, copied) = match first.data {
            Data::List(items) if Rc::strong_count(&items) == 1 => (items, None),
            _ => (Rc::default(), Some(&first)),
        };
        for list in copied.into_iter().chain([second]) {
            for index in 0..list.data.len().unwrap_or_default() {
                self.budget.spend(2)?;
                Rc::make_mut(&mut joined).extend(self.nth(list, index)?);
            }
        }
        Ok(Data::List(joined).into())
    }

    fn differ_at(&self, left: &Value<'a>, right: &Value<'a>, index: usize) -> Result<bool> {
        let pair = match (&left.data, self.nth(left, index)?) {
            (Data::Map(_) | Data::JsonMap(_), Some(key)) => {
                [self.get(left, &key, None)?, self.get(right, &key, None)?]
            }
            (_, item) => [item, self.nth(right, index)?],
        };
        match pair {
            [Some(one), Some(other)] => self.equals(&one, &other).map(|is_equal| !is_equal),
            _ => Ok(true),
        }
    }

    /// Two strings of the arguments that spell numbers, or one beside `null` that spells that.
    fn both_converted(
        &self,
        left: &Value<'a>,
        right: &Value<'a>,
    ) -> Result<Option<[Value<'a>; 2]>> {
        let may_convert = |value: &Value| match value.data {
            Data::Text(_) => matches!(value.source, Source::Argument(_)),
            Data::Null => true,
            _ => false,
        };
        if !may_convert(left) || !may_convert(right) {
            return Ok(None);
        }
        let convert = |value: &Value<'a>| -> Result<Option<Value<'a>>> {
            let scalar = self.converted(value)?.and_then(|converted| converted.scalar);
            let data = scalar.or(matches!(value.data, Data::Null).then_some(Data::Null));
            Ok(data.map(|data| Value { data, source: value.source }))
        };
        Ok(convert(left)?.zip(convert(right)?).map(Into::into))
    }

    fn incomparable(&self, left: &Value, right: &Value) -> Failure {
        let _ = self.budget.spend(8);
        let (named, other) =
            if left.is_argument() || !right.is_argument() { (left, right) } else { (right, left) };
        Failure::Incomparable {
            subject: named.subject(),
            found: named.data.kind(),
            other: other.data.kind(),
        }
    }
}

/// `None` if it has no finite value.
fn arithmetic<'a>(
    operator: &str,
    left: &Data,
    right: &Data,
    divides_exactly: bool,
) -> Option<Data<'a>> {
    let is_real = matches!(left, Data::Double(_)) || matches!(right, Data::Double(_));
    if let (false, Some(one), Some(other)) = (is_real, left.whole(), right.whole())
        && !(operator == operators::DIVIDE && divides_exactly && one.checked_rem(other)? != 0)
    {
        let whole = match operator {
            operators::ADD => one.checked_add(other),
            operators::SUBSTRACT => one.checked_sub(other),
            operators::MULTIPLY => one.checked_mul(other),
            operators::DIVIDE => one.checked_div(other),
            _ => one.checked_rem(other),
        }?;
        return match (left, right) {
            (Data::Uint(_), Data::Uint(_)) => whole.try_into().ok().map(Data::Uint),
            _ => whole.try_into().ok().map(Data::Int),
        };
    }
    let (one, other) = (left.real()?, right.real()?);
    let real = match operator {
        operators::ADD => one + other,
        operators::SUBSTRACT => one - other,
        operators::MULTIPLY => one * other,
        operators::DIVIDE => one / other,
        _ => one % other,
    };
    real.is_finite().then_some(Data::Double(real))
}
