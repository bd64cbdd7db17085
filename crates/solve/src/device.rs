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

    /// Does `work` on the requests, which are shared out evenly among some sets of weights, and leaves the solver's own
    /// undefined. A card takes all the sets at once, unless the system has networks.
    pub fn with_each<R>(
        &mut self,
        sets: &[&[f64]],
        requests: &[Request<'_>],
        work: impl Fn(&mut Self, &[Request<'_>]) -> Result<Vec<R>>,
    ) -> Result<Vec<R>> {
        if let Self::Card(solver) = self
            && sets.first().is_some_and(|set| set.len() == solver.problem.parameters)
        {
            solver.load_weights(sets)?;
            return work(self, requests);
        }
        let mut results = Vec::new();
        for (weights, own) in sets.iter().zip(requests.chunks((requests.len() / sets.len().max(1)).max(1))) {
            self.set_weights(weights)?;
            results.extend(work(self, own)?);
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
