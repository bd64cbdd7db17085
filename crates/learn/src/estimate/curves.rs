//! A model's solutions under many guesses at once, as the data would see them, and their derivatives.

use saltus_engine::cuda::{Card, Result};
use saltus_graph::{Axis, Function, Shape, Var};
use saltus_solve::{DeviceSolver, Method, Request, Settings, Solution, Stepping, System, Variation};

use super::mapping::{Mapping, Mode};
use super::{Record, Shot};
use crate::Scaling;

/// From this tolerance on, a method of order five takes less work than one of eight.
const LOOSE: f64 = 1e-7;

/// What is solved, and how it is seen.
#[derive(Clone)]
pub struct Subject {
    pub system: System,
    pub weights: Vec<f64>,
    pub settings: Settings,
    pub card: Option<Card>,
    /// From the solver's state to that of shots and curves, if they differ.
    pub scaling: Option<Scaling>,
    /// From the time, whether each state is given, a row of the given states and the inputs, and the weights, to the
    /// start. Without it, a shot has the whole start.
    pub start: Option<Function>,
    /// From the time, the solver's state, a record's row and the weights, to a row of outputs.
    pub observe: Option<Function>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    State(usize),
    Output(usize),
}

/// Rows of states and of outputs, or of their derivatives.
#[derive(Default)]
pub struct Rows {
    states: Vec<f64>,
    outputs: Vec<f64>,
    widths: [usize; 2],
}

impl Rows {
    pub fn into_states(self) -> Vec<f64> {
        self.states
    }

    /// It is not a number beyond where the solution failed.
    pub fn at(&self, row: usize, source: Source) -> f64 {
        let value = match source {
            Source::State(state) => self.states.get(row * self.widths[0] + state),
            Source::Output(output) => self.outputs.get(row * self.widths[1] + output),
        };
        value.copied().unwrap_or(f64::NAN)
    }
}

pub struct Curve {
    /// Without its samples.
    pub solution: Solution,
    pub values: Rows,
    /// The same at its last time, as one row.
    pub end: Rows,
    /// In each slot that was asked for.
    pub slopes: Vec<Rows>,
}

pub struct Curves {
    subject: Subject,
    /// How many of the weights, and of a shot's values, are parameters.
    pub parameters: usize,
    solver: DeviceSolver<f64>,
    tolerance: f64,
    /// What moves is a shot's values.
    start: Option<Mapping>,
    /// What moves is the parameters and the state.
    observe: Option<Mapping>,
}

/// A shot, its record, and how many of that record's times it is solved at.
pub type Course<'s> = (&'s Shot, &'s Record<'s>, usize);

impl Shot {
    /// Over its record's first rows, `most` at most.
    pub fn course<'s>(&'s self, records: &'s [Record<'s>], most: usize) -> Course<'s> {
        (self, &records[self.record], records[self.record].times.len().min(most))
    }
}

impl Curves {
    pub fn new(subject: Subject) -> Result<Self> {
        let shapes = subject.system.weight_shapes();
        let parameters = shapes.iter().take_while(|&&shape| shape == Shape::SCALAR).count();
        let mapping = |function: &Function,
                       sizes: [usize; 2],
                       arrange: for<'g> fn(Var<'g>, Vec<Var<'g>>) -> [Var<'g>; 3]| {
            let function = Function::build(&[&sizes.map(Shape::row), &shapes[parameters..]].concat(), |graph, x| {
                let mut own = x[1].columns();
                let first = arrange(x[0], own.split_off(parameters));
                function.call(graph, &[&first[..], &own, &x[2..]].concat())
            });
            Mapping { function, batches: Default::default() }
        };
        let start = subject.start.as_ref().map(|start| {
            let [states, given] = [1, 2].map(|input| start.input_shapes()[input].cols);
            mapping(start, [1 + given, parameters + states], |fixed, states| {
                let (fixed, count) = (fixed.columns(), states.len());
                let given = [&states[..], &fixed[1 + count..]].concat();
                [fixed[0], Var::concat(Axis::Cols, &fixed[1..=count]), Var::concat(Axis::Cols, &given)]
            })
        });
        let observe = subject.observe.as_ref().map(|observe| {
            let [state, row] = [1, 2].map(|input| observe.input_shapes()[input].cols);
            mapping(observe, [1 + row, parameters + state], |fixed, state| {
                [fixed.col(0), Var::concat(Axis::Cols, &state), Var::concat(Axis::Cols, &fixed.columns()[1..])]
            })
        });
        let solver = DeviceSolver::new(subject.card.as_ref(), &subject.system, &subject.weights, subject.settings)?;
        Ok(Curves { solver: solver.for_fitting(), tolerance: 0.0, subject, parameters, start, observe })
    }

    /// Solves to another tolerance from now on, or to the subject's if that is looser. Says whether that is a change.
    pub fn loosen(&mut self, tolerance: f64) -> Result<bool> {
        let (Subject { card, system, weights, .. }, mut settings) = (&self.subject, self.subject.settings);
        let Stepping::Adaptive { method, rtol, .. } = &mut settings.stepping else { return Ok(false) };
        let before = std::mem::replace(&mut self.tolerance, tolerance).max(*rtol);
        *rtol = rtol.max(tolerance);
        *method = if *rtol >= LOOSE { Method::Dopri5 } else { *method };
        let is_changed = *rtol != before;
        if is_changed {
            self.solver = DeviceSolver::new(card.as_ref(), system, weights, settings)?.for_fitting();
        }
        Ok(is_changed)
    }

    /// What it was last loosened to.
    pub fn tolerance(&self) -> f64 {
        self.tolerance
    }

    pub fn subject(&self) -> &Subject {
        &self.subject
    }

    pub fn set_max_steps(&mut self, max_steps: usize) {
        self.subject.settings.max_steps = max_steps;
        self.solver.set_max_steps(max_steps);
    }

    pub fn networks(&self) -> &[f64] {
        &self.subject.weights[self.parameters..]
    }

    pub fn set_networks(&mut self, weights: &[f64]) -> Result<()> {
        self.subject.weights[self.parameters..].copy_from_slice(weights);
        self.solver.set_weights(&self.subject.weights)
    }

    /// For each course, the solver's start, and then its tangent in each of the course's `slots`.
    fn starts(&mut self, courses: &[Course<'_>], slots: &[Vec<usize>]) -> Vec<Vec<Vec<f64>>> {
        let (parameters, width) = (self.parameters, self.subject.system.state_shape().cols);
        let axis = |size: usize, slot: usize| (0..size).map(move |at| f64::from(at == slot));
        let Some(start) = &mut self.start else {
            let own = |((shot, ..), slots): (&Course<'_>, &Vec<usize>)| {
                let tangents = slots.iter().map(|&slot| axis(parameters + width, slot).skip(parameters).collect());
                [shot.values[parameters..].to_vec()].into_iter().chain(tangents).collect()
            };
            return courses.iter().zip(slots).map(own).collect();
        };
        let (mut points, mut moves, states) = (Vec::new(), Vec::new(), start.width());
        for ((shot, record, _), slots) in courses.iter().zip(slots) {
            let first = points.len();
            points.push(record.times[0]);
            points.extend(shot.values[parameters..].iter().map(|value| f64::from(!value.is_nan())));
            points.extend(record.knots.first().iter().step_by(2));
            points.extend(shot.values.iter().map(|&value| if value.is_nan() { 0.0 } else { value }));
            slots
                .iter()
                .for_each(|&slot| moves.extend(points[first..].iter().copied().chain(axis(shot.values.len(), slot))));
        }
        let (weights, count) = (&self.subject.weights[parameters..], slots.iter().map(Vec::len).sum::<usize>());
        let values = start.run(Mode::Value, weights, &points, courses.len() * states, &mut []);
        let tangents = start.run(Mode::Tangent, weights, &moves, count * states, &mut []);
        let (scaling, mut tangents) = (self.subject.scaling.as_ref(), tangents.chunks(states));
        let whole = |own: &[f64], inputs: &[f64], is_tangent: bool| {
            let mut whole = [own, inputs].concat();
            whole.resize(width, 0.0);
            for (value, (mean, scale)) in
                whole.iter_mut().zip(scaling.iter().flat_map(|own| own.mean.iter().zip(&own.scale)))
            {
                *value = if is_tangent { *value / scale } else { (*value - mean) / scale };
            }
            whole
        };
        let own = |(((_, record, _), slots), value): ((&Course<'_>, &Vec<usize>), &[f64])| {
            let tangents = tangents.by_ref().take(slots.len()).map(|tangent| whole(tangent, &[], true));
            [whole(value, record.knots.first(), false)].into_iter().chain(tangents).collect()
        };
        courses.iter().zip(slots).zip(values.chunks(states)).map(own).collect()
    }

    fn requests<'r>(&self, courses: &[Course<'r>], starts: &'r [Vec<Vec<f64>>]) -> Vec<Request<'r>> {
        let request = |(&(shot, record, rows), start): (&Course<'r>, &'r Vec<Vec<f64>>)| Request {
            drive: record.knots.drive(),
            parameters: &shot.values[..self.parameters],
            ..Request::new(&start[0], &record.times[..rows])
        };
        courses.iter().zip(starts).map(request).collect()
    }

    /// Each course's curve, with its slopes in the course's `slots`.
    pub fn follow(&mut self, courses: &[Course<'_>], slots: &[Vec<usize>]) -> Result<Vec<Curve>> {
        let (starts, parameters) = (self.starts(courses, slots), self.parameters);
        let directions = |course: usize| {
            let direction = |(tangent, &slot): (&Vec<f64>, &usize)| {
                [0.0]
                    .into_iter()
                    .chain(tangent.iter().copied())
                    .chain((0..parameters).map(|at| f64::from(at == slot)))
                    .collect()
            };
            starts[course][1..].iter().zip(&slots[course]).map(direction).collect()
        };
        let (requests, has_slopes) = (self.requests(courses, &starts), slots.iter().any(|slots| !slots.is_empty()));
        let solved =
            self.solver.with_parameters(
                &self.subject.weights,
                &requests,
                |solver, first, requests| match has_slopes {
                    true => solver.forward(requests, |run| directions(first + run)),
                    false => Ok(solver
                        .solve(requests, &|_| true)?
                        .into_iter()
                        .map(|solution| (solution, Vec::new()))
                        .collect()),
                },
            )?;
        Ok(solved
            .into_iter()
            .zip(courses)
            .zip(slots)
            .map(|((solved, course), slots)| self.seen(course, slots, solved))
            .collect())
    }

    /// For each row, its inputs to the observation, and whatever `more` adds.
    fn points(
        &self,
        &(shot, record, _): &Course<'_>,
        states: &[f64],
        mut more: impl FnMut(usize, &mut Vec<f64>),
    ) -> Vec<f64> {
        let (mut points, width) =
            (Vec::new(), self.observe.as_ref().map_or(0, |own| own.function.input_shapes()[0].cols - 1));
        for (row, state) in states.chunks(self.subject.system.state_shape().cols).enumerate() {
            points.push(record.times[row]);
            points.extend((0..width).map(|column| record.cell(row, column)));
            points.extend(shot.values[..self.parameters].iter().chain(state));
            more(row, &mut points);
        }
        points
    }

    fn seen(
        &mut self,
        course: &Course<'_>,
        slots: &[usize],
        (mut solution, changes): (Solution, Vec<Variation>),
    ) -> Curve {
        let widths = [solution.state.len(), self.observe.as_ref().map_or(0, Mapping::width)];
        // A run that an event has stopped stays as it ended.
        let lacking = usize::from(solution.status.is_complete()) * (course.2 - solution.samples.len() / widths[0]);
        let rows = |samples: Vec<f64>, end: &[f64]| {
            let states = if lacking > 0 { [samples, end.repeat(lacking)].concat() } else { samples };
            Rows { states, outputs: Vec::new(), widths }
        };
        let mut values = rows(std::mem::take(&mut solution.samples), &solution.state);
        let mut slopes: Vec<Rows> = changes.into_iter().map(|change| rows(change.samples, &change.state)).collect();
        let mut end = Rows { states: solution.state.clone(), outputs: Vec::new(), widths };
        if widths[1] > 0 {
            let last = Record {
                times: vec![solution.time].into(),
                rows: Default::default(),
                knots: Default::default(),
                ..*course.1
            };
            end.outputs = self.observed(
                Mode::Value,
                self.points(&(course.0, &last, 1), &end.states, |_, _| ()),
                widths[1],
                &mut [],
            );
            let count = values.states.len() / widths[0] * widths[1];
            values.outputs = self.observed(Mode::Value, self.points(course, &values.states, |_, _| ()), count, &mut []);
            for (slopes, &slot) in slopes.iter_mut().zip(slots) {
                let tangent = |row: usize, points: &mut Vec<f64>| {
                    points.extend((0..self.parameters).map(|at| f64::from(at == slot)));
                    points.extend((0..widths[0]).map(|state| slopes.at(row, Source::State(state))));
                };
                slopes.outputs =
                    self.observed(Mode::Tangent, self.points(course, &values.states, tangent), count, &mut []);
            }
        }
        if let Some(scaling) = &self.subject.scaling {
            [&mut values.states, &mut end.states, &mut solution.state]
                .into_iter()
                .for_each(|rows| scaling.restore(rows));
            let changes = slopes.iter_mut().flat_map(|slopes| &mut slopes.states);
            changes.zip(scaling.scale.iter().cycle()).for_each(|(change, scale)| *change *= scale);
        }
        Curve { solution, values, end, slopes }
    }

    fn observed(&mut self, mode: Mode, points: Vec<f64>, outputs: usize, sums: &mut [f64]) -> Vec<f64> {
        let weights = &self.subject.weights[self.parameters..];
        self.observe.as_mut().map_or(Vec::new(), |observe| observe.run(mode, weights, &points, outputs, sums))
    }

    /// By reverse mode, from a cost's slopes in some cells of each course's curve. Gives its gradient in all the
    /// weights, and for each course that through its start in each of its `slots`.
    pub fn pull_back(
        &mut self,
        courses: &[Course<'_>],
        slots: &[Vec<usize>],
        curves: &[Curve],
        pulls: &[Vec<(usize, Source, f64)>],
    ) -> Result<(Vec<f64>, Vec<Vec<f64>>)> {
        let (parameters, scaling) = (self.parameters, self.subject.scaling.clone());
        let (mut weights, mut variations) = (vec![0.0; self.subject.weights.len()], Vec::new());
        for ((course, Curve { values, .. }), pulls) in courses.iter().zip(curves).zip(pulls) {
            let ([states, outputs], mut seeds) = (values.widths, vec![0.0; values.outputs.len()]);
            let mut samples = vec![0.0; values.states.len()];
            for &(row, source, pull) in pulls {
                match source {
                    Source::State(k) => {
                        samples[row * states + k] += pull * scaling.as_ref().map_or(1.0, |own| own.scale[k])
                    }
                    Source::Output(k) => seeds[row * outputs + k] += pull,
                }
            }
            if outputs > 0 {
                let solved =
                    scaling.as_ref().map_or(values.states.clone(), |own| own.standardise(&values.states).collect());
                let points =
                    self.points(course, &solved, |row, points| points.extend(&seeds[row * outputs..][..outputs]));
                let (count, mut direct) =
                    (samples.len() / states * (parameters + states), vec![0.0; self.networks().len()]);
                let moved = self.observed(Mode::Cotangent, points, count, &mut direct);
                for (row, samples) in moved.chunks(parameters + states).zip(samples.chunks_mut(states)) {
                    weights[..parameters].iter_mut().chain(samples).zip(row).for_each(|(sum, part)| *sum += part);
                }
                weights[parameters..].iter_mut().zip(direct).for_each(|(sum, part)| *sum += part);
            }
            variations.push(Variation { samples, ..Default::default() });
        }
        let starts = self.starts(courses, slots);
        let requests = self.requests(courses, &starts);
        let gradients = self.solver.with_parameters(&self.subject.weights, &requests, |solver, first, requests| {
            Ok(vec![solver.reverse(requests, |run, _| variations[first + run].clone())?.1])
        })?;
        gradients.iter().for_each(|own| weights.iter_mut().zip(&own.weights).for_each(|(sum, part)| *sum += part));
        let through_start = |(pull, start): (&Vec<f64>, &Vec<Vec<f64>>)| {
            start[1..].iter().map(|tangent| crate::statistics::dot(&pull[1..], tangent)).collect()
        };
        Ok((weights, gradients.iter().flat_map(|own| &own.starts).zip(&starts).map(through_start).collect()))
    }
}
