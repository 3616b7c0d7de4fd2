//! Two relays as peers: a first copy, a small difference in a large topic, and many topics in step.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};
use std::{fs, io};

use anyhow::ensure;
use rustix::process::Signal;
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};

use super::report::Goal;
use super::{Bench, NO_SEARCH};
use crate::measure;
use crate::relay::corpus::{FIRST_SECOND, Note};
use crate::relay::link::Batch;
use crate::relay::load::{drive, until};
use crate::relay::real;
use crate::relay::server::{BATCH_CONNECTIONS, Server};

const TOPIC: &str = "load/0";
const RECORDS: usize = 1_000_000;
const DIFFERENT: usize = 100;
const TOPICS: usize = 10_000;
/// So many records are signed, and then stored against the clock.
const STRETCH: usize = 50_000;
const IDLE: Duration = Duration::from_secs(20);

impl Bench {
    pub(super) async fn joining(&mut self) -> anyhow::Result<()> {
        self.large_topic().await?;
        self.many_topics().await
    }

    /// All its records have the same `authored/at`, so the differences lie evenly among them.
    async fn large_topic(&mut self) -> anyhow::Result<()> {
        let (count, theirs) = (self.scale.of(RECORDS), self.agora("").await?);
        let mut ingest = Duration::ZERO;
        for start in (0..count).step_by(STRETCH) {
            let notes = self.notes_of_one_second(STRETCH.min(count - start));
            let batches = Batch::all(&self.corpus, &notes);
            let (mut links, started) = (theirs.links(BATCH_CONNECTIONS).await?, Instant::now());
            drive(&mut links, &batches, async |link, batch| link.store(batch).await).await?;
            ingest += started.elapsed();
        }
        let ours = self.agora("").await?;
        let copy = join(&ours, theirs.address).await?;
        ensure!(ours.held().await? == count, "the first copy is not whole");
        let name = format!("First copy of {count} records, times batch ingest's rate");
        self.report.figure(&name, &[ingest.div_duration_f64(copy)], Goal::AtLeast(0.8));

        part(&ours).await?;
        for relay in [&ours, &theirs] {
            let notes = self.notes_of_one_second(DIFFERENT / 2);
            relay.fill(&self.corpus, &notes).await?;
        }
        let (address, bytes) = counted_way_to(theirs.address).await?;
        let mending = join(&ours, address).await?;
        ensure!(
            [ours.held().await?, theirs.held().await?] == [count + DIFFERENT; 2],
            "they differ"
        );
        let name = format!("Joining them when {DIFFERENT} differ");
        self.report.figure(&format!("{name}, MB"), &[megabytes(&bytes)], Goal::AtMost(1.0));
        let times = copy.div_duration_f64(mending);
        self.report.figure(&format!("{name}, times as fast"), &[times], Goal::AtLeast(50.0));
        self.report.remark(format!("The first copy took {copy:.1?}, and joining {mending:.2?}."));
        Ok(())
    }

    fn notes_of_one_second(&mut self, count: usize) -> Vec<Note> {
        let notes = self.corpus.notes_in(TOPIC, count).into_iter();
        notes.map(|note| Note { second: FIRST_SECOND, ..note }).collect()
    }

    async fn many_topics(&mut self) -> anyhow::Result<()> {
        let count = self.scale.of(TOPICS);
        let note = |number| self.corpus.note(format!("sensors/station-{number}"));
        let notes: Vec<Note> = (0..count).map(note).collect();
        let relays = [self.agora("").await?, self.agora("").await?];
        for relay in &relays {
            relay.fill(&self.corpus, &notes).await?;
        }
        let (address, bytes) = counted_way_to(relays[1].address).await?;
        join(&relays[0], address).await?;
        let name = format!("{count} topics in step");
        let traffic = megabytes(&bytes);
        self.report.figure(&format!("{name}, MB a comparison"), &[traffic], Goal::AtMost(2.0));

        let cpu = || -> anyhow::Result<Duration> {
            relays.iter().map(|relay| measure::cpu_time(relay.process.pid)).sum()
        };
        let before = cpu()?;
        tokio::time::sleep(IDLE).await;
        let share = 100.0 * cpu()?.saturating_sub(before).div_duration_f64(IDLE);
        self.report.figure(&format!("{name}, % of a core in between"), &[share], Goal::AtMost(1.0));
        Ok(())
    }
}

/// The time from SIGHUP until `relay` is in step with its new peer.
async fn join(relay: &Server, peer: SocketAddr) -> anyhow::Result<Duration> {
    relay.site.configure(&format!("{NO_SEARCH}[[peers]]\nurl = 'http://{peer}'"))?;
    let started = Instant::now();
    relay.process.signal(Signal::HUP)?;
    loop {
        let peers = peers(relay).await?;
        match peers[0]["state"].as_str() {
            Some("in-step") => return Ok(started.elapsed()),
            state => ensure!(matches!(state, None | Some("catching-up")), "{peers}"),
        }
        tokio::time::sleep(Duration::from_millis(10).max(started.elapsed() / 200)).await;
    }
}

async fn part(relay: &Server) -> anyhow::Result<()> {
    relay.site.configure(NO_SEARCH)?;
    relay.process.signal(Signal::HUP)?;
    until("the peer to go", async || Ok(peers(relay).await?[0].is_null())).await
}

async fn peers(relay: &Server) -> anyhow::Result<Value> {
    let token = fs::read_to_string(relay.site.data().join("operator.token"))?;
    let request = format!(
        "GET /v1/agora/status HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {}\r\n\r\n",
        token.trim()
    );
    let answer = relay.link().await?.exchange(request.as_bytes()).await?;
    Ok(answer.expect(200)?.json::<Value>()?["peers"].take())
}

fn megabytes(bytes: &AtomicUsize) -> f64 {
    real(bytes.load(Ordering::Relaxed)) / 1e6
}

/// An address that leads to `target`, and the bytes that have gone either way.
async fn counted_way_to(target: SocketAddr) -> io::Result<(SocketAddr, Arc<AtomicUsize>)> {
    let (listener, bytes) =
        (TcpListener::bind("127.0.0.1:0").await?, Arc::<AtomicUsize>::default());
    let (address, counted) = (listener.local_addr()?, bytes.clone());
    tokio::spawn(async move {
        while let Ok((near, _)) = listener.accept().await {
            tokio::spawn(pass_on(near, target, counted.clone()));
        }
    });
    Ok((address, bytes))
}

async fn pass_on(
    mut near: TcpStream,
    target: SocketAddr,
    bytes: Arc<AtomicUsize>,
) -> io::Result<()> {
    let mut far = TcpStream::connect(target).await?;
    near.set_nodelay(true).and(far.set_nodelay(true))?;
    let ((asked, answers), (answered, requests)) = (near.split(), far.split());
    tokio::select! {
        ended = copy(asked, requests, &bytes) => ended,
        ended = copy(answered, answers, &bytes) => ended,
    }
}

async fn copy(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    bytes: &AtomicUsize,
) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    while let length @ 1.. = from.read(&mut buffer).await? {
        bytes.fetch_add(length, Ordering::Relaxed);
        to.write_all(&buffer[..length]).await?;
    }
    Ok(())
}
