//! One step of training: the gradient of a batch, and the optimiser's update. Only a card can fail.

mod card;
mod host;

use saltus_engine::Program;
use saltus_engine::cuda::{Card, Result};
use saltus_graph::Shape;

use crate::bookmark::Bookmark;
use crate::{Optimizer, Pace, Precision, Random, Recipe};

/// The optimiser's count of steps, and the weights followed by its numbers.
pub type Snapshot = (i32, Vec<f64>);

/// Weights with their optimiser, wherever they are kept.
pub(crate) trait Descent<T> {
    fn use_program(&mut self, gradient: &Program, batch: usize) -> Result<()>;
    /// Gives the sum of the losses.
    fn step(&mut self, samples: &[T], rate: f64) -> Result<Option<f64>>;
    fn scale(&mut self, factor: f64) -> Result<()>;
    fn weights(&self) -> Result<Vec<T>>;
    fn snapshot(&mut self) -> Result<Snapshot>;
    fn restore(&mut self, snapshot: Snapshot) -> Result<()>;
}

pub struct Trainer<T> {
    pub(crate) descent: Box<dyn Descent<T>>,
    batch_size: usize,
}

/// A network that is to be trained by a recipe.
pub(crate) struct Schooling<'a> {
    pub gradient: &'a Program,
    pub shapes: &'a [Shape],
    pub weights: &'a [f64],
    pub recipe: &'a Recipe,
    /// The weights decay in proportion to the loss, up to one of this size.
    pub most_decay: f64,
}

impl<T: Precision> Trainer<T> {
    /// `gradient` sums the loss of a batch, and then the gradient of its mean in weights of the given shapes.
    pub fn new(
        card: Option<&Card>,
        gradient: &Program,
        shapes: &[Shape],
        batch_size: usize,
        optimizer: Optimizer,
        weights: &[f64],
    ) -> Result<Self> {
        let weights: Vec<T> = weights.iter().map(|&weight| T::of(weight)).collect();
        let descent: Box<dyn Descent<T>> = match (card, optimizer) {
            (Some(card), Optimizer::Adam) => Box::new(card::OnCard::new(card, gradient, batch_size, &weights)?),
            _ => Box::new(host::OnHost::new(card, gradient, batch_size, optimizer.start(shapes), weights)?),
        };
        Ok(Trainer { descent, batch_size })
    }

    /// Takes gradients from another program from here on.
    pub fn use_program(&mut self, gradient: &Program) -> Result<()> {
        self.descent.use_program(gradient, self.batch_size)
    }

    /// Returns the mean loss before the update. If the gradient is not finite, it makes none and returns nothing.
    pub fn step(&mut self, samples: &[T], rate: f64) -> Result<Option<f64>> {
        Ok(self.descent.step(samples, rate)?.map(|sum| sum / self.batch_size as f64))
    }

    /// Takes a share off every weight.
    pub fn decay(&mut self, share: f64) -> Result<()> {
        self.descent.scale(1.0 - share)
    }

    pub fn weights(&self) -> Result<Vec<T>> {
        self.descent.weights()
    }
}

impl Schooling<'_> {
    /// Trains in f32 on the batches that `draw` gives, and returns the weights.
    pub fn follow(&self, random: &mut Random, pace: Pace<'_>, draw: impl Fn(&mut Random) -> Vec<f32>) -> Vec<f64> {
        let &Schooling { gradient, shapes, weights, recipe, most_decay } = self;
        let trained = pace.unless_failed(|| {
            let mut trainer =
                Trainer::<f32>::new(pace.card(), gradient, shapes, recipe.batch, recipe.optimizer, weights)?;
            let widened = |trainer: &Trainer<f32>| Ok(trainer.weights()?.into_iter().map(f64::from).collect());
            let first: Vec<f64> = widened(&trainer)?;
            let ((mut bookmark, saved), mut step) = (Bookmark::open(pace, &first, random), 0);
            if let Some((taken, generator, snapshot)) = saved {
                (step, *random) = (taken, generator);
                trainer.descent.restore(snapshot)?;
            }
            loop {
                let done = step as f64 / recipe.steps as f64;
                let is_end = step >= recipe.steps || !pace.carry_on(done);
                bookmark.keep(is_end, || Some((step, random.clone(), trainer.descent.snapshot().ok()?)));
                if is_end {
                    return widened(&trainer);
                }
                if let Some(loss) = trainer.step(&draw(random), recipe.rate_at(done))?.filter(|_| most_decay > 0.0) {
                    trainer.decay(recipe.rate_at(done) * loss.min(most_decay))?;
                }
                step += 1;
            }
        });
        trained.unwrap_or_else(|| weights.to_vec())
    }
}
