//! Rules that turn gradients into changes of the weights.

mod adam;
mod lbfgs;
mod soap;

use saltus_engine::Real;
use saltus_graph::Shape;

pub use adam::Moments;
pub use lbfgs::minimise;

/// `f32` or `f64`.
pub trait Precision: Real + faer::traits::RealField {}

impl<T: Real + faer::traits::RealField> Precision for T {}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Optimizer {
    /// Kingma and Ba (2015), with β = (0.9, 0.999).
    Adam,
    /// Vyas and others (2024): Adam in the eigenbasis of each layer's gradient covariances.
    Soap,
}

pub trait Update<T>: Send {
    fn update(&mut self, weights: &mut [T], gradient: &[T], rate: f64);
    /// All that it remembers: its count of steps, and its numbers.
    fn memory(&mut self) -> (&mut i32, Vec<&mut [T]>);
}

impl Optimizer {
    /// `shapes` are those of each layer's matrix and then its bias.
    pub fn start<T: Precision>(self, shapes: &[Shape]) -> Box<dyn Update<T>> {
        match self {
            Optimizer::Adam => Box::new(adam::Adam::new(shapes.iter().map(|shape| shape.size()).sum())),
            Optimizer::Soap => Box::new(soap::Soap::new(shapes)),
        }
    }
}
