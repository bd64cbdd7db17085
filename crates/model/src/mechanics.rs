//! Lagrange's equations, from an energy, constraints and friction.

use saltus_graph::{Var, forward, substitute};

/// `motion` has each position with its rate. It gives the accelerations, and a multiplier for each constraint.
pub fn accelerations<'g>(
    motion: &[(Var<'g>, Var<'g>)],
    velocities: &[Var<'g>],
    energy: Var<'g>,
    constraints: &[Var<'g>],
    friction: Var<'g>,
) -> Vec<Var<'g>> {
    let [zero, one] = [0.0, 1.0].map(|value| energy.graph().number(value));
    let slope = |of: Var<'g>, variable: Var<'g>| forward(&[of], &[(variable, one)])[0];
    let carried = |of: Var<'g>| forward(&[of], motion)[0];
    let potential = substitute(&[energy], &velocities.iter().map(|&v| (v, zero)).collect::<Vec<_>>())[0];
    let rates: Vec<Var<'g>> = constraints.iter().map(|&constraint| carried(constraint)).collect();
    let mut rows: Vec<Vec<Var<'g>>> = Vec::new();
    for (&(position, rate), &velocity) in motion.iter().zip(velocities) {
        let (momentum, pull) = (slope(energy, velocity), slope(potential, position));
        // The kinetic part of the energy pulls one way, and the potential the other.
        let force = slope(energy, position) - 2.0 * pull;
        let force = slope(rate, velocity) * force - carried(momentum) - slope(friction, velocity);
        let masses = velocities.iter().map(|&other| slope(momentum, other));
        rows.push(masses.chain(rates.iter().map(|&rate| slope(rate, velocity))).chain([force]).collect());
    }
    for &rate in &rates {
        let normal = velocities.iter().map(|&velocity| slope(rate, velocity));
        rows.push(normal.chain(rates.iter().map(|_| zero)).chain([-carried(rate)]).collect());
    }
    solve(rows)
}

/// Gaussian elimination in scalars, so that the answer can be printed. A definite mass matrix needs no pivoting.
fn solve(mut rows: Vec<Vec<Var<'_>>>) -> Vec<Var<'_>> {
    let size = rows.len();
    for pivot in 0..size {
        let (above, below) = rows.split_at_mut(pivot + 1);
        for row in below.iter_mut().filter(|row| row[pivot].as_number() != Some(0.0)) {
            let factor = row[pivot] / above[pivot][pivot];
            (pivot + 1..=size).for_each(|col| row[col] = row[col] - factor * above[pivot][col]);
        }
    }
    let mut unknowns: Vec<Var<'_>> = rows.iter().map(|row| row[size]).collect();
    for (pivot, row) in rows.iter().enumerate().rev() {
        unknowns[pivot] = (pivot + 1..size).fold(row[size], |rest, col| rest - row[col] * unknowns[col]) / row[pivot];
    }
    unknowns
}
