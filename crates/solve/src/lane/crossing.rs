//! Judges a step by its guards, and finds the first that it crosses.

use super::Lane;
use crate::roots::Polynomial;
use crate::{Occurrence, Stepping};

/// What has just happened to a guard.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum News {
    /// It may be anywhere, as at the start.
    #[default]
    Unknown,
    Crossed,
    /// It was crossed from this side, and its event's update has been applied.
    Struck(f64),
    None,
}

#[derive(Clone, Default)]
pub struct Guard {
    /// The side that the trajectory is on, whatever rounding says: −1, 1, or 0 while it stays at zero.
    pub side: f64,
    /// Within this of zero the guard's sign means nothing. It is wide only just after a crossing.
    pub band: f64,
    /// The largest size that it has had.
    pub peak: f64,
    /// While it is held, what releases it is watched in its place, and this is the largest size of that.
    pub held: Option<f64>,
    /// Its value when it was last taken hold of, which is zero but for rounding.
    pub seat: f64,
    pub news: News,
    pub is_grazed: bool,
    pub times_fired: usize,
    /// When its firings were last counted, to see if they explode.
    pub counted_at: Option<f64>,
    /// Its value and the size of its rate where the last step ended, and how uncertain that value is.
    pub last: Last,
    /// When it came within the tolerance of zero, if it has not crossed or left since.
    touched: Option<f64>,
    /// Where the present step crosses it.
    root: Option<f64>,
}

#[derive(Clone, Copy, Default)]
pub struct Last {
    pub value: f64,
    pub speed: f64,
    pub doubt: f64,
}

/// A guard's error as a share of its distance from zero, below which that distance is trusted.
pub const SAFE_ERROR: f64 = 0.02;
/// A stiff trajectory stops short of a root this many times, each time by this share of the way.
pub const APPROACHES: usize = 2;
pub const NEARNESS: f64 = 0.01;

/// Within this share of its size, a guard cannot be told from zero: the errors of some tens of steps add up to that.
/// A lower bounce is a rest, and a shallower dip a graze.
pub fn touch_share(tolerance: f64) -> f64 {
    (30.0 * tolerance).min(1e-4)
}

/// The share of a guard's size that it is located to.
pub fn guard_tolerance(stepping: Stepping) -> f64 {
    match stepping {
        Stepping::Adaptive { rtol, .. } => rtol,
        Stepping::Fixed { .. } => 1e-9,
    }
}

impl Lane<'_> {
    pub(super) fn guard_tolerance(&self) -> f64 {
        guard_tolerance(self.problem.settings.stepping)
    }

    /// If the guards are known well enough over the step, gives where it must be cut and the next step's growth, and
    /// queues the crossed guards. Otherwise gives the factor to shrink it by.
    pub(super) fn watch(
        &mut self,
        polynomials: &[f64],
        mut growth: f64,
        is_stiff: bool,
    ) -> Result<(Option<f64>, f64), f64> {
        if self.guards.is_empty() {
            return Ok((None, growth));
        }
        let terms = polynomials.len() / self.guards.len() - 2;
        let (tolerance, epsilon, can_shrink) =
            (self.guard_tolerance(), self.problem.epsilon, !self.clock.cannot_shrink());
        // What holds a guard is the difference of large terms, so others on the same surface wander by their rounding.
        let wander = if self.guards.iter().any(|guard| guard.held.is_some()) { 1.0 } else { 0.0 };
        let (mut worst, mut cut) = (0.0_f64, f64::INFINITY);
        for (guard, values) in self.guards.iter_mut().zip(polynomials.chunks(terms + 2)) {
            let (coefficients, error) = (&values[..terms], values[terms]);
            if !error.is_finite() {
                return Err(0.25);
            }
            let polynomial = Polynomial::new(coefficients, if guard.side < 0.0 { -1.0 } else { 1.0 });
            let (low, high) = polynomial.hull();
            let rounding = values[terms + 1] + 8.0 * epsilon * (wander * guard.held.unwrap_or(guard.peak) + high - low);
            let allowed = (SAFE_ERROR * low).max(tolerance * (high - low)) + 8.0 * rounding + guard.band * tolerance;
            worst = worst.max(error / allowed);
            let band = guard.band + rounding;
            let mut root = polynomial.first_fall(band);
            if guard.side == 0.0 {
                // Only the way in which it leaves zero is wanted.
                let rise = Polynomial::new(coefficients, -1.0).first_fall(band);
                root = root.into_iter().chain(rise).reduce(f64::min);
            }
            (guard.root, guard.last.doubt) = (root, 4.0 * (error + rounding));
            cut = cut.min(root.unwrap_or(f64::INFINITY));
        }
        if worst * (growth.max(1.0) / 0.8).powi(terms as i32 - 2) > 1.0 {
            let ideal = (0.8 * worst.powf(-1.0 / (terms - 2) as f64)).max(0.1);
            if worst > 1.0 && can_shrink {
                return Err(ideal);
            }
            growth = growth.min(ideal.max(0.5));
        }
        // Between a stiff step's ends the state is off its slow path by the tolerance, which ruins its rate. So the
        // root is closed in on by whole steps, and crossed by a very short one.
        self.is_homing = is_stiff && can_shrink && cut > 0.0 && cut <= 1.0 && self.approaches < APPROACHES;
        if self.is_homing {
            return Err(cut * (1.0 - NEARNESS));
        }
        let reached = cut.min(1.0);
        for (index, values) in polynomials.chunks(terms + 2).enumerate().rev() {
            self.follow(index, &values[..terms], values[terms + 1], reached);
        }
        Ok((cut.is_finite().then_some(reached), growth))
    }

    /// Queues the events whose guards cannot be told from zero, for a flow that is not defined beyond them.
    pub(super) fn cross_at_edge(&mut self) -> bool {
        let share = touch_share(self.guard_tolerance());
        for (index, (guard, event)) in self.guards.iter_mut().zip(&self.problem.system.events).enumerate().rev() {
            if guard.held.is_none() && guard.touched.take().is_some() && event.fires_from(guard.side) {
                (guard.band, guard.is_grazed) = (share * guard.peak, false);
                self.pending.push(index);
            }
        }
        !self.pending.is_empty()
    }

    /// Brings a guard to where the step ends, and queues it if it is crossed there.
    fn follow(&mut self, index: usize, coefficients: &[f64], rounding: f64, reached: f64) {
        let (tolerance, time, size) = (self.guard_tolerance(), self.clock.time(), self.clock.size);
        let (guard, polynomial) = (&mut self.guards[index], Polynomial::new(coefficients, 1.0));
        let (value, slope) = polynomial.at(reached);
        let doubt = guard.last.doubt;
        guard.last = Last { value, speed: slope.abs() / size, doubt };
        let peak = guard.held.as_mut().unwrap_or(&mut guard.peak);
        *peak = peak.max(value.abs()).max(polynomial.at(0.5 * reached).0.abs()).max(coefficients[0].abs());
        let depth = touch_share(tolerance) * *peak;
        // Roots that cannot be told apart are simultaneous.
        let window = 64.0 * self.problem.epsilon * (1.0 + (time / size).abs());
        let crossed = guard.root.filter(|&root| root <= reached + window + (doubt / slope.abs()).min(tolerance.sqrt()));
        let event = self
            .problem
            .system
            .events
            .get(index)
            .filter(|event| guard.held.is_none() && guard.side != 0.0 && event.fires_from(guard.side))
            // A countdown reaches zero or does not, so it has no grazes.
            .filter(|event| event.chance.countdown.is_none());
        if let Some(root) = crossed {
            guard.band = doubt + value.abs();
            // It either turns back after hardly any further, or is too slow to get beyond its own error in the whole span.
            let bend = (polynomial.at(root + 1e-4).1 - slope) * 1e4;
            let turn = -slope / bend;
            let turns_back = (0.0..1.0).contains(&turn)
                && slope * slope < 2.0 * depth * bend.abs()
                && polynomial.at(root + 2.0 * turn).1 * slope <= 0.0;
            let creeps = guard.last.speed * self.clock.span()
                < depth.min(touch_share(tolerance) * rounding / self.problem.epsilon);
            guard.is_grazed = event.is_some() && (turns_back || creeps && root > 0.0);
            if guard.side == 0.0 {
                let sign_at = |sign| Polynomial::new(coefficients, sign).first_fall(doubt / 4.0).unwrap_or(2.0);
                (guard.side, guard.news) = (if sign_at(1.0) <= sign_at(-1.0) { 1.0 } else { -1.0 }, News::Unknown);
            }
            guard.touched = None;
            self.pending.push(index);
        } else {
            if value.abs() > 2.0 * guard.band {
                guard.band = 0.0;
            }
            let approach = event.and_then(|_| Polynomial::new(coefficients, guard.side).approach(depth));
            guard.touched = guard.touched.or(approach.filter(|&at| at <= reached).map(|at| time + at * size));
            let left = guard.touched.take_if(|_| guard.side * value > 2.0 * depth);
            self.solution.grazes.extend(left.map(|time| Occurrence { event: index, time, mark: 0 }));
        }
    }
}
