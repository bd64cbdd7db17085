//! The best subsets of a regression's columns at each size, by a beam of additions and drops on its Gram matrix.

use std::collections::BTreeMap;

use faer::linalg::solvers::DenseSolveCore;
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::{Col, Mat, Par, Side};
use rayon::prelude::*;

use super::screen::Regression;

/// The subsets of a size that are followed, and the additions that each suggests.
const BEAM: usize = 6;
const ADDITIONS: usize = 8;
/// A column of which less than this share of the square is new adds only rounding.
const DEPENDENT: f64 = 1e-11;

/// What the beam knows of a column.
pub struct Offer {
    /// Columns of one kind differ only in their terms' constants.
    pub kind: usize,
    /// Those of one term differ only in their places.
    pub term: usize,
    /// In a subset that lacks its term, and in one that has it.
    pub price: [f64; 2],
}

#[derive(Clone)]
pub struct Subset {
    pub columns: Vec<usize>,
    pub score: f64,
    /// There are none until it has been followed.
    pub coefficients: Option<Vec<f64>>,
}

pub struct Beam<'a> {
    regression: Regression,
    offers: &'a [Offer],
    /// The cells, and how many of them are independent.
    cells: [f64; 2],
    lengths: Vec<f64>,
    overlaps: Col<f64>,
    /// The Gram matrix's rows, for the columns that have been in a subset.
    rows: BTreeMap<usize, Col<f64>>,
    /// For each size, the best subset of each set of kinds.
    sizes: Vec<BTreeMap<Vec<usize>, Subset>>,
}

impl<'a> Beam<'a> {
    pub fn new(mut regression: Regression, offers: &'a [Offer], cells: [f64; 2]) -> Self {
        let lengths: Vec<f64> = regression.columns.col_iter().map(|column| column.norm_l2()).collect();
        for (mut column, &length) in regression.columns.col_iter_mut().zip(&lengths) {
            if length.is_normal() { column /= length } else { column.fill(0.0) }
        }
        let overlaps = regression.columns.transpose() * &regression.target;
        Beam { regression, offers, cells, lengths, overlaps, rows: BTreeMap::new(), sizes: Vec::new() }
    }

    fn price(&self, columns: &[usize]) -> f64 {
        let is_repeat = |k: usize| columns[..k].iter().any(|&other| self.offers[other].term == self.offers[columns[k]].term);
        (0..columns.len()).map(|k| self.offers[columns[k]].price[usize::from(is_repeat(k))]).sum()
    }

    fn deviance(&self, squares: f64) -> f64 {
        self.cells[1] * ((squares.max(0.0) + self.regression.rest) / self.cells[0]).ln()
    }

    fn kinds(&self, columns: &[usize]) -> Vec<usize> {
        let mut kinds: Vec<usize> = columns.iter().map(|&column| self.offers[column].kind).collect();
        kinds.sort_unstable();
        kinds
    }

    fn suggest(&mut self, mut columns: Vec<usize>, score: f64) {
        columns.sort_unstable();
        self.sizes.resize(self.sizes.len().max(columns.len() + 1), BTreeMap::new());
        let (kinds, own) = (self.kinds(&columns), &mut self.sizes[columns.len()]);
        if own.get(&kinds).is_none_or(|known| known.columns != columns && score < known.score) {
            own.insert(kinds, Subset { columns, score, coefficients: None });
        }
    }

    /// A subset's own score and coefficients, and its best neighbours with their scores.
    fn follow(&self, columns: &[usize]) -> Option<(Subset, Vec<(Vec<usize>, f64)>)> {
        let (size, count) = (columns.len(), self.offers.len());
        let root = Mat::from_fn(size, size, |i, j| self.rows[&columns[i]][columns[j]]).llt(Side::Lower).ok()?;
        let mut along = Mat::zeros(count, size);
        along.col_iter_mut().zip(columns).for_each(|(mut own, column)| own.copy_from(&self.rows[column]));
        solve_lower_triangular_in_place(root.L(), along.as_mut().transpose_mut(), Par::Seq);
        let mut shares = Col::from_fn(size, |k| self.overlaps[columns[k]]);
        let (inverse, price) = (root.inverse(), self.price(columns));
        let coefficients = faer::linalg::solvers::Solve::solve(&root, &shares);
        solve_lower_triangular_in_place(root.L(), shares.as_mat_mut(), Par::Seq);
        let mut left = self.regression.target.clone();
        columns.iter().zip(coefficients.iter()).for_each(|(&column, value)| left -= self.regression.columns.col(column) * *value);
        let (squares, overlaps, mut new) = (left.squared_norm_l2(), &self.overlaps - &along * shares, vec![1.0; count]);
        for k in 0..size {
            new.iter_mut().zip(along.col_as_slice(k)).for_each(|(new, along)| *new -= along * along);
        }
        let (terms, mut best) = (columns.iter().map(|&own| self.offers[own].term).collect::<Vec<_>>(), Vec::<(f64, usize)>::new());
        for (column, offer) in self.offers.iter().enumerate().filter(|&(column, _)| new[column] > DEPENDENT && self.lengths[column].is_normal()) {
            let score = self.deviance(squares - overlaps[column].powi(2) / new[column]) + price + offer.price[usize::from(terms.contains(&offer.term))];
            if best.len() < ADDITIONS || score < best[ADDITIONS - 1].0 {
                let twin = best.iter().position(|own| self.offers[own.1].kind == offer.kind);
                if twin.is_none_or(|twin| score < best[twin].0) {
                    twin.map(|twin| best.remove(twin));
                    best.insert(best.partition_point(|own| own.0 <= score), (score, column));
                    best.truncate(ADDITIONS);
                }
            }
        }
        let dropped = (0..size).map(|k| {
            let fewer = [&columns[..k], &columns[k + 1..]].concat();
            let score = self.deviance(squares + coefficients[k].powi(2) / inverse[(k, k)]) + self.price(&fewer);
            (fewer, score)
        });
        let neighbours = best.into_iter().map(|(score, column)| ([columns, &[column]].concat(), score)).chain(dropped).collect();
        let coefficients = Some(columns.iter().zip(coefficients.iter()).map(|(&column, value)| value / self.lengths[column]).collect());
        Some((Subset { columns: columns.to_vec(), score: self.deviance(squares) + price, coefficients }, neighbours))
    }

    fn best(&self, size: usize, count: usize) -> Vec<&Subset> {
        let mut all: Vec<&Subset> = self.sizes.get(size).into_iter().flat_map(BTreeMap::values).collect();
        all.sort_by(|a, b| a.score.total_cmp(&b.score));
        all.truncate(count);
        all
    }

    fn step(&mut self, size: usize) {
        let open = self.best(size, BEAM).into_iter().filter(|own| own.coefficients.is_none());
        let open: Vec<Vec<usize>> = open.map(|own| own.columns.clone()).collect();
        let mut new: Vec<usize> = open.concat().into_iter().filter(|column| !self.rows.contains_key(column)).collect();
        new.sort_unstable();
        new.dedup();
        let columns = &self.regression.columns;
        let (some, half) = (Mat::from_fn(columns.nrows(), new.len(), |row, k| columns[(row, new[k])]), columns.ncols() / 2);
        let (first, second) = columns.split_at_col(half);
        let (first, second) = rayon::join(|| first.transpose() * &some, || second.transpose() * &some);
        self.rows.extend(new.into_iter().zip(faer::concat![[first], [second]].col_iter().map(|row| row.to_owned())));
        let followed: Vec<_> = open.par_iter().map(|columns| self.follow(columns)).collect();
        for (columns, followed) in open.into_iter().zip(followed) {
            let failed = (Subset { columns, score: f64::INFINITY, coefficients: Some(Vec::new()) }, Vec::new());
            let (subset, neighbours) = followed.unwrap_or(failed);
            let kinds = self.kinds(&subset.columns);
            self.sizes[size].insert(kinds, subset);
            neighbours.into_iter().for_each(|(columns, score)| self.suggest(columns, score));
        }
    }

    /// From nothing and from some `seeds`, up to a size and down again. Gives the subsets of each size, the best first.
    pub fn run(mut self, seeds: Vec<Vec<usize>>, largest: usize) -> Vec<Vec<Subset>> {
        seeds.into_iter().chain([Vec::new()]).for_each(|seed| self.suggest(seed, f64::NEG_INFINITY));
        for _ in 0..2 {
            (0..=largest).chain((0..largest).rev()).for_each(|size| self.step(size));
        }
        let followed = |own: &&Subset| own.coefficients.is_some() && own.score.is_finite();
        (0..=largest).map(|size| self.best(size, usize::MAX).into_iter().filter(followed).cloned().collect()).collect()
    }
}
