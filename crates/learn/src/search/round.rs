//! One round of the search: the terms that are offered, and the flows that their regression proposes.

use std::collections::HashMap;
use std::sync::Arc;

use faer::Mat;
use rayon::prelude::*;

use super::Search;
use super::flow::Flow;
use super::forms::Form;
use super::subsets::{Beam, Offer, Scale, Subset};
use crate::symbolic::{Table, Tariff};

/// The cheapest so many of the terms that have grown are screened.
const MOST_GROWN: usize = 1500;
/// So many of the best subsets are proposed before all others.
const LEADING: usize = 8;
/// The most terms for each hole, where all holes are searched together, and where one is by itself.
const TERMS: [usize; 2] = [3, 6];
/// Of a whole polynomial.
pub const MOST_PRUNED: usize = 64;
const TERMS_AT_A_TIME: usize = 128;

/// Forms, each with the holes that it is offered for.
pub type Menu = Vec<(Form, Vec<usize>)>;

/// A menu as the columns of a regression, with none twice.
#[derive(Default)]
struct Columns<'f> {
    /// The distinct forms, and the index of each by its pattern and its constants' bits.
    forms: Vec<&'f Form>,
    terms: HashMap<(&'f str, Vec<u64>), usize>,
    /// The first term of each kin.
    families: HashMap<&'f str, usize>,
    offers: Vec<Offer>,
    /// The column of each hole and term, and the latest of each hole and pattern.
    indices: HashMap<[usize; 2], usize>,
    latest: HashMap<(usize, &'f str), usize>,
}

impl<'f> Columns<'f> {
    fn index(&mut self, hole: usize, form: &'f Form, tariff: &Tariff) -> usize {
        let key = (&form.term.pattern[..], form.term.constants.iter().map(|own| own.to_bits()).collect());
        let term = *self.terms.entry(key).or_insert(self.forms.len());
        self.forms.extend((term == self.forms.len()).then_some(form));
        let index = *self.indices.entry([hole, term]).or_insert(self.offers.len());
        if index == self.offers.len() {
            let (own, before) = (tariff.form(&form.term), self.latest.insert((hole, &form.term.pattern), index));
            let price = [own + tariff.number() * form.reaches.len() as f64, tariff.repeat(&form.term)]
                .map(|own| own + tariff.number());
            let class = usize::from(form.degree().is_none()) + usize::from(!form.reaches.is_empty());
            let family =
                if form.reaches.is_empty() { *self.families.entry(form.term.split().1).or_insert(term) } else { term };
            let kind = before.map_or(index, |before| self.offers[before].kind);
            self.offers.push(Offer { kind, term, family, class, hole, neighbour: before, price });
        }
        index
    }

    fn form(&self, column: usize) -> &'f Form {
        self.forms[self.offers[column].term]
    }
}

/// As many of the cheapest forms as make `room` columns.
pub fn cheapest(mut menu: Menu, tariff: &Tariff, mut room: usize) -> Menu {
    menu.sort_by_cached_key(|(form, _)| {
        (tariff.form(&form.term) + tariff.number() * form.reaches.len() as f64).to_bits()
    });
    menu.into_iter().take_while(|own| room.checked_sub(own.1.len()).inspect(|&left| room = left).is_some()).collect()
}

impl Search<'_> {
    /// Flows that may do better than one, each with the score that it promises. The likeliest come first.
    pub(super) fn propose(&self, flow: &Flow, path: &[f64]) -> Option<Vec<(Flow, f64)>> {
        let (tariff, mut columns) = (self.tariff(), Columns::default());
        let leaders: Vec<&Flow> = self.fits.iter().take(3).chain(self.front()).map(|own| &own.1.flow).collect();
        let grown = flow
            .terms()
            .flat_map(|(hole, form, _)| self.grammars[hole].grown(form).into_iter().map(move |own| (own, vec![hole])));
        let grown = cheapest(grown.collect(), &tariff, MOST_GROWN);
        let shrunk: Vec<Vec<Form>> = flow.terms().map(|(hole, form, _)| self.grammars[hole].shrunk(form)).collect();
        for (form, holes) in self.first.iter().chain(&grown) {
            holes.iter().for_each(|&hole| _ = columns.index(hole, form, &tariff));
        }
        for (own, form, _) in leaders.iter().flat_map(|flow| flow.terms()) {
            let holes = (0..self.grammars.len()).filter(|&hole| Arc::ptr_eq(&self.grammars[hole], &self.grammars[own]));
            holes.for_each(|hole| _ = columns.index(hole, form, &tariff));
        }
        let mut indices =
            |flow| Flow::terms(flow).map(|(hole, form, _)| columns.index(hole, form, &tariff)).collect::<Vec<_>>();
        let (seeds, own): (Vec<_>, _) = (leaders.iter().map(|flow| indices(flow)).collect(), indices(flow));
        // The regression holds the constants still, so it cannot tell that they would make up for a simpler term.
        let mut simpler = Vec::new();
        for (k, shrunk) in shrunk.iter().enumerate().filter(|_| flow.forms.iter().any(|form| !form.reaches.is_empty()))
        {
            let (others, hole) = ([&own[..k], &own[k + 1..]].concat(), columns.offers[own[k]].hole);
            simpler.extend(shrunk.iter().map(|form| [&others[..], &[columns.index(hole, form, &tariff)]].concat()));
            simpler.push(others);
        }

        let values = |forms: &[&Form]| {
            Table::values(&forms.iter().map(|own| own.term.clone()).collect::<Vec<_>>(), self.sample.width).at(path)
        };
        let values: Vec<Mat<f64>> = columns.forms.par_chunks(TERMS_AT_A_TIME).map(values).collect();
        let valued = |&Offer { hole, term, .. }: &Offer| {
            (hole, values[term / TERMS_AT_A_TIME].col_as_slice(term % TERMS_AT_A_TIME))
        };
        let regression = self.screen(flow, path, &columns.offers.iter().map(valued).collect::<Vec<_>>())?;
        let (cells, starts) = (self.weights.cells, self.starts(&self.mesh) + flow.constants.len());
        let (scale, free) = (
            Scale { cells, independent: cells / self.weights.redundancy, plain: tariff.least() },
            (cells - starts as f64).max(1.0),
        );
        // The noise's own squares are uncertain by their root.
        let noise = self.weights.white * (free - 2.0 * free.sqrt()).max(0.0) + self.weights.floor_squares();
        let (mut beam, room) = (Beam::new(regression, &columns.offers, scale), free as usize / 2);
        let score = |subset: &Subset| scale.score(subset.squares, subset.price);
        let leading = |mut all: Vec<Subset>| {
            all.sort_by(|a, b| score(a).total_cmp(&score(b)));
            all.dedup_by(|a, b| a.columns == b.columns);
            all.truncate(LEADING);
            all
        };
        // Terms that help only together are found by dropping the others from a whole polynomial.
        let polynomials = |hole: Option<usize>| {
            let is_in = |k: usize, degree| {
                hole.is_none_or(|hole| hole == columns.offers[k].hole)
                    && columns.form(k).degree().is_some_and(|own| own <= degree)
            };
            let whole = |degree| (0..columns.offers.len()).filter(|&k| is_in(k, degree)).collect();
            (1..=3).map(whole).filter(|own: &Vec<usize>| own.len() <= MOST_PRUNED.min(room)).collect::<Vec<_>>()
        };
        let (mut best, simpler) = (beam.sow([seeds, vec![Vec::new()]].concat()), leading(beam.sow(simpler)));
        let largest = (TERMS[0] * self.grammars.len()).min(room);
        if self.grammars.len() > 1 {
            polynomials(None).iter().for_each(|own| beam.prune(&[], own, largest));
            best.extend(beam.run(largest, noise).concat());
        }
        let mut cheap = Vec::new();
        for hole in 0..self.grammars.len() {
            best = leading(best);
            let (first, mut others) = (best.first()?.clone(), best[0].columns.clone());
            others.retain(|&k| columns.offers[k].hole != hole);
            let largest = (others.len() + TERMS[1]).min(room);
            beam.focus(hole, others.len());
            beam.sow(vec![others.clone(), first.columns]);
            polynomials(Some(hole)).iter().for_each(|own| beam.prune(&others, own, largest));
            let classes = beam.run(largest, noise);
            best = leading([best, classes.concat()].concat());
            // The path and the constants may be poor, so a subset that is cheap may yet do as well as any.
            let (dearest, least) =
                (best[0].price + scale.plain, classes.concat().iter().map(|own| own.price).fold(f64::MAX, f64::min));
            let ranked =
                classes.into_iter().flat_map(|own| own.into_iter().enumerate()).filter(|own| own.1.price < dearest);
            cheap.extend(ranked.map(|(rank, own)| (own.price - least + scale.plain * rank as f64, own)));
        }
        cheap.sort_by(|a, b| a.0.total_cmp(&b.0));
        let promising = best.iter().chain(&simpler).chain(cheap.iter().map(|own| &own.1)).map(|subset| {
            let terms = subset.columns.iter().zip(subset.coefficients.iter().flatten());
            let terms = terms.map(|(&k, &value)| (columns.offers[k].hole, columns.form(k), value));
            (Flow::new(flow.constants.clone(), terms), score(subset) + tariff.numbers(starts))
        });
        Some(promising.collect())
    }
}
