//! Finds a column's noise from its residuals: by maximum likelihood, and with only the parts that they bear out.

use saltus_model::NoiseKind;

use super::noise::{Cell, Correlation, Family, NoiseModel};

/// What twice the log of a Bayes factor must exceed to be "strong" and "very strong" evidence (Kass and Raftery, 1995).
pub const STRONG: f64 = 6.0;
pub const DECISIVE: f64 = 10.0;
/// A deviance is not worth lowering by less than this.
pub const NEGLIGIBLE: f64 = 0.01;

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Growth,
    Correlation,
    Tails,
}

impl Part {
    fn numbers(self) -> usize {
        1 + usize::from(self == Part::Correlation)
    }

    fn is_in(self, noise: &NoiseModel) -> bool {
        match self {
            Part::Growth => noise.proportional > 0.0,
            Part::Correlation => noise.correlation.is_some(),
            Part::Tails => noise.tails.is_some(),
        }
    }
}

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

    fn deviance(&self, noise: &NoiseModel) -> f64 {
        let whitened = self.series.iter().map(|cells| noise.whiten(cells.iter().copied(), f64::MAX));
        whitened.map(|own| own.cost + own.normaliser).sum()
    }

    /// With the best size for its shape or, if it has tails, one step of expectation-maximisation nearer to that.
    pub fn rescaled(&self, mut noise: NoiseModel) -> NoiseModel {
        if matches!(noise.family, Family::Additive | Family::Log) {
            let whitened = self.series.iter().flat_map(|cells| noise.whiten(cells.iter().copied(), f64::MAX).cells);
            let weighed =
                |square: f64| noise.tails.map_or(square, |freedom| square * (freedom + 1.0) / (freedom + square));
            let factor = (whitened.map(|cell| weighed(cell.innovation.powi(2))).sum::<f64>() / self.count()).sqrt();
            (noise.constant, noise.proportional) =
                ((noise.constant * factor).max(self.floor), noise.proportional * factor);
            let most = 1.0 - (self.floor / noise.constant).powi(2);
            noise.correlation.iter_mut().for_each(|own| own.share = own.share.min(most).min(1.0 - f64::EPSILON.sqrt()));
        }
        noise
    }

    /// By a compass search in the logarithms of its numbers. Gives the deviance too.
    fn best(&self, noise: NoiseModel) -> (f64, NoiseModel) {
        let moves: [fn(&mut NoiseModel, f64); 5] = [
            |noise, factor| noise.constant *= if noise.varies() || noise.tails.is_some() { factor } else { 1.0 },
            |noise, factor| noise.proportional *= if noise.family == Family::Counts { factor } else { 1.0 },
            |noise, factor| noise.correlation.iter_mut().for_each(|own| own.time *= factor),
            |noise, factor| {
                noise.correlation.iter_mut().for_each(|own| own.share /= own.share + (1.0 - own.share) / factor.powi(2))
            },
            // Below one there is no mean to estimate.
            |noise, factor| noise.tails.iter_mut().for_each(|freedom| *freedom = (*freedom * factor).max(1.0)),
        ];
        let scored = |noise: NoiseModel| {
            let noise = self.rescaled(noise);
            (self.deviance(&noise), noise)
        };
        let (mut best, mut step) = (scored(noise), 1.0_f64);
        // That is about the standard error of such a logarithm.
        while step > self.count().sqrt().recip().min(0.1) {
            let before = best.0;
            for change in moves {
                for factor in [step.exp(), (-step).exp()] {
                    let mut trial = best.1;
                    change(&mut trial, factor);
                    if let Some(better) = (trial != best.1).then(|| scored(trial)).filter(|own| own.0 < best.0) {
                        best = better;
                        break;
                    }
                }
            }
            step *= if before - best.0 > 10.0 * NEGLIGIBLE { 1.0 } else { 0.5 };
        }
        best
    }

    fn typical_mean(&self) -> f64 {
        (self.cells().map(|cell| cell.mean * cell.mean).sum::<f64>() / self.count()).sqrt().max(f64::MIN_POSITIVE)
    }

    fn with(&self, part: Part, noise: NoiseModel) -> NoiseModel {
        match part {
            Part::Growth if noise.family == Family::Counts => NoiseModel { proportional: 0.3, ..noise },
            Part::Growth => NoiseModel { proportional: noise.constant / self.typical_mean(), ..noise },
            Part::Tails => NoiseModel { tails: Some(4.0), ..noise },
            Part::Correlation => {
                let span: f64 = self.series.iter().filter_map(|own| Some(own.last()?.time - own[0].time)).sum();
                let time = (3.0 * span / self.count()).max(f64::MIN_POSITIVE);
                NoiseModel { correlation: Some(Correlation { time, share: 0.7 }), ..noise }
            }
        }
    }

    /// The noise of the stated kind, or else the one that the evidence prefers. `unknowns` were fitted to these cells.
    pub fn noise(&self, stated: Option<NoiseKind>, unknowns: f64) -> NoiseModel {
        let size = (self.cells().map(|cell| (cell.mean - cell.measured).powi(2)).sum::<f64>() / self.count()).sqrt();
        let white = NoiseModel::white(size.max(self.floor));
        let (simplest, parts): (_, &[Part]) = match stated {
            None if size <= self.floor => (white, &[]),
            None => (white, &[Part::Growth, Part::Correlation, Part::Tails]),
            Some(NoiseKind::Constant) => (white, &[]),
            Some(NoiseKind::Log) => (NoiseModel { family: Family::Log, ..NoiseModel::white(1.0) }, &[]),
            Some(NoiseKind::Counts) => (NoiseModel { family: Family::Counts, ..white }, &[Part::Growth]),
            Some(NoiseKind::Formula) => (NoiseModel { family: Family::Stated, ..white }, &[]),
            Some(NoiseKind::Proportional) => {
                let shaped = |noise: NoiseModel, _| self.rescaled(NoiseModel { constant: self.floor, ..noise });
                return NoiseModel { constant: self.floor, ..(0..4).fold(self.with(Part::Growth, white), shaped) };
            }
        };
        let simplest = self.rescaled(simplest);
        let (mut best, count) = ((self.deviance(&simplest), simplest), self.count());
        loop {
            // Schwarz's price of a number, raised as Hurvich and Tsai (1989) raise Akaike's where few cells are to spare.
            let price = |part: Part| {
                let spare = count - unknowns - (2 + part.numbers()) as f64;
                part.numbers() as f64 * count.ln() * count / spare.max(0.0) + STRONG
            };
            let open = parts.iter().filter(|part| !part.is_in(&best.1) && price(**part).is_finite());
            let tried = open.map(|&part| (price(part), self.best(self.with(part, best.1))));
            match tried.min_by(|a, b| (a.0 + a.1.0).total_cmp(&(b.0 + b.1.0))) {
                Some((price, richer)) if richer.0 + price < best.0 => best = richer,
                _ => return best.1,
            }
        }
    }
}
