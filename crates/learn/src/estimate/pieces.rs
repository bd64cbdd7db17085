//! Cuts runs that no one solution can follow into pieces, each with a start of its own.

use super::curves::{Curve, Source};
use super::search::Search;
use super::{Guess, Plan, Problem, Record, Result, Scope, Shot};

/// The most rows in a piece. From one start, the solver's own error would outgrow the noise.
pub const LONGEST: usize = 20_000;
/// A model is chaotic where a change of its start grows this many times, each measured by the state's range.
const CHAOTIC: f64 = 100.0;
const NUDGE: f64 = 1e-6;

impl<'a> Problem<'a> {
    /// The rows for which the search followed the data, if chaos is why it got no further.
    pub(super) fn horizon(&mut self, search: &Search<'_>) -> Result<Option<usize>> {
        let Some((rows, guess)) = search.followed.as_ref().filter(|(rows, _)| *rows > 0) else { return Ok(None) };
        let (shot, parameters) = (&guess.shots[0], self.curves.parameters);
        let states = |this: &Self, shot: &Shot, curve: Curve| -> Vec<Vec<f64>> {
            let path = |state: usize| {
                (0..this.rows(shot, *rows)).map(|row| curve.values.at(row, Source::State(state))).collect()
            };
            (0..shot.values.len() - parameters).map(path).collect()
        };
        let paths = self.along([shot], *rows, states)?.remove(0);
        let range = |path: &Vec<f64>| {
            path.iter().fold(f64::MIN, |a, &b| a.max(b)) - path.iter().fold(f64::MAX, |a, &b| a.min(b))
        };
        let mut nudged = shot.clone();
        // A seed that grows by its own nature is moved by a share of itself.
        for (k, (value, path)) in nudged.values[parameters..].iter_mut().zip(&paths).enumerate() {
            *value = path[0] + NUDGE * range(path).min(path[0].abs()) * (k as f64).cos();
        }
        let others = self.along([&nudged], *rows, states)?.remove(0);
        let apart = |(path, other): (&Vec<f64>, &Vec<f64>)| {
            crate::statistics::quantile(path.iter().zip(other).map(|(a, b)| (a - b).abs()).collect(), 0.9) / range(path)
        };
        Ok((*rows < self.rows(shot, usize::MAX)
            && paths.iter().zip(&others).map(apart).any(|share| share > CHAOTIC * NUDGE))
        .then_some(*rows))
    }

    /// Cuts the runs into records of at most `longest` rows, and moves a guess's shots to the first piece of their runs.
    pub(super) fn cut(&mut self, runs: &[Record<'a>], longest: usize, plan: &Plan, guesses: &mut [&mut Guess]) {
        let pieces = |run: &Record<'a>| {
            let (rows, count) = (run.times.len(), run.times.len().div_ceil(longest));
            (0..count).map(|piece| run.part(piece * rows / count..(piece + 1) * rows / count)).collect::<Vec<_>>()
        };
        let old = std::mem::replace(&mut self.records, runs.iter().flat_map(pieces).collect());
        for shot in guesses.iter_mut().flat_map(|guess| &mut guess.shots) {
            shot.record = self.records.partition_point(|record| record.run < old[shot.record].run);
        }
        for unknown in
            self.unknowns.iter_mut().filter(|own| own.slot < self.curves.parameters && own.scope == Scope::Record)
        {
            unknown.scope = Scope::Groups((0..runs.len()).collect());
        }
        let lacking = plan.restarts.iter().filter(|own| self.unknowns.iter().all(|known| known.slot != own.slot));
        self.unknowns.extend(lacking.cloned().collect::<Vec<_>>());
    }

    /// From shots for each run's first piece to shots for all. A piece starts from its first row, and in what that does
    /// not show from where the last piece ended.
    pub(super) fn continued(&mut self, first: Guess, plan: &Plan, search: &mut Search<'_>) -> Result<Guess> {
        let (mut all, mut last, parameters) = (Vec::new(), first.shots, self.curves.parameters);
        while !last.is_empty() && all.len() + last.len() < self.records.len() {
            let ends = self.along(&last, usize::MAX, |_, _, curve| curve.solution.state)?;
            let following = |(shot, end): (&Shot, Vec<f64>)| {
                let run = self.records[shot.record].run;
                let later =
                    self.records.iter().enumerate().skip(shot.record + 1).take_while(move |(_, own)| own.run == run);
                let next = |(index, record): (usize, &Record<'_>)| {
                    let start = plan.observed_as.iter().zip(&end).map(|(column, &end)| {
                        column.map(|column| record.cell(0, column)).filter(|cell| !cell.is_nan()).unwrap_or(end)
                    });
                    Shot::new(index, shot.values[..parameters].iter().copied().chain(start).collect())
                };
                later.take(if plan.shows_all { usize::MAX } else { 1 }).map(next).collect::<Vec<_>>()
            };
            let mut next = Guess::new(last.iter().zip(ends).flat_map(following));
            self.find_own(&mut next, search)?;
            all.append(&mut std::mem::replace(&mut last, next.shots));
        }
        all.append(&mut last);
        all.sort_by_key(|shot| shot.record);
        Ok(Guess::new(all))
    }
}
