//! One step of training: the gradient of a batch, and the optimiser's update.

use saltus_engine::{Batch, InstructionSet, Program};
use saltus_graph::Shape;

use crate::optimizer::Update;
use crate::{Optimizer, Precision};

pub struct Trainer<T> {
    pub weights: Vec<T>,
    batch: Batch<T>,
    batch_size: usize,
    optimizer: Box<dyn Update<T>>,
    /// The loss, and then the gradient.
    sums: Vec<T>,
}

impl<T: Precision> Trainer<T> {
    /// `gradient` sums the loss of a batch, and then the gradient of its mean in weights of the given shapes.
    pub fn new(gradient: &Program, shapes: &[Shape], batch_size: usize, optimizer: Optimizer, weights: &[f64]) -> Self {
        Trainer {
            weights: weights.iter().map(|&weight| T::of(weight)).collect(),
            batch: Batch::new(gradient, batch_size),
            batch_size,
            optimizer: optimizer.start(shapes),
            sums: vec![T::default(); 1 + weights.len()],
        }
    }

    /// Takes gradients from another program from here on.
    pub fn use_program(&mut self, gradient: &Program) {
        self.batch = Batch::new(gradient, self.batch_size);
    }

    /// Returns the mean loss before the update. If the gradient is not finite, it makes none and returns nothing.
    pub fn step(&mut self, samples: &[T], rate: f64) -> Option<f64> {
        self.batch.share(&self.weights);
        self.batch.run(samples, &mut [], &mut self.sums);
        // The squares must be finite too, as optimisers keep them.
        let is_finite = InstructionSet::best().vectorize(
            #[inline(always)]
            || self.sums.iter().fold(true, |all, &sum| all & (sum * sum < T::of(f64::INFINITY))),
        );
        is_finite.then(|| {
            self.optimizer.update(&mut self.weights, &self.sums[1..], rate);
            self.sums[0].wide() / self.batch_size as f64
        })
    }

    /// Takes a share off every weight.
    pub fn decay(&mut self, share: f64) {
        self.weights.iter_mut().for_each(|weight| *weight *= T::of(1.0 - share));
    }
}
