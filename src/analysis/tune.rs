//! Searching for the policy that best trades success and latency against load, duplicates and cost.

mod candidate;
mod export;

pub(crate) use candidate::Candidate;
pub(crate) use export::Export;

use super::findings::overload;
use super::ranking::duel;
use super::verdict::headline;
use super::warnings::normal_p99;
use crate::error::{Error, Result};
use crate::experiment::{Cell, Experiment, Progress, Results};
use crate::metrics::columns::Column;
use crate::scenario::{Expectation, Scenario};
use crate::words::{counted, list, percent, suggestion};
use candidate::Space;

const SCATTERED: usize = 80;
const NEIGHBOURS: usize = 40;
const FINALISTS: usize = 10;
const SCREENING_RUNS: u32 = 2;
const FINAL_RUNS: u32 = 10;

/// What is traded. Only the first is better when higher.
pub(crate) const TRADED: [Column; 6] = [
    Column::SuccessRate,
    Column::Stuck,
    Column::LatencyP99,
    Column::Amplification,
    Column::Duplicates,
    Column::Cost,
];

/// A policy that was tried, with its figures averaged over the sweep's points.
pub(crate) struct Tried {
    /// None for today's policy.
    pub(crate) candidate: Option<Candidate>,
    pub(crate) figures: [Option<f64>; TRADED.len()],
    pub(crate) runs: u32,
    pub(crate) broken_limits: usize,
    pub(crate) on_front: bool,
    penalty: f64,
}

pub(crate) struct Tuning {
    pub(crate) today: String,
    pub(crate) limits: Vec<Expectation>,
    /// Best first.
    pub(crate) tried: Vec<Tried>,
    /// The best of those that are not today's.
    pub(crate) pick: Candidate,
    /// Its `[policy]` table.
    pub(crate) table: String,
    /// Today's policy and the pick, on fresh seeds.
    pub(crate) confirmation: Results,
    /// The scenario as the user gave it.
    pub(crate) scenario: Scenario,
}

struct Search<'a> {
    scenario: &'a Scenario,
    today: &'a str,
    /// The pick's name, which no policy in the file has.
    name: String,
    limits: Vec<Expectation>,
    threads: usize,
    progress: Progress<'a>,
}

impl Tuning {
    pub(crate) fn find(
        scenario: &Scenario,
        policy: Option<&str>,
        threads: usize,
        progress: Progress<'_>,
    ) -> Result<Tuning> {
        let model = scenario.model();
        let in_use = model
            .compared
            .iter()
            .flat_map(|&tested| model.links(tested))
            .map(|link| link.policy.name.as_str());
        let mut tunable: Vec<&str> =
            model.compared.iter().flatten().map(|&p| model.policies[p].name.as_str()).chain(in_use).collect();
        tunable.dedup();
        let today = policy.unwrap_or(tunable[0]);
        let Some(current) =
            model.policies.iter().find(|policy| policy.name == today).filter(|_| tunable.contains(&today))
        else {
            return Err(Error::usage(
                format!("no caller uses a policy named `{today}`"),
                suggestion(today, &tunable),
            ));
        };
        if let Some(axis) =
            scenario.axes.iter().find(|axis| axis.name.starts_with("policy") || axis.name == "compare")
        {
            let fix = format!("give it one value, with --set {}=...", axis.name);
            return Err(scenario.error_at(
                &["sweep", &axis.name],
                "a policy cannot be tuned while it is swept",
                fix,
            ));
        }
        let is_free =
            |name: &String| model.policies.iter().all(|policy| !policy.name.starts_with(name.as_str()));
        let name = (0..).map(|n| "re".repeat(n) + "tuned").find(is_free).unwrap_or_default();
        let limits =
            scenario.points[0].expect.iter().filter(|line| line.applies_to(today)).cloned().collect();
        let search = Search { scenario, today, name, limits, threads, progress };
        let space = Space::around(current, model);

        let mut tried = search.assess(space.scatter(SCATTERED, model.seed), SCREENING_RUNS, 0.0..0.35)?;
        let known: Vec<Candidate> = tried.iter().filter_map(|tried| tried.candidate).collect();
        let nearby = search.assess(space.neighbours(&known, NEIGHBOURS), SCREENING_RUNS, 0.35..0.55)?;
        tried.extend(nearby.into_iter().filter(|tried| tried.candidate.is_some()));
        rank(&mut tried);
        let finalists: Vec<Candidate> =
            tried.iter().filter_map(|tried| tried.candidate).take(FINALISTS).collect();
        tried.retain(|tried| tried.candidate.is_some_and(|candidate| !finalists.contains(&candidate)));
        tried.splice(0..0, search.assess(finalists.clone(), FINAL_RUNS, 0.55..0.85)?);
        for index in 0..tried.len() {
            // Of policies with the very same figures, the first stands for all.
            let is_repeat = tried[..index].iter().any(|earlier| earlier.figures == tried[index].figures);
            // A screened policy's few runs are too noisy to unseat a finalist.
            let is_beaten =
                tried.iter().any(|other| other.runs >= tried[index].runs && other.beats(&tried[index]));
            tried[index].on_front = tried[index].broken_limits == 0 && !is_repeat && !is_beaten;
        }

        let pick = tried.iter().find_map(|tried| tried.candidate).unwrap_or(finalists[0]);
        let confirmation = search.run(
            &[(search.name.clone(), pick)],
            model.runs.max(FINAL_RUNS),
            model.seed.wrapping_add(1),
            0.85..1.0,
        )?;
        let table = confirmation.scenario.policy_table(&search.name);
        Ok(Tuning {
            today: today.into(),
            limits: search.limits,
            tried,
            pick,
            table,
            confirmation,
            scenario: scenario.clone(),
        })
    }

    /// The cells of today's policy and the pick, at each point.
    fn pairs(&self) -> impl Iterator<Item = (&Cell, &Cell)> + Clone {
        self.confirmation.points().map(|cells| (&cells[0], &cells[1]))
    }

    fn broken_limits(&self) -> Vec<&str> {
        let broken = self.limits.iter().filter(|line| self.pairs().any(|(_, pick)| !line.holds(&pick.runs)));
        broken.map(|line| line.text.as_str()).collect()
    }

    /// Whether fresh seeds bear it out: within the limits, and either ahead somewhere and behind nowhere,
    /// or the only one of the two within them.
    pub(crate) fn is_confirmed(&self) -> bool {
        let duels =
            self.pairs().filter_map(|(today, pick)| duel(pick, today, self.confirmation.model_of(pick)));
        let wins = duels.clone().next().is_some() && duels.clone().all(|contrast| contrast.is_better());
        let today_is_out =
            self.limits.iter().any(|line| self.pairs().any(|(today, _)| !line.holds(&today.runs)));
        self.broken_limits().is_empty() && (wins || today_is_out)
    }

    /// Why nothing that a client does is enough, if that is so.
    pub(crate) fn hopeless(&self) -> Option<String> {
        let best = |index: usize, pick: fn(f64, f64) -> f64| {
            self.tried.iter().filter_map(|tried| tried.figures[index]).reduce(pick)
        };
        let success = best(0, f64::max).unwrap_or(0.0);
        if let Some(overload) = self.scenario.points.iter().find_map(|point| overload(&point.model)) {
            Some(format!("{overload}; it needs more workers or less load"))
        } else if best(1, f64::min).is_some_and(|stuck| stuck >= 0.5) {
            Some("every policy tried stays stuck; try shedding or more workers on the server".into())
        } else if self.tried.iter().all(|tried| tried.broken_limits > 0) {
            let limits: Vec<&str> = self.limits.iter().map(|line| line.text.as_str()).collect();
            Some(format!("none of those tried meets {}", list(&limits, "and")))
        } else {
            (success < 0.9 && !self.is_confirmed())
                .then(|| format!("the best of those tried gets only {} through", percent(success)))
        }
    }

    pub(crate) fn paragraphs(&self) -> Vec<String> {
        let (today, pick, broken) = (&self.today, self.pick.describe(), self.broken_limits());
        let searched = counted(self.tried.len() - 1, "policy");
        let mut paragraphs = vec![match self.hopeless() {
            Some(why) => format!("No client policy can help: {why}. The least bad of {searched} is: {pick}."),
            None if self.is_confirmed() => {
                format!("Replace `{today}` with the best of {searched}: {pick}. Fresh seeds confirm it.")
            }
            None if !broken.is_empty() => format!(
                "The best of {searched} ({pick}) misses {} on fresh seeds, so it is not confirmed.",
                list(&broken, "and")
            ),
            None => format!(
                "Keep `{today}`: on fresh seeds the best of {searched} ({pick}) is not clearly better."
            ),
        }];
        for cells in self.confirmation.points().take(12) {
            let point = if cells[0].point().is_empty() {
                String::new()
            } else {
                format!(" at {}", self.confirmation.point_name(&cells[0]))
            };
            paragraphs.push(format!(
                "On fresh seeds{point}, {}",
                headline(cells, self.confirmation.model_of(&cells[0]), true)
            ));
        }
        paragraphs
    }
}

impl Tried {
    /// At least as good on every figure, and better on one.
    fn beats(&self, other: &Tried) -> bool {
        let costs = |tried: &Tried| {
            let mut costs = tried.figures.map(|figure| figure.unwrap_or(f64::INFINITY));
            costs[0] = -tried.figures[0].unwrap_or(0.0);
            costs
        };
        let (own, others) = (costs(self), costs(other));
        self.broken_limits == 0 && own != others && own.iter().zip(others).all(|(own, other)| *own <= other)
    }
}

/// A stable sort, and candidates come simplest first, so among equals the simplest wins.
fn rank(tried: &mut [Tried]) {
    tried.sort_by(|a, b| a.broken_limits.cmp(&b.broken_limits).then(a.penalty.total_cmp(&b.penalty)));
}

impl Search<'_> {
    /// Runs today's policy and these, each in the place of today's.
    fn run(
        &self,
        candidates: &[(String, Candidate)],
        runs: u32,
        seed: u64,
        stage: std::ops::Range<f64>,
    ) -> Result<Results> {
        let mut trial = self.scenario.clone();
        for (name, candidate) in candidates {
            trial.add_policy(name, &candidate.keys(), self.today)?;
        }
        for point in &mut trial.points {
            let model = &mut point.model;
            let today = model.policies.iter().position(|policy| policy.name == self.today);
            if !model.compared.contains(&today) {
                // Its callers are put under test, and those that were get the first policy compared.
                let callers = model
                    .groups
                    .iter_mut()
                    .map(|g| &mut g.policy)
                    .chain(model.servers.iter_mut().map(|s| &mut s.policy));
                callers.for_each(|own| *own = if *own == today { None } else { own.or(model.compared[0]) });
            }
            let added = (model.policies.len() - candidates.len()..model.policies.len()).map(Some);
            (model.compared, model.runs, model.seed) =
                ([today].into_iter().chain(added).collect(), runs, seed);
        }
        let report = |share: f64| (self.progress)(stage.start + share * (stage.end - stage.start));
        Experiment::new(&trial).threads(self.threads).progress(&report).run()
    }

    /// Best first, with today's policy among them.
    fn assess(
        &self,
        candidates: Vec<Candidate>,
        runs: u32,
        stage: std::ops::Range<f64>,
    ) -> Result<Vec<Tried>> {
        let named: Vec<(String, Candidate)> =
            candidates.iter().zip(1..).map(|(c, n)| (format!("{}-{n}", self.name), *c)).collect();
        let results = self.run(&named, runs, self.scenario.model().seed, stage)?;
        let model = self.scenario.model();
        let normal =
            model.groups.iter().map(|group| normal_p99(model, group.calls).seconds()).fold(1e-3, f64::max);
        let assess = |(index, candidate): (usize, Option<Candidate>)| {
            let cells = || results.points().map(|cells| &cells[index]);
            let mean = |column| {
                let means: Vec<f64> = cells().filter_map(|cell| Some(cell.figure(column)?.mean)).collect();
                (!means.is_empty()).then(|| means.iter().sum::<f64>() / means.len() as f64)
            };
            let figures = TRADED.map(mean);
            let [success, stuck, p99, amplification, duplicates, cost] =
                figures.map(|figure| figure.unwrap_or(0.0));
            let cost_today = results.points().map(|cells| cells[0].mean(Column::Cost)).sum::<f64>()
                / cells().count() as f64;
            // In points of success rate. `docs/tune.md` gives the reasons for these weights.
            let penalty = 100.0 * (1.0 - success + stuck)
                + libm::log2((p99 / normal).max(1.0))
                + 5.0 * (amplification - 1.0).max(0.0)
                + 50.0 * duplicates / mean(Column::Requests).unwrap_or(1.0).max(1.0)
                + if cost_today > 0.0 { 5.0 * cost / cost_today } else { 0.0 };
            let broken_limits =
                self.limits.iter().filter(|line| cells().any(|cell| !line.holds(&cell.runs))).count();
            Tried { candidate, figures, runs, broken_limits, on_front: false, penalty }
        };
        let mut tried: Vec<Tried> =
            [None].into_iter().chain(candidates.into_iter().map(Some)).enumerate().map(assess).collect();
        rank(&mut tried);
        Ok(tried)
    }
}
