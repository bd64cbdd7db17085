//! The state from which each run is predicted.

use saltus_data::Runs;
use saltus_learn::{Shooting, Smoother, Window};
use saltus_solve::{Projection, Request, Settings, Status};

use crate::knowledge::Starting;
use crate::{Model, Result};

/// A fixed point further than this many standard deviations from where it was in training has been moved.
const STILL_REACH: f64 = 10.0;

impl Model {
    /// A row for each run: its whole state at its first time, from `given` rows or the fewest that it takes.
    pub(crate) fn starts(&self, data: &Runs, given: Option<usize>) -> Result<Vec<f64>> {
        let first_rows =
            |runs: &Runs| (0..runs.len()).flat_map(|run| runs.row(runs.rows_of(run).start)).copied().collect();
        let Some(starting) = &self.knowledge.starting else { return Ok(first_rows(data)) };
        let fewest = self.smoother().map_or(1, |smoother| smoother.window);
        let leading = data.leading(given.unwrap_or(fewest));
        let leading = self.states(&leading)?;
        let mut starts: Vec<f64> = first_rows(&leading);
        if let Some(smoother) = self.smoother() {
            self.solve_back(starting, smoother, &leading, &mut starts)?;
        }
        if given.is_some_and(|given| given > fewest) {
            self.shoot(starting, &leading, &mut starts);
        }
        self.constrain(&mut starts);
        Ok(starts)
    }

    /// A velocity is estimated far better amid its window than at the edge, so it is taken there and solved back.
    fn solve_back(&self, starting: &Starting, smoother: &Smoother, leading: &Runs, starts: &mut [f64]) -> Result<()> {
        let (width, estimated) = (leading.width(), starting.deviation.len()..self.columns.len());
        let middle = |run: usize| leading.rows_of(run).start + leading.rows_of(run).len().min(smoother.window) / 2;
        let times: Vec<[f64; 2]> =
            (0..leading.len()).map(|run| [-leading.times()[middle(run)], -leading.run(run).times[0]]).collect();
        let requests: Vec<_> =
            times.iter().enumerate().map(|(run, times)| Request::new(leading.row(middle(run)), times)).collect();
        let backwards = Model { system: self.system.reversed(), ..self.clone() };
        let projection = match self.settings().projection {
            Projection::Discrete => Projection::Continuous,
            other => other,
        };
        let mut solver = backwards.solver(&requests, Settings { projection, ..self.settings() })?;
        let solutions = backwards.solve_with(&mut solver, &requests, &|_| true)?;
        for ((start, solution), run) in starts.chunks_mut(width).zip(solutions).zip(leading.iter()) {
            if solution.status == Status::Ok {
                start[estimated.clone()].copy_from_slice(&solution.state[estimated.clone()]);
            }
            for &column in &starting.still {
                let mean = self.scaling.mean[column];
                let is_noisy = run.values.chunks(width).any(|row| row[column] != start[column]);
                if is_noisy && (start[column] - mean).abs() < STILL_REACH * starting.deviation[column] {
                    start[column] = mean;
                }
            }
        }
        Ok(())
    }

    /// Moves each start to where the model comes closest to all its leading rows.
    fn shoot(&self, starting: &Starting, leading: &Runs, starts: &mut [f64]) {
        let standardised = |rows: &[f64]| self.scaling.standardise(rows).collect::<Vec<f64>>();
        let window = |(run, start): (saltus_data::Run<'_>, &[f64])| Window {
            start: standardised(start),
            ..Window::new(run.times, standardised(run.values), self.input_count())
        };
        let windows = leading.iter().zip(starts.chunks(leading.width())).map(window).collect();
        let mut shooting =
            Shooting::new(&self.system, self.weights.clone(), self.settings(), windows, &starting.emphasis);
        let rows = leading.iter().map(|run| run.times.len()).max().unwrap_or(1);
        let moving: Vec<usize> = (0..self.columns.len()).filter(|state| !starting.still.contains(state)).collect();
        shooting.estimate_starts(&moving, rows);
        for (start, window) in starts.chunks_mut(leading.width()).zip(shooting.exchange(Vec::new())) {
            start.copy_from_slice(&window.start);
            self.scaling.restore(start);
        }
    }
}
