//! The methods without an error estimate.

use super::Tableau;

pub const EULER: Tableau = Tableau::fixed(1, &[], &[1.0]);

pub const MIDPOINT: Tableau = Tableau::fixed(2, &[&[0.5]], &[0.0, 1.0]);

pub const RK4: Tableau =
    Tableau::fixed(4, &[&[0.5], &[0.0, 0.5], &[0.0, 0.0, 1.0]], &[1.0 / 6.0, 1.0 / 3.0, 1.0 / 3.0, 1.0 / 6.0]);

/// Positions take the midpoint rule and the rest the trapezoid rule. Where forces depend on positions alone this is
/// kick-drift-kick, and unlike that it keeps its order where they do not.
pub const LEAPFROG: Tableau =
    Tableau { position_weights: Some(&[0.0, 1.0, 0.0]), ..Tableau::fixed(2, &[&[0.5], &[0.0, 1.0]], &[0.5, 0.0, 0.5]) };
