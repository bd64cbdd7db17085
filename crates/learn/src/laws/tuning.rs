//! Terms with a number inside them, such as the length in an exponential, which no fixed library can hold.

use super::columns::Probe;
use super::inspection::Inspector;
use crate::symbolic::{Basis, Library, Term, number, simplest};

const MOST_COORDINATES: usize = 6;
const FIRST_TRIES: usize = 24;
const LATER_TRIES: usize = 9;
const ZOOMS: usize = 19;
/// The best number must do this many times better than a typical one, or it has found nothing.
const LEAST_DIP: f64 = 1.5;

/// Terms in which `#` is the variable and `@` the number, and the range of that number for a variable of size one.
const SHAPES: [(&[&str], [f64; 2]); 6] = [
    (&["cos(@ * #)"], [0.15, 8.0]),
    (&["cos(@ * #)", "sin(@ * #)"], [0.15, 8.0]),
    (&["exp(@ * #)", "exp(-@ * #)"], [0.05, 3.0]),
    (&["exp(-@ * #)", "exp(-2 * @ * #)"], [0.05, 3.0]),
    (&["exp(@ * #)", "exp(2 * @ * #)"], [0.05, 3.0]),
    (&["sqrt(1 + (@ * #)^2)"], [0.1, 10.0]),
];

struct Scan<'a> {
    inspector: &'a Inspector<'a>,
    probe: &'a Probe,
    /// The known terms that lead no law, and their slopes.
    basis: Basis,
    slopes: faer::Mat<f64>,
}

fn filled(shape: &[&str], variable: &Term, value: f64) -> Vec<Term> {
    let fill = |pattern: &&str| {
        let doubled = pattern.replace("2 * @", &number(2.0 * value));
        Term::new(doubled.replace('@', &number(value)).replace('#', &variable.pattern))
    };
    shape.iter().map(fill).collect()
}

impl Scan<'_> {
    /// For each value, the least drift of a sum that has the shape's terms in it.
    fn drifts(&self, shape: &[&str], variable: &Term, values: &[f64]) -> Vec<f64> {
        let terms: Vec<Term> = values.iter().flat_map(|&value| filled(shape, variable, value)).collect();
        let [mut changes, mut slopes] = self.probe.rows(self.inspector, &terms);
        for term in 0..terms.len() {
            let (coefficients, rest) = self.basis.split(changes.col(term));
            let (size, mut slope) = (slopes.col(term).norm_l2(), slopes.col_mut(term));
            slope -= &self.slopes * coefficients;
            if slope.as_ref().norm_l2() < 1e-9 * size {
                slope.fill(0.0);
            }
            changes.col_mut(term).copy_from(rest);
        }
        let least = |first: usize| {
            let last = first + shape.len() - 1;
            let drift = |term: usize, other: usize| {
                let (a, b) = (changes.col(term), changes.col(other));
                let share = if term == other { 0.0 } else { (a.transpose() * b) / b.squared_norm_l2() };
                (a - b * share).norm_l2() / (slopes.col(term) - slopes.col(other) * share).norm_l2()
            };
            drift(first, last).min(drift(last, first)).min(f64::MAX)
        };
        (0..terms.len()).step_by(shape.len()).map(least).collect()
    }

    /// The best of some values spread over a range, its drift, the range around it, and the median drift.
    fn best(&self, shape: &[&str], variable: &Term, [low, high]: [f64; 2], tries: usize) -> (f64, f64, [f64; 2], f64) {
        let values: Vec<f64> = (0..tries).map(|k| low * (high / low).powf(k as f64 / (tries - 1) as f64)).collect();
        let drifts = self.drifts(shape, variable, &values);
        let mut order: Vec<usize> = (0..tries).collect();
        order.sort_by(|&a, &b| drifts[a].total_cmp(&drifts[b]));
        let around = [values[order[0].saturating_sub(1)], values[(order[0] + 1).min(tries - 1)]];
        (values[order[0]], drifts[order[0]], around, drifts[order[tries / 2]])
    }

    /// The roundest number near the best in a range, and its drift.
    fn zoom(&self, shape: &[&str], variable: &Term, mut range: [f64; 2]) -> (f64, f64) {
        let (mut value, mut drift) = (range[0], f64::MAX);
        for _ in 0..ZOOMS {
            let typical;
            (value, drift, range, typical) = self.best(shape, variable, range, LATER_TRIES);
            if typical < 1.0001 * drift {
                break;
            }
        }
        let round: Vec<f64> = (1..15).map(|digits| simplest(value, value * 0.1_f64.powi(digits)).1).collect();
        let room = if self.inspector.evidence.is_noisy() { 1.0 + 4.5 / self.inspector.training.freedom() } else { 2.0 };
        let drifts = self.drifts(shape, variable, &round);
        round.into_iter().zip(drifts).find(|&(_, own)| own <= room * drift).unwrap_or((value, drift))
    }
}

/// The terms of one coordinate which, with the `known` ones, come nearest to a law.
pub fn best_terms(inspector: &Inspector<'_>, probe: &Probe, library: &Library<'_>, known: Vec<Term>) -> Vec<Term> {
    let (variables, rows) = (library.tunable(), inspector.training.rows.len());
    if variables.len() > MOST_COORDINATES || known.len() > 50 || rows < 10 * known.len() {
        return Vec::new();
    }
    let ([changes, all_slopes], mut basis) = (probe.rows(inspector, &known), Basis::new(rows, known.len()));
    let slopes =
        |basis: &Basis| faer::Mat::from_fn(rows, basis.terms().len(), |row, k| all_slopes[(row, basis.terms()[k])]);
    let floor = (1.3 * inspector.evidence.noise_level()).max(1e-6 * inspector.motion);
    for term in 0..known.len() {
        let (coefficients, rest) = basis.split(changes.col(term));
        if rest.norm_l2() > floor * (all_slopes.col(term) - slopes(&basis) * coefficients).norm_l2() {
            basis.add(term, changes.col(term));
        }
    }
    let scan = Scan { inspector, probe, slopes: slopes(&basis), basis };
    let mut dips = Vec::new();
    for ((state, variable), (shape, range)) in
        variables.iter().flat_map(|variable| SHAPES.map(|shape| (variable, shape)))
    {
        let scale = inspector.evidence.design.scaling.scale[*state];
        let (_, drift, around, typical) = scan.best(shape, variable, range.map(|end| end / scale), FIRST_TRIES);
        if typical > LEAST_DIP * drift && drift < 0.05 * inspector.motion {
            dips.push((drift, shape, variable, around));
        }
    }
    let least = dips.iter().map(|dip| dip.0).fold(f64::MAX, f64::min);
    let tune = |(_, shape, variable, around): (f64, &[&str], &Term, [f64; 2])| {
        let (value, drift) = scan.zoom(shape, variable, around);
        (drift.max(0.01 * floor), filled(shape, variable, value))
    };
    let tuned: Vec<_> = dips.into_iter().filter(|dip| dip.0 < 30.0 * least).take(8).map(tune).collect();
    // Where noise leaves several as good, the commonest shape has the first claim.
    let least = tuned.iter().map(|tuned| tuned.0).fold(f64::MAX, f64::min);
    tuned.into_iter().find(|tuned| tuned.0 <= 1.01 * least).map_or(Vec::new(), |(_, terms)| terms)
}
