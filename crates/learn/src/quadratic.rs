//! A start for the learned invariants: the quadratics that the data conserves best.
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
/// A form that drifts by more than this, in standard deviations, is no invariant, and would only mislead the network.
const MOST_DRIFT: f64 = 0.05;
/// A form that drifts by less than this needs no network, whose gradients would be too small for f32.
const EXACT: f64 = 1e-7;
/// Gradients are averaged over this many states.
const GRADIENT_STATES: usize = 400;

/// `linear · z + Σ weight (direction · z)²`
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Quadratic {
    pub linear: Vec<f64>,
    pub squares: Vec<(f64, Vec<f64>)>,
    /// The most that the form changes within a run of the data. A network may correct it by no more, so that however
    /// the network behaves away from the data, predictions keep the form about as well as the data does.
    pub slack: f64,
}

impl Quadratic {
    /// The values of several forms as a row, each corrected by an output of a network.
    pub fn corrected<'g>(forms: &[Quadratic], state: Var<'g>, network: Var<'g>) -> Var<'g> {
        let slack: Vec<f64> = forms.iter().map(|form| form.slack).collect();
        Self::values(forms, state) + network.tanh() * state.graph().row(&slack)
    }

    fn values<'g>(forms: &[Quadratic], state: Var<'g>) -> Var<'g> {
        let columns = |columns: Vec<Vec<f64>>| {
            state.graph().constant(Shape::new(columns.len(), columns[0].len()), &columns.concat()).t()
        };
        let linear = state.dot(columns(forms.iter().map(|form| form.linear.clone()).collect()));
        let squares: Vec<_> =
            forms.iter().enumerate().flat_map(|(k, form)| form.squares.iter().map(move |s| (k, s))).collect();
        if squares.is_empty() {
            return linear;
        }
        let along = state.dot(columns(squares.iter().map(|(_, (_, direction))| direction.clone()).collect()));
        let weights_of = |form| squares.iter().map(|&(k, &(weight, _))| if k == form { weight } else { 0.0 }).collect();
        linear + (along * along).dot(columns((0..forms.len()).map(weights_of).collect()))
    }

    pub fn fits(&self, states: usize) -> bool {
        self.linear.len() == states && self.squares.iter().all(|(_, direction)| direction.len() == states)
    }

    /// Up to `count` forms that differ least between the two states of each pair, for the length of their gradient.
    /// Only the part of the gradient counts that is independent of `known_gradients` and of the earlier forms.
    pub fn best_conserved(
        pairs: &[[Vec<f64>; 2]],
        known_gradients: impl Fn(&[f64]) -> Vec<f64>,
        count: usize,
    ) -> Vec<Self> {
        let states = pairs[0][0].len();
        let terms = Terms::new(states);
        let gaps = Mat::from_fn(pairs.len(), terms.len(), |pair, term| {
            terms.value(term, &pairs[pair][1]) - terms.value(term, &pairs[pair][0])
        });
        let mut drift = gaps.transpose() * &gaps;
        let ridge = 1e-13 * drift.diagonal().column_vector().sum() + f64::MIN_POSITIVE.sqrt();
        (0..terms.len()).for_each(|term| drift[(term, term)] += ridge);

        let points: Vec<&[f64]> =
            pairs.iter().step_by(pairs.len().div_ceil(GRADIENT_STATES)).map(|pair| &pair[0][..]).collect();
        let mut gradients = Mat::from_fn(points.len() * states, terms.len(), |row, term| {
            terms.slope(term, points[row / states], row % states)
        });
        for (index, point) in points.iter().enumerate() {
            // The slopes of the linear terms are the projector on what is still independent.
            for known in known_gradients(point).chunks(states) {
                let rest = gradients.submatrix(index * states, 0, states, states) * faer::ColRef::from_slice(known);
                remove_direction(&mut gradients, index, &rest);
            }
        }
        let next = |_| {
            let steepness = gradients.transpose() * &gradients;
            let [linear, any] = [states, terms.len()].map(|size| steepest(&steepness, &drift, size));
            let coefficients = if LINEAR_ADVANTAGE * linear.0 >= any.0 { linear.1 } else { any.1 };
            let chosen = &gradients * &coefficients;
            (0..points.len()).for_each(|index| {
                remove_direction(&mut gradients, index, &chosen.subrows(index * states, states).to_owned())
            });
            let length = chosen.norm_l2() / (points.len() as f64).sqrt();
            let coefficients = coefficients / length.max(1e-12);
            let changes = &gaps * &coefficients;
            let drift = changes.norm_l2() / (pairs.len() as f64).sqrt();
            (drift < MOST_DRIFT)
                .then(|| terms.form(&coefficients, if drift < EXACT { 0.0 } else { changes.norm_max() }))
        };
        (0..count).map_while(next).collect()
    }
}

/// Takes one direction out of the gradients at one point.
fn remove_direction(gradients: &mut Mat<f64>, point: usize, direction: &Col<f64>) {
    let (mut block, square) =
        (gradients.subrows_mut(point * direction.nrows(), direction.nrows()), direction.squared_norm_l2());
    if square > 0.0 && square.is_finite() {
        let along = direction.transpose() * &block;
        block -= direction * along / square;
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

    fn form(&self, coefficients: &Col<f64>, slack: f64) -> Quadratic {
        let mut matrix = Mat::<f64>::zeros(self.states, self.states);
        for (&(i, j), &coefficient) in self.products.iter().zip(coefficients.iter().skip(self.states)) {
            matrix[(i, j)] = if i == j { coefficient } else { 0.5 * coefficient };
        }
        let eigen = matrix.self_adjoint_eigen(Side::Lower).ok();
        let squares = eigen.iter().flat_map(|eigen| {
            (0..self.states).map(move |k| (eigen.S()[k], eigen.U().col(k).iter().copied().collect()))
        });
        let linear = coefficients.iter().take(self.states).copied().collect();
        Quadratic { linear, slack, squares: squares.filter(|&(weight, _)| weight != 0.0).collect() }
    }
}
