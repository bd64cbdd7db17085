//! Brings guesses near the best optimum. Meanwhile each column is measured in its own spread.
//!
//! A guess with the wrong frequency or number of events matches the data's first rows and no more. So it starts on a
//! short window and lengthens it a little at a time, which brings each turn in while the model is still nearly right.
//! Short windows mislead where the first rows show nothing, so other guesses meet all rows at once.

use rand::RngExt;
use rand_distr::StandardNormal;

use super::{Effort, Guess, Problem, Result, Shot};
use crate::Random;

/// Of a window: while the parameters are sought, and once they are known.
const GROWTH: f64 = 1.3;
const OWN_GROWTH: f64 = 4.0;
const ON_WINDOW: Effort = Effort { iterations: 4, gain: 0.3, ..Effort::FULL };
const ON_ALL: Effort = Effort { iterations: 60, gain: 0.003, ..Effort::FULL };
/// From this many cells on, their roughness is a sound measure of their noise.
const MANY_CELLS: usize = 2000;
/// A window of many cells is passed over if the guess misses them by little more than it did the last that was fitted.
const STILL_FITS: f64 = 1.2;
/// The search looks at about this many cells, of at least this many records.
const SEARCHED: [usize; 2] = [20_000, 4];
/// A fit whose residuals are within this many times the roughness needs no other guess.
const GOOD_ENOUGH: f64 = 3.0;
/// A fit that leaves this share of the variance has every turn in its place, so windows would not help it. Further
/// guesses are then tried only as far as they fit into this many lanes, where they cost little.
const CLOSE: f64 = 0.1;
const SPARE_LANES: usize = 32;
/// The number of rounds of further guesses, and of guesses in each: near the user's, and within wide bounds.
const NEAR: [usize; 2] = [2, 6];
const WIDE: [usize; 2] = [8, 64];
/// The search ends once this many guesses, near or within wide bounds, have come to the best optimum, to this share of its cost.
const AGREEING: [usize; 2] = [2, 3];
const SAME_COST: f64 = 1e-3;
/// Guesses go side by side while they have no more cells than this in all.
const MOST_CELLS: usize = 1 << 20;

#[derive(Clone, Copy)]
pub enum Windows {
    /// Each so many times the last.
    Growing(f64),
    Whole,
}

pub struct Search<'s> {
    /// The root mean square of what the data's differences take for noise, in the columns' spreads.
    pub roughness: f64,
    /// How many guesses to try, if that is not left to the search.
    pub starts: Option<usize>,
    pub random: Random,
    pub carry_on: &'s mut dyn FnMut(f64) -> bool,
    /// The longest window that the user's guess was followed through, with the guess that did so.
    pub followed: Option<(usize, Guess)>,
}

/// Shots that stand or fall together.
struct Contest {
    first: Guess,
    best: Guess,
    agreeing: usize,
}

impl Contest {
    fn consider(&mut self, guess: Guess) {
        let (cost, best) = (guess.cost(), self.best.cost());
        let is_same = (cost - best).abs() <= SAME_COST * cost;
        self.agreeing = if is_same || cost >= best { self.agreeing + usize::from(is_same) } else { 1 };
        if cost < best {
            self.best = guess;
        }
    }
}

impl Problem<'_> {
    /// The rows of each window, up to all.
    pub(super) fn windows(&self, guess: &Guess, windows: Windows) -> Vec<usize> {
        let longest = guess.shots.iter().map(|shot| self.rows(shot, usize::MAX)).max().unwrap_or(0);
        let Windows::Growing(growth) = windows else { return vec![longest] };
        let first = 4 + 2 * (self.unknowns.len() - self.shared()).div_ceil(self.columns.len());
        let longer = |&rows: &usize| (rows < longest).then(|| (rows as f64 * growth).ceil() as usize);
        std::iter::successors(Some(first), longer).map(|rows| rows.min(longest)).collect()
    }

    /// The cells that are measured in the first rows of a guess's records.
    pub fn count(&self, guess: &Guess, rows: usize) -> usize {
        let of_shot = |shot: &Shot| {
            let record = &self.records[shot.record];
            let measured = |row: &[f64]| row[..self.columns.len()].iter().filter(|cell| !cell.is_nan()).count();
            record.rows.chunks(record.width).take(rows).map(measured).sum::<usize>()
        };
        guess.shots.iter().map(of_shot).sum()
    }

    /// Whether a guess that was last priced on these rows leaves little but their noise.
    pub(super) fn is_good(&self, guess: &Guess, rows: usize, search: &Search<'_>) -> bool {
        guess.cost() <= self.count(guess, rows) as f64 * (GOOD_ENOUGH * search.roughness).powi(2)
    }

    /// Takes guesses through ever longer windows, for as long as there is time. Whole records are left to the caller.
    pub(super) fn lengthen(&mut self, guesses: &mut [&mut Guess], growth: f64, search: &mut Search<'_>) -> Result<()> {
        let all =
            Guess::new(guesses.iter().flat_map(|guess| &guess.shots).map(|shot| Shot::new(shot.record, Vec::new())));
        let (mut per_cell, is_followed) = (vec![0.0; guesses.len()], search.followed.is_none());
        let windows = self.windows(&all, Windows::Growing(growth));
        for &rows in &windows[..windows.len() - 1] {
            if guesses.is_empty() || !(search.carry_on)(0.3) {
                break;
            }
            let cells: Vec<usize> = guesses.iter().map(|guess| self.count(guess, rows)).collect();
            if cells.iter().any(|&cells| cells >= MANY_CELLS) {
                self.price_anew(guesses, rows)?;
            }
            let misses = |k: usize, guess: &Guess| {
                cells[k] < MANY_CELLS || guess.cost() > STILL_FITS * per_cell[k] * cells[k] as f64
            };
            let missing = guesses.iter_mut().enumerate().filter(|(k, guess)| misses(*k, guess));
            let (indices, mut missing): (Vec<usize>, Vec<&mut Guess>) =
                missing.map(|(k, guess)| (k, &mut **guess)).unzip();
            self.descend(&mut missing, Effort { rows, caution: search.roughness.max(1e-2), ..ON_WINDOW })?;
            indices.into_iter().for_each(|k| per_cell[k] = guesses[k].cost() / cells[k] as f64);
            if let [guess] = guesses
                && is_followed
                && self.is_good(guess, rows, search)
            {
                search.followed = Some((rows, guess.clone()));
            }
        }
        Ok(())
    }

    /// The first guess with other parameters: anywhere within wide bounds, or else near the first's or the best's.
    fn scattered(&self, contest: &Contest, attempt: usize, random: &mut Random) -> Guess {
        let (mut guess, centre) =
            (contest.first.clone(), if attempt.is_multiple_of(2) { &contest.best } else { &contest.first });
        for unknown in self.unknowns.iter().filter(|unknown| unknown.slot < self.curves.parameters) {
            let ([low, high], near) = (unknown.bounds, centre.shots[0].values[unknown.slot]);
            let change = [0.1, 0.3, 1.0][attempt % 3] * random.sample::<f64, _>(StandardNormal);
            let is_anywhere =
                unknown.is_logarithmic || attempt >= NEAR[0] * NEAR[1] && high < f64::MAX && low > f64::MIN;
            let value = match () {
                () if is_anywhere => unknown.moved(low, random.random::<f64>() * unknown.step_to(low, high)),
                () if low >= 0.0 && near > 0.0 => near * (1.5 * change).exp(),
                () => near + unknown.size * change,
            };
            guess.shots.iter_mut().for_each(|shot| shot.values[unknown.slot] = value.clamp(low, high));
        }
        guess
    }

    /// Takes each guess, after its contest and whether it is to go through windows, as far as it goes.
    fn compete(
        &mut self,
        contests: &mut [Contest],
        mut guesses: Vec<(usize, bool, Guess)>,
        search: &mut Search<'_>,
    ) -> Result<()> {
        let gradual = guesses.iter_mut().filter(|own| own.1).map(|own| &mut own.2);
        self.lengthen(&mut gradual.collect::<Vec<_>>(), GROWTH, search)?;
        let iterations = ON_ALL.iterations * usize::from((search.carry_on)(0.5));
        self.descend(
            &mut guesses.iter_mut().map(|own| &mut own.2).collect::<Vec<_>>(),
            Effort { iterations, ..ON_ALL },
        )?;
        guesses.into_iter().for_each(|(contest, _, guess)| contests[contest].consider(guess));
        Ok(())
    }

    /// The best that comes of a guess and of others. Where the first rows fit and chaos hides the rest, it gives up.
    pub(super) fn search(&mut self, first: &Guess, search: &mut Search<'_>) -> Result<Guess> {
        let is_separable = self.is_separable(first);
        let has_groups = self.has_groups();
        let stride = (self.count(first, usize::MAX) / SEARCHED[0]).min(first.shots.len() / SEARCHED[1]);
        let searched = first.shots.iter().step_by(if is_separable || has_groups { 1 } else { stride.max(1) }).cloned();
        let parts: Vec<Guess> =
            if is_separable { searched.map(|shot| Guess::new([shot])).collect() } else { vec![Guess::new(searched)] };
        let contest = |first: Guess| {
            let best = Guess::new(first.shots.iter().map(|shot| Shot { cost: f64::INFINITY, ..shot.clone() }));
            Contest { first, best, agreeing: 0 }
        };
        let mut contests: Vec<Contest> = parts.into_iter().map(contest).collect();
        let open = |this: &Self, contests: &[Contest], search: &Search<'_>| -> Vec<usize> {
            (0..contests.len()).filter(|&k| !this.is_good(&contests[k].best, usize::MAX, search)).collect()
        };
        let has_events = !self.curves.subject().system.events.is_empty();
        let is_close = |this: &Self, contest: &Contest| {
            !has_events && contest.best.cost() <= CLOSE * this.count(&contest.first, usize::MAX) as f64
        };
        let is_long = first.shots.iter().any(|shot| self.rows(shot, usize::MAX) > MANY_CELLS);
        for is_gradual in [has_events || is_long, !(has_events || is_long)] {
            let open = open(self, &contests, search).into_iter().filter(|&k| !is_close(self, &contests[k]));
            let own = open.map(|k| (k, is_gradual, contests[k].first.clone())).collect();
            self.compete(&mut contests, own, search)?;
        }
        if !open(self, &contests, search).is_empty() && self.horizon(search)?.is_some() {
            return Ok(first.clone());
        }
        search.followed = Some((0, Guess::default()));

        let is_wide =
            self.unknowns.iter().any(|unknown| unknown.is_logarithmic && unknown.slot < self.curves.parameters);
        let cells: usize = contests.iter().map(|contest| self.count(&contest.first, usize::MAX)).sum();
        let [rounds, size] = if is_wide { WIDE } else { NEAR };
        let attempts: Vec<usize> = (0..search.starts.map_or(rounds * size, |starts| starts - 1)).collect();
        for round in attempts.chunks(search.starts.unwrap_or(size).min(MOST_CELLS / cells.max(1)).max(1)) {
            let is_open = |contest: &Contest| {
                let (own, is_cheap) =
                    (self.count(&contest.first, usize::MAX), contest.first.shots.len() * round.len() <= SPARE_LANES);
                let is_doubtful = !self.is_good(&contest.best, usize::MAX, search)
                    && (is_wide || is_cheap || !is_close(self, contest));
                let is_agreed = contest.agreeing >= AGREEING[usize::from(is_wide)]
                    && (round[0] > 0 || !is_wide && is_close(self, contest));
                search.starts.is_some() || !is_agreed && (is_doubtful || is_wide && own < MANY_CELLS)
            };
            let open: Vec<usize> = (0..contests.len()).filter(|&k| is_open(&contests[k])).collect();
            if open.is_empty() || !(search.carry_on)(0.3 + 0.4 * round[0] as f64 / attempts.len() as f64) {
                break;
            }
            let is_gradual = |attempt: usize| if is_wide && !has_events { attempt % 8 == 7 } else { attempt % 4 != 3 };
            let pairs = open.iter().flat_map(|&k| round.iter().map(move |&attempt| (k, attempt)));
            let guesses = pairs.map(|(k, attempt)| {
                (k, is_gradual(attempt), self.scattered(&contests[k], attempt, &mut search.random))
            });
            let guesses = guesses.collect();
            self.compete(&mut contests, guesses, search)?;
        }
        self.completed(Guess::new(contests.into_iter().flat_map(|contest| contest.best.shots)), first, search)
    }

    pub(super) fn has_groups(&self) -> bool {
        self.offsets()[self.shared()] > self.shared()
    }

    /// Gives one guess the values that all of another's shots share.
    pub(super) fn share(&self, from: &Guess, to: &mut Guess) {
        for unknown in self.unknowns.iter().filter(|unknown| unknown.scope == super::Scope::Shared) {
            to.shots.iter_mut().for_each(|shot| shot.values[unknown.slot] = from.shots[0].values[unknown.slot]);
        }
    }

    /// A guess for some of the records, with the other shots of `all` brought to fit under its shared values.
    pub(super) fn completed(&mut self, mut some: Guess, all: &Guess, search: &mut Search<'_>) -> Result<Guess> {
        let is_new = |shot: &&Shot| some.shots.binary_search_by_key(&shot.record, |own| own.record).is_err();
        let mut others = Guess::new(all.shots.iter().filter(is_new).cloned());
        self.share(&some, &mut others);
        self.find_own(&mut others, search)?;
        some.shots.append(&mut others.shots);
        some.shots.sort_by_key(|shot| shot.record);
        Ok(some)
    }

    /// Brings near the optimum the own unknowns of each shot that is not yet, with those that are shared held.
    pub(super) fn find_own(&mut self, guess: &mut Guess, search: &mut Search<'_>) -> Result<()> {
        self.price_anew(&mut [guess], usize::MAX)?;
        let poor = guess.shots.extract_if(.., |shot| !self.is_good(&Guess::new([shot.clone()]), usize::MAX, search));
        let mut poor = Guess { held: (0..self.shared()).collect(), ..Guess::new(poor) };
        if !poor.shots.is_empty() {
            self.lengthen(&mut [&mut poor], OWN_GROWTH, search)?;
        }
        guess.shots.append(&mut poor.shots);
        guess.shots.sort_by_key(|shot| shot.record);
        Ok(())
    }
}
