//! Limited-memory BFGS, for a smooth objective whose whole gradient is at hand.

use std::collections::VecDeque;

use crate::statistics::dot;

const MEMORY: usize = 40;
const MOST_HALVINGS: usize = 12;

fn plus(a: &[f64], factor: f64, b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a + factor * b).collect()
}

/// Lowers `objective`, which gives a value and its gradient, for as long as `carry_on` says. Without a guess at
/// its `curvature`, the first step aims to halve it.
pub fn minimise(
    mut x: Vec<f64>,
    curvature: Option<f64>,
    mut objective: impl FnMut(&[f64]) -> (f64, Vec<f64>),
    mut carry_on: impl FnMut() -> bool,
) -> Vec<f64> {
    let (mut value, mut gradient) = objective(&x);
    // Steps, with the changes of the gradient that they made.
    let mut history: VecDeque<(Vec<f64>, Vec<f64>)> = VecDeque::new();
    while carry_on() {
        let (mut uphill, mut shares) = (gradient.clone(), Vec::new());
        for (step, change) in history.iter().rev() {
            shares.push(dot(step, &uphill) / dot(step, change));
            uphill = plus(&uphill, -shares[shares.len() - 1], change);
        }
        let scale = history
            .back()
            .map_or(curvature.map_or(0.5 * value / dot(&gradient, &gradient), f64::recip), |(step, change)| {
                dot(step, change) / dot(change, change)
            });
        uphill.iter_mut().for_each(|x| *x *= scale);
        for ((step, change), share) in history.iter().zip(shares.into_iter().rev()) {
            uphill = plus(&uphill, share - dot(change, &uphill) / dot(step, change), step);
        }
        let slope = dot(&uphill, &gradient);
        let lower = (0..MOST_HALVINGS).take_while(|_| slope > 0.0 && slope.is_finite()).find_map(|halvings| {
            let length = 0.5_f64.powi(halvings as i32);
            let next = plus(&x, -length, &uphill);
            Some((objective(&next), next)).filter(|((lower, _), _)| *lower < value - 1e-4 * length * slope)
        });
        match lower {
            Some(((lower, next_gradient), next)) => {
                let (step, change) = (plus(&next, -1.0, &x), plus(&next_gradient, -1.0, &gradient));
                if dot(&step, &change) > 0.0 {
                    history.drain(..history.len().saturating_sub(MEMORY - 1));
                    history.push_back((step, change));
                }
                (x, value, gradient) = (next, lower, next_gradient);
            }
            None if history.is_empty() => break,
            None => history.clear(),
        }
    }
    x
}
