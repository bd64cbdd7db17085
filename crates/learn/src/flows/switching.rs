//! A flow that is a different formula in each of several regions.
//!
//! A mode is a formula that fits the windows around some state exactly, or to the noise, and then many others. The
//! regions are a tree of guards that tell the modes' windows apart.

use faer::linalg::solvers::Solve;
use faer::{Col, Mat};
use rand::RngExt;

use super::draft::{Draft, Switch};
use super::formulas::{kinematics, regress};
use crate::symbolic::{Basis, Library, Sum, Table, Term, Windows};
use crate::{Evidence, Pace, Random};

const WINDOWS: usize = 4000;
const MOST_STATES: usize = 10;
const MOST_MODES: usize = 6;
const SEEDS: usize = 16;
/// The modes must fit this share of the windows. The others lie across a switch.
const LEAST_COVER: f64 = 0.5;
/// A guard may put this share of the windows on the wrong side.
const MOST_WRONG: f64 = 0.02;

struct Mixture<'a> {
    integrals: Mat<f64>,
    /// In units of what noise, or else quadrature, may leave.
    changes: &'a Mat<f64>,
    places: &'a [Vec<f64>],
}

impl Mixture<'_> {
    /// Each window's mean squared miss under the formula that fits some of them.
    fn misses(&self, fitted: &[usize]) -> Vec<f64> {
        let part = |all: &Mat<f64>| Mat::from_fn(fitted.len(), all.ncols(), |row, col| all[(fitted[row], col)]);
        let (basis, targets) =
            (Basis::of(part(&self.integrals).as_ref(), 0..self.integrals.ncols()), part(self.changes));
        let mut coefficients = Mat::zeros(self.integrals.ncols(), targets.ncols());
        for (state, target) in targets.col_iter().enumerate() {
            basis
                .terms()
                .iter()
                .zip(basis.split(target).0.iter())
                .for_each(|(&term, &c)| coefficients[(term, state)] = c);
        }
        let misses = self.changes - &self.integrals * coefficients;
        misses.row_iter().map(|row| row.squared_norm_l2() / row.ncols() as f64).collect()
    }

    /// The windows of each mode that no other mode fits.
    fn modes(&self, random: &mut Random) -> Vec<Vec<usize>> {
        let (count, terms) = (self.places.len(), self.integrals.ncols());
        let (mut open, mut modes) = ((0..count).collect::<Vec<usize>>(), Vec::<Vec<f64>>::new());
        let fewest = (5 * terms).max(count / 30);
        while modes.len() < MOST_MODES && open.len() >= fewest {
            let grow = |_| {
                let seed = &self.places[open[random.random_range(0..open.len())]];
                let distance = |k: usize| self.places[k].iter().zip(seed).map(|(a, b)| (a - b).powi(2)).sum::<f64>();
                let mut own = open.clone();
                own.sort_by_cached_key(|&k| distance(k).to_bits());
                own.truncate((4 * terms).max(count / 50));
                let mut misses = Vec::new();
                for _ in 0..5 {
                    misses = self.misses(&own);
                    own = open.iter().copied().filter(|&k| misses[k] < 1.0).collect();
                    if own.len() < 2 * terms {
                        break;
                    }
                }
                (own.len(), misses)
            };
            let Some((_, misses)) = (0..SEEDS).map(grow).max_by_key(|mode| mode.0).filter(|mode| mode.0 >= fewest)
            else {
                break;
            };
            open.retain(|&k| misses[k] >= 1.0);
            modes.push(misses);
        }
        let only = |mode: usize| {
            (0..count).filter(|&k| (0..modes.len()).all(|other| (modes[other][k] < 1.0) == (other == mode))).collect()
        };
        (0..modes.len()).map(only).collect()
    }
}

/// The logistic regression of sides on some columns, and the share that it gets wrong.
fn separate(values: &Mat<f64>, sides: &[f64], terms: &[usize]) -> (Vec<f64>, f64) {
    let sizes: Vec<f64> =
        terms.iter().map(|&k| values.col(k).norm_l2() / (sides.len() as f64).sqrt() + f64::MIN_POSITIVE).collect();
    let columns = Mat::from_fn(sides.len(), terms.len(), |row, k| values[(row, terms[k])] / sizes[k]);
    let mut weights = Col::<f64>::zeros(terms.len());
    for _ in 0..20 {
        let wrong: Vec<f64> =
            (&columns * &weights).iter().zip(sides).map(|(odds, side)| 1.0 / (1.0 + (side * odds).exp())).collect();
        let weighted =
            Mat::from_fn(sides.len(), terms.len(), |row, k| columns[(row, k)] * wrong[row] * (1.0 - wrong[row]));
        let curvature = weighted.transpose() * &columns + Mat::<f64>::identity(terms.len(), terms.len()) * 1e-3;
        let pull = columns.transpose() * Col::from_fn(sides.len(), |row| sides[row] * wrong[row]) - &weights * 1e-3;
        weights += curvature.partial_piv_lu().solve(pull);
    }
    let right = (&columns * &weights).iter().zip(sides).filter(|(odds, side)| *odds * *side > 0.0).count();
    (weights.iter().zip(sizes).map(|(weight, size)| weight / size).collect(), 1.0 - right as f64 / sides.len() as f64)
}

/// Splits the modes into two sets by the simplest guard that tells them apart, and then each set.
fn tree(mut modes: Vec<(Draft, Vec<usize>)>, terms: &[Term], values: &Mat<f64>, affine: usize) -> Option<Draft> {
    if modes.len() == 1 {
        return modes.pop().map(|(draft, _)| draft);
    }
    let rows: Vec<(usize, usize)> =
        modes.iter().enumerate().flat_map(|(mode, (_, own))| own.iter().map(move |&k| (mode, k))).collect();
    let own = Mat::from_fn(rows.len(), terms.len(), |row, term| values[(rows[row].1, term)]);
    let singles = (1..affine).map(|term| vec![term, 0]);
    let choices: Vec<Vec<usize>> =
        singles.chain([affine, terms.len()].map(|count| (1..count).chain([0]).collect())).collect();
    let attempt = |(set, choice): (usize, &Vec<usize>)| {
        let sides: Vec<f64> = rows.iter().map(|&(mode, _)| if set >> mode & 1 == 1 { 1.0 } else { -1.0 }).collect();
        let (weights, wrong) = separate(&own, &sides, choice);
        (wrong < MOST_WRONG).then(|| (wrong + 0.002 * choice.len() as f64, set, choice.clone(), weights))
    };
    let attempts = (1..1 << (modes.len() - 1)).flat_map(|set| choices.iter().map(move |choice| (set, choice)));
    let (_, set, choice, weights) = attempts.filter_map(attempt).min_by(|a, b| a.0.total_cmp(&b.0))?;
    // The guard is scaled by its largest term, which comes first.
    let share = |k: usize| weights[k].abs() * own.col(choice[k]).norm_l2();
    let first = (0..choice.len() - 1).max_by(|&a, &b| share(a).total_cmp(&share(b)))?;
    let order = [first].into_iter().chain((0..choice.len()).filter(|&k| k != first));
    let (guard_terms, coefficients) = order.map(|k| (terms[choice[k]].clone(), weights[k] / weights[first])).unzip();
    let (above, below): (Vec<_>, Vec<_>) =
        modes.into_iter().enumerate().partition(|(mode, _)| (set >> mode & 1 == 1) == (weights[first] > 0.0));
    let [above, below] =
        [above, below].map(|side| tree(side.into_iter().map(|(_, mode)| mode).collect(), terms, values, affine));
    let (above, below) = (above?, below?);
    let left = above.left.iter().zip(&below.left).map(|(a, b)| a.max(*b)).collect();
    let switch = Switch { guard: Sum { terms: guard_terms, coefficients }, above, below };
    Some(Draft { switch: Some(Box::new(switch)), left, ..Default::default() })
}

pub fn by_switching(evidence: &Evidence<'_>, random: &mut Random, pace: Pace<'_>) -> Option<Draft> {
    let (plain, moving, scaling) = (kinematics(evidence), evidence.design.moving(), &evidence.design.scaling);
    if moving.len() > MOST_STATES || evidence.design.inputs > 0 {
        return None;
    }
    let states: Vec<usize> = moving.iter().copied().filter(|&state| plain.rates[state].is_none()).collect();
    let length = if evidence.is_noisy() { ((0.35 * evidence.stride) as usize).clamp(8, 60) } else { 8 };
    let windows = Windows::new(evidence.runs, &evidence.inner(&evidence.split.training), length, WINDOWS);
    let mut changes = windows.changes(&states.iter().copied().map(Term::state).collect::<Vec<_>>());
    for (mut column, &state) in changes.col_iter_mut().zip(&states) {
        let noise = 4.0 * windows.noise_gain() * evidence.noise.deviation[state].powi(2);
        let allowed = (noise + 1e-7 * column.as_ref().squared_norm_l2()) / windows.count() as f64;
        column *= faer::Scale(allowed.max(f64::MIN_POSITIVE).sqrt().recip());
    }
    let (middles, width) = (windows.middles(), evidence.runs.width());
    let places: Vec<Vec<f64>> = middles.chunks(width).map(|row| scaling.standardise(row).collect()).collect();
    let library = Library::new(evidence, moving);
    let fits = |terms: Vec<Term>| {
        let modes = Mixture { integrals: windows.integrals(&terms), changes: &changes, places: &places }.modes(random);
        trace!(
            "modes {:?} of {} with {} terms",
            modes.iter().map(Vec::len).collect::<Vec<_>>(),
            windows.count(),
            terms.len()
        ); //TRACE
        let covers = modes.iter().map(Vec::len).sum::<usize>() as f64 > LEAST_COVER * windows.count() as f64;
        (modes.len() > 1 && covers && modes.iter().all(|mode| mode.len() > 3 * terms.len())).then_some(modes)
    };
    // A richer formula that needs fewer modes is the truth, where a poorer one covers it with patches.
    let families = library.for_modes().into_iter().take_while(|_| pace.carry_on(1.0));
    let modes = families.filter_map(fits).min_by_key(Vec::len)?;
    let draft = |own: Vec<usize>| {
        let (mut draft, rates) =
            (plain.clone(), regress(evidence, &windows.only(&own), library.for_modes(), &states, pace));
        states
            .iter()
            .zip(rates)
            .for_each(|(&state, rate)| (draft.left[state], draft.rates[state]) = (rate.share_left(), Some(rate.sum)));
        (draft, own)
    };
    let terms = [vec![Term::new("1")], library.quadratic()].concat();
    tree(
        modes.into_iter().map(draft).collect(),
        &terms,
        &Table::values(&terms, width).at(&middles),
        1 + library.linear().len(),
    )
}
