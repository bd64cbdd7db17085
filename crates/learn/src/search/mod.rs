//! Searches for the formulas of a flow, and ranks them by their evidence.
//!
//! Each round linearises the path about the best flow so far, which makes the choice among all terms an ordinary
//! regression. The best subsets of that are fitted in full, constants and all, and their terms grow into new ones.
//! Windows are short at first, where a poor flow still follows the data, and end as whole runs.
//!
//! | Part | Does |
//! | --- | --- |
//! | `sample`, `weights` | The nodes and their windows; the noise |
//! | `forms`, `flow` | The terms and how they grow; a candidate |
//! | `tangent`, `screen`, `subsets` | The linearised path; the regression; its best subsets |
//! | `round`, `refit` | Proposes candidates; fits one |
//! | `findings` | Those that it ends with |

mod findings;
mod flow;
mod forms;
mod refit;
mod round;
mod sample;
mod screen;
mod subsets;
mod tangent;
#[cfg(test)]
mod tests;
mod weights;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use rayon::prelude::*;

use crate::estimate::{DECISIVE, STRONG};
use crate::statistics::dot;
use crate::symbolic::{Sum, Table, Tariff, Term};
use crate::{Evidence, Pace};
pub use findings::{Finalist, Findings};
pub use flow::Skeleton;
use flow::{Flow, Structure};
use forms::{Form, Grammar};
use refit::Fit;
use round::{MOST_PRUNED, Menu, cheapest};
use sample::{Mesh, Sample};
use weights::Weights;

/// The work grows with the cube of the moving states, so there may be this many.
pub const MOST_SEARCHED: usize = 8;
/// The first windows are as long as the states take to move by this many deviations, and have this many nodes at least.
const FIRST_REACH: f64 = 2.0;
const FEWEST_NODES: usize = 16;
/// From one length of windows to the next.
pub const GROWTH: usize = 4;
const MOST_ROUNDS: usize = 8;
/// The cheapest so many of the terms that a search begins with are screened.
const MOST_COLUMNS: usize = 2000;
/// In a round.
const MOST_REFITS: usize = 48;
/// The nodes' quadrature leaves this many times the data's resolution.
const FLOOR: f64 = 3.0;
/// Terms that fit the quadrature's error can lower the misses by this factor.
const NODES_ERROR: f64 = 100.0;
/// A fit is near the data if its squares are within this factor of the noise's, and far beyond this one.
const NEAR: f64 = 1.5;
const FAR: f64 = 10.0;
/// While it is far, a round must take the misses down to this share, or no formula is to be had.
const PROGRESS: f64 = 0.7;
const MOST_FINALISTS: usize = 6;

struct Search<'a> {
    skeleton: &'a Skeleton<'a>,
    sample: Sample,
    is_noisy: bool,
    /// Of the moving states: their deviations, and those that are amounts.
    scale: Vec<f64>,
    amounts: Vec<usize>,
    /// For each hole.
    grammars: Vec<Arc<Grammar>>,
    /// The terms that every round screens.
    first: Menu,
    floor: f64,
    /// A rate that moves no state to speak of.
    slight: f64,
    mesh: Arc<Mesh>,
    weights: Weights,
    /// The best fit of each structure on each mesh, with its score. The best comes first.
    fits: Vec<(f64, Fit)>,
    /// For the structures that were fitted on this mesh, how often.
    tried: HashMap<Structure, usize>,
}

/// `seed` has a sum for each hole, from some other proposer.
pub fn search(evidence: &Evidence<'_>, skeleton: &Skeleton<'_>, seed: &[Sum], pace: Pace<'_>) -> Findings {
    let mut search = Search::new(evidence, skeleton, seed);
    let mut seeds = vec![search.flow_of(seed)];
    let (mut length, longest) = (search.first_length(), search.sample.longest());
    loop {
        let is_first = search.fits.is_empty();
        search.try_all(
            std::mem::take(&mut seeds).into_iter().map(|flow| (flow, f64::NEG_INFINITY)).collect(),
            &search.guide().1,
        );
        for round in 0..MOST_ROUNDS {
            let left = search.left();
            if !pace.carry_on(0.0) && !search.fits.is_empty() {
                break;
            }
            let is_better = search.round(search.guide()) && !(search.is_hopeless() && search.left() > PROGRESS * left);
            // The very first round had only a guess to linearise about.
            if !is_better && (round > 0 || !is_first || search.is_exact()) {
                break;
            }
        }
        let quadratic = (is_first && pace.carry_on(0.0)).then(|| search.quadratic()).flatten();
        if quadratic.is_some_and(|own| search.round((own.flow, own.path))) {
            search.round(search.guide());
        }
        let is_followed = search.front().iter().any(|own| Arc::ptr_eq(&own.1.mesh, &search.mesh));
        if length >= longest
            || search.is_exact()
            || search.is_hopeless() && search.mesh.windows.len() > GROWTH
            || !is_followed && !is_first
            || !pace.carry_on(0.0)
        {
            return search.findings();
        }
        seeds = search
            .front()
            .into_iter()
            .chain(search.fits.iter().take(MOST_FINALISTS))
            .map(|own| own.1.flow.clone())
            .collect();
        length *= GROWTH;
        (search.mesh, search.tried) = (Arc::new(search.sample.mesh(length)), HashMap::new());
    }
}

impl<'a> Search<'a> {
    fn new(evidence: &Evidence<'_>, skeleton: &'a Skeleton<'a>, seed: &[Sum]) -> Self {
        let sample = Sample::new(evidence);
        let scale: Vec<f64> = sample.moving.iter().map(|&state| evidence.design.scaling.scale[state]).collect();
        let is_paired =
            |state: usize| evidence.couplings.iter().any(|pair| [pair.position, pair.velocity].contains(&state));
        let amounts = (0..scale.len())
            .filter(|&k| evidence.is_amount(sample.moving[k]) && !is_paired(sample.moving[k]))
            .collect();
        let mut known = BTreeMap::new();
        let grammar = |states: &Vec<usize>| {
            known.entry(states.clone()).or_insert_with(|| Arc::new(Grammar::new(evidence, states.clone()))).clone()
        };
        let (grammars, mesh) = (skeleton.holes.iter().map(grammar).collect(), Arc::new(sample.mesh(usize::MAX)));
        let floor = FLOOR * evidence.resolution();
        let (weights, is_noisy) = (
            Weights::new(&sample, &mesh, &sample.nodes, sample.len() * scale.len() / 4, &scale, floor),
            evidence.is_noisy(),
        );
        let slight =
            1e-3 * scale.iter().fold(f64::MAX, |least, &own| own.min(least)) / (evidence.stride * evidence.split.step);
        let (first, fits, tried) = Default::default();
        let mut search = Search {
            skeleton,
            is_noisy,
            sample,
            scale,
            amounts,
            grammars,
            first,
            floor,
            slight,
            mesh,
            weights,
            fits,
            tried,
        };
        search.mesh = Arc::new(search.sample.mesh(search.first_length()));
        let mut first = Vec::new();
        for (states, grammar) in &known {
            let holes: Vec<usize> = (0..skeleton.holes.len()).filter(|&hole| skeleton.holes[hole] == *states).collect();
            first.extend(grammar.first().into_iter().map(|form| (form, holes.clone())));
        }
        search.first = cheapest(first, &search.tariff(), MOST_COLUMNS);
        let terms = seed.iter().enumerate().flat_map(|(hole, sum)| sum.terms.iter().map(move |term| (hole, term)));
        search.first.extend(terms.map(|(hole, term)| (Form::whole(term.clone()), vec![hole])));
        search
    }

    fn first_length(&self) -> usize {
        ((FIRST_REACH * self.sample.stride) as usize).max(FEWEST_NODES)
    }

    /// Of sums whose terms are among the first.
    fn flow_of(&self, sums: &[Sum]) -> Flow {
        let form =
            |term: &Term| self.first.iter().map(|own| &own.0).find(|form| form.term == *term).expect("it is offered");
        let terms = sums.iter().enumerate().flat_map(|(hole, sum)| {
            sum.terms.iter().zip(&sum.coefficients).map(move |(term, &value)| (hole, form(term), value))
        });
        Flow::new(self.skeleton.constants.clone(), terms.filter(|own| own.2 != 0.0))
    }

    fn tariff(&self) -> Tariff {
        let states = self.skeleton.holes.iter().map(Vec::len).max().unwrap_or(1);
        let noise = self.weights.noise_at(self.fits.first().map_or(0.0, |best| self.deviance(&best.1)));
        Tariff { states, cells: self.weights.cells, redundancy: self.weights.redundancy, noise }
    }

    fn starts(&self, mesh: &Mesh) -> usize {
        mesh.windows.len() * self.scale.len()
    }

    fn price(&self, fit: &Fit) -> f64 {
        let tariff = Tariff { noise: self.weights.noise_at(self.deviance(fit)), ..self.tariff() };
        fit.flow.price(&tariff) + tariff.numbers(fit.flow.count() + self.starts(&fit.mesh)) + STRONG * fit.leaks as f64
    }

    fn deviance(&self, fit: &Fit) -> f64 {
        self.weights.deviance(&self.sample, &fit.path)
    }

    /// What the best fit leaves, in deviations of the states.
    fn left(&self) -> f64 {
        self.fits.first().map_or(1.0, |best| self.weights.noise_at(self.deviance(&best.1)))
    }

    /// Whether that is far more than both the noise and the nodes' error.
    fn is_hopeless(&self) -> bool {
        self.left() > NODES_ERROR * self.floor && self.fits.first().is_none_or(|best| self.over_noise(&best.1) > FAR)
    }

    /// Whether the best fit leaves no more than the floor.
    fn is_exact(&self) -> bool {
        let misses = self.fits.first().map(|best| self.weights.misses(&self.sample, &best.1.path));
        misses.is_some_and(|misses| dot(&misses, &misses) < self.weights.floor_squares())
    }

    /// The best fit of each count of numbers, if it has more evidence than all that have fewer or leaves less than they.
    fn front(&self) -> Vec<&(f64, Fit)> {
        let mut best = BTreeMap::new();
        self.fits.iter().for_each(|own| _ = best.entry(own.1.flow.count()).or_insert(own));
        let mut least = f64::INFINITY;
        best.into_values()
            .filter(|own| Some(self.deviance(&own.1)).filter(|&now| now < least).inspect(|&now| least = now).is_some())
            .collect()
    }

    /// The flow and the path to linearise about. The smoothed data serve better than a path that misses by more than the noise.
    fn guide(&self) -> (Flow, Vec<f64>) {
        let Some((_, best)) = self.fits.first() else { return (self.flow_of(&[]), self.sample.nodes.clone()) };
        (best.flow.clone(), if self.over_noise(best) < NEAR { &best.path } else { &self.sample.nodes }.clone())
    }

    /// The ratio of a fit's squares to those of the noise.
    fn over_noise(&self, fit: &Fit) -> f64 {
        let misses = self.weights.misses(&self.sample, &fit.path);
        dot(&misses, &misses) / (self.weights.white * self.weights.cells + self.weights.floor_squares())
    }

    /// Fits those of some flows that are new, or that promise more than they gave. Each comes with its promise.
    fn try_all(&mut self, mut flows: Vec<(Flow, f64)>, path: &[f64]) {
        let here = |fit: &Fit| Arc::ptr_eq(&fit.mesh, &self.mesh);
        let scores: HashMap<_, _> =
            self.fits.iter().filter(|own| here(&own.1)).map(|own| (own.1.flow.structure(), own.0)).collect();
        let mut now = HashSet::new();
        flows.retain(|(flow, promise)| {
            if now.len() >= MOST_REFITS {
                return false;
            }
            let structure = flow.structure();
            let promises = scores.get(&structure).is_none_or(|score| promise + DECISIVE < *score);
            let tries = self.tried.entry(structure.clone()).or_default();
            let is_open = *tries < 2 && promises && now.insert(structure);
            *tries += usize::from(is_open);
            is_open
        });
        let new: Vec<Fit> =
            flows.into_par_iter().with_max_len(1).filter_map(|(flow, _)| self.refit(flow, path.to_vec())).collect();
        let mut fits: Vec<Fit> = self.fits.drain(..).map(|own| own.1).collect();
        let richest =
            |fits: &[Fit]| fits.iter().map(|fit| self.deviance(fit)).enumerate().min_by(|a, b| a.1.total_cmp(&b.1));
        let (before, known) = (richest(&fits), fits.len());
        fits.extend(new);
        // A fit that leaves a tenth less shows the noise anew.
        let gain = 0.1 * self.weights.cells / self.weights.redundancy;
        if let Some((index, _)) =
            richest(&fits).filter(|now| now.0 >= known && before.is_none_or(|before| now.1 + gain < before.1))
        {
            let Fit { flow, mesh, path, .. } = &fits[index];
            self.weights =
                Weights::new(&self.sample, mesh, path, flow.count() + self.starts(mesh), &self.scale, self.floor);
        }
        self.fits = fits
            .into_iter()
            .map(|fit| (self.deviance(&fit) + self.price(&fit), fit))
            .filter(|own| own.0.is_finite())
            .collect();
        self.fits.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut seen = HashSet::new();
        self.fits.retain(|own| seen.insert((own.1.flow.structure(), own.1.mesh.windows.len())));
    }

    /// The fit of all quadratic terms, unless the best is made of such. A fast state that follows the others looks as if
    /// it had no pull of its own, until a path is fitted that lets it have one.
    fn quadratic(&self) -> Option<Fit> {
        let is_quadratic = |form: &Form| form.degree().is_some_and(|degree| degree <= 2);
        let offered = self.first.iter().filter(|own| is_quadratic(&own.0));
        let terms: Vec<Term> = offered.clone().map(|own| own.0.term.clone()).collect();
        let count = offered.clone().map(|own| own.1.len()).sum::<usize>();
        let has_room = count <= MOST_PRUNED && 4 * (count + self.starts(&self.mesh)) < self.weights.cells as usize;
        if !self.is_noisy || !has_room || self.fits.first()?.1.flow.forms.iter().all(is_quadratic) {
            return None;
        }
        let values = Table::values(&terms, self.sample.width).at(&self.sample.nodes);
        let slight = offered.zip(values.col_iter()).flat_map(|((form, holes), values)| {
            holes.iter().map(move |&hole| (hole, form, self.slight / values.norm_max()))
        });
        self.refit(Flow::new(self.skeleton.constants.clone(), slight), self.sample.nodes.clone())
    }

    /// About a flow and a path. Says whether it has found a better flow.
    fn round(&mut self, (flow, path): (Flow, Vec<f64>)) -> bool {
        let before = self.fits.first().map(|best| best.1.flow.structure());
        self.try_all(self.propose(&flow, &path).unwrap_or_default(), &path);
        let tied = self.fits.iter().take(MOST_FINALISTS).flat_map(|own| own.1.flow.tied());
        self.try_all(tied.map(|flow| (flow, f64::INFINITY)).collect(), &self.guide().1);
        self.fits.first().map(|best| best.1.flow.structure()) != before
    }
}
