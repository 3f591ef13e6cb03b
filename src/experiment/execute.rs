//! Spreading runs over threads.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Mutex, OnceLock, PoisonError};

use super::{Cell, Experiment, Progress};
use crate::engine::{Fault, simulate};
use crate::error::{Error, Result};
use crate::metrics::Run;
use crate::metrics::columns::Figures;
use crate::model::{Model, Tested};
use crate::scenario::Scenario;
use crate::words::{amount, span};

/// The parts into which one job's progress is counted.
const PARTS: f64 = 1024.0;
const LAST_ROUNDS: u32 = 4;

#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub(crate) model: &'a Model,
    pub(crate) tested: Tested,
    pub(crate) run: u32,
}

/// Runs every job and hands each result to `keep`, in no fixed order. Threads take one job at a time, so
/// uneven jobs still end together. Of several faults the earliest job's is reported, whatever the threads.
pub(crate) fn run_jobs(
    scenario: &Scenario,
    jobs: &[Job<'_>],
    threads: usize,
    progress: Progress<'_>,
    keep: &(dyn Fn(usize, Run) + Sync),
) -> Result<()> {
    let (next, end, parts_done) = (AtomicUsize::new(0), AtomicUsize::new(jobs.len()), AtomicU64::new(0));
    let work = || loop {
        let index = next.fetch_add(1, Relaxed);
        let job = jobs.get(index).filter(|_| index < end.load(Relaxed))?;
        let mut counted = 0;
        let mut pulse = |share: f64| {
            let new = ((share * PARTS) as u64).saturating_sub(counted);
            counted += new;
            let done = parts_done.fetch_add(new, Relaxed) + new;
            progress(done as f64 / PARTS / jobs.len() as f64) && index < end.load(Relaxed)
        };
        let run = simulate(job.model, job.tested, job.run, None, &mut pulse);
        match run.and_then(|run| if pulse(1.0) { Ok(run) } else { Err(Fault::Stopped) }) {
            Ok(run) => keep(index, run),
            Err(fault) => {
                end.fetch_min(index, Relaxed);
                return Some((index, fault));
            }
        }
    };
    let faults =
        if threads == 1 || jobs.len() == 1 { vec![work()] } else { pool(threads)?.broadcast(|_| work()) };
    let first = faults.into_iter().flatten().min_by_key(|(index, _)| *index);
    first.map_or(Ok(()), |(index, fault)| Err(explain(fault, scenario, jobs[index])))
}

/// Some runs of one model, in order, for a search that needs no timeline.
pub(crate) fn figures_of(
    scenario: &Scenario,
    model: &Model,
    tested: Tested,
    runs: Range<u32>,
    threads: usize,
    progress: Progress<'_>,
) -> Result<Vec<Figures>> {
    let jobs: Vec<Job<'_>> = runs.map(|run| Job { model, tested, run }).collect();
    let slots: Vec<OnceLock<Figures>> = jobs.iter().map(|_| OnceLock::new()).collect();
    run_jobs(scenario, &jobs, threads, progress, &|job, run| _ = slots[job].set(Figures::of_run(&run)))?;
    Ok(slots.into_iter().filter_map(OnceLock::into_inner).collect())
}

pub(super) fn pool(threads: usize) -> Result<rayon::ThreadPool> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build();
    pool.map_err(|error| Error::Other(format!("cannot start threads: {error}")))
}

pub(crate) fn explain(fault: Fault, scenario: &Scenario, Job { model, tested, .. }: Job<'_>) -> Error {
    let policy = model.name_of(tested);
    match fault {
        Fault::Stopped => Error::Stopped,
        Fault::RetryLoop { policy, at } => {
            scenario.retry_loop(&model.policies[policy].name, &format!("at {} it is refused at once", span(at.seconds())))
        }
        Fault::ThinkLoop { group, at } => scenario.error_at(
            &["clients", &model.groups[group].name, "think"],
            format!("these clients never pause, and at {} their requests end at once, so time cannot pass", span(at.seconds())),
            "give `think` or `notice` a length, or the server a `network` delay",
        ),
        Fault::TooManyOpen { limit, at } => scenario.error_at(
            &["duration"],
            format!(
                "under `{policy}` the backlog grows without bound: at {} more than {} requests and attempts were open",
                span(at.seconds()),
                amount(limit as f64)
            ),
            "shorten `duration` to before then, bound the server's `queue` or the policy's `attempts`, or scale the load down",
        ),
        Fault::TooManyEvents { limit, at } => scenario.error_at(
            &["duration"],
            format!("one run of `{policy}` passed the limit of {} events at {}", amount(limit as f64), span(at.seconds())),
            "shorten `duration` and `drain`, or scale clients and workers down together",
        ),
    }
}

impl Experiment<'_> {
    /// Adds these runs of each model to its cells.
    pub(super) fn execute(&self, cells: &mut [Cell], runs: &dyn Fn(&Model) -> Range<u32>) -> Result<()> {
        let mut jobs = Vec::new();
        for (index, cell) in cells.iter().enumerate() {
            let model = &self.scenario.points[cell.point].model;
            jobs.extend(runs(model).map(|run| (index, Job { model, tested: cell.tested, run })));
        }
        // Each cell's first run comes before any second, so the time left is known early. The last rounds
        // go largest first, so that no thread is left alone with a long job.
        let last_rounds =
            jobs.iter().map(|(_, job)| job.run).max().unwrap_or(0).saturating_sub(LAST_ROUNDS - 1);
        jobs.sort_by_cached_key(|(_, job)| (job.run.min(last_rounds), Reverse(job.model.rough_requests())));
        let (owners, jobs): (Vec<usize>, Vec<Job<'_>>) = jobs
            .into_iter()
            .enumerate()
            .filter(|(place, _)| self.share.is_none_or(|share| share.has(*place)))
            .map(|(_, job)| job)
            .unzip();
        let cells: Vec<Mutex<&mut Cell>> = cells.iter_mut().map(Mutex::new).collect();
        run_jobs(self.scenario, &jobs, self.threads, self.progress, &|job, run| {
            cells[owners[job]].lock().unwrap_or_else(PoisonError::into_inner).add(jobs[job].run, &run);
        })
    }
}
