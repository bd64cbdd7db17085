//! A neural jump ODE (Jia and Benson, 2019): a latent state that flows between events and jumps at each.
//!
//! Intervals can span many decades, and a flow that kept pace with the shortest would be stiff over the longest. So the
//! network sees the logarithm of the time since the last event, and the steps grow geometrically. Three running rates
//! give it a longer memory than training through a few events could.

use rand::SeedableRng;
use rand::seq::IndexedRandom;
use saltus_data::{Events, Sequence};
use saltus_learn::process::Rates;
use saltus_learn::{Optimizer, Pace, Random};
use saltus_solve::{Method, Projection, Settings, Stepping};

use super::Candidate;
use super::closed::event_heads;
use super::likelihood::{Likelihood, Track};
use crate::{Model, Result};

const LATENT: usize = 4;
/// The decays of the running rates, for each mean interval.
const MEMORIES: [f64; 3] = [2.0, 0.2, 0.02];
const EVENTS_PER_PIECE: usize = 8;
const PIECES_PER_STEP: usize = 64;
/// One piece in this many is kept out of training, to say when to stop.
const STOPPING_SHARE: usize = 6;
const STEPS: usize = 600;
const STEPS_PER_CHECK: usize = 10;
const PATIENCE: usize = 10;
const RATE: f64 = 0.006;
const WIDTH: usize = 24;
/// What each step takes off the weights that read the memory, so that the network leans on it only where that pays.
const FORGETTING: f64 = 0.02;
/// The weights that are kept are a running mean, which has less of the batches' noise.
const AVERAGING: f64 = 0.1;

/// The model file, for data whose mean interval is one, and times that have `unit` for that.
fn text(data: &Events, unit: f64) -> String {
    let mut gaps: Vec<f64> =
        data.runs.iter().flat_map(|run| run.events.windows(2).map(|pair| pair[1].0 - pair[0].0)).collect();
    gaps.push(1.0);
    gaps.sort_by(f64::total_cmp);
    let floor = (0.5 * gaps[gaps.len() / 100]).max(1e-6);
    let mean = |of: &dyn Fn(f64) -> f64| gaps.iter().map(|gap| of((gap + floor).ln())).sum::<f64>() / gaps.len() as f64;
    let centre = mean(&|x| x);
    let spread = 0.5 * mean(&|x| (x - centre).powi(2)).sqrt().max(0.02);

    let each = |count: usize, part: &dyn Fn(usize) -> String| (0..count).map(part).collect::<String>();
    let (memories, marks) = (MEMORIES.len(), data.marks.len().max(1));
    let seen = format!(
        "(log(age + {floor:?}) - {centre:?}) / {spread:?}{}{}",
        each(memories, &|k| format!(", 0.5 * log(recent{k} + 0.02)")),
        each(LATENT, &|k| format!(", h{k}"))
    );
    let event = |((mark, head), (rate, _)): ((usize, String), (f64, _))| {
        let jump = format!("jump({seen}{})", each(marks, &|k| format!(", {}", usize::from(k == mark))));
        format!(
            "{head}rate = \"{rate:?} / unit * exp(4 * drift({seen})[{}])\"\n[events.set]\nage = 0\n{}{}",
            LATENT + mark,
            each(memories, &|k| format!("recent{k} = \"recent{k} + {}\"\n", MEMORIES[k])),
            each(LATENT, &|k| format!(
                "h{k} = \"h{k} + (0.5 + 0.5 * tanh({jump}[{}])) * (tanh(3 * {jump}[{k}]) - h{k})\"\n",
                LATENT + k
            )),
        )
    };
    let inputs = 1 + memories + LATENT;
    [
        format!(
            "[state]\nage = 1\n{}{}",
            each(memories, &|k| format!("recent{k} = 1\n")),
            each(LATENT, &|k| format!("h{k} = 0\n"))
        ),
        format!("\n[definitions]\nunit = {unit:?}\n\n[networks]\n"),
        format!("drift = {{ inputs = {inputs}, hidden = [{WIDTH}, {WIDTH}], outputs = {} }}\n", LATENT + marks),
        format!("jump = {{ inputs = {}, hidden = [{WIDTH}], outputs = {}, seed = 1 }}\n", inputs + marks, 2 * LATENT),
        format!(
            "\n[flow]\nage = \"1 / unit\"\n{}",
            each(memories, &|k| format!("recent{k} = \"-{} * recent{k} / unit\"\n", MEMORIES[k]))
        ),
        each(LATENT, &|k| format!("h{k} = \"drift({seen})[{k}] * (1 - h{k}^2) / (1 + age) / unit\"\n")),
        event_heads(data).into_iter().enumerate().zip(Rates::fit(data).rates).map(event).collect(),
    ]
    .concat()
}

/// Short pieces of the runs. Each starts where the one before it ended when that was last solved.
struct Pieces {
    likelihood: Likelihood,
    tracks: Vec<Track>,
    /// Whether the next piece is of the same run.
    goes_on: Vec<bool>,
}

impl Pieces {
    fn new(model: &Model, data: &Events) -> Result<Self> {
        let stepping =
            Stepping::Adaptive { method: Method::Tsit5, rtol: 1e-4, atol: Some(1e-3), first_step: Some(1e-3) };
        let likelihood =
            Likelihood::new(model, Settings { stepping, projection: Projection::None, max_steps: 1_000_000 })?;
        let cuts = |run: &Sequence| {
            let within = run.events.iter().step_by(EVENTS_PER_PIECE).skip(1).map(|event| event.0);
            [run.window[0]].into_iter().chain(within).chain([run.window[1]]).collect()
        };
        let runs = likelihood.tracks(model, data, cuts)?;
        let solutions = likelihood.solver.solve(&runs.iter().map(Track::request).collect::<Vec<_>>(), &|_| true);
        let (mut tracks, mut goes_on) = (Vec::new(), Vec::new());
        for (run, solution) in runs.iter().zip(solutions) {
            let mut kicks = run.kicks.chunks(EVENTS_PER_PIECE);
            for (times, start) in run.times.windows(2).zip(solution.samples.chunks(run.start.len())) {
                tracks.push(Track {
                    start: likelihood.afresh(start),
                    times: times.to_vec(),
                    kicks: kicks.next().unwrap_or_default().to_vec(),
                });
                goes_on.push(kicks.len() > 0);
            }
        }
        Ok(Pieces { likelihood, tracks, goes_on })
    }

    /// The log-likelihood of some pieces and, if it is wanted, the gradient of its negative.
    fn solve(&mut self, chosen: &[usize], differentiates: bool) -> (f64, Vec<f64>) {
        let (requests, likelihood) =
            (chosen.iter().map(|&piece| self.tracks[piece].request()).collect::<Vec<_>>(), &self.likelihood);
        let (solutions, gradient) = match differentiates {
            true => {
                let (solutions, gradient) = likelihood.solver.reverse(&requests, |_, _| likelihood.slopes(-1.0));
                (solutions, gradient.weights)
            }
            false => (likelihood.solver.solve(&requests, &|_| true), Vec::new()),
        };
        for (&piece, solution) in chosen.iter().zip(&solutions) {
            if let Some(next) =
                self.tracks.get_mut(piece + 1).filter(|_| self.goes_on[piece] && solution.status.is_complete())
            {
                next.start = likelihood.afresh(&solution.state);
            }
        }
        (solutions.iter().map(|solution| likelihood.value(solution)).sum(), gradient)
    }
}

pub fn fit(data: &Events, steps: Option<usize>, seed: u64, pace: Pace<'_>) -> Result<Candidate> {
    // Times are rounded too, so that another unit gives the same numbers and not merely close ones.
    const GRID: f64 = (1 << 24) as f64;
    let (unit, origin) = (data.duration() / data.count() as f64, data.span()[0]);
    let plain = data.retimed(|time| ((time - origin) / unit * GRID).round() / GRID);
    let mut model = Model::parse(&text(&plain, 1.0))?;
    model.quieten_networks();
    let (mut pieces, mut random) = (Pieces::new(&model, &plain)?, Random::seed_from_u64(seed));
    let (stopping, training): (Vec<usize>, Vec<usize>) =
        (0..pieces.tracks.len()).partition(|piece| piece % STOPPING_SHARE == 1);
    let (mut optimizer, mut weights) = (Optimizer::Soap.start::<f64>(&model.system.weight_shapes()), model.weights);
    let (steps, mut best) = (steps.unwrap_or(STEPS), (f64::NEG_INFINITY, 0, weights.clone()));
    let mut mean = weights.clone();
    for step in (0..steps).take_while(|&step| pace.carry_on(step as f64 / steps as f64)) {
        let chosen: Vec<usize> = training.sample(&mut random, PIECES_PER_STEP).copied().collect();
        pieces.likelihood.solver.set_weights(&weights);
        let (value, gradient) = pieces.solve(&chosen, true);
        if value.is_finite() && gradient.iter().all(|slope| slope.is_finite()) {
            optimizer.update(&mut weights, &gradient, RATE * (1.0 - step as f64 / steps as f64));
            weights[WIDTH..(1 + MEMORIES.len() + LATENT) * WIDTH]
                .iter_mut()
                .for_each(|weight| *weight *= 1.0 - FORGETTING);
        } else {
            weights.clone_from(&best.2);
        }
        mean.iter_mut().zip(&weights).for_each(|(mean, weight)| *mean += AVERAGING * (weight - *mean));
        if (step + 1) % STEPS_PER_CHECK == 0 || step + 1 == steps {
            pieces.likelihood.solver.set_weights(&mean);
            let value = pieces.solve(&stopping, false).0;
            if value > best.0 || stopping.is_empty() {
                best = (value, step, mean.clone());
            } else if step >= best.1 + PATIENCE * STEPS_PER_CHECK {
                break;
            }
        }
    }
    let model = Model { weights: best.2, ..Model::parse(&text(&plain, unit))? };
    let finding = format!("a neural jump ODE, trained for {} steps", best.1 + 1);
    Ok(Candidate { model, parameters: Vec::new(), log_likelihood: f64::NAN, finding })
}
