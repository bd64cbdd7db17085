//! One trajectory's bookkeeping, as a machine that asks for one program after another.
//!
//! A step is attempted ([`stepping`]) and cut short at the first guard that it crosses ([`crossing`]). Its samples and
//! its end are projected ([`projecting`]). Then events fire, and the guards are brought up to date ([`instant`]).
//!
//! [`crate::portable`] has the same rules in C. A change to them here needs the same change there.

mod clock;
mod crossing;
mod instant;
mod projecting;
mod stepping;

use crate::programs::{Link, PEAK_SHARE, Problem, Role};
use crate::services::{Client, Need, Regimes};
use crate::tape::{Entry, Output, Tape};
use crate::{Kick, Request, Solution, Status, Stepping};
pub use clock::FIRST_SHARE;
pub use crossing::{APPROACHES, NEARNESS, SAFE_ERROR, guard_tolerance, touch_share};
pub use instant::{HOLD_REACH, MOST_STANDSTILL};
pub use projecting::MOST_ITERATIONS;
pub use stepping::{FEWEST_STIFF_STEPS, MISFITS, stiffness_limit};

use clock::Clock;
use crossing::Guard;
use projecting::Point;

#[derive(Clone)]
pub struct Lane<'r> {
    problem: &'r Problem,
    request: Request<'r>,
    /// What is needed next. Nothing, once the trajectory has ended.
    role: Option<Role>,
    regime: usize,
    clock: Clock,
    state: Vec<f64>,
    /// The slope and the absolute tolerances; and with a probe, that tangent and its tolerances.
    carried: Vec<f64>,
    /// The values at which the invariants are held.
    levels: Vec<f64>,
    guards: Vec<Guard>,
    /// Crossed guards that have yet to fire, the next one last.
    pending: Vec<usize>,
    /// Points that have yet to be projected, the next one last.
    points: Vec<Point>,
    /// Crossings and changes of regime since time last moved.
    standstill: usize,
    /// Rises with each step that is held back by stability if explicit, or not if implicit.
    misfit: usize,
    /// Whether the step being tried stops short of a root on purpose, and how many such steps have been taken in a row.
    is_homing: bool,
    approaches: usize,
    /// Whether an update has acted since the resting guards were last brought to a stop.
    is_shaken: bool,
    events_fired: usize,
    knots_passed: usize,
    kicks_passed: usize,
    is_stopped: bool,
    pub sampled: usize,
    pub unreported: usize,
    tape: Option<Tape>,
    solution: Solution,
}

impl<'r> Lane<'r> {
    pub fn new(problem: &'r Problem, request: Request<'r>, is_taped: bool) -> Self {
        let (Request { start, times, .. }, stepping) = (request, problem.settings.stepping);
        let sampled = times.partition_point(|&time| time <= times[0]);
        let mut state = start.to_vec();
        problem.system.events.iter().for_each(|event| event.chance.redraw(&mut state, request.seed, 0));
        let mut lane = Lane {
            problem,
            request,
            role: Some(if problem.levels > 0 { Role::Levels } else { Role::Inspect }),
            regime: 0,
            clock: Clock::new(times[0], times[times.len() - 1], stepping),
            carried: starting_rows(stepping, &state, is_taped),
            state,
            levels: Vec::new(),
            guards: vec![Guard::default(); problem.guards],
            pending: Vec::new(),
            points: Vec::new(),
            standstill: 0,
            misfit: 0,
            is_homing: false,
            approaches: 0,
            is_shaken: false,
            events_fired: 0,
            knots_passed: 0,
            kicks_passed: 0,
            is_stopped: false,
            sampled,
            unreported: sampled,
            tape: is_taped.then(|| Tape::new(1 + problem.states + problem.guards + 2, request.parameters)),
            solution: Solution { samples: Vec::with_capacity(times.len() * start.len()), ..Default::default() },
        };
        lane.begin_stretch(0);
        lane.take_inputs();
        (0..sampled).for_each(|_| lane.solution.samples.extend(&lane.state));
        if lane.clock.is_done() && lane.due_kick().is_none() {
            lane.finish(Status::Ok);
        }
        lane
    }

    pub fn is_finished(&self) -> bool {
        self.role.is_none()
    }

    pub fn take_solution(&mut self) -> Solution {
        let (time, state, steps) = (self.clock.time(), self.state.clone(), self.clock.attempts);
        Solution { time, state, steps, ..std::mem::take(&mut self.solution) }
    }

    pub fn tape(&self) -> &Tape {
        self.tape.as_ref().expect("the lane is taped")
    }

    pub fn into_tape(self) -> Tape {
        self.tape.expect("the lane is taped")
    }

    pub fn interrupt(&mut self) {
        if !self.is_finished() {
            self.finish(Status::Interrupted);
        }
    }

    pub fn begin_stretch(&mut self, stretch: usize) {
        self.tape.iter_mut().for_each(|tape| tape.begin(stretch));
    }

    /// A copy that will go on in the same way, without the results so far.
    pub fn checkpoint(&mut self) -> Self {
        let solution = std::mem::take(&mut self.solution);
        let copy = self.clone();
        self.solution = solution;
        copy
    }

    /// Leaves nothing to solve or to replay.
    pub fn abandon(&mut self) {
        self.role = None;
        self.begin_stretch(0);
    }

    fn finish(&mut self, status: Status) {
        let is_doubtful = !status.is_failure() && !self.solution.grazes.is_empty();
        (self.role, self.solution.status) = (None, if is_doubtful { Status::Graze } else { status });
    }

    fn write_point(&self, state: &[f64], inputs: &mut Vec<f64>) {
        inputs.push(self.clock.time());
        inputs.extend_from_slice(state);
        inputs.extend(self.guards.iter().map(|guard| guard.side));
    }

    /// Notes a link that begins at the present time, state and sides.
    fn record(&mut self, link: Link, constants: [f64; 2], output: Option<Output>, advances: bool) {
        if let Some(mut tape) = self.tape.take() {
            tape.entries.push(Entry { regime: self.regime, link, output, advances });
            self.write_point(&self.state, &mut tape.rows);
            tape.rows.extend(constants);
            self.tape = Some(tape);
        }
    }

    fn due_kick(&self) -> Option<Kick> {
        self.request.kicks.get(self.kicks_passed).copied().filter(|kick| self.clock.has_reached(kick.time))
    }

    /// The time at which the measured inputs next change.
    fn next_knot(&self) -> Option<f64> {
        self.request.drive?.times.get(self.knots_passed).copied()
    }

    /// Writes the inputs that are due into the state, and says whether there were any.
    fn take_inputs(&mut self) -> bool {
        let (Some(drive), before) = (self.request.drive, self.knots_passed) else { return false };
        while self.next_knot().is_some_and(|knot| self.clock.has_reached(knot)) {
            let width = drive.values.len() / drive.times.len();
            self.state[self.problem.states - width..]
                .copy_from_slice(&drive.values[self.knots_passed * width..][..width]);
            self.knots_passed += 1;
        }
        self.knots_passed > before
    }
}

impl Client for Lane<'_> {
    fn need(&self) -> Option<Need> {
        let is_full = self.tape.as_ref().is_some_and(|tape| tape.entries.len() >= tape.limit);
        self.role.filter(|role| !(is_full && matches!(role, Role::Attempt { .. }))).map(|role| (self.regime, role))
    }

    fn write_inputs(&self, inputs: &mut Vec<f64>) {
        match self.role {
            Some(Role::Project) => {
                let point = &self.points[self.points.len() - 1];
                self.write_point(&point.anchor, inputs);
                inputs.extend(point.increment.iter().chain(&point.guess).chain(&self.levels));
            }
            Some(Role::Attempt { .. }) => {
                self.write_point(&self.state, inputs);
                inputs.extend([self.clock.size, self.clock.is_negligible().into()]);
                inputs.extend_from_slice(&self.carried);
            }
            _ => self.write_point(&self.state, inputs),
        }
        inputs.extend_from_slice(self.request.parameters);
    }

    fn take_outputs(&mut self, outputs: &[f64], regimes: &mut Regimes) {
        match self.role.expect("the lane asked for something") {
            Role::Levels => (self.levels, self.role) = (outputs.to_vec(), Some(Role::Inspect)),
            Role::Inspect => self.take_inspection(outputs, regimes),
            Role::Project => self.take_projection(outputs),
            Role::Update(event) => self.take_update(event, outputs),
            Role::Kick(index) => self.take_kick(index, outputs),
            Role::Settle => self.take_settling(outputs, regimes),
            Role::Attempt { dense, .. } => self.take_attempt(outputs, dense, regimes),
            Role::Forward(_) | Role::Reverse(_) => unreachable!("tapes are replayed by other clients"),
        }
    }
}

/// A state that starts at zero has no scale yet. It is held to no less than the rounding of the others.
fn starting_rows(stepping: Stepping, start: &[f64], is_taped: bool) -> Vec<f64> {
    let mut rows = vec![0.0; start.len()];
    let Stepping::Adaptive { rtol, atol, .. } = stepping else { return rows.repeat(2) };
    let largest = start.iter().fold(0.0, |most, x| x.abs().max(most));
    let automatic = |&x: &f64| if x == 0.0 { 0.01 * f64::EPSILON * largest } else { rtol * PEAK_SHARE * x.abs() };
    rows.extend(start.iter().map(|x| atol.unwrap_or_else(|| automatic(x))));
    if is_taped {
        // The probe only has to be in no special direction.
        let size = |x: f64| {
            if largest == 0.0 {
                1.0
            } else if x == 0.0 {
                PEAK_SHARE * largest
            } else {
                x
            }
        };
        rows.extend(start.iter().zip(1..).map(|(&x, k)| size(x) * (1.5 + f64::from(k).sin())));
        rows.extend(start.iter().map(|&x| automatic(&size(x))));
    }
    rows
}
