//! Point processes: from event times to a model file of threshold events.

mod closed;
#[allow(missing_docs, reason = "only the benchmarks use it from outside")]
mod likelihood;
mod neural;
mod score;
mod written;

use std::time::Instant;

use saltus_data::Events;
use saltus_learn::process::{Estimate, Rescaling};
use saltus_learn::statistics::quantile;
use saltus_learn::{Pace, Watch};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

#[doc(hidden)]
pub use likelihood::{Likelihood, Track};
pub use score::ProcessScore;

use crate::{Model, Progress, Result, SimulateOptions, quiet, require, require_positive};

const MOST_MARKS: usize = 32;
const FEWEST_TO_CHOOSE: usize = 20;
const FEWEST_FOR_NETWORK: usize = 150;
/// Kinds are compared, and a network is trained, on this many events at most.
const MOST_COMPARED: usize = 25_000;
const MOST_TESTED: usize = 100_000;
/// A richer kind has to gain this much log-likelihood on the held-out events, and this much more for each.
const MARGIN: [f64; 2] = [2.0, 0.002];
const QUANTILES: [f64; 5] = [0.01, 0.1, 0.5, 0.9, 0.99];

/// A kind of point process, from the simplest to the richest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ProcessKind {
    /// A steady rate.
    Poisson,
    /// A rate that changes once.
    Change,
    /// A rate that rises and falls regularly.
    Periodic,
    /// Each event raises the rate for a while.
    Hawkes,
    /// A neural jump ODE.
    Neural,
}

/// The options of [`fit_process`].
#[derive(Clone, Debug)]
pub struct ProcessOptions {
    /// By default, the simplest kind that no other clearly beats on held-out events.
    pub kind: Option<ProcessKind>,
    /// A model file to fit in place of any kind.
    pub model: Option<Model>,
    /// The share of the events, the last ones, that the kinds are compared on.
    pub holdout: f64,
    /// Steps of the optimiser, for a network or a model file.
    pub steps: Option<usize>,
    /// The most seconds to train for.
    pub budget: Option<f64>,
    /// Seeds a network's batches.
    pub seed: u64,
}

impl Default for ProcessOptions {
    fn default() -> Self {
        ProcessOptions { kind: None, model: None, holdout: 0.2, steps: None, budget: None, seed: 0 }
    }
}

/// How one kind did.
#[derive(Clone, Debug, Serialize)]
pub struct Contender {
    /// Which it is.
    pub kind: ProcessKind,
    /// Its log-likelihood of the held-out events, given those before them.
    pub held_out: f64,
    /// What it made of the other events, in words.
    pub finding: String,
}

/// What a fit of a point process found.
#[derive(Clone, Debug, Serialize)]
pub struct ProcessSummary {
    /// Nothing, for a model file.
    pub kind: Option<ProcessKind>,
    /// The process in words.
    pub finding: String,
    /// Each with its `value` and `stderr`. A number after a name is a mark's, from 1.
    pub parameters: Map<String, Value>,
    /// The marks' names.
    pub marks: Vec<String>,
    /// The number of events that were scored.
    pub events: usize,
    /// How many shared their time with another, and were moved off it.
    pub ties: usize,
    /// Of all the events, in their unit of time.
    pub log_likelihood: f64,
    /// The kinds that were compared.
    pub candidates: Vec<Contender>,
    /// The number of events that they were compared on.
    pub held_out_events: usize,
    /// The test of the fit, on the first 100,000 events.
    pub rescaling: Rescaling,
    /// Some `quantiles` of the time between events, in the `data` and in samples of the `model`.
    pub intervals: Value,
    /// Whether the fit was stopped early.
    pub interrupted: bool,
    /// How long the fit took.
    pub seconds: f64,
}

/// The result of [`fit_process`].
#[derive(Clone, Debug)]
pub struct ProcessFit {
    /// A model file of threshold events.
    pub model: Model,
    /// What was found.
    pub summary: ProcessSummary,
}

struct Candidate {
    model: Model,
    parameters: Vec<(String, Estimate)>,
    /// Not a number, unless fitting gave it.
    log_likelihood: f64,
    finding: String,
}

impl ProcessKind {
    fn fit(self, data: &Events, options: &ProcessOptions, pace: Pace<'_>) -> Result<Candidate> {
        match self {
            ProcessKind::Poisson => closed::poisson(data),
            ProcessKind::Change => closed::change(data),
            ProcessKind::Periodic => closed::periodic(data),
            ProcessKind::Hawkes => closed::hawkes(data),
            ProcessKind::Neural => neural::fit(&data.leading(MOST_COMPARED), options.steps, options.seed, pace),
        }
    }
}

/// Fits each kind to the earlier events and scores it on the later ones. Gives the winner, and all their results.
fn compare(
    data: &Events,
    held_out: usize,
    options: &ProcessOptions,
    pace: Pace<'_>,
) -> (Option<(ProcessKind, Candidate)>, Vec<Contender>) {
    let (training, mut best, mut contenders) = (data.leading(data.count() - held_out), None, Vec::<Contender>::new());
    let mut bar = f64::NEG_INFINITY;
    let kinds =
        [ProcessKind::Poisson, ProcessKind::Change, ProcessKind::Periodic, ProcessKind::Hawkes, ProcessKind::Neural];
    for kind in kinds.into_iter().filter(|&kind| kind != ProcessKind::Neural || data.count() >= FEWEST_FOR_NETWORK) {
        let Ok(candidate) = kind.fit(&training, options, pace) else { continue };
        let scores = rayon::join(
            || candidate.model.score_process(data, false),
            || candidate.model.score_process(&training, false),
        );
        let (Ok(whole), Ok(earlier)) = scores else { continue };
        let later = whole.log_likelihood - earlier.log_likelihood;
        contenders.push(Contender { kind, held_out: later, finding: candidate.finding.clone() });
        if later > bar {
            (bar, best) = (later + MARGIN[0] + MARGIN[1] * held_out as f64, Some((kind, candidate)));
        }
    }
    (best, contenders)
}

/// Learns a point process. The same events in another unit of time give the same model in that unit.
pub fn fit_process(data: &Events, options: &ProcessOptions, progress: Progress<'_>) -> Result<ProcessFit> {
    let began = Instant::now();
    require_positive("--budget", options.budget)?;
    require(options.holdout > 0.0 && options.holdout < 1.0, "--holdout must be between 0 and 1")?;
    require(options.steps != Some(0), "--steps must be at least 1")?;
    require(data.count() > 0, "there are no events to learn from; check --time and --window")?;
    let advice = format!("there are {} marks, and a fit takes {MOST_MARKS}; group them into classes", data.marks.len());
    require(data.marks.len() <= MOST_MARKS || options.model.is_some(), &advice)?;
    let watch = Watch::new(progress, crate::seconds(options.budget));
    let (pace, compared) = (watch.pace().part(0.0, 0.95), data.leading(MOST_COMPARED));
    let compares = options.model.is_none() && options.kind.is_none() && data.count() >= FEWEST_TO_CHOOSE;
    let held_out = if compares {
        ((options.holdout * compared.count() as f64) as usize).clamp(1, compared.count() - 1)
    } else {
        0
    };
    let (winner, candidates) = if compares { compare(&compared, held_out, options, pace) } else { (None, Vec::new()) };
    let kind = options.kind.or(winner.as_ref().map(|winner| winner.0)).unwrap_or(ProcessKind::Poisson);
    let Candidate { mut model, parameters, log_likelihood, finding } = match (&options.model, winner) {
        (Some(model), _) => written::fit(model, data, options.steps, pace)?,
        (_, Some((ProcessKind::Neural, trained))) => trained,
        _ => kind.fit(data, options, pace)?,
    };
    (model.knowledge.span, model.knowledge.origin) = (Some(data.span()), Some(data.origin.clone()));
    let tested = if log_likelihood.is_nan() { data } else { &data.leading(MOST_TESTED) };
    let (score, intervals) = rayon::join(|| model.score_process(tested, false), || intervals(&model, &compared));
    let score = score?;
    let summary = ProcessSummary {
        kind: options.model.is_none().then_some(kind),
        finding,
        parameters: parameters
            .into_iter()
            .map(|(name, (value, stderr))| (name, json!({ "value": value, "stderr": stderr })))
            .collect(),
        marks: data.marks.clone(),
        events: data.count(),
        ties: data.ties,
        log_likelihood: if log_likelihood.is_nan() { score.log_likelihood } else { log_likelihood },
        candidates,
        held_out_events: held_out,
        rescaling: score.rescaling,
        intervals,
        interrupted: watch.is_interrupted(),
        seconds: began.elapsed().as_secs_f64(),
    };
    Ok(ProcessFit { model, summary })
}

/// The quantiles of the time between events. A dead time shows in the lowest, and bursts in all.
fn intervals(model: &Model, data: &Events) -> Value {
    const SAMPLED: usize = 4000;
    let quantiles = |runs: &mut dyn Iterator<Item = Vec<f64>>| {
        let gaps: Vec<f64> =
            runs.flat_map(|times| times.windows(2).map(|pair| pair[1] - pair[0]).collect::<Vec<_>>()).collect();
        QUANTILES.map(|share| quantile(gaps.clone(), share))
    };
    let few = data.leading(SAMPLED);
    let ([t0, until], runs) = (few.span(), (few.runs.len() * SAMPLED / few.count()).min(SAMPLED));
    let options = SimulateOptions {
        t0,
        runs,
        rtol: Some(1e-6),
        max_steps: Some(100 * SAMPLED / runs + 1000),
        ..SimulateOptions::until(until)
    };
    let sampled = model.simulate(&options, &quiet).map_or(Vec::new(), |samples| samples.outcomes);
    json!({
        "quantiles": QUANTILES,
        "data": quantiles(&mut data.runs.iter().map(|run| run.events.iter().map(|event| event.0).collect())),
        "model": quantiles(&mut sampled.iter().map(|run| run.events.iter().map(|event| event.time).collect())),
    })
}
