//! Training with the weights and the optimiser in the host's memory. The gradient may come from a card.

use saltus_engine::cuda::{Card, Result};
use saltus_engine::{InstructionSet, Program};

use super::{Descent, Snapshot};
use crate::Precision;
use crate::optimizer::Update;
use crate::summing::Summing;

pub struct OnHost<T> {
    card: Option<Card>,
    weights: Vec<T>,
    gradient: Summing<T>,
    optimizer: Box<dyn Update<T>>,
    /// The loss, and then the gradient.
    sums: Vec<T>,
}

impl<T: Precision> OnHost<T> {
    pub fn new(
        card: Option<&Card>,
        gradient: &Program,
        batch: usize,
        optimizer: Box<dyn Update<T>>,
        weights: Vec<T>,
    ) -> Result<Self> {
        let (gradient, sums) = (Summing::new(card, gradient, batch)?, vec![T::default(); 1 + weights.len()]);
        Ok(OnHost { card: card.cloned(), weights, gradient, optimizer, sums })
    }
}

impl<T: Precision> Descent<T> for OnHost<T> {
    fn use_program(&mut self, gradient: &Program, batch: usize) -> Result<()> {
        self.gradient = Summing::new(self.card.as_ref(), gradient, batch)?;
        Ok(())
    }

    fn step(&mut self, samples: &[T], rate: f64) -> Result<Option<f64>> {
        self.gradient.run(&self.weights, samples, &mut self.sums)?;
        // The squares must be finite too, as optimisers keep them.
        let is_finite = InstructionSet::best().vectorize(
            #[inline(always)]
            || self.sums.iter().fold(true, |all, &sum| all & (sum * sum < T::of(f64::INFINITY))),
        );
        Ok(is_finite.then(|| {
            self.optimizer.update(&mut self.weights, &self.sums[1..], rate);
            self.sums[0].wide()
        }))
    }

    fn scale(&mut self, factor: f64) -> Result<()> {
        self.weights.iter_mut().for_each(|weight| *weight *= T::of(factor));
        Ok(())
    }

    fn weights(&self) -> Result<Vec<T>> {
        Ok(self.weights.clone())
    }

    fn snapshot(&mut self) -> Result<Snapshot> {
        let (steps, parts) = self.optimizer.memory();
        let numbers = self.weights.iter().chain(parts.iter().flat_map(|part| part.iter()));
        Ok((*steps, numbers.map(|value| value.wide()).collect()))
    }

    fn restore(&mut self, (taken, numbers): Snapshot) -> Result<()> {
        let (steps, parts) = self.optimizer.memory();
        *steps = taken;
        let own = self.weights.iter_mut().chain(parts.into_iter().flatten());
        own.zip(numbers).for_each(|(own, saved)| *own = T::of(saved));
        Ok(())
    }
}
