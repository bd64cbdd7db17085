//! A family of terms on the sampled rows, reduced to what the search for laws needs.

use faer::{Col, ColRef, Mat};
use rand::{RngExt, SeedableRng};

use super::inspection::Inspector;
use crate::Random;
use crate::symbolic::{Table, Term, compress};

/// A term that is this many times steeper on average than at a typical row comes near a pole.
const SINGULAR: f64 = 50.0;

/// The rows at which terms are compared.
pub struct Probe {
    /// The drift that noise gives any law, if the probe follows the noise and there is any.
    pub noise: f64,
    width: usize,
    states: Vec<f64>,
    /// Each state with a random direction, of which each part is as large as that state's noise.
    shaken: Vec<f64>,
    /// Each of the inspector's points with each standardised axis.
    axes: Vec<f64>,
}

/// A term's drift is the length of its `changes` over the root of its `steepness`.
pub struct Columns {
    pub terms: Vec<Term>,
    /// How the terms stray within runs, compressed.
    pub changes: Mat<f64>,
    /// The products of their slopes along the noise.
    pub steepness: Mat<f64>,
}

impl Probe {
    /// Unless it `follows_noise`, every state is shaken by its deviation.
    pub fn new(inspector: &Inspector<'_>, follows_noise: bool) -> Self {
        let evidence = inspector.evidence;
        let (width, scale, shares) = (evidence.runs.width(), &evidence.design.scaling.scale, evidence.noise_shares());
        let level = evidence.noise_level();
        let size =
            |k: usize| scale[k] * if follows_noise && level > 1e-9 { (shares[k] / level).max(0.05) } else { 1.0 };
        let mut random = Random::seed_from_u64(0);
        let (mut states, mut shaken, mut axes) = (Vec::new(), Vec::new(), Vec::new());
        for row in inspector.training.rows.iter().map(|&row| evidence.runs.row(row)) {
            states.extend(row);
            shaken.extend(row);
            shaken.extend((0..width).map(|k| if random.random() { size(k) } else { -size(k) }));
        }
        // Large states need fewer points to tell gradients apart, and could not afford as many.
        for (&(row, _), axis) in
            inspector.points.iter().take((2000 / width).max(7)).flat_map(|p| (0..width).map(move |k| (p, k)))
        {
            axes.extend(evidence.runs.row(row));
            axes.extend((0..width).map(|k| if k == axis { scale[k] } else { 0.0 }));
        }
        Probe { noise: if follows_noise { level } else { 0.0 }, width, states, shaken, axes }
    }

    /// The terms' changes within runs, and their slopes along the noise, at each row.
    pub fn rows(&self, inspector: &Inspector<'_>, terms: &[Term]) -> [Mat<f64>; 2] {
        let mut changes = Table::values(terms, self.width).at(&self.states);
        let mut slopes = Table::slopes(terms, self.width).at(&self.shaken);
        let stretch = (inspector.training.rows.len() as f64 / inspector.training.freedom()).sqrt();
        for (index, term) in terms.iter().enumerate() {
            let (values, slopes) = (changes.col_as_slice_mut(index), slopes.col_as_slice_mut(index));
            let size = ColRef::from_slice(slopes).norm_l2() / (slopes.len() as f64).sqrt();
            let steep = slopes.iter().filter(|slope| slope.abs() * SINGULAR > size).count();
            let has_pole =
                ["/", "log", "exp"].iter().any(|part| term.pattern.contains(part)) && 2 * steep < slopes.len();
            let largest = ColRef::from_slice(values).norm_max();
            // A term such as x / x is constant but for rounding.
            if has_pole || size <= 1e-13 * largest || largest == 0.0 {
                values.fill(0.0);
                slopes.fill(0.0);
            }
            inspector.training.centre(values);
            values.iter_mut().for_each(|value| *value *= stretch);
        }
        [changes, slopes]
    }

    pub fn columns(&self, inspector: &Inspector<'_>, terms: Vec<Term>) -> Columns {
        let [changes, slopes] = self.rows(inspector, &terms);
        Columns { terms, changes: compress(changes.as_ref()), steepness: slopes.transpose() * &slopes }
    }

    /// Each term's gradient at the first of the inspector's points, one after another.
    pub fn gradients(&self, terms: &[Term]) -> Mat<f64> {
        Table::slopes(terms, self.width).at(&self.axes)
    }
}

impl Columns {
    /// The coefficients of `leading` less the sum of some other terms.
    pub fn law(&self, leading: usize, terms: &[usize], coefficients: &[f64]) -> Col<f64> {
        let mut law = Col::zeros(self.terms.len());
        terms.iter().zip(coefficients).for_each(|(&term, coefficient)| law[term] = -coefficient);
        law[leading] = 1.0;
        law
    }

    /// A law's squared slope. It is zero if the terms cancel identically.
    pub fn steepness_of(&self, law: &Col<f64>) -> f64 {
        let whole = law.transpose() * &self.steepness * law;
        let parts: f64 = (0..law.nrows()).map(|k| law[k].powi(2) * self.steepness[(k, k)]).sum();
        if whole > 1e-13 * parts { whole } else { 0.0 }
    }
}
