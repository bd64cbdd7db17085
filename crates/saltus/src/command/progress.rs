//! A progress bar on standard error, shown only in a terminal.

use indicatif::{ProgressBar, ProgressStyle};

const TICKS: f64 = 1000.0;

pub struct Bar(ProgressBar);

impl Bar {
    pub fn new(task: &'static str) -> Self {
        let style =
            ProgressStyle::with_template("{msg} {bar:40} {percent:>3}%  {eta} left").expect("the template is valid");
        Bar(ProgressBar::new(TICKS as u64).with_style(style).with_message(task))
    }

    /// Always carries on, as a [`crate::Progress`].
    pub fn show(&self, done: f64) -> bool {
        self.0.set_position((done * TICKS) as u64);
        true
    }
}

impl Drop for Bar {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}

/// Does some work under a bar.
pub fn showing<T>(task: &'static str, work: impl FnOnce(crate::Progress<'_>) -> T) -> T {
    let bar = Bar::new(task);
    work(&|done| bar.show(done))
}
