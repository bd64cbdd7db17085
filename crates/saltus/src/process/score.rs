//! How well a point process explains some events.

use saltus_data::{Events, Sequence};
use saltus_learn::process::Rescaling;
use saltus_solve::{Gradient, Method, Projection, Settings, Solution, Stepping};
use serde::Serialize;
use serde_json::{Map, Value};

use super::likelihood::{Likelihood, Track};
use crate::model::DEFAULT_MAX_STEPS;
use crate::{Error, Model, Result, Status, require};

/// A point process's likelihood of some events.
#[derive(Clone, Debug, Serialize)]
pub struct ProcessScore {
    /// In the data's unit of time. It includes the time after the last event.
    pub log_likelihood: f64,
    /// The number of events that were scored.
    pub events: usize,
    /// How many shared their time with another, and were moved off it.
    pub ties: usize,
    /// The test of the fit.
    pub rescaling: Rescaling,
    /// The log-likelihood's derivative in each parameter, if that was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gradient: Option<Map<String, Value>>,
}

impl Model {
    /// The likelihood, ready to follow this data exactly.
    pub(crate) fn likelihood(&self, data: &Events) -> Result<Likelihood> {
        let is_hidden =
            |event: &saltus_solve::Event| event.chance.random_countdown().is_none() && !event.chance.draws.is_empty();
        let is_random = self.file.starts.is_random() || self.system.events.iter().any(is_hidden);
        require(
            !is_random,
            "the model draws numbers that event times do not show, so it has no likelihood; make them constants",
        )?;
        let stepping = Stepping::Adaptive { method: Method::Dop853, rtol: 1e-10, atol: None, first_step: None };
        Likelihood::new(
            self,
            Settings { stepping, projection: Projection::Discrete, max_steps: DEFAULT_MAX_STEPS + 100 * data.count() },
        )
    }

    /// Scores events under the model's threshold events.
    pub fn score_process(&self, data: &Events, gradient: bool) -> Result<ProcessScore> {
        let likelihood = self.likelihood(data)?;
        let times = |run: &Sequence| {
            [run.window[0]].into_iter().chain(run.scored().iter().map(|event| event.0)).chain([run.window[1]]).collect()
        };
        let tracks = likelihood.tracks(self, data, times)?;
        let solutions = followed(&likelihood, &tracks, data)?;
        // Laid end to end the rescaled runs are one Poisson process, so no interval is lost at a window's end.
        let (mut intervals, mut last) = (Vec::with_capacity(data.count()), 0.0);
        for (solution, run) in solutions.iter().zip(&data.runs) {
            for state in solution.samples.chunks(solution.state.len()).skip(1).take(run.scored().len()) {
                let reached = likelihood.integral(state);
                intervals.push(reached - std::mem::replace(&mut last, reached));
            }
            last -= likelihood.integral(&solution.state);
        }
        let slopes = gradient.then(|| self.process_gradient(&likelihood, data)).transpose()?;
        let names = self.description.parameters.iter().map(|parameter| parameter.name.clone());
        Ok(ProcessScore {
            log_likelihood: solutions.iter().map(|solution| likelihood.value(solution)).sum(),
            events: data.count(),
            ties: data.ties,
            rescaling: Rescaling::test(&intervals),
            gradient: slopes.map(|(_, slopes)| names.zip(slopes.into_iter().map(Value::from)).collect()),
        })
    }

    /// The log-likelihood and its gradient in every weight. `likelihood` has this model's weights.
    pub(crate) fn process_gradient(&self, likelihood: &Likelihood, data: &Events) -> Result<(f64, Vec<f64>)> {
        let tracks = likelihood.tracks(self, data, |run| run.window.to_vec())?;
        let requests: Vec<_> = tracks.iter().map(Track::request).collect();
        let (solutions, mut gradient): (_, Gradient) =
            likelihood.solver.gradient(&requests, |_, _| likelihood.slopes(1.0));
        let starts = self.written_starts(data.runs.iter().map(|run| run.window[0]).collect(), &[], 0, true)?;
        crate::gradient::add_through_starts(&starts, &mut gradient);
        Ok((solutions.iter().map(|solution| likelihood.value(solution)).sum(), gradient.weights))
    }

    /// The mean intensity of all events in each of `bins` equal parts of a run's window.
    pub(crate) fn intensity(&self, data: &Events, bins: usize) -> Result<Vec<(f64, f64)>> {
        let likelihood = self.likelihood(data)?;
        let edges = |run: &Sequence| {
            (0..bins).map(|k| run.window[0] + run.duration() * k as f64 / bins as f64).chain([run.window[1]]).collect()
        };
        let tracks = likelihood.tracks(self, data, edges)?;
        let (solution, times) = (followed(&likelihood, &tracks[..1], data)?.remove(0), &tracks[0].times);
        let reached: Vec<f64> =
            solution.samples.chunks(solution.state.len()).map(|state| likelihood.integral(state)).collect();
        let mean = |(times, reached): (&[f64], &[f64])| {
            (0.5 * (times[0] + times[1]), (reached[1] - reached[0]) / (times[1] - times[0]))
        };
        Ok(times.windows(2).zip(reached.windows(2)).map(mean).collect())
    }
}

fn followed(likelihood: &Likelihood, tracks: &[Track], data: &Events) -> Result<Vec<Solution>> {
    let solutions = likelihood.solver.solve(&tracks.iter().map(Track::request).collect::<Vec<_>>(), &|_| true);
    let failed = solutions
        .iter()
        .zip(&data.runs)
        .find(|(solution, run)| !solution.status.is_complete() || solution.time < run.window[1]);
    let Some((Solution { time, status, .. }, run)) = failed else { return Ok(solutions) };
    let is_event =
        *status == Status::Undefined && run.events.iter().any(|event| (event.0 - time).abs() <= 1e-12 * time.abs());
    let reason =
        if is_event { "the model gives its event there no chance; check the `rate`" } else { crate::explain(*status) };
    Err(Error(format!("run {} cannot be followed past t = {time}: {reason}", run.label)))
}
