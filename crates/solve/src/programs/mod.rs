//! The programs that a lane can ask for. Each begins its inputs with the time, the state and the guards' sides.

mod attempt;
mod links;

use saltus_engine::Program;
use saltus_graph::{Axis, Shape, Var};

pub use attempt::{ACCEPTED, END, GROWTH, PEAK_SHARE, STIFFNESS};
pub use links::Link;

use crate::hybrid::{Hybrid, Regime, along};
use crate::step::Stepper;
use crate::switches::{Switches, is_finite};
use crate::{Method, Scheme, Settings, Stepping, System};

/// A margin on the first-order bound of rounding.
const ROUNDINGS: f64 = 4.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// Gives the slope, and then [`INSPECTED`] numbers for each guard.
    Inspect,
    /// Gives the invariants.
    Levels,
    /// Takes an increment, a guess at its end and the invariants' levels. Gives the next guess, and whether the
    /// state is on the level set.
    Project,
    /// Gives the state after an event's update, and what that changed the invariants by.
    Update(usize),
    /// The same for a kick.
    Kick(usize),
    /// Gives the state at rest, whether it can rest, and what that changed the invariants by.
    Settle,
    /// Tries a step; see [`attempt`].
    Attempt {
        dense: bool,
        probe: bool,
    },
    Forward(Link),
    Reverse(Link),
}

/// A guard's value, rate, second rate and rounding; and if it is held, what releases it and to which side.
pub const INSPECTED: usize = 6;

/// A system with all that follows from it and the settings.
pub struct Problem {
    pub system: System,
    pub settings: Settings,
    pub switches: Switches,
    pub states: usize,
    pub guards: usize,
    /// How many of the first weights are scalars.
    pub parameters: usize,
    /// How many invariants discrete projection keeps.
    pub levels: usize,
    pub epsilon: f64,
    pub stays_explicit: bool,
    pub is_for_fitting: bool,
}

impl Problem {
    pub fn new(system: &System, settings: Settings, epsilon: f64) -> Self {
        let switches = Switches::of(&system.flow);
        Problem {
            states: system.state_shape().cols,
            guards: system.events.len() + switches.jumps.len(),
            parameters: system.weight_shapes().iter().take_while(|&&shape| shape == Shape::SCALAR).count(),
            levels: if settings.projection == crate::Projection::Discrete { system.invariant_count() } else { 0 },
            system: system.clone(),
            settings,
            switches,
            epsilon,
            stays_explicit: false,
            is_for_fitting: false,
        }
    }

    pub fn scheme(&self, is_stiff: bool) -> Scheme {
        if is_stiff { Scheme::new(Method::Rodas4, 1) } else { self.settings.stepping.scheme() }
    }

    pub fn may_stiffen(&self) -> bool {
        !self.stays_explicit
            && matches!(self.settings.stepping, Stepping::Adaptive { method, .. } if method != Method::Rodas4)
    }

    /// A guard's polynomial is two degrees above the dense output, so that a linear guard shows no error.
    pub fn guard_terms(&self) -> usize {
        if self.scheme(false).method == Method::Dop853 { crate::roots::MOST_TERMS } else { 7 }
    }

    /// How many of the weights each lane has for itself, as its last inputs.
    pub fn own_parameters(&self) -> usize {
        if self.is_for_fitting { self.parameters } else { 0 }
    }

    /// The numbers in a direction of forward mode: of the time, the state and the parameters.
    pub fn direction_size(&self) -> usize {
        1 + self.states + self.parameters
    }

    pub fn axis(&self, axis: usize) -> Vec<f64> {
        (0..self.direction_size()).map(|at| f64::from(at == axis)).collect()
    }

    pub fn program(&self, regime: &Regime, role: Role) -> Program {
        let (row, scalar) = (self.system.state_shape(), Shape::SCALAR);
        let own = match role {
            Role::Inspect | Role::Levels | Role::Update(_) | Role::Kick(_) | Role::Settle => vec![],
            Role::Project => vec![row, row, Shape::row(self.levels)],
            Role::Attempt { probe, .. } => [vec![scalar, scalar, row, row], vec![row; 2 * usize::from(probe)]].concat(),
            Role::Forward(_) => [vec![scalar, scalar, scalar, row], vec![scalar; self.parameters]].concat(),
            Role::Reverse(Link::Spread) => {
                [vec![scalar; 3], vec![row; 2 + 2 * self.scheme(regime.is_stiff).method.dense_rows()]].concat()
            }
            Role::Reverse(_) => vec![scalar, scalar, scalar, row],
        };
        let shapes = [vec![scalar, row], vec![scalar; self.guards], own].concat();
        let function = self.system.function(&shapes, self.settings.projection, |bound, inputs| {
            let (sides, own) = inputs[2..].split_at(self.guards);
            let hybrid = Hybrid { bound, switches: &self.switches, held: &regime.held, sides };
            let at = At { problem: self, hybrid, scheme: self.scheme(regime.is_stiff), t: inputs[0], u: inputs[1] };
            match role {
                Role::Inspect => at.inspect(),
                Role::Levels => vec![bound.invariants(at.u)],
                Role::Project => at.project(own[0], own[1], own[2]),
                Role::Update(event) => at.jump(&[hybrid.update(event, at.t, at.u)]),
                Role::Kick(index) => at.jump(&[bound.call(&self.system.kicks[index], at.t, at.u)]),
                Role::Settle => at.jump(&hybrid.settled(at.t, at.u)),
                Role::Attempt { dense, .. } => at.attempt(own, dense),
                Role::Forward(link) => at.forward(link, own),
                Role::Reverse(link) => at.reverse(link, own),
            }
        });
        let program = Program::new(function, shapes.len() + self.own_parameters());
        if matches!(role, Role::Reverse(_)) { program.summing_from(2) } else { program }
    }
}

/// A trajectory at one time.
struct At<'s, 'g> {
    problem: &'s Problem,
    hybrid: Hybrid<'s, 'g>,
    scheme: Scheme,
    t: Var<'g>,
    u: Var<'g>,
}

impl<'g> At<'_, 'g> {
    fn number(&self, value: f64) -> Var<'g> {
        self.t.graph().number(value)
    }

    fn step(&self, slope: Var<'g>, size: Var<'g>) -> crate::step::Step<'g> {
        let stepper = Stepper { flow: &|t, u| self.hybrid.flow(t, u), positions: &self.problem.system.positions };
        stepper.step(self.scheme, self.t, self.u, slope, size)
    }

    /// How much rounding can have changed a value, given further doubts about some of its operands in units of ε.
    fn rounding(&self, value: Var<'g>, doubts: &[(Var<'g>, Var<'g>)]) -> Var<'g> {
        let size = saltus_graph::rounding(value, doubts);
        is_finite(size).select(size * (ROUNDINGS * self.problem.epsilon), self.number(0.0))
    }

    fn project(&self, increment: Var<'g>, guess: Var<'g>, levels: Var<'g>) -> Vec<Var<'g>> {
        let bound = self.hybrid.bound;
        let excess = bound.invariants(self.u) - levels;
        // Where the gradients vanish the iteration stands still, however far off it is.
        let size = levels.abs() + self.u.abs().dot(bound.discrete_jacobian(self.u, guess).abs().t());
        let is_off = (size * (100.0 * self.problem.epsilon.sqrt())).less(excess.abs());
        vec![self.u + bound.project_step(self.u, guess, increment, excess), 1.0 - is_off.sum(Axis::Cols).sign()]
    }

    fn inspect(&self) -> Vec<Var<'g>> {
        let At { hybrid, t, u, .. } = *self;
        let mut outputs = vec![hybrid.flow(t, u)];
        if self.problem.guards == 0 {
            return outputs;
        }
        let guards = |t, u| Var::concat(Axis::Cols, &hybrid.guards(t, u));
        let rates = |t, u| along(guards, [t, u], [self.number(1.0), hybrid.flow(t, u)]);
        let rows = [
            guards(t, u),
            rates(t, u),
            along(rates, [t, u], [self.number(1.0), outputs[0]]),
            self.rounding(guards(t, u), &[]),
        ];
        let mut releases = vec![[self.number(0.0); 2]; self.problem.guards];
        hybrid.held.iter().zip(hybrid.hold(t, u).releases).for_each(|(&(guard, _), release)| releases[guard] = release);
        for (guard, release) in releases.into_iter().enumerate() {
            outputs.extend(rows.map(|row| row.col(guard)).into_iter().chain(release));
        }
        outputs
    }

    /// `outputs`, the first of which is a new state, and the invariants' changes beyond rounding.
    fn jump(&self, outputs: &[Var<'g>]) -> Vec<Var<'g>> {
        let change = || {
            let before = self.hybrid.bound.invariants(self.u);
            let change = self.hybrid.bound.invariants(outputs[0]) - before;
            self.rounding(before, &[]).less(change.abs()).select(change, self.number(0.0))
        };
        outputs.iter().copied().chain((self.problem.levels > 0).then(change)).collect()
    }
}
