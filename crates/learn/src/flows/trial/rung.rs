//! Fits on windows of one length, and the climb from short windows to long ones.

use super::{FEWEST_ROWS, Trial};
use crate::estimate::{Cell, NoiseModel, Residuals};
use crate::search::GROWTH;
use crate::statistics::{median, redundancy};
use crate::survey::MEDIAN_SIZE;
use crate::{Pace, Shooting, Window, usual};

/// A draft that takes more steps for each row is fitted to fewer windows.
const STEPS_PER_ROW: f64 = 3.0;
/// With fewer rows for a deviation, any misfit looks like noise. There the residuals must also be within this factor of
/// what the rows' own roughness showed.
const COARSE: f64 = 3.0;
const LOUDEST: f64 = 2.0;
/// Residuals that go together can be told from a missing term only if so many of them are independent.
const FEWEST_INDEPENDENT: f64 = 100.0;
/// Where slight breaks or a guard's error may spoil windows, this share of them is excused: of clean whole runs, and of others.
const MOST_MISSED: [f64; 2] = [0.01, 0.08];
/// Without noise, a window is not spoiled by less than this many times the resolution.
const SLIGHT: f64 = 100.0;
/// The degrees of freedom of the noise there (Lange, Little and Taylor, 1989).
const TAILS: f64 = 4.0;

/// A fit on windows of one length.
pub struct Rung {
    pub length: usize,
    pub windows: Vec<Window>,
    pub factors: Vec<f64>,
    /// Those that are like most, where some may be spoiled.
    pub is_usual: Vec<bool>,
    pub deviance: f64,
    pub redundancy: f64,
    pub noise: Vec<Option<NoiseModel>>,
    /// Of the usual windows, in deviations of the states.
    pub miss: f64,
    pub is_noise: bool,
    /// Whether they are no larger than noise, whatever else they are.
    pub is_quiet: bool,
    /// The greatest miss, in the noise's deviations.
    pub worst: f64,
}

impl Trial<'_> {
    /// For each measured state, its cells in each window.
    fn residuals(&self, shooting: &mut Shooting) -> Vec<(usize, Residuals)> {
        let measured = (0..self.noise.len()).filter(|&state| self.noise[state].is_some());
        let mut all: Vec<_> = measured
            .map(|state| (state, Residuals { series: Vec::new(), floor: self.evidence.resolution() }))
            .collect();
        for (solution, record) in shooting.solutions().iter().zip(shooting.records()) {
            for (state, residuals) in &mut all {
                let cell = |(row, &time): (usize, &f64)| {
                    let (measured, mean) = (record.cell(row, *state), solution.get(row * self.noise.len() + *state));
                    let mean = mean.copied().filter(|mean| (mean - measured).abs() < Shooting::WORST_MISS);
                    Cell { row, time, measured, mean: mean.unwrap_or(measured + Shooting::WORST_MISS), deviation: 0.0 }
                };
                residuals
                    .series
                    .push(record.times.iter().enumerate().map(cell).filter(|cell| !cell.measured.is_nan()).collect());
            }
        }
        all
    }

    /// Fits `count` factors and the starts, on windows of some length.
    fn climb(&self, shooting: &mut Shooting, count: usize, length: usize, may_be_spoiled: bool) -> Rung {
        let (free, stride) = (&self.free, (shooting.steps_per_row() / STEPS_PER_ROW) as usize);
        let stride = stride.min(shooting.records().len() / GROWTH).max(1);
        let mut all = (stride > 1)
            .then(|| shooting.retain(&(0..shooting.records().len()).map(|k| k % stride == 0).collect::<Vec<_>>()));
        let is_guided = self.spans.iter().all(|span| self.path.contains_key(&span.rows.start));
        let start = |shooting: &mut Shooting| {
            if !free.is_empty() && !is_guided {
                shooting.estimate_starts(free, (length / GROWTH).max(FEWEST_ROWS / 3));
            }
        };
        start(shooting);
        if !free.is_empty() && !is_guided {
            shooting.descend(count, free, length.div_ceil(3).max(FEWEST_ROWS / 3), 2);
        }
        shooting.descend(count, free, usize::MAX, 8);
        if may_be_spoiled {
            let is_usual = usual(&shooting.mean_squares());
            all = all.or(Some(shooting.retain(&is_usual)));
            shooting.descend(count, free, usize::MAX, 8);
        }
        if let Some(all) = all {
            shooting.exchange(all);
            if stride > 1 {
                start(shooting);
            }
            shooting.descend(0, free, usize::MAX, 2);
        }
        self.assess(shooting, length, may_be_spoiled)
    }

    fn assess(&self, shooting: &mut Shooting, length: usize, may_be_spoiled: bool) -> Rung {
        let (mut residuals, squares, evidence) = (self.residuals(shooting), shooting.mean_squares(), &self.evidence);
        let (tails, limit) = (
            may_be_spoiled.then_some(TAILS),
            (3.0 * median(squares.clone())).max(if evidence.is_noisy() { 0.0 } else { SLIGHT.powi(2) }),
        );
        let missed =
            squares.iter().filter(|&&own| tails.is_some() && own > limit).count() as f64 / squares.len() as f64;
        let is_excused = missed <= MOST_MISSED[usize::from(evidence.is_noisy() || evidence.is_cut)];
        let is_usual = if may_be_spoiled { usual(&squares) } else { vec![true; squares.len()] };
        let (mut noise, mut deviance, mut series, mut misses, mut loudness) =
            (self.noise.clone(), 0.0, vec![], vec![], 0.0);
        let mut worst = 0.0_f64;
        let (shares, measured) = (evidence.noise_shares(), residuals.len() as f64);
        for (state, residuals) in &mut residuals {
            let own = noise[*state].as_mut().expect("it is measured");
            let heavy = NoiseModel { tails: own.tails.or(tails), ..*own };
            let heavy =
                (0..if heavy.tails.is_some() { 30 } else { 1 }).fold(heavy, |noise, _| residuals.rescaled(noise));
            deviance += residuals.deviance(&heavy);
            let mut kept = is_usual.iter();
            residuals.series.retain(|_| kept.next() == Some(&true));
            *own = residuals.rescaled(*own);
            let pull = |cell: &Cell| (own.miss(cell) / own.deviation(cell.mean)).clamp(-3.0, 3.0);
            series.extend(residuals.series.iter().map(|cells| cells.iter().map(pull).collect::<Vec<_>>()));
            worst = residuals
                .series
                .iter()
                .flatten()
                .map(|cell| (own.miss(cell) / own.deviation(cell.mean)).abs())
                .fold(worst, f64::max);
            let sizes: Vec<f64> = residuals.series.iter().flatten().map(|cell| own.miss(cell).abs()).collect();
            misses.extend(sizes.iter().map(|size| size * size));
            loudness +=
                (median(sizes) / MEDIAN_SIZE / shares[*state].max(0.3 * evidence.noise_level())).powi(2) / measured;
        }
        let (cells, redundancy) = (misses.len() as f64, redundancy(&series));
        // Noise forgets itself before the states have moved. What is left of a wrong flow does not.
        let forgets =
            redundancy < (cells / FEWEST_INDEPENDENT).clamp(2.0, (evidence.stride / self.every as f64).max(2.0));
        let miss = (misses.iter().sum::<f64>() / cells).sqrt();
        let is_seen = evidence.stride > COARSE || loudness < LOUDEST.powi(2) * redundancy;
        let is_noise = miss < evidence.resolution() || evidence.is_noisy() && forgets && is_seen;
        let is_quiet = evidence.is_noisy() && loudness < LOUDEST.powi(2) && is_excused;
        let (windows, factors) = (shooting.windows(), shooting.parameters.clone());
        Rung {
            length,
            windows,
            factors,
            is_usual,
            deviance,
            redundancy,
            noise,
            miss,
            worst,
            is_quiet,
            is_noise: is_noise && is_excused,
        }
    }

    /// The best rung, and whether no longer windows could be asked for.
    pub(super) fn ascend(&self, shooting: &mut Shooting, count: usize, is_cut: bool, pace: Pace<'_>) -> (Rung, bool) {
        let longest = self.spans.iter().map(|span| span.rows.len().div_ceil(self.every)).max().unwrap_or(0);
        let mut best = self.climb(shooting, count, self.first_length(), is_cut);
        // Where a flow is most sensitive, a few windows lose their way and drag the numbers along.
        if self.expects_noise && !best.is_noise && !is_cut {
            shooting.parameters.fill(1.0);
            shooting.exchange(self.windows(best.length));
            shooting.estimate_starts(&self.free, best.length);
            let is_usual = usual(&shooting.mean_squares());
            shooting.retain(&is_usual);
            let robust = self.climb(shooting, count, best.length, true);
            if robust.is_noise && is_usual.iter().filter(|&&own| !own).count() * GROWTH < is_usual.len() {
                shooting.exchange(self.windows(best.length));
                shooting.estimate_starts(&self.free, best.length);
                return (Rung { is_noise: true, ..self.assess(shooting, best.length, true) }, false);
            }
        }
        let redundancy = best.redundancy;
        let score = |rung: &Rung| {
            rung.deviance / redundancy
                + self.tariff(redundancy, rung.deviance).numbers(count + rung.windows.len() * self.free.len())
        };
        // An exact start needs no longer window, and a flow that is far from the noise gains nothing from one.
        let is_near = best.miss < 3.0 * self.evidence.noise_level() || longest <= GROWTH * best.length;
        while best.length < longest && !self.free.is_empty() && is_near && pace.carry_on(1.0) {
            shooting.parameters = best.factors.clone();
            shooting.set_noise(&best.noise);
            shooting.exchange(self.windows(GROWTH * best.length));
            let longer = self.climb(shooting, count, GROWTH * best.length, is_cut);
            if score(&longer) >= score(&best) {
                shooting.parameters = best.factors.clone();
                let [short, long] = [&best, &longer].map(|rung| {
                    shooting.exchange(rung.windows.clone());
                    shooting.amplification(&self.free)
                });
                // Errors may grow with the time in any flow, and much faster only in chaos.
                let is_chaotic = long * best.miss > 1.0 && long > 2.0 * GROWTH as f64 * short;
                return (best, is_chaotic || is_cut);
            }
            best = longer;
        }
        let is_whole = best.length >= longest;
        (best, is_whole)
    }
}
