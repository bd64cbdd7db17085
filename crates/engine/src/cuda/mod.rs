//! The CUDA back end. Programs become source text, which NVRTC compiles for the card. NVIDIA's libraries are loaded only
//! when a card is asked for.
//!
//! Formulas run with a thread to a lane, as [`source`](crate::source) writes them. Networks run with a block to a
//! [`tile`] of lanes. Either way a whole step of training, or a whole solution, is one launch.

mod array;
mod batch;
mod card;
mod driver;
mod kernels;
#[allow(unsafe_code, reason = "it binds NVIDIA's libraries")]
mod nvidia;
mod tile;

pub use array::Array;
pub use batch::CardBatch;
pub use card::Card;
pub use driver::{Address, Capacity, Driver, Fault, Grid, Module, Result};
pub use kernels::{Kernels, header};
pub use nvidia::{Compiler, Nvidia, search_packages_in};
