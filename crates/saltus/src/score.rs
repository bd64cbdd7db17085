//! How well a model predicts measured runs.

use saltus_data::{Run, Runs};
use saltus_learn::Scaling;
use saltus_solve::{Request, Status, Stepping};
use serde::Serialize;

use crate::{Drift, Model, PredictOptions, Progress, Result, require};

/// A prediction is valid while its root mean square error, in standard deviations, is below this (FINDE, Eq. 12).
pub const VALID: f64 = 0.1;
const STEPS_AT_A_TIME: usize = 1 << 15;

/// A model's errors on some runs. Those of one row are left out, as there is nothing in them to predict.
#[derive(Clone, Debug, Serialize)]
pub struct Score {
    /// The mean squared error of predicting each row from the one before, in the data's units.
    /// It is not a number where the data shows only part of the state.
    pub one_step: f64,
    /// The valid prediction time: the mean share of a run for which the prediction from its start stays close.
    pub vpt: f64,
    /// How well each invariant holds.
    pub invariants: Vec<Drift>,
    /// The same figures for each run.
    pub runs: Vec<RunScore>,
}

/// A model's errors on one run.
#[derive(Clone, Debug, Serialize)]
pub struct RunScore {
    /// The run's label.
    pub run: String,
    /// As in [`Score`]. It is not a number if some step could not be solved.
    pub one_step: f64,
    /// As in [`Score`].
    pub vpt: f64,
    /// How the prediction from its start ended.
    pub status: Status,
}

impl Model {
    /// Scores the model. A prediction may be up to `slack` rows early or late and still count as valid.
    pub fn score(&self, data: &Runs, slack: usize, progress: Progress<'_>) -> Result<Score> {
        let data = self.align(data)?;
        let intervals = data.times().len() - data.len();
        require(intervals > 0, "no run has a second row to predict; check --run, or give longer runs")?;
        let prediction = self.predict(&data, &PredictOptions::default(), &|done| progress(done / 2.0))?;
        let deviation = self.deviation(&data);
        // One step cannot be taken from a row that shows only part of the state.
        let states = self.observed().is_none().then(|| self.states(&data)).transpose()?;
        let squares = match &states {
            Some(states) => self.one_step_squares(&data, states, &|done| progress(0.5 + done / 2.0))?,
            None => vec![f64::NAN; data.len()],
        };
        let run_score = |(index, run): (usize, Run<'_>)| RunScore {
            run: run.label.to_owned(),
            one_step: squares[index] / ((run.times.len() - 1) * deviation.len()) as f64,
            vpt: self.valid_share(run, prediction.runs.run(index), &deviation, slack),
            status: prediction.outcomes[index].status,
        };
        let runs: Vec<RunScore> =
            data.iter().enumerate().filter(|(_, run)| run.times.len() > 1).map(run_score).collect();
        let scale = if self.learned().is_some() { &self.scaling.scale } else { &deviation };
        Ok(Score {
            one_step: squares.iter().sum::<f64>() / (intervals * deviation.len()) as f64,
            vpt: runs.iter().map(|run| run.vpt).sum::<f64>() / runs.len() as f64,
            invariants: states.map_or(Vec::new(), |states| self.drifts(&states, &prediction.runs, scale)),
            runs,
        })
    }

    /// The unit of each predicted column's errors.
    pub(crate) fn deviation(&self, data: &Runs) -> Vec<f64> {
        let mut deviation =
            self.learned().map_or_else(|| Scaling::moments(data).1, |learned| learned.deviation.clone());
        // The noise of a fixed point cannot be predicted, and would end every valid prediction at once.
        self.learned()
            .iter()
            .flat_map(|learned| &learned.design.still)
            .for_each(|&column| deviation[column] = f64::INFINITY);
        deviation.truncate(data.width() - self.inputs().len());
        deviation
    }

    pub(crate) fn mean_square(&self, a: &[f64], b: &[f64], deviation: &[f64]) -> f64 {
        self.misses(a, b).zip(deviation).map(|(miss, deviation)| (miss / deviation).powi(2)).sum::<f64>()
            / deviation.len() as f64
    }

    /// Each run's sum of squared errors in predicting a row of `data` from the row of `states` before it.
    fn one_step_squares(&self, data: &Runs, states: &Runs, progress: Progress<'_>) -> Result<Vec<f64>> {
        let mut settings = self.settings();
        if let Stepping::Adaptive { first_step, .. } = &mut settings.stepping {
            *first_step = Some(f64::INFINITY);
        }
        let mut steps = (0..data.len()).flat_map(|run| data.rows_of(run).skip(1).map(move |row| (run, row)));
        let duration = |&(_, row): &(usize, usize)| data.times()[row] - data.times()[row - 1];
        let longest = [0.0, steps.clone().map(|step| duration(&step)).fold(0.0, f64::max)];
        let solver = &mut self.solver(&[Request::new(&[], &longest)], settings)?;
        let (mut squares, measured) = (vec![0.0; data.len()], data.width() - self.inputs().len());
        loop {
            let chunk: Vec<(usize, usize)> = steps.by_ref().take(STEPS_AT_A_TIME).collect();
            let Some(&(_, last_row)) = chunk.last() else { return Ok(squares) };
            let request = |&(_, row): &(usize, usize)| Request::new(states.row(row - 1), &data.times()[row - 1..=row]);
            let requests: Vec<Request<'_>> = chunk.iter().map(request).collect();
            for (solution, &(run, row)) in self.solve_with(solver, &requests, &|_| true)?.iter().zip(&chunk) {
                let square: f64 =
                    self.misses(&solution.state, data.row(row)).take(measured).map(|miss| miss * miss).sum();
                squares[run] += if solution.status.is_complete() { square } else { f64::NAN };
            }
            require(progress(last_row as f64 / data.times().len() as f64), "scoring was interrupted")?;
        }
    }

    /// The differences between two rows, the short way round for an angle that wraps.
    fn misses<'a>(&'a self, a: &'a [f64], b: &'a [f64]) -> impl Iterator<Item = f64> + 'a {
        let angle = |state: usize| self.angles().iter().find(|angle| angle.state == state);
        a.iter()
            .zip(b)
            .enumerate()
            .map(move |(state, (a, b))| angle(state).map_or(a - b, |angle| angle.shortest(a - b)))
    }

    fn valid_share(&self, measured: Run<'_>, predicted: Run<'_>, deviation: &[f64], slack: usize) -> f64 {
        let steps = measured.times.len() - 1;
        let is_valid = |&(row, state): &(usize, &[f64])| {
            (row.saturating_sub(slack)..=row.saturating_add(slack).min(steps)).any(|other| {
                self.mean_square(state, &measured.values[other * (measured.values.len() / (steps + 1))..], deviation)
                    < VALID * VALID
            })
        };
        let rows = predicted.values.chunks(predicted.values.len() / predicted.times.len());
        rows.enumerate().skip(1).take_while(is_valid).count() as f64 / steps as f64
    }
}
