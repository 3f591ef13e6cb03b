//! Following a few requests event by event. The first run is simulated twice more: to choose them, and to listen.

use rayon::prelude::*;

use super::execute::{Job, explain};
use super::{Experiment, Results};
use crate::engine::simulate;
use crate::error::Result;
use crate::metrics::story::{Listener, Outline, Story};
use crate::random::{Key, Purpose};
use crate::units::Time;

/// Typical requests are the middle ones of a sample this large.
const SAMPLE: usize = 501;

/// Duplicates are worst, then failure, then many attempts, then a long time.
fn misfortune(outline: &Outline, harms: bool) -> impl Ord + use<> {
    let copies = if harms { outline.executions.max(1) } else { 1 };
    let took = outline.ended.unwrap_or(Time::NEVER) - outline.began;
    (
        copies,
        !outline.succeeded,
        outline.attempts,
        outline.executions,
        took,
        std::cmp::Reverse(outline.request),
    )
}

struct Survey<'a> {
    job: Job<'a>,
    wanted: usize,
    unluckiest: Vec<Outline>,
    sample: Vec<Outline>,
}

impl Survey<'_> {
    fn trim(&mut self) {
        let misfortune =
            |outline: &Outline| misfortune(outline, self.job.model.groups[outline.group].side_effect);
        self.unluckiest.sort_by_key(|outline| std::cmp::Reverse(misfortune(outline)));
        self.unluckiest.truncate(self.wanted.div_ceil(2));
        self.sample.sort_by_key(|outline| Key(outline.request).derive(Purpose::Client).0);
        self.sample.truncate(SAMPLE);
        self.sample.sort_by_key(misfortune);
    }

    fn choose(mut self) -> Vec<Story> {
        self.trim();
        self.sample.retain(|outline| !self.unluckiest.contains(outline));
        let count = self.wanted - self.unluckiest.len();
        let typical = self.sample.iter().skip(self.sample.len().saturating_sub(count) / 2).take(count);
        let chosen = self
            .unluckiest
            .iter()
            .map(|outline| (outline, false))
            .chain(typical.map(|outline| (outline, true)));
        chosen.map(|(&outline, is_typical)| Story { outline, is_typical, moments: Vec::new() }).collect()
    }
}

impl Listener for Survey<'_> {
    fn settled(&mut self, outline: Outline) {
        self.unluckiest.push(outline);
        self.sample.push(outline);
        if self.sample.len() > 16 * SAMPLE {
            self.trim();
        }
    }
}

impl Experiment<'_> {
    /// Gives each cell `count` stories: half of them the unluckiest requests, and the rest typical ones.
    pub(super) fn tell_stories(&self, results: &mut Results, count: usize) -> Result<()> {
        let mut tell_all = || {
            results.cells.par_iter_mut().try_for_each(|cell| {
                let job = Job { model: &self.scenario.points[cell.point].model, tested: cell.tested, run: 0 };
                let listen = |listener: &mut dyn Listener| {
                    let run = simulate(job.model, job.tested, job.run, Some(listener), &mut |_| {
                        (self.progress)(1.0)
                    });
                    run.map(drop).map_err(|fault| explain(fault, self.scenario, job))
                };
                let mut survey = Survey { job, wanted: count, unluckiest: Vec::new(), sample: Vec::new() };
                listen(&mut survey)?;
                cell.stories = survey.choose();
                listen(&mut cell.stories)
            })
        };
        super::execute::pool(self.threads)?.install(&mut tell_all)
    }
}
