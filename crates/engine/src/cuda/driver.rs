//! What Saltus asks of a card's driver. Tests put an emulator in its place.

use std::sync::Arc;

/// A place in the card's memory.
pub type Address = u64;

pub type Result<T> = std::result::Result<T, Fault>;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Fault {
    /// A part of the work may fit.
    #[error("the work does not fit the card's memory ({0}); take less at a time, or pass --device cpu")]
    TooLarge(String),
    #[error("{0}")]
    Other(String),
}

impl From<String> for Fault {
    fn from(message: String) -> Self {
        Fault::Other(message)
    }
}

#[derive(Clone, Debug)]
pub struct Capacity {
    pub name: String,
    pub processors: usize,
    /// The warps that a multiprocessor has ample registers for.
    pub warps: usize,
    /// The shared memory that a block may take.
    pub near_bytes: usize,
    /// A multiprocessor's cache, shared memory included.
    pub cache_bytes: usize,
    pub memory_bytes: usize,
}

#[derive(Clone, Copy)]
pub struct Grid {
    pub blocks: usize,
    pub threads: usize,
    pub near_bytes: usize,
}

/// Calls take effect in their order, and only a download waits for them. A wrong address spoils the card's work, but
/// not the host's memory.
pub trait Driver: Send + Sync {
    fn capacity(&self) -> &Capacity;

    fn allocate(&self, bytes: usize) -> Result<Address>;

    fn free(&self, address: Address);

    fn clear(&self, address: Address, bytes: usize) -> Result<()>;

    fn upload(&self, to: Address, from: &[u8]) -> Result<()>;

    fn download(&self, to: &mut [u8], from: Address) -> Result<()>;

    fn copy(&self, to: Address, from: Address, bytes: usize) -> Result<()>;

    fn load(&self, source: &str) -> Result<Arc<dyn Module>>;

    /// Whether all the calls so far have taken effect.
    fn is_idle(&self) -> Result<bool>;

    /// Sets a byte at once, for a kernel that is running to see.
    fn raise(&self, flag: Address) -> Result<()>;
}

/// Compiled source.
pub trait Module: Send + Sync {
    /// The kernel's one argument is a structure of these words.
    fn launch(&self, kernel: &str, grid: Grid, words: &[u64]) -> Result<()>;
}
