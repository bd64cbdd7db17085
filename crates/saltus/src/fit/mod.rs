//! From runs to a learned model.

mod options;
mod structure;
mod summary;

use std::time::Instant;

use rand::SeedableRng;
use saltus_data::Runs;
use saltus_learn::{Design, Random, Scaling, Span, Split, Training, train};
use saltus_solve::{Method, Projection, Scheme};

pub use options::{Dtype, FitOptions, Order};
pub use summary::{Summary, TrainingSummary, Validation};

use crate::invariants::Evaluator;
use crate::model::Learned;
use crate::{Error, Model, Progress, Result, require};
use structure::Structure;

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
    let mut random = Random::seed_from_u64(options.seed);
    let split = Split::new(&data, options.holdout, &mut random);
    let intervals = split.intervals();
    let shortage =
        format!("there are {intervals} steps between rows to learn from, and a fit needs {FEWEST_INTERVALS}");
    require(intervals >= FEWEST_INTERVALS, &format!("{shortage}; give more rows, or check --run"))?;
    let judged = excerpt(&data, if split.held_out.is_empty() { &split.training } else { &split.held_out });
    let (_, deviation) = Scaling::moments(&data);

    let Structure { pairs, smoother, still } = Structure::complete(&mut data, &split, options)?;
    let scaling = Scaling::of(&data, &split.training, &still);
    require(scaling.rate.iter().any(|&rate| rate != 0.0), "no column changes within a run; check --columns and --run")?;
    let recipe = options.recipe(data.width(), intervals);
    let mut design = Design {
        symbols: data.columns().iter().map(|column| column.symbol.clone()).collect(),
        scaling: if recipe.is_paper { Scaling::identity(data.width()) } else { scaling },
        base: options.base,
        pairs,
        still,
        hidden: vec![recipe.width; recipe.depth],
        known: options.known.clone(),
        learned: options.invariants,
        quadratics: Vec::new(),
    };
    design.check()?;
    if !recipe.is_paper {
        design.start_invariants(&data, &split.training, &mut random).map_err(|fault| format!("--known: {fault}"))?;
    }
    let projection = if design.learned + design.known.len() > 0 { options.projection } else { Projection::None };
    let (columns, origin, scheme) = (data.columns().to_vec(), data.origin().clone(), Scheme::new(Method::Rk4, 1));
    let mut learned = Learned {
        columns,
        origin,
        smoother,
        deviation,
        design,
        projection,
        constraints: Vec::new(),
        step: split.step,
        scheme,
    };
    let untrained = Model::of(learned.clone(), learned.design.initial_weights(&mut random))?;
    check_known(&untrained, &data, &options.known)?;

    let (design, system, weights) = (&learned.design, &untrained.system, &untrained.weights);
    let training = Training { runs: &data, split: &split, design, system, weights, projection, recipe: &recipe };
    let trained = match options.dtype() {
        Dtype::F32 => train::<f32>(&training, &mut random, progress),
        Dtype::F64 => train::<f64>(&training, &mut random, progress),
    };
    learned.scheme = trained.scheme;
    let report = TrainingSummary::new(&learned, &data, &split, options, &trained);
    if let Some(smoother) = learned.smoother.as_ref().filter(|_| projection != Projection::None) {
        learned.constraints =
            Model::of(learned.clone(), trained.weights.clone())?.find_constraints(&data, smoother.window);
    }
    let model = Model::of(learned, trained.weights)?;
    let score = model.score(&judged, 0, &crate::quiet)?;
    let summary = Summary::new(&model, score, !split.held_out.is_empty(), report, began.elapsed());
    Ok(Fit { model, summary: Summary { interrupted: trained.interrupted, broke_down: trained.broke_down, ..summary } })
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

fn check_known(model: &Model, data: &Runs, known: &[String]) -> Result<()> {
    let mut fault = None;
    if !known.is_empty() {
        Evaluator::values(model, data.times().len()).for_each(data.values(), |row, values| {
            fault =
                fault.or(values[..known.len()].iter().position(|value| !value.is_finite()).map(|index| (row, index)));
        });
    }
    let Some((row, index)) = fault else { return Ok(()) };
    let (formula, time, run) = (&known[index], data.times()[row], data.run(data.run_of(row)).label);
    Err(Error(format!("--known: `{formula}` is not a finite number at time {time} of run {run}; check the formula")))
}
