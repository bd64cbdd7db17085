use rayon::prelude::*;
use saltus_engine::{InstructionSet, Real};

use super::Update;

/// Weights that one thread updates at a time.
const CHUNK: usize = 8192;

/// One step's constants.
#[derive(Clone, Copy)]
pub struct Moments<T> {
    first_gain: T,
    second_gain: T,
    size: T,
    floor: T,
}

impl<T: Real> Moments<T> {
    pub fn new(step: i32, [first, second]: [f64; 2], floor: f64, rate: f64) -> Self {
        let root = (1.0 - second.powi(step)).sqrt();
        let size = T::of(rate * root / (1.0 - first.powi(step)));
        Moments { first_gain: T::of(1.0 - first), second_gain: T::of(1.0 - second), size, floor: T::of(floor * root) }
    }

    pub fn of_adam(step: i32, rate: f64) -> Self {
        Self::new(step, [0.9, 0.999], 1e-8, rate)
    }

    pub fn numbers(self) -> [T; 4] {
        [self.first_gain, self.second_gain, self.size, self.floor]
    }

    /// Updates the running means of the gradient and of its square, and adds the step downhill to `weights`.
    pub fn step(self, weights: &mut [T], gradient: &[T], mean: &mut [T], square: &mut [T]) {
        InstructionSet::best().vectorize(
            #[inline(always)]
            move || {
                for (((weight, &gradient), mean), square) in weights.iter_mut().zip(gradient).zip(mean).zip(square) {
                    *mean += self.first_gain * (gradient - *mean);
                    *square += self.second_gain * (gradient * gradient - *square);
                    *weight -= self.size * *mean / (square.root() + self.floor);
                }
            },
        )
    }
}

pub struct Adam<T> {
    mean: Vec<T>,
    square: Vec<T>,
    steps: i32,
}

impl<T: Real> Adam<T> {
    pub fn new(size: usize) -> Self {
        Adam { mean: vec![T::default(); size], square: vec![T::default(); size], steps: 0 }
    }
}

impl<T: Real> Update<T> for Adam<T> {
    fn memory(&mut self) -> (&mut i32, Vec<&mut [T]>) {
        (&mut self.steps, vec![&mut self.mean, &mut self.square])
    }

    fn update(&mut self, weights: &mut [T], gradient: &[T], rate: f64) {
        self.steps = self.steps.saturating_add(1);
        let moments = Moments::of_adam(self.steps, rate);
        let means = (self.mean.par_chunks_mut(CHUNK), self.square.par_chunks_mut(CHUNK));
        (weights.par_chunks_mut(CHUNK), gradient.par_chunks(CHUNK), means)
            .into_par_iter()
            .for_each(|(weights, gradient, (mean, square))| moments.step(weights, gradient, mean, square));
    }
}
