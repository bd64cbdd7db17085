//! What a search ends with.

use std::collections::{BTreeMap, HashSet};

use super::refit::Fit;
use super::{MOST_FINALISTS, NEAR, NODES_ERROR, Search};
use crate::estimate::{DECISIVE, NoiseModel, STRONG};
use crate::flows::{FEWEST_CELLS, GOOD_ENOUGH};
use crate::symbolic::Sum;

/// A flow that the search thinks well of.
pub struct Finalist {
    /// What fills each hole.
    pub sums: Vec<Sum>,
    /// −2 times the logarithm of its evidence, less that of the best.
    pub behind: f64,
    /// The part of its price that is neither numbers nor terms.
    pub penalty: f64,
}

#[derive(Default)]
pub struct Findings {
    /// The best first or, without noise, the shortest.
    pub finalists: Vec<Finalist>,
    /// Of each moving state that is measured.
    pub noise: Vec<Option<NoiseModel>>,
    /// The best fit's constants of the known part.
    pub constants: Vec<f64>,
    /// Whether it leaves little but noise, and whether it leaves a network something to find.
    pub is_near: bool,
    pub leaves_more: bool,
    /// The best fit's whole state, at the rows where it has one.
    pub path: BTreeMap<usize, Vec<f64>>,
}

impl Findings {
    /// There must be one.
    pub fn best(&self) -> &Finalist {
        self.finalists.iter().min_by(|a, b| a.behind.total_cmp(&b.behind)).expect("there is a finalist")
    }
}

impl Search<'_> {
    pub(super) fn findings(&self) -> Findings {
        let (tariff, mut seen) = (self.tariff(), HashSet::new());
        let Some((least, best)) = self.fits.first() else { return Findings::default() };
        let near = self.fits.iter().filter(|own| own.0 < least + DECISIVE && seen.insert(own.1.flow.structure()));
        let mut all: Vec<_> = near.take(if self.is_hopeless() { 1 } else { MOST_FINALISTS }).collect();
        // Where the nodes' own error is what is left, it may have hidden a right flow, or have drawn terms to it.
        if !self.is_noisy && !self.is_hopeless() {
            let noise = |fit: &Fit| self.weights.noise_at(self.deviance(fit));
            let others = self
                .front()
                .into_iter()
                .filter(|own| own.1.flow.count() < best.flow.count() && noise(&own.1) < NODES_ERROR * noise(best));
            all.extend(others.filter(|own| seen.insert(own.1.flow.structure())));
        }
        if !self.is_noisy {
            all.sort_by_key(|own| own.1.flow.count());
        }
        let finalist = |(score, fit): &(f64, Fit)| Finalist {
            sums: (0..self.grammars.len()).map(|hole| fit.flow.sum(hole, &tariff)).collect(),
            behind: score - least,
            penalty: STRONG * fit.leaks as f64,
        };
        let width = self.sample.width;
        let is_rough = self.left() > GOOD_ENOUGH && self.weights.cells >= FEWEST_CELLS as f64;
        let is_near = self.over_noise(best) < NEAR;
        let path = self.sample.rows.iter().map(|&(row, node)| (row, best.path[node * width..][..width - 1].to_vec()));
        Findings {
            finalists: all.into_iter().map(finalist).collect(),
            noise: self.weights.noise.clone(),
            constants: best.flow.constants.clone(),
            is_near,
            leaves_more: is_rough && !is_near,
            path: path.collect(),
        }
    }
}
