//! The Router's benchmark: CPU for a send, time from a send to a held poll's answer, and memory.

mod deployment;

use std::path::Path;
use std::time::{Duration, Instant};

use agora_router::{Agent, AgentId, MessageId, PollRequest, RouterLimits};
use anyhow::ensure;
use deployment::{Connection, Registry, Router};

use crate::measure::{self, Steal, percentile};

const HELD_POLLS: usize = 200;
/// More than the Router keeps tables for, so that by turns none of them ever has one.
const AGENTS: usize = 400;
const BODY_LEN: usize = 1024;
const CONNECTIONS: usize = 32;
const ROUNDS: usize = 7;
const SENDS_PER_ROUND: u32 = 10_000;
const WAKES: usize = 5000;
const RING_TURNS: usize = 12;
/// A little under what a request's signature covers.
const SIGNATURE_BASE_LEN: usize = 512;
/// What a message's text has besides the bytes that its signature covers.
const UNSIGNED_LEN: usize = 146;

const MAX_COST: f64 = 1.4;
const MAX_RECIPIENT_EFFECT: f64 = 0.2;
const MAX_MEMORY_GROWTH: f64 = 0.1;

/// Measures the Router in the binary `agora`, prints the figures, and fails if one misses its target.
pub fn run(agora: &Path) -> anyhow::Result<()> {
    let (steal, load) = (Steal::start()?, measure::load_average()?);
    let registry = Registry::start(agora, AGENTS)?;
    let (cost, recipient_effect) = send_costs(&registry)?;
    wake_times(&registry)?;
    let growth = memory_growth(&registry)?;
    println!("load average {load:.2} at the start; CPU steal {:.1}%", steal.share()? * 100.0);

    ensure!(!cfg!(debug_assertions), "only a release build measures a verification fairly");
    ensure!(cost <= MAX_COST, "a send costs over {MAX_COST} times its verifications");
    ensure!(
        recipient_effect.abs() <= MAX_RECIPIENT_EFFECT,
        "the number of recipients matters too much"
    );
    ensure!(growth <= MAX_MEMORY_GROWTH, "memory grows at the caps");
    Ok(())
}

#[derive(Clone, Copy)]
struct Shape {
    senders: usize,
    recipients: usize,
    body_len: usize,
    connections: usize,
}

/// The cost of a send from one sender or from many, whichever is more, and how much 128 recipients
/// add to a send of the same length.
fn send_costs(registry: &Registry) -> anyhow::Result<(f64, f64)> {
    let plain = Shape { senders: 1, recipients: 1, body_len: BODY_LEN, connections: CONNECTIONS };
    // Each further recipient takes its id, two quotes and a comma; a body grows by a third.
    let padded = Shape { body_len: BODY_LEN + 127 * (AgentId::LEN + 3) * 3 / 4, ..plain };
    let shapes = [
        plain,
        Shape { recipients: 128, ..plain },
        padded,
        Shape { connections: 1, ..plain },
        Shape { senders: AGENTS, ..plain },
    ];

    let router = registry.start_router(&[("LIVE_NONCE_CAPACITY", "1000000")])?;
    // Unmeasured: fills the ring, so that every measured send evicts.
    send_cost(registry, &router, plain)?;
    let mut samples = shapes.map(|_| (Vec::new(), Vec::new()));
    // The shapes take turns, so that a change in the machine's speed falls on all alike.
    for _ in 0..ROUNDS {
        for (shape, (times, ratios)) in shapes.iter().zip(&mut samples) {
            let (time, verifications) = send_cost(registry, &router, *shape)?;
            times.push(time);
            ratios.push(time.div_duration_f64(verifications));
        }
    }

    println!(
        "CPU for a send, with {HELD_POLLS} polls held; median (least to most) of {ROUNDS} rounds:"
    );
    for (Shape { senders, recipients, body_len, connections }, (times, ratios)) in
        shapes.iter().zip(&samples)
    {
        let [least, median, most] = [0, 50, 100].map(|percent| percentile(ratios, percent));
        println!(
            "  {body_len} B from {senders:>3} to {recipients:>3}, {connections:>2} at a time: {:>7.1?}, \
             {median:.2} ({least:.2} to {most:.2}) times its two verifications",
            percentile(times, 50),
        );
    }
    let [(_, plain), (wide, _), (padded, _), _, (_, many)] = &samples;
    let effects: Vec<_> =
        wide.iter().zip(padded).map(|(a, b)| a.div_duration_f64(*b) - 1.0).collect();
    let effect = percentile(&effects, 50);
    println!("  128 recipients against 1, at the same length: {:+.1}%", effect * 100.0);
    Ok((percentile(plain, 50).max(percentile(many, 50)), effect))
}

/// The Router's CPU time for one send, and the time of two bare verifications of the same lengths.
fn send_cost(
    registry: &Registry,
    router: &Router,
    shape: Shape,
) -> anyhow::Result<(Duration, Duration)> {
    let (senders, listeners) =
        (&registry.agents[..shape.senders], &registry.agents[1..=HELD_POLLS]);
    let recipients: Vec<_> = (0..shape.recipients).map(|_| AgentId::random()).collect();
    let body = vec![0x5a; shape.body_len];
    let sign = |sender: &Agent| {
        sender.sign_message(recipients.iter().copied(), MessageId::random(), &body)
    };
    let requests = (0..SENDS_PER_ROUND)
        .zip(senders.iter().cycle())
        .map(|(_, sender)| router.sign_send(sender, &sign(sender)?, 120));
    let requests = requests.collect::<Result<Vec<_>, _>>()?;
    let signed_len = sign(&senders[0])?.as_str().len() - UNSIGNED_LEN;
    let verifications = || {
        anyhow::Ok(
            measure::verification_cost(SIGNATURE_BASE_LEN)?
                + measure::verification_cost(signed_len)?,
        )
    };

    let held = hold_all(router, listeners)?;
    let (verifications_before, before) = (verifications()?, measure::cpu_time(router.pid())?);
    let accepted = router.load(&requests, shape.connections)?;
    let spent = measure::cpu_time(router.pid())?.saturating_sub(before);
    ensure!(accepted == requests.len(), "the Router refused sends");
    ensure!(held.into_iter().all(Connection::was_waiting), "a poll was not held throughout");
    Ok((spent / SENDS_PER_ROUND, (verifications_before + verifications()?) / 2))
}

fn hold_all(router: &Router, agents: &[Agent]) -> anyhow::Result<Vec<Connection>> {
    agents.iter().map(|agent| router.hold(agent, &router.anchor(agent)?)).collect()
}

/// From the first byte of a send to the last byte of its recipient's batch.
fn wake_times(registry: &Registry) -> anyhow::Result<()> {
    let (sender, listeners) = (&registry.agents[0], &registry.agents[1..=HELD_POLLS]);
    let router = registry.start_router(&[])?;
    let mut held = hold_all(&router, listeners)?;
    let mut sending = router.connect()?;
    let mut times = Vec::new();
    for turn in (0..listeners.len()).cycle().take(WAKES) {
        let recipient = &listeners[turn];
        let message =
            sender.sign_message([recipient.id()], MessageId::random(), &[0x5a; BODY_LEN])?;
        let request = router.sign_send(sender, &message, 120)?;
        // Lets the last poll settle, and the Router go idle: waking it is part of the time.
        std::thread::sleep(Duration::from_millis(1));
        let started = Instant::now();
        sending.write(&request)?;
        let (_, batch) = held[turn].read()?;
        times.push(started.elapsed());
        sending.read()?;
        ensure!(batch.contains(message.as_str()), "a woken poll got {batch}");
        held[turn] = router.hold(recipient, &batch)?;
    }
    let [p50, p99] = [50, 99].map(|percent| percentile(&times, percent));
    println!("send to wake, {HELD_POLLS} polls held, {WAKES} sends: p50 {p50:.0?}, p99 {p99:.0?}");
    Ok(())
}

/// Keeps the ring, the nonce set and the card cache full and turning over. Gives the growth of
/// resident memory from the first third of the run to the last.
fn memory_growth(registry: &Registry) -> anyhow::Result<f64> {
    let (sender, others) = (&registry.agents[0], &registry.agents[1..=HELD_POLLS]);
    let limits = RouterLimits::default();
    let ring_len = limits.retained_messages.get();
    let router = registry.start_router(&[("AGENT_CARD_CACHE_CAPACITY", "100")])?;
    let resident_mib = || {
        let kibibytes = u32::try_from(measure::resident_bytes(router.pid())? / 1024)?;
        anyhow::Ok(f64::from(kibibytes) / 1024.0)
    };
    let idle = resident_mib()?;

    // Long-lived nonces leave room for two rings' worth of the short-lived ones that follow.
    // They come from every agent that calls later, so that each has its table from the start.
    let callers =
        registry.agents[..=HELD_POLLS].iter().flat_map(|agent| [agent; CONNECTIONS]).cycle();
    let filling = callers
        .take(limits.live_nonces.get() - 2 * ring_len)
        .map(|caller| router.sign_poll(caller, PollRequest::Anchor));
    router.load(&filling.collect::<Result<Vec<_>, _>>()?, CONNECTIONS)?;

    // Messages of just over 16 KiB, at which the ring meets its two bounds together.
    let body = [0x5a; 8800];
    let (mut accepted, mut offered, mut samples) = (0, 0, Vec::new());
    while samples.len() < RING_TURNS {
        let polls = others.iter().map(|agent| router.sign_poll(agent, PollRequest::Anchor));
        let sends = (0..512).map(|_| {
            router.sign_send(
                sender,
                &sender.sign_message([sender.id()], MessageId::random(), &body)?,
                5,
            )
        });
        let sends = sends.collect::<Result<Vec<_>, _>>()?;
        accepted += router.load(&sends, CONNECTIONS)?;
        offered += sends.len();
        if accepted >= (samples.len() + 1) * ring_len {
            router.load(&polls.collect::<Result<Vec<_>, _>>()?, 1)?;
            samples.push(resident_mib()?);
        }
    }
    println!("resident MiB: {idle:.1} idle; after each turn of the ring {samples:.1?}");
    println!("  {accepted} sends accepted, {} refused by the full nonce set", offered - accepted);
    let peak = |samples: &[f64]| percentile(samples, 100);
    Ok(peak(&samples[RING_TURNS * 2 / 3..]) / peak(&samples[..RING_TURNS / 3]) - 1.0)
}
