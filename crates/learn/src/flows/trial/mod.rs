//! Fits a draft through the solver, and says how much evidence it has.
//!
//! All drafts meet the same rows. Short windows forgive a rough start, and then grow for as long as the evidence prefers
//! fewer starts, up to whole runs. So a draft that ends on those has been simulated freely.

mod rung;

use std::collections::BTreeMap;

use faer::linalg::solvers::Solve;

use super::Draft;
use crate::estimate::normal::{Normal, information};
use crate::estimate::{DECISIVE, NoiseModel};
use crate::search::{Findings, GROWTH};
use crate::statistics::median;
use crate::symbolic::{Numbers, Tariff};
use crate::{Evidence, Pace, Span, Window};
use rung::Rung;

/// More numbers than this are left as regression gave them.
const MOST_POLISHED: usize = 120;
/// The numbers that one pass solves for: rows, times states, times unknowns. Without noise, fewer tell as much.
const WORK: [usize; 2] = [200_000, 600_000];
const MOST_ROWS: [usize; 2] = [2000, 8000];
/// Where there are more rows than that, they come from at least so many places.
const FEWEST_SPANS: [usize; 2] = [40, 8];
/// The first windows, without noise and with it: as long as the states take to move by so many deviations.
const REACH: [f64; 2] = [1.0, 5.0];
const FEWEST_ROWS: usize = 12;
/// More rows than this for each deviation are thinned, if they are too many.
const ROWS_PER_DEVIATION: f64 = 30.0;
/// Under noise, the solver's error is this share of the least deviation.
const TOLERANCE: f64 = 1e-3;
/// Normal noise is never so many deviations out.
const OUTLIER: f64 = 6.0;
/// A flow is determined if its numbers' errors move a solution by less than this many deviations. Six times as
/// much, as a slightly wrong formula may give, would be a tenth of the variance.
const DETERMINED: f64 = 0.05;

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
    /// Those that are fitted.
    rows: usize,
    free: Vec<usize>,
    /// Of each standardised state that is measured.
    noise: Vec<Option<NoiseModel>>,
    saw_all: bool,
    /// Whether the runs were cut into spans too short to stand for them.
    is_brief: bool,
    /// Whether a search has found a flow that leaves only noise.
    expects_noise: bool,
    /// The state at some rows, as a search has fitted it.
    path: &'a BTreeMap<usize, Vec<f64>>,
}

impl<'a> Trial<'a> {
    /// For drafts of about so many `numbers`.
    pub fn new(whole: &'a Evidence<'a>, numbers: usize, Findings { noise, path, is_near, .. }: &'a Findings) -> Self {
        let (mut evidence, free, is_noisy) = (whole.as_measured(), whole.uncertain(), whole.is_noisy());
        let (moving, level) = (evidence.design.moving(), evidence.noise_level().max(evidence.resolution()));
        let of_state = |(state, emphasis): (usize, f64)| {
            let found = moving.binary_search(&state).ok().and_then(|k| *noise.get(k)?).filter(|_| is_noisy);
            let standard = |own: NoiseModel| NoiseModel {
                constant: own.constant / evidence.design.scaling.scale[state],
                correlation: None,
                ..own
            };
            (emphasis > 0.0).then(|| found.map_or(NoiseModel::white(level / emphasis), standard))
        };
        let noise: Vec<_> = evidence.emphasis().into_iter().enumerate().map(of_state).collect();
        let grows = noise.iter().map(|own| own.is_some_and(|own| own.varies()));
        evidence.design.scaling.mean.iter_mut().zip(grows).filter(|own| own.1).for_each(|own| *own.0 = 0.0);

        let unknowns = numbers.min(MOST_POLISHED) + free.len() + 1;
        let most = (WORK[usize::from(is_noisy)] / unknowns / evidence.runs.width())
            .clamp(4 * FEWEST_ROWS, MOST_ROWS[usize::from(is_noisy)]);
        let spans = evidence.inner(&evidence.split.joined());
        let rows: usize = spans.iter().map(|span| span.rows.len()).sum();
        let every = ((evidence.stride / ROWS_PER_DEVIATION) as usize).min(rows / most + 1);
        let every = if evidence.design.inputs == 0 { every.clamp(1, Span::coarsest(&spans)) } else { 1 };
        let (room, longest) = (most * every, (most / FEWEST_SPANS[usize::from(is_noisy)]).max(FEWEST_ROWS) * every);
        let is_cut = rows > room && spans.iter().any(|span| span.rows.len() > longest);
        let is_brief = is_cut && is_noisy && (longest as f64) < GROWTH as f64 * REACH[1] * evidence.stride;
        let spans = if rows > room { Span::thinned(Span::parts(&spans, longest, usize::MAX), room) } else { spans };
        let fitted = spans
            .iter()
            .flat_map(|span| span.rows.clone().step_by(every))
            .filter(|&row| !evidence.split.hides(row))
            .count();
        Trial {
            evidence,
            spans,
            every,
            rows: fitted,
            is_brief,
            free,
            noise,
            saw_all: rows <= most,
            expects_noise: is_noisy && *is_near,
            path,
        }
    }

    pub fn tariff(&self, redundancy: f64, deviance: f64) -> Tariff {
        let cells = (self.rows * self.noise.iter().flatten().count()) as f64;
        let noise = ((deviance / cells - 1.0).exp() / std::f64::consts::TAU).sqrt().max(self.evidence.resolution());
        Tariff { states: self.evidence.design.moving().len() + self.evidence.design.inputs, cells, redundancy, noise }
    }

    fn windows(&self, length: usize) -> Vec<Window> {
        let (Evidence { runs, design, split, .. }, own) =
            (&self.evidence, self.noise.len() - 2 * self.evidence.design.inputs);
        let window = |span: Span| {
            let mut rows = span.rows.step_by(self.every).skip_while(|&row| split.hides(row)).peekable();
            let start = self.path.get(rows.peek()?).filter(|_| !self.free.is_empty());
            let times: Vec<f64> = rows.clone().map(|row| runs.times()[row]).collect();
            let cells = |row: usize| {
                let is_hidden = split.hides(row);
                design
                    .scaling
                    .standardise(runs.row(row))
                    .enumerate()
                    .map(move |(k, x)| if is_hidden && k < own { f64::NAN } else { x })
            };
            let mut window =
                (times.len() > 1).then(|| Window::new(&times, rows.flat_map(cells).collect(), design.inputs))?;
            window.start = start.map_or(window.start, |start| design.scaling.standardise(start).collect());
            Some(window)
        };
        Span::parts(&self.spans, length.saturating_mul(self.every), usize::MAX).into_iter().filter_map(window).collect()
    }

    /// By how many deviations the errors of `count` numbers move the solutions, if the starts stay.
    fn looseness(normals: &[Normal], count: usize, rung: &Rung) -> f64 {
        let direct = normals
            .iter()
            .fold(faer::Mat::zeros(count, count), |sum, own| sum + own.matrix.submatrix(0, 0, count, count));
        let shares = information(normals, count).partial_piv_lu().solve(direct);
        let cells = normals.iter().map(|own| own.cells).sum::<usize>() as f64;
        rung.miss * (shares.diagonal().column_vector().sum().abs() * rung.redundancy / cells).sqrt()
    }

    fn first_length(&self) -> usize {
        let reach = REACH[usize::from(!self.free.is_empty())] * self.evidence.stride / self.every as f64;
        if self.free.is_empty() { (reach as usize).clamp(4, FEWEST_ROWS) } else { (reach as usize).max(FEWEST_ROWS) }
    }

    pub fn weigh(&self, mut draft: Draft, pace: Pace<'_>) -> Verdict {
        let (evidence, mut relative) = (&self.evidence, draft.clone());
        let numbers = Numbers::of(&if draft.count() <= MOST_POLISHED { relative.coefficients() } else { Vec::new() });
        numbers.parametrise(relative.coefficients());
        let (count, may_be_spoiled) = (numbers.values.len(), evidence.is_cut || draft.switch.is_some());
        let mut shooting = relative.candidate(evidence).shooting(evidence, count, self.windows(self.first_length()));
        shooting.set_noise(&self.noise);
        shooting.loosen(
            TOLERANCE
                * self.noise.iter().flatten().map(|own| own.constant).fold(1e-3, f64::min)
                * f64::from(evidence.is_noisy()),
        );
        let (rung, mut is_whole) = self.ascend(&mut shooting, count, may_be_spoiled, pace);

        shooting.parameters = rung.factors.clone();
        shooting.set_noise(&rung.noise);
        shooting.exchange(rung.windows.clone());
        shooting.retain(&rung.is_usual);
        let (normals, fitted) = (shooting.linearise(count, &self.free), shooting.descend(0, &[], usize::MAX, 0));
        let (squares, cells) = normals.iter().fold((0.0, 0), |sums, own| (sums.0 + own.squares, sums.1 + own.cells));
        // Where the solver's error is what is left, all of that may be a bias.
        let mut chance = if rung.miss < evidence.resolution() {
            squares.max(1e-9) / 9.0
        } else {
            squares / cells.max(1) as f64 * rung.redundancy
        };
        let mut errors = None;
        // Rounding goes by the curvature, which does not reach far along a bent valley.
        let values = loop {
            let (values, own) = numbers.settled(&rung.factors, &normals, chance);
            let first = errors.get_or_insert((own, chance)).1;
            shooting.parameters = values.iter().zip(&numbers.values).map(|(now, before)| now / before).collect();
            shooting.exchange(rung.windows.clone());
            shooting.retain(&rung.is_usual);
            if chance < 1e-7 * first
                || !first.is_normal()
                || shooting.descend(0, &self.free, usize::MAX, 3) - fitted <= count as f64 * DECISIVE * first
            {
                break values;
            }
            chance *= 0.01;
        };
        // Over whole runs, a solver's error may grow to its root.
        if self.free.is_empty() && rung.is_noise {
            shooting
                .exchange(self.windows(GROWTH.pow(2) * self.first_length().max(evidence.stride as usize / self.every)));
            is_whole = median(shooting.mean_squares())
                * self.noise.iter().flatten().map(|own| own.constant.powi(2)).sum::<f64>()
                < evidence.resolution();
        }
        let reach = match (rung.is_noise, is_whole) {
            (false, _) if rung.is_quiet && rung.length > self.first_length() => Reach::Nearly,
            (false, _) => Reach::Nowhere,
            (true, false) => Reach::Briefly,
            (true, true) if self.is_brief => Reach::Briefly,
            // Where the noise has most of the variance, it is all that there is to leave.
            (true, true) if rung.miss.powi(2) > 0.5 => Reach::Briefly,
            (true, true) if count > 0 && Self::looseness(&normals, count, &rung) > DETERMINED => Reach::Loosely,
            (true, true) => Reach::Throughout,
        };
        numbers.set(draft.coefficients(), &values, &errors.unwrap_or_default().0);
        let numbers = draft.count() + rung.windows.len() * self.free.len();
        let has_outliers = rung.worst > OUTLIER || !is_whole || !self.saw_all;
        Verdict {
            draft,
            reach,
            deviance: rung.deviance,
            redundancy: rung.redundancy,
            numbers,
            has_outliers,
            saw_all: self.saw_all,
        }
    }
}
