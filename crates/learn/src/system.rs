//! The system that a design describes, as graphs and as formulas.

use std::f64::consts::TAU;

use saltus_graph::{Axis, Function, Graph, Shape, Var, formula, jacobian};
use saltus_solve::{Direction, Event, System};

use crate::equations::Names;
use crate::{Base, Design, FlowNetwork, Form, Law, Layers, Pair, Switching};

const TIME: &str = "t";

impl Design {
    /// The system, of the standardised state, with the laws that are kept.
    pub fn system(&self) -> Result<System, formula::Error> {
        self.system_with(0, |law| law.is_kept)
    }

    /// The system with some of the laws. Its first weights are `parameters` numbers, which formulas call by
    /// [`parameter`](Self::parameter).
    pub fn system_with(&self, parameters: usize, takes: impl Fn(&Law) -> bool) -> Result<System, formula::Error> {
        let (graph, networks, states) = (Graph::new(), self.networks(), self.symbols.len());
        let (time, state) = (graph.input(Shape::SCALAR), graph.input(Shape::row(states)));
        let numbers = graph.inputs(&vec![Shape::SCALAR; parameters]);
        let weights: Vec<Vec<Var<'_>>> =
            networks.iter().map(|network| graph.inputs(&network.weight_shapes())).collect();
        let measured = state * graph.row(&self.scaling.scale) + graph.row(&self.scaling.mean);
        let mut names: Names<'_> = self.symbols.iter().cloned().zip(measured.columns()).collect();
        names.extend((0..).map(Self::parameter).zip(numbers.iter().copied()).chain([(TIME.to_owned(), time)]));
        let mut own = networks.iter().zip(&weights);
        let mut apply = |layers: &Layers, inputs: usize| {
            let (network, weights) = own.next().expect("each set of layers has its network");
            let grid = self.grid.filter(|_| !layers.kernels.is_empty());
            network.apply(grid.map_or_else(|| self.seen(state, inputs), |grid| grid.fold(state)), weights)
        };

        let mut rates = self.equations.rates(&names, states)?;
        rates.truncate(states);
        (states - 2 * self.inputs..states).step_by(2).for_each(|input| rates[input] = Some(names[input + 1].1));
        let mut flow = graph.zeros(state.shape());
        if rates.iter().any(Option::is_some) {
            let rates: Vec<Var<'_>> = rates.iter().map(|rate| rate.unwrap_or(graph.number(0.0))).collect();
            let shrink: Vec<f64> = self.scaling.scale.iter().map(|scale| scale.recip()).collect();
            flow = Var::concat(Axis::Cols, &rates) * graph.row(&shrink);
        }
        if let Some(network) = &self.network {
            flow = flow + self.learned_rates(network, state, apply(&network.layers, self.inputs));
        }
        let mut invariants = Vec::new();
        let timeless: Names<'_> = names[..names.len() - 1].to_vec();
        for law in &self.laws {
            let value = match &law.form {
                Form::Formula(text) => formula::parse(text, &graph, &timeless)?,
                Form::Network { quadratic, layers, .. } => {
                    let quadratic = quadratic.as_ref().map(|form| form.value(columns(state, &self.moving())));
                    let network = layers.as_ref().map(|layers| apply(layers, 0).sum(Axis::Rows));
                    quadratic.into_iter().chain(network).fold(graph.number(0.0), |sum, part| sum + part)
                }
            };
            invariants.extend(takes(law).then_some(value));
        }
        let inputs = [vec![time, state], numbers, weights.concat()].concat();
        let switch = |(switch, number): (&Switching, usize)| {
            let guard = Function::new(&inputs, &[formula::parse(&switch.guard, &graph, &names)?]);
            Ok(Event {
                chance: Default::default(),
                name: format!("switch{number}"),
                guard,
                direction: Direction::Both,
                update: None,
                stop_after: None,
            })
        };
        Ok(System {
            kicks: Vec::new(),
            flow: Function::new(&inputs, &[flow]),
            invariants: (!invariants.is_empty())
                .then(|| Function::new(&inputs[1..], &[Var::concat(Axis::Cols, &invariants)])),
            events: self.equations.switches.iter().zip(1..).map(switch).collect::<Result<_, formula::Error>>()?,
            positions: (0..states).map(|index| self.is_position(index)).collect(),
        })
    }

    /// The states' symbols, and then the time's.
    pub fn timed_symbols(&self) -> Vec<String> {
        [&self.symbols[..], &[TIME.to_owned()]].concat()
    }

    /// No column has such a symbol, as it is too long to type by chance.
    pub fn parameter(index: usize) -> String {
        format!("_saltus_coefficient_{index}")
    }

    /// Whether the flow has formulas, beyond a position's rate being its velocity.
    pub fn has_formulas(&self) -> bool {
        self.equations.mechanics.is_some()
            || self.equations.rates.iter().flatten().any(|rate| !self.symbols.contains(rate))
    }

    fn is_position(&self, state: usize) -> bool {
        matches!(self.equations.rates.get(state), Some(Some(rate)) if self.symbols.contains(rate))
            || self.network.iter().flat_map(|network| &network.pairs).any(|pair| pair.position == state)
    }

    /// Each state's rate as a formula, where no network has a part in it and it is short enough to print. With
    /// `names_pulls`, the force of each constraint is called `pull` and its number, and not written out.
    pub fn printed_rates(&self, names_pulls: bool, parameters: usize) -> Vec<Option<String>> {
        let (graph, states) = (Graph::new(), self.symbols.len());
        let names = self.timed_symbols().into_iter().chain((0..parameters).map(Self::parameter));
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

    /// What a dense network sees: the moving states, with each angle as its sine and cosine, and some inputs.
    fn seen<'g>(&self, state: Var<'g>, inputs: usize) -> Var<'g> {
        let first_input = self.symbols.len() - 2 * self.inputs;
        let features = |index: usize| match self.angles.iter().find(|angle| angle.state == index) {
            Some(angle) => {
                let phase = state.col(index) * (self.scaling.scale[index] * TAU / angle.period);
                vec![phase.sin(), phase.cos()]
            }
            None => vec![state.col(index)],
        };
        let all = self.moving().into_iter().chain((0..inputs).map(|input| first_input + 2 * input));
        Var::concat(Axis::Cols, &all.flat_map(features).collect::<Vec<_>>())
    }

    fn learned_rates<'g>(&self, network: &FlowNetwork, state: Var<'g>, output: Var<'g>) -> Var<'g> {
        let graph = state.graph();
        match (network.base, self.grid) {
            (Base::Hnn, _) => self.hamiltonian_flow(network, jacobian(output, state)),
            (Base::Cnn, Some(grid)) => grid.unfold(output) * graph.row(&network.sizes),
            _ => {
                let mut outputs = output.columns().into_iter();
                let rate = |&size: &f64| (size != 0.0).then(|| outputs.next()).flatten().unwrap_or(graph.number(0.0));
                Var::concat(Axis::Cols, &network.sizes.iter().map(rate).collect::<Vec<_>>()) * graph.row(&network.sizes)
            }
        }
    }

    /// Hamilton's equations keep their form in the data's units, so each pair is divided by its two scales.
    fn hamiltonian_flow<'g>(&self, FlowNetwork { pairs, sizes, .. }: &FlowNetwork, gradient: Var<'g>) -> Var<'g> {
        let scale = &self.scaling.scale;
        let area = |pair: &Pair| scale[pair.position] * scale[pair.velocity];
        let energy = |pair: &Pair| area(pair) * (sizes[pair.position] * sizes[pair.velocity]).sqrt();
        let typical_energy = pairs.iter().map(energy).sum::<f64>() / pairs.len() as f64;
        let (mut sources, mut factors) = (gradient.columns(), vec![0.0; scale.len()]);
        for pair in pairs {
            sources.swap(pair.position, pair.velocity);
            factors[pair.position] = typical_energy / area(pair);
            factors[pair.velocity] = -typical_energy / area(pair);
        }
        Var::concat(Axis::Cols, &sources) * gradient.graph().row(&factors)
    }
}

fn columns<'g>(row: Var<'g>, indices: &[usize]) -> Var<'g> {
    Var::concat(Axis::Cols, &indices.iter().map(|&index| row.col(index)).collect::<Vec<_>>())
}
