//! Guards as formulas. A guard is a level of some function that the paths into a kind of event all cross, and that
//! smooth steps never cross the same way.

use std::f64::consts::TAU;

use faer::Mat;

use super::passage::{PARTS, Passage};
use crate::statistics::median;
use crate::symbolic::{Basis, Library, Sum, Table, Term, simplest, sparsest};
use crate::{Evidence, Span};

const SMOOTH_STEPS: usize = 20_000;
/// A smooth step across a guard counts this many times against it.
const FALSE_CROSSING: f64 = 4.0;
/// A guard of several terms must take this many times the events that one of a single term does.
const WORTH_MORE: f64 = 1.25;
const EVENTS_PER_TERM: usize = 4;

/// It fires where `sum` rises through zero, or where it falls.
#[derive(Clone)]
pub struct Guard {
    pub sum: Sum,
    pub is_rising: bool,
    /// Whether the guard is the sine of the sum, which is then a phase in time.
    pub is_periodic: bool,
    /// Whether no state that stays continuous tells when the events were. A change of the level could then be made
    /// up for by the update, and only the rows before the events settle it.
    pub is_pinned: bool,
}

pub struct Found {
    pub guard: Guard,
    /// The passages that cross it, each with the share of the break at which it does.
    pub crossings: Vec<(usize, f64)>,
    score: f64,
}

pub struct Search<'a> {
    evidence: &'a Evidence<'a>,
    passages: &'a [Passage],
    /// For each passage its onward path's start, its likeliest event and its end, each with its time.
    paths: Vec<f64>,
    /// The two ends of some smooth steps, and how many steps each stands for.
    steps: (Vec<f64>, f64),
    tolerance: &'a [f64],
}

/// The values of some function: along each passage, at the smooth steps, and how far noise moves it.
struct Levels {
    paths: Vec<[f64; 3]>,
    steps: Vec<[f64; 2]>,
    blur: f64,
}

impl<'a> Search<'a> {
    pub fn new(evidence: &'a Evidence<'a>, passages: &'a [Passage], tolerance: &'a [f64]) -> Self {
        let paths = passages.iter().flat_map(|one| [0.0, one.share(), 1.0].map(|share| one.arriving(share))).flatten();
        // Steps over several rows rise above the noise.
        let windows = Span::windows(&evidence.split.training, if evidence.is_noisy() { 4 } else { 2 }, SMOOTH_STEPS, 1);
        let ends = windows.iter().flat_map(|window| [window.rows.start, window.rows.end - 1]);
        let rows = ends.flat_map(|row| [evidence.runs.row(row), &[evidence.runs.times()[row]]].concat()).collect();
        let weight = evidence.split.intervals() as f64 / (windows.len() * (windows[0].rows.len() - 1)) as f64;
        Search { evidence, passages, paths: paths.collect(), steps: (rows, weight), tolerance }
    }

    fn levels(&self, pattern: String) -> Levels {
        let (term, width) = ([Term::new(pattern)], self.evidence.runs.width() + 1);
        let mut table = Table::values(&term, width);
        let [paths, steps] = [&self.paths, &self.steps.0].map(|rows| table.at(rows).col_as_slice(0).to_vec());
        let shaken = |state: usize| {
            let rows = self.paths.chunks(3 * width).take(100).flat_map(|path| {
                path[..width]
                    .iter()
                    .copied()
                    .chain((0..width).map(move |k| if k == state { self.tolerance[k] } else { 0.0 }))
            });
            rows.collect::<Vec<f64>>()
        };
        let mut slopes = Table::slopes(&term, width);
        let squares: f64 = (0..width - 1).map(|state| slopes.at(&shaken(state)).squared_norm_l2()).sum();
        let blur = 0.5 * (squares / self.passages.len().min(100) as f64).sqrt();
        Levels { paths: paths.as_chunks().0.to_vec(), steps: steps.as_chunks().0.to_vec(), blur }
    }

    /// The open passages that rise through a level, and what that leaves after the smooth steps that do.
    fn crossings(&self, levels: &Levels, open: &[usize], sign: f64, level: f64) -> (Vec<(usize, f64)>, f64) {
        let crossing = |&index: &usize| {
            let [from, _, to] = levels.paths[index].map(|value| sign * (value - level));
            (from < levels.blur && to > -levels.blur && to > from - levels.blur)
                .then(|| (index, (from / (from - to)).clamp(0.0, 1.0)))
        };
        let crossings: Vec<(usize, f64)> =
            open.iter().filter_map(crossing).filter(|(_, share)| share.is_finite()).collect();
        let crosses =
            |step: &&[f64; 2]| sign * (step[0] - level) < -levels.blur && sign * (step[1] - level) > levels.blur;
        let false_ones = levels.steps.iter().filter(crosses).count() as f64 * self.steps.1;
        let score = crossings.len() as f64 - FALSE_CROSSING * false_ones;
        (crossings, score)
    }

    /// The best level of a sum, in either direction.
    fn best_level(&self, sum: &Sum, levels: &Levels, open: &[usize]) -> Option<Found> {
        let mut best: Option<Found> = None;
        for sign in [1.0, -1.0] {
            let mut rest = open.to_vec();
            for _ in 0..3 {
                let Some(rough) =
                    busiest(rest.iter().map(|&index| levels.paths[index].map(|value| sign * value)), levels.blur)
                else {
                    break;
                };
                let (crossings, _) = self.crossings(levels, &rest, sign, sign * rough);
                let met = crossings.iter().filter(|&&(index, _)| self.passages[index].meeting.is_some());
                let met: Vec<f64> = met.map(|&(index, _)| levels.paths[index][1]).collect();
                let is_pinned = 2 * met.len() <= crossings.len();
                let widths =
                    crossings.iter().map(|&(index, _)| (levels.paths[index][2] - levels.paths[index][0]).abs());
                let reach = 0.3 * levels.blur + 3.0 * widths.sum::<f64>() / (crossings.len() as f64).powi(2).max(36.0);
                let level = if is_pinned { simplest(sign * rough, reach).1 } else { median(met) };
                rest.retain(|index| crossings.binary_search_by_key(index, |crossing| crossing.0).is_err());
                let (crossings, score) = self.crossings(levels, open, sign, level);
                if best.as_ref().is_none_or(|best| score > best.score) {
                    let mut sum = sum.clone();
                    sum.terms.push(Term::new("1"));
                    sum.coefficients.push(-level);
                    best = Some(Found {
                        guard: Guard { sum, is_rising: sign > 0.0, is_periodic: false, is_pinned },
                        crossings,
                        score,
                    });
                }
            }
        }
        best
    }

    /// The sum that is most nearly the same at all of some events.
    fn surface(&self, terms: &[Term], group: &[usize]) -> Option<Sum> {
        let width = self.evidence.runs.width() + 1;
        let (mut table, mut group) = (Table::values(&[&[Term::new("1")], terms].concat(), width), group.to_vec());
        let mut best = None;
        // Events of other kinds are among them, so the worst are dropped and the rest fitted again.
        for round in 0..4 {
            let rows: Vec<f64> =
                group.iter().flat_map(|&index| &self.paths[(3 * index + 1) * width..][..width]).copied().collect();
            let values = table.at(&rows);
            let fit = |target: usize| {
                let others =
                    Mat::from_fn(values.nrows(), values.ncols(), |i, j| if j == target { 0.0 } else { values[(i, j)] });
                let whole = Basis::of(others.as_ref(), 0..others.ncols());
                let spread = Basis::of(values.as_ref(), 0..1).regress(values.col(target)).residual;
                let worth = (30.0 / group.len() as f64).clamp(0.3, 2.0);
                let (_, fit) = sparsest(others.as_ref(), values.col(target), Some(&whole), worth);
                ((fit.residual / spread).max(1e-9).ln() + worth.ln_1p() * fit.terms.len() as f64, target, fit)
            };
            let (_, target, fit) = (1..values.ncols()).map(fit).min_by(|a, b| a.0.total_cmp(&b.0))?;
            let parts = || fit.terms.iter().copied().zip(fit.coefficients.iter().map(|c| -c)).chain([(target, 1.0)]);
            let mut misses: Vec<(f64, usize)> = group
                .iter()
                .enumerate()
                .map(|(row, &index)| (parts().map(|(k, c)| c * values[(row, k)]).sum::<f64>().abs(), index))
                .collect();
            let mut parts: Vec<(usize, f64)> = parts().filter(|&(k, _)| k > 0).collect();
            parts.sort_by_key(|&(k, _)| k);
            let (terms, coefficients) = parts.iter().map(|&(k, c)| (terms[k - 1].clone(), c / parts[0].1)).unzip();
            best = Some(Sum { terms, coefficients });
            misses.sort_by(|a, b| a.0.total_cmp(&b.0));
            misses.truncate(misses.len() - misses.len() / (7 + 3 * round));
            group = misses.into_iter().map(|(_, index)| index).collect();
        }
        best
    }

    /// Events that come at even intervals, at the same times in every run.
    fn clock(&self, open: &[usize]) -> Option<Found> {
        let (mut times, step) =
            (open.iter().map(|&k| self.passages[k].time()).collect::<Vec<f64>>(), self.evidence.split.step);
        times.sort_by(f64::total_cmp);
        let ticks: Vec<f64> = times.chunk_by(|a, b| b - a < 1.5 * step).map(|same| same[same.len() / 2]).collect();
        if ticks.len() < 3 || ticks.len() == times.len() && self.evidence.split.training.len() > 2 * times.len() {
            return None;
        }
        let rough = median(ticks.windows(2).map(|two| two[1] - two[0]).collect());
        let counts = ticks
            .windows(2)
            .scan(0.0, |count, two| Some(*count + ((two[1] - two[0]) / rough).round()).inspect(|now| *count = *now));
        let counts: Vec<f64> = [0.0].into_iter().chain(counts).collect();
        let columns = Mat::from_fn(ticks.len(), 3, |k, column| [1.0, counts[k], ticks[k]][column]);
        let fit = Basis::of(columns.as_ref(), 0..2).regress(columns.col(2));
        let (period, reach) =
            (*fit.coefficients.get(1)?, 1e-3 * step + 2.0 * (fit.residual / ticks.len() as f64).sqrt() * fit.error(1));
        let period = simplest(period, reach).1;
        let phase =
            median(ticks.iter().zip(&counts).map(|(tick, count)| tick - count * period).collect()).rem_euclid(period);
        let terms = vec![Term::state(self.evidence.runs.width()), Term::new("1")];
        let guard = Guard {
            sum: Sum { terms, coefficients: vec![TAU / period, -TAU * phase / period] },
            is_rising: true,
            is_periodic: true,
            is_pinned: false,
        };
        let levels =
            Levels { blur: 0.05 * TAU * step / period, ..self.levels(format!("sin({})", guard.sum.pattern())) };
        let (crossings, score) = self.crossings(&levels, open, 1.0, 0.0);
        // On a cycle any event is regular. Only runs that have it at the same times show that a clock is the cause.
        Some(Found { guard, crossings, score: if ticks.len() == times.len() { 0.7 * score } else { score } })
    }

    /// Finds each crossing on its whole path, and not only from the path's ends.
    fn located(&self, mut found: Found) -> Found {
        let Guard { sum, is_rising, is_periodic, .. } = &found.guard;
        let pattern = sum.pattern();
        let guard = [Term::new(if *is_periodic { format!("sin({pattern})") } else { pattern })];
        let path = |&(index, _): &(usize, f64)| {
            (0..=PARTS).flat_map(move |part| self.passages[index].arriving(part as f64 / PARTS as f64))
        };
        let values = Table::values(&guard, self.evidence.runs.width() + 1).at(&found
            .crossings
            .iter()
            .flat_map(path)
            .collect::<Vec<_>>());
        for ((_, share), path) in found.crossings.iter_mut().zip(values.col_as_slice(0).chunks(PARTS + 1)) {
            if let Some(part) =
                path.windows(2).position(|two| (two[0] < 0.0) == *is_rising && (two[1] < 0.0) != *is_rising)
            {
                *share = (part as f64 + path[part] / (path[part] - path[part + 1])) / PARTS as f64;
            }
        }
        found
    }

    /// One guard after another, each for the most events that are left.
    pub fn guards(&self, mut open: Vec<usize>, fewest: usize) -> Vec<Found> {
        let library = Library::new(self.evidence, self.evidence.design.moving());
        let with_levels = |term: Term| (self.levels(term.pattern.clone()), Sum::of(term));
        let (singles, mut found) =
            (library.for_plain_guards().into_iter().map(with_levels).collect::<Vec<_>>(), Vec::new());
        let better = |best: Option<Found>, next: Found, by: f64| match best {
            Some(best) if next.score <= by * best.score.max(0.0) => Some(best),
            _ => Some(next),
        };
        while open.len() >= fewest {
            let plain = singles.iter().filter_map(|(levels, sum)| self.best_level(sum, levels, &open));
            let mut best = plain.fold(None, |best, next| better(best, next, 1.05));
            best = self.clock(&open).into_iter().fold(best, |best, next| better(best, next, 0.95));
            for group in alike(self.passages, &open).into_iter().take(3) {
                for terms in
                    library.for_guards().into_iter().filter(|terms| EVENTS_PER_TERM * (terms.len() + 1) <= group.len())
                {
                    if best.as_ref().is_some_and(|best| WORTH_MORE * best.score >= group.len() as f64) {
                        break;
                    }
                    let level = |sum: Sum| self.best_level(&sum, &self.levels(sum.pattern()), &open);
                    best = self
                        .surface(&terms, &group)
                        .and_then(level)
                        .into_iter()
                        .fold(best, |best, next| better(best, next, WORTH_MORE));
                }
            }
            let Some(best) = best.filter(|best| best.score >= (fewest as f64).max(0.5 * best.crossings.len() as f64))
            else {
                break;
            };
            // A few events of a large group lie on any surface near the true one.
            let group = alike(self.passages, &best.crossings.iter().map(|crossing| crossing.0).collect::<Vec<_>>());
            let kin = alike(self.passages, &open)
                .into_iter()
                .find(|all| all.contains(&group[0][0]))
                .map_or(0, |all| all.len());
            if 6 * best.crossings.len() < kin {
                break;
            }
            open.retain(|index| best.crossings.binary_search_by_key(index, |crossing| crossing.0).is_err());
            found.push(self.located(best));
        }
        found
    }
}

/// The middle of the levels that the most of some paths rise through.
fn busiest(paths: impl Iterator<Item = [f64; 3]>, blur: f64) -> Option<f64> {
    let rising = paths.filter(|[from, _, to]| to > from);
    let mut ends: Vec<(f64, i32)> = rising.flat_map(|[from, _, to]| [(from - blur, 1), (to + blur, -1)]).collect();
    ends.sort_by(|a, b| a.0.total_cmp(&b.0));
    let depths = ends.windows(2).scan(0, |depth, two| {
        *depth += two[0].1;
        Some((*depth, 0.5 * (two[0].0 + two[1].0)))
    });
    depths.max_by_key(|&(depth, _)| depth).map(|(_, level)| level)
}

/// Groups of passages, the largest first, in which the same states jump. If only one does, it jumps the same way.
pub fn alike(passages: &[Passage], open: &[usize]) -> Vec<Vec<usize>> {
    let signature = |&index: &usize| {
        let signs = &passages[index].signs;
        let is_lone = signs.iter().filter(|&&sign| sign != 0).count() == 1;
        signs.iter().map(|&sign| if is_lone { sign } else { sign.abs() }).collect::<Vec<i8>>()
    };
    let mut order = open.to_vec();
    order.sort_by_cached_key(signature);
    let mut groups: Vec<Vec<usize>> = order.chunk_by(|a, b| signature(a) == signature(b)).map(Vec::from).collect();
    groups.sort_by_key(|group| std::cmp::Reverse(group.len()));
    groups
}
