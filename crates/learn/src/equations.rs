//! The part of a flow that is formulas.

use saltus_graph::formula::{self, Error};
use saltus_graph::{Var, forward, substitute};
use serde::{Deserialize, Serialize};

use crate::Pair;

/// Formulas are of the states' symbols, in the data's units.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Equations {
    /// The rates of the first states, where they have a formula.
    pub rates: Vec<Option<String>>,
    pub mechanics: Option<Mechanics>,
    /// The guards in the rates' `if`s.
    pub switches: Vec<Switching>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Switching {
    pub guard: String,
    /// It switches nothing unless these are all positive.
    pub within: Vec<String>,
}

/// Gives the velocities' rates by Lagrange's equations. Each position's rate must be a multiple of its velocity.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mechanics {
    pub pairs: Vec<Pair>,
    /// A quadratic form in the velocities, plus a potential.
    pub energy: String,
    /// Functions of the positions that keep their values.
    pub constraints: Vec<String>,
    /// Rayleigh's function, whose slope in a velocity is the friction against it.
    pub friction: String,
}

/// The states by name, and then any other names.
pub type Names<'g> = Vec<(String, Var<'g>)>;

impl Equations {
    /// The rate of each of the first `states` of `names`, where there is a formula for it, and then the pull of each
    /// constraint.
    pub fn rates<'g>(&self, names: &Names<'g>, states: usize) -> Result<Vec<Option<Var<'g>>>, Error> {
        let parse = |text: &String| formula::parse(text, names[0].1.graph(), names);
        let mut rates =
            self.rates.iter().map(|rate| rate.as_ref().map(parse).transpose()).collect::<Result<Vec<_>, _>>()?;
        rates.resize(states, None);
        if let Some(Mechanics { pairs, energy, constraints, friction }) = &self.mechanics {
            let zero = names[0].1.graph().number(0.0);
            let motion: Vec<_> =
                pairs.iter().map(|p| (names[p.position].1, rates[p.position].unwrap_or(zero))).collect();
            let velocities: Vec<_> = pairs.iter().map(|pair| names[pair.velocity].1).collect();
            let constraints = constraints.iter().map(parse).collect::<Result<Vec<_>, _>>()?;
            let mut found = accelerations(&motion, &velocities, parse(energy)?, &constraints, parse(friction)?);
            rates.extend(found.split_off(pairs.len()).into_iter().map(Some));
            pairs.iter().zip(found).for_each(|(pair, rate)| rates[pair.velocity] = Some(rate));
        }
        Ok(rates)
    }
}

/// `motion` has each position with its rate. It gives the accelerations, and a multiplier for each constraint.
fn accelerations<'g>(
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
