//! What an operator can do to records.

use serde::{Deserialize, Serialize};

use super::Relay;
use super::reading::unknown;
use crate::plan::{Action, Decision, Write};
use crate::policy::Cohort;
use crate::ports::{Decisions, Found, Listed, Position, Shelf, StoreError, Which};
use crate::{Author, Code, RecordId, Refusal, Topic, TopicPattern, b64};

/// As many as one transaction takes without keeping writers waiting.
const DECISIONS_AT_ONCE: usize = 256;
/// How many reads of the store one [`Batch`] makes at most.
const STEPS_IN_A_BATCH: usize = 16;

/// The records that an action in bulk is for.
#[derive(Debug, Clone)]
pub enum Target {
    /// All of one author's.
    Author(Author),
    /// All in these topics.
    Topics(TopicPattern),
}

/// One part of an action in bulk.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Batch {
    /// How many records it covered.
    pub records: u64,
    /// The `since` of the next part, if there may be one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
}

/// Where an action in bulk stands.
#[derive(Serialize, Deserialize)]
struct Progress {
    /// The topic in hand. With `after` at the end, it is done.
    topic: Option<Topic>,
    after: Position,
    /// The head when the action began. Records that it shows again move past this.
    through: Position,
}

impl Relay {
    /// Hides, shows or erases one record. An erased one leaves the files before this returns `Ok`.
    pub async fn moderate(&self, id: RecordId, action: Action) -> Result<(), Refusal> {
        match self.store.find(id).await?.ok_or_else(|| unknown(id))? {
            Found::Gone(gone) if action != Action::Erase => Err(Refusal::gone(id, gone.reason)),
            _ => self.decide(vec![Decision::new(id, action)]).await,
        }?;
        tracing::info!(%id, ?action, "the operator decided on a record");
        Ok(())
    }

    /// Applies `action` to the next part of `target`, or only counts it without one.
    pub async fn moderate_all(
        &self,
        target: &Target,
        action: Option<Action>,
        since: Option<&str>,
    ) -> Result<Batch, Refusal> {
        let start = Progress { topic: None, after: 0, through: self.store.head() };
        let read = |cursor| serde_json::from_slice(&b64::decode(cursor)?).ok();
        let mut progress = (since.map_or(Some(start), read))
            .ok_or_else(|| Code::InvalidCursor.because("since is no next_cursor of this route"))?;
        let (mut keys, mut is_done) = (Vec::new(), false);
        for _ in 0..STEPS_IN_A_BATCH {
            let Some(listed) = self.next_targets(target, &mut progress).await? else {
                is_done = true;
                break;
            };
            keys.extend(listed.iter().map(|one| one.key));
        }
        if let Some(action) = action {
            let ids = self.store.ids(&keys).await?;
            self.note(&ids.into_iter().map(|id| Decision::new(id, action)).collect::<Vec<_>>())
                .await?;
            tracing::info!(?target, ?action, records = keys.len(), "the operator decided in bulk");
            // Only at the end, or a backup would stop it after one part.
            if is_done && action == Action::Erase {
                self.wipe().await?;
            }
        }
        let cursor = || b64::encode(serde_json::json!(progress).to_string());
        Ok(Batch { records: keys.len() as u64, next_cursor: (!is_done).then(cursor) })
    }

    /// Carries out `decisions`, also on records that have yet to arrive.
    pub async fn decide(&self, decisions: Vec<Decision>) -> Result<(), Refusal> {
        self.note(&decisions).await?;
        let erases = decisions.iter().any(|decision| decision.action == Action::Erase);
        if erases { self.wipe().await } else { Ok(()) }
    }

    async fn note(&self, decisions: &[Decision]) -> Result<(), StoreError> {
        for some in decisions.chunks(DECISIONS_AT_ONCE) {
            self.store.write(Write::Decide(some.to_vec(), self.now()), None).await?;
        }
        Ok(())
    }

    async fn wipe(&self) -> Result<(), Refusal> {
        if !self.store.scrub().await? {
            return Err(Code::ErasurePending.because(
                "it is erased, but a backup or another reader still holds its bytes in the \
                 database's files; they go when that ends, and the status is degraded until then",
            ));
        }
        Ok(())
    }

    /// A part of the decisions that hold here, for another relay's operator to take as their own.
    pub async fn decisions(&self, since: Option<RecordId>) -> Result<Decisions, StoreError> {
        let mut part = self.store.decisions(since).await?;
        // As an operator's, a moderator's unhide would overrule every later marker.
        part.decisions.retain(|one| one.marker.is_none() || one.action == Action::Hide);
        Ok(part)
    }

    /// `None` once there are no more.
    async fn next_targets(
        &self,
        target: &Target,
        progress: &mut Progress,
    ) -> Result<Option<Vec<Listed>>, StoreError> {
        let Progress { topic, after, through } = progress;
        let mut listed = match target {
            Target::Author(_) if after >= through => return Ok(None),
            Target::Author(author) => {
                self.store.list(Shelf::Signer(author.fingerprint()), *after).await?
            }
            Target::Topics(pattern) => {
                if topic.is_none() || after >= through {
                    let next =
                        self.store.topics(pattern, Which::All, topic.as_ref(), 1).await?.pop();
                    (*topic, *after) = (next.map(|summary| summary.topic), 0);
                }
                let Some(topic) = topic.clone() else { return Ok(None) };
                self.store
                    .list(Shelf::Cohort(&Cohort::Topic(topic, None), Which::All), *after)
                    .await?
            }
        };
        listed.retain(|one| one.place <= *through);
        *after = listed.last().map_or(*through, |last| last.place);
        Ok(Some(listed))
    }
}
