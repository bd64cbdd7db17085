//! Where a training has got to, on disk, so that a fit that was killed need not train again.
//!
//! A fit is deterministic, so a resumed one goes through the same stages and meets the same trainings. Each is known by
//! what it starts from, and goes on from its bookmark.

use std::hash::{DefaultHasher, Hasher};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Pace, Random};

const BETWEEN_SAVES: Duration = Duration::from_secs(2);

pub struct Bookmark {
    path: Option<PathBuf>,
    began: Instant,
    saved: Instant,
}

fn bytes(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("it is plain data")
}

impl Bookmark {
    /// The bookmark of the training that starts so, and what it holds if it is there and whole.
    pub fn open<S: DeserializeOwned>(pace: Pace<'_>, weights: &[f64], random: &Random) -> (Self, Option<S>) {
        let path = pace.journal().map(|folder| {
            let mut hasher = DefaultHasher::new();
            hasher.write(&bytes(&(weights, random)));
            folder.join(format!("{:016x}", hasher.finish()))
        });
        let state = path.as_ref().and_then(|path| postcard::from_bytes(&std::fs::read(path).ok()?).ok());
        (Bookmark { path, began: Instant::now(), saved: Instant::now() }, state)
    }

    /// Saves now and then, and at the end of a training that took a while. A save that fails costs only time.
    pub fn keep<S: Serialize>(&mut self, is_end: bool, state: impl FnOnce() -> Option<S>) {
        let is_due =
            if is_end { self.began.elapsed() > BETWEEN_SAVES / 8 } else { self.saved.elapsed() > BETWEEN_SAVES };
        if let Some(path) = self.path.as_ref().filter(|_| is_due)
            && let Some(state) = state()
        {
            _ = saltus_data::write_atomically(path, |out| out.write_all(&bytes(&state)));
            self.saved = Instant::now();
        }
    }
}
