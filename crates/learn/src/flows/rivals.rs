//! Flows that fit about as well as the best, and a start from which they would part from it.

use rand::RngExt;

use crate::statistics::median;
use crate::{Candidate, Evidence, Random};

const STARTS: usize = 64;
/// They lie this share of the data's range beyond it, at most.
const BEYOND: f64 = 0.5;
/// A new run goes for so many deviations, and rivals differ if they part by so many times the noise.
const REACH: f64 = 5.0;
const APART: f64 = 3.0;

#[derive(Clone, Default)]
pub struct Rivals {
    /// The rate of each state, for each flow.
    pub flows: Vec<Vec<Option<String>>>,
    /// The whole state.
    pub start: Vec<f64>,
}

impl Rivals {
    /// Those of some `others` that a new run could tell from the best.
    pub fn among(evidence: &Evidence<'_>, best: &Candidate, others: Vec<Candidate>, random: &mut Random) -> Self {
        let (scaling, width) = (&evidence.design.scaling, evidence.runs.width());
        let window = (!others.is_empty()).then(|| evidence.shots(&evidence.split.training, REACH, [8, 500], 1).pop());
        let Some(window) = window.flatten() else { return Rivals::default() };
        let mut windows = vec![window; STARTS];
        for window in &mut windows {
            for state in evidence.design.moving() {
                let [low, high] = evidence.ranges[state];
                let least = (low - BEYOND * (high - low)).max(if evidence.is_amount(state) { 0.0 } else { f64::MIN });
                let value = least + random.random::<f64>() * (high + BEYOND * (high - low) - least);
                window.start[state] = (value - scaling.mean[state]) / scaling.scale[state];
            }
        }
        let solve = |flow: &Candidate| {
            let mut shooting = flow.shooting(evidence, 0, windows.clone());
            shooting.loosen(1e-6);
            shooting.solutions()
        };
        let own = solve(best);
        // A start from which the best flow fails is no experiment to advise, and all that is beyond a deviation is alike.
        let apart = |(a, b): (&Vec<f64>, Vec<f64>)| match a.len() == windows[0].rows() * width {
            true => {
                (0..a.len()).map(|k| b.get(k).map_or(1.0, |b| (a[k] - b).abs().min(1.0))).sum::<f64>() / a.len() as f64
            }
            false => 0.0,
        };
        let distances =
            others.into_iter().map(|other| (own.iter().zip(solve(&other)).map(apart).collect::<Vec<f64>>(), other));
        let rivals: Vec<_> = distances
            .filter(|own| own.0.iter().any(|&apart| apart > APART * evidence.noise_level().min(0.1)))
            .collect();
        let typical = |start: usize| median(rivals.iter().map(|own| own.0[start]).collect());
        let mut start =
            windows.swap_remove((0..STARTS).max_by(|&a, &b| typical(a).total_cmp(&typical(b))).unwrap_or(0)).start;
        scaling.restore(&mut start);
        Rivals { flows: rivals.into_iter().map(|own| own.1.design.printed_rates(false)).collect(), start }
    }
}
