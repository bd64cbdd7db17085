//! Solves a traced system for `saltus.torch`, and differentiates the solution.
//!
//! A call's numbers are laid end to end: the state's tensors, and then all else that the traced functions read. The
//! program knows which of them start each lane and which are weights.

use std::sync::Mutex;

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArrayDyn};
use pyo3::prelude::*;
use saltus_engine::{Real, reference};
use saltus_solve::{
    Drive, Gradient, MOST_STIFF_STATES, Method, Projection, Recording, Request, Scheme, Settings, Solution, Solver,
    Status, Stepping, System, Variation,
};

use crate::attend::Attendant;
use crate::traced::Traced;
use crate::{json, refusal};

#[derive(FromPyObject)]
enum Numbers<'py> {
    Double(PyReadonlyArrayDyn<'py, f64>),
    Single(PyReadonlyArrayDyn<'py, f32>),
}

fn flatten(arrays: &[Numbers<'_>]) -> Vec<f64> {
    fn append<T: numpy::Element + Copy + Into<f64>>(all: &mut Vec<f64>, array: &PyReadonlyArrayDyn<'_, T>) {
        let view = array.as_array();
        match view.as_slice() {
            Some(values) => all.extend(values.iter().map(|&value| value.into())),
            None => view.iter().for_each(|&value| all.push(value.into())),
        }
    }
    let mut all = Vec::new();
    for array in arrays {
        match array {
            Numbers::Double(array) => append(&mut all, array),
            Numbers::Single(array) => append(&mut all, array),
        }
    }
    all
}

/// A solver in either precision.
trait Engine: Send {
    fn load(&mut self, weights: &[f64], step: f64, max_steps: usize);
    fn forward(
        &self,
        requests: &[Request<'_>],
        records: bool,
        progress: &(dyn Fn(usize) -> bool + Sync),
    ) -> (Vec<Solution>, Option<Recording>);
    fn backward(&self, recording: &Recording, slopes: &[Variation]) -> Gradient;
}

/// With the weights that it has.
struct Loaded<T>(Solver<T>, Vec<f64>);

impl<T: Real> Loaded<T> {
    fn boxed(system: &System, weights: usize, settings: Settings) -> Box<dyn Engine> {
        let mut solver = Solver::<T>::new(system, &vec![0.0; weights], settings);
        if system.state_shape().cols > MOST_STIFF_STATES {
            solver.stay_explicit();
        }
        Box::new(Loaded(solver, vec![0.0; weights]))
    }
}

impl<T: Real> Engine for Loaded<T> {
    fn load(&mut self, weights: &[f64], step: f64, max_steps: usize) {
        self.0.set_step(step);
        self.0.set_max_steps(max_steps);
        if weights != self.1 {
            self.0.set_weights(weights);
            self.1.copy_from_slice(weights);
        }
    }

    fn forward(
        &self,
        requests: &[Request<'_>],
        records: bool,
        progress: &(dyn Fn(usize) -> bool + Sync),
    ) -> (Vec<Solution>, Option<Recording>) {
        if !records {
            return (self.0.solve(requests, progress), None);
        }
        let (solutions, recording) = self.0.record(requests, progress);
        (solutions, Some(recording))
    }

    fn backward(&self, recording: &Recording, slopes: &[Variation]) -> Gradient {
        self.0.backward(recording, slopes)
    }
}

#[pyclass(frozen, module = "saltus._native")]
pub struct Program {
    pub system: System,
    pub settings: Settings,
    pub is_single: bool,
    engine: Mutex<Box<dyn Engine>>,
    pub width: usize,
    /// Which of a call's numbers each lane starts from, and which are the weights.
    pub starts: Vec<usize>,
    pub weights: Vec<usize>,
    /// Where each of the state's tensors begins among them, and where the last ends.
    bounds: Vec<usize>,
}

/// A solution, with what its gradient needs.
#[pyclass(frozen, module = "saltus._native")]
pub struct Run {
    program: Py<Program>,
    solutions: Vec<Solution>,
    recording: Option<Recording>,
    weights: Vec<f64>,
    rows: usize,
    numbers: usize,
}

/// The first lane that failed, with its status, that in words, and its last time.
pub type Failure = (usize, &'static str, &'static str, f64);

pub fn failure(endings: impl Iterator<Item = (Status, f64)>) -> Option<Failure> {
    let (lane, (status, time)) = endings.enumerate().find(|(_, (status, _))| !status.is_complete())?;
    Some((lane, status.name(), saltus::explain(status), time))
}

fn picked(numbers: &[f64], indices: &[usize]) -> Vec<f64> {
    indices.iter().map(|&index| numbers[index]).collect()
}

fn method(name: &str) -> PyResult<Method> {
    serde_json::from_value(name.into()).map_err(refusal)
}

/// An explicit method's coefficients, as JSON.
#[pyfunction]
pub fn tableau(name: &str) -> PyResult<String> {
    Ok(json(&method(name)?.tableau()))
}

impl Program {
    /// For each of a lane's states that is the user's, its place in a path's first row and the distance between rows.
    /// A path has all the rows of one tensor before those of the next.
    fn places(&self, lane: usize, rows: usize) -> impl Iterator<Item = (usize, usize)> {
        self.starts[lane * self.width..][..self.width].iter().map_while(move |&index| {
            let next = self.bounds.partition_point(|&bound| bound <= index);
            let (first, end) = (self.bounds[next - 1], *self.bounds.get(next)?);
            Some((rows * first + index - first, end - first))
        })
    }

    pub fn is_fixed(&self) -> bool {
        matches!(self.settings.stepping, Stepping::Fixed { .. })
    }

    fn is_lone(&self) -> bool {
        self.starts.len() == self.width
    }

    fn engine(&self) -> std::sync::MutexGuard<'_, Box<dyn Engine>> {
        self.engine.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}

#[pymethods]
impl Program {
    /// `tolerances` are the relative and the absolute one. Without them, steps go from each time to the next.
    #[new]
    fn new(
        description: &str,
        name: &str,
        tolerances: Option<[f64; 2]>,
        is_single: bool,
        indices: [PyReadonlyArray1<'_, i64>; 3],
    ) -> PyResult<Self> {
        let (traced, method): (Traced, _) = (serde_json::from_str(description).map_err(refusal)?, method(name)?);
        let system = saltus_data::without_panic(|| traced.system()).map_err(refusal)?;
        let stepping = match tolerances {
            Some([rtol, atol]) => Stepping::Adaptive { method, rtol, atol: Some(atol), first_step: None },
            None => Stepping::Fixed { scheme: Scheme::new(method, 1), step: 1.0 },
        };
        let settings = Settings { stepping, projection: Projection::Discrete, max_steps: 0 };
        let [starts, weights, bounds] =
            indices.map(|array| array.as_array().iter().map(|&index| index as usize).collect::<Vec<_>>());
        let engine = if is_single {
            Loaded::<f32>::boxed(&system, weights.len(), settings)
        } else {
            Loaded::<f64>::boxed(&system, weights.len(), settings)
        };
        Ok(Program {
            system,
            engine: Mutex::new(engine),
            settings,
            is_single,
            width: traced.width,
            starts,
            weights,
            bounds,
        })
    }

    /// For one lane: its flow, each event's guard and update, and its invariants. They show whether tracing was right.
    fn evaluate(&self, arrays: Vec<Numbers<'_>>, floats: Vec<f64>, time: f64, lane: usize) -> Vec<Vec<f64>> {
        let (numbers, System { flow, events, invariants, .. }) = ([flatten(&arrays), floats].concat(), &self.system);
        let inputs = [
            vec![time],
            picked(&numbers, &self.starts[lane * self.width..][..self.width]),
            picked(&numbers, &self.weights),
        ]
        .concat();
        let timed =
            [flow].into_iter().chain(events.iter().flat_map(|event| [&event.guard].into_iter().chain(&event.update)));
        timed
            .map(|function| reference::evaluate(function, &inputs))
            .chain(invariants.iter().map(|function| reference::evaluate(function, &inputs[1..])))
            .collect()
    }

    /// Gives the run, its path, and its failure. A lane that has ended stays as it ended.
    fn solve<'py>(
        this: Bound<'py, Self>,
        arrays: Vec<Numbers<'py>>,
        floats: Vec<f64>,
        times: Vec<f64>,
        step: f64,
        max_steps: usize,
        records: bool,
    ) -> PyResult<(Run, Bound<'py, PyArray1<f64>>, Option<Failure>)> {
        let (program, mut numbers) = (this.get(), flatten(&arrays));
        let size = program.bounds[program.bounds.len() - 1];
        if !numbers[..size].iter().all(|value| value.is_finite()) {
            return Err(refusal("y0 must be finite numbers"));
        }
        numbers.extend(floats);
        let (starts, weights) = (picked(&numbers, &program.starts), picked(&numbers, &program.weights));
        let (solutions, recording, path) = Attendant::default().attend(this.py(), program.is_lone(), |progress| {
            let drive = program.is_fixed().then_some(Drive { times: &times, values: &[] });
            let requests: Vec<_> =
                starts.chunks(program.width).map(|start| Request { drive, ..Request::new(start, &times) }).collect();
            let mut engine = program.engine();
            engine.load(&weights, step, max_steps);
            let ((solutions, recording), mut path) =
                (engine.forward(&requests, records, &|_| progress(0.0)), vec![0.0; times.len() * size]);
            for (lane, Solution { samples, state, .. }) in solutions.iter().enumerate() {
                for (own, (first, apart)) in program.places(lane, times.len()).enumerate() {
                    (0..times.len()).for_each(|row| {
                        path[first + row * apart] = *samples.get(row * state.len() + own).unwrap_or(&state[own])
                    });
                }
            }
            Ok((solutions, recording, path))
        })?;
        let failure = failure(solutions.iter().map(|solution| (solution.status, solution.time)));
        let (py, rows) = (this.py(), times.len());
        Ok((
            Run { program: this.unbind(), solutions, recording, weights, rows, numbers: numbers.len() },
            path.into_pyarray(py),
            failure,
        ))
    }
}

impl Run {
    fn most_events(&self) -> usize {
        self.solutions.iter().map(|solution| solution.events.len()).max().unwrap_or(0)
    }
}

#[pymethods]
impl Run {
    /// A row for each lane: its last time, and then its events' times, filled up with NaN.
    fn times<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        let most = self.most_events();
        let rows = self.solutions.iter().flat_map(|solution| {
            [solution.time]
                .into_iter()
                .chain((0..most).map(|index| solution.events.get(index).map_or(f64::NAN, |event| event.time)))
        });
        PyArray1::from_iter(py, rows)
    }

    /// A row for each lane of its events' numbers, filled up with −1.
    fn kinds<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<i64>> {
        let most = self.most_events();
        let rows = self.solutions.iter().flat_map(|solution| {
            (0..most).map(|index| solution.events.get(index).map_or(-1, |event| event.event as i64))
        });
        PyArray1::from_iter(py, rows)
    }

    fn statuses(&self) -> Vec<&'static str> {
        self.solutions.iter().map(|solution| solution.status.name()).collect()
    }

    /// From the slopes in the path and in the times, those in the call's numbers, and last that in its first time.
    fn backward<'py>(
        &self,
        py: Python<'py>,
        path: Vec<Numbers<'py>>,
        times: Vec<Numbers<'py>>,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let (program, path, times) = (self.program.get(), flatten(&path), flatten(&times));
        let recording = self.recording.as_ref().ok_or_else(|| refusal("the solution was made without gradients"))?;
        let slopes = |(lane, solution): (usize, &Solution)| {
            let mut slopes = Variation {
                samples: vec![0.0; solution.samples.len()],
                state: vec![0.0; program.width],
                ..Default::default()
            };
            for (own, (first, apart)) in program.places(lane, self.rows).enumerate().filter(|_| !path.is_empty()) {
                for row in 0..self.rows {
                    *slopes.samples.get_mut(row * program.width + own).unwrap_or(&mut slopes.state[own]) +=
                        path[first + row * apart];
                }
            }
            let columns = times.len() / self.solutions.len();
            if let [last, events @ ..] = &times[lane * columns..][..columns] {
                (slopes.time, slopes.event_times) = (*last, events.to_vec());
            }
            slopes
        };
        let all = Attendant::default().attend(py, program.is_lone(), |_| {
            let (mut engine, mut all) = (program.engine(), vec![0.0; self.numbers + 1]);
            engine.load(&self.weights, 1.0, 0);
            let Gradient { weights, starts } =
                engine.backward(recording, &self.solutions.iter().enumerate().map(slopes).collect::<Vec<_>>());
            let of_starts = starts.iter().flat_map(|start| &start[1..]).zip(&program.starts);
            of_starts.chain(weights.iter().zip(&program.weights)).for_each(|(slope, &index)| all[index] += slope);
            all[self.numbers] = starts.iter().map(|start| start[0]).sum();
            Ok(all)
        });
        Ok(all?.into_pyarray(py))
    }
}
