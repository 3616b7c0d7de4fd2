//! A selection as the parameters of a request, both ways.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::str::FromStr;

use jiff::Timestamp;

use super::{By, Filter, Order, Query, Scope};
use crate::{Author, Code, Refusal, Subject, json, quoted, time};

const SELECTING: [&str; 14] = [
    "topic",
    "prefix",
    "about_kind",
    "about_id",
    "kind",
    "author",
    "tag",
    "parent",
    "thread",
    "from",
    "until",
    "q",
    "current",
    "since",
];
/// Those of a page that has the published attestation.
const PLAIN: [&str; 7] =
    ["topic", "about_kind", "about_id", "since", "limit", "kind", "include_flagged"];

/// What a selection is used for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Use {
    /// A page.
    Page,
    /// A count.
    Count,
    /// A stream.
    Stream,
}

impl Use {
    fn takes(self, name: &str) -> bool {
        let own: &[&str] = match self {
            Self::Page => {
                &["include_flagged", "limit", "order", "by", "back", "latest_per", "with"]
            }
            // So that a page's parameters can be counted as they are.
            Self::Count => &["include_flagged", "limit", "order", "by"],
            Self::Stream => &[],
        };
        SELECTING.contains(&name) || own.contains(&name)
    }
}

/// The names and values of a request, in NFC and otherwise as they were spelt. An attestation
/// repeats them.
#[derive(Debug, Clone, Default)]
pub struct Parameters {
    pairs: Vec<(String, String)>,
    /// The author whose listing this is, which only a path can say.
    listing: Option<Author>,
}

impl Parameters {
    /// Those of a query string. Names that begin with `_` are left out.
    pub fn new(pairs: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Self {
        let mut parameters = Self::default();
        for (name, value) in pairs.into_iter().filter(|(name, _)| !name.as_ref().starts_with('_')) {
            parameters.add(name.as_ref(), [value.as_ref()]);
        }
        parameters
    }

    /// Adds the scope that the request's path names.
    pub fn within(mut self, scope: &Scope) -> Result<Self, Refusal> {
        let taken: &[&str] = match scope {
            Scope::Author(_) => &["topic", "prefix", "author"],
            _ => &["topic", "prefix"],
        };
        if let Some(name) = taken.iter().find(|name| self.has(name)) {
            return Err(invalid(format!("{name} does not apply to this route")));
        }
        self.add_scope(scope);
        Ok(self)
    }

    /// Takes out a parameter that is no part of the selection.
    pub fn take<T: FromStr<Err: Display>>(&mut self, name: &str) -> Result<Option<T>, Refusal> {
        let value = self.one(name)?;
        self.pairs.retain(|(other, _)| other != name);
        Ok(value)
    }

    /// The names and values, in order.
    pub fn pairs(&self) -> &[(String, String)] {
        &self.pairs
    }

    /// Refuses a name that the route does not take: a mistyped filter would otherwise give the
    /// wrong records.
    pub fn check_names(&self, is_taken: impl Fn(&str) -> bool) -> Result<(), Refusal> {
        match self.pairs.iter().find(|(name, _)| !is_taken(name)) {
            Some((name, _)) => {
                Err(invalid(format!("{} is no parameter of this route", quoted(name))))
            }
            None => Ok(()),
        }
    }

    /// Reads the selection.
    pub fn to_query(&self, purpose: Use) -> Result<Query, Refusal> {
        self.check_names(|name| purpose.takes(name))?;
        let mut filter = self.filter()?;
        let query = Query {
            scope: self.scope(&mut filter)?,
            filter,
            order: self.order()?,
            since: self.one("since")?,
            back: self.one("back")?,
            limit: self.one("limit")?.unwrap_or(Query::DEFAULT_LIMIT),
            include_flagged: self.one("include_flagged")?.unwrap_or_default(),
            with_replies: self.choice("with", &[("replies", ())])?.is_some(),
        };
        query.check().map(|()| query)
    }

    /// Whether a page of these has the published attestation.
    pub(crate) fn are_plain(&self) -> bool {
        let is_plain = |name: &str| PLAIN.contains(&name) && self.values(name).count() == 1;
        self.pairs.iter().all(|(name, _)| is_plain(name))
    }

    /// The `query/selection` of any other.
    pub(crate) fn stated(&self) -> BTreeMap<&str, BTreeSet<String>> {
        let mut stated = BTreeMap::<_, BTreeSet<_>>::new();
        for (name, value) in &self.pairs {
            stated.entry(name.as_str()).or_default().insert(value.clone());
        }
        stated.entry("limit").or_insert_with(|| [Query::DEFAULT_LIMIT.to_string()].into());
        stated
    }

    fn scope(&self, filter: &mut Filter) -> Result<Scope, Refusal> {
        if let Some(author) = &self.listing {
            filter.authors.clear();
            return Ok(Scope::Author(author.clone()));
        }
        let topics = self.values("topic").map(str::parse).collect::<Result<Vec<_>, _>>();
        let topics = topics.map_err(|error| Code::InvalidTopicKey.because(error))?;
        match (self.one::<String>("prefix")?, topics.is_empty()) {
            (None, false) => Scope::of_topics(topics),
            (Some(prefix), true) => Scope::of_prefix(&prefix),
            (Some(_), false) => Err(invalid("give either topic or prefix")),
            (None, true) => (filter.about.take().map(Scope::Subject))
                .ok_or_else(|| invalid("give topic, prefix, or about_kind with about_id")),
        }
    }

    fn filter(&self) -> Result<Filter, Refusal> {
        let about = match (self.one::<String>("about_kind")?, self.one::<String>("about_id")?) {
            (None, None) => None,
            (Some(kind), Some(id)) => Some(Subject::new(&kind, &id)?),
            _ => return Err(invalid("about_kind and about_id go together")),
        };
        let parent = |text| (text != "none").then(|| parsed("parent", text)).transpose();
        Ok(Filter {
            kinds: self.all("kind")?,
            authors: self.all("author")?,
            tags: self.all("tag")?,
            about,
            parents: self.values("parent").map(parent).collect::<Result<_, _>>()?,
            threads: self.all("thread")?,
            from: self.time("from")?,
            until: self.time("until")?,
            words: self.one("q")?,
            current: self.one("current")?.unwrap_or_default(),
        })
    }

    fn order(&self) -> Result<Order, Refusal> {
        let by = self.choice("by", &[("received", By::Received), ("authored", By::Authored)])?;
        let is_newest = self.choice("order", &[("oldest", false), ("newest", true)])?;
        match (self.choice("latest_per", &[("topic", ())])?, is_newest, by) {
            (Some(()), None, None) => Ok(Order::LatestPerTopic),
            (Some(()), ..) => Err(invalid("latest_per goes with neither order nor by")),
            (None, Some(true), _) => Ok(Order::Newest(by.unwrap_or(By::Received))),
            (None, ..) => Ok(Order::Oldest(by.unwrap_or(By::Received))),
        }
    }

    fn time(&self, name: &str) -> Result<Option<Timestamp>, Refusal> {
        let wrong = || invalid(format!("{name} must be a time such as 2026-01-31T12:00:00Z"));
        self.one::<String>(name)?.map(|text| time::parse(&text).ok_or_else(wrong)).transpose()
    }

    fn choice<T: Copy>(&self, name: &str, choices: &[(&str, T)]) -> Result<Option<T>, Refusal> {
        let Some(given) = self.one::<String>(name)? else { return Ok(None) };
        let chosen = choices.iter().find(|(word, _)| *word == given).map(|(_, value)| Some(*value));
        chosen.ok_or_else(|| {
            let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
            invalid(format!("{name} must be {}", words.join(" or ")))
        })
    }

    fn one<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>, Refusal> {
        if self.values(name).nth(1).is_some() {
            return Err(invalid(format!("{name} may be given only once")));
        }
        Ok(self.all(name)?.pop())
    }

    fn all<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Vec<T>, Refusal> {
        self.values(name).map(|text| parsed(name, text)).collect()
    }

    fn values(&self, name: &str) -> impl Iterator<Item = &str> {
        self.pairs.iter().filter(move |(other, _)| other == name).map(|(_, value)| value.as_str())
    }

    fn has(&self, name: &str) -> bool {
        self.values(name).next().is_some()
    }

    fn add(&mut self, name: &str, values: impl IntoIterator<Item: ToString>) {
        let pair = |value: String| (name.to_owned(), json::nfc(&value).into_owned());
        self.pairs.extend(values.into_iter().map(|value| pair(value.to_string())));
    }

    fn add_subject(&mut self, subject: Option<&Subject>) {
        self.add("about_kind", subject.map(Subject::kind));
        self.add("about_id", subject.map(Subject::id));
    }

    fn add_scope(&mut self, scope: &Scope) {
        match scope {
            Scope::Topic(_) | Scope::Topics(_) => self.add("topic", scope.topics()),
            Scope::Prefix(prefix) => self.add("prefix", [prefix]),
            Scope::Subject(subject) => self.add_subject(Some(subject)),
            Scope::Author(author) => {
                self.add("author", [author]);
                self.listing = Some(author.clone());
            }
        }
    }
}

impl Query {
    /// Its parameters, less those that `purpose` does not take.
    pub fn parameters(&self, purpose: Use) -> Parameters {
        let Self { scope, filter, order, since, back, limit, include_flagged, with_replies } = self;
        let parent = |id: &Option<_>| id.as_ref().map_or("none".to_owned(), ToString::to_string);
        let mut all = Parameters::default();
        all.add_scope(scope);
        all.add_subject(filter.about.as_ref());
        all.add("kind", &filter.kinds);
        all.add("author", &filter.authors);
        all.add("tag", &filter.tags);
        all.add("parent", filter.parents.iter().map(parent));
        all.add("thread", &filter.threads);
        all.add("from", filter.from.map(time::format));
        all.add("until", filter.until.map(time::format));
        all.add("q", &filter.words);
        all.add("current", filter.current.then_some(true));
        match order {
            Order::LatestPerTopic => all.add("latest_per", ["topic"]),
            Order::Oldest(by) | Order::Newest(by) => {
                all.add("order", order.descends().then_some("newest"));
                all.add("by", (*by == By::Authored).then_some("authored"));
            }
        }
        all.add("since", since);
        all.add("back", back);
        all.add("limit", [limit]);
        all.add("include_flagged", include_flagged.then_some(true));
        all.add("with", with_replies.then_some("replies"));
        all.pairs.retain(|(name, _)| purpose.takes(name));
        all
    }
}

fn parsed<T: FromStr<Err: Display>>(name: &str, text: &str) -> Result<T, Refusal> {
    text.parse().map_err(|error| invalid(format!("{name}: {error}")))
}

fn invalid(problem: impl Display) -> Refusal {
    Code::InvalidQuery.because(problem)
}
