//! Predicts measurements from fits that did not have them.

use super::{Effort, Guess, Problem, Result, Scope, Shot};

const FOLDS: usize = 5;
/// The runs that take part have about this many cells at most.
const MOST_CELLS: usize = 100_000;
const REFIT: Effort = Effort { iterations: 30, gain: 0.01, damping: 1e-6, ..Effort::FULL };

/// The records of one fit, and what it is to predict.
pub struct Fold {
    pub guess: Guess,
    /// Whole runs, or none if it is the ends of its own.
    held_out: Vec<Shot>,
}

impl Problem<'_> {
    /// Each leaves out a fifth of the runs or, of a lone run, of pieces or of runs with parameters of their own, the last
    /// fifth of the rows. In that case it has records of its own, which [`predicted`](Self::predicted) takes away.
    pub fn folds(&mut self, guess: &Guess, is_thinned: bool) -> Vec<Fold> {
        let stride =
            if is_thinned { (self.count(guess, usize::MAX) / MOST_CELLS).min(guess.shots.len() / FOLDS) } else { 1 };
        let shots: Vec<&Shot> = guess.shots.iter().step_by(stride.max(1)).collect();
        let is_alike = self.unknowns.iter().all(|own| own.slot >= self.curves.parameters || own.scope == Scope::Shared);
        if is_alike && shots.len() > 1 && guess.shots.iter().all(|shot| self.is_first(shot)) {
            let fold = |fold: usize| {
                let part = |is_held: bool| {
                    (0..shots.len()).filter(move |k| (k % FOLDS == fold) == is_held).map(|k| shots[k].clone())
                };
                Fold { guess: Guess::new(part(false)), held_out: part(true).collect() }
            };
            return (0..FOLDS.min(shots.len())).map(fold).collect();
        }
        let shortened = |shot: &Shot| {
            let record = &self.records[shot.record];
            self.records.push(
                record.part(0..record.times.len() - record.times.len().div_ceil(FOLDS).min(record.times.len() - 1)),
            );
            Shot { record: self.records.len() - 1, ..shot.clone() }
        };
        vec![Fold { guess: Guess::new(shots.into_iter().map(shortened)), held_out: Vec::new() }]
    }

    pub fn refit(&mut self, folds: &mut [Fold]) -> Result<()> {
        self.descend(&mut folds.iter_mut().map(|fold| &mut fold.guess).collect::<Vec<_>>(), REFIT)
    }

    /// Shots of the first `records`, each with its first row that was not seen. A run that was left out starts as a
    /// fresh one would: from its shot in `fresh` and its first `given` rows.
    pub fn predicted(
        &mut self,
        folds: Vec<Fold>,
        records: usize,
        fresh: &Guess,
        given: usize,
    ) -> Result<Vec<(Shot, usize)>> {
        let (mut predicted, mut unseen, parameters) = (Vec::new(), Guess::default(), self.curves.parameters);
        for Fold { guess, held_out } in folds {
            if held_out.is_empty() && self.freedom(&guess) < self.count(&guess, usize::MAX) {
                for shot in &guess.shots {
                    let own = &self.records[shot.record];
                    let record = self.records[..records]
                        .partition_point(|whole| (whole.run, whole.times[0]) < (own.run, own.times[0]));
                    predicted.push((Shot::new(record, shot.values.clone()), own.rows.len() / own.width));
                }
            }
            for mut shot in held_out {
                shot.values[..parameters].copy_from_slice(&guess.shots[0].values[..parameters]);
                let anew = fresh.shots.get(self.records[shot.record].run).filter(|_| self.is_first(&shot));
                for (value, anew) in
                    shot.values.iter_mut().zip(anew.iter().flat_map(|own| &own.values)).skip(parameters)
                {
                    *value = if value.is_nan() { *value } else { *anew };
                }
                unseen.shots.push(Shot::new(shot.record, shot.values));
            }
        }
        self.records.truncate(records);
        unseen.held = (0..self.shared()).collect();
        if !unseen.shots.is_empty() {
            self.estimate_starts(&mut unseen, given)?;
        }
        predicted.extend(unseen.shots.into_iter().map(|shot| (shot, given)));
        predicted.retain(|(shot, first)| *first < self.rows(shot, usize::MAX));
        Ok(predicted)
    }

    /// Moves each shot's own unknowns to where they best explain its first `rows` rows.
    pub fn estimate_starts(&mut self, guess: &mut Guess, rows: usize) -> Result<()> {
        // A poor start goes astray over many rows, so few come first.
        let fewest = 1 + (self.unknowns.len() - self.shared()).div_ceil(self.columns.len());
        let mut windows: Vec<usize> =
            std::iter::successors(Some(rows), |&rows| Some(rows / 3).filter(|&rows| rows >= fewest)).collect();
        windows.dedup();
        windows.into_iter().rev().try_for_each(|rows| self.descend(&mut [guess], Effort { rows, ..REFIT }))
    }
}
