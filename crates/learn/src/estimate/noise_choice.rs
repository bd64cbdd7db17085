//! Finds a column's noise from its residuals: by maximum likelihood, and with only the parts that they bear out.

use saltus_model::NoiseKind;

use super::compass::minimum;
use super::correlation::{Correlation, Series};
use super::noise::{Cell, Family, NoiseModel};

/// What twice the log of a Bayes factor must exceed to be "strong" and "very strong" evidence (Kass and Raftery, 1995).
pub const STRONG: f64 = 6.0;
pub const DECISIVE: f64 = 10.0;

pub struct Residuals {
    /// Of each record.
    pub series: Vec<Vec<Cell>>,
    /// No deviation is below this, which is what rounding and the solver leave.
    pub floor: f64,
}

impl Residuals {
    fn cells(&self) -> impl Iterator<Item = &Cell> {
        self.series.iter().flatten()
    }

    fn count(&self) -> f64 {
        self.series.iter().map(Vec::len).sum::<usize>().max(1) as f64
    }

    pub fn deviance(&self, noise: &NoiseModel) -> f64 {
        let weighed = noise.weigh(self.cells().copied(), f64::MAX);
        weighed.cost + weighed.normaliser
    }

    /// With the best size for its shape or, if it has tails, one step of expectation-maximisation nearer to that.
    pub fn rescaled(&self, mut noise: NoiseModel) -> NoiseModel {
        if matches!(noise.family, Family::Additive | Family::Log) {
            let squares = self.cells().map(|cell| (noise.miss(cell) / noise.deviation(cell.mean)).powi(2));
            let weighed =
                |square: f64| noise.tails.map_or(square, |freedom| square * (freedom + 1.0) / (freedom + square));
            let factor = (squares.map(weighed).sum::<f64>() / self.count()).sqrt();
            (noise.constant, noise.proportional) =
                ((noise.constant * factor).max(self.floor), noise.proportional * factor);
        }
        noise
    }

    /// The likeliest of the noises that some variables give, from where they are zero, and its deviance.
    fn best<const N: usize>(&self, noise: impl Fn([f64; N]) -> NoiseModel) -> (f64, NoiseModel) {
        let (at, deviance) = minimum([0.0; N], self.count(), |x| self.deviance(&self.rescaled(noise(x))));
        (deviance, self.rescaled(noise(at)))
    }

    /// What a deviation is to be multiplied by to be a share of the mean.
    fn per_mean(&self) -> f64 {
        (self.count() / self.cells().map(|cell| cell.mean * cell.mean).sum::<f64>().max(f64::MIN_POSITIVE)).sqrt()
    }

    /// Schwarz's price of some numbers among `count` cells, raised as Hurvich and Tsai (1989) raise Akaike's where few
    /// cells are to spare, with the margin of strong evidence.
    fn price(numbers: f64, count: f64, unknowns: f64) -> f64 {
        numbers * count.max(1.0).ln() * count / (count - unknowns - 2.0 - numbers).max(0.0) + STRONG
    }

    /// The noise with the correlation of its cells' pulls on the fit, and how many of them are worth one that is independent.
    fn with_memory(&self, noise: NoiseModel, unknowns: f64) -> (NoiseModel, f64) {
        let pull = |cell: &Cell| {
            let miss = noise.miss(cell) / noise.deviation(cell.mean);
            (cell.time, noise.tails.map_or(miss, |freedom| miss / (freedom + miss * miss)))
        };
        let pulls: Vec<Series> = self.series.iter().map(|own| own.iter().map(pull).collect()).collect();
        let correlation = Correlation::find(&pulls, Self::price(2.0, self.count(), unknowns));
        let sum = |own: Correlation| {
            pulls
                .iter()
                .map(|series| own.redundancy(&series.iter().map(|cell| cell.0).collect::<Vec<_>>()))
                .sum::<f64>()
        };
        (NoiseModel { correlation, ..noise }, correlation.map_or(1.0, |own| sum(own) / self.count()))
    }

    /// Of white noise, and that with growth, tails or both.
    fn likeliest(&self, white: NoiseModel, unknowns: f64) -> NoiseModel {
        let (constant, proportional) = (white.constant, white.constant * self.per_mean());
        // Below one degree of freedom there is no mean to estimate.
        let tails = |x: f64| Some((4.0 * x.exp()).max(1.0));
        let growing = self.best(|[ratio]| NoiseModel { proportional: proportional * ratio.exp(), ..white });
        let heavy = self.best(|[size, x]| NoiseModel { constant: constant * size.exp(), tails: tails(x), ..white });
        let plain = self.deviance(&white);
        let is_promising = growing.0.min(heavy.0) + STRONG < plain;
        let both = is_promising.then(|| {
            self.best(|[size, ratio, x]| {
                let size = heavy.1.constant / constant * size.exp();
                NoiseModel {
                    constant: size * growing.1.constant,
                    proportional: size * growing.1.proportional * ratio.exp(),
                    tails: tails(x),
                    ..white
                }
            })
        });
        // Cells that go together say less than their number would. The richest noise shows best how far they do.
        let (richest, mut redundancy) = self.with_memory(both.map_or(white, |both| both.1), unknowns);
        // But where outliers have pulled the curve aside, the other cells go together for that reason alone.
        if richest.tails.is_some() && richest.correlation.is_some() {
            redundancy = redundancy.min(self.with_memory(white, unknowns).1);
        }
        let price = Self::price(1.0, self.count() / redundancy, unknowns / redundancy);
        let candidates = [((plain, white), 0.0), (growing, price), (heavy, price)]
            .into_iter()
            .chain(both.map(|both| (both, 2.0 * price)));
        let criterion = |&((deviance, _), price): &((f64, NoiseModel), f64)| deviance / redundancy + price;
        let best = candidates.min_by(|a, b| criterion(a).total_cmp(&criterion(b))).map_or(white, |own| own.0.1);
        if best.is_near(&richest, 0.0) { richest } else { self.with_memory(best, unknowns).0 }
    }

    /// The noise of the stated kind, or else the one that the evidence prefers. `unknowns` were fitted to these cells.
    pub fn noise(&self, stated: Option<NoiseKind>, unknowns: f64) -> NoiseModel {
        let size = (self.cells().map(|cell| (cell.mean - cell.measured).powi(2)).sum::<f64>() / self.count()).sqrt();
        let white = NoiseModel::white(size.max(self.floor));
        match stated {
            None if size > self.floor => self.likeliest(white, unknowns),
            None | Some(NoiseKind::Constant) => white,
            Some(NoiseKind::Log) => self.rescaled(NoiseModel { family: Family::Log, ..NoiseModel::white(1.0) }),
            Some(NoiseKind::Formula) => NoiseModel { family: Family::Stated, ..white },
            Some(NoiseKind::Proportional) => {
                let shaped = |noise: NoiseModel, _| NoiseModel { constant: self.floor, ..self.rescaled(noise) };
                (0..4).fold(
                    NoiseModel { constant: self.floor, proportional: white.constant * self.per_mean(), ..white },
                    shaped,
                )
            }
            Some(NoiseKind::Counts) => {
                let poisson = NoiseModel { family: Family::Counts, ..white };
                let (deviance, wider) = self.best(|[x]| NoiseModel { proportional: 0.3 * x.exp(), ..poisson });
                if deviance + Self::price(1.0, self.count(), unknowns) < self.deviance(&poisson) {
                    wider
                } else {
                    poisson
                }
            }
        }
    }
}
