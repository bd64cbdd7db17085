//! The invariants' values, and how far they drift.

use saltus_data::{Column, Runs};
use saltus_engine::{Batch, Program};
use saltus_graph::{Axis, Function};
use saltus_learn::Scaling;
use saltus_solve::{Projection, System};
use serde::Serialize;

use crate::{Model, Result, require};

const ROWS_AT_A_TIME: usize = 8192;
/// The gradients that a drift is measured against are averaged over about this many rows.
const GRADIENT_ROWS: usize = 512;

/// How well an invariant holds.
///
/// A drift is the root mean square of the invariant's change since the start of its run, over the root mean square of
/// its gradient. So it is a distance from the level set, in standard deviations of the states, whatever the
/// invariant's own scale.
#[derive(Clone, Debug, Serialize)]
pub struct Drift {
    /// Its name in the model file, or `invariant` and its number.
    pub name: String,
    /// Nothing, if it is a network.
    pub formula: Option<String>,
    /// Along the predictions.
    pub drift: f64,
    /// Along the measured runs.
    pub data_drift: f64,
}

/// A program of the standardised state, run on rows in the data's units.
pub struct Evaluator<'m> {
    scaling: &'m Scaling,
    batch: Batch<f64>,
    outputs: usize,
}

impl<'m> Evaluator<'m> {
    pub fn new(function: Function, scaling: &'m Scaling, weights: &[f64]) -> Self {
        let program = Program::new(function, 1);
        let mut batch = Batch::new(&program, ROWS_AT_A_TIME);
        batch.share(weights);
        Evaluator { scaling, batch, outputs: program.lane_output_size() }
    }

    /// Gives the invariants.
    pub fn values(system: &System, scaling: &'m Scaling, weights: &[f64]) -> Self {
        let function =
            system.function(&[system.state_shape()], Projection::None, |bound, x| vec![bound.invariants(x[0])]);
        Self::new(function, scaling, weights)
    }

    /// Gives the squared lengths of their gradients, in states measured by `scale`.
    fn gradients(model: &'m Model, scale: &[f64]) -> Self {
        let stretch: Vec<f64> = scale.iter().zip(&model.scaling.scale).map(|(wanted, own)| wanted / own).collect();
        let function = model.file.gauged.function(&[model.system.state_shape()], Projection::None, |bound, x| {
            vec![(bound.jacobian(x[0]) * bound.graph.row(&stretch)).powf(2.0).sum(Axis::Cols)]
        });
        Self::new(function, &model.scaling, &model.weights)
    }

    /// Calls `visit` with the index and the outputs of each row of `width` states. Inputs that they lack are zero.
    pub fn for_each(&mut self, states: &[f64], width: usize, mut visit: impl FnMut(usize, &[f64])) {
        let (lacking, mut inputs, mut outputs) = (self.scaling.mean.len() - width, Vec::new(), Vec::new());
        for (chunk, states) in states.chunks(ROWS_AT_A_TIME * width).enumerate() {
            inputs.clear();
            inputs.extend(states.chunks(width).flat_map(|row| self.scaling.standardise(row).chain(vec![0.0; lacking])));
            outputs.resize(states.len() / width * self.outputs, 0.0);
            self.batch.run(&inputs, &mut outputs, &mut []);
            outputs
                .chunks(self.outputs)
                .enumerate()
                .for_each(|(row, values)| visit(chunk * ROWS_AT_A_TIME + row, values));
        }
    }
}

impl Model {
    /// The invariants at each row of the data, as runs with a column for each.
    pub fn invariants(&self, data: &Runs) -> Result<Runs> {
        require(
            !self.description.invariants.is_empty(),
            "the model has no invariants; its fit found none, or was told to look for none",
        )?;
        require(self.shows_states(), "the data does not show every state of the model; `predict` estimates them")?;
        let data = self.align(data)?;
        let data = data.complete();
        let (states, mut values) = (self.states(&data)?, Vec::new());
        Evaluator::values(&self.file.gauged, &self.scaling, &self.weights).for_each(
            states.values(),
            states.width(),
            |_, row| values.extend_from_slice(row),
        );
        let names: Vec<String> = self.laws().into_iter().map(|(name, _)| name).collect();
        Ok(states.with_values(Column::all(&names), values))
    }

    pub(crate) fn drifts(&self, measured: &Runs, predicted: &Runs, scale: &[f64]) -> Vec<Drift> {
        if self.description.invariants.is_empty() {
            return Vec::new();
        }
        let rows = measured.times().len();
        let spread: Vec<f64> =
            (0..rows).step_by(rows / GRADIENT_ROWS + 1).flat_map(|row| measured.row(row)).copied().collect();
        let (mut slopes, count) =
            (vec![0.0; self.description.invariants.len()], (spread.len() / measured.width()) as f64);
        Evaluator::gradients(self, scale).for_each(&spread, measured.width(), |_, squares| {
            slopes.iter_mut().zip(squares).for_each(|(slope, square)| *slope += square / count);
        });
        let mut evaluator = Evaluator::values(&self.file.gauged, &self.scaling, &self.weights);
        let [on_data, on_predictions] = [measured, predicted].map(|runs| mean_square_changes(&mut evaluator, runs));
        let drift = |(index, (name, formula)): (usize, &(String, Option<String>))| {
            let distance = |change: f64| if change == 0.0 { 0.0 } else { (change / slopes[index]).sqrt() };
            let (drift, data_drift) = (distance(on_predictions[index]), distance(on_data[index]));
            Drift { name: name.clone(), formula: formula.clone(), drift, data_drift }
        };
        self.laws().iter().enumerate().map(drift).collect()
    }
}

fn mean_square_changes(evaluator: &mut Evaluator<'_>, runs: &Runs) -> Vec<f64> {
    let (mut means, mut start) = (vec![0.0; evaluator.outputs], Vec::new());
    let mut firsts = (0..runs.len()).map(|run| runs.rows_of(run).start).peekable();
    evaluator.for_each(runs.values(), runs.width(), |row, values| {
        if firsts.next_if_eq(&row).is_some() {
            values.clone_into(&mut start);
        }
        for ((mean, value), start) in means.iter_mut().zip(values).zip(&start) {
            *mean += (value - start).powi(2) / runs.times().len() as f64;
        }
    });
    means
}
