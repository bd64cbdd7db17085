//! From a first guess to the maximum of the likelihood, in the unknowns and in the noise.

use rand::SeedableRng;
use rayon::prelude::*;
use saltus_data::Runs;
use saltus_model::NoiseKind;

use super::compass::NEGLIGIBLE;
use super::noise::{Cell, Family, Weighing};
use super::noise_choice::{DECISIVE, Residuals};
use super::pieces::LONGEST;
use super::search::{Search, Windows};
use super::{Effort, Guess, NoiseModel, Problem, Result, Shot, Unknown};
use crate::{Noise, Random, Scaling};

/// The noise's form is found from about this many cells of a column, in stretches of this many, and its size from this many.
const NOISE_CELLS: [usize; 3] = [3000, 500, 200_000];
/// The most turns that the unknowns and the noise take.
const TURNS: usize = 30;
/// The solver's error, as a share of a column's size.
const SOLVER_ERROR: f64 = 1e-8;
/// The solver's tolerance is this share of the error of a mean of all the cells, and no more than the second.
const TOLERANCE: [f64; 2] = [1e-3, 1e-5];
/// That share is for runs of up to this many rows. The solver's error in a phase grows as the square of the length.
const SHORT_RUN: usize = 300;
/// Until the residuals show less, the noise is taken to be this share of the spread, or its roughness if that is more.
const USUAL_NOISE: f64 = 0.01;
/// A miss counts for no more than this many spreads, so that one wild run is merely a bad fit.
const WORST: f64 = 1e6;

/// What a fit is told.
pub struct Plan {
    /// Each column's noise, unless it is to be found.
    pub stated: Vec<Option<NoiseKind>>,
    /// The slots of the starts that are written as numbers, with those. Shots have the values to try in their place.
    pub written: Vec<(usize, f64)>,
    /// For each state, the column that simply is that state.
    pub observed_as: Vec<Option<usize>>,
    /// Whether every state that changes has one.
    pub shows_all: bool,
    /// What is unknown where a run is cut.
    pub restarts: Vec<Unknown>,
    /// How many guesses to try, if the search is not to decide.
    pub starts: Option<usize>,
    pub seed: u64,
    /// Whether the solver's tolerance may be as loose as the noise allows.
    pub may_loosen: bool,
}

#[derive(Clone)]
pub struct Estimate {
    pub guess: Guess,
    pub noise: Vec<NoiseModel>,
    /// −2 times the log-likelihood.
    pub deviance: f64,
    /// The measured values that count.
    pub cells: usize,
    /// How many of them are worth one that is independent.
    pub redundancy: f64,
}

/// What a column shows before anything is fitted.
pub struct Survey {
    pub spread: f64,
    /// What its differences take for noise.
    pub roughness: f64,
    /// What rounding and the solver leave.
    pub floor: f64,
}

/// The unit of the last decimal digit that some numbers have, or zero.
fn resolution(values: &[f64]) -> f64 {
    let largest = values.iter().fold(0.0, |most: f64, value| most.max(value.abs()));
    let is_whole = |unit: &f64| values.iter().all(|value| (value / unit - (value / unit).round()).abs() < 1e-6);
    let units = (0..9).map(|digit| 10f64.powf(largest.log10().floor() - f64::from(digit)));
    units.filter(|&unit| unit > 0.0 && unit <= 1.0).find(is_whole).unwrap_or(0.0)
}

impl Problem<'_> {
    /// Of each column, or of its logarithm if its noise is of that.
    pub fn survey(&self, stated: &[Option<NoiseKind>]) -> Vec<Survey> {
        let rows: usize = self.records.iter().map(|record| record.times.len()).sum();
        let survey = |(column, stated): (usize, &Option<NoiseKind>)| {
            let (mut runs, is_log) = (Runs::new(&[""]), *stated == Some(NoiseKind::Log));
            for record in self.records.iter().step_by((rows / NOISE_CELLS[2]).clamp(1, self.records.len().div_ceil(8)))
            {
                let mut cells: Vec<(f64, f64)> = record.cells(column).take(NOISE_CELLS[2]).collect();
                cells.dedup_by_key(|cell| cell.0);
                let (times, values): (Vec<f64>, Vec<f64>) =
                    cells.into_iter().map(|(t, y)| (t, if is_log { y.ln() } else { y })).unzip();
                if !times.is_empty() {
                    runs.push_computed("", &times, &values);
                }
            }
            if runs.is_empty() {
                return Survey { spread: 1.0, roughness: 0.0, floor: SOLVER_ERROR };
            }
            let (mean, spread) = Scaling::moments(&runs);
            let rounding = if is_log { 0.0 } else { resolution(runs.values()) / 12f64.sqrt() };
            let floor = rounding.max(SOLVER_ERROR * spread[0]).max(f64::EPSILON * mean[0].abs());
            Survey { spread: spread[0], roughness: Noise::at_most(&runs)[0], floor }
        };
        stated.iter().enumerate().map(survey).collect()
    }

    /// Has each column measured in its spread.
    pub fn weigh_by_spread(&mut self, stated: &[Option<NoiseKind>], surveys: &[Survey]) {
        for ((column, stated), Survey { spread, .. }) in self.columns.iter_mut().zip(stated).zip(surveys) {
            let family = if *stated == Some(NoiseKind::Log) { Family::Log } else { Family::Additive };
            (column.noise, column.worst) = (NoiseModel { family, ..NoiseModel::white(*spread) }, WORST * spread);
        }
    }

    pub fn set_noise(&mut self, noise: &[NoiseModel]) {
        self.columns.iter_mut().zip(noise).for_each(|(column, noise)| column.noise = *noise);
    }

    /// One in so many shots is enough to show the noise.
    fn noise_stride(&self, guess: &Guess) -> usize {
        (self.count(guess, usize::MAX) / NOISE_CELLS[2]).max(1)
    }

    /// The noise that a guess's residuals show.
    fn noise_of(&mut self, guess: &Guess, plan: &Plan, surveys: &[Survey]) -> Result<Vec<NoiseModel>> {
        let (cells, width) = (self.count(guess, usize::MAX), self.columns.len());
        let shots = guess.shots.iter().step_by(self.noise_stride(guess));
        let series = self.along(shots, usize::MAX, |this, shot, curve| -> Vec<Vec<Cell>> {
            let is_met = |column: &super::Column, cell: &Cell| column.noise.miss(cell).abs() < column.worst;
            let columns = this.columns.iter().enumerate();
            columns
                .map(|(k, own)| this.cells(shot, &curve, k, usize::MAX).filter(|cell| is_met(own, cell)).collect())
                .collect()
        })?;
        let share = self.freedom(guess) as f64 / cells as f64;
        let noise = |column: usize| {
            let all = Residuals {
                series: series.iter().map(|own| own[column].clone()).collect(),
                floor: surveys[column].floor,
            };
            let (count, most) = (
                all.series.iter().map(Vec::len).sum::<usize>(),
                NOISE_CELLS[0].min(8 * NOISE_CELLS[0] / width).max(NOISE_CELLS[1]),
            );
            if count < 2 * most || plan.stated[column].is_some_and(|kind| kind != NoiseKind::Counts) {
                return all.noise(plan.stated[column], share * count as f64);
            }
            let stretches = all.series.iter().flat_map(|own| own.chunks(NOISE_CELLS[1])).step_by(count / most);
            let some = Residuals { series: stretches.map(<[Cell]>::to_vec).collect(), ..all };
            all.rescaled(some.noise(plan.stated[column], share * most as f64))
        };
        Ok((0..width).into_par_iter().map(noise).collect())
    }

    fn estimate_of(&mut self, guess: Guess, noise: Vec<NoiseModel>) -> Result<Estimate> {
        self.set_noise(&noise);
        let parts = self.along(&guess.shots, usize::MAX, |this, shot, curve| -> Vec<[f64; 3]> {
            let part = |(own, column): (Weighing, &super::Column)| {
                let times =
                    || own.cells.iter().map(|cell| this.records[shot.record].times[cell.row]).collect::<Vec<_>>();
                let count = own.cells.len() as f64;
                [
                    own.cost + own.normaliser,
                    count,
                    column.noise.correlation.map_or(count, |memory| memory.redundancy(&times())),
                ]
            };
            this.weighed(shot, &curve, usize::MAX).into_iter().zip(&this.columns).map(part).collect()
        })?;
        let [deviance, cells, redundant] = [0, 1, 2].map(|k| parts.iter().flatten().map(|part| part[k]).sum::<f64>());
        Ok(Estimate { guess, noise, deviance, cells: cells as usize, redundancy: (redundant / cells).max(1.0) })
    }

    /// Twice the log of the Bayes factor of a richer fit over a simpler one, by Schwarz's criterion, in the cells that
    /// the richer one shows to be independent.
    fn evidence(&self, richer: &Estimate, simpler: &Estimate) -> f64 {
        let numbers = |own: &Estimate| {
            let of_noise = own.noise.iter().map(|own| usize::from(own.proportional > 0.0) + own.tails.iter().len());
            (self.freedom(&own.guess) + of_noise.sum::<usize>()) as f64
        };
        (simpler.deviance - richer.deviance) / richer.redundancy
            - (numbers(richer) - numbers(simpler)) * (richer.cells as f64 / richer.redundancy).max(1.0).ln()
    }

    /// Fits the unknowns and the noise by turns, from a guess that has its masks.
    fn settle(
        &mut self,
        mut guess: Guess,
        plan: &Plan,
        surveys: &[Survey],
        search: &mut Search<'_>,
    ) -> Result<Estimate> {
        // The shots that show the noise settle first, so that all the others need one turn.
        let stride = self.noise_stride(&guess);
        if stride > 1 && guess.shots.len() > stride && !self.has_groups() {
            let some = self.settle(Guess::new(guess.shots.iter().step_by(stride).cloned()), plan, surveys, search)?;
            self.share(&some.guess, &mut guess);
            guess.shots.iter_mut().step_by(stride).zip(some.guess.shots).for_each(|(shot, settled)| *shot = settled);
        }
        let (mut noise, mut last) = (self.noise_of(&guess, plan, surveys)?, None::<Estimate>);
        for _ in 0..TURNS {
            self.set_noise(&noise);
            let iterations = Effort::FULL.iterations * usize::from((search.carry_on)(0.8));
            self.descend(&mut [&mut guess], Effort { iterations, damping: 1e-6, ..Effort::FULL })?;
            let next = self.noise_of(&guess, plan, surveys)?;
            let estimate = self.estimate_of(guess.clone(), next.clone())?;
            // The unknowns feel a change of the noise by about its share times their own standard errors.
            let is_alike = next.iter().zip(&noise).all(|(a, b)| a.is_near(b, NEGLIGIBLE));
            let gain = last.as_ref().map_or(f64::INFINITY, |last| self.evidence(&estimate, last));
            last = if gain < 0.0 { last } else { Some(estimate) };
            if is_alike || gain < NEGLIGIBLE || iterations == 0 {
                break;
            }
            noise = next;
        }
        Ok(last.expect("a turn was taken"))
    }

    /// From a guess for whole runs to a good one for all the records, which may have been cut for that.
    fn approach(&mut self, first: &Guess, plan: &Plan, search: &mut Search<'_>) -> Result<Guess> {
        let (runs, mut first) = (self.records.clone(), first.clone());
        if runs.iter().any(|run| run.times.len() > LONGEST) {
            self.cut(&runs, LONGEST, plan, &mut [&mut first]);
        }
        search.followed = None;
        let mut best = self.search(&first, search)?;
        if let Some((rows, mut followed)) = search.followed.take_if(|own| own.0 > 0) {
            // Half as long as could be followed leaves each piece well within reach.
            self.cut(&runs, rows.div_ceil(2), plan, &mut [&mut first, &mut followed]);
            best = self.completed(followed, &first, search)?;
        }
        search.followed = Some((0, Guess::default()));
        self.continued(best, plan, search)
    }

    /// A guess with some of its written starts as they are written, or else free to move from there.
    fn with_written(&self, guess: &Guess, written: &[(usize, f64)], are_kept: bool) -> Guess {
        let mut guess = guess.clone();
        for shot in guess.shots.iter_mut().filter(|shot| self.is_first(shot)) {
            written.iter().for_each(|&(slot, value)| shot.values[slot] = if are_kept { f64::NAN } else { value });
        }
        guess
    }

    /// From a fit with all its written starts free, to one that keeps each that the data does not refute.
    fn keep_written(
        &mut self,
        mut best: Estimate,
        first: &Guess,
        plan: &Plan,
        surveys: &[Survey],
        search: &mut Search<'_>,
    ) -> Result<Estimate> {
        let mut written = plan.written.clone();
        written.sort_by_key(|(slot, _)| plan.observed_as[slot - self.curves.parameters].is_some());
        self.set_noise(&best.noise);
        let posterior = self.posterior(&best)?;
        for (slot, value) in written {
            let unknown = self.unknowns.iter().position(|own| own.slot == slot).expect("a written start may be freed");
            let firsts = best.guess.shots.iter().zip(&posterior.shots).filter(|(shot, _)| self.is_first(shot));
            let wald: f64 = firsts
                .map(|(shot, own)| {
                    own.error(unknown).map_or(0.0, |error| ((shot.values[slot] - value) / error).powi(2))
                })
                .sum();
            let price = first.shots.len() as f64 * (best.cells as f64).ln() + DECISIVE;
            // Wald's test is a rough form of the one below, and spares that where there is no doubt.
            if wald > DECISIVE * price && best.cells > NOISE_CELLS[1] {
                continue;
            }
            // With that start free, the parameters may have strayed from where the user's guess would lead.
            let mut near = self.with_written(&best.guess, &[(slot, value)], true);
            let mut anew = near.clone();
            anew.shots.iter_mut().for_each(|shot| {
                shot.values[..self.curves.parameters].copy_from_slice(&first.shots[0].values[..self.curves.parameters])
            });
            self.weigh_by_spread(&plan.stated, surveys);
            self.descend(&mut [&mut near, &mut anew], Effort { iterations: 30, gain: 0.1, ..Effort::FULL })?;
            let kept = self.settle(if anew.cost() < near.cost() { anew } else { near }, plan, surveys, search)?;
            best = if self.evidence(&best, &kept) <= DECISIVE { kept } else { best };
        }
        Ok(best)
    }

    /// Whether a shot is of the beginning of its run.
    pub fn is_first(&self, shot: &Shot) -> bool {
        shot.record == 0 || self.records[shot.record - 1].run != self.records[shot.record].run
    }

    /// The estimate, from a guess with a shot for each run. Networks stay as they are.
    pub fn maximise(&mut self, first: &Guess, plan: &Plan, carry_on: &mut dyn FnMut(f64) -> bool) -> Result<Estimate> {
        let surveys = self.survey(&plan.stated);
        let roughness = surveys.iter().map(|own| (own.roughness.max(own.floor) / own.spread).powi(2)).sum::<f64>()
            / surveys.len() as f64;
        let (roughness, random) = (roughness.sqrt().clamp(1e-5, 0.1), Random::seed_from_u64(plan.seed));
        let search = &mut Search { roughness, starts: plan.starts, random, carry_on, followed: None };
        let is_at_odds = |&(slot, value): &(usize, f64)| {
            plan.observed_as[slot - self.curves.parameters].is_some_and(|column| {
                let (own, is_log) = (&surveys[column], plan.stated[column] == Some(NoiseKind::Log));
                let miss =
                    |shot: &Shot| if is_log { (shot.values[slot] / value).ln() } else { shot.values[slot] - value };
                let squares: f64 = first
                    .shots
                    .iter()
                    .map(|shot| (miss(shot) / (roughness * own.spread).max(own.roughness)).powi(2))
                    .sum();
                squares > DECISIVE * first.shots.len() as f64
            })
        };
        let (are_doubted, runs) = (plan.written.iter().any(is_at_odds), self.records.len());
        let mut own = if are_doubted { first.clone() } else { self.with_written(first, &plan.written, true) };
        let root = (self.count(first, usize::MAX) as f64).sqrt();
        let rows = self.records.iter().map(|run| run.times.len().min(LONGEST)).fold(SHORT_RUN, usize::max);
        let share = TOLERANCE[0] * (SHORT_RUN as f64 / rows as f64).powi(2);
        let tolerance = |noise: f64| if plan.may_loosen { (share * noise / root).min(TOLERANCE[1]) } else { 0.0 };
        self.curves.loosen(tolerance(roughness.max(USUAL_NOISE)))?;
        self.weigh_by_spread(&plan.stated, &surveys);
        let mut guess = self.approach(&own, plan, search)?;
        self.price_anew(&mut [&mut guess], usize::MAX)?;
        let is_good = self.is_good(&guess, usize::MAX, search);
        let mut best = self.settle(guess, plan, &surveys, search)?;
        if self.records.len() == runs && !is_good {
            self.price_anew(&mut [&mut own], usize::MAX)?;
            if self.estimate_of(own.clone(), best.noise.clone())?.deviance < best.deviance - NEGLIGIBLE {
                best = self.settle(own, plan, &surveys, search)?;
            }
        }
        if !are_doubted && !plan.written.is_empty() {
            let mut free = self.with_written(&best.guess, &plan.written, false);
            self.weigh_by_spread(&plan.stated, &surveys);
            self.descend(&mut [&mut free], Effort { iterations: 30, gain: 0.1, ..Effort::FULL })?;
            if !is_good && self.records.len() == runs {
                let mut anew = self.search(first, search)?;
                self.price(&mut [&mut anew], usize::MAX)?;
                free = if anew.cost() < free.cost() { anew } else { free };
            }
            let free =
                (self.freedom(&free) < best.cells).then(|| self.settle(free, plan, &surveys, search)).transpose()?;
            if let Some(free) = free.filter(|free| self.evidence(free, &best) > DECISIVE) {
                best = self.keep_written(free, first, plan, &surveys, search)?;
            }
        } else if are_doubted {
            best = self.keep_written(best, first, plan, &surveys, search)?;
        }
        loop {
            let size = |(noise, survey): (&NoiseModel, &Survey)| noise.deviation(survey.spread) / survey.spread;
            let noise = best
                .noise
                .iter()
                .zip(&surveys)
                .filter(|(own, _)| own.family != Family::Stated)
                .map(size)
                .fold(1.0, f64::min);
            if self.curves.tolerance() < 10.0 * tolerance(noise) || !self.curves.loosen(tolerance(noise))? {
                break;
            }
            best = self.settle(best.guess, plan, &surveys, search)?;
        }
        self.set_noise(&best.noise);
        Ok(best)
    }

    /// Trains networks from a guess. `finishes` is for a guess that is trained already, on most of these records.
    pub fn teach(
        &mut self,
        guess: &mut Guess,
        plan: &Plan,
        steps: usize,
        finishes: bool,
        carry_on: &mut dyn FnMut(f64) -> bool,
    ) -> Result<()> {
        self.weigh_by_spread(&plan.stated, &self.survey(&plan.stated));
        self.train_through(guess, if finishes { Windows::Whole } else { Windows::Growing(1.6) }, steps, carry_on)
    }
}
