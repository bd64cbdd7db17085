//! Formulas from data: libraries of terms, their values, and sparse regression on them.

mod library;
mod regression;
mod table;
mod term;
mod windows;

pub use library::{Family, Library};
pub use regression::{Basis, Regression, compress, simplest};
pub use table::Table;
pub use term::{Sum, Term, number};
pub use windows::Windows;
