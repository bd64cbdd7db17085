//! Formulas from data: libraries of terms, their values, and sparse regression on them.

mod families;
mod library;
mod price;
mod regression;
mod settle;
mod table;
mod term;
mod windows;

pub use families::Family;
pub use library::Library;
pub use price::Tariff;
pub use regression::{Basis, FLOOR, Regression, compress, simplest, sparsest};
pub use settle::{Coefficients, Numbers};
pub use table::Table;
pub use term::{Sum, Term, number};
pub use windows::Windows;
