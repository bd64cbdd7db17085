//! Progress, interruption and the clock, for work that comes in stages.

use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use saltus_engine::cuda::{self, Card, Fault};

/// The whole work's progress, which does not go back, and whether it was told to stop.
pub struct Watch<'a> {
    report: &'a (dyn Fn(f64) -> bool + Sync),
    began: Instant,
    budget: Option<Duration>,
    /// The folder in which trainings keep their progress.
    pub journal: Option<&'a Path>,
    /// Where networks are trained, if not on the CPU, and what went wrong there. That ends the work, with no result.
    pub card: Option<&'a Card>,
    pub fault: OnceLock<Fault>,
    /// The bits of a number that is not negative, which are in its order.
    done: AtomicU64,
    interrupted: AtomicBool,
}

/// A stage of the work. Under a budget, it is to end when its share of the budget does.
#[derive(Clone, Copy)]
pub struct Pace<'a> {
    watch: &'a Watch<'a>,
    from: f64,
    to: f64,
}

impl<'a> Watch<'a> {
    pub fn new(report: &'a (dyn Fn(f64) -> bool + Sync), budget: Option<Duration>) -> Self {
        Watch {
            report,
            began: Instant::now(),
            budget,
            journal: None,
            card: None,
            fault: OnceLock::new(),
            done: AtomicU64::new(0),
            interrupted: AtomicBool::new(false),
        }
    }

    pub fn pace(&'a self) -> Pace<'a> {
        Pace { watch: self, from: 0.0, to: 1.0 }
    }

    pub fn is_interrupted(&self) -> bool {
        self.interrupted.load(Relaxed)
    }
}

impl<'a> Pace<'a> {
    /// Under a budget or after an interruption, the stages are not those that a resumed fit would meet.
    pub(crate) fn journal(self) -> Option<&'a Path> {
        self.watch.journal.filter(|_| self.watch.budget.is_none() && !self.watch.is_interrupted())
    }

    pub(crate) fn card(self) -> Option<&'a Card> {
        self.watch.card
    }

    /// Does work on the card unless that has failed. A fault interrupts all that follows.
    pub(crate) fn unless_failed<R>(self, work: impl FnOnce() -> cuda::Result<R>) -> Option<R> {
        let fail = |fault| {
            _ = self.watch.fault.set(fault);
            self.watch.interrupted.store(true, Relaxed);
        };
        self.watch.fault.get().is_none().then(work)?.map_err(fail).ok()
    }

    /// The part of this stage between two shares of it.
    pub fn part(self, from: f64, to: f64) -> Self {
        let at = |share: f64| self.from + share * (self.to - self.from);
        Pace { from: at(from), to: at(to), ..self }
    }

    /// The time until this stage is to end.
    pub fn left(self) -> Option<Duration> {
        self.watch.budget.map(|budget| budget.mul_f64(self.to).saturating_sub(self.watch.began.elapsed()))
    }

    /// Reports the share of this stage that is done, and says whether the work is still wanted.
    pub fn report(self, done: f64) -> bool {
        let Watch { report, done: whole, interrupted, .. } = self.watch;
        whole.fetch_max(self.part(done, done).from.to_bits(), Relaxed);
        if !interrupted.load(Relaxed) && !report(f64::from_bits(whole.load(Relaxed))) {
            interrupted.store(true, Relaxed);
        }
        !interrupted.load(Relaxed)
    }

    /// As [`report`](Self::report), and there is time for it too.
    pub fn carry_on(self, done: f64) -> bool {
        self.report(done) && self.left().is_none_or(|left| !left.is_zero())
    }
}
