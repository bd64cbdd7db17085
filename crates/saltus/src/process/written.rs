//! Fits a model file's point process by maximum likelihood.

use saltus_data::Events;
use saltus_learn::Pace;
use saltus_learn::process::{climb, standard_errors};

use super::Candidate;
use crate::{Model, Result, require};

const STEPS: usize = 200;

pub fn fit(model: &Model, data: &Events, steps: Option<usize>, pace: Pace<'_>) -> Result<Candidate> {
    let (mut model, steps) = (model.clone(), steps.unwrap_or(STEPS));
    model.quieten_networks();
    // What cannot be followed at the first guess is the user's to hear of.
    model.score_process(data, false)?;
    let (mut likelihood, parameters) = (model.likelihood(data)?, model.description.parameters.clone());
    let free: Vec<usize> =
        (0..model.weights.len()).filter(|&k| parameters.get(k).is_none_or(|parameter| parameter.learn)).collect();
    require(!free.is_empty(), crate::grey_box::NOTHING_TO_LEARN)?;
    let size = |&k: &usize| if k < parameters.len() && model.weights[k] != 0.0 { model.weights[k].abs() } else { 1.0 };
    let (sizes, learned): (Vec<f64>, _) =
        (free.iter().map(size).collect(), free.partition_point(|&k| k < parameters.len()));
    let start: Vec<f64> = free.iter().zip(&sizes).map(|(&k, size)| model.weights[k] / size).collect();
    let bounds = |k: usize| parameters.get(k).map_or([f64::MIN, f64::MAX], |parameter| parameter.bounds);
    let mut evaluate = |x: &[f64]| {
        let wanted = || x.iter().zip(&sizes).map(|(x, size)| x * size);
        free.iter().zip(wanted()).for_each(|(&k, value)| model.weights[k] = value.clamp(bounds(k)[0], bounds(k)[1]));
        likelihood.solver.set_weights(&model.weights);
        let (value, slopes) =
            model.process_gradient(&likelihood, data).unwrap_or((f64::NAN, vec![0.0; model.weights.len()]));
        let slope = |((&k, size), wanted): ((&usize, &f64), f64)| {
            if wanted == model.weights[k] { slopes[k] * size } else { 0.0 }
        };
        (value, free.iter().zip(&sizes).zip(wanted()).map(slope).collect::<Vec<f64>>())
    };
    let mut taken = 0..steps;
    let best = climb(start, data.count().max(1), &mut evaluate, || {
        taken.next().is_some_and(|step| pace.carry_on(step as f64 / steps as f64))
    });
    let errors = standard_errors(&best[..learned], |x| evaluate(&[x, &best[learned..]].concat()).1);
    let log_likelihood = evaluate(&best).0;
    let estimate = |((&k, size), error): ((&usize, &f64), Option<f64>)| {
        (parameters[k].name.clone(), (model.weights[k], error.map(|error| error * size)))
    };
    let parameters = free.iter().zip(&sizes).zip(errors).map(estimate).collect();
    Ok(Candidate { model, parameters, log_likelihood, finding: "the model file's".to_owned() })
}
