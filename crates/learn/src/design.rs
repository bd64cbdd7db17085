//! What a learned system is made of, apart from the values of its weights.

use serde::{Deserialize, Serialize};

use crate::{Angle, Equations, Grid, Network, Quadratic, Random, Scaling};

/// The kind of network in a flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Base {
    /// A neural ODE: a network gives the rate of each state that has no known velocity.
    Node,
    /// A Hamiltonian network: a network gives the energy, and Hamilton's equations the rates.
    Hnn,
    /// A convolutional network: the same one gives the rates at each point of a grid.
    Cnn,
}

/// Two states, by index: a position, and its velocity or, in a Hamiltonian network, its momentum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pair {
    pub position: usize,
    pub velocity: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layers {
    pub hidden: Vec<usize>,
    /// The kernels of the first layers. With any, the network runs along the grid.
    pub kernels: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FlowNetwork {
    pub base: Base,
    pub layers: Layers,
    /// The positions and momenta of a Hamiltonian network.
    pub pairs: Vec<Pair>,
    /// The typical size of what it adds to each standardised rate.
    pub sizes: Vec<f64>,
}

/// One invariant or, as a network with several outputs, several.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Form {
    Formula(String),
    /// A quadratic path beside tanh layers, either of which may be missing.
    Network {
        count: usize,
        quadratic: Option<Quadratic>,
        layers: Option<Layers>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Law {
    pub form: Form,
    /// Whether predictions are projected on it. If not, it is only reported.
    pub is_kept: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Design {
    /// The states' names in formulas.
    pub symbols: Vec<String>,
    pub scaling: Scaling,
    /// States that never move. They stay as they start, and no network sees them.
    pub still: Vec<usize>,
    /// How many measured inputs there are. The last states are the value and the rate of each.
    pub inputs: usize,
    pub angles: Vec<Angle>,
    pub grid: Option<Grid>,
    /// The flow is these plus the network.
    pub equations: Equations,
    pub network: Option<FlowNetwork>,
    pub laws: Vec<Law>,
}

impl Form {
    pub fn count(&self) -> usize {
        match self {
            Form::Formula(_) => 1,
            Form::Network { count, .. } => *count,
        }
    }

    pub fn formula(&self) -> Option<&str> {
        match self {
            Form::Formula(text) => Some(text),
            Form::Network { .. } => None,
        }
    }
}

impl Layers {
    pub fn dense(hidden: Vec<usize>) -> Self {
        Layers { hidden, kernels: Vec::new() }
    }

    fn is_sound(&self, has_grid: bool) -> bool {
        !self.hidden.is_empty()
            && Network::new(1, &self.hidden, 1).check().is_ok()
            && self.kernels.iter().all(|kernel| has_grid && (1..=64).contains(kernel))
    }
}

impl Design {
    /// A system that stands still.
    pub fn new(symbols: Vec<String>, scaling: Scaling) -> Self {
        let (still, angles, laws, equations) = Default::default();
        Design { symbols, scaling, still, inputs: 0, angles, grid: None, equations, network: None, laws }
    }

    /// The same with one law, which is kept.
    pub fn with_law(&self, form: &Form) -> Self {
        Design { laws: vec![Law { form: form.clone(), is_kept: true }], ..self.clone() }
    }

    /// Says why the parts do not fit together, if they do not.
    pub fn check(&self) -> Result<(), String> {
        let Some(states) = self.symbols.len().checked_sub(self.inputs.saturating_mul(2)).filter(|&own| own > 0) else {
            return Err("there are no states besides the inputs".to_owned());
        };
        let Scaling { mean, scale, rate } = &self.scaling;
        let is_row = |row: &Vec<f64>| row.len() == self.symbols.len() && row.iter().all(|x| x.is_finite());
        let pairs = self.network.iter().flat_map(|network| &network.pairs);
        let pairs = pairs.chain(self.equations.mechanics.iter().flat_map(|mechanics| &mechanics.pairs));
        let named = pairs.flat_map(|pair| [pair.position, pair.velocity]).chain(self.still.iter().copied());
        let has_grid = self.grid.is_some();
        let law_is_sound = |law: &Law| match &law.form {
            Form::Formula(_) => true,
            Form::Network { count, quadratic: Some(form), .. } => *count == 1 && form.fits(self.moving().len()),
            Form::Network { count, layers, .. } => (1..=states).contains(count) && layers.is_some(),
        };
        let network_is_sound = |network: &FlowNetwork| {
            is_row(&network.sizes)
                && network.sizes.iter().any(|&size| size != 0.0)
                && (network.base == Base::Cnn) != network.layers.kernels.is_empty()
        };
        let fault = if ![mean, scale, rate].into_iter().all(is_row) || scale.iter().any(|&scale| scale <= 0.0) {
            "the states are too large or too small to standardise; change their units"
        } else if !self.layers().all(|layers| layers.is_sound(has_grid)) {
            "a network is empty, or too large"
        } else if named.chain(self.angles.iter().map(|angle| angle.state)).any(|state| state >= states)
            || self.moving().is_empty()
            || self.grid.is_some_and(|grid| grid.points.checked_mul(grid.fields) != Some(self.symbols.len()))
            || !self.laws.iter().all(law_is_sound)
            || !self.network.iter().all(network_is_sound)
        {
            "the model's parts do not fit its states"
        } else {
            return Ok(());
        };
        Err(fault.to_owned())
    }

    /// The states that are neither still nor inputs.
    pub fn moving(&self) -> Vec<usize> {
        (0..self.symbols.len() - 2 * self.inputs).filter(|state| !self.still.contains(state)).collect()
    }

    fn law_layers(&self) -> impl Iterator<Item = (&Layers, usize)> {
        self.laws.iter().filter_map(|law| match &law.form {
            Form::Network { count, layers: Some(layers), .. } => Some((layers, *count)),
            _ => None,
        })
    }

    fn layers(&self) -> impl Iterator<Item = &Layers> {
        self.network.iter().map(|network| &network.layers).chain(self.law_layers().map(|(layers, _)| layers))
    }

    /// The flow's network if there is one, and then those of the laws.
    pub fn networks(&self) -> Vec<Network> {
        let fields = self.grid.map_or(0, |grid| grid.fields);
        let build = |Layers { hidden, kernels }: &Layers, inputs: usize, outputs| {
            let seen = if kernels.is_empty() { self.moving().len() + self.angles.len() + inputs } else { fields };
            Network::new(seen, hidden, outputs).with_kernels(kernels)
        };
        let flow = self.network.iter().map(|network| {
            let outputs = match network.base {
                Base::Node => network.sizes.iter().filter(|&&size| size != 0.0).count(),
                Base::Hnn => 1,
                Base::Cnn => fields,
            };
            build(&network.layers, self.inputs, outputs)
        });
        flow.chain(self.law_layers().map(|(layers, count)| build(layers, 0, count))).collect()
    }

    pub fn initial_weights(&self, random: &mut Random) -> Vec<f64> {
        self.networks().iter().flat_map(|network| network.initial_weights(random)).collect()
    }
}
