//! Solves batches of trajectories on all threads.

use std::ops::Range;
use std::sync::Mutex;

use rayon::prelude::*;
use saltus_engine::{Real, TILE_LANES};

use crate::lane::Lane;
use crate::programs::Problem;
use crate::services::{Kernels, Services, Shared};
use crate::{Request, Settings, Solution, System};

/// Trajectories that one thread takes at a time. Several tiles' worth keeps them full as the lanes drift apart.
pub(crate) const GROUP: usize = 4 * TILE_LANES;
/// Implicit steps for a larger state take longer to compile than most solutions take.
pub const MOST_STIFF_STATES: usize = 24;
/// Programs that are run for lanes between reports of progress.
const REPORT_EVERY: usize = 1024;

pub struct Solver<T> {
    pub(crate) problem: Problem,
    pub(crate) weights: Vec<T>,
    kernels: Kernels<T>,
    idle: Mutex<Vec<Services<T>>>,
}

/// Takes lanes to their ends.
pub(crate) fn follow<T: Real>(
    services: &mut Services<T>,
    shared: &Shared<'_, T>,
    lanes: &mut [Lane<'_>],
    progress: &dyn Fn(usize) -> bool,
) -> Vec<Solution> {
    let (mut served, mut samples, mut is_wanted) = (0_usize, 0, true);
    services.serve(shared, lanes, |lane| {
        (served, samples) = (served + 1, samples + std::mem::take(&mut lane.unreported));
        is_wanted = is_wanted && (!served.is_multiple_of(REPORT_EVERY) || progress(std::mem::take(&mut samples)));
        if !is_wanted {
            lane.interrupt();
        }
    });
    progress(samples + lanes.iter().map(|lane| lane.unreported).sum::<usize>());
    lanes.iter_mut().map(Lane::take_solution).collect()
}

impl<T: Real> Solver<T> {
    pub fn new(system: &System, weights: &[f64], settings: Settings) -> Self {
        let weights = weights.iter().map(|&weight| T::of(weight)).collect();
        Solver {
            problem: Problem::new(system, settings, T::EPSILON),
            weights,
            kernels: Mutex::default(),
            idle: Mutex::default(),
        }
    }

    /// The solver with each request's own [`parameters`](Request::parameters), so that many guesses share a tile. Forward
    /// mode then differentiates samples as the dense output that they are, so their number costs little.
    pub fn for_fitting(mut self) -> Self {
        self.problem.is_for_fitting = true;
        Solver { kernels: Mutex::default(), idle: Mutex::default(), ..self }
    }

    /// Changes the weights, and keeps what has been compiled.
    pub fn set_weights(&mut self, weights: &[f64]) {
        assert_eq!(weights.len(), self.weights.len());
        self.weights.iter_mut().zip(weights).for_each(|(own, &weight)| *own = T::of(weight));
        let idle = self.idle.get_mut().expect("no thread has panicked");
        idle.iter_mut().for_each(|services| services.set_weights(&self.weights[self.problem.own_parameters()..]));
    }

    pub fn set_max_steps(&mut self, max_steps: usize) {
        self.problem.settings.max_steps = max_steps;
    }

    /// Changes the fixed step or the first one. Nothing that is compiled depends on it.
    pub fn set_step(&mut self, size: f64) {
        self.problem.settings.stepping.set_step(size);
    }

    /// Keeps to the given method however stiff the problem is, for a state too large for implicit steps.
    pub fn stay_explicit(&mut self) {
        self.problem.stays_explicit = true;
    }

    /// A trajectory's result does not depend on the others. `progress` is told of samples as they are made, and
    /// ends all the trajectories by returning false.
    pub fn solve(&self, requests: &[Request<'_>], progress: &(dyn Fn(usize) -> bool + Sync)) -> Vec<Solution> {
        let groups = self.in_groups(requests.len(), rayon::current_num_threads(), |services, shared, range| {
            let mut lanes: Vec<Lane<'_>> =
                requests[range].iter().map(|&request| Lane::new(shared.problem, request, false)).collect();
            follow(services, shared, &mut lanes, progress)
        });
        groups.into_iter().flatten().collect()
    }

    /// Cuts `count` trajectories into at least `fewest` groups where it can, and returns each group's result in order.
    pub(crate) fn in_groups<R: Send>(
        &self,
        count: usize,
        fewest: usize,
        work: impl Fn(&mut Services<T>, &Shared<'_, T>, Range<usize>) -> R + Sync,
    ) -> Vec<R> {
        let size = count.div_ceil(fewest).clamp(1, GROUP);
        let shared = Shared { problem: &self.problem, kernels: &self.kernels, weights: &self.weights };
        let idle = || self.idle.lock().expect("no thread has panicked");
        let group = |index: usize| {
            let mut services = idle().pop().unwrap_or_else(Services::new);
            let result = work(&mut services, &shared, index * size..count.min((index + 1) * size));
            idle().push(services);
            result
        };
        (0..count.div_ceil(size)).into_par_iter().with_max_len(1).map(group).collect()
    }
}
