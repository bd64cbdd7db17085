//! The state between a step's ends.

use std::ops::{Add, Mul};

/// For each row of one piece, its factor in [`increment`] and that factor's slope in the fraction.
pub fn factors(fraction: f64) -> impl Iterator<Item = (f64, f64)> {
    [(fraction, 1.0), (1.0 - fraction, -1.0)].into_iter().cycle().scan((1.0, 0.0), |product, (factor, slope)| {
        *product = (product.0 * factor, product.1 * factor + product.0 * slope);
        Some(*product)
    })
}

/// The change of the state over `fraction` of a step. `row(index)` gives the coefficients `r`, which come in equal
/// pieces. Within a piece the change at θ is θ (r₀ + (1 − θ) (r₁ + θ (r₂ + (1 − θ) (r₃ + …)))).
#[inline]
pub fn increment<V>(row: impl Fn(usize) -> V, rows: usize, pieces: usize, fraction: f64) -> V
where
    V: Add<Output = V> + Mul<f64, Output = V>,
{
    let position = fraction * pieces as f64;
    let piece = (position as usize).min(pieces - 1);
    let (theta, terms) = (position - piece as f64, rows / pieces);
    let factor = |term: usize| if term.is_multiple_of(2) { theta } else { 1.0 - theta };
    let last = row(piece * terms + terms - 1) * factor(terms - 1);
    let within = (0..terms - 1).rev().fold(last, |sum, term| (sum + row(piece * terms + term)) * factor(term));
    (0..piece).fold(within, |sum, earlier| sum + row(earlier * terms))
}
