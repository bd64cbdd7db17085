//! The residuals of a model file on the leading rows of measured runs, and their derivatives.

use std::sync::Arc;

use rand::SeedableRng;
use saltus_data::Runs;
use saltus_engine::{Batch, Program, cuda};
use saltus_graph::{Function, Shape, forward, reverse};
use saltus_learn::least_squares::Normal;
use saltus_learn::{Random, Scaling};
use saltus_solve::{DeviceSolver, Request, Settings, Solution, Variation};

use crate::inputs::Drives;
use crate::model_file::Written;
use crate::{Model, Result};

/// A guess that needs more steps than this for each row is given up.
const MOST_STEPS_PER_ROW: usize = 300;
/// A residual counts for no more than this, so that one wild run is merely a bad fit.
const LARGEST_RESIDUAL: f64 = 1e12;
/// A window with this many rows can do without part of its last.
const ROWS_TO_SPARE: usize = 10;

/// Values for all that is unknown.
#[derive(Clone)]
pub struct Guess {
    pub weights: Vec<f64>,
    pub starts: Vec<Vec<f64>>,
    /// For each of the first runs, the residuals that are left out for now.
    pub masked: Arc<[Vec<usize>]>,
}

impl Guess {
    fn mask(&self, run: usize, values: &mut [f64]) {
        let count = values.len();
        self.masked.get(run).into_iter().flatten().filter(|&&at| at < count).for_each(|&at| values[at] = 0.0);
    }
}

/// The first `rows` rows of the first `runs` runs.
#[derive(Clone, Copy)]
pub struct Window {
    pub runs: usize,
    pub rows: usize,
}

pub struct Comparison<'a> {
    pub file: &'a Written,
    pub data: &'a Runs,
    /// The parameters and the start values that are to be found.
    pub parameters: Vec<usize>,
    pub states: Vec<usize>,
    /// The unit in which each observed column's residuals are measured.
    pub units: Vec<f64>,
    jumping_columns: Vec<usize>,
    drives: Drives<'a>,
    solver: DeviceSolver<f64>,
    /// The observed columns; their tangents; and the cotangents of the state and of the weights.
    observe: [Batch<f64>; 3],
}

fn observation_programs(observe: &Function, parameters: usize) -> [Program; 3] {
    let (shapes, observed) = (observe.input_shapes(), observe.output_shapes()[0]);
    let with = |own: &[Shape]| [&shapes[..2], own, &shapes[2..]].concat();
    let tangent = Function::build(&with(&[vec![shapes[1]], vec![Shape::SCALAR; parameters]].concat()), |graph, x| {
        let (tangents, weights) = x[2..].split_at(1 + parameters);
        let seeds = [&x[1..2], weights].concat().into_iter().zip(tangents.iter().copied());
        forward(&observe.call(graph, &[&x[..2], weights].concat()), &seeds.collect::<Vec<_>>())
    });
    let cotangent = Function::build(&with(&[observed]), |graph, x| {
        reverse(&[(observe.call(graph, &[&x[..2], &x[3..]].concat())[0], x[2])], &[&x[1..2], &x[3..]].concat())
    });
    [
        Program::new(observe.clone(), 2),
        Program::new(tangent, 3 + parameters),
        Program::new(cotangent, 3).summing_from(1),
    ]
}

/// A row of a solution or of its derivative. A run that ended early stays as it ended.
fn row_or_end<'s>(samples: &'s [f64], end: &'s [f64], row: usize) -> &'s [f64] {
    samples.get(row * end.len()..(row + 1) * end.len()).unwrap_or(end)
}

fn finite_or_zero(x: f64) -> f64 {
    if x.is_finite() { x } else { 0.0 }
}

impl<'a> Comparison<'a> {
    pub fn new(
        model: &'a Model,
        file: &'a Written,
        data: &'a Runs,
        parameters: Vec<usize>,
        states: Vec<usize>,
    ) -> Result<Self> {
        let longest = data.iter().map(|run| run.times.len()).max().unwrap_or(0);
        let settings = Settings { max_steps: MOST_STEPS_PER_ROW * (longest + 100), ..model.settings() };
        let mut units = Scaling::moments(data).1;
        units.truncate(data.width() - file.inputs.len());
        Ok(Comparison {
            file,
            data,
            parameters,
            states,
            units,
            jumping_columns: file
                .jumping_columns()
                .into_iter()
                .zip(0..)
                .filter_map(|(jumps, column)| jumps.then_some(column))
                .collect(),
            drives: Drives::new(&model.inputs(), data),
            solver: DeviceSolver::new(model.card.as_ref(), &model.system, &model.weights, settings)?,
            observe: observation_programs(&file.observe, file.parameters.len()).map(|program| Batch::new(&program, 64)),
        })
    }

    /// The file's weights and start values, but for the states that the data has.
    pub fn first_guess(&self, model: &Model) -> Result<Guess> {
        let known = |run: saltus_data::Run<'_>| {
            (
                run.times[0],
                self.file.observed_as.iter().map(|column| column.map(|column| run.values[column])).collect::<Vec<_>>(),
            )
        };
        let rows =
            self.file.starts.draw(self.data.iter().map(known), (&model.weights, 0), &mut Random::seed_from_u64(0))?;
        let inputs = vec![0.0; model.system.state_shape().cols - model.columns.len()];
        let starts = rows.chunks(model.columns.len()).map(|row| [row, &inputs].concat()).collect();
        Ok(Guess { weights: model.weights.clone(), starts, masked: Arc::default() })
    }

    fn times(&self, run: usize, window: Window) -> &'a [f64] {
        let times = self.data.run(run).times;
        &times[..window.rows.min(times.len())]
    }

    /// The rows that the window has of each of its runs.
    pub fn lengths(&self, window: Window) -> impl Iterator<Item = usize> {
        (0..window.runs).map(move |run| self.times(run, window).len())
    }

    fn take(&mut self, guess: &Guess) {
        self.observe.iter_mut().for_each(|batch| batch.share(&guess.weights));
    }

    /// Has the solver do some work on the window's runs under each guess, and gives each guess's results.
    fn solving<R>(
        &mut self,
        guesses: &[&Guess],
        window: Window,
        work: impl Fn(&mut DeviceSolver<f64>, &[Request<'_>]) -> cuda::Result<Vec<R>>,
    ) -> Result<Vec<Vec<R>>> {
        let times: Vec<&[f64]> = (0..window.runs).map(|run| self.times(run, window)).collect();
        let runs = guesses.iter().flat_map(|guess| guess.starts.iter().zip(&times).enumerate());
        let requests: Vec<_> = runs.map(|(run, (start, times))| self.drives.request(run, start, times)).collect();
        let sets: Vec<&[f64]> = guesses.iter().map(|guess| &guess.weights[..]).collect();
        let mut all = self.solver.with_each(&sets, &requests, work)?.into_iter();
        let each = all.len() / guesses.len().max(1);
        Ok(guesses.iter().map(|_| all.by_ref().take(each).collect()).collect())
    }

    fn solutions(&mut self, guesses: &[&Guess], window: Window) -> Result<Vec<Vec<Solution>>> {
        self.solving(guesses, window, |solver, requests| solver.solve(requests, &|_| true))
    }

    /// The inputs of an observation program: for each row its time, its state, and whatever `more` adds.
    fn rows(
        &self,
        run: usize,
        window: Window,
        solution: &Solution,
        mut more: impl FnMut(usize, &mut Vec<f64>),
    ) -> Vec<f64> {
        let mut inputs = Vec::new();
        for (row, &time) in self.times(run, window).iter().enumerate() {
            inputs.push(time);
            inputs.extend(row_or_end(&solution.samples, &solution.state, row));
            more(row, &mut inputs);
        }
        inputs
    }

    fn residuals_of(&mut self, guess: &Guess, run: usize, window: Window, solution: &Solution) -> Vec<f64> {
        let (inputs, width) = (self.rows(run, window, solution, |_, _| ()), self.units.len());
        let mut residuals = vec![0.0; self.times(run, window).len() * width];
        self.observe[0].run(&inputs, &mut residuals, &mut []);
        for (row, measured) in residuals.chunks_mut(width).zip(self.data.run(run).values.chunks(self.data.width())) {
            for ((value, measured), unit) in row.iter_mut().zip(measured).zip(&self.units) {
                let residual = (*value - measured) / unit;
                *value = if residual.abs() < LARGEST_RESIDUAL { residual } else { LARGEST_RESIDUAL };
            }
        }
        guess.mask(run, &mut residuals);
        residuals
    }

    /// Leaves out the columns that jump, in the two rows around each of a guess's events. There a slight change of the
    /// event's time makes the cost jump, and the gradient does not see it coming.
    pub fn mask_jumps(&mut self, guesses: &mut [&mut Guess], window: Window) -> Result<()> {
        if self.jumping_columns.is_empty() {
            return Ok(());
        }
        let solved = self.solutions(&guesses.iter().map(|guess| &**guess).collect::<Vec<_>>(), window)?;
        for (guess, solutions) in guesses.iter_mut().zip(solved) {
            guess.masked = solutions.iter().enumerate().map(|(run, own)| self.around_jumps(run, window, own)).collect();
        }
        Ok(())
    }

    fn around_jumps(&self, run: usize, window: Window, solution: &Solution) -> Vec<usize> {
        let (times, width) = (self.data.run(run).times, self.units.len());
        let after = solution.events.iter().map(|event| times.partition_point(|&time| time <= event.time));
        let mut rows: Vec<usize> =
            after.flat_map(|row| [row - 1, row]).filter(|row| (1..times.len()).contains(row)).collect();
        // An event may be just about to happen as the window ends.
        rows.extend(Some(window.rows.min(times.len()) - 1).filter(|&last| last >= ROWS_TO_SPARE));
        rows.sort_unstable();
        rows.dedup();
        // A guess that fires all the time must not mask all of the data.
        rows.truncate(if 2 * rows.len() > window.rows.min(times.len()) { 0 } else { rows.len() });
        rows.iter().flat_map(|row| self.jumping_columns.iter().map(move |column| row * width + column)).collect()
    }

    fn with_residuals(&mut self, guess: &Guess, window: Window, solutions: Vec<Solution>) -> Vec<(Solution, Vec<f64>)> {
        self.take(guess);
        let with_residuals = |(run, solution)| {
            let residuals = self.residuals_of(guess, run, window, &solution);
            (solution, residuals)
        };
        solutions.into_iter().enumerate().map(with_residuals).collect()
    }

    /// Each run's solution and residuals.
    pub fn residuals(&mut self, guess: &Guess, window: Window) -> Result<Vec<(Solution, Vec<f64>)>> {
        let solutions = self.solutions(&[guess], window)?.remove(0);
        Ok(self.with_residuals(guess, window, solutions))
    }

    /// Each guess's sum of squared residuals.
    pub fn costs(&mut self, guesses: &[&Guess], window: Window) -> Result<Vec<f64>> {
        let solved = self.solutions(guesses, window)?;
        let cost = |(guess, solutions): (&&Guess, _)| {
            self.with_residuals(guess, window, solutions)
                .iter()
                .flat_map(|(_, residuals)| residuals)
                .map(|r| r * r)
                .sum()
        };
        Ok(guesses.iter().zip(solved).map(cost).collect())
    }

    /// For each guess, each run's normal equations, by forward mode.
    pub fn linearise(&mut self, guesses: &[&Guess], window: Window) -> Result<Vec<Vec<Normal>>> {
        let states = guesses.first().map_or(0, |guess| guess.starts[0].len());
        let axes = self
            .parameters
            .iter()
            .map(|parameter| 1 + states + parameter)
            .chain(self.states.iter().map(|state| 1 + state));
        let directions: Vec<Vec<f64>> = axes.map(|axis| self.solver.axis(axis)).collect();
        let solved =
            self.solving(guesses, window, |solver, requests| solver.forward(requests, |_| directions.clone()))?;
        let normals = |(guess, runs): (&&Guess, Vec<_>)| {
            self.take(guess);
            runs.into_iter().enumerate().map(|(run, own)| self.normal(guess, (run, window), own, &directions)).collect()
        };
        Ok(guesses.iter().zip(solved).map(normals).collect())
    }

    fn normal(
        &mut self,
        guess: &Guess,
        (run, window): (usize, Window),
        (solution, changes): (Solution, Vec<Variation>),
        directions: &[Vec<f64>],
    ) -> Normal {
        let (residuals, states, width) =
            (self.residuals_of(guess, run, window, &solution), solution.state.len(), self.units.len());
        let mut slopes = vec![0.0; residuals.len() * changes.len()];
        for ((change, direction), slopes) in changes.iter().zip(directions).zip(slopes.chunks_mut(residuals.len())) {
            let tangents = |row: usize, inputs: &mut Vec<f64>| {
                inputs.extend(row_or_end(&change.samples, &change.state, row).iter().chain(&direction[1 + states..]))
            };
            let inputs = self.rows(run, window, &solution, tangents);
            self.observe[1].run(&inputs, slopes, &mut []);
            slopes
                .iter_mut()
                .enumerate()
                .for_each(|(at, slope)| *slope = finite_or_zero(*slope / self.units[at % width]));
            guess.mask(run, slopes);
        }
        Normal::new(&residuals, &slopes)
    }

    /// The cost, and its gradient in every weight and then in every start value, by reverse mode.
    pub fn gradient(&mut self, guess: &Guess, window: Window) -> Result<(f64, Vec<f64>)> {
        let (mut cost, mut slopes, width) = (0.0, Vec::new(), self.units.len());
        let (mut direct, mut part) = (vec![0.0; guess.weights.len()], vec![0.0; guess.weights.len()]);
        for (run, (solution, residuals)) in self.residuals(guess, window)?.into_iter().enumerate() {
            cost += residuals.iter().map(|r| r * r).sum::<f64>();
            let pulls = |row: usize, inputs: &mut Vec<f64>| {
                inputs.extend(residuals[row * width..].iter().zip(&self.units).map(|(r, unit)| 2.0 * r / unit))
            };
            let (inputs, mut samples) =
                (self.rows(run, window, &solution, pulls), vec![0.0; residuals.len() / width * solution.state.len()]);
            self.observe[2].run(&inputs, &mut samples, &mut part);
            direct.iter_mut().zip(&part).for_each(|(sum, part)| *sum += part);
            slopes.push(Variation { samples, ..Default::default() });
        }
        let reverse = |solver: &mut DeviceSolver<f64>, requests: &[Request<'_>]| {
            Ok(vec![solver.reverse(requests, |run, _| slopes[run].clone())?.1])
        };
        let gradient = self.solving(&[guess], window, reverse)?.remove(0).remove(0);
        let weights = gradient.weights.iter().zip(direct).map(|(a, b)| a + b);
        let starts = gradient.starts.iter().flat_map(|own| &own[1..]).copied();
        Ok((cost, weights.chain(starts).map(finite_or_zero).collect()))
    }
}
