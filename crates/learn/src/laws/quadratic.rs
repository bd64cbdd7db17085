//! The quadratic path of an invariant's network, which is solved for and not trained.
//!
//! A network that starts at random settles on a constraint times some factor that passes through zero, and predictions
//! leak out of its level set there. Among quadratics the best one is an eigenvector, with no such local minima, and
//! the network then only has to correct it.

use faer::linalg::solvers::Solve;
use faer::{Col, Mat, Side};
use saltus_graph::{Shape, Var};
use serde::{Deserialize, Serialize};

/// With more states than this there are too many products, and only linear forms are tried.
const MOST_QUADRATIC_STATES: usize = 32;
/// A linear form is preferred unless a quadratic one drifts this many times less, in the square.
const LINEAR_ADVANTAGE: f64 = 4.0;

/// `linear · z + Σ weight (direction · z)²`
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quadratic {
    pub linear: Vec<f64>,
    pub squares: Vec<(f64, Vec<f64>)>,
}

impl Quadratic {
    pub fn value<'g>(&self, state: Var<'g>) -> Var<'g> {
        let graph = state.graph();
        let linear = state.dot(graph.row(&self.linear).t());
        if self.squares.is_empty() {
            return linear;
        }
        let (weights, directions): (Vec<f64>, Vec<Vec<f64>>) = self.squares.iter().cloned().unzip();
        let along = state.dot(graph.constant(Shape::new(weights.len(), self.linear.len()), &directions.concat()).t());
        linear + (along * along).dot(graph.row(&weights).t())
    }

    pub fn fits(&self, states: usize) -> bool {
        self.linear.len() == states && self.squares.iter().all(|(_, direction)| direction.len() == states)
    }

    /// The form that differs least between the two states of each pair, for the length of its gradient at `points`.
    /// Only the part of the gradient counts that is independent of the known directions at each point.
    pub fn best_conserved(pairs: &[[Vec<f64>; 2]], points: &[(Vec<f64>, Vec<Vec<f64>>)]) -> Self {
        let states = pairs[0][0].len();
        let terms = Terms::new(states);
        let gaps = Mat::from_fn(pairs.len(), terms.len(), |pair, term| {
            terms.value(term, &pairs[pair][1]) - terms.value(term, &pairs[pair][0])
        });
        let mut drift = gaps.transpose() * &gaps;
        let ridge = 1e-13 * drift.diagonal().column_vector().sum() + f64::MIN_POSITIVE.sqrt();
        (0..terms.len()).for_each(|term| drift[(term, term)] += ridge);

        let mut gradients = Mat::from_fn(points.len() * states, terms.len(), |row, term| {
            terms.slope(term, &points[row / states].0, row % states)
        });
        for (index, (_, known)) in points.iter().enumerate() {
            for direction in known.iter().map(|direction| faer::ColRef::from_slice(direction)) {
                let mut block = gradients.subrows_mut(index * states, states);
                let along = direction.transpose() * &block;
                block -= direction * along;
            }
        }
        let steepness = gradients.transpose() * &gradients;
        let [linear, any] = [states, terms.len()].map(|size| steepest(&steepness, &drift, size));
        let coefficients = if LINEAR_ADVANTAGE * linear.0 >= any.0 { linear.1 } else { any.1 };
        let length = (&gradients * &coefficients).norm_l2() / (points.len() as f64).sqrt();
        terms.form(&(coefficients / length.max(1e-12)))
    }
}

/// The largest ratio of steepness to drift among the first `size` terms, and the coefficients that reach it.
fn steepest(steepness: &Mat<f64>, drift: &Mat<f64>, size: usize) -> (f64, Col<f64>) {
    const ITERATIONS: usize = 100;
    let (all, [steepness, drift]) =
        (drift.nrows(), [steepness, drift].map(|matrix| matrix.submatrix(0, 0, size, size)));
    let ratio = drift.partial_piv_lu().solve(steepness);
    // Power iteration. Where it is slow the leading forms are equally good, and any mixture of them will do.
    let mut form = Col::from_fn(size, |term| (1.0 + term as f64).sin());
    for _ in 0..ITERATIONS {
        let next = &ratio * &form;
        if next.norm_l2().is_normal() {
            form = &next / next.norm_l2();
        }
    }
    let value = (form.transpose() * steepness * &form) / (form.transpose() * drift * &form);
    (value, Col::from_fn(all, |term| if term < size { form[term] } else { 0.0 }))
}

/// The states, and then their products.
struct Terms {
    states: usize,
    products: Vec<(usize, usize)>,
}

impl Terms {
    fn new(states: usize) -> Self {
        let multiplied = if states <= MOST_QUADRATIC_STATES { states } else { 0 };
        Terms { states, products: (0..multiplied).flat_map(|i| (0..=i).map(move |j| (i, j))).collect() }
    }

    fn len(&self) -> usize {
        self.states + self.products.len()
    }

    fn factors(&self, term: usize) -> Option<(usize, usize)> {
        term.checked_sub(self.states).map(|product| self.products[product])
    }

    fn value(&self, term: usize, z: &[f64]) -> f64 {
        self.factors(term).map_or_else(|| z[term], |(i, j)| z[i] * z[j])
    }

    fn slope(&self, term: usize, z: &[f64], state: usize) -> f64 {
        let is = |index: usize| f64::from(index == state);
        self.factors(term).map_or(is(term), |(i, j)| is(i) * z[j] + is(j) * z[i])
    }

    fn form(&self, coefficients: &Col<f64>) -> Quadratic {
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
