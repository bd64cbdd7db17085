//! How well a model predicts measured runs.

use saltus_data::{Run, Runs};
use saltus_learn::Scaling;
use saltus_solve::{Request, Status, Stepping};
use serde::Serialize;
use serde_json::{Map, Value};

use crate::{Drift, Model, PredictOptions, Progress, Result, require};

/// A prediction is valid while its root mean square error, in standard deviations, is below this (FINDE, Eq. 12).
pub const VALID: f64 = 0.1;
const STEPS_AT_A_TIME: usize = 1 << 15;

/// A model's errors on some runs. Those of one row are left out, as there is nothing in them to predict.
#[derive(Clone, Debug, Serialize)]
pub struct Score {
    /// The root mean square error of each column, with each run predicted from its start.
    pub rmse: Map<String, Value>,
    /// One less its square over the column's variance.
    pub r_squared: Map<String, Value>,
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
        Ok(self.scored(data, slack, progress)?.0)
    }

    /// The score, and the predictions that it is of.
    pub(crate) fn scored(&self, data: &Runs, slack: usize, progress: Progress<'_>) -> Result<(Score, Runs)> {
        let data = self.align(data)?;
        require(
            data.times().len() > data.len(),
            "no run has a second row to predict; check --run, or give longer runs",
        )?;
        let prediction = self.predict(&data, &PredictOptions::default(), &|done| progress(done / 2.0))?;
        let (deviation, whole) = (self.deviation(&data), data.complete());
        // One step cannot be taken from a row that shows only part of the state, nor with a run's own parameters unknown.
        let has_steps = self.shows_states() && self.learned(false).is_empty() && whole.len() == data.len();
        let states = has_steps.then(|| self.states(&whole)).transpose()?;
        let squares = match &states {
            Some(states) => self.one_step_squares(&whole, states, &|done| progress(0.5 + done / 2.0))?,
            None => vec![f64::NAN; data.len()],
        };
        let steps = |run: usize| if has_steps { whole.rows_of(run).len() - 1 } else { 1 } * deviation.len();
        let run_score = |(index, run): (usize, Run<'_>)| RunScore {
            run: run.label.to_owned(),
            one_step: squares[index] / steps(index) as f64,
            vpt: self.valid_rows(run, prediction.runs.run(index), &deviation, slack) as f64
                / (run.times.len() - 1) as f64,
            status: prediction.outcomes[index].status,
        };
        let runs: Vec<RunScore> =
            data.iter().enumerate().filter(|(_, run)| run.times.len() > 1).map(run_score).collect();
        let scale = if self.knowledge.starting.is_some() { &self.scaling.scale } else { &deviation };
        let [rmse, r_squared] = self.errors([&data, &prediction.runs], &Scaling::moments(&data).1);
        let score = Score {
            rmse,
            r_squared,
            one_step: squares.iter().sum::<f64>() / (0..data.len()).map(steps).sum::<usize>() as f64,
            vpt: runs.iter().map(|run| run.vpt).sum::<f64>() / runs.len() as f64,
            invariants: states.map_or(Vec::new(), |states| self.drifts(&states, &prediction.runs, scale)),
            runs,
        };
        Ok((score, prediction.runs))
    }

    /// Each observed column's root mean square error after the first rows, and its R² about some `spreads`. Neither is a
    /// number where a prediction ends early.
    pub(crate) fn errors(&self, [measured, predicted]: [&Runs; 2], spreads: &[f64]) -> [Map<String, Value>; 2] {
        let mut sums = vec![[0.0; 2]; self.seen.len()];
        for (run, own) in measured.iter().zip(predicted.iter()) {
            let guesses = own.values.chunks(predicted.width()).map(Some).chain(std::iter::repeat(None));
            for (row, guess) in run.values.chunks(measured.width()).zip(guesses).skip(1) {
                for (column, [squares, count]) in
                    sums.iter_mut().enumerate().filter(|(column, _)| !row[*column].is_nan())
                {
                    let miss = guess.map_or(f64::NAN, |guess| self.miss(column, guess[column] - row[column]));
                    (*squares, *count) = (*squares + miss * miss, *count + 1.0);
                }
            }
        }
        let each = |figure: fn(f64, f64) -> f64| {
            let columns = self.measured().iter().zip(&sums).zip(spreads);
            columns
                .map(|((column, [squares, count]), &spread)| {
                    (column.name.clone(), figure(squares / count, spread).into())
                })
                .collect()
        };
        [each(|square, _| square.sqrt()), each(|square, spread| 1.0 - square / spread.powi(2))]
    }

    /// The unit of each predicted column's errors.
    pub(crate) fn deviation(&self, data: &Runs) -> Vec<f64> {
        self.deviation_or(|| Scaling::moments(data).1[..self.seen.len()].to_vec())
    }

    pub(crate) fn deviation_or(&self, spreads: impl FnOnce() -> Vec<f64>) -> Vec<f64> {
        let Some(starting) = &self.knowledge.starting else { return spreads() };
        let mut deviation = starting.deviation.clone();
        // The noise of a fixed point cannot be predicted, and would end every valid prediction at once.
        starting.still.iter().for_each(|&column| deviation[column] = f64::INFINITY);
        deviation
    }

    /// Over the cells that were measured.
    pub(crate) fn mean_square(&self, predicted: &[f64], measured: &[f64], deviation: &[f64]) -> f64 {
        let cells = self.misses(predicted, measured).zip(deviation).zip(measured).filter(|(_, cell)| !cell.is_nan());
        let (sum, count) =
            cells.fold((0.0, 0), |(sum, count), ((miss, deviation), _)| (sum + (miss / deviation).powi(2), count + 1));
        sum / f64::from(count.max(1))
    }

    /// Each run's sum of squared errors in predicting a row of `data` from the row of `states` before it.
    pub(crate) fn one_step_squares(&self, data: &Runs, states: &Runs, progress: Progress<'_>) -> Result<Vec<f64>> {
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

    /// A column's difference, the short way round for an angle that wraps.
    pub(crate) fn miss(&self, column: usize, difference: f64) -> f64 {
        let state = self.seen.get(column).and_then(|&own| self.file.observed[own].state);
        self.angles
            .iter()
            .find(|angle| Some(angle.state) == state)
            .map_or(difference, |angle| angle.shortest(difference))
    }

    fn misses<'a>(&'a self, a: &'a [f64], b: &'a [f64]) -> impl Iterator<Item = f64> + 'a {
        a.iter().zip(b).enumerate().map(move |(column, (a, b))| self.miss(column, a - b))
    }

    /// For how many rows after the first a prediction stays valid.
    pub(crate) fn valid_rows(&self, measured: Run<'_>, predicted: Run<'_>, deviation: &[f64], slack: usize) -> usize {
        let steps = measured.times.len() - 1;
        let is_valid = |&(row, state): &(usize, &[f64])| {
            (row.saturating_sub(slack)..=row.saturating_add(slack).min(steps)).any(|other| {
                self.mean_square(state, &measured.values[other * (measured.values.len() / (steps + 1))..], deviation)
                    < VALID * VALID
            })
        };
        let rows = predicted.values.chunks(predicted.values.len() / predicted.times.len());
        rows.enumerate().skip(1).take_while(is_valid).count()
    }
}
