//! A design as a model, which is the form in which it is solved, trained and saved.

use std::f64::consts::TAU;

use saltus_graph::formula::Expression;
use saltus_model::{
    Between, Description, EventEntry, Formula, Input, Invariant, Mechanics, NamedNetwork, Network, Parameter, State,
    Trigger,
};
use saltus_solve::System;

use crate::{Base, Design, FlowNetwork, Form, Layers, Pair, Quadratic};

const TIME: &str = "t";

fn sum(terms: impl IntoIterator<Item = Expression>) -> Expression {
    terms.into_iter().reduce(|sum, term| sum + term).unwrap_or(0.0.into())
}

impl Design {
    /// The system, of the standardised state, with the laws that are kept.
    pub fn system(&self) -> Result<System, String> {
        self.system_with(0)
    }

    /// The same, whose first weights are `parameters` numbers that formulas call by [`parameter`](Self::parameter).
    pub fn system_with(&self, parameters: usize) -> Result<System, String> {
        Ok(self.describe(parameters)?.lower_with(&self.scaling.mean, &self.scaling.scale)?.system)
    }

    /// The states' symbols, and then the time's.
    pub fn timed_symbols(&self) -> Vec<String> {
        [&self.symbols[..], &[TIME.to_owned()]].concat()
    }

    /// No column has such a symbol, as it is too long to type by chance.
    pub fn parameter(index: usize) -> String {
        format!("_saltus_coefficient_{index}")
    }

    /// A name that no state has.
    pub(crate) fn unused(&self, stem: &str) -> String {
        (0..)
            .map(|more| stem.to_owned() + &"_".repeat(more))
            .find(|name| !self.symbols.contains(name))
            .expect("some name is free")
    }

    pub(crate) fn standardised(&self, state: usize) -> Expression {
        match (Expression::name(&self.symbols[state]), self.scaling.mean[state], self.scaling.scale[state]) {
            (name, 0.0, 1.0) => name,
            (name, mean, scale) => (name - mean) / scale,
        }
    }

    /// What a dense network sees: the moving states, with each angle as its sine and cosine, and some inputs.
    fn seen(&self, inputs: usize) -> Vec<Expression> {
        let first_input = self.symbols.len() - 2 * self.inputs;
        let features = |state: usize| match self.angles.iter().find(|angle| angle.state == state) {
            Some(angle) => {
                let phase = self.standardised(state) * (self.scaling.scale[state] * TAU / angle.period);
                ["sin", "cos"].map(|wave| Expression::call(wave, vec![phase.clone()])).to_vec()
            }
            None => vec![self.standardised(state)],
        };
        self.moving().into_iter().chain((0..inputs).map(|input| first_input + 2 * input)).flat_map(features).collect()
    }

    /// Adds a network and a definition that calls it, and gives that definition's name.
    fn add_network(
        &self,
        model: &mut Description,
        stem: &str,
        network: NamedNetwork,
        arguments: Vec<Expression>,
    ) -> Expression {
        let [name, outputs] = ["network", "outputs"].map(|part| self.unused(&format!("{stem}_{part}")));
        model.definitions.push(Formula::new(&outputs, 0, Expression::call(&name, arguments)));
        model.networks.push(NamedNetwork { name, ..network });
        Expression::name(outputs)
    }

    fn add_layers(
        &self,
        model: &mut Description,
        stem: &str,
        (layers, network): (&Layers, Network),
        is_law: bool,
    ) -> Expression {
        let network = NamedNetwork::new("", 0, network);
        let Some(grid) = self.grid.filter(|_| !layers.kernels.is_empty()) else {
            return self.add_network(model, stem, network, self.seen(if is_law { 0 } else { self.inputs }));
        };
        let states = (0..grid.fields).flat_map(|field| (0..grid.points).map(move |point| grid.state(field, point)));
        let network = NamedNetwork { points: grid.points, is_summed: is_law, ..network };
        self.add_network(model, stem, network, states.map(|state| self.standardised(state)).collect())
    }

    /// As one linear layer that is not learned, whose first output stands alone and whose others are squared.
    fn add_quadratic(
        &self,
        model: &mut Description,
        stem: &str,
        Quadratic { linear, squares }: &Quadratic,
    ) -> Expression {
        let row = |state: usize| {
            [linear[state]].into_iter().chain(squares.iter().map(move |(_, direction)| direction[state]))
        };
        let weights = (0..linear.len()).flat_map(row).chain(vec![0.0; 1 + squares.len()]).collect();
        let layer = NamedNetwork::new("", 0, Network::new(linear.len(), &[], 1 + squares.len()));
        let states = self.moving().into_iter().map(|state| self.standardised(state)).collect();
        let axes =
            self.add_network(model, &format!("{stem}_axes"), NamedNetwork { learn: false, weights, ..layer }, states);
        let square = |((weight, _), axis): (&(f64, _), usize)| {
            Expression::from(*weight) * axes.clone().element(axis) * axes.clone().element(axis)
        };
        sum([axes.clone().element(0)].into_iter().chain(squares.iter().zip(1..).map(square)))
    }

    /// What a network adds to each state's rate.
    fn learned_rates(
        &self,
        FlowNetwork { base, pairs, sizes, .. }: &FlowNetwork,
        outputs: &Expression,
    ) -> Vec<Option<Expression>> {
        let (scale, mut rates) = (&self.scaling.scale, vec![None; self.symbols.len()]);
        if *base == Base::Hnn {
            // Hamilton's equations keep their form in the data's units.
            let energy = |pair: &Pair| {
                scale[pair.position] * scale[pair.velocity] * (sizes[pair.position] * sizes[pair.velocity]).sqrt()
            };
            let typical = pairs.iter().map(energy).sum::<f64>() / pairs.len() as f64;
            let slope =
                |state: usize| Expression::call("slope", vec![outputs.clone(), Expression::name(&self.symbols[state])]);
            for &Pair { position, velocity } in pairs {
                rates[position] = Some(Expression::from(typical) * slope(velocity));
                rates[velocity] = Some(Expression::from(-typical) * slope(position));
            }
            return rates;
        }
        for (rank, state) in (0..sizes.len()).filter(|&state| sizes[state] != 0.0).enumerate() {
            let on_grid = self.grid.filter(|_| *base == Base::Cnn).map(|grid| (grid.place(state), grid.points));
            let output = on_grid.map_or(rank, |((field, point), points)| field * points + point);
            rates[state] = Some(Expression::from(sizes[state] * scale[state]) * outputs.clone().element(output));
        }
        rates
    }

    /// With `parameters` numbers that start at one. Each state starts at its mean, and each input is linear between rows.
    pub fn describe(&self, parameters: usize) -> Result<Description, String> {
        let (states, symbols, formula) =
            (self.symbols.len() - 2 * self.inputs, &self.symbols, |name: &str, text: &str| {
                Formula::parse(name, 0, text)
            });
        let state = |state: usize| State {
            learn: Some(true),
            mean: self.scaling.mean[state],
            scale: self.scaling.scale[state],
            wrap: self
                .angles
                .iter()
                .find(|angle| angle.state == state)
                .and_then(|angle| angle.wraps_at.map(|at| [at, at + angle.period])),
            is_position: self.is_position(state),
            ..Formula::new(&symbols[state], 0, self.scaling.mean[state]).into()
        };
        let input = |name: &String| Input { name: name.clone(), line: 0, between: Between::Linear };
        let mut model = Description {
            state: (0..states).map(state).collect(),
            inputs: symbols[states..].iter().step_by(2).map(input).collect(),
            parameters: (0..parameters).map(|index| Parameter::new(Self::parameter(index), 1.0, true)).collect(),
            ..Default::default()
        };
        let mut networks = self.networks().into_iter();
        let mut next = || networks.next().expect("each set of layers has its network");
        let learned = self.network.as_ref().map_or(vec![None; states], |network| {
            self.learned_rates(network, &self.add_layers(&mut model, "flow", (&network.layers, next()), false))
        });
        for (state, learned) in learned.into_iter().take(states).enumerate() {
            let written =
                self.equations.rates.get(state).and_then(Option::as_ref).map(|text| formula("", text)).transpose()?;
            let parts: Vec<Expression> = written.map(|own| own.value).into_iter().chain(learned).collect();
            model.flow.extend((!parts.is_empty()).then(|| Formula::new(&symbols[state], 0, sum(parts))));
        }
        if let Some(own) = &self.equations.mechanics {
            model.mechanics = Some(Mechanics {
                velocities: own
                    .pairs
                    .iter()
                    .map(|pair| (symbols[pair.position].clone(), symbols[pair.velocity].clone()))
                    .collect(),
                energy: formula("energy", &own.energy)?,
                constraints: own.constraints.iter().map(|text| formula("", text)).collect::<Result<_, _>>()?,
                friction: formula("friction", &own.friction)?,
            });
        }
        for (law, number) in self.laws.iter().zip(1..) {
            let values = match &law.form {
                Form::Formula(text) => vec![formula("", text)?.value],
                Form::Network { count, quadratic, layers } => {
                    let stem = format!("law{number}");
                    let quadratic = quadratic.as_ref().map(|form| self.add_quadratic(&mut model, &stem, form));
                    let outputs =
                        layers.as_ref().map(|layers| self.add_layers(&mut model, &stem, (layers, next()), true));
                    (0..*count)
                        .map(|k| sum(quadratic.clone().into_iter().chain(outputs.clone().map(|own| own.element(k)))))
                        .collect()
                }
            };
            for value in values {
                let name = format!("invariant{}", model.invariants.len() + 1);
                model.invariants.push(Invariant { formula: Formula::new(&name, 0, value), is_kept: law.is_kept });
            }
        }
        for (switch, number) in self.equations.switches.iter().zip(1..) {
            let within = switch.within.iter().map(|side| formula("", side)).collect::<Result<_, _>>()?;
            model.events.push(EventEntry {
                within,
                ..EventEntry::new(formula(&format!("switch{number}"), &switch.guard)?, Trigger::Guard)
            });
        }
        Ok(model)
    }

    fn is_position(&self, state: usize) -> bool {
        matches!(self.equations.rates.get(state), Some(Some(rate)) if self.symbols.contains(rate))
            || self.network.iter().flat_map(|network| &network.pairs).any(|pair| pair.position == state)
    }
}
