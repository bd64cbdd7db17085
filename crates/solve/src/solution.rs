//! What is asked of the solver, and what it answers.

/// One trajectory to solve.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub start: &'a [f64],
    /// The start's time, and then the other times to sample, in rising order.
    pub times: &'a [f64],
    pub drive: Option<Drive<'a>>,
    /// In rising order.
    pub kicks: &'a [Kick],
    /// Of the events' draws. Runs' seeds must differ in many bits.
    pub seed: u64,
    /// Its own values of the scalar weights, for a solver that is [`for_fitting`](crate::Solver::for_fitting).
    pub parameters: &'a [f64],
}

impl<'a> Request<'a> {
    pub fn new(start: &'a [f64], times: &'a [f64]) -> Self {
        Request { start, times, drive: None, kicks: &[], seed: 0, parameters: &[] }
    }
}

/// One of the system's kicks, by its index, at a fixed time. A sample at that time has the state before it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Kick {
    pub time: f64,
    pub index: usize,
}

/// Measured inputs: at each of the times, the last states are overwritten by a row of the values.
#[derive(Clone, Copy)]
pub struct Drive<'a> {
    pub times: &'a [f64],
    pub values: &'a [f64],
}

/// How a trajectory ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Status {
    /// It reached its last time.
    #[default]
    Ok,
    /// An event stopped it.
    Stopped,
    /// It went on to its end, but touched a guard so lightly that the tolerance cannot tell whether it crossed.
    Graze,
    /// The state or its rate grew without bound.
    BlowUp,
    /// The flow, a guard or an update is not a number there, as past the end of a square root's domain.
    Undefined,
    /// It used up its steps.
    StepLimit,
    /// Events set each other off without end, and time stood still.
    EventCascade,
    /// A threshold event fires so often that the end is out of reach.
    Explosion,
    /// The caller gave it up.
    Interrupted,
    /// No nearby state has the invariants' values.
    ProjectionFailed,
}

impl serde::Serialize for Status {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Status::Ok => "ok",
            Status::Stopped => "stopped",
            Status::Graze => "graze",
            Status::BlowUp => "blow-up",
            Status::Undefined => "undefined",
            Status::StepLimit => "step-limit",
            Status::EventCascade => "event-cascade",
            Status::Explosion => "explosion",
            Status::Interrupted => "interrupted",
            Status::ProjectionFailed => "projection-failed",
        }
    }

    pub fn is_failure(self) -> bool {
        !matches!(self, Status::Ok | Status::Stopped)
    }

    /// Whether the trajectory was followed as far as it goes.
    pub fn is_complete(self) -> bool {
        !self.is_failure() || self == Status::Graze
    }
}

/// One of the system's events, by its index, at a time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Occurrence {
    pub event: usize,
    pub time: f64,
    /// The number of its mark, or zero.
    pub mark: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Solution {
    /// A row for each of the requested times that was reached. At an event's own time it is the state before it.
    pub samples: Vec<f64>,
    pub events: Vec<Occurrence>,
    pub grazes: Vec<Occurrence>,
    pub status: Status,
    /// The last time reached, and the state there.
    pub time: f64,
    pub state: Vec<f64>,
    /// Steps tried, rejected ones included.
    pub steps: usize,
}
