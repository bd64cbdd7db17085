//! The coefficients of a law whose terms are known: their estimates, their standard errors, and round values.

use faer::linalg::triangular_solve::{solve_lower_triangular_in_place, solve_upper_triangular_in_place};
use faer::{Col, Mat, MatRef, Par};

use super::columns::Probe;
use super::inspection::Inspector;
use crate::symbolic::{Basis, Sum, Term, compress};

/// The rows are cut into this many parts, each of which is left out in turn.
const PARTS: usize = 30;
/// Beyond this many terms, leaving parts out takes too long.
const MOST_JACKKNIFED: usize = 60;
/// A round value may be this many standard errors from the estimate.
const REACH: f64 = 3.0;

#[derive(Clone, Debug)]
pub struct Formula {
    /// With round coefficients.
    pub sum: Sum,
    /// Each coefficient before rounding, and its standard error. The one that sets the scale has none.
    pub estimates: Vec<(f64, f64)>,
}

impl Formula {
    pub fn exact(sum: Sum) -> Self {
        Formula { estimates: sum.coefficients.iter().map(|&value| (value, 0.0)).collect(), sum }
    }
}

/// The coefficients, the last being one, that drift least for their slope (Taubin's fit). Least squares would also
/// shrink the noise, and be biased.
fn steadiest(changes: MatRef<'_, f64>, steepness: &Mat<f64>) -> Col<f64> {
    let (mut triangle, last) = (compress(changes), changes.ncols() - 1);
    let floor = |k: usize| 1e-17 * steepness[(k, k)].sqrt();
    (0..=last).for_each(|k| triangle[(k, k)] = triangle[(k, k)].abs().max(floor(k)).copysign(triangle[(k, k)]));
    let mut law = Col::from_fn(last + 1, |k| f64::from(k == last));
    for iteration in 0..20 {
        if iteration > 0 {
            law = steepness * &law;
        }
        solve_lower_triangular_in_place(triangle.transpose(), law.as_mat_mut(), Par::Seq);
        solve_upper_triangular_in_place(triangle.as_ref(), law.as_mat_mut(), Par::Seq);
        law = &law / law[last];
    }
    law
}

/// `scale` is the term whose coefficient is given, with that coefficient.
pub fn estimate(inspector: &Inspector<'_>, probe: &Probe, terms: Vec<Term>, (scale, value): (usize, f64)) -> Formula {
    let (last, mut order) = (terms.len() - 1, (0..terms.len()).filter(|&k| k != scale).collect::<Vec<_>>());
    order.push(scale);
    let [changes, slopes] = probe.rows(inspector, &order.iter().map(|&k| terms[k].clone()).collect::<Vec<_>>());
    let steepness = slopes.transpose() * &slopes;
    let law = steadiest(changes.as_ref(), &steepness) * value;

    let (rows, residual) = (changes.nrows(), (&changes * &law).squared_norm_l2());
    let mut regression = Basis::of(changes.as_ref(), 0..last).regress(changes.col(last));
    regression.coefficients = regression.terms.iter().map(|&k| law[k]).collect();
    let mut errors = vec![0.0; last + 1];
    let variance = residual * inspector.evidence.noise.memory as f64 / inspector.training.freedom();
    regression.terms.iter().enumerate().for_each(|(index, &k)| errors[k] = variance.sqrt() * regression.error(index));
    if last < MOST_JACKKNIFED && rows >= 2 * (PARTS + last) {
        let without = |part: usize| {
            let (from, count) = (part * rows / PARTS, (part + 1) * rows / PARTS - part * rows / PARTS);
            let (rest, left_out) =
                (|row: usize| if row < from { row } else { row + count }, slopes.subrows(from, count));
            let changes = Mat::from_fn(rows - count, last + 1, |row, term| changes[(rest(row), term)]);
            steadiest(changes.as_ref(), &(&steepness - left_out.transpose() * left_out)) * value
        };
        let others: Vec<Col<f64>> = (0..PARTS).map(without).collect();
        for (k, error) in errors.iter_mut().enumerate() {
            let squares: f64 = others.iter().map(|other| (other[k] - law[k]).powi(2)).sum();
            *error = (squares * (PARTS - 1) as f64 / PARTS as f64).sqrt();
        }
    }

    let slope = law.transpose() * &steepness * &law;
    // A drift that is not noise is an error of the data or the formula, and says how many digits mean anything.
    let allowance = match (residual / slope).sqrt() {
        drift if drift < 2.0 * probe.noise && inspector.evidence.is_noisy() => REACH.powi(2) * variance,
        drift if drift < 1e-6 => (3.0 * residual).max(1e-28 * slope),
        _ => 0.05 * residual,
    };
    let mut formula =
        Formula { sum: Sum { coefficients: vec![0.0; last + 1], terms }, estimates: vec![(0.0, 0.0); last + 1] };
    order.iter().enumerate().for_each(|(k, &term)| formula.estimates[term] = (law[k], errors[k]));
    regression.rounded(allowance).into_iter().for_each(|(k, round)| formula.sum.coefficients[order[k]] = round);
    formula.sum.coefficients[scale] = value;
    formula
}
