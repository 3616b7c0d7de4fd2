//! Today's build beside an earlier one.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use super::Bench;
use super::contender::{Contender, WRITERS};
use super::meter::{Sample, Series};
use super::report::Goal;
use crate::measure::percentile;
use crate::relay::corpus;
use crate::relay::load::drive;
use crate::relay::real;
use crate::relay::server::Server;

const HELD_AT_FIRST: usize = 60_000;
/// Enough for several seconds, and so for several checkpoints.
const SINGLES: usize = 30_000;

impl Bench {
    pub(super) async fn baseline(&mut self) -> anyhow::Result<()> {
        let Some(earlier) = self.options.baseline.clone() else { return Ok(()) };
        let both =
            [self.agora("").await?, Server::start(&earlier, "").await?].map(Contender::Agora);
        self.fill(&both, self.scale.of(HELD_AT_FIRST).max(100 * corpus::TOPICS)).await?;
        let (mut ingest, mut worst) =
            ([(); 2].map(|()| Series::default()), [(); 2].map(|()| Vec::new()));
        let written = || both.each_ref().map(|one| one.process().written_bytes());
        let before = written();
        for _ in self.rounds() {
            for (turn, contender) in both.iter().enumerate() {
                let (sample, fewest) = self.long_round(contender).await?;
                ingest[turn].0.push(sample);
                worst[turn].push(fewest);
            }
        }
        let (after, count) = (written(), self.rounds().len() * self.scale.of(SINGLES));
        let goals = [("today", Goal::AtMost(12.0)), ("the baseline", Goal::None)];
        for ((before, after), (whose, goal)) in before.into_iter().zip(after).zip(goals) {
            let each = real(after? - before?) / 1024.0 / real(count);
            self.report.figure(&format!("KiB written for a record, {whose}"), &[each], goal);
        }
        let ask = |one: &Contender, number| one.page_request(&corpus::topic(number));
        let pages = self.read_rounds(&both, ask, 100).await?;
        for (name, all) in [("Ingest", &ingest[..]), ("Page of 100", &pages)] {
            self.report.load(&format!("{name}, today"), &all[0]);
            self.report.load(&format!("{name}, the baseline"), &all[1]);
            let ratio = all[0].over(&all[1], |sample| sample.cpu);
            self.report.figure(
                &format!("{name}, CPU times the baseline's"),
                &[ratio],
                Goal::AtMost(1.0),
            );
        }
        let [today, then] = worst.map(|rounds| percentile(&rounds, 50));
        self.report.remark(format!(
            "Records in a round's worst second: {today:.0} today, {then:.0} in the baseline."
        ));
        Ok(())
    }

    /// With the fewest records that were stored in any one second of it.
    async fn long_round(&mut self, contender: &Contender) -> anyhow::Result<(Sample, f64)> {
        let notes = self.corpus.notes(self.scale.of(SINGLES));
        let requests = contender.submissions(&self.corpus, &notes);
        let (mut sessions, ends) = (contender.sessions(WRITERS).await?, RefCell::new(Vec::new()));
        let load = drive(&mut sessions, &requests, async |session, request| {
            session.submit(request).await.inspect(|()| ends.borrow_mut().push(Instant::now()))
        });
        let sample = self.meter.measure(contender.process().pid, requests.len(), load).await?;
        Ok((sample, real(fewest_in_a_second(&ends.into_inner()))))
    }
}

/// All of `times`, if they do not span a second.
fn fewest_in_a_second(times: &[Instant]) -> usize {
    let following = |(index, start): (usize, &Instant)| {
        let end = times.partition_point(|time| *time <= *start + Duration::from_secs(1));
        (end < times.len()).then(|| end - index - 1)
    };
    times.iter().enumerate().filter_map(following).min().unwrap_or(times.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stall_makes_the_worst_second() {
        let start = Instant::now();
        let times =
            [0, 300, 600, 900, 1200, 2100, 2400, 2500].map(|ms| start + Duration::from_millis(ms));
        assert_eq!(fewest_in_a_second(&times), 1);
    }
}
