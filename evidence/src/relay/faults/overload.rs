//! More requests, connections or streams than the relay can take.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use anyhow::{bail, ensure};
use futures_util::future::try_join;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::{Trial, during, every};
use crate::measure::percentile;
use crate::relay::corpus;
use crate::relay::link::{self, Answer, Batch};
use crate::relay::load::{drive, until};
use crate::relay::real;
use crate::relay::server::{BATCH_CONNECTIONS, Server};

const TOPIC: &str = "busy";
/// Connections lie idle while the load is signed.
const SETTINGS: &str = "limits.header_timeout = '1h'";
const EXCESS: u32 = 10;
const BATCH_LINES: usize = 200;
/// Batches that are timed to find the sustainable rate. The overload lasts five times as long.
const CALIBRATION: usize = 150;
const CROWD: usize = 4000;
const CROWD_REQUESTS: usize = 100_000;
/// For the median refusal, and for every answer about health. The load shares the relay's cores.
const QUICK: Duration = Duration::from_secs(2);
const MAX_MEMORY_MIB: f64 = 384.0;

/// What was seen of a relay under too much load.
#[derive(Default)]
struct Watch {
    stored: Cell<usize>,
    refusals: RefCell<Vec<Duration>>,
    slowest_health: Cell<Duration>,
    memory_mib: Cell<f64>,
}

impl Watch {
    /// Notes a refusal, and fails at an answer that is neither that nor a success.
    fn is_refusal(&self, answer: &Answer, asked: Instant) -> anyhow::Result<bool> {
        match answer.status {
            200 | 201 => return Ok(false),
            429 | 503 => self.refusals.borrow_mut().push(asked.elapsed()),
            _ => bail!("under load: {}", answer.excerpt()),
        }
        Ok(true)
    }

    /// Each probe opens a connection, as a supervisor would.
    async fn probe(&self, server: &Server) -> anyhow::Result<()> {
        let health = every(Duration::from_millis(100), async || {
            let asked = Instant::now();
            server.get("/healthz").await?.expect(200)?;
            self.slowest_health.update(|slowest| slowest.max(asked.elapsed()));
            Ok(())
        });
        let memory = every(Duration::from_millis(20), async || {
            self.memory_mib.set(self.memory_mib.get().max(server.process.resident_mib()?));
            Ok(())
        });
        try_join(health, memory).await.map(drop)
    }

    /// `before` is how many records the relay held at the start.
    async fn judge(self, server: &Server, before: usize) -> anyhow::Result<String> {
        let (stored, held) = (self.stored.get(), server.held().await? - before);
        ensure!(stored == held, "{stored} records were acknowledged, but {held} stored");
        let (health, memory) = (self.slowest_health.get(), self.memory_mib.get());
        ensure!(health <= QUICK, "health took {health:.1?}");
        ensure!(memory <= MAX_MEMORY_MIB, "memory reached {memory:.0} MiB");
        let refusals = self.refusals.into_inner();
        let refused = if refusals.is_empty() {
            "No request was refused".to_owned()
        } else {
            let [p50, p99] = [50, 99].map(|percent| percentile(&refusals, percent));
            ensure!(p50 <= QUICK, "a refusal took {p50:.1?}");
            format!("{} requests got 503, in {p50:.0?} (p99 {p99:.0?})", refusals.len())
        };
        Ok(format!(
            "{refused}. Memory peaked at {memory:.0} MiB, and `/healthz` answered within \
             {health:.0?}. Exactly the {stored} acknowledged records were stored."
        ))
    }
}

impl Trial {
    /// The load is open: requests go out on time, however many wait for an answer.
    pub(super) async fn overload(&self) -> anyhow::Result<String> {
        let (server, count) = (self.site(SETTINGS)?.start().await?, self.scale.of(CALIBRATION));
        let batches =
            |count| (0..count).map(|_| self.batch(TOPIC, BATCH_LINES)).collect::<Vec<_>>();
        let (first, mut links) = (batches(count), server.links(BATCH_CONNECTIONS).await?);
        let started = Instant::now();
        drive(&mut links, &first, async |link, batch| link.store(batch).await).await?;
        let each = started.elapsed().div_f64(real(count));

        // A refused batch is offered again. The load ends when none is left, or at the latest
        // after as many offers as the relay could refuse meanwhile.
        let (unsent, idle) = (RefCell::new(batches(count * 5)), RefCell::new(links));
        let (watch, offered, started) = (Watch::default(), Cell::new(0_u32), Instant::now());
        let ticks = stream::unfold(tokio::time::interval(each / EXCESS), async |mut pace| {
            let due = pace.tick().await.into_std();
            let batch = unsent.borrow_mut().pop()?;
            Some((anyhow::Ok((batch, due)), pace))
        });
        let last_offer = Cell::new(started);
        let offer = async |(batch, due): (Batch, Instant)| {
            let spare = idle.borrow_mut().pop();
            let mut link = if let Some(link) = spare { link } else { server.link().await? };
            offered.update(|count| count + 1);
            last_offer.set(Instant::now());
            let answer = link.exchange(&batch.request).await?;
            if watch.is_refusal(&answer, due)? {
                unsent.borrow_mut().push(batch);
            } else {
                let stored = answer.lines_with(201);
                ensure!(stored + answer.lines_with(503) == BATCH_LINES, "{}", answer.excerpt());
                watch.stored.update(|count| count + stored);
            }
            idle.borrow_mut().push(link);
            Ok(())
        };
        let load = ticks.take(count * 5 * EXCESS as usize).try_for_each_concurrent(None, offer);
        during(load, watch.probe(&server)).await?;
        let excess = (each * offered.get()).div_duration_f64(last_offer.get() - started);
        let (sustained, kept) = (
            real(BATCH_LINES) / each.as_secs_f64(),
            real(watch.stored.get()) / started.elapsed().as_secs_f64(),
        );
        ensure!(excess > 0.9 * f64::from(EXCESS), "the load reached only {excess:.1} times");
        ensure!(!watch.refusals.borrow().is_empty(), "nothing was refused");
        let seen = watch.judge(&server, count * BATCH_LINES).await?;
        self.publish(&mut server.link().await?, TOPIC).await?;
        Ok(format!(
            "Offered {excess:.1} times the sustainable {sustained:.0} records a second, it stored \
             {kept:.0} a second. {seen}"
        ))
    }

    pub(super) async fn crowd(&self) -> anyhow::Result<String> {
        let server = self.site(SETTINGS)?.start().await?;
        let before = self.fill(&server, TOPIC, 100).await?.len();
        let request = |number: usize| {
            if number.is_multiple_of(10) {
                return link::get(&link::records_path(TOPIC));
            }
            let note = self.corpus.borrow_mut().note(corpus::topic(number));
            link::submission(&self.corpus.borrow(), &note)
        };
        let requests: Vec<_> = (0..self.scale.of(CROWD_REQUESTS)).map(request).collect();
        let (mut links, watch) = (server.links(CROWD).await?, Watch::default());
        let load = drive(&mut links, &requests, async |link, request| {
            let asked = Instant::now();
            let answer = link.exchange(request).await?;
            watch.stored.update(|count| count + usize::from(answer.status == 201));
            watch.is_refusal(&answer, asked).map(drop)
        });
        let started = Instant::now();
        during(load, watch.probe(&server)).await?;
        let rate = real(watch.stored.get()) / started.elapsed().as_secs_f64();
        let seen = watch.judge(&server, before).await?;
        Ok(format!(
            "Of {} requests on {CROWD} connections, it stored {rate:.0} records a second. {seen}",
            requests.len()
        ))
    }

    /// Loopback has no share, so it can fill every pool.
    pub(super) async fn hoard(&self) -> anyhow::Result<String> {
        let (server, watch) = (self.site(SETTINGS)?.start().await?, Watch::default());
        let before = self.fill(&server, TOPIC, 500).await?.len();
        let head =
            |start: &str| format!("{start} HTTP/1.1\r\nhost: localhost\r\nx: {:64000}x\r\n", "");
        let stalled_upload = |length: usize| {
            format!(
                "{}content-length: {}\r\n\r\n{:length$}",
                head("POST /v1/agora/records"),
                length + 1,
                ""
            )
        };
        let unread = |path: String| format!("{}\r\n", head(&format!("GET {path}"))).repeat(20);
        let hoarders = [
            (100, stalled_upload(60_000)),
            (300, unread(format!("{}?limit=500", link::records_path(TOPIC)))),
            (300, unread(link::subscribe_path(TOPIC))),
            (300, stalled_upload(16_000)),
        ];
        let mut sockets = Vec::new();
        let hoarding = async {
            for (count, request) in &hoarders {
                for _ in 0..*count {
                    let mut socket = TcpStream::connect(server.address).await?;
                    // The relay may refuse it, or stop reading.
                    let _ =
                        timeout(Duration::from_millis(20), socket.write_all(request.as_bytes()))
                            .await;
                    sockets.push(socket);
                }
            }
            tokio::time::sleep(QUICK).await;
            Ok(())
        };
        during(hoarding, watch.probe(&server)).await?;
        self.publish(&mut server.link().await?, TOPIC).await?;
        let (memory, records) = (watch.memory_mib.get(), server.held().await?);
        ensure!(memory <= MAX_MEMORY_MIB, "memory reached {memory:.0} MiB");
        ensure!(records == before + 1, "it holds {records} records");
        Ok(format!("Memory peaked at {memory:.0} MiB, and a record was stored meanwhile."))
    }

    pub(super) async fn descriptors(&self) -> anyhow::Result<String> {
        const ASKED: usize = 400;
        let server = self.site("")?.through(&["prlimit", "--nofile=256:256"]).start().await?;
        let (mut publisher, mut streams) = (server.link().await?, Vec::new());
        for _ in 0..ASKED {
            let mut link = server.link().await?;
            match link.subscribe(&link::subscribe_path(TOPIC)).await? {
                200 => streams.push(link),
                status => ensure!(status == 503, "a surplus stream got {status}"),
            }
        }
        ensure!((100..256).contains(&streams.len()), "{} streams were opened", streams.len());
        let mut stored = vec![self.publish(&mut server.link().await?, TOPIC).await?];

        // Idle connections take every place that is left. The databases must still open.
        let idle = server.links(ASKED).await?;
        stored.push(self.publish(&mut publisher, TOPIC).await?);
        publisher.exchange(&link::get("/v1/agora/status")).await?.expect(200)?;
        drop(idle);
        let is_free = async || Ok(server.get("/healthz").await.is_ok_and(|one| one.status == 200));
        until("a free connection", is_free).await?;
        stored.push(self.publish(&mut server.link().await?, TOPIC).await?);
        for stream in &mut streams {
            stream.receive(&stored).await?;
        }
        Ok(format!(
            "Of {ASKED} streams, {} were opened and the rest got 503. Publishing worked, also \
             while {ASKED} more connections came in, and every open stream got every record.",
            streams.len()
        ))
    }
}
