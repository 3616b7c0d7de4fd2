//! Declared shapes of JSON values, for the envelope and the built-in content schemas.
//!
//! Shapes are constants, so they cost nothing at start-up, and a violation names its member in
//! plain words. An operator's own JSON Schemas go through a general validator instead.

mod patterns;

use std::collections::HashSet;
use std::fmt::{self, Display};
use std::str::FromStr;

use jiff::Timestamp;
use serde_json::Value;

pub(crate) use self::patterns::*;
use crate::json::{self, Object};
use crate::{quoted, time};

pub(crate) const UNBOUNDED: usize = usize::MAX;

pub(crate) enum Shape {
    Any,
    /// Lengths count characters.
    Text {
        min: usize,
        max: usize,
        pattern: Option<&'static Pattern>,
    },
    OneOf(&'static [&'static str]),
    Time,
    Integer {
        min: i64,
        max: i64,
    },
    /// A number from 0 to 1.
    Fraction,
    Exactly(bool),
    List {
        item: &'static Shape,
        min: usize,
        max: usize,
        unique: bool,
    },
    Pair(&'static Shape, &'static Shape),
    Object {
        members: &'static [Member],
        closed: bool,
    },
    /// A shape, and then a rule that ties its parts together.
    Ruled(&'static Shape, fn(&Value) -> Result<(), Violation>),
}

pub(crate) struct Member {
    name: &'static str,
    required: bool,
    shape: Shape,
}

pub(crate) const ANY_OBJECT: Shape = object(&[]);
pub(crate) const SOME_TEXT: Shape = text(1, UNBOUNDED);

pub(crate) const fn text(min: usize, max: usize) -> Shape {
    Shape::Text { min, max, pattern: None }
}

pub(crate) const fn text_like(min: usize, max: usize, pattern: &'static Pattern) -> Shape {
    Shape::Text { min, max, pattern: Some(pattern) }
}

pub(crate) const fn integer(min: i64, max: i64) -> Shape {
    Shape::Integer { min, max }
}

pub(crate) const fn list(min: usize, max: usize, item: &'static Shape) -> Shape {
    Shape::List { item, min, max, unique: false }
}

/// A list in which no item is repeated.
pub(crate) const fn set(min: usize, max: usize, item: &'static Shape) -> Shape {
    Shape::List { item, min, max, unique: true }
}

/// An object that may have other members too.
pub(crate) const fn object(members: &'static [Member]) -> Shape {
    Shape::Object { members, closed: false }
}

pub(crate) const fn closed_object(members: &'static [Member]) -> Shape {
    Shape::Object { members, closed: true }
}

pub(crate) const fn required(name: &'static str, shape: Shape) -> Member {
    Member { name, required: true, shape }
}

pub(crate) const fn optional(name: &'static str, shape: Shape) -> Member {
    Member { name, required: false, shape }
}

impl Shape {
    pub(crate) fn check(&self, value: &Value) -> Result<(), Violation> {
        let fits = match (self, value) {
            (Self::Any, _) => true,
            (Self::Text { min, max, pattern }, Value::String(text)) => {
                (*min..=*max).contains(&text.chars().count())
                    && pattern.is_none_or(|pattern| (pattern.matches)(text))
            }
            (Self::OneOf(choices), Value::String(text)) => choices.contains(&text.as_str()),
            (Self::Time, Value::String(text)) => time::parse(text).is_some(),
            (Self::Integer { min, max }, _) => {
                value.as_i64().is_some_and(|number| (*min..=*max).contains(&number))
            }
            (Self::Fraction, _) => value.as_f64().is_some_and(|part| (0.0..=1.0).contains(&part)),
            (Self::Exactly(wanted), Value::Bool(found)) => wanted == found,
            (Self::List { item, min, max, unique }, Value::Array(items))
                if (*min..=*max).contains(&items.len()) =>
            {
                return check_items(items, std::iter::repeat(*item), *unique);
            }
            (Self::Pair(first, second), Value::Array(items)) if items.len() == 2 => {
                return check_items(items, [*first, *second], false);
            }
            (Self::Object { members, closed }, Value::Object(found)) => {
                return check_members(found, members, *closed);
            }
            (Self::Ruled(shape, rule), _) => return shape.check(value).and_then(|()| rule(value)),
            _ => false,
        };
        if fits { Ok(()) } else { Err(Violation::new(format!("must be {self}"))) }
    }
}

fn check_items<'a>(
    items: &[Value],
    shapes: impl IntoIterator<Item = &'a Shape>,
    unique: bool,
) -> Result<(), Violation> {
    let mut seen = HashSet::new();
    for (index, (item, shape)) in items.iter().zip(shapes).enumerate() {
        shape.check(item).map_err(|violation| violation.under(index))?;
        if unique && items.len() > 1 && !seen.insert(json::canonical(item)) {
            return Err(Violation::new("repeats an earlier item").under(index));
        }
    }
    Ok(())
}

fn check_members(found: &Object, members: &[Member], closed: bool) -> Result<(), Violation> {
    for Member { name, required, shape } in members {
        match found.get(*name) {
            Some(value) => shape.check(value).map_err(|violation| violation.under(name))?,
            None => ensure(!required, name, "is missing")?,
        }
    }
    let is_known = |name: &&String| members.iter().any(|member| member.name == *name);
    match found.keys().find(|name| closed && !is_known(name)) {
        Some(name) => Err(Violation::new(format!("may not have a member {}", quoted(name)))),
        None => Ok(()),
    }
}

impl Display for Shape {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let extent = |min: usize, max: usize| match max {
            UNBOUNDED => format!("{min} or more"),
            _ => format!("{min} to {max}"),
        };
        match self {
            Self::Any => write!(out, "any value"),
            Self::Text { min, max, pattern } => {
                write!(out, "a string of {} characters", extent(*min, *max))?;
                pattern.map_or(Ok(()), |pattern| write!(out, ": {}", pattern.description))
            }
            Self::OneOf([only]) => write!(out, "{only:?}"),
            Self::OneOf(choices) => write!(out, "one of {}", choices.join(", ")),
            Self::Time => write!(out, "an RFC 3339 time such as 2026-04-11T09:00:00Z"),
            Self::Integer { min, max } if min == max => write!(out, "{min}"),
            Self::Integer { min, max: i64::MAX } => write!(out, "an integer of {min} or more"),
            Self::Integer { min, max } => write!(out, "an integer from {min} to {max}"),
            Self::Fraction => write!(out, "a number from 0 to 1"),
            Self::Exactly(truth) => write!(out, "{truth}"),
            Self::List { min, max, .. } => write!(out, "an array of {} items", extent(*min, *max)),
            Self::Pair(..) => write!(out, "an array of two items"),
            Self::Object { .. } => write!(out, "an object"),
            Self::Ruled(shape, _) => shape.fmt(out),
        }
    }
}

/// What is wrong, and where: `record/about.0.resource/id is missing`.
#[derive(Debug)]
pub(crate) struct Violation {
    path: String,
    problem: String,
}

impl Violation {
    pub(crate) fn new(problem: impl Display) -> Self {
        Self { path: String::new(), problem: problem.to_string() }
    }

    /// The same violation, seen from the value that holds it as `step`.
    pub(crate) fn under(self, step: impl Display) -> Self {
        let dot = if self.path.is_empty() { "" } else { "." };
        Self { path: format!("{step}{dot}{}", self.path), ..self }
    }
}

impl Display for Violation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = if self.path.is_empty() { "the value" } else { &self.path };
        write!(out, "{path} {}", self.problem)
    }
}

/// A violation at `member`, unless `holds`.
pub(crate) fn ensure(holds: bool, member: &str, problem: &str) -> Result<(), Violation> {
    if holds { Ok(()) } else { Err(Violation::new(problem).under(member)) }
}

/// A string member, read by its type's own validator.
pub(crate) fn parsed<T: FromStr<Err: Display>>(value: &Value, name: &str) -> Result<T, Violation> {
    read_text(value, name, str::parse)
}

/// A member that holds an RFC 3339 time.
pub(crate) fn parsed_time(value: &Value, name: &str) -> Result<Timestamp, Violation> {
    let time = value[name].as_str().and_then(time::parse);
    time.ok_or_else(|| Violation::new(format!("must be {}", Shape::Time)).under(name))
}

/// A string member, read by `read`.
pub(crate) fn read_text<T, E: Display>(
    value: &Value,
    name: &str,
    read: impl FnOnce(&str) -> Result<T, E>,
) -> Result<T, Violation> {
    match value.get(name) {
        Some(Value::String(text)) => read(text).map_err(|error| format!("is invalid: {error}")),
        Some(_) => Err("must be a string".to_owned()),
        None => Err("is missing".to_owned()),
    }
    .map_err(|problem| Violation::new(problem).under(name))
}
