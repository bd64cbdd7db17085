//! Compiles a system once, and solves batches of trajectories on all threads.

use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;
use saltus_engine::{Kernel, Program, Real, TILE_LANES, Weights};
use serde::Serialize;

use crate::projector::Projections;
use crate::worker::Worker;
use crate::{Projection, Settings, System, control};

/// One trajectory to solve.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub start: &'a [f64],
    /// The start's time, and then the other times to sample, in rising order.
    pub times: &'a [f64],
}

/// How a trajectory ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    /// It reached its last time.
    Ok,
    /// The state or its rate grew without bound.
    BlowUp,
    /// The flow is not a number there, as past the end of a square root's domain.
    Undefined,
    /// It used up its steps.
    StepLimit,
    /// No nearby state has the invariants' starting values.
    ProjectionFailed,
}

#[derive(Clone, Debug)]
pub struct Solution {
    /// A row for each of the requested times that was reached.
    pub samples: Vec<f64>,
    pub status: Status,
    /// The last time reached, and the state there.
    pub time: f64,
    pub state: Vec<f64>,
    /// Steps tried, rejected ones included.
    pub steps: usize,
}

pub struct Solver<T> {
    pub(crate) settings: Settings,
    pub(crate) states: usize,
    pub(crate) dense_rows: usize,
    pub(crate) attempt: (Kernel<T>, Weights<T>),
    pub(crate) slope: (Kernel<T>, Weights<T>),
    pub(crate) projections: Option<Projections<T>>,
    pub(crate) interpolates: bool,
}

impl<T: Real> Solver<T> {
    /// Compiles for batches like `typical`: as many trajectories, and samples between their ends only if it has some.
    pub fn new(system: &System, weights: &[f64], settings: Settings, typical: &[Request<'_>]) -> Self {
        let lanes = typical.len().div_ceil(rayon::current_num_threads()).clamp(1, TILE_LANES);
        let interpolates = typical.iter().any(|request| request.times.len() > 2);
        let weights: Vec<T> = weights.iter().map(|&weight| T::of(weight)).collect();
        let compile = |program: &Program| {
            let kernel = Kernel::new(program, lanes);
            let weights = kernel.weights(&weights);
            (kernel, weights)
        };
        let (attempt, dense_rows) = control::attempt(system, &settings, interpolates);
        let projects = settings.projection == Projection::Discrete && system.invariants.is_some();
        Solver {
            settings,
            states: system.state_shape().cols,
            dense_rows,
            attempt: compile(&attempt),
            slope: compile(&control::slope(system, &settings)),
            projections: projects.then(|| Projections::new(system, &weights, TILE_LANES.min(lanes.max(8)))),
            interpolates,
        }
    }

    /// A trajectory's result does not depend on the others. `progress` is told of samples as they are made.
    pub fn solve(&self, requests: &[Request<'_>], progress: &(dyn Fn(usize) + Sync)) -> Vec<Solution> {
        assert!(self.interpolates || requests.iter().all(|request| request.times.len() <= 2));
        let taken = AtomicUsize::new(0);
        let take = |count: usize| {
            let first = taken.fetch_add(count, Ordering::Relaxed).min(requests.len());
            first..(first + count).min(requests.len())
        };
        let workers = requests.len().div_ceil(self.attempt.0.lanes()).min(rayon::current_num_threads());
        let work = |_| Worker::new(self, requests).run(take, progress);
        let mut solutions: Vec<_> = (0..workers).into_par_iter().flat_map_iter(work).collect();
        solutions.sort_by_key(|&(index, _)| index);
        solutions.into_iter().map(|(_, solution)| solution).collect()
    }
}
