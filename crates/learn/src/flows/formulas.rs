//! Flows as formulas: by sparse regression of the states' changes on integrated terms, and from the laws.

use faer::{ColRef, MatRef};

use super::draft::{Draft, Machine};
use crate::symbolic::{Basis, Library, Regression, Sum, Term, Windows, compress};
use crate::{Evidence, Kind, Laws, Pace};

const WINDOWS: usize = 2000;
const WINDOWS_PER_TERM: usize = 4;
/// A rate with more terms than this is no longer a formula that anyone reads.
const MOST_TERMS: usize = 14;
/// Beyond this many terms, a family is searched by adding terms alone, and not also by dropping them.
const MOST_ELIMINATED: usize = 260;
/// What quadrature leaves of a rate, in the square.
const FLOOR: f64 = 1e-13;
const MOST_POSITIONS: usize = 12;

/// The best formula so far for one rate.
#[derive(Clone)]
struct Rate {
    score: f64,
    sum: Sum,
    /// The share of the squared changes that it leaves, and that noise would.
    left: f64,
    noise: f64,
}

/// A term must take this share off the residual. Without noise the residual is smooth, and any term takes a little.
fn worth(evidence: &Evidence<'_>, windows: usize) -> f64 {
    (60.0 / windows as f64).clamp(if evidence.is_noisy() { 0.02 } else { 0.5 }, 1.0)
}

fn sparsest(columns: MatRef<'_, f64>, target: ColRef<'_, f64>, whole: Option<&Basis>, worth: f64) -> (f64, Regression) {
    let size = target.squared_norm_l2();
    let pruned = |basis: &Basis| {
        let mut fit = basis.regress(target);
        fit.prune(|fit, cost| cost <= worth * fit.residual + FLOOR * size || fit.terms.len() > MOST_TERMS);
        ((fit.residual / size).max(FLOOR).ln() + worth.ln_1p() * fit.terms.len() as f64, fit)
    };
    let greedy = pruned(&Basis::greedy(columns, target, (2 * MOST_TERMS).min(columns.ncols())));
    whole.map(pruned).filter(|(score, _)| *score <= greedy.0 + 1e-3).unwrap_or(greedy)
}

fn regress(
    evidence: &Evidence<'_>,
    windows: &Windows,
    families: Vec<Vec<Term>>,
    states: &[usize],
    pace: Pace<'_>,
) -> Vec<Rate> {
    let changes = windows.changes(&states.iter().copied().map(Term::state).collect::<Vec<_>>());
    let worth = worth(evidence, windows.count());
    let nothing = |(changes, &state): (ColRef<'_, f64>, &usize)| {
        let size = changes.squared_norm_l2();
        // A state that only rounding moves has a rate of zero.
        let rounding = (1e-14 * evidence.ranges[state][0].abs().max(evidence.ranges[state][1].abs())).powi(2);
        let noise = windows.noise_gain() * (evidence.noise.deviation[state].powi(2) + rounding) / size;
        Rate { score: 0.0, sum: Sum::default(), left: 1.0, noise: noise.min(1.0) }
    };
    let mut rates: Vec<Rate> = changes.col_iter().zip(states).map(nothing).collect();
    let count = families.len() as f64;
    for (index, terms) in families.into_iter().enumerate() {
        let is_open = |rate: &Rate| rate.left > FLOOR + rate.noise;
        if !rates.iter().any(is_open) || !pace.carry_on(index as f64 / count) && index > 0 {
            break;
        }
        if terms.len() * WINDOWS_PER_TERM > windows.count() && (index > 0 || terms.len() >= windows.count()) {
            continue;
        }
        let all = compress(faer::concat![[windows.integrals(&terms), changes]].as_ref());
        let (columns, targets) = all.split_at_col(terms.len());
        let whole = (terms.len() <= MOST_ELIMINATED).then(|| Basis::of(columns, 0..terms.len()));
        for (rate, target) in rates.iter_mut().zip(targets.col_iter()).filter(|(rate, _)| is_open(rate)) {
            let (score, fit) = sparsest(columns, target, whole.as_ref(), worth);
            // A later family has to do better by what a term costs.
            if score + worth.ln_1p() * f64::from(index > 0) < rate.score {
                let (left, allowance) =
                    (fit.residual / target.squared_norm_l2(), 9.0 * fit.residual / windows.count() as f64);
                let allowance =
                    if left < 1e-8 { fit.residual.max(1e-26 * target.squared_norm_l2()) } else { allowance };
                let (indices, coefficients): (Vec<usize>, Vec<f64>) = fit.rounded(allowance).into_iter().unzip();
                let sum = Sum { terms: indices.into_iter().map(|index| terms[index].clone()).collect(), coefficients };
                *rate = Rate { score, sum, left, noise: rate.noise };
            }
        }
    }
    rates
}

fn windows(evidence: &Evidence<'_>) -> Windows {
    evidence.windows(if evidence.is_noisy() { 1.5 } else { 0.0 }, WINDOWS.max(20 * evidence.runs.width()))
}

fn share_left(rate: &Rate) -> f64 {
    (rate.left - rate.noise).max(0.0).sqrt()
}

/// The flow in which each position's rate is its velocity, and nothing else is known.
pub fn kinematics(evidence: &Evidence<'_>) -> Draft {
    let states = evidence.runs.width() - 2 * evidence.design.inputs;
    let mut draft = Draft { rates: vec![None; states], left: vec![0.0; states], ..Default::default() };
    evidence.design.moving().into_iter().for_each(|state| draft.left[state] = 1.0);
    for pair in &evidence.pairs {
        (draft.rates[pair.position], draft.left[pair.position]) = (Some(Sum::of(Term::state(pair.velocity))), 0.0);
    }
    draft
}

/// A formula for each state's rate.
pub fn by_regression(evidence: &Evidence<'_>, pace: Pace<'_>) -> Draft {
    let (mut draft, moving) = (kinematics(evidence), evidence.design.moving());
    let states: Vec<usize> = moving.iter().copied().filter(|&state| draft.rates[state].is_none()).collect();
    let inputs = (draft.rates.len()..evidence.runs.width()).step_by(2);
    let families = Library::new(evidence, moving.into_iter().chain(inputs).collect()).for_flows();
    for (&state, rate) in states.iter().zip(regress(evidence, &windows(evidence), families, &states, pace)) {
        (draft.left[state], draft.rates[state]) = (share_left(&rate), Some(rate.sum));
    }
    draft
}

/// One formula for each field of the grid.
pub fn by_stencil(evidence: &Evidence<'_>, pace: Pace<'_>) -> Option<Draft> {
    let grid = evidence.design.grid?;
    let states: Vec<usize> = (0..grid.fields).map(|field| grid.state(field, 0)).collect();
    let rates = regress(evidence, &windows(evidence).around(&grid), Library::for_grid_flows(&grid), &states, pace);
    let left = (0..evidence.runs.width()).map(|state| share_left(&rates[grid.place(state).0])).collect();
    Some(Draft { rates: rates.into_iter().map(|rate| Some(rate.sum)).collect(), on_grid: true, machine: None, left })
}

/// Lagrange's equations, for each law or decaying quantity that could be the energy.
pub fn by_mechanics(evidence: &Evidence<'_>, laws: &Laws, pace: Pace<'_>) -> Vec<Draft> {
    let (pairs, mut draft) = (evidence.couplings.clone(), kinematics(evidence));
    if 2 * pairs.len() != evidence.design.moving().len() || pairs.len() > MOST_POSITIONS || evidence.design.inputs > 0 {
        return Vec::new();
    }
    for pair in pairs.iter().filter(|pair| !evidence.pairs.contains(pair)) {
        let rate =
            regress(evidence, &windows(evidence), vec![vec![Term::state(pair.velocity)]], &[pair.position], pace);
        (draft.rates[pair.position], draft.left[pair.position]) = (Some(rate[0].sum.clone()), share_left(&rate[0]));
    }
    pairs.iter().for_each(|pair| draft.left[pair.velocity] = 0.2);
    let sums =
        || laws.found.iter().filter(|law| !law.is_still).filter_map(|law| Some((law.kind, &law.formula.as_ref()?.sum)));
    let holds_positions = |sum: &&Sum| sum.states().all(|state| pairs.iter().any(|pair| pair.position == state));
    let constraints: Vec<String> =
        sums().map(|(_, sum)| sum).filter(holds_positions).map(|sum| sum.text(&evidence.design.symbols)).collect();
    let conserved = sums().filter(|&(kind, _)| kind != Kind::Constraint).map(|(_, sum)| (sum.clone(), Sum::default()));
    let drained = laws.decaying.iter().map(|decay| {
        // By Euler's theorem, a power of some degree in the velocities is that many times Rayleigh's function.
        let mut friction = decay.rate.clone().unwrap_or_default();
        let parts = friction.coefficients.iter_mut().zip(&friction.terms);
        parts.for_each(|(coefficient, term)| *coefficient /= if term.pattern.ends_with("^3") { -3.0 } else { -2.0 });
        (decay.quantity.clone(), friction)
    });
    let energies = conserved.chain(drained).filter(|(energy, _)| evidence.is_kinetic(&energy.terms[0]));
    let machine =
        |(energy, friction)| Machine { pairs: pairs.clone(), energy, constraints: constraints.clone(), friction };
    energies.take(3).map(|parts| Draft { machine: Some(machine(parts)), ..draft.clone() }).collect()
}
