//! Training under Adam with all its numbers on a card. Only the samples go there, and only the loss comes back.

use std::sync::Arc;

use saltus_engine::cuda::{Array, Card, CardBatch, Grid, Module, Result, header};
use saltus_engine::{Program, Real};

use super::{Descent, Snapshot};
use crate::optimizer::Moments;

const KERNELS: &str = "
struct Adam { Count count; real *weights, *mean, *square; const real *gradient; double first_gain, second_gain, size, floor; };
KERNEL(adam, Adam, 256, 1) {
    const Count k = (Count)blockIdx.x * 256 + threadIdx.x;
    if (k >= given.count) return;
    const real gradient = given.gradient[k], mean = given.mean[k] += (real)given.first_gain * (gradient - given.mean[k]);
    const real square = given.square[k] += (real)given.second_gain * (gradient * gradient - given.square[k]);
    given.weights[k] -= (real)given.size * mean / (sqrt(square) + (real)given.floor);
}

struct Scaling { Count count; real *weights; double factor; };
KERNEL(scale, Scaling, 256, 1) {
    const Count k = (Count)blockIdx.x * 256 + threadIdx.x;
    if (k < given.count) given.weights[k] *= (real)given.factor;
}";

pub struct OnCard<T> {
    card: Card,
    module: Arc<dyn Module>,
    gradient: CardBatch<T>,
    /// The weights, and the running means of their gradient and of its square.
    arrays: [Array<T>; 3],
    steps: i32,
}

impl<T: Real> OnCard<T> {
    pub fn new(card: &Card, gradient: &Program, batch: usize, weights: &[T]) -> Result<Self> {
        Ok(OnCard {
            card: card.clone(),
            module: card.load(&(header::<T>() + KERNELS))?,
            gradient: CardBatch::new(card, gradient, batch)?,
            arrays: [card.upload(weights)?, card.zeros(weights.len())?, card.zeros(weights.len())?],
            steps: 0,
        })
    }

    fn launch(&self, kernel: &str, arrays: &[u64], numbers: &[f64]) -> Result<()> {
        let (count, numbers) = (self.arrays[0].len(), numbers.iter().map(|number| number.to_bits()));
        let words: Vec<u64> = [count as u64].into_iter().chain(arrays.iter().copied()).chain(numbers).collect();
        self.module.launch(kernel, Grid::over(count), &words)
    }
}

impl<T: Real> Descent<T> for OnCard<T> {
    fn use_program(&mut self, gradient: &Program, batch: usize) -> Result<()> {
        self.gradient = CardBatch::new(&self.card, gradient, batch)?;
        Ok(())
    }

    fn step(&mut self, samples: &[T], rate: f64) -> Result<Option<f64>> {
        self.gradient.share(&self.arrays[0])?;
        let Some(loss) = self.gradient.run(samples)? else { return Ok(None) };
        self.steps = self.steps.saturating_add(1);
        let [weights, mean, square] = self.arrays.each_ref().map(Array::address);
        let moments = Moments::<f64>::of_adam(self.steps, rate).numbers();
        self.launch("adam", &[weights, mean, square, self.gradient.sums.address_of(1)], &moments)?;
        Ok(Some(loss))
    }

    fn scale(&mut self, factor: f64) -> Result<()> {
        self.launch("scale", &[self.arrays[0].address()], &[factor])
    }

    fn weights(&self) -> Result<Vec<T>> {
        self.arrays[0].read()
    }

    fn snapshot(&mut self) -> Result<Snapshot> {
        let parts = self.arrays.iter().map(Array::read).collect::<Result<Vec<_>>>()?;
        Ok((self.steps, parts.into_iter().flatten().map(T::wide).collect()))
    }

    fn restore(&mut self, (taken, numbers): Snapshot) -> Result<()> {
        self.steps = taken;
        let numbers: Vec<T> = numbers.into_iter().map(T::of).collect();
        self.arrays.iter_mut().zip(numbers.chunks(numbers.len() / 3)).try_for_each(|(array, own)| array.write(own))
    }
}
