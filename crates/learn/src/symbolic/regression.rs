//! Least squares in which terms can be added, dropped and rounded one at a time.

use faer::{Col, ColRef, Mat, MatRef};

use super::term::DENOMINATORS;

/// A column of which less than this share is new adds only rounding.
const DEPENDENT: f64 = 1e-11;

/// A formula with more terms than this is no longer one that anyone reads.
const MOST_TERMS: usize = 14;
/// A round number is no accident if the reach that finds it is under this share of the spacing of such numbers.
const CHANCE: f64 = 0.1;
/// What quadrature leaves of a target, in the square.
pub const FLOOR: f64 = 1e-13;

/// A square matrix whose columns have the same lengths and angles as those of a tall one.
pub fn compress(tall: MatRef<'_, f64>) -> Mat<f64> {
    tall.qr().thin_R().to_owned()
}

/// The span of some columns.
#[derive(Clone)]
pub struct Basis {
    terms: Vec<usize>,
    orthonormal: Mat<f64>,
    /// The columns times this are `orthonormal`.
    inverse: Mat<f64>,
}

/// A target as a sum of columns.
#[derive(Clone)]
pub struct Regression {
    pub terms: Vec<usize>,
    pub coefficients: Vec<f64>,
    /// The sum of the squared residuals.
    pub residual: f64,
    /// A column for each term. Their products are the coefficients' covariances, for residuals of variance one.
    factors: Mat<f64>,
}

impl Basis {
    pub fn new(rows: usize, most: usize) -> Self {
        Basis { terms: Vec::new(), orthonormal: Mat::zeros(rows, most), inverse: Mat::zeros(most, most) }
    }

    /// The span of the given columns, less any that those before it already span.
    pub fn of(columns: MatRef<'_, f64>, terms: impl ExactSizeIterator<Item = usize>) -> Self {
        let mut basis = Basis::new(columns.nrows(), terms.len());
        terms.for_each(|term| basis.add(term, columns.col(term)));
        basis
    }

    /// The span of up to `most` columns, each of which in turn leaves the least of the target.
    pub fn greedy(columns: MatRef<'_, f64>, target: ColRef<'_, f64>, most: usize) -> Self {
        let mut basis = Basis::new(columns.nrows(), most);
        let sizes: Vec<f64> = columns.col_iter().map(|column| column.squared_norm_l2()).collect();
        let (mut new, mut overlaps) = (sizes.clone(), columns.transpose() * target);
        for count in 0..most {
            let gain = |&term: &usize| overlaps[term].powi(2) / new[term];
            let open = (0..sizes.len()).filter(|&term| new[term] > 1e-12 * sizes[term]);
            let Some(best) = open.max_by(|a, b| gain(a).total_cmp(&gain(b))) else { break };
            basis.add(best, columns.col(best));
            if basis.terms.len() == count {
                break;
            }
            let direction = basis.orthonormal.col(count);
            let along = columns.transpose() * direction;
            overlaps -= &along * (direction.transpose() * target);
            new.iter_mut().zip(along.iter()).for_each(|(new, along)| *new -= along * along);
        }
        basis
    }

    /// A column's coefficients, and what they leave of it.
    pub fn split(&self, column: ColRef<'_, f64>) -> (Col<f64>, Col<f64>) {
        let count = self.terms.len();
        let (span, mut along, mut rest) = (self.orthonormal.subcols(0, count), Col::zeros(count), column.to_owned());
        // The second pass removes what rounding left in the first.
        for _ in 0..2 {
            let part = span.transpose() * &rest;
            rest -= span * &part;
            along += part;
        }
        (self.inverse.submatrix(0, 0, count, count) * along, rest)
    }

    pub fn add(&mut self, term: usize, column: ColRef<'_, f64>) {
        let ((coefficients, rest), count) = (self.split(column), self.terms.len());
        let length = rest.norm_l2();
        if length > DEPENDENT * column.norm_l2() {
            self.orthonormal.col_mut(count).copy_from(rest / length);
            self.inverse.col_mut(count).subrows_mut(0, count).copy_from(coefficients / -length);
            self.inverse[(count, count)] = length.recip();
            self.terms.push(term);
        }
    }

    pub fn into_orthonormal(mut self) -> Mat<f64> {
        self.orthonormal.truncate(self.orthonormal.nrows(), self.terms.len());
        self.orthonormal
    }

    pub fn terms(&self) -> &[usize] {
        &self.terms
    }

    pub fn regress(&self, target: ColRef<'_, f64>) -> Regression {
        let ((coefficients, rest), count) = (self.split(target), self.terms.len());
        Regression {
            terms: self.terms.clone(),
            coefficients: coefficients.iter().copied().collect(),
            residual: rest.squared_norm_l2(),
            factors: self.inverse.submatrix(0, 0, count, count).transpose().to_owned(),
        }
    }
}

impl Regression {
    /// The standard error of a coefficient, for residuals of variance one.
    pub fn error(&self, index: usize) -> f64 {
        self.factors.col(index).norm_l2()
    }

    /// The term that is missed least, and how much the residual grows without it.
    pub fn weakest(&self) -> Option<(usize, f64)> {
        let cost = |index: usize| (index, (self.coefficients[index] / self.error(index)).powi(2));
        (0..self.terms.len()).rev().map(cost).min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// Takes a term out with its coefficient held at `value`, and fits the others again.
    pub fn fix(&mut self, index: usize, value: f64) {
        let (error, last) = (self.error(index), self.terms.len() - 1);
        let (direction, miss) = (self.factors.col(index) / error, (self.coefficients[index] - value) / error);
        for (coefficient, mut factor) in self.coefficients.iter_mut().zip(self.factors.col_iter_mut()) {
            let along = direction.transpose() * factor.as_ref();
            *coefficient -= along * miss;
            faer::zip!(&mut factor, &direction).for_each(|faer::unzip!(own, direction)| *own -= along * *direction);
        }
        self.residual += miss * miss;
        self.terms.swap_remove(index);
        self.coefficients.swap_remove(index);
        let moved = self.factors.col(last).to_owned();
        self.factors.col_mut(index).copy_from(moved);
        self.factors.truncate(self.factors.nrows(), last);
    }

    /// Drops the weakest term for as long as `is_spare` says so, given what that costs.
    pub fn prune(&mut self, is_spare: impl Fn(&Regression, f64) -> bool) {
        while let Some((index, _)) = self.weakest().filter(|&(_, cost)| is_spare(self, cost)) {
            self.fix(index, 0.0);
        }
    }

    /// Each term with the roundest coefficient that raises the residual by no more than `allowance`. The roundest are
    /// fixed first, and the others follow them.
    pub fn rounded(self, allowance: f64) -> Vec<(usize, f64)> {
        self.rounded_within(allowance, f64::INFINITY)
    }

    /// The same, but none becomes zero.
    pub fn rounded_but_kept(self, allowance: f64) -> Vec<(usize, f64)> {
        self.rounded_within(allowance, 0.5)
    }

    /// None moves by more than a share of itself.
    fn rounded_within(mut self, allowance: f64, share: f64) -> Vec<(usize, f64)> {
        let mut fixed = Vec::new();
        loop {
            let round = |index: usize| {
                let value = self.coefficients[index];
                let reach = (allowance.sqrt() * self.error(index)).min(share * value.abs());
                // One constant often stands in several terms.
                let mut twins = fixed.iter().map(|&(_, other): &(usize, f64)| other.copysign(value));
                let twin = twins.find(|other| (other - value).abs() <= reach && reach < CHANCE * value.abs());
                (index, twin.map_or_else(|| believably_round(value, reach), |twin| (1, twin)))
            };
            let Some((index, (_, value))) = (0..self.terms.len()).map(round).min_by_key(|(_, (digits, _))| *digits)
            else {
                fixed.sort_by_key(|&(term, _)| term);
                return fixed;
            };
            fixed.push((self.terms[index], value));
            self.fix(index, value);
        }
    }
}

/// The number within `reach` of `value` that has the fewest digits, after their count.
pub fn simplest(value: f64, reach: f64) -> (usize, f64) {
    // A fraction is believed only where one would seldom be that near by chance.
    let fractions = DENOMINATORS.iter().filter(|_| reach < 1e-3 * value.abs().min(1.0) && value.abs() < 100.0);
    let decimal = |digits: usize| (digits, format!("{value:.*e}", digits - 1).parse().unwrap_or(value));
    let mut candidates = [(0, 0.0), decimal(1), decimal(2), decimal(3)]
        .into_iter()
        .chain(fractions.map(|below| (3, (value * below).round() / below)))
        .chain((4..17).map(decimal));
    // Nor is it by chance that a short number agrees to eight digits, though a solver's bias may exceed the reach.
    let reach = |digits: usize| if digits <= 4 { reach.max(1e-8 * value.abs()) } else { reach };
    candidates.find(|&(digits, round)| (round - value).abs() <= reach(digits)).unwrap_or((17, value))
}

/// As [`simplest`], but a measured constant is seldom round. So a number with few digits counts only if it would not be
/// so near by chance, and otherwise just the digits that mean nothing are dropped.
fn believably_round(value: f64, reach: f64) -> (usize, f64) {
    let (digits, round) = simplest(value, reach);
    let spacing = 10_f64.powf(value.abs().log10().floor() + 1.0 - digits as f64);
    if round == 0.0 || reach < CHANCE * spacing.min(value.abs() / 3.0) {
        (digits, round)
    } else {
        simplest(value, reach / 6.0)
    }
}

/// The few columns that explain a target best, and their score. A term must take the share `worth` off the residual.
/// They are sought by adding columns, and by dropping them from the `whole` basis.
pub fn sparsest(
    columns: MatRef<'_, f64>,
    target: ColRef<'_, f64>,
    whole: Option<&Basis>,
    worth: f64,
) -> (f64, Regression) {
    let size = target.squared_norm_l2();
    let pruned = |basis: &Basis| {
        let mut fit = basis.regress(target);
        fit.prune(|fit, cost| cost <= worth * fit.residual + FLOOR * size || fit.terms.len() > MOST_TERMS);
        ((fit.residual / size).max(FLOOR).ln() + worth.ln_1p() * fit.terms.len() as f64, fit)
    };
    // Among columns that are nearly dependent, dropping can lose the one that would have done alone.
    let greedy = [1, 2, 2 * MOST_TERMS].map(|most| pruned(&Basis::greedy(columns, target, most.min(columns.ncols()))));
    let greedy = greedy.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).expect("there are three");
    whole.map(pruned).filter(|(score, _)| *score <= greedy.0 + 1e-3).unwrap_or(greedy)
}
