//! What is unknown, and values for it.

/// Bounds that span this ratio or more say that only the order of magnitude is known.
const WIDE: f64 = 100.0;

#[derive(Clone, Debug, PartialEq)]
pub enum Scope {
    Shared,
    /// The group of each run, from zero.
    Groups(Vec<usize>),
    /// Each record has its own.
    Record,
}

#[derive(Clone, Debug)]
pub struct Unknown {
    /// Its place among a shot's values.
    pub slot: usize,
    pub scope: Scope,
    pub bounds: [f64; 2],
    /// How large it is thought to be.
    pub size: f64,
    /// Whether it moves by factors. Steps, slopes and normal equations are then of its logarithm.
    pub is_logarithmic: bool,
    /// The mean and the deviation of what is believed of a record's own unknown beforehand.
    pub prior: Option<[f64; 2]>,
}

impl Unknown {
    pub fn new(slot: usize, scope: Scope) -> Self {
        Unknown { slot, scope, bounds: [f64::MIN, f64::MAX], size: 1.0, is_logarithmic: false, prior: None }
    }

    /// With the size of a guess, or else of the bounds, or else one.
    pub fn near(self, guess: f64, bounds: [f64; 2]) -> Self {
        let sizes = [guess.abs(), (bounds[1] - bounds[0]).min(1.0)];
        let is_logarithmic = bounds[0] > 0.0 && bounds[1] >= WIDE * bounds[0] && bounds[1] < f64::MAX;
        Unknown { size: sizes.into_iter().find(|&size| size > 0.0).unwrap_or(1.0), bounds, is_logarithmic, ..self }
    }

    pub fn linear(self) -> Self {
        Unknown { is_logarithmic: false, ..self }
    }

    /// How fast its value changes with a step.
    pub fn stretch(&self, value: f64) -> f64 {
        if self.is_logarithmic { value } else { 1.0 }
    }

    pub fn step_to(&self, value: f64, target: f64) -> f64 {
        if self.is_logarithmic { (target / value).ln() } else { target - value }
    }

    pub fn moved(&self, value: f64, step: f64) -> f64 {
        let [low, high] = self.bounds;
        match step {
            _ if step <= self.step_to(value, low) => low,
            _ if step >= self.step_to(value, high) => high,
            _ if self.is_logarithmic => value * step.exp(),
            _ => value + step,
        }
    }

    /// The least and the greatest step. None changes a logarithmic value, or the distance to a bound, more than
    /// tenfold until that bound is close: on it a model is often degenerate, and shows no way back.
    pub fn limits(&self, value: f64) -> [f64; 2] {
        let tenfold = std::f64::consts::LN_10;
        self.bounds.map(|bound| match self.step_to(value, bound) {
            step if self.is_logarithmic => step.clamp(-tenfold, tenfold),
            step if step.abs() > self.size / WIDE => 0.9 * step,
            step => step,
        })
    }
}

/// One solution, of one record.
#[derive(Clone, Debug, Default)]
pub struct Shot {
    pub record: usize,
    /// The parameters, and then the start. A state that is not a number starts as the model says, and is no unknown.
    pub values: Vec<f64>,
    /// The rows, in order, whose jumping columns are left out for now.
    pub masked: Vec<usize>,
    /// Its deviance when it was last looked at, less the terms that only the noise changes.
    pub cost: f64,
}

impl Shot {
    pub fn new(record: usize, values: Vec<f64>) -> Self {
        Shot { record, values, ..Default::default() }
    }
}

/// Values for some records or all, which agree on what those share.
#[derive(Clone, Debug, Default)]
pub struct Guess {
    pub shots: Vec<Shot>,
    /// The unknowns that stay as they are for now.
    pub held: Vec<usize>,
    /// Whether its last descent ended because nothing more was to be gained.
    pub has_converged: bool,
}

impl Guess {
    pub fn new(shots: impl IntoIterator<Item = Shot>) -> Self {
        Guess { shots: shots.into_iter().collect(), ..Default::default() }
    }

    pub fn cost(&self) -> f64 {
        self.shots.iter().map(|shot| shot.cost).sum()
    }
}
