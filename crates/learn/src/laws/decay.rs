//! An energy that friction drains: its change is the integral of a power that depends on the velocities alone.

use faer::Mat;

use crate::Evidence;
use crate::symbolic::{Basis, Library, Regression, Sum, Term, compress};

const WINDOWS: usize = 1000;
/// Short windows show what the energy is, and long ones how it drains. These are their lengths in deviations.
const REACHES: [f64; 2] = [2.0, 12.0];
const MOST_VELOCITIES: usize = 8;
/// The balance may leave this share of the changes in a velocity's square, without noise and with it.
const MOST_LEFT: [f64; 2] = [0.02, 0.15];
const MOST_TERMS: usize = 16;

#[derive(Clone, Debug)]
pub struct Decay {
    pub quantity: Sum,
    /// Its rate, if that is known.
    pub rate: Option<Sum>,
}

/// Where a system `has_rods`, richer potentials equal that of weight, and fit the noise too. So weight comes first.
pub fn drained_energy(evidence: &Evidence<'_>, has_rods: bool) -> Option<Decay> {
    let velocities: Vec<Term> = evidence.couplings.iter().map(|pair| Term::state(pair.velocity)).collect();
    if velocities.is_empty() || velocities.len() > MOST_VELOCITIES {
        return None;
    }
    let products = velocities.iter().enumerate().flat_map(|(k, a)| velocities[k..].iter().map(move |b| a.times(b)));
    let drag = velocities.iter().map(|velocity| Term::new(format!("abs({})^3", velocity.pattern)));
    let powers: Vec<Term> = products.chain(drag).collect();
    let windows = REACHES.map(|reach| evidence.windows(reach, WINDOWS));
    let stacked = |[a, b]: [Mat<f64>; 2]| faer::concat![[a], [b]];
    let losses = stacked(windows.each_ref().map(|windows| windows.integrals(&powers)));
    let rows = losses.nrows() as f64;
    let share = (40.0 / rows).max(if evidence.is_noisy() { 0.03 } else { 0.3 });
    let balance = |terms: Vec<Term>| {
        let changes = stacked(windows.each_ref().map(|windows| windows.changes(&terms)));
        let columns = compress(faer::concat![[changes, losses]].as_ref());
        // The first term is a velocity's square, which every energy has.
        let whole = columns.col(0).squared_norm_l2();
        let mut fit = Basis::of(columns.as_ref(), 1..columns.ncols()).regress(columns.col(0));
        fit.prune(|fit, cost| cost < share * fit.residual + 1e-12 * whole || fit.terms.len() > MOST_TERMS);
        let score = (fit.residual / whole).max(1e-12).ln() + share.ln_1p() * fit.terms.len() as f64;
        (fit.residual < MOST_LEFT[usize::from(evidence.is_noisy())].powi(2) * whole).then_some((score, terms, fit))
    };
    let families = Library::new(evidence, evidence.design.moving()).for_energy().into_iter();
    let families = families.filter(|terms| 5 * (terms.len() + powers.len()) <= losses.nrows());
    let mut balances = families.filter_map(balance);
    let (_, terms, fit): (f64, Vec<Term>, Regression) =
        if has_rods { balances.next() } else { balances.min_by(|a, b| a.0.total_cmp(&b.0)) }?;
    let (mut quantity, mut rate) = (Sum { terms: vec![terms[0].clone()], coefficients: vec![0.5] }, Sum::default());
    let mut lost = faer::Col::<f64>::zeros(losses.nrows());
    let mut halved = fit.clone();
    halved.coefficients.iter_mut().for_each(|coefficient| *coefficient *= 0.5);
    for (index, value) in halved.rounded(0.25 * fit.residual * (9.0 / rows).max(0.01)) {
        let (sum, term, value) = match index.checked_sub(terms.len()) {
            None => (&mut quantity, &terms[index], -value),
            Some(power) => {
                lost -= losses.col(power) * value;
                (&mut rate, &powers[power], value)
            }
        };
        sum.terms.push(term.clone());
        sum.coefficients.push(value);
    }
    let drains = lost.iter().filter(|&&lost| lost > 0.0).count() as f64 > 0.9 * rows;
    let pushes =
        rate.terms.iter().zip(&rate.coefficients).any(|(term, &value)| value > 0.0 && term.states().count() == 1);
    (drains && !pushes).then_some(Decay { quantity, rate: Some(rate) })
}
