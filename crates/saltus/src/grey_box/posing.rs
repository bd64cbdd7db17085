//! A model and its data, as a problem for the estimator.

use rand::SeedableRng;
use saltus_data::{Run, Runs};
use saltus_graph::{Axis, Function, Shape, Var};
use saltus_learn::Random;
use saltus_learn::estimate::{
    Column, Curves, Guess, NoiseModel, Problem, Record, Scope, Shot, Source, Subject, Unknown,
};
use saltus_model::StatedNoise;
use saltus_solve::Settings;

use crate::{Model, Result};

/// A guess that needs more steps than this for each row is given up.
const MOST_STEPS_PER_ROW: usize = 300;
/// Without `--given`, an unobserved start is estimated from this many rows for each unknown in a column.
const ROWS_PER_UNKNOWN: usize = 5;

impl Model {
    /// The parameters that are learned, and that all runs share or else that they do not.
    pub(crate) fn learned(&self, are_shared: bool) -> Vec<usize> {
        let parameters = self.description.parameters.iter().enumerate();
        parameters.filter(|(_, own)| own.learn && own.per.is_none() == are_shared).map(|(index, _)| index).collect()
    }

    /// For each state, the observed column that simply is that state.
    pub(crate) fn observed_as(&self) -> Vec<Option<usize>> {
        let column = |state: usize| self.seen.iter().position(|&own| self.file.observed[own].state == Some(state));
        (0..self.columns.len()).map(column).collect()
    }

    pub(super) fn stated_noise(&self, column: usize) -> Option<&StatedNoise> {
        self.file.noise.iter().find(|noise| noise.name == self.file.observed[self.seen[column]].name)
    }

    /// The leading rows that a start with so many unknowns is estimated from, by default.
    pub(super) fn rows_for(&self, unknowns: &[Unknown]) -> usize {
        let (observed, parameters) = (self.observed_as(), self.description.parameters.len());
        let is_read_off = |own: &Unknown| own.slot >= parameters && observed[own.slot - parameters].is_some();
        if unknowns.iter().all(is_read_off) { 1 } else { ROWS_PER_UNKNOWN * unknowns.len().div_ceil(self.seen.len()) }
    }

    /// With outputs that are made from the time, the solver's state, a row of `width` cells and the weights.
    pub(super) fn subject(&self, width: usize, outputs: impl for<'g> FnOnce(&[Var<'g>]) -> Vec<Var<'g>>) -> Subject {
        let (weights, states) = (self.system.weight_shapes(), self.columns.len());
        let shapes = [Shape::SCALAR, Shape::row(states), Shape::row(states + self.input_count())];
        let start = Function::build(&[&shapes[..], &weights].concat(), |_, x| {
            vec![self.file.starts.completed(x[0], [x[1], x[2]], &x[3..])]
        });
        let shapes = [Shape::SCALAR, self.system.state_shape(), Shape::row(width)];
        let observe = Function::build(&[&shapes[..], &weights].concat(), |_, x| {
            Some(outputs(x))
                .filter(|all| !all.is_empty())
                .map(|all| Var::concat(Axis::Cols, &all))
                .into_iter()
                .collect()
        });
        let is_scaled = self.description.state.iter().any(|state| (state.mean, state.scale) != (0.0, 1.0));
        Subject {
            system: self.system.clone(),
            weights: self.weights.clone(),
            settings: self.settings(),
            card: self.card.clone(),
            scaling: is_scaled.then(|| self.scaling.clone()),
            start: Some(start),
            observe: (!observe.outputs().is_empty()).then_some(observe),
        }
    }

    pub(super) fn records<'a>(&self, data: &'a Runs) -> Result<Vec<Record<'a>>> {
        let record = |(index, (run, knots)): (usize, (Run<'a>, _))| Record {
            run: index,
            times: run.times.into(),
            rows: run.values.into(),
            width: data.width(),
            knots,
        };
        Ok(data.iter().zip(self.knots(data)?).enumerate().map(record).collect())
    }

    /// With no unknowns yet. The rows may have the columns of the noise's formulas, between the observed ones and the inputs.
    pub(crate) fn problem<'a>(&self, data: &'a Runs) -> Result<Problem<'a>> {
        let (observed, file, mut columns) = (self.seen.len(), &self.file, Vec::new());
        let has_noise_columns = data.width() == self.measured().len() + file.noise_columns.len();
        let subject = self.subject(data.width(), |x| {
            let (graph, mut outputs) = (x[0].graph(), Vec::new());
            let means = file.observe.call(graph, &[&x[..2], &x[3..]].concat())[0];
            let cells = match has_noise_columns && !file.noise_columns.is_empty() {
                true => x[2].slice(Axis::Cols, observed, file.noise_columns.len()),
                false => graph.number(f64::NAN).broadcast(Shape::row(file.noise_columns.len().max(1))),
            };
            let mut output = |value| {
                outputs.push(value);
                Source::Output(outputs.len() - 1)
            };
            for (column, &index) in self.seen.iter().enumerate() {
                let mean = file.observed[index].state.map_or_else(|| output(means.col(index)), Source::State);
                let formula = self.stated_noise(column).and_then(|noise| noise.deviation.as_ref());
                let deviation = formula.map(|own| output(own.call(graph, &[&x[..2], &[cells], &x[3..]].concat())[0]));
                columns.push(Column {
                    mean,
                    deviation,
                    noise: NoiseModel::white(1.0),
                    worst: f64::MAX.sqrt(),
                    jumps: file.observed[index].jumps,
                });
            }
            outputs
        });
        let longest = data.iter().map(|run| run.times.len()).max().unwrap_or(0);
        let settings = Settings { max_steps: MOST_STEPS_PER_ROW * (longest + 100), ..subject.settings };
        Ok(Problem {
            curves: Curves::new(Subject { settings, ..subject })?,
            records: self.records(data)?,
            columns,
            unknowns: Vec::new(),
        })
    }

    pub(super) fn parameter_unknown(&self, index: usize, scope: Scope) -> Unknown {
        Unknown::new(index, scope).near(self.weights[index], self.description.parameters[index].bounds)
    }

    /// `size` is that of a guess.
    pub(super) fn start_unknown(&self, state: usize, size: f64) -> Unknown {
        Unknown::new(self.description.parameters.len() + state, Scope::Record)
            .near(size, self.file.spelt.state[state].bounds)
    }

    /// The model's parameters, and for some `free` states a start: the first cell that measures it, or else the file's.
    pub(super) fn first_guess(&self, records: &[Record<'_>], free: &[usize]) -> Result<Guess> {
        let (observed_as, states) = (self.observed_as(), self.columns.len());
        let known = |record: &Record<'_>| {
            let measured = |(state, column): (usize, &Option<usize>)| {
                let [low, high] = self.file.spelt.state[state].bounds;
                Some(record.cells(column.filter(|_| free.contains(&state))?).next()?.1.clamp(low, high))
            };
            let inputs = record.knots.first().iter().step_by(2).copied().map(Some);
            (record.times[0], observed_as.iter().enumerate().map(measured).chain(inputs).collect::<Vec<_>>())
        };
        let starts =
            self.file.starts.draw(records.iter().map(known), (&self.weights, 0), &mut Random::seed_from_u64(0))?;
        let shot = |(record, start): (usize, &[f64])| {
            let start =
                start.iter().enumerate().map(|(state, &value)| if free.contains(&state) { value } else { f64::NAN });
            Shot::new(record, self.weights[..self.description.parameters.len()].iter().copied().chain(start).collect())
        };
        Ok(Guess::new(starts.chunks(states).enumerate().map(shot)))
    }

    /// What a table of results shows: the observed columns, and then the states that none is named as.
    pub(super) fn shown(&self, problem: &Problem<'_>) -> (Vec<saltus_data::Column>, Vec<Source>) {
        let observed =
            self.measured()[..self.seen.len()].iter().cloned().zip(problem.columns.iter().map(|column| column.mean));
        let states = self.columns().iter().cloned().zip((0..).map(Source::State));
        observed.chain(states.filter(|(state, _)| self.measured().iter().all(|own| own.symbol != state.symbol))).unzip()
    }
}
