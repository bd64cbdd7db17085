//! Flows as formulas: by sparse regression of the states' changes on integrated terms, and from the laws.

use faer::ColRef;

use super::draft::{Draft, Machine};
use super::forcing;
use crate::statistics::{median, quantile};
use crate::symbolic::{Basis, FLOOR, Library, Sum, Term, Windows, compress, sparsest};
use crate::{Evidence, Kind, Laws, Pace};

const WINDOWS: usize = 2000;
const WINDOWS_PER_TERM: usize = 4;
/// Beyond this many terms, a family is searched by adding terms alone, and not also by dropping them.
const MOST_ELIMINATED: usize = 260;
/// The most rates in which a force that depends on time is looked for.
const MOST_FORCED: usize = 4;
const MOST_POSITIONS: usize = 12;
/// A coordinate with under this share of the fastest one's speed meets no drag to speak of.
const SLOW: f64 = 0.05;

/// The best formula so far for one rate.
#[derive(Clone)]
pub struct Rate {
    score: f64,
    pub sum: Sum,
    /// The share of the squared changes that it leaves, and that noise would.
    left: f64,
    noise: f64,
}

/// A term must take this share off the residual. Without noise the residual is smooth, and any term takes a little.
fn worth(evidence: &Evidence<'_>, windows: usize) -> f64 {
    (60.0 / windows as f64).clamp(if evidence.is_noisy() { 0.02 } else { 0.5 }, 1.0)
}

pub fn regress(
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

impl Rate {
    pub fn share_left(&self) -> f64 {
        (self.left - self.noise).max(0.0).sqrt()
    }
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

/// Leaves out the windows that hold a break too slight to have been seen.
/// A window is left out if the terms miss it by `factor` times the median, and it is not among the best `share`.
fn without_outliers(windows: &Windows, terms: &[Term], states: &[usize], [factor, share]: [f64; 2]) -> Windows {
    if terms.is_empty() || terms.len() * WINDOWS_PER_TERM > windows.count() {
        return windows.clone();
    }
    let (basis, mut is_usual) =
        (Basis::of(windows.integrals(terms).as_ref(), 0..terms.len()), vec![true; windows.count()]);
    for changes in windows.changes(&states.iter().copied().map(Term::state).collect::<Vec<_>>()).col_iter() {
        let misses: Vec<f64> = basis.split(changes).1.iter().map(|miss| miss.abs()).collect();
        let limit = (factor * median(misses.clone())).max(quantile(misses.clone(), share));
        is_usual.iter_mut().zip(misses).for_each(|(is_usual, miss)| *is_usual &= miss <= limit);
    }
    windows.only(&(0..windows.count()).filter(|&window| is_usual[window]).collect::<Vec<_>>())
}

/// A formula for each state's rate.
pub fn by_regression(evidence: &Evidence<'_>, pace: Pace<'_>) -> Draft {
    let (mut draft, moving) = (kinematics(evidence), evidence.design.moving());
    let states: Vec<usize> = moving.iter().copied().filter(|&state| draft.rates[state].is_none()).collect();
    let inputs = (draft.rates.len()..evidence.runs.width()).step_by(2);
    let (library, windows) = (Library::new(evidence, moving.into_iter().chain(inputs).collect()), windows(evidence));
    let windows = if evidence.is_cut {
        without_outliers(&windows, &library.for_modes().concat(), &states, [8.0, 0.98])
    } else {
        windows
    };
    let mut rates = regress(evidence, &windows, library.for_flows(), &states, pace);
    let is_open = |rate: &Rate| rate.share_left() > 1e-3_f64.max(2.0 * evidence.noise_level());
    for (&state, rate) in states.iter().zip(&mut rates).filter(|(_, rate)| is_open(rate)).take(MOST_FORCED) {
        let (terms, changes) = (library.for_modes().concat(), windows.changes(&[Term::state(state)]));
        if terms.len() * WINDOWS_PER_TERM <= windows.count().min(1000)
            && let Some(waves) = forcing::waves(
                evidence,
                &windows,
                &Basis::of(windows.integrals(&terms).as_ref(), 0..terms.len()),
                changes.col(0),
            )
        {
            let families = library.for_flows().into_iter().map(|terms| [&terms[..], &waves].concat()).collect();
            let forced = regress(evidence, &windows, families, &[state], pace).remove(0);
            *rate = if forced.score < rate.score { forced } else { rate.clone() };
        }
    }
    for (&state, rate) in states.iter().zip(rates) {
        (draft.left[state], draft.rates[state]) = (rate.share_left(), Some(rate.sum));
    }
    draft
}

/// Weight and drag on each position that was tracked. A short track has too few windows to choose among many terms,
/// and often begins with the body still in someone's hand.
pub fn by_flight(evidence: &Evidence<'_>, pace: Pace<'_>) -> Draft {
    let (mut draft, all) = (kinematics(evidence), evidence.windows(0.0, WINDOWS));
    let scale = &evidence.design.scaling.scale;
    let fastest = evidence.estimated.iter().map(|&state| scale[state]).fold(0.0, f64::max);
    for &state in &evidence.estimated {
        let speed = Term::state(state);
        let mut terms = vec![Term::new("1"), Term::new(format!("{0} * abs({0})", speed.pattern))];
        terms.truncate(if scale[state] < SLOW * fastest { 1 } else { 2 });
        let windows = (0..3).fold(all.clone(), |windows, _| without_outliers(&windows, &terms, &[state], [3.0, 0.9]));
        let rate = regress(evidence, &windows, vec![terms], &[state], pace).remove(0);
        (draft.left[state], draft.rates[state]) = (rate.share_left(), Some(rate.sum));
    }
    draft
}

/// One formula for each field of the grid.
pub fn by_stencil(evidence: &Evidence<'_>, pace: Pace<'_>) -> Option<Draft> {
    let grid = evidence.design.grid?;
    let states: Vec<usize> = (0..grid.fields).map(|field| grid.state(field, 0)).collect();
    let rates = regress(evidence, &windows(evidence).around(&grid), Library::for_grid_flows(&grid), &states, pace);
    let left = (0..evidence.runs.width()).map(|state| rates[grid.place(state).0].share_left()).collect();
    Some(Draft {
        rates: rates.into_iter().map(|rate| Some(rate.sum)).collect(),
        on_grid: true,
        left,
        ..Default::default()
    })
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
        (draft.rates[pair.position], draft.left[pair.position]) = (Some(rate[0].sum.clone()), rate[0].share_left());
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
        // A point on a rod moves little along one axis, where the same drag on it would go unseen.
        if let Some(&drag) = friction.coefficients.first().filter(|_| laws.has_rods(evidence)) {
            for square in pairs.iter().map(|pair| Term::state(pair.velocity).times(&Term::state(pair.velocity))) {
                if friction.terms.len() < pairs.len()
                    && evidence.is_kinetic(&friction.terms[0])
                    && !friction.terms.contains(&square)
                {
                    friction.terms.push(square);
                    friction.coefficients.push(drag);
                }
            }
        }
        (decay.quantity.clone(), friction)
    });
    let energies = conserved.chain(drained).filter(|(energy, _)| evidence.is_kinetic(&energy.terms[0]));
    let machine =
        |(energy, friction)| Machine { pairs: pairs.clone(), energy, constraints: constraints.clone(), friction };
    energies.take(3).map(|parts| Draft { machine: Some(machine(parts)), ..draft.clone() }).collect()
}
