//! The methods, and the tableaux of the explicit ones.

mod classic;
mod dop853;
mod dopri5;
mod tsit5;

use serde::{Deserialize, Serialize};

/// A method of integration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    Euler,
    Midpoint,
    Leapfrog,
    Heun2,
    Heun3,
    Rk4,
    Rk38,
    #[serde(rename = "heun-euler")]
    HeunEuler,
    Bosh3,
    Dopri5,
    Tsit5,
    Dop853,
    /// Linearly implicit, for stiff problems.
    Rodas4,
}

type Rows = &'static [&'static [f64]];

/// Weights apply to the slopes in this order: the stages, the slope at the step's end, and the dense stages.
#[derive(Serialize)]
pub struct Tableau {
    pub order: u32,
    /// The stages after the first.
    pub stages: Rows,
    pub weights: &'static [f64],
    /// What replaces `weights` for positions, in a partitioned method.
    pub position_weights: Option<&'static [f64]>,
    /// The error estimate, and perhaps a second one of lower order that tempers it.
    pub errors: Rows,
    pub dense_stages: Rows,
    /// The terms that dense output adds to the cubic through the step's ends.
    pub dense: Rows,
}

impl Tableau {
    const fn fixed(order: u32, stages: Rows, weights: &'static [f64]) -> Self {
        Tableau { order, stages, weights, position_weights: None, errors: &[], dense_stages: &[], dense: &[] }
    }
}

impl Method {
    pub const ALL: [Method; 13] = [
        Self::Euler,
        Self::Midpoint,
        Self::Leapfrog,
        Self::Heun2,
        Self::Heun3,
        Self::Rk4,
        Self::Rk38,
        Self::HeunEuler,
        Self::Bosh3,
        Self::Dopri5,
        Self::Tsit5,
        Self::Dop853,
        Self::Rodas4,
    ];

    pub fn tableau(self) -> Option<&'static Tableau> {
        Some(match self {
            Method::Euler => &classic::EULER,
            Method::Midpoint => &classic::MIDPOINT,
            Method::Leapfrog => &classic::LEAPFROG,
            Method::Heun2 => &classic::HEUN2,
            Method::Heun3 => &classic::HEUN3,
            Method::Rk38 => &classic::RK38,
            Method::HeunEuler => &classic::HEUN_EULER,
            Method::Bosh3 => &classic::BOSH3,
            Method::Rk4 => &classic::RK4,
            Method::Dopri5 => &dopri5::DOPRI5,
            Method::Tsit5 => &tsit5::TSIT5,
            Method::Dop853 => &dop853::DOP853,
            Method::Rodas4 => return None,
        })
    }

    pub fn order(self) -> u32 {
        self.tableau().map_or(4, |tableau| tableau.order)
    }

    pub(crate) fn dense_rows(self) -> usize {
        3 + self.tableau().map_or(0, |tableau| tableau.dense.len())
    }

    /// Evaluations of the flow in a step.
    pub fn stages(self) -> usize {
        self.tableau().map_or(6, |tableau| tableau.weights.len())
    }

    /// Whether the method estimates its error, and so can choose its steps.
    pub fn is_adaptive(self) -> bool {
        self.tableau().is_none_or(|tableau| !tableau.errors.is_empty())
    }
}
