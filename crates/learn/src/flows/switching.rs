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
const GROWTHS: usize = 10;
const MOST_UNPRUNED: usize = 6;
const MOST_DRAFTS: usize = 8;
/// The modes must fit this share of the windows. The others lie across a switch.
const LEAST_COVER: f64 = 0.5;
/// A guard may put this share of the windows on the wrong side.
const MOST_WRONG: f64 = 0.04;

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

    /// The first mode has taken all that it could reach. Here each window goes to the mode that fits it best.
    fn settled(&self, modes: &[Vec<f64>]) -> Vec<Vec<f64>> {
        let refit = |modes: Vec<Vec<f64>>, _| {
            let is_best = |own: &[f64], k: usize| own[k] < 1.0 && modes.iter().all(|other| own[k] <= other[k]);
            let members = |own: &Vec<f64>| (0..own.len()).filter(|&k| is_best(own, k)).collect::<Vec<usize>>();
            modes.iter().map(|own| self.misses(&members(own))).collect()
        };
        (0..2 * GROWTHS).fold(modes.to_vec(), refit)
    }

    /// For each mode, the largest first, each window's miss.
    fn modes(&self, random: &mut Random) -> Vec<Vec<f64>> {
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
                for _ in 0..GROWTHS {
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
        modes
    }
}

/// The windows of each mode that no other mode fits, if the modes cover enough of them.
fn members(modes: &[Vec<f64>], terms: usize) -> Option<Vec<Vec<usize>>> {
    let (count, fits) = (modes[0].len(), |mode: usize, window: usize| modes[mode][window] < 1.0);
    let only = |mode| (0..count).filter(|&k| (0..modes.len()).all(|other| fits(other, k) == (other == mode))).collect();
    let members: Vec<Vec<usize>> = (0..modes.len()).map(only).collect();
    let covers = members.iter().map(Vec::len).sum::<usize>() as f64 > LEAST_COVER * count as f64;
    (covers && members.iter().all(|own| own.len() > 3 * terms)).then_some(members)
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
        (wrong < MOST_WRONG).then(|| (wrong + 0.008 * choice.len() as f64, set, choice.clone(), weights))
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

/// Flows with the fewest modes first. Further modes may be mere patches, where windows lie across a switch.
pub fn by_switching(evidence: &Evidence<'_>, random: &mut Random, pace: Pace<'_>) -> Vec<Draft> {
    let (plain, moving, scaling) = (kinematics(evidence), evidence.design.moving(), &evidence.design.scaling);
    if moving.len() > MOST_STATES || evidence.design.inputs > 0 {
        return Vec::new();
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
        let mixture = Mixture { integrals: windows.integrals(&terms), changes: &changes, places: &places };
        let modes = mixture.modes(random);
        (2..=modes.len())
            .filter_map(|count| Some((members(&mixture.settled(&modes[..count]), terms.len())?, terms.clone())))
            .collect::<Vec<_>>()
    };
    let families = library.for_modes().into_iter().take_while(|_| pace.carry_on(1.0));
    let mut mixtures: Vec<(Vec<Vec<usize>>, Vec<Term>)> = families.flat_map(fits).collect();
    mixtures.sort_by_key(|(modes, terms)| (modes.len(), terms.len()));
    let draft = |own: Vec<usize>, family: &[Term]| {
        let (mut draft, windows) = (plain.clone(), windows.only(&own));
        // Under noise, a richer family would fit the windows that lie partly across a switch.
        let families = if evidence.is_noisy() { vec![family.to_vec()] } else { library.for_modes() };
        for (&state, rate) in states.iter().zip(regress(evidence, &windows, families, &states, pace)) {
            let (left, mut sum) = (rate.share_left().min(0.1), rate.sum);
            // Short noisy windows cannot tell which terms matter, so the others start small and the solver decides.
            let size = windows.changes(&[Term::state(state)]).norm_l2();
            for (term, integrals) in family.iter().zip(windows.integrals(family).col_iter()) {
                if evidence.is_noisy()
                    && family.len() <= MOST_UNPRUNED
                    && !sum.terms.contains(term)
                    && integrals.norm_l2() > 0.0
                {
                    sum.terms.push(term.clone());
                    sum.coefficients.push(1e-3 * size / integrals.norm_l2());
                }
            }
            (draft.left[state], draft.rates[state]) = (left, Some(sum));
        }
        (draft, own)
    };
    let terms = [vec![Term::new("1")], library.quadratic()].concat();
    let (values, affine) = (Table::values(&terms, width).at(&middles), 1 + library.linear().len());
    let regions = |(modes, family): (Vec<Vec<usize>>, Vec<Term>)| {
        tree(modes.into_iter().map(|own| draft(own, &family)).collect(), &terms, &values, affine)
    };
    mixtures.into_iter().filter_map(regions).take(MOST_DRAFTS).collect()
}
