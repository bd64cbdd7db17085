//! A trajectory's time and step size.

use crate::Stepping;

/// Without a hint, the first step is this share of the whole span. Control corrects it within a few steps.
const FIRST_SHARE: f64 = 1e-4;

pub struct Clock {
    start: f64,
    end: f64,
    /// Counted from the start, so that a late start costs no digits.
    elapsed: f64,
    /// The size of the step being tried.
    pub size: f64,
    wanted: f64,
    is_fixed: bool,
    is_last: bool,
    was_rejected: bool,

    pub attempts: usize,
}

impl Clock {
    pub fn new(start: f64, end: f64, stepping: Stepping) -> Self {
        let (wanted, is_fixed) = match stepping {
            Stepping::Fixed { step, .. } => (step, true),
            Stepping::Adaptive { first_step, .. } => (first_step.unwrap_or(FIRST_SHARE * (end - start)), false),
        };
        let (is_last, was_rejected) = (false, false);
        Clock { start, end, elapsed: 0.0, size: 0.0, wanted, is_fixed, is_last, was_rejected, attempts: 0 }
    }

    pub fn span(&self) -> f64 {
        self.end - self.start
    }

    pub fn time(&self) -> f64 {
        if self.is_done() { self.end } else { self.start + self.elapsed }
    }

    pub fn is_done(&self) -> bool {
        self.elapsed >= self.span()
    }

    fn smallest(&self) -> f64 {
        4.0 * f64::EPSILON * self.elapsed + 1e-30 * self.span()
    }

    pub fn is_negligible(&self) -> bool {
        self.size <= 16.0 * f64::EPSILON * self.span()
    }

    /// How far apart two times may be and still count as one, given that both were rounded.
    fn slack(&self) -> f64 {
        let rounding = 4.0 * f64::EPSILON * (self.start.abs() + self.elapsed + self.wanted);
        if self.is_fixed { (rounding + 1e-9 * self.wanted).min(0.01 * self.wanted) } else { 0.0 }
    }

    /// Chooses the size of the next attempt.
    pub fn plan(&mut self) {
        let (remaining, wanted) = (self.span() - self.elapsed, self.wanted.max(self.smallest()));
        self.is_last = remaining <= wanted + self.slack();
        self.size = if self.is_last { remaining } else { wanted };
    }

    /// Where in the attempted step a time lies, unless it is later.
    pub fn fraction(&self, time: f64) -> Option<f64> {
        let offset = time - self.start - self.elapsed;
        if offset < self.size - self.slack() {
            Some(offset / self.size)
        } else {
            (self.is_last || offset <= self.size + self.slack()).then_some(1.0)
        }
    }

    /// Takes the verdict on the attempt, and says whether another one can be made.
    pub fn finish(&mut self, accepted: bool, growth: f64) -> bool {
        let was_smallest = self.size <= self.smallest();
        self.attempts += 1;
        if accepted {
            let reached = if self.is_fixed { self.attempts as f64 * self.wanted } else { self.elapsed + self.size };
            self.elapsed = if self.is_last { self.span() } else { reached };
        }
        if self.is_fixed {
            return accepted;
        }
        self.wanted = self.size * if self.was_rejected { growth.min(1.0) } else { growth };
        self.was_rejected = !accepted;
        accepted || !was_smallest
    }
}
