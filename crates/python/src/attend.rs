//! Runs work without the GIL, while Python's thread looks out for Ctrl-C and shows the progress.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::time::{Duration, Instant};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use saltus::Progress;
use saltus_data::without_panic;

const BETWEEN_LOOKS: Duration = Duration::from_millis(50);

/// The number of threads, if it is not one for each core, and what is told the share of the work that is done.
#[derive(FromPyObject, Default)]
pub struct Attendant(Option<usize>, Option<Py<PyAny>>);

/// A process that was forked has its parent's pool without its threads, and so makes its own.
fn pool(threads: Option<usize>) -> PyResult<Arc<ThreadPool>> {
    static SHARED: Mutex<Option<(u32, Arc<ThreadPool>)>> = Mutex::new(None);
    let build =
        || ThreadPoolBuilder::new().num_threads(threads.unwrap_or(0)).build().map(Arc::new).map_err(crate::refusal);
    let Some(mut shared) = SHARED.lock().ok().filter(|_| threads.is_none()) else { return build() };
    if shared.as_ref().is_none_or(|(process, _)| *process != std::process::id()) {
        std::mem::forget(shared.replace((std::process::id(), build()?)));
    }
    Ok(shared.as_ref().expect("it was just made").1.clone())
}

impl Attendant {
    fn look(&self, done: f64) -> PyResult<()> {
        Python::attach(|py| {
            py.check_signals().and_then(|()| self.1.iter().try_for_each(|show| show.call1(py, (done,)).map(drop)))
        })
    }

    /// Work that `is_lone` has nothing to share out, and is over sooner than another thread could wake.
    pub fn attend<T: Send>(
        &self,
        py: Python<'_>,
        is_lone: bool,
        work: impl FnOnce(Progress<'_>) -> saltus::Result<T> + Send,
    ) -> PyResult<T> {
        static FIRST_PROCESS: OnceLock<u32> = OnceLock::new();
        let is_forked = *FIRST_PROCESS.get_or_init(std::process::id) != std::process::id();
        let pool = (!is_lone || is_forked || self.0.is_some()).then(|| pool(self.0)).transpose()?;
        let result = py.detach(|| match pool {
            None => self.here(work),
            Some(pool) => self.beside(&pool, work),
        });
        result?
            .map_err(|panic| PyRuntimeError::new_err(format!("a fault in Saltus itself: {panic}")))?
            .map_err(crate::refusal)
    }

    fn here<T>(&self, work: impl FnOnce(Progress<'_>) -> T) -> PyResult<Result<T, String>> {
        let state = Mutex::new((Instant::now(), Ok(())));
        let result = without_panic(|| {
            work(&|done| {
                let (last, outcome) = &mut *state.lock().expect("looking does not panic");
                if outcome.is_ok() && last.elapsed() > BETWEEN_LOOKS {
                    (*last, *outcome) = (Instant::now(), self.look(done));
                }
                outcome.is_ok()
            })
        });
        state.into_inner().expect("looking does not panic").1.map(|()| result)
    }

    fn beside<T: Send>(
        &self,
        pool: &ThreadPool,
        work: impl FnOnce(Progress<'_>) -> T + Send,
    ) -> PyResult<Result<T, String>> {
        let (done, is_wanted, (sender, receiver)) = (AtomicU64::new(0), AtomicBool::new(true), mpsc::channel());
        let progress = |share: f64| {
            done.store(share.to_bits(), Relaxed);
            is_wanted.load(Relaxed)
        };
        pool.in_place_scope(|scope| {
            scope.spawn(|_| _ = sender.send(without_panic(|| work(&progress))));
            loop {
                if let Ok(result) = receiver.recv_timeout(BETWEEN_LOOKS) {
                    return Ok(result);
                }
                self.look(f64::from_bits(done.load(Relaxed))).inspect_err(|_| is_wanted.store(false, Relaxed))?;
            }
        })
    }
}
