//! Following both logs between comparisons. What comes while one batch is on its way makes the next.

use std::convert::Infallible;

use agora_core::ports::{Edit, Note, Position};
use agora_core::{Code, Lookup, News, Query, RawRecord, Relay, Scope, Subscription};
use agora_http::client::{ClientError, RawEvent, RawStream};
use tokio::sync::mpsc;

use crate::interest::Interest;
use crate::side::{Failure, OURS, Remote};
use crate::standing::Standing;
use crate::transfer::{Transfer, Wanted};

/// The space that holds a mirror's place in each of its streams.
pub(crate) const CURSORS: &str = "mirror";

/// Events that wait to be stored, and so the most in one commit.
const EVENTS_AT_ONCE: usize = 256;

pub(crate) fn cursor_key(scope: &Scope) -> Vec<u8> {
    scope.fingerprint().0.into()
}

pub(crate) fn cursor_edit(scope: &Scope, cursor: String) -> Edit {
    Edit::Put(CURSORS, Note { key: cursor_key(scope), value: cursor.into(), ..Note::default() })
}

/// The cursor for what the peer admits to `scope` from now on.
pub(crate) async fn present(remote: &Remote, scope: &Scope) -> Result<String, Failure> {
    let mut stream = open(remote, scope, None).await?;
    loop {
        match stream.next().await.map_err(|error| remote.failure(error))? {
            RawEvent::Cursor(cursor) => return Ok(cursor),
            RawEvent::Protected(_) => {}
            _ => return Err(Failure::Unfit("its stream does not open with a cursor".to_owned())),
        }
    }
}

pub(crate) async fn open(
    remote: &Remote,
    scope: &Scope,
    since: Option<&str>,
) -> Result<RawStream, Failure> {
    let query = Query { since: since.map(str::to_owned), ..Query::new(scope.clone()) };
    remote.ask(remote.client.subscribe(&query)).await
}

/// One of the peer's streams.
pub(crate) struct Pull<'a> {
    pub(crate) transfer: Transfer<'a>,
    pub(crate) remote: &'a Remote,
    pub(crate) interest: &'a Interest,
    pub(crate) standing: &'a Standing,
    pub(crate) scope: &'a Scope,
    pub(crate) keeps_cursor: bool,
}

impl Pull<'_> {
    pub(crate) async fn run(self, mut stream: RawStream) -> Result<Infallible, Failure> {
        let (sender, mut receiver) = mpsc::channel(EVENTS_AT_ONCE);
        let reading = async {
            loop {
                let event = stream.next().await.map_err(|error| self.remote.failure(error))?;
                let _ = sender.send(event).await;
            }
        };
        let storing = async {
            loop {
                let mut events = Vec::new();
                receiver.recv_many(&mut events, EVENTS_AT_ONCE).await;
                self.store(events).await?;
            }
        };
        tokio::select! {
            ended = reading => ended,
            ended = storing => ended,
        }
    }

    async fn store(&self, events: Vec<RawEvent>) -> Result<(), Failure> {
        let (mut records, mut edit) = (Vec::new(), None);
        for event in events {
            match event {
                RawEvent::Record(text) => {
                    let record = RawRecord::read(text).map_err(|_| {
                        let garbled = "its stream holds something that is no record".to_owned();
                        self.remote.failure(ClientError::Garbled(garbled))
                    })?;
                    records.extend(self.interest.covers(&record.topic).then_some(record));
                }
                RawEvent::Protected(topic) if self.interest.covers(&topic) => {
                    self.transfer.sides[OURS].protect(&topic).await?;
                }
                RawEvent::Cursor(cursor) if self.keeps_cursor => {
                    edit = Some(cursor_edit(self.scope, cursor));
                }
                RawEvent::Pruned if self.keeps_cursor => self.standing.handle_pruned(),
                _ => {}
            }
        }
        if records.is_empty() && edit.is_none() {
            return Ok(());
        }
        self.transfer.take_in(records, edit).await
    }
}

/// Our own log is the queue of what is to go to the peer, and `log` is its cursor.
pub(crate) async fn push(
    transfer: Transfer<'_>,
    relay: &Relay,
    interest: &Interest,
    mut log: Subscription,
) -> Result<Infallible, Failure> {
    // Only ids wait here. Whether a record may leave is asked when it does.
    let (sender, mut receiver) = mpsc::channel(4 * Lookup::MAX_IDS);
    let reading = async {
        loop {
            let news = log.next().await?;
            let news = news.ok_or_else(|| Code::Overloaded.because("it is stopping"))?;
            let News::Records(delivery) = news else { continue };
            for record in &delivery.records {
                if interest.covers(&record.topic) && relay.lets_leave(&record.topic) {
                    let _ = sender.send(Wanted::new(record.id, record.topic.clone())).await;
                }
            }
        }
    };
    let sending = async {
        loop {
            let mut wanted = Vec::new();
            receiver.recv_many(&mut wanted, sender.max_capacity()).await;
            transfer.carry(OURS, wanted, Position::MAX).await?;
        }
    };
    tokio::select! {
        ended = reading => ended,
        ended = sending => ended,
    }
}
