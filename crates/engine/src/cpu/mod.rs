//! The CPU back end: a program is lowered to instructions over a tile's memory, and vector kernels run them.

mod aligned;
mod batch;
mod instruction;
mod instruction_set;
#[allow(unsafe_code, reason = "kernels index by pointer; `Kernel::new` checks every instruction's bounds once")]
mod kernels;
mod lower;
mod sums;
mod tile;
mod weights;

pub use batch::Batch;
pub use instruction_set::InstructionSet;
pub use kernels::{Execute, execute, multiply_add_loop};
pub use sums::Sums;
pub use tile::{Kernel, Tile};
pub use weights::Weights;

/// Enough lanes to keep the vector units and a layer's weights busy, and few enough to stay in cache.
pub const TILE_LANES: usize = 32;

/// Copying or adding fewer numbers than this is over before another thread could help.
const WORTH_SHARING: usize = 1 << 15;
