//! The choices that training makes.

use std::f64::consts::PI;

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
    /// If the integrator needs more evaluations than this for a sample, there are fewer steps in proportion.
    pub stages: usize,
}

impl Recipe {
    pub fn paper() -> Self {
        let optimizer = Optimizer::Adam;
        Recipe {
            is_paper: true,
            width: 200,
            depth: 2,
            optimizer,
            decay: 0.0,
            batch: 200,
            steps: 100_000,
            stages: usize::MAX,
        }
    }

    /// A small network under a preconditioned optimiser.
    pub fn standard(width: usize, steps: usize) -> Self {
        // SOAP's products cost the cube of the width, which in a wide layer is more than they gain.
        let optimizer = if width > 1024 { Optimizer::Adam } else { Optimizer::Soap };
        Recipe { is_paper: false, width, depth: 3, optimizer, decay: 1.0, batch: 256, steps, stages: 12 }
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
        let mut change = vec![f64::INFINITY; rates.len()];
        design.moving().into_iter().for_each(|state| change[state] = rates[state].max(least) * step);
        Loss::Robust { change, step }
    }
}
