//! The training loop.

use std::time::Instant;

use saltus_data::Runs;
use saltus_engine::cuda::{Card, Result};
use saltus_solve::{Method, Projection, Scheme};

use crate::bookmark::Bookmark;
use crate::refinement::Refinement;
use crate::sampling::Sampler;
use crate::summing::Summing;
use crate::{Design, Objective, Pace, Precision, Random, Recipe, Split, Trainer};

/// How often the scheme is checked and the weights are validated.
const CHECKS: f64 = 50.0;
const VALIDATION_BATCHES: usize = 16;
const PROBE_SAMPLES: usize = 256;
/// Training has broken down after this many gradients in a row that are not finite.
const MOST_FAILURES: usize = 100;

pub struct Training<'a> {
    pub runs: &'a Runs,
    pub split: &'a Split,
    pub design: &'a Design,
    /// A sample steps over this many rows.
    pub lag: usize,
    /// Where the weights start.
    pub weights: &'a [f64],
    pub projection: Projection,
    pub recipe: &'a Recipe,
}

pub struct Trained {
    pub weights: Vec<f64>,
    pub scheme: Scheme,
    pub steps: usize,
    pub broke_down: bool,
}

/// Remembers the weights with the lowest loss on held-out samples.
struct Validation<T> {
    samples: (Vec<T>, usize),
    program: Option<(Scheme, Summing<T>)>,
    best: (f64, Vec<T>, Scheme),
}

impl<T: Precision> Validation<T> {
    fn consider(
        &mut self,
        objective: &Objective<'_>,
        scheme: Scheme,
        weights: &[T],
        card: Option<&Card>,
    ) -> Result<()> {
        let compile = || Summing::new(card, &objective.value(scheme), self.samples.1);
        let known = self.program.take().filter(|(compiled, _)| *compiled == scheme);
        let (summing, mut loss) = (known.map_or_else(compile, |known| Ok(known.1))?, [T::default()]);
        self.program.insert((scheme, summing)).1.run(weights, &self.samples.0, &mut loss)?;
        if loss[0].wide() / (self.samples.1 as f64) < self.best.0 {
            self.best = (loss[0].wide() / self.samples.1 as f64, weights.to_vec(), scheme);
        }
        Ok(())
    }
}

/// If it is interrupted, training stops with its best weights so far. Under a budget, the schedule follows whichever
/// of the clock and the steps is further on.
pub fn train<T: Precision>(training: &Training<'_>, random: &mut Random, pace: Pace<'_>) -> Trained {
    pace.unless_failed(|| take_steps::<T>(training, random, pace)).unwrap_or_else(|| Trained {
        weights: training.weights.to_vec(),
        scheme: Scheme::new(Method::Rk4, 1),
        steps: 0,
        broke_down: true,
    })
}

fn take_steps<T: Precision>(training: &Training<'_>, random: &mut Random, pace: Pace<'_>) -> Result<Trained> {
    let &Training { runs, split, design, lag, weights, projection, recipe } = training;
    let (began, budget, card) = (Instant::now(), pace.left(), pace.card());
    let system = &design.system().expect("the formulas have been checked");
    let objective = Objective { system, projection, loss: recipe.loss(design, lag as f64 * split.step) };
    let sampler_of = |spans| Sampler::new(runs, spans, &design.scaling, lag);
    let sampler = sampler_of(&split.training);
    let mut refinement = Refinement::<T>::new(recipe.is_paper, sampler.spread(PROBE_SAMPLES.min(2 * recipe.batch)));

    let gradient = |scheme| objective.gradient(scheme, 1.0 / recipe.batch as f64);
    let shapes = system.weight_shapes();
    let mut trainer =
        Trainer::<T>::new(card, &gradient(refinement.scheme), &shapes, recipe.batch, recipe.optimizer, weights)?;
    let samples = sampler_of(split.judged()).spread(VALIDATION_BATCHES * recipe.batch);
    let mut validation =
        Validation { samples, program: None, best: (f64::INFINITY, trainer.weights()?, refinement.scheme) };

    let (mut batch, mut steps, mut failures, mut checks, mut interrupted) =
        (Vec::new(), 0_usize, 0_usize, 0.0_f64, false);
    let ((mut bookmark, saved), mut work) = (Bookmark::open(pace, weights, random), 0.0_f64);
    if let Some(((counts, generator, scheme, snapshot), (loss, best, best_scheme))) = saved {
        ((steps, failures, checks, work), *random, refinement.scheme) = (counts, generator, scheme);
        validation.best = (loss, Vec::into_iter(best).map(T::of).collect(), best_scheme);
        trainer.descent.restore(snapshot)?;
        trainer.use_program(&gradient(scheme))?;
    }
    loop {
        let by_clock = budget.filter(|_| steps > 0).map_or(0.0, |budget| began.elapsed().div_duration_f64(budget));
        let done = (work / recipe.steps as f64).max(by_clock);
        let is_end = done >= 1.0 || interrupted || failures >= MOST_FAILURES;
        bookmark.keep(is_end, || {
            let (loss, best, scheme) = &validation.best;
            let best: Vec<f64> = best.iter().map(|weight| weight.wide()).collect();
            let snapshot = trainer.descent.snapshot().ok()?;
            Some((
                ((steps, failures, checks, work), random.clone(), refinement.scheme, snapshot),
                (*loss, best, *scheme),
            ))
        });
        if is_end {
            break;
        }
        if (done * CHECKS).floor() > checks && steps % 50 == 0 {
            checks = (done * CHECKS).floor();
            let weights = trainer.weights()?;
            validation.consider(&objective, refinement.scheme, &weights, card)?;
            if refinement.refine(&objective, &weights, card)? {
                trainer.use_program(&gradient(refinement.scheme))?;
            }
        }
        sampler.draw(recipe.batch, random, &mut batch);
        let rate = recipe.rate_at(done);
        let loss = trainer.step(&batch, rate)?;
        if let Some(loss) = loss.filter(|_| recipe.decay > 0.0) {
            trainer.decay(rate * recipe.decay * loss.min(1.0))?;
        }
        failures = if loss.is_some() { 0 } else { failures + 1 };
        steps += 1;
        work +=
            ((refinement.scheme.method.stages() * refinement.scheme.substeps) as f64 / recipe.stages as f64).max(1.0);
        interrupted = !pace.report(done);
    }
    let broke_down = failures >= MOST_FAILURES.min(steps).max(1);
    if recipe.is_paper && !interrupted && !broke_down {
        validation.best.0 = f64::INFINITY;
    }
    validation.consider(&objective, refinement.scheme, &trainer.weights()?, card)?;
    let (_, weights, scheme) = validation.best;
    Ok(Trained { weights: weights.into_iter().map(T::wide).collect(), scheme, steps, broke_down })
}
