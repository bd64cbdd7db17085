//! What a learned system is made of, apart from the values of its weights.

use saltus_data::Runs;
use saltus_engine::reference;
use saltus_graph::{Axis, Function, Graph, Shape, Var, formula, jacobian};
use saltus_solve::System;
use serde::{Deserialize, Serialize};

use crate::sampling::Sampler;
use crate::{Network, Quadratic, Random, Scaling, Span};

/// The flow before projection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Base {
    /// A neural ODE: a network gives the rate of each state that has no known velocity.
    Node,
    /// A Hamiltonian network: a network gives the energy, and Hamilton's equations the rates.
    Hnn,
}

/// Two states, by index: a position, and its velocity or, in a Hamiltonian network, its momentum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pair {
    pub position: usize,
    pub velocity: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Design {
    /// The states' names in formulas.
    pub symbols: Vec<String>,
    pub scaling: Scaling,
    pub base: Base,
    pub pairs: Vec<Pair>,
    /// States that never move. They stay as they start, and no network sees them.
    pub still: Vec<usize>,
    pub hidden: Vec<usize>,
    /// Invariants given as formulas. They come before the learned ones.
    pub known: Vec<String>,
    pub learned: usize,
    /// The first learned invariants are these, corrected by the network. It gives the rest alone.
    pub quadratics: Vec<Quadratic>,
}

impl Design {
    /// Says why the parts do not fit together, if they do not.
    pub fn check(&self) -> Result<(), String> {
        let states = self.symbols.len();
        let Scaling { mean, scale, rate } = &self.scaling;
        let mut paired: Vec<usize> = self.pairs.iter().flat_map(|pair| [pair.position, pair.velocity]).collect();
        paired.extend(&self.still);
        paired.sort_unstable();
        let is_scaled = [mean, scale, rate].iter().all(|row| row.len() == states && row.iter().all(|x| x.is_finite()));
        let fault = if states == 0 || !is_scaled || scale.iter().any(|&scale| scale <= 0.0) {
            "the states are too large or too small to standardise; change their units"
        } else if paired.windows(2).any(|two| two[0] == two[1]) || paired.last().is_some_and(|&last| last >= states) {
            "a column is named twice among the positions and velocities"
        } else if self.base == Base::Hnn && paired.len() != states {
            "a Hamiltonian network needs each column to be a position or a momentum; list --positions and --velocities, or pass --order 2 to estimate velocities"
        } else if self.hidden.len() > 64 || self.hidden.iter().any(|width| !(1..=4096).contains(width)) {
            "a network has up to 64 hidden layers of 1 to 4096 units; change --width or --depth"
        } else if self.quadratics.len() > self.learned
            || !self.quadratics.iter().all(|form| form.fits(self.moving().len()))
        {
            "the invariants do not fit the states"
        } else if self.learned >= self.moving().len() {
            let (learned, moving) = (self.learned, self.moving().len());
            return Err(format!(
                "{learned} invariants of {moving} moving states leave no freedom to move; ask for fewer"
            ));
        } else {
            return Ok(());
        };
        Err(fault.to_owned())
    }

    fn moving(&self) -> Vec<usize> {
        (0..self.symbols.len()).filter(|state| !self.still.contains(state)).collect()
    }

    /// The flow's network, and then the invariants' if there is one.
    pub fn networks(&self) -> Vec<Network> {
        let states = self.moving().len();
        let rates = if self.base == Base::Hnn { 1 } else { states - self.pairs.len() };
        [rates, self.learned].into_iter().filter(|&n| n > 0).map(|n| Network::new(states, &self.hidden, n)).collect()
    }

    pub fn initial_weights(&self, random: &mut Random) -> Vec<f64> {
        let mut weights: Vec<f64> =
            self.networks().iter().flat_map(|network| network.initial_weights(random)).collect();
        // Those invariants that have a quadratic start as it.
        let last_layer = weights.len() - (self.hidden[self.hidden.len() - 1] + 1) * self.learned;
        weights[last_layer..].chunks_mut(self.learned.max(1)).for_each(|row| row[..self.quadratics.len()].fill(0.0));
        weights
    }

    /// Starts the learned invariants from the quadratics that the spans conserve best.
    pub fn start_invariants(&mut self, runs: &Runs, spans: &[Span], random: &mut Random) -> Result<(), formula::Error> {
        const PAIRS: usize = 4000;
        if self.learned == 0 {
            return Ok(());
        }
        let known = Design { learned: 0, ..self.clone() }.system()?;
        let jacobian = known.invariants.as_ref().map(|invariants| {
            Function::build(&[known.state_shape()], |graph, state| {
                let unused = known.weight_shapes().into_iter().map(|shape| graph.zeros(shape));
                let inputs: Vec<Var<'_>> = state.iter().copied().chain(unused).collect();
                vec![jacobian(invariants.call(graph, &inputs)[0], state[0])]
            })
        });
        let moving = self.moving();
        let seen = |row: &[f64]| moving.iter().map(|&state| row[state]).collect::<Vec<f64>>();
        let gradients = |point: &[f64]| {
            let mut state = vec![0.0; self.symbols.len()];
            moving.iter().zip(point).for_each(|(&index, &value)| state[index] = value);
            let rows = jacobian.as_ref().map_or(Vec::new(), |jacobian| reference::evaluate(jacobian, &state));
            rows.chunks(state.len()).flat_map(seen).collect()
        };
        let pairs = Sampler::new(runs, spans, &self.scaling, true).distant_pairs(PAIRS, random);
        let pairs: Vec<_> = pairs.iter().map(|[a, b]| [seen(a), seen(b)]).collect();
        self.quadratics = Quadratic::best_conserved(&pairs, gradients, self.learned);
        Ok(())
    }

    /// The system, of the standardised state.
    pub fn system(&self) -> Result<System, formula::Error> {
        let (graph, networks, states) = (Graph::new(), self.networks(), self.symbols.len());
        let (time, state) = (graph.input(Shape::SCALAR), graph.input(Shape::row(states)));
        let weights: Vec<Vec<Var<'_>>> =
            networks.iter().map(|network| graph.inputs(&network.weight_shapes())).collect();
        let seen =
            Var::concat(Axis::Cols, &self.moving().into_iter().map(|index| state.col(index)).collect::<Vec<_>>());
        let outputs: Vec<Var<'_>> =
            networks.iter().zip(&weights).map(|(network, own)| network.apply(seen, own)).collect();
        let flow = match self.base {
            Base::Node => self.node_flow(state, outputs[0]),
            Base::Hnn => self.hamiltonian_flow(jacobian(outputs[0], state)),
        };
        let measured = state * graph.row(&self.scaling.scale) + graph.row(&self.scaling.mean);
        let scope: Vec<_> = self.symbols.iter().cloned().zip(measured.columns()).collect();
        let mut invariants =
            self.known.iter().map(|text| formula::parse(text, &graph, &scope)).collect::<Result<Vec<_>, _>>()?;
        if let Some(network) = outputs.get(1) {
            let (started, part) =
                (self.quadratics.len(), |first, count| (count > 0).then(|| network.slice(Axis::Cols, first, count)));
            invariants.extend(part(0, started).map(|network| Quadratic::corrected(&self.quadratics, seen, network)));
            invariants.extend(part(started, self.learned - started));
        }
        let inputs = [vec![time, state], weights.concat()].concat();
        Ok(System {
            flow: Function::new(&inputs, &[flow]),
            invariants: (!invariants.is_empty())
                .then(|| Function::new(&inputs[1..], &[Var::concat(Axis::Cols, &invariants)])),
            events: Vec::new(),
            positions: (0..states).map(|index| self.velocity_of(index).is_some()).collect(),
        })
    }

    pub fn velocity_of(&self, state: usize) -> Option<usize> {
        self.pairs.iter().find(|pair| pair.position == state).map(|pair| pair.velocity)
    }

    fn node_flow<'g>(&self, state: Var<'g>, learned: Var<'g>) -> Var<'g> {
        let Scaling { mean, scale, rate } = &self.scaling;
        let mut learned = learned.columns().into_iter();
        let term = |index: usize| match self.velocity_of(index) {
            Some(velocity) => (state.col(velocity), (scale[velocity] / scale[index], mean[velocity] / scale[index])),
            None if self.still.contains(&index) => (state.graph().number(0.0), (0.0, 0.0)),
            None => (learned.next().expect("the network gives every other rate"), (rate[index], 0.0)),
        };
        let (sources, (factors, offsets)): (Vec<_>, (Vec<_>, Vec<_>)) = (0..rate.len()).map(term).unzip();
        Var::concat(Axis::Cols, &sources) * state.graph().row(&factors) + state.graph().row(&offsets)
    }

    /// Hamilton's equations keep their form in the data's units, so each pair is divided by its two scales.
    fn hamiltonian_flow<'g>(&self, gradient: Var<'g>) -> Var<'g> {
        let Scaling { scale, rate, .. } = &self.scaling;
        let area = |pair: &Pair| scale[pair.position] * scale[pair.velocity];
        let energy = |pair: &Pair| area(pair) * (rate[pair.position] * rate[pair.velocity]).sqrt();
        let typical_energy = self.pairs.iter().map(energy).sum::<f64>() / self.pairs.len() as f64;
        let (mut sources, mut factors) = (gradient.columns(), vec![0.0; scale.len()]);
        for pair in &self.pairs {
            sources.swap(pair.position, pair.velocity);
            factors[pair.position] = typical_energy / area(pair);
            factors[pair.velocity] = -typical_energy / area(pair);
        }
        Var::concat(Axis::Cols, &sources) * gradient.graph().row(&factors)
    }
}
