//! The methods of low order.

use super::Tableau;

pub const EULER: Tableau = Tableau::fixed(1, &[], &[1.0]);

pub const MIDPOINT: Tableau = Tableau::fixed(2, &[&[0.5]], &[0.0, 1.0]);

pub const RK4: Tableau =
    Tableau::fixed(4, &[&[0.5], &[0.0, 0.5], &[0.0, 0.0, 1.0]], &[1.0 / 6.0, 1.0 / 3.0, 1.0 / 3.0, 1.0 / 6.0]);

pub const HEUN2: Tableau = Tableau::fixed(2, &[&[1.0]], &[0.5, 0.5]);

pub const HEUN3: Tableau = Tableau::fixed(3, &[&[1.0 / 3.0], &[0.0, 2.0 / 3.0]], &[0.25, 0.0, 0.75]);

/// Kutta's 3/8 rule.
pub const RK38: Tableau =
    Tableau::fixed(4, &[&[1.0 / 3.0], &[-1.0 / 3.0, 1.0], &[1.0, -1.0, 1.0]], &[0.125, 0.375, 0.375, 0.125]);

/// Heun's method, checked against Euler's.
pub const HEUN_EULER: Tableau = Tableau { errors: &[&[0.5, -0.5]], ..HEUN2 };

/// The 3(2) pair of Bogacki and Shampine (1989).
pub const BOSH3: Tableau = Tableau {
    // Twice the published estimate, which is optimistic: its second-order formula is nearly as good as the third.
    errors: &[&[-5.0 / 36.0, 1.0 / 6.0, 2.0 / 9.0, -1.0 / 4.0]],
    ..Tableau::fixed(3, &[&[0.5], &[0.0, 0.75]], &[2.0 / 9.0, 1.0 / 3.0, 4.0 / 9.0])
};

/// Positions take the midpoint rule and the rest the trapezoid rule. Where forces depend on positions alone this is
/// kick-drift-kick, and unlike that it keeps its order where they do not.
pub const LEAPFROG: Tableau =
    Tableau { position_weights: Some(&[0.0, 1.0, 0.0]), ..Tableau::fixed(2, &[&[0.5], &[0.0, 1.0]], &[0.5, 0.0, 0.5]) };
