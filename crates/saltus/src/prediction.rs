//! Computed runs, and how each ended.

use saltus_data::Runs;
use saltus_solve::{Occurrence, Solution, Status};

use crate::{Derivatives, Model};

/// Computed runs.
#[derive(Clone, Debug)]
pub struct Prediction {
    /// The rows that each run reached.
    pub runs: Runs,
    /// How each run ended.
    pub outcomes: Vec<Outcome>,
}

/// How a computed run ended.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// Why it ended.
    pub status: Status,
    /// The last time that it reached.
    pub time: f64,
    /// Its state at that time.
    pub state: Vec<f64>,
    /// The events that fired, in order. [`Model::event_label`] names each.
    pub events: Vec<Occurrence>,
    /// Where it touched a guard too lightly to tell whether it crossed.
    pub grazes: Vec<Occurrence>,
    /// The steps that the solver tried, rejected ones included.
    pub steps: usize,
    /// Its derivatives, if they were asked for.
    pub derivatives: Option<Derivatives>,
}

/// Why a run ended, in words.
pub fn explain(status: Status) -> &'static str {
    match status {
        Status::Ok => "it reached its end",
        Status::Stopped => "an event stopped it",
        Status::Graze => {
            "graze; it touched a guard too lightly to tell whether it crossed, which a lower --rtol may settle"
        }
        Status::EventCascade => {
            "event-cascade; events set each other off without end, or switches do; a gap between their guards prevents it"
        }
        Status::Explosion => {
            "explosion; a threshold event fires so fast that the end is out of reach, as when each event sets off more than one"
        }
        Status::Interrupted => "interrupted",
        Status::BlowUp => "blow-up; the state or its rate grows without bound",
        Status::Undefined => "undefined; the flow, a guard or an update is not a number beyond here",
        Status::StepLimit => "step-limit; it needs more steps than --max-steps allows, as a process that explodes does",
        Status::ProjectionFailed => "projection-failed; no nearby state has the invariants' starting values",
    }
}

impl Prediction {
    /// Adds a run, less any states beyond the columns and any events that are the model's own affair.
    pub(crate) fn push(
        &mut self,
        model: &Model,
        label: &str,
        times: &[f64],
        solution: Solution,
        mut derivatives: Option<Derivatives>,
    ) {
        let Solution { mut samples, mut events, grazes, status, time, mut state, steps } = solution;
        let (width, rows) = (self.runs.width(), samples.len() / state.len());
        if state.len() > width {
            samples = samples.chunks(state.len()).flat_map(|row| &row[..width]).copied().collect();
            state.truncate(width);
        }
        for (_, change) in derivatives.iter_mut().flat_map(|all| all.parameters.iter_mut().chain(&mut all.start)) {
            let mut events = events.iter();
            change.event_times.retain(|_| events.next().is_some_and(|event| model.is_listed(event)));
        }
        events.retain(|event| model.is_listed(event));
        self.runs.push_computed(label, &times[..rows], &samples);
        self.outcomes.push(Outcome { status, time, state, events, grazes, steps, derivatives });
    }
}
