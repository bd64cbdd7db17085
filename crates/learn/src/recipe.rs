//! The choices that training makes.

use std::f64::consts::PI;
use std::time::Duration;

use crate::{Design, Loss, Optimizer};

#[derive(Clone, Debug)]
pub struct Recipe {
    /// Whether to follow the paper: unscaled states, squared error, Dormand-Prince at 1e-9, and the last weights.
    pub is_paper: bool,
    pub width: usize,
    pub depth: usize,
    pub optimizer: Optimizer,

    /// Weight decay, for each unit of loss. So it smooths a fit to noisy data, and fades from one to clean data.
    pub decay: f64,
    pub batch: usize,
    pub steps: usize,
    /// With a budget, the schedule follows whichever of the clock and the steps is further on.
    pub budget: Option<Duration>,
}

impl Recipe {
    pub fn paper() -> Self {
        let optimizer = Optimizer::Adam;
        Recipe { is_paper: true, width: 200, depth: 2, optimizer, decay: 0.0, batch: 200, steps: 100_000, budget: None }
    }

    /// A small network under a preconditioned optimiser, trained for longer the more data there is.
    pub fn standard(states: usize, intervals: usize) -> Self {
        Recipe {
            is_paper: false,
            width: (2 * states).next_multiple_of(16).clamp(64, 512),
            depth: 3,
            optimizer: Optimizer::Soap,

            decay: 1.0,
            batch: 256,
            steps: (intervals / 2).clamp(4000, 20_000),
            budget: None,
        }
    }

    /// The learning rate when a share of training is done.
    pub fn rate_at(&self, done: f64) -> f64 {
        const WARM_UP: f64 = 0.02;
        let peak = if self.is_paper {
            1e-3
        } else {
            // A narrow network or a short training needs larger steps to get as far.
            let boost = (64.0 / self.width as f64) * (4000.0 / self.steps as f64).max(1.0);
            3e-3 * boost.sqrt().min(5.0) * (done / WARM_UP).clamp(0.01, 1.0)
        };
        peak * 0.5 * (1.0 + (PI * done).cos())
    }

    pub fn loss(&self, design: &Design, step: f64) -> Loss {
        /// The error in a slow state counts for no more than this many times that in an average one.
        const MOST_EMPHASIS: f64 = 5.0;
        if self.is_paper {
            return Loss::Squared;
        }
        let rates = &design.scaling.rate;
        let least = rates.iter().sum::<f64>() / rates.len() as f64 / MOST_EMPHASIS;
        let mut change: Vec<f64> = rates.iter().map(|rate| rate.max(least) * step).collect();
        design.still.iter().for_each(|&state| change[state] = f64::INFINITY);
        Loss::Robust { change, step, with_levels: design.learned > 0 }
    }
}
