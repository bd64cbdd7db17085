//! One round of the search: the terms that are offered, and the flows that their regression proposes.

use std::collections::HashMap;
use std::sync::Arc;

use faer::Mat;
use rayon::prelude::*;

use super::Search;
use super::flow::Flow;
use super::forms::Form;
use super::subsets::{Beam, Offer, Scale, Subset};
use crate::estimate::DECISIVE;
use crate::symbolic::{Table, Tariff};

/// The cheapest so many of the terms that have grown are screened.
const MOST_GROWN: usize = 1500;
/// So many of the best subsets are proposed before all others.
const LEADING: usize = 8;
/// A formula has up to this many terms for each hole, and this many more.
const TERMS: [usize; 2] = [3, 3];
const TERMS_AT_A_TIME: usize = 128;

/// Forms, each with the holes that it is offered for.
pub type Menu = Vec<(Form, Vec<usize>)>;

/// A menu as the columns of a regression, with none twice.
#[derive(Default)]
struct Columns<'f> {
    /// The distinct forms, and the index of each by its pattern and its constants' bits.
    forms: Vec<&'f Form>,
    terms: HashMap<(&'f str, Vec<u64>), usize>,
    /// For each column its hole and its offer, and for each hole and term the column.
    holes: Vec<usize>,
    offers: Vec<Offer>,
    indices: HashMap<[usize; 2], usize>,
    kinds: HashMap<(usize, &'f str), usize>,
}

impl<'f> Columns<'f> {
    fn index(&mut self, hole: usize, form: &'f Form, tariff: &Tariff) -> usize {
        let key = (&form.term.pattern[..], form.term.constants.iter().map(|own| own.to_bits()).collect());
        let term = *self.terms.entry(key).or_insert(self.forms.len());
        self.forms.extend((term == self.forms.len()).then_some(form));
        let index = *self.indices.entry([hole, term]).or_insert(self.offers.len());
        if index == self.offers.len() {
            let (own, kinds) = (tariff.form(&form.term), self.kinds.len());
            let price = [own + tariff.number() * form.reaches.len() as f64, tariff.repeat(own)].map(|own| own + tariff.number());
            self.offers.push(Offer { kind: *self.kinds.entry((hole, &form.term.pattern)).or_insert(kinds), term, price });
            self.holes.push(hole);
        }
        index
    }

    fn form(&self, column: usize) -> &'f Form {
        self.forms[self.offers[column].term]
    }
}

/// As many of the cheapest forms as make `room` columns.
pub fn cheapest(mut menu: Menu, tariff: &Tariff, mut room: usize) -> Menu {
    menu.sort_by_cached_key(|(form, _)| (tariff.form(&form.term) + tariff.number() * form.reaches.len() as f64).to_bits());
    menu.into_iter().take_while(|own| room.checked_sub(own.1.len()).inspect(|&left| room = left).is_some()).collect()
}

impl Search<'_> {
    /// Flows that may do better than one, each with the score that it promises. The likeliest come first.
    pub(super) fn propose(&self, flow: &Flow, path: &[f64]) -> Option<Vec<(Flow, f64)>> {
        let (tariff, mut columns) = (self.tariff(), Columns::default());
        let leaders: Vec<&Flow> = self.fits.iter().take(3).chain(self.front()).map(|own| &own.1.flow).collect();
        let grown = flow.terms().flat_map(|(hole, form, _)| self.grammars[hole].grown(form).into_iter().map(move |own| (own, vec![hole])));
        let grown = cheapest(grown.collect(), &tariff, MOST_GROWN);
        let shrunk: Vec<Vec<Form>> = flow.terms().map(|(hole, form, _)| self.grammars[hole].shrunk(form)).collect();
        for (form, holes) in self.first.iter().chain(&grown) {
            holes.iter().for_each(|&hole| _ = columns.index(hole, form, &tariff));
        }
        for (own, form, _) in leaders.iter().flat_map(|flow| flow.terms()) {
            let holes = (0..self.grammars.len()).filter(|&hole| Arc::ptr_eq(&self.grammars[hole], &self.grammars[own]));
            holes.for_each(|hole| _ = columns.index(hole, form, &tariff));
        }
        let mut indices = |flow| Flow::terms(flow).map(|(hole, form, _)| columns.index(hole, form, &tariff)).collect::<Vec<_>>();
        let (seeds, own): (Vec<_>, _) = (leaders.iter().map(|flow| indices(flow)).collect(), indices(flow));
        // The regression holds the constants still, so it cannot tell that they would make up for a simpler term.
        let mut simpler = Vec::new();
        for (k, shrunk) in shrunk.iter().enumerate().filter(|_| flow.forms.iter().any(|form| !form.reaches.is_empty())) {
            let (others, hole) = ([&own[..k], &own[k + 1..]].concat(), columns.holes[own[k]]);
            simpler.extend(shrunk.iter().map(|form| [&others[..], &[columns.index(hole, form, &tariff)]].concat()));
            simpler.push(others);
        }

        let values = |forms: &[&Form]| Table::values(&forms.iter().map(|own| own.term.clone()).collect::<Vec<_>>(), self.sample.width).at(path);
        let values: Vec<Mat<f64>> = columns.forms.par_chunks(TERMS_AT_A_TIME).map(values).collect();
        let valued = |(&hole, Offer { term, .. }): (&usize, &Offer)| (hole, values[term / TERMS_AT_A_TIME].col_as_slice(term % TERMS_AT_A_TIME));
        let regression = self.screen(flow, path, &columns.holes.iter().zip(&columns.offers).map(valued).collect::<Vec<_>>())?;
        let (cells, starts) = (self.weights.cells, self.starts(&self.mesh) + flow.constants.len());
        let (scale, free) = (Scale { cells, independent: cells / self.weights.redundancy, plain: tariff.least() }, (cells - starts as f64).max(1.0));
        let mut beam = Beam::new(regression, &columns.offers, scale);
        beam.sow(seeds);
        let mut simpler = beam.sow(simpler);
        // The noise's own squares are uncertain by their root.
        let noise = self.weights.white * (free - 2.0 * free.sqrt()).max(0.0) + self.weights.floor_squares();
        let classes = beam.run((TERMS[0] * self.grammars.len() + TERMS[1]).min(free as usize / 2), noise);

        let score = |subset: &Subset| scale.score(subset.squares, subset.price);
        let mut best: Vec<&Subset> = classes.iter().flatten().collect();
        best.sort_by(|a, b| score(a).total_cmp(&score(b)));
        best.truncate(LEADING);
        simpler.sort_by(|a, b| score(a).total_cmp(&score(b)));
        // The constants were tried on a coarse grid, so a cheap subset that has some may yet do as well as any.
        let dearest = best.first()?.price + DECISIVE;
        let is_tunable = |own: &&Subset| own.price < dearest && own.columns.iter().any(|&k| !columns.form(k).reaches.is_empty());
        let mut tunable: Vec<_> = classes.iter().flat_map(|own| own.iter().filter(is_tunable).enumerate()).collect();
        tunable.sort_by_key(|(rank, own)| (own.price + scale.plain * *rank as f64).to_bits());
        let promising = best.into_iter().chain(simpler.iter().take(LEADING)).chain(tunable.into_iter().map(|own| own.1)).map(|subset| {
            let terms = subset.columns.iter().zip(subset.coefficients.iter().flatten());
            let terms = terms.map(|(&k, &value)| (columns.holes[k], columns.form(k), value));
            (Flow::new(flow.constants.clone(), terms), score(subset) + tariff.numbers(starts))
        });
        Some(promising.collect())
    }
}
