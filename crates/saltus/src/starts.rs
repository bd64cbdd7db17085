//! The state from which each run is predicted.

use saltus_data::Runs;
use saltus_solve::{Projection, Request, Settings, Status};

use crate::{Model, Result};

/// A fixed point further than this many standard deviations from where it was in training has been moved.
const STILL_REACH: f64 = 10.0;

impl Model {
    /// A row for each run: its state at its first time, from no more than `given` rows.
    pub(crate) fn starts(&self, data: &Runs, given: Option<usize>) -> Result<Vec<f64>> {
        let first_rows =
            |runs: &Runs| (0..runs.len()).flat_map(|run| runs.row(runs.rows_of(run).start)).copied().collect();
        let (Some(learned), Some(smoother)) = (self.learned(), self.smoother()) else { return Ok(first_rows(data)) };
        let leading = data.leading(smoother.window.min(given.unwrap_or(usize::MAX)));
        let (leading, width) = (self.states(&leading)?, self.columns.len());
        let mut starts: Vec<f64> = first_rows(&leading);

        // A velocity is estimated far better amid its window than at the edge, so it is taken there and solved back.
        let middle = |run: usize| leading.rows_of(run).start + leading.rows_of(run).len() / 2;
        let times: Vec<[f64; 2]> =
            (0..data.len()).map(|run| [-leading.times()[middle(run)], -data.run(run).times[0]]).collect();
        let requests: Vec<_> =
            times.iter().enumerate().map(|(run, times)| Request::new(leading.row(middle(run)), times)).collect();
        let backwards = Model { system: self.system.reversed(), ..self.clone() };
        let projection =
            if learned.projection == Projection::Discrete { Projection::Continuous } else { learned.projection };
        let solver = backwards.solver(&requests, Settings { projection, ..self.settings() })?;
        let solutions = backwards.solve_with(&solver, &requests, &|_| ());
        for ((start, solution), run) in starts.chunks_mut(width).zip(solutions).zip(leading.iter()) {
            if solution.status == Status::Ok {
                start[data.width()..].copy_from_slice(&solution.state[data.width()..]);
            }
            for &column in &learned.design.still {
                let mean = self.scaling.mean[column];
                let is_noisy = run.values.chunks(width).any(|row| row[column] != start[column]);
                if is_noisy && (start[column] - mean).abs() < STILL_REACH * learned.deviation[column] {
                    start[column] = mean;
                }
            }
        }
        self.constrain(&mut starts);
        Ok(starts)
    }
}
