//! A solver on the CPU or on a card, for callers that serve both. Its methods are those of [`Solver`].

use saltus_engine::Real;
use saltus_engine::cuda::{Card, Result};

use crate::card::CardSolver;
use crate::{Gradient, Request, Settings, Solution, Solver, System, Variation};

pub enum DeviceSolver<T> {
    Cpu(Box<Solver<T>>),
    Card(Box<CardSolver<T>>),
}

impl<T: Real> DeviceSolver<T> {
    pub fn new(card: Option<&Card>, system: &System, weights: &[f64], settings: Settings) -> Result<Self> {
        Ok(match card {
            None => Self::Cpu(Box::new(Solver::new(system, weights, settings))),
            Some(card) => Self::Card(Box::new(CardSolver::new(card, system, weights, settings)?)),
        })
    }

    pub fn set_weights(&mut self, weights: &[f64]) -> Result<()> {
        match self {
            Self::Cpu(solver) => solver.set_weights(weights),
            Self::Card(solver) => solver.load_weights(&[weights])?,
        }
        Ok(())
    }

    pub fn for_fitting(self) -> Self {
        match self {
            Self::Cpu(solver) => Self::Cpu(Box::new(solver.for_fitting())),
            card => card,
        }
    }

    pub fn set_max_steps(&mut self, max_steps: usize) {
        match self {
            Self::Cpu(solver) => solver.set_max_steps(max_steps),
            Self::Card(solver) => solver.problem.settings.max_steps = max_steps,
        }
    }

    /// Does `work` on requests that have their own parameters. It is also given the index of the first that it has.
    /// `weights` are those that were last set, of which the networks' count.
    pub fn with_parameters<R>(
        &mut self,
        weights: &[f64],
        requests: &[Request<'_>],
        work: impl Fn(&mut Self, usize, &[Request<'_>]) -> Result<Vec<R>>,
    ) -> Result<Vec<R>> {
        let Self::Card(solver) = self else { return work(self, 0, requests) };
        let networks = &weights[solver.problem.parameters..];
        if networks.is_empty() && !requests.is_empty() {
            solver.load_weights(&requests.iter().map(|request| request.parameters).collect::<Vec<_>>())?;
            return work(self, 0, requests);
        }
        // The lanes of a card's tile share all their weights.
        let (mut results, mut first) = (Vec::new(), 0);
        for alike in requests.chunk_by(|a, b| a.parameters == b.parameters) {
            self.set_weights(&[alike[0].parameters, networks].concat())?;
            results.extend(work(self, first, alike)?);
            first += alike.len();
        }
        Ok(results)
    }

    pub fn axis(&self, axis: usize) -> Vec<f64> {
        match self {
            Self::Cpu(solver) => solver.axis(axis),
            Self::Card(solver) => solver.problem.axis(axis),
        }
    }

    pub fn solve(
        &mut self,
        requests: &[Request<'_>],
        progress: &(dyn Fn(usize) -> bool + Sync),
    ) -> Result<Vec<Solution>> {
        match self {
            Self::Cpu(solver) => Ok(solver.solve(requests, progress)),
            Self::Card(solver) => solver.solve(requests, progress),
        }
    }

    pub fn forward(
        &mut self,
        requests: &[Request<'_>],
        directions: impl Fn(usize) -> Vec<Vec<f64>> + Sync,
    ) -> Result<Vec<(Solution, Vec<Variation>)>> {
        match self {
            Self::Cpu(solver) => Ok(solver.forward(requests, directions)),
            Self::Card(solver) => solver.forward(requests, directions),
        }
    }

    pub fn reverse(
        &mut self,
        requests: &[Request<'_>],
        slopes: impl Fn(usize, &Solution) -> Variation + Sync,
    ) -> Result<(Vec<Solution>, Gradient)> {
        match self {
            Self::Cpu(solver) => Ok(solver.reverse(requests, slopes)),
            Self::Card(solver) => solver.reverse(requests, slopes),
        }
    }

    pub fn gradient(
        &mut self,
        requests: &[Request<'_>],
        slopes: impl Fn(usize, &Solution) -> Variation + Sync,
    ) -> Result<(Vec<Solution>, Gradient)> {
        match self {
            Self::Cpu(solver) => Ok(solver.gradient(requests, slopes)),
            Self::Card(solver) => solver.reverse(requests, slopes),
        }
    }
}
