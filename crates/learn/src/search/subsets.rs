//! The best subsets of a regression's columns, by a beam of additions and drops on its Gram matrix.
//!
//! A dear term always gains more in one step than a plain one does, and then hides the plain ones that were right. So
//! subsets compete only with those of their own size and class, which is the sum of their terms' classes.

use std::collections::BTreeMap;

use faer::linalg::solvers::{DenseSolveCore, Solve};
use faer::linalg::triangular_solve::solve_lower_triangular_in_place;
use faer::{Col, Mat, Par, Side};
use rayon::prelude::*;

use super::screen::Regression;
use crate::symbolic::Basis;

/// The subsets that are followed in each class: this many over their size, and two at least.
const BEAM: usize = 8;
/// The additions that each suggests, of each class.
const ADDITIONS: usize = 4;
const CLASSES: usize = 5;
/// A column of which less than this share of the square is new adds only rounding.
const DEPENDENT: f64 = 1e-11;

/// What the beam knows of a column.
pub struct Offer {
    /// Columns of one kind differ only in their terms' constants.
    pub kind: usize,
    /// Those of one term differ only in their holes.
    pub term: usize,
    /// Those of one family have terms that are kin.
    pub family: usize,
    /// Zero for a monomial, one with a function, and two with constants inside.
    pub class: usize,
    pub hole: usize,
    /// The column of its kind that has the constants before its own.
    pub neighbour: Option<usize>,
    /// In a subset that lacks its family, and in one that has it.
    pub price: [f64; 2],
}

#[derive(Clone)]
pub struct Subset {
    pub columns: Vec<usize>,
    pub squares: f64,
    /// What may be left of those once the constants of its last term are tuned.
    pub hope: f64,
    pub price: f64,
    /// There are none until it has been followed.
    pub coefficients: Option<Vec<f64>>,
}

/// Turns a sum of squares into a deviance.
#[derive(Clone, Copy)]
pub struct Scale {
    pub cells: f64,
    pub independent: f64,
    /// The price of a plain term.
    pub plain: f64,
}

pub struct Beam<'a> {
    regression: Regression,
    offers: &'a [Offer],
    scale: Scale,
    lengths: Vec<f64>,
    overlaps: Col<f64>,
    /// Of each column with its neighbour.
    cosines: Vec<f64>,
    /// Terms are added to this hole alone, and so many of a subset's columns are in others.
    focus: Option<(usize, usize)>,
    /// The Gram matrix's rows, for the columns that have been in a subset.
    rows: BTreeMap<usize, Col<f64>>,
    /// For each size and class, the best subset of each set of kinds.
    subsets: BTreeMap<[usize; 2], BTreeMap<Vec<usize>, Subset>>,
}

impl Scale {
    pub fn score(&self, squares: f64, price: f64) -> f64 {
        self.independent * (squares / self.cells).ln() + price
    }
}

impl<'a> Beam<'a> {
    pub fn new(mut regression: Regression, offers: &'a [Offer], scale: Scale) -> Self {
        let lengths: Vec<f64> = regression.columns.col_iter().map(|column| column.norm_l2()).collect();
        for (mut column, &length) in regression.columns.col_iter_mut().zip(&lengths) {
            if length.is_normal() { column /= length } else { column.fill(0.0) }
        }
        let overlaps = regression.columns.transpose() * &regression.target;
        let cosine = |(k, offer): (usize, &Offer)| {
            offer.neighbour.map_or(0.0, |other| regression.columns.col(k).transpose() * regression.columns.col(other))
        };
        let cosines = offers.iter().enumerate().map(cosine).collect();
        Beam {
            regression,
            offers,
            scale,
            lengths,
            overlaps,
            cosines,
            focus: None,
            rows: BTreeMap::new(),
            subsets: BTreeMap::new(),
        }
    }

    fn subset(&self, mut columns: Vec<usize>, squares: f64, hope: f64) -> Subset {
        columns.sort_unstable();
        let is_repeat =
            |k: usize| columns[..k].iter().any(|&other| self.offers[other].family == self.offers[columns[k]].family);
        let price = (0..columns.len()).map(|k| self.offers[columns[k]].price[usize::from(is_repeat(k))]).sum();
        let [squares, hope] = [squares, hope].map(|own| own.max(0.0) + self.regression.rest);
        Subset { columns, squares, hope, price, coefficients: None }
    }

    fn suggest(&mut self, subset: Subset) {
        let mut kinds: Vec<usize> = subset.columns.iter().map(|&column| self.offers[column].kind).collect();
        kinds.sort_unstable();
        let own =
            subset.columns.iter().filter(|&&column| self.focus.is_none_or(|focus| focus.0 == self.offers[column].hole));
        let class = own.map(|&column| self.offers[column].class).sum::<usize>().min(CLASSES - 1);
        let own = self.subsets.entry([kinds.len(), class]).or_default();
        let replaces = |known: &Subset| match known.columns == subset.columns {
            true => subset.coefficients.is_some() || known.coefficients.is_none() && subset.hope < known.hope,
            false => subset.hope < known.hope,
        };
        if own.get(&kinds).is_none_or(replaces) {
            own.insert(kinds, subset);
        }
    }

    /// A subset with its coefficients, and then its best neighbours.
    fn follow(&self, columns: &[usize], hope: f64) -> Option<Vec<Subset>> {
        let (size, count) = (columns.len(), self.offers.len());
        let root = Mat::from_fn(size, size, |i, j| self.rows[&columns[i]][columns[j]]).llt(Side::Lower).ok()?;
        let mut along = Mat::zeros(count, size);
        along.col_iter_mut().zip(columns).for_each(|(mut own, column)| own.copy_from(&self.rows[column]));
        solve_lower_triangular_in_place(root.L(), along.as_mut().transpose_mut(), Par::Seq);
        let mut shares = Col::from_fn(size, |k| self.overlaps[columns[k]]);
        let (inverse, coefficients) = (root.inverse(), root.solve(&shares));
        solve_lower_triangular_in_place(root.L(), shares.as_mat_mut(), Par::Seq);
        let mut left = self.regression.target.clone();
        columns
            .iter()
            .zip(coefficients.iter())
            .for_each(|(&column, value)| left -= self.regression.columns.col(column) * *value);
        let (squares, overlaps, mut new) = (left.squared_norm_l2(), &self.overlaps - &along * shares, vec![1.0; count]);
        for k in 0..size {
            new.iter_mut().zip(along.col_as_slice(k)).for_each(|(new, along)| *new -= along * along);
        }
        // Between two neighbours, a term is nearly a mean of theirs.
        let gain = |k: usize| {
            let alone = overlaps[k].powi(2) / new[k];
            let Some(j) = self.offers[k].neighbour else { return alone };
            let shared = self.cosines[k] - (0..size).map(|at| along[(k, at)] * along[(j, at)]).sum::<f64>();
            let (own, other) =
                (overlaps[k] * new[j] - overlaps[j] * shared, overlaps[j] * new[k] - overlaps[k] * shared);
            let determinant = new[k] * new[j] - shared * shared;
            let is_between = own * other > 0.0 && determinant > DEPENDENT.sqrt() * new[k] * new[j];
            if is_between { (own * overlaps[k] + other * overlaps[j]) / determinant } else { alone }
        };
        // For each class: the squares that are left, with the price's worth of them, and the column.
        let mut best: [Vec<(f64, usize)>; CLASSES] = Default::default();
        let (whole, mut limits) = (squares + self.regression.rest, [f64::INFINITY; CLASSES]);
        let is_open = |&k: &usize| self.focus.is_none_or(|focus| focus.0 == self.offers[k].hole) && new[k] > DEPENDENT;
        for column in (0..count).filter(is_open) {
            let (class, left) = (self.offers[column].class, (whole - gain(column)).max(self.regression.rest));
            if left >= limits[class] || !self.lengths[column].is_normal() {
                continue;
            }
            let (offer, best) = (&self.offers[column], &mut best[class]);
            let is_repeat = columns.iter().any(|&own| self.offers[own].family == offer.family);
            let left = left * (offer.price[usize::from(is_repeat)] / self.scale.independent).exp();
            let twin = best.iter().position(|own| self.offers[own.1].kind == offer.kind);
            if twin.is_none_or(|twin| left < best[twin].0) {
                twin.map(|twin| best.remove(twin));
                best.insert(best.partition_point(|own| own.0 <= left), (left, column));
                best.truncate(ADDITIONS);
                limits[class] = best.get(ADDITIONS - 1).map_or(f64::INFINITY, |last| last.0);
            }
        }
        let hope = (hope - self.regression.rest).min(squares);
        let added = |&(_, k): &(f64, usize)| {
            self.subset([columns, &[k]].concat(), squares - overlaps[k].powi(2) / new[k], squares - gain(k))
        };
        let dropped = |k: usize| {
            let (cost, stays) = (coefficients[k].powi(2) / inverse[(k, k)], self.offers[columns[k]].class < 2);
            self.subset(
                [&columns[..k], &columns[k + 1..]].concat(),
                squares + cost,
                cost + if stays { hope } else { squares },
            )
        };
        let may_go = |&k: &usize| self.focus.is_none_or(|focus| focus.0 == self.offers[columns[k]].hole);
        let values = columns.iter().zip(coefficients.iter()).map(|(&column, value)| value / self.lengths[column]);
        let own = Subset { coefficients: Some(values.collect()), ..self.subset(columns.to_vec(), squares, hope) };
        Some(
            [own]
                .into_iter()
                .chain(best.iter().flatten().map(added))
                .chain((0..size).filter(may_go).map(dropped))
                .collect(),
        )
    }

    /// The leading subsets of each class of a size.
    fn leaders(&self, size: usize) -> impl Iterator<Item = Vec<&Subset>> {
        self.subsets.range([size, 0]..[size + 1, 0]).map(move |(_, own)| {
            let mut all: Vec<(f64, &Subset)> =
                own.values().map(|own| (self.scale.score(own.hope, own.price), own)).collect();
            all.sort_by(|a, b| a.0.total_cmp(&b.0));
            all.into_iter()
                .take((BEAM / size.saturating_sub(self.focus.map_or(0, |focus| focus.1)).max(1)).max(2))
                .map(|own| own.1)
                .collect()
        })
    }

    /// Each comes with its hope.
    fn follow_all(&mut self, open: Vec<(Vec<usize>, f64)>) -> Vec<Subset> {
        let mut new: Vec<usize> =
            open.iter().flat_map(|own| &own.0).copied().filter(|column| !self.rows.contains_key(column)).collect();
        new.sort_unstable();
        new.dedup();
        let columns = &self.regression.columns;
        let some = Mat::from_fn(columns.nrows(), new.len(), |row, k| columns[(row, new[k])]);
        let (first, second) = columns.split_at_col(columns.ncols() / 2);
        let (first, second) = rayon::join(|| first.transpose() * &some, || second.transpose() * &some);
        self.rows.extend(new.into_iter().zip(faer::concat![[first], [second]].col_iter().map(|row| row.to_owned())));
        let failed = |columns: &Vec<usize>| {
            vec![Subset {
                coefficients: Some(Vec::new()),
                ..self.subset(columns.clone(), f64::INFINITY, f64::INFINITY)
            }]
        };
        let found: Vec<Subset> = open
            .par_iter()
            .flat_map_iter(|(own, hope)| self.follow(own, *hope).unwrap_or_else(|| failed(own)))
            .collect();
        let followed = found.iter().filter(|own| own.coefficients.is_some()).cloned().collect();
        found.into_iter().for_each(|subset| self.suggest(subset));
        followed
    }

    /// Follows some subsets whatever their scores, and gives those that can be fitted.
    pub fn sow(&mut self, seeds: Vec<Vec<usize>>) -> Vec<Subset> {
        self.follow_all(seeds.into_iter().map(|own| (own, f64::INFINITY)).collect())
            .into_iter()
            .filter(|own| own.squares.is_finite())
            .collect()
    }

    /// Drops the weakest of some columns in turn, but for those that `stay`, and sows what is left at each size.
    pub fn prune(&mut self, stay: &[usize], columns: &[usize], largest: usize) {
        let all = [stay, columns].concat().into_iter();
        let (mut fit, mut seeds) =
            (Basis::of(self.regression.columns.as_ref(), all).regress(self.regression.target.as_ref()), Vec::new());
        loop {
            seeds.extend((fit.terms.len() <= largest).then(|| fit.terms.clone()));
            let gains = (0..fit.terms.len())
                .filter(|&k| !stay.contains(&fit.terms[k]))
                .map(|k| (k, (fit.coefficients[k] / fit.error(k)).abs()));
            let Some((weakest, _)) = gains.min_by(|a, b| a.1.total_cmp(&b.1)) else { break };
            fit.fix(weakest, 0.0);
        }
        self.sow(seeds);
    }

    /// Forgets its subsets. From now on it changes only one hole, beside so many columns of the others.
    pub fn focus(&mut self, hole: usize, others: usize) {
        (self.subsets, self.focus) = (BTreeMap::new(), Some((hole, others)));
    }

    /// From what was sown, up to a size and down again. It leaves those whose price alone makes them worse than the best
    /// would be if it left only the `noise`. Gives the leading subsets of each size and class.
    pub fn run(&mut self, largest: usize, noise: f64) -> Vec<Vec<Subset>> {
        for size in (0..largest).chain((1..=largest).rev()) {
            let scores = self.subsets.values().flat_map(BTreeMap::values).filter(|own| own.coefficients.is_some());
            let best = scores.map(|own| self.scale.score(own.squares, own.price)).fold(f64::INFINITY, f64::min);
            let has_hope = |own: &Subset| self.scale.score(noise, own.price) < best + 2.0 * self.scale.plain;
            let open = self.leaders(size).flatten().filter(|own| own.coefficients.is_none() && has_hope(own));
            self.follow_all(open.map(|own| (own.columns.clone(), own.hope)).collect());
        }
        let followed = |own: &&Subset| own.coefficients.is_some() && own.squares.is_finite();
        (0..=largest)
            .flat_map(|size| self.leaders(size))
            .map(|own| own.into_iter().filter(followed).cloned().collect())
            .collect()
    }
}
