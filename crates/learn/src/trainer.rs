//! One step of training: the gradient of a batch, and the optimiser's update.

use saltus_engine::{Batch, InstructionSet, Program};
use saltus_graph::Shape;

use crate::bookmark::Bookmark;
use crate::optimizer::Update;
use crate::{Optimizer, Pace, Precision, Random, Recipe};

/// The optimiser's count of steps, and the weights followed by its numbers.
pub type Snapshot = (i32, Vec<f64>);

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

    pub(crate) fn snapshot(&mut self) -> Snapshot {
        let (steps, parts) = self.optimizer.memory();
        (
            *steps,
            self.weights.iter().chain(parts.iter().flat_map(|part| part.iter())).map(|value| value.wide()).collect(),
        )
    }

    pub(crate) fn restore(&mut self, (taken, numbers): Snapshot) {
        let (steps, parts) = self.optimizer.memory();
        *steps = taken;
        self.weights
            .iter_mut()
            .chain(parts.into_iter().flatten())
            .zip(numbers)
            .for_each(|(own, saved)| *own = T::of(saved));
    }

    /// Follows a recipe on the batches that `draw` gives, and returns the weights. The weights decay in proportion to the
    /// loss, up to one of `most_decay`.
    pub(crate) fn follow(
        mut self,
        recipe: &Recipe,
        most_decay: f64,
        random: &mut Random,
        pace: Pace<'_>,
        draw: impl Fn(&mut Random) -> Vec<T>,
    ) -> Vec<f64> {
        let widened = |weights: &[T]| weights.iter().map(|weight| weight.wide()).collect::<Vec<f64>>();
        let ((mut bookmark, saved), mut step) = (Bookmark::open(pace, &widened(&self.weights), random), 0);
        if let Some((taken, generator, snapshot)) = saved {
            (step, *random) = (taken, generator);
            self.restore(snapshot);
        }
        loop {
            let done = step as f64 / recipe.steps as f64;
            let is_end = step >= recipe.steps || !pace.carry_on(done);
            bookmark.keep(is_end, || (step, random.clone(), self.snapshot()));
            if is_end {
                return widened(&self.weights);
            }
            if let Some(loss) = self.step(&draw(random), recipe.rate_at(done)).filter(|_| most_decay > 0.0) {
                self.decay(recipe.rate_at(done) * loss.min(most_decay));
            }
            step += 1;
        }
    }

    /// Takes a share off every weight.
    pub fn decay(&mut self, share: f64) {
        self.weights.iter_mut().for_each(|weight| *weight *= T::of(1.0 - share));
    }
}
