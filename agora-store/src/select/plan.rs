//! A selection as conditions on a record, and the indexes that could lead to its matches.

use std::ops::Range;

use agora_core::ports::{Place, Position, Selection, Which};
use agora_core::{Author, By, Filter, Fingerprint, Order, RecordId, Scope, Subject, Words};
use sqlx::SqliteConnection;

use super::reach::{FEW_LISTS, Reach};
use super::thread;
use super::values::Values;
use crate::columns::flags_of;
use crate::revisions::CURRENT;
use crate::search;

/// One of the things that a selection asks of a record.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Demand {
    Place,
    Flags,
    Topic,
    Kind,
    Author(usize),
    Tag,
    Subject(usize),
    Parent,
    Thread,
    Period,
    Words,
    Current,
}

/// Entries of an index, among which are all the matches.
#[derive(Clone)]
pub(super) struct Source {
    /// Gives `number`, `tie`, `record` and `flags`. It has no `ORDER BY`.
    pub(super) select: String,
    /// What `number` and `tie` are a place in, if the index can give them in that order.
    pub(super) by: Option<By>,
    /// What every entry is known to meet.
    pub(super) meets: Vec<Demand>,
    /// It goes by records' keys, and has each record that has moved mixed in, unseen.
    has_moved: bool,
}

impl Source {
    pub(super) fn new(select: String, by: Option<By>, meets: &[Demand]) -> Self {
        Self { select, by, meets: meets.to_vec(), has_moved: false }
    }
}

/// How much a caller is about to look at.
#[derive(Clone, Copy)]
pub(super) struct Effort {
    pub(super) window: usize,
    /// It is a first try, which hopes that whatever it looks at matches.
    pub(super) is_glance: bool,
    /// The most entries of a source that is not in the order wanted.
    pub(super) members: usize,
}

pub(super) struct Plan {
    pub(super) values: Values,
    pub(super) by: By,
    /// Sources that have fewer entries than [`Plan::widest`], as a rule. The likeliest is first.
    pub(super) narrower: Vec<Source>,
    reach: Reach,
    /// On the record `r` and its entry `looked`. The cheapest are first.
    conditions: Vec<(Demand, String)>,
    flags: &'static str,
    /// The bounds of positions, the first of which is left out, and of `(authored, id)`, which
    /// both are.
    positions: [String; 2],
    times: [String; 2],
}

/// The condition that the record `r` is neither a withdrawal nor replaced. It reads no row of `r`.
pub(super) fn is_current() -> String {
    format!(
        "NOT EXISTS (SELECT 1 FROM records INDEXED BY withdrawing_records
                     WHERE record = r.record AND withdraws IS NOT NULL)
         AND NOT EXISTS (SELECT 1 FROM revisions AS v WHERE v.record = r.record AND v.id <> {CURRENT})"
    )
}

impl Plan {
    pub(super) async fn of(
        db: &mut SqliteConnection,
        Selection { scope, filter, which, through }: Selection<'_>,
        order: Order,
        past: Option<Place>,
        effort: Effort,
    ) -> sqlx::Result<Self> {
        let mut values = Values::default();
        let reach = Reach::of(db, scope, effort.window, &mut values).await?;
        let positions = positions(order, past, through).map(|bound| values.integer(bound));
        let times = times(order, past, filter.period())
            .map(|(number, tie)| format!("({}, {})", values.integer(number), values.blob(tie)));
        let (by, flags, narrower, conditions) =
            (order.by(), flags_of(which), Vec::new(), Vec::new());
        let mut plan = Self { values, by, narrower, reach, conditions, flags, positions, times };
        plan.place(which);
        let Filter { kinds, authors, tags, about, parents, threads, words, current, .. } = filter;
        plan.parents(parents);
        plan.tags(tags);
        if let Some(about) = about {
            plan.subject(about);
        }
        plan.authors(authors);
        match scope {
            Scope::Subject(about) => plan.subject(about),
            Scope::Author(author) => plan.authors(std::slice::from_ref(author)),
            _ => {}
        }
        if let Some(words) = words {
            plan.words(words, effort);
        }
        plan.kinds(kinds);
        if filter.from.is_some() || filter.until.is_some() {
            plan.period(filter.period());
        }
        plan.conditions.extend(current.then(|| (Demand::Current, is_current())));
        plan.threads(threads, effort);
        Ok(plan)
    }

    /// The source that has every record of the scope's topics, in the plan's order.
    pub(super) fn widest(&self) -> Source {
        match (self.by, self.reach.ids_for(1)) {
            (By::Authored, _) => self.timeline(),
            (By::Received, Some(ids)) => {
                self.by_position("topic", &format!("topic {ids}"), &[Demand::Topic])
            }
            (By::Received, None) => self.by_key("records NOT INDEXED WHERE", &[]),
        }
    }

    /// The last record of each topic.
    pub(super) fn last_of_each(&self) -> Source {
        let (ids, times) =
            (self.reach.ids_for(1).unwrap_or("= NULL"), self.within_times("authored, id"));
        self.sorted(
            &format!(
                "SELECT (SELECT record FROM timeline WHERE topic = t.id AND {times}
                         ORDER BY authored DESC, id DESC LIMIT 1) AS record
                 FROM topics AS t WHERE t.id {ids}"
            ),
            &[],
        )
    }

    /// The records that `members` selects, with their places in the plan's order.
    pub(super) fn sorted(&self, members: &str, meets: &[Demand]) -> Source {
        let (place, bodies) = match self.by {
            By::Received => ("position AS number, NULL AS tie", ""),
            By::Authored => ("authored AS number, id AS tie", "CROSS JOIN bodies USING (record)"),
        };
        let select = format!(
            "SELECT {place}, record, flags FROM (SELECT record FROM ({members}))
             CROSS JOIN records USING (record) {bodies}"
        );
        let meets: Vec<_> =
            meets.iter().copied().filter(|demand| *demand != Demand::Place).collect();
        Source::new(select, Some(self.by), &meets)
    }

    /// What remains to be checked of the entries of `source`.
    pub(super) fn unmet(&self, source: &Source) -> Vec<String> {
        let unmet = |(demand, condition): &(Demand, String)| match demand {
            _ if !source.meets.contains(demand) => Some(condition.clone()),
            _ => source.has_moved.then(|| format!("(r.position = r.record OR {condition})")),
        };
        self.conditions.iter().filter_map(unmet).collect()
    }

    /// Whether `source` leaves out what is beyond the scope's topics.
    pub(super) fn keeps_to_topics(&self, source: &Source) -> bool {
        self.reach.condition.is_none() || source.meets.contains(&Demand::Topic)
    }

    fn place(&mut self, which: Which) {
        let is_there = match self.by {
            By::Received => "r.position = looked.number".to_owned(),
            By::Authored => self.within_times("looked.number, looked.tie"),
        };
        self.conditions
            .push((Demand::Place, format!("{is_there} AND {}", self.within("r.position"))));
        self.conditions
            .extend((which != Which::All).then(|| (Demand::Flags, format!("r.{}", self.flags))));
        self.conditions.extend(self.reach.condition.clone().map(|topic| (Demand::Topic, topic)));
    }

    fn parents(&mut self, parents: &[Option<RecordId>]) {
        if parents.is_empty() {
            return;
        }
        let parent =
            format!("parent {}", self.values.any_blob(parents.iter().flatten().map(|id| id.0)));
        if parents.contains(&None) {
            return self
                .conditions
                .push((Demand::Parent, format!("(r.parent IS NULL OR r.{parent})")));
        }
        self.conditions.push((Demand::Parent, format!("r.{parent}")));
        self.narrower.push(match self.reach.ids_for(parents.len()) {
            Some(ids) => self.by_position(
                "parent",
                &format!("{parent} AND topic {ids}"),
                &[Demand::Parent, Demand::Topic],
            ),
            None => Source::new(
                format!("SELECT record FROM records WHERE {parent}"),
                None,
                &[Demand::Parent],
            ),
        });
    }

    fn tags(&mut self, tags: &[String]) {
        if tags.is_empty() {
            return;
        }
        let anywhere: Vec<_> = tags.iter().map(|tag| Fingerprint::of_tag(tag, None)).collect();
        let has = anywhere.iter().map(|tag| format!("instr(r.tags, {})", self.values.blob(tag.0)));
        self.conditions.push((Demand::Tag, format!("({})", has.collect::<Vec<_>>().join(" OR "))));
        match self.reach.names.as_ref().filter(|topics| topics.len() * tags.len() <= FEW_LISTS) {
            Some(topics) => {
                let each = tags.iter().flat_map(|tag| {
                    topics.iter().map(|topic| Fingerprint::of_tag(tag, Some(topic)))
                });
                self.marks(&each.collect::<Vec<_>>(), &[Demand::Tag, Demand::Topic]);
            }
            None => self.marks(&anywhere, &[Demand::Tag]),
        }
    }

    fn subject(&mut self, about: &Subject) {
        let (mark, demand) = (about.fingerprint(), Demand::Subject(self.conditions.len()));
        self.conditions.push((demand, format!("instr(r.subjects, {})", self.values.blob(mark.0))));
        self.marks(&[mark], &[demand]);
    }

    fn authors(&mut self, authors: &[Author]) {
        if authors.is_empty() {
            return;
        }
        let author = format!(
            "author {}",
            self.values.any_blob(authors.iter().map(|one| one.fingerprint().0))
        );
        let demand = Demand::Author(self.conditions.len());
        self.conditions.push((demand, format!("r.{author}")));
        self.narrower.push(self.by_position("author", &author, &[demand]));
    }

    fn kinds(&mut self, kinds: &[String]) {
        if kinds.is_empty() {
            return;
        }
        let kind = format!("kind {}", self.values.any_text(kinds));
        self.conditions.push((Demand::Kind, format!("r.{kind}")));
        let index = |ids| {
            self.by_position(
                "kind",
                &format!("topic {ids} AND {kind}"),
                &[Demand::Kind, Demand::Topic],
            )
        };
        self.narrower.extend(self.reach.ids_for(kinds.len()).map(index));
    }

    fn period(&mut self, Range { start, end }: Range<i64>) {
        let (from, until) = (self.values.integer(start), self.values.integer(end));
        self.conditions
            .push((Demand::Period, format!("r.authored >= {from} AND r.authored < {until}")));
        if self.by == By::Received {
            self.narrower.push(self.timeline());
        }
    }

    /// A topic's term only speeds a search up, since another topic can be made to share it.
    fn words(&mut self, words: &Words, effort: Effort) {
        let topics = self.reach.names.as_deref().unwrap_or_default();
        let [in_topics, first] =
            [topics, if effort.is_glance { &[] } else { topics }].map(|topics| {
                format!("words MATCH {}", self.values.text(search::expression(words, topics)))
            });
        let condition = format!(
            "+r.record IN (SELECT rowid FROM words WHERE {in_topics}
                 AND rowid >= (SELECT min(record) FROM looked) AND rowid <= (SELECT max(record) FROM looked))"
        );
        self.conditions.push((Demand::Words, condition));
        self.narrower.push(match self.by {
            By::Received => self.by_key(&format!("words WHERE {first} AND"), &[Demand::Words]),
            By::Authored => Source::new(
                format!("SELECT rowid AS record FROM words WHERE {first}"),
                None,
                &[Demand::Words],
            ),
        });
    }

    fn threads(&mut self, roots: &[RecordId], effort: Effort) {
        if roots.is_empty() {
            return;
        }
        let roots = thread::Roots::bind(roots, &mut self.values);
        self.conditions.push((Demand::Thread, roots.condition()));
        let members = roots.members(&self.values.integer(effort.members));
        self.narrower.insert(0, Source::new(members, None, &[Demand::Thread]));
    }

    fn marks(&mut self, marks: &[Fingerprint], meets: &[Demand]) {
        let distinct = if marks.len() > 1 { "DISTINCT" } else { "" };
        let mark = format!("mark {}", self.values.any_blob(marks.iter().map(|mark| mark.0)));
        self.narrower.push(self.positioned(distinct, "marks", &mark, meets));
    }

    fn by_position(&self, index: &str, condition: &str, meets: &[Demand]) -> Source {
        self.positioned("", &format!("records INDEXED BY records_by_{index}"), condition, meets)
    }

    fn positioned(&self, distinct: &str, table: &str, condition: &str, meets: &[Demand]) -> Source {
        let select = format!(
            "SELECT {distinct} position AS number, NULL AS tie, record, flags FROM {table}
             WHERE {condition} AND {} AND {}",
            self.flags,
            self.within("position")
        );
        Source::new(select, Some(By::Received), &[meets, &[Demand::Place, Demand::Flags]].concat())
    }

    /// A record's key is its position, unless it has moved.
    fn by_key(&self, table_where: &str, meets: &[Demand]) -> Source {
        let select = format!(
            "SELECT rowid AS number, NULL AS tie, rowid AS record, NULL AS flags FROM {table_where} {}
             UNION ALL SELECT position, NULL, record, NULL FROM records INDEXED BY moved_records
             WHERE position <> record AND {}",
            self.within("rowid"),
            self.within("position")
        );
        Source { has_moved: true, ..Source::new(select, Some(By::Received), meets) }
    }

    fn timeline(&self) -> Source {
        let (index, meets): (_, &[_]) = match self.reach.ids_for(1) {
            Some(ids) => (
                format!("INDEXED BY sqlite_autoindex_timeline_1 WHERE topic {ids} AND"),
                &[Demand::Period, Demand::Topic],
            ),
            None => ("INDEXED BY whole_timeline WHERE".to_owned(), &[Demand::Period]),
        };
        let select = format!(
            "SELECT authored AS number, id AS tie, record, NULL AS flags FROM timeline {index} {}",
            self.within_times("authored, id")
        );
        Source::new(select, Some(By::Authored), meets)
    }

    fn within(&self, position: &str) -> String {
        let [after, through] = &self.positions;
        format!("{position} > {after} AND {position} <= {through}")
    }

    fn within_times(&self, place: &str) -> String {
        let [after, before] = &self.times;
        format!("({place}) > {after} AND ({place}) < {before}")
    }
}

fn positions(order: Order, past: Option<Place>, through: Position) -> [Position; 2] {
    match (order, past.map(Place::position)) {
        (Order::Oldest(By::Received), Some(past)) => [past, through],
        (Order::Newest(By::Received), Some(past)) => [0, through.min(past.saturating_sub(1))],
        _ => [0, through],
    }
}

/// One bound at each end, or SQLite might seek by the looser. The empty tie comes before any id.
fn times(order: Order, past: Option<Place>, period: Range<i64>) -> [(i64, Vec<u8>); 2] {
    let (after, before) = ((period.start, Vec::new()), (period.end, Vec::new()));
    match (order, past.map(|place| (place.number, place.id.0.to_vec()))) {
        (Order::Oldest(By::Authored), Some(past)) => [after.max(past), before],
        (Order::Newest(By::Authored), Some(past)) => [after, before.min(past)],
        _ => [after, before],
    }
}
