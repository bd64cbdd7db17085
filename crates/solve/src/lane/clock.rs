//! A trajectory's time and step size.

use crate::Stepping;

/// Without a hint, the first step is this share of the whole span. Control corrects it within a few steps.
pub const FIRST_SHARE: f64 = 1e-4;

#[derive(Clone)]
pub struct Clock {
    start: f64,
    end: f64,
    /// Counted from the start, so that a late start costs no digits.
    elapsed: f64,
    /// The size of the step being tried.
    pub size: f64,
    /// The elapsed time that it ends at, if that is prescribed.
    pinned: Option<f64>,
    wanted: f64,
    /// For fixed steps: where they last began and how many have been taken since, so that rounding does not add up.
    grid: Option<(f64, f64)>,
    was_rejected: bool,
    /// The step that suited the last restart, and whether the present one is such a first step.
    fresh: (f64, bool),
    pub attempts: usize,
}

impl Clock {
    pub fn new(start: f64, end: f64, stepping: Stepping) -> Self {
        let (wanted, grid) = match stepping {
            Stepping::Fixed { step, .. } => (step, Some((0.0, 0.0))),
            Stepping::Adaptive { first_step, .. } => (first_step.unwrap_or(FIRST_SHARE * (end - start)), None),
        };
        Clock {
            start,
            end,
            elapsed: 0.0,
            size: 0.0,
            pinned: None,
            wanted,
            grid,
            was_rejected: false,
            fresh: (f64::INFINITY, false),
            attempts: 0,
        }
    }

    pub fn span(&self) -> f64 {
        self.end - self.start
    }

    pub fn time(&self) -> f64 {
        if self.is_done() { self.end } else { self.start + self.elapsed }
    }

    pub fn has_reached(&self, time: f64) -> bool {
        self.elapsed >= time - self.start
    }

    pub fn is_done(&self) -> bool {
        self.has_reached(self.end)
    }

    pub fn is_fixed(&self) -> bool {
        self.grid.is_some()
    }

    pub fn is_pinned(&self) -> bool {
        self.pinned.is_some()
    }

    pub fn time_left(&self) -> f64 {
        self.span() - self.elapsed
    }

    /// How many steps of this size it takes to a time, or else to the end.
    pub fn steps_until(&self, time: Option<f64>) -> f64 {
        time.map_or(self.time_left(), |time| time - self.time()) / self.size
    }

    /// The shortest step that moves the clock.
    pub fn smallest(&self) -> f64 {
        4.0 * f64::EPSILON * self.elapsed + 1e-30 * self.span()
    }

    /// Whether a step that fails cannot be tried again shorter.
    pub fn cannot_shrink(&self) -> bool {
        self.is_fixed() || self.size <= self.smallest()
    }

    pub fn is_negligible(&self) -> bool {
        self.size <= 16.0 * f64::EPSILON * self.span()
    }

    /// How far apart two times may be and still count as one, given that both were rounded.
    fn slack(&self) -> f64 {
        let rounding = 4.0 * f64::EPSILON * (self.start.abs() + self.elapsed + self.wanted);
        if self.is_fixed() { (rounding + 1e-9 * self.wanted).min(0.01 * self.wanted) } else { 0.0 }
    }

    pub fn limit_step(&mut self, most: f64) {
        if !self.is_fixed() {
            self.wanted = self.wanted.min(most);
        }
    }

    /// After a kick, the step that followed the kick before is a better guess than the last one.
    pub fn restart(&mut self) {
        self.limit_step(self.fresh.0);
        self.fresh.1 = true;
    }

    /// Chooses the size of the next attempt, which does not pass `knot`.
    pub fn plan(&mut self, knot: Option<f64>) {
        let (stop, wanted) =
            (knot.map_or(self.end, |knot| knot.min(self.end)) - self.start, self.wanted.max(self.smallest()));
        self.pinned = (stop - self.elapsed <= wanted + self.slack()).then_some(stop);
        self.size = if self.is_pinned() { stop - self.elapsed } else { wanted };
    }

    /// Where in the attempted step a time lies, unless it is later.
    pub fn fraction(&self, time: f64) -> Option<f64> {
        let offset = time - self.start - self.elapsed;
        if offset < self.size - self.slack() {
            Some((offset / self.size).max(0.0))
        } else {
            (offset <= self.size + self.slack()).then_some(1.0)
        }
    }

    pub fn reject(&mut self, growth: f64) {
        (self.wanted, self.was_rejected) = (self.size * growth, true);
    }

    /// Moves on by a fraction of the attempted step.
    pub fn advance(&mut self, fraction: f64, growth: f64) {
        let reached = self.pinned.filter(|_| fraction == 1.0).unwrap_or(self.elapsed + fraction * self.size);
        match &mut self.grid {
            Some((origin, steps)) if fraction == 1.0 && self.pinned.is_none() => {
                *steps += 1.0;
                self.elapsed = *origin + *steps * self.wanted;
            }
            Some(grid) => (*grid, self.elapsed) = ((reached, 0.0), reached),
            None => {
                let growth = if self.was_rejected || fraction < 1.0 { growth.min(1.0) } else { growth };
                // A step that was cut to meet a prescribed time says little about the next.
                let kept = if self.is_pinned() && growth >= 1.0 { self.wanted } else { 0.0 };
                (self.wanted, self.elapsed, self.was_rejected) = (kept.max(self.size * growth), reached, false);
                if self.fresh.1 {
                    self.fresh = (self.wanted, false);
                }
            }
        }
    }
}
