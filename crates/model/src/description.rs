//! What a model says, each entry with its line in the model's file, or zero.

use std::fmt::Display;
use std::ops::Range;

use rand::SeedableRng;
use saltus_graph::formula::{Expression, suggestion};
use saltus_solve::{Chance, Direction, Projection, Stepping};
use serde::{Deserialize, Serialize};

use crate::{Network, Random};

pub(crate) const NO_BOUNDS: [f64; 2] = [f64::MIN, f64::MAX];

/// The entries of each table of a model file, in their order.
#[derive(Clone, Debug, Default)]
pub struct Description {
    pub state: Vec<State>,
    /// They are the first of the weights, in this order.
    pub parameters: Vec<Parameter>,
    pub definitions: Vec<Formula>,
    pub networks: Vec<NamedNetwork>,
    pub flow: Vec<Formula>,
    pub mechanics: Option<Mechanics>,
    pub invariants: Vec<Invariant>,
    pub events: Vec<EventEntry>,
    pub inputs: Vec<Input>,
    pub observe: Vec<Formula>,
    /// The formula has the column's name. Its value counts for [`NoiseKind::Formula`] alone.
    pub noise: Vec<(Formula, NoiseKind)>,
    pub derived: Vec<Formula>,
    pub controls: Vec<Control>,
    pub reward: Option<Reward>,
    pub stepping: Option<Stepping>,
    pub projection: Option<Projection>,
    /// Once it is spelt out: how many of the last states Saltus has added, and what their names begin with.
    pub hidden: usize,
    pub prefix: String,
    /// The states that add up the reward, and the logarithms of the chances of what has happened.
    pub reward_state: Option<usize>,
    pub surprise: Option<usize>,
}

impl Description {
    /// The state that a rate or an update is for.
    pub(crate) fn state_of(&self, formula: &Formula) -> Result<usize, String> {
        self.state.iter().position(|state| state.start.name == formula.name).ok_or_else(|| {
            let advice = suggestion(&formula.name, self.shown().iter().map(|state| &state.start.name));
            formula.fault(format!("`{}` is not in [state]; {advice}", formula.name))
        })
    }

    pub fn shown(&self) -> &[State] {
        &self.state[..self.state.len() - self.hidden]
    }

    /// A state's entry under `[flow]`.
    pub fn rate(&self, state: usize) -> Option<&Expression> {
        self.flow.iter().find(|rate| rate.name == self.state[state].start.name).map(|rate| &rate.value)
    }

    /// Whether a state changes between events.
    pub fn moves(&self, state: usize) -> bool {
        let mut velocities = self.mechanics.iter().flat_map(|mechanics| &mechanics.velocities);
        self.rate(state).is_some() || velocities.any(|(_, velocity)| *velocity == self.state[state].start.name)
    }

    /// Whether some event sets a state.
    pub fn is_reset(&self, state: usize) -> bool {
        self.events.iter().flat_map(|event| &event.set).any(|set| set.name == self.state[state].start.name)
    }

    /// Each network that is learned, with its place among the weights.
    pub fn learned_networks(&self) -> impl Iterator<Item = (&NamedNetwork, Range<usize>)> {
        self.networks.iter().filter(|network| network.learn).scan(self.parameters.len(), |end, network| {
            *end += network.layers.size();
            Some((network, *end - network.layers.size()..*end))
        })
    }

    /// The parameters' values, and then the weights of those networks, which are drawn unless they are written.
    pub fn weights(&self) -> Vec<f64> {
        let of_network = |(network, _): (&NamedNetwork, _)| match network.weights.is_empty() {
            true => network.layers.initial_weights(&mut Random::seed_from_u64(network.seed)),
            false => network.weights.clone(),
        };
        self.parameters.iter().map(|own| own.value).chain(self.learned_networks().flat_map(of_network)).collect()
    }

    /// Writes the first of some weights into it, as many as it has use for.
    pub fn set_weights(&mut self, mut weights: &[f64]) {
        let mut take = |count: usize| weights.split_off(..count).expect("the weights fit the description").to_vec();
        self.parameters.iter_mut().for_each(|own| own.value = take(1)[0]);
        self.networks.iter_mut().filter(|own| own.learn).for_each(|own| own.weights = take(own.layers.size()));
    }
}

#[derive(Clone, Debug)]
pub struct Formula {
    pub name: String,
    pub line: usize,
    pub value: Expression,
}

impl Formula {
    pub fn new(name: &str, line: usize, value: impl Into<Expression>) -> Self {
        Formula { name: name.to_owned(), line, value: value.into() }
    }

    pub fn parse(name: &str, line: usize, text: &str) -> Result<Self, String> {
        Ok(Self::new(name, line, text.parse::<Expression>().map_err(|error| fault(line, error))?))
    }

    pub fn fault(&self, message: impl Display) -> String {
        fault(self.line, message)
    }
}

pub(crate) fn fault(line: usize, message: impl Display) -> String {
    if line > 0 { format!("line {line}: {message}") } else { message.to_string() }
}

#[derive(Clone, Debug)]
pub struct State {
    /// Under the state's name.
    pub start: Formula,
    /// Whether a fit estimates the start, if the file says so.
    pub learn: Option<bool>,
    pub bounds: [f64; 2],
    /// The solver's state is `(state − mean) / scale`. Tolerances and projection measure in that.
    pub mean: f64,
    pub scale: f64,
    /// The ends of the one turn in which an angle is shown.
    pub wrap: Option<[f64; 2]>,
    /// For leapfrog.
    pub is_position: bool,
}

impl From<Formula> for State {
    fn from(start: Formula) -> Self {
        State { start, learn: None, bounds: NO_BOUNDS, mean: 0.0, scale: 1.0, wrap: None, is_position: false }
    }
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: String,
    pub line: usize,
    pub value: f64,
    pub learn: bool,
    pub bounds: [f64; 2],
    /// `run` or a column, if it has a value for each run or each group of runs.
    pub per: Option<String>,
}

impl Parameter {
    pub fn new(name: String, value: f64, learn: bool) -> Self {
        Parameter { name, line: 0, value, learn, bounds: NO_BOUNDS, per: None }
    }
}

#[derive(Clone, Debug)]
pub struct NamedNetwork {
    pub name: String,
    pub line: usize,
    pub layers: Network,
    /// With several, it runs along a ring of so many points. It takes and gives one field after another.
    pub points: usize,
    /// Whether its outputs are summed over those.
    pub is_summed: bool,
    pub seed: u64,
    /// If not, its weights are constants.
    pub learn: bool,
    /// None, or all.
    pub weights: Vec<f64>,
}

impl NamedNetwork {
    pub fn new(name: &str, line: usize, layers: Network) -> Self {
        let name = name.to_owned();
        NamedNetwork { name, line, layers, points: 1, is_summed: false, seed: 0, learn: true, weights: Vec::new() }
    }
}

/// Gives the velocities' rates by Lagrange's equations. Any rate under `[flow]` is added.
#[derive(Clone, Debug)]
pub struct Mechanics {
    /// Each position with its velocity, of which its rate is a multiple.
    pub velocities: Vec<(String, String)>,
    /// A quadratic form in the velocities, plus a potential.
    pub energy: Formula,
    /// Functions of the positions that keep their values.
    pub constraints: Vec<Formula>,
    /// Rayleigh's function, whose slope in a velocity is the friction against it.
    pub friction: Formula,
}

#[derive(Clone, Debug)]
pub struct Invariant {
    pub formula: Formula,
    /// Whether solutions are projected on it. If not, it is only reported.
    pub is_kept: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NoiseKind {
    Constant,
    Proportional,
    Log,
    Counts,
    #[serde(skip_deserializing)]
    Formula,
}

/// How an input goes between its samples.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Between {
    Linear,
    Hold,
}

#[derive(Clone, Debug)]
pub struct Reward {
    pub line: usize,
    pub rate: Option<Formula>,
    pub at_end: Option<Formula>,
    pub switch_cost: f64,
    pub until: Option<f64>,
}

#[derive(Clone, Debug)]
pub struct Control {
    pub name: String,
    pub line: usize,
    pub values: Vec<f64>,
}

#[derive(Clone, Debug)]
pub struct Input {
    pub name: String,
    pub line: usize,
    pub between: Between,
}

#[derive(Clone, Debug)]
pub enum Trigger {
    Guard,
    /// An intensity's integral reaches this, or else a draw.
    Threshold {
        threshold: Option<Formula>,
    },
}

#[derive(Clone, Debug, Default)]
pub struct Marks {
    pub names: Vec<String>,
    /// The state that picks one, if that is left to chance.
    pub pick: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct EventEntry {
    /// The guard or the intensity, under the event's name.
    pub when: Formula,
    pub trigger: Trigger,
    pub direction: Direction,
    /// It is listed only where these are all positive.
    pub within: Vec<Formula>,
    pub set: Vec<Formula>,
    pub stop_after: Option<usize>,
    /// The names of the invariants that the update is corrected to keep.
    pub keep: Vec<String>,
    pub reward: Option<Formula>,
    pub marks: Marks,
    /// Each mark's weight, and the definition that is the number of the one picked.
    pub weights: Vec<Formula>,
    pub mark: Option<String>,
    pub chance: Chance,
    /// States for the draws in `set`.
    pub spare: Vec<usize>,
    pub is_listed: bool,
}

impl EventEntry {
    pub fn new(when: Formula, trigger: Trigger) -> Self {
        EventEntry {
            when,
            trigger,
            direction: Direction::Both,
            within: Vec::new(),
            set: Vec::new(),
            stop_after: None,
            keep: Vec::new(),
            reward: None,
            marks: Marks::default(),
            weights: Vec::new(),
            mark: None,
            chance: Chance::default(),
            spare: Vec::new(),
            is_listed: true,
        }
    }
}
