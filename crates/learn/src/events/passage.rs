//! What the flow makes of a break: the path onward from the row before it, and the path back from the row after it.

use saltus_solve::{Method, Projection, Request, Settings, Solver, Stepping};

use super::breaks::{Break, NOTABLE};
use crate::statistics::quantile;
use crate::{Candidate, Evidence, Span};

/// The paths are sampled at this many intervals across the break.
pub const PARTS: usize = 24;
const ORDINARY_STEPS: usize = 400;

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Nature {
    /// The flow passes through every row.
    Smooth,
    /// The flow gets across, perhaps in a frame more or fewer: an outlier, or a fault of timing.
    Glitch,
    /// Rows within it are on neither path, so it is several events, or it is not sudden at all.
    Unresolved,
    Event,
}

pub struct Passage {
    pub at: Break,
    pub nature: Nature,
    /// Rows of the state and then the time, in the data's units.
    onward: Vec<f64>,
    back: Vec<f64>,
    /// The share of the break at which the paths come closest, if that is inside it.
    pub meeting: Option<f64>,
    /// For each state, the sign of its jump there.
    pub signs: Vec<i8>,
}

fn between(path: &[f64], share: f64) -> Vec<f64> {
    let (size, place) = (path.len() / (PARTS + 1), share * PARTS as f64);
    let (index, rest) = ((place as usize).min(PARTS - 1), place - (place as usize).min(PARTS - 1) as f64);
    path[index * size..][..size].iter().zip(&path[(index + 1) * size..]).map(|(a, b)| a + rest * (b - a)).collect()
}

impl Passage {
    /// The state and the time just before an event at a share of the break.
    pub fn arriving(&self, share: f64) -> Vec<f64> {
        between(&self.onward, share)
    }

    pub fn leaving(&self, share: f64) -> Vec<f64> {
        between(&self.back, share)
    }

    /// The best guess at where the event is.
    pub fn share(&self) -> f64 {
        self.meeting.unwrap_or(0.5)
    }

    pub fn time(&self) -> f64 {
        self.meeting.and_then(|share| self.arriving(share).pop()).unwrap_or(self.at.time)
    }
}

/// The passages, and for each state the miss that the flow and the noise explain.
pub fn follow(evidence: &Evidence<'_>, flow: &Candidate, breaks: &[Break]) -> (Vec<Passage>, Vec<f64>) {
    let (Evidence { runs, design, split, .. }, system) =
        (evidence, flow.design.system().expect("the formulas are sound"));
    let (width, times) = (runs.width(), runs.times());
    let stepping =
        Stepping::Adaptive { method: Method::Tsit5, rtol: 1e-8, atol: Some(1e-8), first_step: Some(split.step) };
    let settings = Settings { stepping, projection: Projection::None, max_steps: 2000 };
    // Each path has its time after its state. One that fails stays where it ended.
    let solve = |is_back: bool, from: Vec<(usize, Vec<f64>)>| -> Vec<Vec<f64>> {
        let starts: Vec<Vec<f64>> =
            from.iter().map(|&(row, _)| design.scaling.standardise(runs.row(row)).collect()).collect();
        let requests: Vec<_> = starts.iter().zip(&from).map(|(start, (_, times))| Request::new(start, times)).collect();
        let solver =
            Solver::<f64>::new(&if is_back { system.reversed() } else { system.clone() }, &flow.weights, settings);
        let path = |(mut solution, (_, times)): (saltus_solve::Solution, &(usize, Vec<f64>))| {
            solution.samples.extend(solution.state.repeat(times.len() - solution.samples.len() / width));
            design.scaling.restore(&mut solution.samples);
            let rows = solution
                .samples
                .chunks(width)
                .zip(times)
                .map(|(row, &t)| [row, &[if is_back { -t } else { t }]].concat());
            if is_back { rows.rev().flatten().collect() } else { rows.flatten().collect() }
        };
        solver.solve(&requests, &|_| true).into_iter().zip(&from).map(path).collect()
    };

    let ordinary = Span::windows(&split.training, 2, ORDINARY_STEPS, 2);
    let ends = solve(false, ordinary.iter().map(|span| (span.rows.start, times[span.rows.clone()].to_vec())).collect());
    let usual = |k: usize| {
        let miss = |(span, path): (&Span, &Vec<f64>)| (path[width + 1 + k] - runs.row(span.rows.start + 1)[k]).abs();
        (2.5 * quantile(ordinary.iter().zip(&ends).map(miss).collect(), 0.9)).max(1e-4 * design.scaling.scale[k])
    };
    // Paths begin at the edges of pieces, where smoothing takes hardly any noise off.
    let tolerance: Vec<f64> =
        (0..width).map(|k| usual(k).max(3.0 * evidence.noise.raw.get(k).unwrap_or(&0.0))).collect();

    let grid = |from: f64, to: f64| (0..=PARTS).map(move |part| from + (to - from) * part as f64 / PARTS as f64);
    let later = |one: &Break| [1.0, 2.0].map(|frames| times[one.after] + frames * split.step);
    let onward = solve(
        false,
        breaks
            .iter()
            .map(|one| (one.before, grid(times[one.before], times[one.after]).chain(later(one)).collect()))
            .collect(),
    );
    let back = solve(
        true,
        breaks.iter().map(|one| (one.after, grid(-times[one.after], -times[one.before]).collect())).collect(),
    );
    let passage = |((&at, mut onward), back): ((&Break, Vec<f64>), Vec<f64>)| {
        let beyond = onward.split_off((PARTS + 1) * (width + 1));
        let mut passage = Passage { at, nature: Nature::Event, onward, back, meeting: None, signs: Vec::new() };
        passage.judge(evidence, &tolerance, &beyond);
        passage
    };
    (breaks.iter().zip(onward).zip(back).map(passage).collect(), tolerance)
}

impl Passage {
    /// `beyond` is the onward path a frame and two frames after the break.
    fn judge(&mut self, evidence: &Evidence<'_>, tolerance: &[f64], beyond: &[f64]) {
        let (Evidence { runs, design, split, .. }, Break { before, after, .. }) = (evidence, self.at);
        let (moving, times) = (design.moving(), runs.times());
        let share = |time: f64| (time - times[before]) / (times[after] - times[before]);
        let is_near = |state: &[f64], row: usize, room: f64| {
            moving.iter().all(|&k| {
                (state[k] - runs.row(row)[k]).abs() <= (room * tolerance[k]).max(NOTABLE * design.scaling.scale[k])
            })
        };
        let room = ((after - before) as f64).sqrt();
        let sooner = [0.0, 1.0, 2.0].map(|frames| share(times[after] - frames * split.step));
        let ends = sooner.into_iter().filter(|&share| share > -1e-6).map(|share| self.arriving(share.max(0.0)));
        let is_glitch =
            ends.chain(beyond.chunks(runs.width() + 1).map(Vec::from)).any(|end| is_near(&end, after, room));
        // Velocities cannot be estimated within a break, so its rows say nothing.
        let is_on_path = |row: usize| {
            !evidence.estimated.is_empty()
                || [self.arriving(share(times[row])), self.leaving(share(times[row]))]
                    .iter()
                    .any(|state| is_near(state, row, 2.0 * room))
        };
        self.nature = match () {
            () if (before + 1..=after).all(|row| is_near(&self.arriving(share(times[row])), row, room)) => {
                Nature::Smooth
            }
            () if is_glitch => Nature::Glitch,
            () if (before + 1..after).all(is_on_path) => Nature::Event,
            () => Nature::Unresolved,
        };

        // By absolute values, a state that is continuous settles the time, whatever the others do.
        let gaps = |share: f64| {
            self.leaving(share).into_iter().zip(self.arriving(share)).map(|(a, b)| a - b).collect::<Vec<f64>>()
        };
        let measured = || moving.iter().filter(|state| !evidence.estimated.contains(state));
        let distance = |share: f64| {
            let gaps = gaps(share);
            measured().map(|&k| (gaps[k] / tolerance[k]).abs()).sum::<f64>()
        };
        let best_near = |centre: f64, reach: f64| {
            let shares = (-8..=8).map(|k| (centre + reach * f64::from(k) / 8.0).clamp(0.0, 1.0));
            shares
                .map(|share| (distance(share), share))
                .min_by(|a, b| a.0.total_cmp(&b.0))
                .map_or(centre, |best| best.1)
        };
        let closest = [0.5, 0.06, 0.008, 0.001].into_iter().fold(0.5, best_near);
        let (first, there, last) = (gaps(0.0), gaps(closest), gaps(1.0));
        let meets =
            measured().any(|&k| there[k].abs() <= tolerance[k] && (last[k] - first[k]).abs() > 2.0 * tolerance[k]);
        let sign = |k: usize| {
            if moving.contains(&k) && there[k].abs() > room * tolerance[k] { there[k].signum() as i8 } else { 0 }
        };
        (self.meeting, self.signs) = (meets.then_some(closest), (0..runs.width()).map(sign).collect());
    }
}
