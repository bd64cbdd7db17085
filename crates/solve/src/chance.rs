//! Thresholds and random numbers of events.
//!
//! A threshold event has a state that counts down at its intensity, and that state is its guard. So the rule for any
//! event's time is also the reparameterisation gradient of a point process.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use rand_distr::{Exp1, StandardNormal};

/// A standard distribution.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Draw {
    Uniform,
    Normal,
    Exponential,
}

impl Draw {
    pub fn sample(self, random: &mut impl RngExt) -> f64 {
        match self {
            Draw::Uniform => random.random(),
            Draw::Normal => random.sample(StandardNormal),
            Draw::Exponential => random.sample(Exp1),
        }
    }
}

/// What an event has beyond a guard and an update. Each number is a state's.
#[derive(Clone, Debug, Default)]
pub struct Chance {
    /// What is left of its threshold.
    pub countdown: Option<usize>,
    /// These are drawn at the start and after each firing, and are constants to every derivative.
    pub draws: Vec<(usize, Draw)>,
    /// Where its update puts the number of its mark.
    pub mark: Option<usize>,
}

impl Chance {
    /// The countdown, if it begins at a draw, so that the event's times are a point process.
    pub fn random_countdown(&self) -> Option<usize> {
        self.countdown.filter(|&state| self.draws.contains(&(state, Draw::Exponential)))
    }

    /// A draw depends on nothing but its arguments, so runs under other weights meet the same numbers.
    pub(crate) fn redraw(&self, state: &mut [f64], seed: u64, times_fired: usize) {
        for &(index, draw) in &self.draws {
            let key = seed ^ ((index as u64) << 40 | times_fired as u64);
            state[index] = draw.sample(&mut Xoshiro256PlusPlus::seed_from_u64(key));
        }
    }
}
