//! From runs to a learned model.

mod options;
mod structure;
mod summary;

use std::time::{Duration, Instant};

use rand::SeedableRng;
use saltus_data::Runs;
use saltus_learn::{Design, Evidence, Form, Judge, Law, Laws, Quest, Random, Scaling, Span, Split, Watch};
use saltus_learn::{find_flow, find_laws, follow_paper, keep_laws};

pub use options::{Dtype, FitOptions, Order};
pub use summary::{Coefficient, Decaying, Invariant, Summary, TrainingSummary, Validation};

use crate::invariants::Evaluator;
use crate::model::Learned;
use crate::{Error, Model, Progress, Result, require};

const FEWEST_INTERVALS: usize = 8;
/// The summary's figures come from at most this many held-out runs, and this many numbers of them.
const VALIDATION_RUNS: usize = 64;
const VALIDATION_NUMBERS: usize = 500_000;

/// The result of [`fit`].
#[derive(Clone, Debug)]
pub struct Fit {
    /// The best model that training found.
    pub model: Model,
    /// What was found, and how well it predicts.
    pub summary: Summary,
}

/// Learns a flow and its invariants. The same data, options and seed give the same model at any thread count.
pub fn fit(mut data: Runs, options: &FitOptions, progress: Progress<'_>) -> Result<Fit> {
    let began = Instant::now();
    options.check()?;
    let watch = Watch::new(progress, options.budget.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()));
    let mut random = Random::seed_from_u64(options.seed);
    let split = Split::new(&data, options.holdout, &mut random);
    let intervals = split.intervals();
    let shortage =
        format!("there are {intervals} steps between rows to learn from, and a fit needs {FEWEST_INTERVALS}");
    require(intervals >= FEWEST_INTERVALS, &format!("{shortage}; give more rows, or check --run"))?;
    let inputs = structure::order_inputs(&mut data, options)?;
    let (judged, measured, origin) = (excerpt(&data, split.judged()), data.columns().to_vec(), data.origin().clone());
    let mut deviation = Scaling::moments(&data).1;
    deviation.truncate(measured.len() - inputs.len());

    let (completion, evidence) = structure::survey(&mut data, &split, inputs, options)?;
    check_laws(&evidence, options)?;
    let (judge, wishes, pace) = (Judge::new(&evidence), options.wishes(), watch.pace());
    let (outcome, laws) = if options.paper {
        let laws = (&options.known[..], options.invariants.unwrap_or(0));
        (follow_paper(&judge, laws, options.projection, &wishes, &mut random, pace.part(0.0, 0.95)), Laws::default())
    } else {
        let quest = Quest { given: &options.known, count: options.invariants, has_library: options.library };
        let mut laws = find_laws(&evidence, &quest, &mut random, pace.part(0.0, 0.25));
        let mut outcome = find_flow(&judge, &laws, &wishes, &mut random, pace.part(0.25, 0.9));
        if outcome.explains_all
            && evidence.is_noisy()
            && options.invariants.is_none()
            && options.known.is_empty()
            && evidence.design.inputs == 0
        {
            laws.improve(&evidence, &outcome.model, pace.part(0.9, 0.95));
        }
        keep_laws(&judge, &mut outcome, &laws, options.projection);
        (outcome, laws)
    };

    let (design, solving, emphasis) = (outcome.model.design.clone(), outcome.model.solving, evidence.emphasis());
    let mut learned =
        Learned { measured, origin, completion, deviation, emphasis, design, solving, constraints: vec![] };
    let report = TrainingSummary::new(&learned, &evidence, &outcome, options);
    if let Some(smoother) = &learned.completion.smoother {
        let model = Model::of(learned.clone(), outcome.model.weights.clone())?;
        learned.constraints = model.find_constraints(evidence.runs, smoother.window);
    }
    let model = Model::of(learned, outcome.model.weights)?;
    let score = model.score(&judged, 0, &crate::quiet)?;
    let summary = Summary {
        training: Some(report),
        interrupted: watch.is_interrupted(),
        broke_down: outcome.broke_down,
        seconds: began.elapsed().as_secs_f64(),
        ..Summary::new(&outcome.model.design, &laws, score, !split.held_out.is_empty())
    };
    Ok(Fit { model, summary })
}

/// The longest spans, or their beginnings, as runs of their own.
fn excerpt(data: &Runs, spans: &[Span]) -> Runs {
    let mut spans: Vec<&Span> = spans.iter().collect();
    spans.sort_by_key(|span| std::cmp::Reverse(span.rows.len()));
    spans.truncate(VALIDATION_RUNS);
    let most_rows = (VALIDATION_NUMBERS / data.width() / spans.len()).max(100);
    let mut excerpt = Runs::of(data.columns().to_vec());
    for Span { run, rows } in spans {
        let part = data.part(*run, rows.start..rows.end.min(rows.start + most_rows));
        excerpt.push_computed(part.label, part.times, part.values);
    }
    excerpt
}

fn check_laws(Evidence { runs: data, design, .. }: &Evidence<'_>, options: &FitOptions) -> Result<()> {
    let (count, moving) = (options.invariants.unwrap_or(0), design.moving().len());
    let advice = format!("--invariants {count} leaves {moving} moving states no freedom to move; ask for fewer");
    require(count < moving, &advice)?;
    let laws = options.known.iter().map(|text| Law { form: Form::Formula(text.clone()), is_kept: true }).collect();
    let system = Design { laws, ..design.clone() }.system().map_err(|fault| format!("--known: {fault}"))?;
    let mut fault = None;
    if !options.known.is_empty() {
        Evaluator::values(&system, &design.scaling, &[]).for_each(data.values(), data.width(), |row, values| {
            fault = fault.or(values.iter().position(|value| !value.is_finite()).map(|index| (row, index)));
        });
    }
    let Some((row, index)) = fault else { return Ok(()) };
    let (formula, time, run) = (&options.known[index], data.times()[row], data.run(data.run_of(row)).label);
    Err(Error(format!("--known: `{formula}` is not a finite number at time {time} of run {run}; check the formula")))
}
