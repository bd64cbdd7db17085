//! Solves a traced system for `saltus.torch` on a card. Tensors come and go as addresses there, and stay on it.

use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use saltus_engine::Real;
use saltus_engine::cuda::{Address, Card, Result};
use saltus_solve::card::{CardSolver, Course, Solved, Variations};
use saltus_solve::{Drive, MOST_STIFF_STATES, Request};

use crate::attend::Attendant;
use crate::program::{Failure, Program, failure};
use crate::refusal;

/// A solver in either precision. Weights, and their gradient, are in that precision.
trait Engine: Send {
    fn forward(
        &mut self,
        course: &Course,
        weights: Address,
        steps: (f64, usize),
        records: bool,
        is_wanted: &dyn Fn() -> bool,
    ) -> Result<Solved>;
    fn backward(&mut self, run: &CardRun, weights: Address, slopes: &Variations, gradients: [Address; 2])
    -> Result<()>;
}

impl<T: Real> Engine for CardSolver<T> {
    fn forward(
        &mut self,
        course: &Course,
        weights: Address,
        (step, max_steps): (f64, usize),
        records: bool,
        is_wanted: &dyn Fn() -> bool,
    ) -> Result<Solved> {
        self.copy_weights(weights)?;
        self.set_steps(step, max_steps);
        self.run(course, records, is_wanted)
    }

    fn backward(
        &mut self,
        run: &CardRun,
        weights: Address,
        slopes: &Variations,
        gradients: [Address; 2],
    ) -> Result<()> {
        self.copy_weights(weights)?;
        let (starts, weights) = CardSolver::backward(self, &run.course, &run.solved, slopes)?;
        starts.copy_to(gradients[0], starts.len())?;
        weights.copy_to(gradients[1], weights.len())
    }
}

fn boxed<T: Real>(card: &Card, program: &Program) -> Result<Box<dyn Engine>> {
    let weights = vec![0.0; program.weights.len()];
    let mut solver = CardSolver::<T>::new(card, &program.system, &weights, program.settings)?;
    if program.width > MOST_STIFF_STATES {
        solver.stay_explicit();
    }
    Ok(Box::new(solver))
}

#[pyclass(frozen, module = "saltus._native")]
pub struct CardProgram {
    program: Py<Program>,
    card: Card,
    engine: Mutex<Box<dyn Engine>>,
}

/// A solution, with what its gradient needs.
#[pyclass(frozen, module = "saltus._native")]
pub struct CardRun {
    program: Py<CardProgram>,
    course: Course,
    solved: Solved,
}

impl CardProgram {
    fn engine(&self) -> MutexGuard<'_, Box<dyn Engine>> {
        self.engine.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[pymethods]
impl CardProgram {
    /// In a build for tests, the card with no number is an emulated one.
    #[new]
    fn new(program: Py<Program>, ordinal: Option<usize>) -> PyResult<Self> {
        let card = match ordinal {
            #[cfg(feature = "emulator")]
            None => saltus_emulator::card(),
            _ => Card::open(ordinal.unwrap_or(0)).map_err(refusal)?,
        };
        let engine = if program.get().is_single { boxed::<f32> } else { boxed::<f64> }(&card, program.get());
        Ok(CardProgram { program, card, engine: Mutex::new(engine.map_err(refusal)?) })
    }

    /// As [`Program::solve`], from each lane's start in f64 and from the weights.
    fn solve(
        this: Bound<'_, Self>,
        starts: Address,
        weights: Address,
        times: Vec<f64>,
        step: f64,
        max_steps: usize,
        records: bool,
    ) -> PyResult<(CardRun, Option<Failure>)> {
        let (own, program) = (this.get(), this.get().program.get());
        let (course, solved, failed) = Attendant::default().attend(this.py(), true, |progress| {
            let drive = program.is_fixed().then_some(Drive { times: &times, values: &[] });
            let (starts, lanes) = (own.card.copy(starts, program.starts.len())?, program.starts.len() / program.width);
            let course = Course::alike(&own.card, starts, lanes, &Request { drive, ..Request::new(&[], &times) })?;
            let solved = own.engine().forward(&course, weights, (step, max_steps), records, &|| progress(0.0))?;
            let failed = match solved.failures {
                0 => None,
                _ => failure(solved.statuses()?.into_iter().zip(solved.endings.read_part(0..lanes)?)),
            };
            Ok((course, solved, failed))
        })?;
        Ok((CardRun { program: this.unbind(), course, solved }, failed))
    }
}

#[pymethods]
impl CardRun {
    #[getter]
    fn most_events(&self) -> usize {
        self.solved.most_events
    }

    /// Writes the samples, [lane, row, state]; the last times and then the events', [1 + event, lane]; and the events'
    /// numbers, [event, lane].
    fn write(&self, samples: Address, times: Address, kinds: Address) -> PyResult<()> {
        let (solved, lanes) = (&self.solved, self.course.lanes());
        let written = solved
            .samples
            .copy_to(samples, solved.samples.len())
            .and_then(|()| solved.endings.copy_to(times, lanes))
            .and_then(|()| solved.event_times.copy_to(times + 8 * lanes as u64, solved.most_events * lanes))
            .and_then(|()| solved.event_kinds.copy_to(kinds, solved.most_events * lanes));
        written.map_err(refusal)
    }

    fn statuses(&self) -> PyResult<Vec<&'static str>> {
        Ok(self.solved.statuses().map_err(refusal)?.into_iter().map(|status| status.name()).collect())
    }

    /// From the slopes in what `write` gave, writes the gradients in each lane's time and start, and in the weights.
    fn backward(
        &self,
        py: Python<'_>,
        weights: Address,
        samples: Address,
        times: Address,
        gradients: [Address; 2],
    ) -> PyResult<()> {
        let (program, lanes) = (self.program.get(), self.course.lanes());
        Attendant::default().attend(py, true, |_| {
            let copy = |from: Address, count| program.card.copy(from, count).map(Some);
            let slopes = Variations {
                samples: copy(samples, self.solved.samples.len())?,
                event_times: copy(times + 8 * lanes as u64, self.solved.most_events * lanes)?,
                end_times: copy(times, lanes)?,
                end_states: None,
            };
            Ok(program.engine().backward(self, weights, &slopes, gradients)?)
        })
    }
}
