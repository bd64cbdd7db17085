//! How to solve.

use serde::{Deserialize, Serialize};

use crate::Method;

/// How a system's invariants are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Projection {
    /// dFINDE: each step is projected, which keeps the invariants to rounding.
    Discrete,
    /// cFINDE: the flow is projected, which keeps them to the solver's accuracy.
    Continuous,
    /// They are not kept.
    None,
}

/// A step made of equal steps of a method, with no projection between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scheme {
    pub method: Method,
    pub substeps: usize,
}

impl Scheme {
    pub const fn new(method: Method, substeps: usize) -> Self {
        Scheme { method, substeps }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stepping {
    /// Steps of one size, but for the last.
    Fixed { scheme: Scheme, step: f64 },
    /// Steps that keep the local error of each state below `atol + rtol |state|`. Without `atol`, each state's follows
    /// the largest size it has had. The method must estimate its error.
    Adaptive { method: Method, rtol: f64, atol: Option<f64>, first_step: Option<f64> },
}

impl Stepping {
    /// The fixed step, or else the first one or zero.
    pub fn first_step(self) -> f64 {
        match self {
            Stepping::Fixed { step, .. } => step,
            Stepping::Adaptive { first_step, .. } => first_step.unwrap_or(0.0),
        }
    }

    pub fn set_step(&mut self, size: f64) {
        match self {
            Stepping::Fixed { step, .. } => *step = size,
            Stepping::Adaptive { first_step, .. } => *first_step = Some(size),
        }
    }

    pub fn scheme(self) -> Scheme {
        match self {
            Stepping::Fixed { scheme, .. } => scheme,
            Stepping::Adaptive { method, .. } => Scheme::new(method, 1),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Settings {
    pub stepping: Stepping,
    pub projection: Projection,
    /// The most steps that one trajectory may try.
    pub max_steps: usize,
}
