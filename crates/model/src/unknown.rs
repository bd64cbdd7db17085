//! The parts of a flow that a model file leaves for a fit to find.

use saltus_graph::formula::Expression;

use crate::Description;

pub(crate) const UNKNOWN: &str = "unknown";

impl Description {
    /// The same with something in the place of each `unknown(…)`, which `filling` makes of its number and its arguments.
    pub fn filled(&self, mut filling: impl FnMut(usize, &[Expression]) -> Expression) -> Self {
        let (mut filled, mut numbers) = (self.clone(), 0..);
        let is_open = self.networks.iter().all(|own| own.name != UNKNOWN);
        for formula in filled.definitions.iter_mut().chain(&mut filled.flow).filter(|_| is_open) {
            formula.value.replace(&mut |part| match part {
                Expression::Call(name, arguments) if name == UNKNOWN => Some(filling(numbers.next()?, arguments)),
                _ => None,
            });
        }
        filled
    }

    /// The arguments of each.
    pub fn unknowns(&self) -> Vec<Vec<Expression>> {
        let mut all = Vec::new();
        self.filled(|_, arguments| {
            all.push(arguments.to_vec());
            0.0.into()
        });
        all
    }

    /// The stem, with so many `_` after it that no name of the file begins with it.
    pub fn free_stem(&self, stem: &str) -> String {
        let formulas = self.state.iter().map(|state| &state.start).chain(&self.definitions).chain(&self.derived);
        let others = self.parameters.iter().map(|own| &own.name).chain(self.inputs.iter().map(|own| &own.name));
        let names: Vec<&String> =
            formulas.map(|own| &own.name).chain(others).chain(self.networks.iter().map(|own| &own.name)).collect();
        let stems = (0..).map(|more| stem.to_owned() + &"_".repeat(more));
        stems.into_iter().find(|stem| !names.iter().any(|name| name.starts_with(stem))).expect("some stem is free")
    }
}
