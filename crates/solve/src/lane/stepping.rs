//! Plans steps, and takes their results.

use super::Lane;
use super::crossing::NEARNESS;
use super::projecting::Point;
use crate::programs::{ACCEPTED, END, GROWTH, Link, Role, STIFFNESS};
use crate::services::Regimes;
use crate::tape::Output;
use crate::{Method, Status, dense};

/// After this many more steps that suit the other kind of method than this one, the method changes.
pub const MISFITS: usize = 25;
/// An explicit method that has fewer steps than this left, to the end or to a kick, is not worth replacing.
pub const FEWEST_STIFF_STEPS: f64 = 500.0;

/// About a third of an explicit method's stable length, which accurate steps of a smooth problem stay below.
pub fn stiffness_limit(explicit: Method) -> f64 {
    if explicit == Method::Dop853 { 2.0 } else { 1.1 }
}

impl Lane<'_> {
    /// Asks for the next step, unless the trajectory has ended.
    pub(super) fn plan_step(&mut self) {
        if let Some(kick) = self.due_kick() {
            self.role = Some(Role::Kick(kick.index));
            return;
        }
        if self.clock.is_done() {
            return self.finish(Status::Ok);
        }
        if self.clock.attempts >= self.problem.settings.max_steps {
            return self.finish(Status::StepLimit);
        }
        self.clock.plan(self.next_knot().into_iter().chain(self.next_kick()).reduce(f64::min));
        let dense = !self.guards.is_empty() || self.next_sample().is_some_and(|fraction| fraction < 1.0);
        self.role = Some(Role::Attempt { dense, probe: self.carried.len() > 2 * self.state.len() });
    }

    fn next_kick(&self) -> Option<f64> {
        self.request.kicks.get(self.kicks_passed).map(|kick| kick.time)
    }

    fn next_sample(&self) -> Option<f64> {
        self.clock.fraction(*self.request.times.get(self.sampled)?)
    }

    pub(super) fn take_attempt(&mut self, outputs: &[f64], is_dense: bool, regimes: &mut Regimes) {
        let (states, scheme) = (self.state.len(), self.problem.scheme(regimes.get(self.regime).is_stiff));
        let (end, rest) = outputs[END..].split_at(states);
        let (carried, rest) = rest.split_at(self.carried.len());
        let (polynomials, coefficients) = rest.split_at(self.guards.len() * (self.problem.guard_terms() + 2));
        self.clock.attempts += 1;
        let (was_homing, is_stiff) = (self.is_homing, scheme.method == Method::Rodas4);
        let verdict = if outputs[ACCEPTED] == 0.0 {
            Err(outputs[GROWTH])
        } else {
            self.watch(polynomials, outputs[GROWTH], is_stiff)
        };
        let (cut, growth) = match verdict {
            Ok(accepted) => accepted,
            Err(_) if self.clock.cannot_shrink() => {
                return if self.cross_at_edge() { self.fire_pending() } else { self.finish(self.diagnosis()) };
            }
            Err(growth) => {
                self.clock.reject(growth);
                return self.plan_step();
            }
        };
        let (rows, pieces, size) =
            (coefficients.len() / states, if is_dense { scheme.substeps } else { 1 }, self.clock.size);
        let increment = |fraction: f64| {
            (0..states).map(move |k| dense::increment(|row| coefficients[row * states + k], rows, pieces, fraction))
        };
        let (reached, projects) = (cut.unwrap_or(1.0), !self.levels.is_empty());
        while let Some(fraction) = self.next_sample().filter(|&fraction| fraction <= reached) {
            self.record(Link::Advance, [fraction * size, 1.0], Some(Output::Sample(self.sampled)), false);
            (self.sampled, self.unreported) = (self.sampled + 1, self.unreported + 1);
            if projects {
                self.points.push(Point::new(&self.state, increment(fraction), self.clock.is_fixed(), true));
                self.points.last_mut().expect("it was just added").is_end = fraction == 1.0 && cut.is_none();
            } else {
                self.solution.samples.extend(self.state.iter().zip(increment(fraction)).map(|(u, change)| u + change));
            }
        }
        // A state on a guard is not projected, which would move it off.
        if projects && cut.is_none() && !self.points.last().is_some_and(|point| point.is_end) {
            self.points.push(Point::new(&self.state, increment(1.0), self.clock.is_fixed(), false));
        }
        self.points.reverse();
        self.record(Link::Advance, [reached * size, (reached == 1.0 && self.clock.is_pinned()).into()], None, true);
        match cut {
            Some(fraction) => self.state.iter_mut().zip(increment(fraction)).for_each(|(u, change)| *u += change),
            None => self.state.copy_from_slice(end),
        }
        self.carried.copy_from_slice(carried);
        if reached * size > 16.0 * self.clock.smallest() {
            self.standstill = 0;
        }
        self.weigh_stiffness(outputs[STIFFNESS].sqrt(), scheme.method, regimes);
        self.clock.advance(reached, growth);
        self.approaches = if was_homing && cut.is_none() { self.approaches + 1 } else { 0 };
        if self.approaches > 0 {
            self.clock.limit_step(2.0 * NEARNESS * size);
        }
        self.after_step();
    }

    /// Projects what is queued, and then goes on from the step's end.
    pub(super) fn after_step(&mut self) {
        if !self.points.is_empty() {
            self.role = Some(Role::Project);
        } else if !self.pending.is_empty() {
            self.fire_pending();
        } else if self.clock.is_done() && self.due_kick().is_none() {
            self.finish(Status::Ok);
        } else if self.take_inputs() {
            self.unsettle_switches();
            self.role = Some(Role::Inspect);
        } else if self.levels.is_empty() {
            self.plan_step();
        } else {
            self.role = Some(Role::Inspect);
        }
    }

    /// Changes between the explicit method and the implicit one, given the step times the largest eigenvalue.
    fn weigh_stiffness(&mut self, stiffness: f64, method: Method, regimes: &mut Regimes) {
        if !self.problem.may_stiffen() {
            return;
        }
        let limit = stiffness_limit(self.problem.scheme(false).method);
        let is_misfit = match method {
            Method::Rodas4 => stiffness < limit,
            _ => stiffness > limit && self.clock.steps_until(self.next_kick()) > FEWEST_STIFF_STEPS,
        };
        self.misfit = if is_misfit { self.misfit + 1 } else { self.misfit.saturating_sub(1) };
        if self.misfit == MISFITS {
            (self.misfit, self.regime) = (0, regimes.changed(self.regime, |regime| regime.is_stiff ^= true));
        }
    }

    /// Why no step can be taken: a rate out of all proportion to the state is a blow-up.
    fn diagnosis(&self) -> Status {
        const DISPROPORTION: f64 = 1e6;
        let overflow = if self.problem.epsilon > f64::EPSILON { 1e19 } else { 1e150 };
        let explodes = self.state.iter().zip(self.request.start).zip(&self.carried).any(|((now, start), rate)| {
            let size = now.abs().max(start.abs());
            size > 0.0 && rate.abs() * self.clock.span() > DISPROPORTION * size || rate.abs() > overflow
        });
        if explodes { Status::BlowUp } else { Status::Undefined }
    }
}
