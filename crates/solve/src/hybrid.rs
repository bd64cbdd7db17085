//! The flow and the guards of a trajectory that may be held on some of them.
//!
//! Where both sides of a switch push onto it, the trajectory slides: it takes the blend of the two flows that keeps
//! the guard at zero. Where impacts have accumulated, it rests: a force along the update's impulse keeps the guard's
//! rate at zero. Either way a held guard has a constraint and a direction, and one linear solve gives the multipliers.

use saltus_graph::{Axis, Var, forward, jacobian, substitute};

use crate::Bound;
use crate::switches::Switches;

/// Whatever about a trajectory's state calls for other programs.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Regime {
    /// The held guards in rising order, each with the side that it rests on.
    pub held: Vec<(usize, i8)>,
    pub is_stiff: bool,
}

/// Guards are numbered with the events' first, and then the switches'.
#[derive(Clone, Copy)]
pub struct Hybrid<'s, 'g> {
    pub bound: &'s Bound<'s, 'g>,
    pub switches: &'s Switches,
    pub held: &'s [(usize, i8)],
    pub sides: &'s [Var<'g>],
}

/// What holds a trajectory on its guards.
pub struct Hold<'g> {
    pub flow: Var<'g>,
    /// For each held guard, something that is positive while it holds, and the side on which it lets go.
    pub releases: Vec<[Var<'g>; 2]>,
}

/// The derivative of `function` as the time and the state move at the given rates.
pub fn along<'g>(function: impl FnOnce(Var<'g>, Var<'g>) -> Var<'g>, at: [Var<'g>; 2], rates: [Var<'g>; 2]) -> Var<'g> {
    let [t, u] = at.map(|var| var.graph().input(var.shape()));
    let rate = forward(&[function(t, u)], &[(t, rates[0]), (u, rates[1].broadcast(u.shape()))]);
    substitute(&rate, &[(t, at[0]), (u, at[1])])[0]
}

/// The Jacobian of `function` at a row.
pub fn slopes<'g>(function: impl FnOnce(Var<'g>) -> Var<'g>, at: Var<'g>) -> Var<'g> {
    let free = at.graph().input(at.shape());
    substitute(&[jacobian(function(free), free)], &[(free, at)])[0]
}

/// The shortest `x` with `x a = y`, so that redundant contacts share their load.
fn multipliers<'g>(a: Var<'g>, y: Var<'g>) -> Var<'g> {
    a.t().gram_solve(y).dot(a.t())
}

fn entry(matrix: Var<'_>, index: usize) -> Var<'_> {
    matrix.slice(Axis::Rows, index, 1).col(index)
}

impl<'g> Hybrid<'_, 'g> {
    fn number(&self, value: f64) -> Var<'g> {
        self.bound.graph.number(value)
    }

    fn event_count(&self) -> usize {
        self.bound.system.events.len()
    }

    /// The flow and the switches' guards. Each sliding switch is on its negative side, but for `raised`.
    fn switched(&self, t: Var<'g>, u: Var<'g>, raised: Option<usize>) -> Vec<Var<'g>> {
        let mut sides = self.sides.to_vec();
        self.held
            .iter()
            .for_each(|&(guard, _)| sides[guard] = self.number(if raised == Some(guard) { 1.0 } else { -1.0 }));
        self.switches
            .function
            .call(self.bound.graph, &[&[t, u], self.bound.weights, &sides[self.event_count()..]].concat())
    }

    /// The flow without what holds it on any guard.
    pub fn free_flow(&self, t: Var<'g>, u: Var<'g>) -> Var<'g> {
        self.switched(t, u, None)[0]
    }

    pub fn guard(&self, guard: usize, t: Var<'g>, u: Var<'g>) -> Var<'g> {
        match self.bound.system.events.get(guard) {
            Some(event) => self.bound.call(&event.guard, t, u),
            None => self.switched(t, u, None)[1 + guard - self.event_count()],
        }
    }

    pub fn guards(&self, t: Var<'g>, u: Var<'g>) -> Vec<Var<'g>> {
        let events = self.bound.system.events.iter().map(|event| self.bound.call(&event.guard, t, u));
        let switches = (!self.switches.jumps.is_empty()).then(|| self.switched(t, u, None).split_off(1));
        events.chain(switches.into_iter().flatten()).collect()
    }

    /// The guards, with each held one replaced by what releases it.
    pub fn watched(&self, t: Var<'g>, u: Var<'g>) -> Vec<Var<'g>> {
        let mut guards = self.guards(t, u);
        if !self.held.is_empty() {
            self.held.iter().zip(self.hold(t, u).releases).for_each(|(&(guard, _), [value, _])| guards[guard] = value);
        }
        guards
    }

    pub fn update(&self, guard: usize, t: Var<'g>, u: Var<'g>) -> Var<'g> {
        let update = self.bound.system.events.get(guard).and_then(|event| event.update.as_ref());
        update.map_or(u, |update| self.bound.call(update, t, u))
    }

    pub fn flow(&self, t: Var<'g>, u: Var<'g>) -> Var<'g> {
        self.bound.projected(u, self.hold(t, u).flow)
    }

    /// What must stay zero while a guard is held.
    fn constraint(&self, guard: usize, t: Var<'g>, u: Var<'g>) -> Var<'g> {
        if guard >= self.event_count() {
            return self.guard(guard, t, u);
        }
        along(|t, u| self.guard(guard, t, u), [t, u], [self.number(1.0), self.free_flow(t, u)])
    }

    /// The constraints of some guards, as a row.
    fn constraints(&self, guards: &[usize], t: Var<'g>, u: Var<'g>) -> Var<'g> {
        Var::concat(Axis::Cols, &guards.iter().map(|&guard| self.constraint(guard, t, u)).collect::<Vec<_>>())
    }

    /// The direction in which each guard can push, and what each direction does to each constraint.
    fn directions(&self, guards: &[usize], t: Var<'g>, u: Var<'g>) -> [Var<'g>; 2] {
        let zero = self.number(0.0);
        let direction = |&guard: &usize| {
            if guard >= self.event_count() {
                return self.switched(t, u, Some(guard))[0] - self.free_flow(t, u);
            }
            let approach = slopes(|u| self.constraint(guard, t, u), u);
            along(|t, u| self.update(guard, t, u), [t, u], [zero, approach]) - approach
        };
        let directions: Vec<Var<'g>> = guards.iter().map(direction).collect();
        let effect = |&direction: &Var<'g>| along(|t, u| self.constraints(guards, t, u), [t, u], [zero, direction]);
        [
            Var::concat(Axis::Rows, &directions),
            Var::concat(Axis::Rows, &directions.iter().map(effect).collect::<Vec<_>>()),
        ]
    }

    pub fn hold(&self, t: Var<'g>, u: Var<'g>) -> Hold<'g> {
        let free = self.free_flow(t, u);
        if self.held.is_empty() {
            return Hold { flow: free, releases: Vec::new() };
        }
        let guards: Vec<usize> = self.held.iter().map(|&(guard, _)| guard).collect();
        let [directions, effects] = self.directions(&guards, t, u);
        let drift = along(|t, u| self.constraints(&guards, t, u), [t, u], [self.number(1.0), free]);
        let amounts = multipliers(effects, -drift);
        let release = |(index, &(guard, side)): (usize, &(usize, i8))| {
            let (amount, effect, side) = (amounts.col(index), entry(effects, index), self.number(side.into()));
            match guard < self.event_count() {
                true => [side * amount * effect, side],
                false => [effect.select(amount * (1.0 - amount), self.number(-1.0)), amount - 0.5],
            }
        };
        Hold { flow: free + amounts.dot(directions), releases: self.held.iter().enumerate().map(release).collect() }
    }

    /// The state after the impulses that stop every resting guard, and zero if some update has no such impulse.
    pub fn settled(&self, t: Var<'g>, u: Var<'g>) -> [Var<'g>; 2] {
        let resting: Vec<usize> =
            self.held.iter().map(|&(guard, _)| guard).filter(|&g| g < self.event_count()).collect();
        let [directions, effects] = self.directions(&resting, t, u);
        let all_push =
            (0..resting.len()).fold(self.number(1.0), |all, k| all * entry(effects, k).less(self.number(0.0)));
        [u + multipliers(effects, -self.constraints(&resting, t, u)).dot(directions), all_push]
    }
}
