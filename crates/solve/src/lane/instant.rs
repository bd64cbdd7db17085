//! What happens while time stands still: events fire, switches turn, and guards are held or let go.

use super::Lane;
use super::crossing::{News, touch_share};
use crate::programs::{INSPECTED, Link, Role};
use crate::services::Regimes;
use crate::tape::Output;
use crate::{Occurrence, Status};

/// More changes than this, beyond a few for each guard, with no time between them are taken to be endless.
pub const MOST_STANDSTILL: usize = 200;
/// A held guard that is this many tolerances from zero has been knocked off it.
pub const HOLD_REACH: f64 = 1e3;

fn sign(x: f64) -> f64 {
    f64::from(x > 0.0) - f64::from(x < 0.0)
}

/// Threshold events are counted in stretches of this many firings.
const FIRINGS_PER_COUNT: usize = 4096;

/// A guard as [`Role::Inspect`] gives it.
#[derive(Clone, Copy)]
struct Seen {
    value: f64,
    rate: f64,
    bend: f64,
    rounding: f64,
    hold: f64,
    release_side: f64,
}

impl Seen {
    fn new(values: &[f64]) -> Self {
        let &[value, rate, bend, rounding, hold, release_side] = values.first_chunk().expect("a guard has these");
        Seen { value, rate, bend, rounding, hold, release_side }
    }

    /// How far the guard goes before its second rate has stopped it.
    fn height(self) -> f64 {
        0.5 * self.rate * self.rate / self.bend.abs()
    }
}

impl Lane<'_> {
    fn is_jump(&self, guard: usize) -> bool {
        guard.checked_sub(self.problem.system.events.len()).is_some_and(|switch| self.problem.switches.jumps[switch])
    }

    fn stands_still_too_long(&mut self) -> bool {
        self.standstill += 1;
        let is_endless = self.standstill > MOST_STANDSTILL + 4 * self.guards.len();
        if is_endless {
            self.finish(Status::EventCascade);
        }
        is_endless
    }

    /// Goes through the crossed guards in their order, until one needs its update.
    pub(super) fn fire_pending(&mut self) {
        while let Some(index) = self.pending.pop() {
            if self.stands_still_too_long() {
                return;
            }
            let guard = &self.guards[index];
            // A guard that had stayed at zero is not crossed when it leaves, and one that is held is let go later.
            let is_crossed = guard.news != News::Unknown && guard.held.is_none();
            let event =
                self.problem.system.events.get(index).filter(|event| is_crossed && event.fires_from(guard.side));
            let factor = if guard.is_grazed { f64::NAN } else { 1.0 };
            if let Some(event) = event {
                let occurrence = Occurrence { event: index, time: self.clock.time(), mark: 0 };
                self.solution.grazes.extend(guard.is_grazed.then_some(occurrence));
                self.solution.events.push(occurrence);
                self.guards[index].times_fired += 1;
                let stops = event.stop_after == Some(self.guards[index].times_fired);
                self.record(
                    Link::Cross(index),
                    [factor, 0.0],
                    Some(Output::EventTime(self.events_fired)),
                    stops || event.update.is_some(),
                );
                (self.events_fired, self.is_stopped) = (self.events_fired + 1, self.is_stopped || stops);
            } else if is_crossed && self.is_jump(index) {
                self.record(Link::Cross(index), [1.0, 0.0], None, true);
            }
            let guard = &mut self.guards[index];
            (guard.side, guard.news) = (-guard.side, News::Crossed);
            if event.is_some_and(|event| event.update.is_some()) {
                self.role = Some(Role::Update(index));
                return;
            }
        }
        if self.is_stopped {
            return self.finish(Status::Stopped);
        }
        if self.take_inputs() {
            self.unsettle_switches();
        }
        self.role = Some(Role::Inspect);
    }

    /// After a jump of the state, a switch may have landed exactly on zero, as a mode does.
    pub(super) fn unsettle_switches(&mut self) {
        for (index, guard) in self.guards.iter_mut().enumerate().skip(self.problem.system.events.len()) {
            if guard.news == News::None && !self.pending.contains(&index) {
                guard.news = News::Unknown;
            }
        }
    }

    /// Takes a new state, and the changes of the invariants that follow it.
    fn jump(&mut self, state: &[f64], changes: &[f64]) {
        self.state.copy_from_slice(state);
        self.levels.iter_mut().zip(changes).for_each(|(level, change)| *level += change);
    }

    pub(super) fn take_update(&mut self, event: usize, outputs: &[f64]) {
        let (state, changes) = outputs.split_at(self.state.len());
        if !state.iter().all(|value| value.is_finite()) {
            return self.finish(Status::Undefined);
        }
        self.jump(state, changes);
        self.is_shaken = true;
        let (guard, chance) = (&mut self.guards[event], &self.problem.system.events[event].chance);
        guard.news = News::Struck(-guard.side);
        chance.redraw(&mut self.state, self.request.seed, guard.times_fired);
        if let Some((mark, fired)) = chance.mark.zip(self.solution.events.last_mut()) {
            fired.mark = self.state[mark] as usize;
        }
        if let Some(countdown) = chance.countdown {
            (guard.side, guard.band, guard.news, guard.last.value) = (1.0, 0.0, News::None, self.state[countdown]);
            if self.state[countdown] <= 0.0 {
                return self.finish(Status::EventCascade);
            } else if self.explodes(event) {
                return self.finish(Status::Explosion);
            }
        }
        self.unsettle_switches();
        self.fire_pending();
    }

    /// Whether the event's latest pace, kept up to the end, would take many times the steps that are allowed.
    fn explodes(&mut self, event: usize) -> bool {
        let (guard, now) = (&mut self.guards[event], self.clock.time());
        let before = guard.times_fired.is_multiple_of(FIRINGS_PER_COUNT).then(|| guard.counted_at.replace(now));
        let to_come = |before: f64| FIRINGS_PER_COUNT as f64 * self.clock.time_left() / (now - before);
        before.flatten().is_some_and(|before| to_come(before) > 10.0 * self.problem.settings.max_steps as f64)
    }

    pub(super) fn take_kick(&mut self, index: usize, outputs: &[f64]) {
        let (state, changes) = outputs.split_at(self.state.len());
        if !state.iter().all(|value| value.is_finite()) {
            return self.finish(Status::Undefined);
        }
        self.record(Link::Kick(index), [0.0; 2], None, true);
        self.jump(state, changes);
        self.clock.restart();
        self.unsettle_switches();
        (self.kicks_passed, self.is_shaken, self.role) = (self.kicks_passed + 1, true, Some(Role::Inspect));
    }

    pub(super) fn take_settling(&mut self, outputs: &[f64], regimes: &mut Regimes) {
        let (index, (state, rest)) =
            (self.pending.pop().expect("a guard is settling"), outputs.split_at(self.state.len()));
        if rest[0] != 0.0 && state.iter().all(|value| value.is_finite()) {
            self.record(Link::Settle, [0.0; 2], None, true);
            self.jump(state, &rest[1..]);
            self.is_shaken = false;
        } else {
            // The update is no impact, so the trajectory goes through.
            let side = regimes
                .get(self.regime)
                .held
                .iter()
                .find(|held| held.0 == index)
                .map_or(0.0, |held| -f64::from(held.1));
            self.let_go(index, side, 0.0, regimes);
        }
        self.role = Some(Role::Inspect);
    }

    fn hold(&mut self, index: usize, side: f64, regimes: &mut Regimes) {
        self.regime = regimes.changed(self.regime, |regime| regime.held.push((index, side as i8)));
        let guard = &mut self.guards[index];
        (guard.held, guard.side, guard.band, guard.news) = (Some(0.0), 1.0, 0.0, News::None);
    }

    fn let_go(&mut self, index: usize, side: f64, band: f64, regimes: &mut Regimes) {
        self.regime = regimes.changed(self.regime, |regime| regime.held.retain(|held| held.0 != index));
        let guard = &mut self.guards[index];
        (guard.held, guard.side, guard.band, guard.news) = (None, side, band, News::None);
    }

    /// Makes the sides and the regime agree with the state. Any change to the flow calls for another look.
    pub(super) fn take_inspection(&mut self, outputs: &[f64], regimes: &mut Regimes) {
        let (slope, guards) = outputs.split_at(self.state.len());
        self.carried[..slope.len()].copy_from_slice(slope);
        let seen = || guards.chunks(INSPECTED).map(Seen::new).enumerate();
        let flow_changed = seen().fold(false, |any, (index, seen)| self.take_side(index, seen) | any)
            || seen().any(|(index, seen)| self.check_hold(index, seen, regimes))
            || seen().any(|(index, seen)| self.leave_zero(index, seen, regimes));
        if flow_changed {
            self.stands_still_too_long();
        } else {
            self.plan_step();
        }
    }

    /// Whether the start lies at rest just beyond a one-sided impact, by no more than the rounding of the fall that
    /// would follow. A row that an earlier run wrote while at rest can.
    fn starts_sunk(&self, index: usize, seen: Seen) -> bool {
        let depth = seen.value.abs() + seen.height();
        let is_beyond = |event: &crate::Event| event.update.is_some() && !event.fires_from(seen.value);
        self.clock.attempts == 0
            && seen.value * seen.bend > 0.0
            && depth < 64.0 * self.problem.epsilon * seen.bend.abs() * self.clock.span().powi(2)
            && self.problem.system.events.get(index).is_some_and(is_beyond)
    }

    /// A guard that is clear of zero is on the side of its sign.
    fn take_side(&mut self, index: usize, seen: Seen) -> bool {
        let is_jump = self.is_jump(index);
        if self.starts_sunk(index, seen) {
            self.guards[index].band = 2.0 * seen.value.abs();
        }
        let guard = &mut self.guards[index];
        if guard.held.is_some() || seen.value.abs() <= guard.band + seen.rounding {
            return false;
        }
        let is_moved =
            self.clock.attempts == 0 || (seen.value - guard.last.value).abs() > guard.last.doubt + seen.rounding;
        let may_jump =
            guard.news == News::Unknown || self.standstill > 0 || self.request.drive.is_some() || self.kicks_passed > 0;
        if !(is_moved && may_jump) && seen.value * guard.side < 0.0 {
            // Only rounding or projection has put it over zero. It is crossed if it goes on from here.
            guard.band = 2.0 * seen.value.abs();
            return false;
        }
        guard.last.value = seen.value;
        let turned = guard.side != sign(seen.value);
        (guard.side, guard.band, guard.news) = (sign(seen.value), 0.0, News::None);
        turned && is_jump
    }

    /// Lets a held guard go if nothing holds it any more.
    fn check_hold(&mut self, index: usize, seen: Seen, regimes: &mut Regimes) -> bool {
        let (guard, tolerance) = (&self.guards[index], self.guard_tolerance());
        let Some(peak) = guard.held else { return false };
        let reach = tolerance * guard.peak + seen.rounding;
        let is_event = index < self.problem.system.events.len();
        let is_shaken = is_event && self.is_shaken && seen.rate != 0.0;
        let is_thrown = is_shaken
            && seen.rate * seen.rate > 2.0 * (touch_share(tolerance) * guard.peak + seen.rounding) * seen.hold.abs();
        let is_moved = self.standstill > 0 && (seen.value - guard.seat).abs() > HOLD_REACH * reach;
        if guard.news == News::Crossed || seen.hold < -tolerance * peak || seen.hold.is_nan() || is_moved || is_thrown {
            let side = if is_moved && !is_event {
                sign(seen.value)
            } else if seen.release_side > 0.0 {
                1.0
            } else {
                -1.0
            };
            self.let_go(index, side, if is_moved { seen.rounding } else { 2.0 * seen.value.abs() + reach }, regimes);
            self.guards[index].last.value = seen.value;
            return true;
        }
        self.guards[index].news = News::None;
        if is_shaken {
            self.pending.push(index);
            self.role = Some(Role::Settle);
        }
        is_shaken
    }

    /// Decides how a guard that is at zero goes on.
    fn leave_zero(&mut self, index: usize, seen: Seen, regimes: &mut Regimes) -> bool {
        let (is_jump, tolerance) = (self.is_jump(index), self.guard_tolerance());
        let guard = &mut self.guards[index];
        let news = std::mem::replace(&mut guard.news, News::None);
        if guard.held.is_none() {
            guard.seat = seen.value;
        }
        match news {
            News::None => false,
            // Both sides push onto the switch.
            News::Crossed if is_jump && seen.rate * guard.side < 0.0 => {
                self.hold(index, 0.0, regimes);
                true
            }
            News::Crossed => false,
            News::Unknown if is_jump => {
                // It is asked again on the side that it seems to take.
                let (before, side) = (guard.side, sign(seen.rate));
                (guard.side, guard.news) = (side, if side == 0.0 { News::None } else { News::Crossed });
                guard.side != before || side != 0.0
            }
            News::Unknown | News::Struck(_) => {
                let came_from = if let News::Struck(side) = news { side } else { -sign(seen.bend) };
                let kept = if news == News::Unknown { 0.0 } else { seen.rate.abs() / guard.last.speed };
                // An update that stops the guard leaves it on the side that it came from.
                guard.side = match news {
                    News::Struck(_) if kept < tolerance => came_from,
                    _ if seen.rate == 0.0 => sign(seen.bend),
                    _ => sign(seen.rate),
                };
                let event = self.problem.system.events.get(index);
                if seen.bend * came_from >= 0.0
                    || !event.is_some_and(|event| event.update.is_some() && event.fires_from(came_from))
                {
                    return false;
                }

                // Elastic bounces do not accumulate, however low they are.
                let lowest = if (kept - 1.0).abs() < 1e-6 { 0.0 } else { touch_share(tolerance) * guard.peak };
                if seen.height() <= lowest + 1e3 * seen.rounding + if news == News::Unknown { guard.band } else { 0.0 }
                {
                    self.hold(index, came_from, regimes);
                    self.pending.push(index);
                    self.role = Some(Role::Settle);
                    return true;
                }
                // A step far longer than the flight would lose it in rounding.
                if guard.side == came_from && seen.rate != 0.0 {
                    self.clock.limit_step(3.0 * (seen.rate / seen.bend).abs());
                }
                false
            }
        }
    }
}
