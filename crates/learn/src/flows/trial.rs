//! Fits a draft through the solver, and says how much evidence it has.
//!
//! All drafts meet the same rows. Short windows forgive a rough start, and then grow for as long as the evidence prefers
//! fewer starts, up to whole runs. So a draft that ends on those has been simulated freely.

use std::collections::BTreeMap;

use faer::linalg::solvers::Solve;

use super::Draft;
use crate::estimate::normal::{Normal, information};
use crate::estimate::{Cell, DECISIVE, NoiseModel, Residuals};
use crate::search::{Findings, GROWTH};
use crate::statistics::{median, redundancy};
use crate::survey::MEDIAN_SIZE;
use crate::symbolic::{Numbers, Tariff};
use crate::{Evidence, Pace, Shooting, Span, Window, usual};

/// More numbers than this are left as regression gave them.
const MOST_POLISHED: usize = 120;
/// The numbers that one pass solves for: rows, times states, times unknowns. Without noise, fewer tell as much.
const WORK: [usize; 2] = [200_000, 600_000];
const MOST_ROWS: [usize; 2] = [2000, 8000];
/// That counts on so many steps for each row. A draft that takes more is fitted to fewer windows.
const STEPS_PER_ROW: f64 = 3.0;
/// Where there are more rows than that, they come from at least so many places.
const FEWEST_SPANS: [usize; 2] = [40, 8];
/// The first windows, without noise and with it: as long as the states take to move by so many deviations.
const REACH: [f64; 2] = [1.0, 5.0];
const FEWEST_ROWS: usize = 12;
/// More rows than this for each deviation are thinned, if they are too many.
const ROWS_PER_DEVIATION: f64 = 30.0;
/// Under noise, the solver's error is this share of the least deviation.
const TOLERANCE: f64 = 1e-3;
/// With fewer rows for a deviation, any misfit looks like noise. There the residuals must also be within this factor of
/// what the rows' own roughness showed.
const COARSE: f64 = 3.0;
const LOUDEST: f64 = 2.0;
/// Residuals that go together can be told from a missing term only if so many of them are independent.
const FEWEST_INDEPENDENT: f64 = 100.0;
/// Where slight breaks or a guard's error may spoil windows, this share of them is excused.
const MOST_MISSED: f64 = 0.08;
/// Without noise, a window is not spoiled by less than this many times the resolution.
const SLIGHT: f64 = 100.0;
/// The degrees of freedom of the noise there (Lange, Little and Taylor, 1989).
const TAILS: f64 = 4.0;
/// Normal noise is never so many deviations out.
const OUTLIER: f64 = 6.0;
/// A flow is determined if its numbers' errors move a solution by less than this many deviations.
const DETERMINED: f64 = 0.1;

/// How far formulas explain the rows.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Reach {
    Nowhere,
    /// In long windows they leave little more than noise, though that little has a course.
    Nearly,
    /// They leave only noise in windows, and go astray in longer ones.
    Briefly,
    /// They leave only noise in whole runs, but so would quite other numbers, from other starts.
    Loosely,
    /// They leave only noise in whole runs, or for as long as chaos allows.
    Throughout,
}

pub struct Verdict {
    pub draft: Draft,
    pub reach: Reach,
    /// As if the cells were independent.
    pub deviance: f64,
    pub redundancy: f64,
    /// With the starts.
    pub numbers: usize,
    pub has_outliers: bool,
    /// Whether every row had a part.
    pub saw_all: bool,
}

impl Verdict {
    /// Whether no other draft could have much more evidence. Real rods and hinges are never quite rigid.
    pub fn is_enough(&self) -> bool {
        self.reach > Reach::Nearly || self.reach == Reach::Nearly && self.draft.machine.is_some()
    }
}

pub struct Trial<'a> {
    /// Its standardised states have the data's zero, as noise may grow with a signal.
    evidence: Evidence<'a>,
    spans: Vec<Span>,
    every: usize,
    free: Vec<usize>,
    /// Of each standardised state that is measured.
    noise: Vec<Option<NoiseModel>>,
    saw_all: bool,
    /// The state at some rows, as a search has fitted it.
    path: &'a BTreeMap<usize, Vec<f64>>,
}

/// A fit on windows of one length.
struct Rung {
    length: usize,
    windows: Vec<Window>,
    factors: Vec<f64>,
    /// Those that are like most, where some may be spoiled.
    is_usual: Vec<bool>,
    deviance: f64,
    redundancy: f64,
    noise: Vec<Option<NoiseModel>>,
    /// Of the usual windows, in deviations of the states.
    miss: f64,
    is_noise: bool,
    /// Whether they are no larger than noise, whatever else they are.
    is_quiet: bool,
    /// The greatest miss, in the noise's deviations.
    worst: f64,
}

impl<'a> Trial<'a> {
    /// For drafts of about so many `numbers`.
    pub fn new(whole: &'a Evidence<'a>, numbers: usize, Findings { noise, path, .. }: &'a Findings) -> Self {
        let (mut evidence, free, is_noisy) = (whole.as_measured(), whole.uncertain(), whole.is_noisy());
        let (moving, level) = (evidence.design.moving(), evidence.noise_level().max(evidence.resolution()));
        let of_state = |(state, emphasis): (usize, f64)| {
            let found = moving.binary_search(&state).ok().and_then(|k| *noise.get(k)?).filter(|_| is_noisy);
            let standard = |own: NoiseModel| NoiseModel { constant: own.constant / evidence.design.scaling.scale[state], correlation: None, ..own };
            (emphasis > 0.0).then(|| found.map_or(NoiseModel::white(level / emphasis), standard))
        };
        let noise: Vec<_> = evidence.emphasis().into_iter().enumerate().map(of_state).collect();
        let grows = noise.iter().map(|own| own.is_some_and(|own| own.varies()));
        evidence.design.scaling.mean.iter_mut().zip(grows).filter(|own| own.1).for_each(|own| *own.0 = 0.0);

        let unknowns = numbers.min(MOST_POLISHED) + free.len() + 1;
        let most = (WORK[usize::from(is_noisy)] / unknowns / evidence.runs.width()).clamp(4 * FEWEST_ROWS, MOST_ROWS[usize::from(is_noisy)]);
        let spans = evidence.inner(&evidence.split.joined());
        let rows: usize = spans.iter().map(|span| span.rows.len()).sum();
        let every = ((evidence.stride / ROWS_PER_DEVIATION) as usize).min(rows / most + 1);
        let every = if evidence.design.inputs == 0 { every.max(1) } else { 1 };
        let (room, longest) = (most * every, (most / FEWEST_SPANS[usize::from(is_noisy)]).max(FEWEST_ROWS) * every);
        let spans = if rows > room { Span::thinned(Span::parts(&spans, longest, usize::MAX), room) } else { spans };
        Trial { evidence, spans, every, free, noise, saw_all: rows <= most, path }
    }

    pub fn tariff(&self, redundancy: f64, deviance: f64) -> Tariff {
        let rows = self.spans.iter().map(|span| span.rows.len().div_ceil(self.every)).sum::<usize>();
        let cells = (rows * self.noise.iter().flatten().count()) as f64;
        let noise = ((deviance / cells - 1.0).exp() / std::f64::consts::TAU).sqrt().max(self.evidence.resolution());
        Tariff { states: self.evidence.design.moving().len() + self.evidence.design.inputs, cells, redundancy, noise }
    }

    fn windows(&self, length: usize) -> Vec<Window> {
        let (Evidence { runs, design, split, .. }, own) = (&self.evidence, self.noise.len() - 2 * self.evidence.design.inputs);
        let window = |span: Span| {
            let mut rows = span.rows.step_by(self.every).skip_while(|&row| split.hides(row)).peekable();
            let start = self.path.get(rows.peek()?).filter(|_| !self.free.is_empty());
            let times: Vec<f64> = rows.clone().map(|row| runs.times()[row]).collect();
            let cells = |row: usize| {
                let is_hidden = split.hides(row);
                design.scaling.standardise(runs.row(row)).enumerate().map(move |(k, x)| if is_hidden && k < own { f64::NAN } else { x })
            };
            let mut window = (times.len() > 1).then(|| Window::new(&times, rows.flat_map(cells).collect(), design.inputs))?;
            window.start = start.map_or(window.start, |start| design.scaling.standardise(start).collect());
            Some(window)
        };
        Span::parts(&self.spans, length.saturating_mul(self.every), usize::MAX).into_iter().filter_map(window).collect()
    }

    /// For each measured state, its cells in each window.
    fn residuals(&self, shooting: &mut Shooting) -> Vec<(usize, Residuals)> {
        let measured = (0..self.noise.len()).filter(|&state| self.noise[state].is_some());
        let mut all: Vec<_> = measured.map(|state| (state, Residuals { series: Vec::new(), floor: self.evidence.resolution() })).collect();
        for (solution, record) in shooting.solutions().iter().zip(shooting.records()) {
            for (state, residuals) in &mut all {
                let cell = |(row, &time): (usize, &f64)| {
                    let (measured, mean) = (record.cell(row, *state), solution.get(row * self.noise.len() + *state));
                    let mean = mean.copied().filter(|mean| (mean - measured).abs() < Shooting::WORST_MISS);
                    Cell { row, time, measured, mean: mean.unwrap_or(measured + Shooting::WORST_MISS), deviation: 0.0 }
                };
                residuals.series.push(record.times.iter().enumerate().map(cell).filter(|cell| !cell.measured.is_nan()).collect());
            }
        }
        all
    }

    /// Fits `count` factors and the starts, on windows of some length.
    fn climb(&self, shooting: &mut Shooting, count: usize, length: usize, may_be_spoiled: bool) -> Rung {
        let (free, stride) = (&self.free, (shooting.steps_per_row() / STEPS_PER_ROW) as usize);
        let stride = stride.min(shooting.records().len() / GROWTH).max(1);
        let mut all = (stride > 1).then(|| shooting.retain(&(0..shooting.records().len()).map(|k| k % stride == 0).collect::<Vec<_>>()));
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
        let (tails, limit) = (may_be_spoiled.then_some(TAILS), (3.0 * median(squares.clone())).max(if evidence.is_noisy() { 0.0 } else { SLIGHT.powi(2) }));
        let missed = squares.iter().filter(|&&own| tails.is_some() && own > limit).count() as f64 / squares.len() as f64;
        let is_usual = if may_be_spoiled { usual(&squares) } else { vec![true; squares.len()] };
        let (mut noise, mut deviance, mut series, mut misses, mut loudness) = (self.noise.clone(), 0.0, vec![], vec![], 0.0);
        let mut worst = 0.0_f64;
        let (shares, measured) = (evidence.noise_shares(), residuals.len() as f64);
        for (state, residuals) in &mut residuals {
            let own = noise[*state].as_mut().expect("it is measured");
            let heavy = NoiseModel { tails: own.tails.or(tails), ..*own };
            let heavy = (0..if heavy.tails.is_some() { 30 } else { 1 }).fold(heavy, |noise, _| residuals.rescaled(noise));
            deviance += residuals.deviance(&heavy);
            let mut kept = is_usual.iter();
            residuals.series.retain(|_| kept.next() == Some(&true));
            *own = residuals.rescaled(*own);
            let pull = |cell: &Cell| (own.miss(cell) / own.deviation(cell.mean)).clamp(-3.0, 3.0);
            series.extend(residuals.series.iter().map(|cells| cells.iter().map(pull).collect::<Vec<_>>()));
            worst = residuals.series.iter().flatten().map(|cell| (own.miss(cell) / own.deviation(cell.mean)).abs()).fold(worst, f64::max);
            let sizes: Vec<f64> = residuals.series.iter().flatten().map(|cell| own.miss(cell).abs()).collect();
            misses.extend(sizes.iter().map(|size| size * size));
            loudness += (median(sizes) / MEDIAN_SIZE / shares[*state].max(0.3 * evidence.noise_level())).powi(2) / measured;
        }
        let (cells, redundancy) = (misses.len() as f64, redundancy(&series));
        // Noise forgets itself before the states have moved. What is left of a wrong flow does not.
        let forgets = redundancy < (cells / FEWEST_INDEPENDENT).clamp(2.0, (evidence.stride / self.every as f64).max(2.0));
        let miss = (misses.iter().sum::<f64>() / cells).sqrt();
        let is_seen = evidence.stride > COARSE || loudness < LOUDEST.powi(2) * redundancy;
        let is_noise = miss < evidence.resolution() || evidence.is_noisy() && forgets && is_seen;
        let is_quiet = evidence.is_noisy() && loudness < LOUDEST.powi(2) && missed <= MOST_MISSED;
        let (windows, factors) = (shooting.windows(), shooting.parameters.clone());
        Rung { length, windows, factors, is_usual, deviance, redundancy, noise, miss, worst, is_quiet, is_noise: is_noise && missed <= MOST_MISSED }
    }

    /// By how many deviations the errors of `count` numbers move the solutions, if the starts stay.
    fn looseness(normals: &[Normal], count: usize, rung: &Rung) -> f64 {
        let direct = normals.iter().fold(faer::Mat::zeros(count, count), |sum, own| sum + own.matrix.submatrix(0, 0, count, count));
        let shares = information(normals, count).partial_piv_lu().solve(direct);
        let cells = normals.iter().map(|own| own.cells).sum::<usize>() as f64;
        rung.miss * (shares.diagonal().column_vector().sum().abs() * rung.redundancy / cells).sqrt()
    }

    /// The best rung, and whether no longer windows could be asked for. It gives up on a draft that is `hopeless`.
    fn ascend(&self, shooting: &mut Shooting, count: usize, may_be_spoiled: bool, pace: Pace<'_>) -> (Rung, bool) {
        let longest = self.spans.iter().map(|span| span.rows.len().div_ceil(self.every)).max().unwrap_or(0);
        let mut best = self.climb(shooting, count, self.first_length(), may_be_spoiled);
        let redundancy = best.redundancy;
        let score = |rung: &Rung| rung.deviance / redundancy + self.tariff(redundancy, rung.deviance).numbers(count + rung.windows.len() * self.free.len());
        // An exact start needs no longer window, and a flow that is far from the noise gains nothing from one.
        let is_near = best.miss < 3.0 * self.evidence.noise_level() || longest <= GROWTH * best.length;
        while best.length < longest && !self.free.is_empty() && is_near && pace.carry_on(1.0) {
            shooting.set_noise(&best.noise);
            shooting.exchange(self.windows(GROWTH * best.length));
            let longer = self.climb(shooting, count, GROWTH * best.length, may_be_spoiled);
            if score(&longer) >= score(&best) {
                shooting.parameters = best.factors.clone();
                shooting.exchange(longer.windows);
                let is_chaotic = shooting.amplification(&self.free) * best.miss > 1.0;
                return (best, is_chaotic || may_be_spoiled);
            }
            best = longer;
        }
        let is_whole = best.length >= longest;
        (best, is_whole)
    }

    fn first_length(&self) -> usize {
        let reach = REACH[usize::from(!self.free.is_empty())] * self.evidence.stride / self.every as f64;
        if self.free.is_empty() { (reach as usize).clamp(4, FEWEST_ROWS) } else { (reach as usize).max(FEWEST_ROWS) }
    }

    pub fn weigh(&self, mut draft: Draft, pace: Pace<'_>) -> Verdict {
        let (evidence, mut relative) = (&self.evidence, draft.clone());
        let all = Numbers::of(&relative.coefficients());
        let numbers = if all.values.len() <= MOST_POLISHED { Numbers::of(&relative.coefficients()) } else { Numbers::of(&Vec::new()) };
        numbers.parametrise(relative.coefficients());
        let (count, may_be_spoiled) = (numbers.values.len(), evidence.is_cut || draft.switch.is_some());
        let mut shooting = relative.candidate(evidence).shooting(evidence, count, self.windows(self.first_length()));
        shooting.set_noise(&self.noise);
        shooting.loosen(TOLERANCE * self.noise.iter().flatten().map(|own| own.constant).fold(1e-3, f64::min) * f64::from(evidence.is_noisy()));
        let (rung, mut is_whole) = self.ascend(&mut shooting, count, may_be_spoiled, pace);

        shooting.parameters = rung.factors.clone();
        shooting.set_noise(&rung.noise);
        shooting.exchange(rung.windows.clone());
        shooting.retain(&rung.is_usual);
        let (normals, fitted) = (shooting.linearise(count, &self.free), shooting.descend(0, &[], usize::MAX, 0));
        let (squares, cells) = normals.iter().fold((0.0, 0), |sums, own| (sums.0 + own.squares, sums.1 + own.cells));
        // Where the solver's error is what is left, all of that may be a bias.
        let mut chance = if rung.miss < evidence.resolution() { squares.max(1e-9) / 9.0 } else { squares / cells.max(1) as f64 * rung.redundancy };
        let mut errors = None;
        // Rounding goes by the curvature, which does not reach far along a bent valley.
        let values = loop {
            let (values, own) = numbers.settled(&rung.factors, &normals, chance);
            let first = errors.get_or_insert((own, chance)).1;
            shooting.parameters = values.iter().zip(&numbers.values).map(|(now, before)| now / before).collect();
            shooting.exchange(rung.windows.clone());
            shooting.retain(&rung.is_usual);
            if chance < 1e-7 * first || !first.is_normal() || shooting.descend(0, &self.free, usize::MAX, 3) - fitted <= count as f64 * DECISIVE * first {
                break values;
            }
            chance *= 0.01;
        };
        // Over whole runs, a solver's error may grow to its root.
        if self.free.is_empty() && rung.is_noise {
            shooting.exchange(self.windows(GROWTH.pow(2) * self.first_length().max(evidence.stride as usize / self.every)));
            is_whole = median(shooting.mean_squares()) * self.noise.iter().flatten().map(|own| own.constant.powi(2)).sum::<f64>() < evidence.resolution();
        }
        let reach = match (rung.is_noise, is_whole) {
            (false, _) if rung.is_quiet && rung.length > self.first_length() => Reach::Nearly,
            (false, _) => Reach::Nowhere,
            (true, false) => Reach::Briefly,
            (true, true) if count > 0 && Self::looseness(&normals, count, &rung) > DETERMINED => Reach::Loosely,
            (true, true) => Reach::Throughout,
        };
        numbers.set(draft.coefficients(), &values, &errors.unwrap_or_default().0);
        let numbers = Numbers::of(&draft.coefficients()).values.len() + rung.windows.len() * self.free.len();
        if std::env::var("TRACE").is_ok() {
            eprintln!("weighed {reach:?} length {} deviance {:.1} redundancy {:.1} miss {:.2e} loose {:.3} {:?}", rung.length, rung.deviance, rung.redundancy, rung.miss, Self::looseness(&normals, count, &rung), draft.candidate(evidence).design.equations);
        }
        let has_outliers = rung.worst > OUTLIER || !is_whole || !self.saw_all;
        Verdict { draft, reach, deviance: rung.deviance, redundancy: rung.redundancy, numbers, has_outliers, saw_all: self.saw_all }
    }
}
