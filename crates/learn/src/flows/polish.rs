//! Fits a draft's coefficients through the solver.
//!
//! Short windows forgive a rough start. Under noise they also leave a frequency or a slow decay uncertain, so the windows
//! then grow for as long as the formulas follow them.

use super::Draft;
use crate::symbolic::{Ending, parametrise};
use crate::{Evidence, Shooting, Span};

/// More coefficients than this are left as regression gave them.
const MOST_POLISHED: usize = 120;
const FEW_POLISHED: usize = 12;
/// A flow that explains the rows may miss this share of the windows, where noise or a slight break excuses it.
const MOST_MISSED: f64 = 0.08;
/// The solutions in one pass of polishing: windows, times unknowns, times states.
const POLISHING_WORK: usize = 60_000;
const GROWTH: usize = 4;
/// The rows in all the long windows.
const LONG_ROWS: usize = 5000;
/// Longer windows are followed if their mean squared miss is within this many times that of the first.
const MOST_WORSENING: f64 = 1.5;

/// How far formulas explain the rows, up to the noise.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Reach {
    Nowhere,
    /// They miss by a few times the noise.
    Nearly,
    /// Longer windows go astray, by chaos or for want of a slight term.
    Briefly,
    Throughout,
}

struct Polisher<'a> {
    evidence: &'a Evidence<'a>,
    count: usize,
    /// The states of each start that are fitted too.
    free: Vec<usize>,
    shooting: Shooting,
}

impl Polisher<'_> {
    fn descend(&mut self, rows: usize) -> f64 {
        self.shooting.descend(self.count, &self.free, rows, 8)
    }

    fn freedom(&self) -> f64 {
        let measured = self.evidence.emphasis().iter().filter(|&&emphasis| emphasis > 0.0).count();
        let of_window = |rows: usize| (rows * measured).saturating_sub(self.free.len());
        self.shooting.lengths().map(of_window).sum::<usize>().max(1) as f64
    }

    /// From the cost on the present windows, of `rows` rows, to that on the longest that can be followed, and how long those are.
    fn lengthen(&mut self, mut rows: usize, mut cost: f64) -> (f64, Reach) {
        // A few windows, less their worst, may miss by less than the noise.
        let limit = (MOST_WORSENING * cost / self.freedom()).max(1.2 * self.evidence.noise_level().powi(2));
        let spans = &self.evidence.split.training;
        let longest = spans.iter().map(|span| span.rows.len()).max().unwrap_or(0).min(LONG_ROWS);
        while rows < longest {
            let mut parts = Span::parts(spans, GROWTH * rows, LONG_ROWS);
            parts.retain(|part| part.rows.len() > 2 * self.free.len());
            let offered: usize = parts.iter().map(|part| part.rows.len()).sum();
            let windows = self.shooting.exchange(self.evidence.shots_of(parts));
            let weights = self.shooting.parameters.clone();
            self.shooting.estimate_starts(&self.free, rows);
            if self.evidence.is_cut {
                self.shooting.descend(0, &self.free, usize::MAX, 2);
                self.shooting.drop_worse_than(3.0 * limit);
            }
            let longer = self.descend(usize::MAX);
            let kept: usize = self.shooting.lengths().sum();
            if longer / self.freedom() > limit || 3 * kept <= 2 * offered {
                self.shooting.parameters = weights;
                self.shooting.exchange(windows);
                return (cost, Reach::Briefly);
            }
            (rows, cost) = (GROWTH * rows, longer);
        }
        (cost, Reach::Throughout)
    }
}

impl Draft {
    pub fn polish(&mut self, evidence: &Evidence<'_>) -> Reach {
        let (mut relative, free, measured) = (self.clone(), evidence.uncertain(), &evidence.as_measured());
        let count = Some(relative.coefficients().len()).filter(|&count| count <= MOST_POLISHED).unwrap_or(0);
        parametrise(relative.coefficients().into_iter().take(count).collect());
        let most = (POLISHING_WORK / (count + free.len() + 1) / evidence.runs.width()).clamp(4, 150);
        let (reach, rows) =
            if free.is_empty() { (1.0, [4, 12]) } else { (5.0, [12, (evidence.split.intervals() / 5).clamp(12, 150)]) };
        let windows = measured.shots(&evidence.inner(&evidence.split.training), reach, rows, most);
        let (rows, shooting) = (windows[0].rows(), relative.candidate(evidence).shooting(measured, count, windows));
        let mut polisher = Polisher { evidence: measured, count, free, shooting };
        // The work above counts on a few steps for each row, and a long formula that is stiff takes dozens.
        if count > FEW_POLISHED {
            let per_window = polisher.freedom() as usize / polisher.shooting.lengths().len();
            polisher.shooting.thin(4.0, (2 * count).div_ceil(per_window.max(1)).max(4));
        }
        if !polisher.free.is_empty() {
            polisher.shooting.descend(count, &polisher.free, rows.div_ceil(3).max(4), 2);
        }
        let (mut cost, mut missed) = (polisher.descend(rows), 0.0);
        // Between breaks, a slight one may have gone unseen.
        if evidence.is_cut || self.switch.is_some() {
            missed = polisher.shooting.drop_outliers();
            cost = polisher.descend(rows);
        }
        let is_near = cost / polisher.freedom() < (3.0 * measured.noise_level()).powi(2);
        let mut followed = Reach::Throughout;
        if evidence.is_noisy() && is_near && (1..=2 * FEW_POLISHED).contains(&count) {
            (cost, followed) = polisher.lengthen(rows, cost);
        }
        let (freedom, Polisher { mut shooting, free, .. }) = (polisher.freedom(), polisher);
        let normals = if count > 0 { shooting.linearise(count, &free) } else { Vec::new() };
        let is_white =
            measured.is_noisy() && crate::statistics::is_white(&shooting.misses(usize::MAX), evidence.runs.width());
        let ending = Ending { factors: &shooting.parameters, normals: &normals, cost, freedom, is_white };
        let is_noise = ending.settle(measured, self.coefficients().into_iter().take(count).collect())
            && missed <= if evidence.is_cut || evidence.is_noisy() { MOST_MISSED } else { 0.01 };
        match (is_noise, is_near) {
            (true, _) => followed,
            (false, true) => Reach::Nearly,
            (false, false) => Reach::Nowhere,
        }
    }
}
