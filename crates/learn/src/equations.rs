//! The part of a flow that is formulas.

use saltus_graph::formula::{self, Error};
use saltus_graph::{Graph, Shape, Var};
use saltus_model::accelerations;
use serde::{Deserialize, Serialize};

use crate::{Design, Pair};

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

impl Design {
    /// Whether the flow has formulas, beyond a position's rate being its velocity.
    pub fn has_formulas(&self) -> bool {
        self.equations.mechanics.is_some()
            || self.equations.rates.iter().flatten().any(|rate| !self.symbols.contains(rate))
    }

    /// Each state's rate as a formula, where no network has a part in it and it is short enough to print. With
    /// `names_pulls`, the force of each constraint is called `pull` and its number, and not written out.
    pub fn printed_rates(&self, names_pulls: bool) -> Vec<Option<String>> {
        let (graph, states) = (Graph::new(), self.symbols.len());
        let names = self.timed_symbols().into_iter();
        let names: Names<'_> = names.map(|name| (name, graph.input(Shape::SCALAR))).collect();
        let rates = self.equations.rates(&names, states).unwrap_or_default();
        let pulls: Vec<Var<'_>> = rates.iter().skip(states).flatten().copied().filter(|_| names_pulls).collect();
        let names = [names, (1..).map(|number| format!("pull{number}")).zip(pulls.iter().copied()).collect()].concat();
        let printed = |(state, rate): (usize, Option<Var<'_>>)| match self.equations.rates.get(state) {
            _ if self.network.as_ref().is_some_and(|network| network.sizes[state] != 0.0) => None,
            Some(Some(text)) => Some(text.clone()),
            _ => rate.map_or(Some("0".to_owned()), |rate| formula::print(formula::tidy(rate, &pulls), &names)),
        };
        rates.into_iter().take(states - 2 * self.inputs).enumerate().map(printed).collect()
    }
}
