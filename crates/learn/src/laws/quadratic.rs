//! The quadratic path of a law's network, which is solved for and not trained.

use faer::{Col, Mat, Side};
use serde::{Deserialize, Serialize};

/// With more states than this there are too many products, and only linear forms are tried.
const MOST_QUADRATIC_STATES: usize = 32;

/// `linear · z + Σ weight (direction · z)²`
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quadratic {
    pub linear: Vec<f64>,
    pub squares: Vec<(f64, Vec<f64>)>,
}

impl Quadratic {
    pub fn fits(&self, states: usize) -> bool {
        self.linear.len() == states && self.squares.iter().all(|(_, direction)| direction.len() == states)
    }
}

/// The states, and then their products.
pub struct Terms {
    states: usize,
    products: Vec<(usize, usize)>,
}

impl Terms {
    pub fn new(states: usize) -> Self {
        let multiplied = if states <= MOST_QUADRATIC_STATES { states } else { 0 };
        Terms { states, products: (0..multiplied).flat_map(|i| (0..=i).map(move |j| (i, j))).collect() }
    }

    pub fn len(&self) -> usize {
        self.states + self.products.len()
    }

    fn factors(&self, term: usize) -> Option<(usize, usize)> {
        term.checked_sub(self.states).map(|product| self.products[product])
    }

    pub fn value(&self, term: usize, z: &[f64]) -> f64 {
        self.factors(term).map_or_else(|| z[term], |(i, j)| z[i] * z[j])
    }

    pub fn slope(&self, term: usize, z: &[f64], state: usize) -> f64 {
        let is = |index: usize| f64::from(index == state);
        self.factors(term).map_or(is(term), |(i, j)| is(i) * z[j] + is(j) * z[i])
    }

    pub fn form(&self, coefficients: &Col<f64>) -> Quadratic {
        let mut matrix = Mat::<f64>::zeros(self.states, self.states);
        for (&(i, j), &coefficient) in self.products.iter().zip(coefficients.iter().skip(self.states)) {
            matrix[(i, j)] = if i == j { coefficient } else { 0.5 * coefficient };
        }
        let eigen = matrix.self_adjoint_eigen(Side::Lower).ok();
        let squares = eigen.iter().flat_map(|eigen| {
            (0..self.states).map(move |k| (eigen.S()[k], eigen.U().col(k).iter().copied().collect()))
        });
        let linear = coefficients.iter().take(self.states).copied().collect();
        Quadratic { linear, squares: squares.filter(|&(weight, _)| weight != 0.0).collect() }
    }
}
