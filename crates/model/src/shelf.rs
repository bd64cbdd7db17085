//! Compiled programs, kept for the next call.

use std::sync::Mutex;

const MOST_KEPT: usize = 4;

/// A user takes a thing off and puts it back, so no lock is held while it works. A clone is empty, as its owner may
/// go on to differ from the original.
pub struct Shelf<T>(Mutex<Vec<T>>);

impl<T> Shelf<T> {
    pub fn take(&self, suits: impl Fn(&T) -> bool) -> Option<T> {
        let mut things = self.0.lock().ok()?;
        things.iter().position(suits).map(|index| things.remove(index))
    }

    pub fn put(&self, thing: T) {
        if let Ok(mut things) = self.0.lock() {
            things.insert(0, thing);
            things.truncate(MOST_KEPT);
        }
    }
}

impl<T> Default for Shelf<T> {
    fn default() -> Self {
        Shelf(Mutex::default())
    }
}

impl<T> Clone for Shelf<T> {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl<T> std::fmt::Debug for Shelf<T> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("Shelf")
    }
}
