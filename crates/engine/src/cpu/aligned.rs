//! Memory that begins on a cache line, so that no vector straddles two.

use std::ops::{Deref, DerefMut};

use crate::Real;

pub const CACHE_LINE: usize = 64;

pub struct Aligned<T> {
    storage: Vec<T>,
    start: usize,
}

impl<T: Real> Aligned<T> {
    pub fn zeros(length: usize) -> Self {
        let spare = CACHE_LINE / size_of::<T>();
        let mut storage = vec![T::default(); length + spare];
        let start = storage.as_ptr().align_offset(CACHE_LINE).min(spare);
        storage.truncate(start + length);
        Aligned { storage, start }
    }
}

impl<T> Deref for Aligned<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.storage[self.start..]
    }
}

impl<T> DerefMut for Aligned<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.storage[self.start..]
    }
}
