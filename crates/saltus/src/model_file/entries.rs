//! What a model file says, each entry with its line.

use std::fmt::Display;

use saltus_graph::formula::suggestion;
use saltus_learn::Network;
use saltus_solve::{Chance, Direction};

use crate::inputs::Between;

/// The entries of each table, in the order of the file.
pub struct File {
    pub state: Vec<Formula>,
    pub parameters: Vec<Parameter>,
    pub definitions: Vec<Formula>,
    pub networks: Vec<NamedNetwork>,
    pub flow: Vec<Formula>,
    pub invariants: Vec<Formula>,
    pub events: Vec<EventEntry>,
    pub inputs: Vec<Input>,
    pub observe: Vec<Formula>,
    pub controls: Vec<Control>,
    pub reward: Option<Reward>,
    /// How many of the last states Saltus has added, and what their names begin with.
    pub hidden: usize,
    pub prefix: String,
    pub surprise: Option<usize>,
}

impl File {
    /// The state that a rate or an update is for.
    pub fn state_of(&self, formula: &Formula) -> Result<usize, String> {
        self.state.iter().position(|state| state.name == formula.name).ok_or_else(|| {
            let advice = suggestion(&formula.name, self.shown().iter().map(|state| &state.name));
            formula.fault(format!("`{}` is not in [state]; {advice}", formula.name))
        })
    }

    pub fn shown(&self) -> &[Formula] {
        &self.state[..self.state.len() - self.hidden]
    }
}

#[derive(Clone)]
pub struct Formula {
    pub name: String,
    pub line: usize,
    pub text: String,
}

impl Formula {
    pub fn new(name: &str, line: usize, text: impl Into<String>) -> Self {
        Formula { name: name.to_owned(), line, text: text.into() }
    }

    pub fn fault(&self, message: impl Display) -> String {
        fault(self.line, message)
    }
}

pub fn fault(line: usize, message: impl Display) -> String {
    format!("line {line}: {message}")
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub name: String,
    pub line: usize,
    pub value: f64,
    pub learn: bool,
    pub bounds: [f64; 2],
}

pub struct NamedNetwork {
    pub name: String,
    pub line: usize,
    pub layers: Network,
    pub seed: u64,
}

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

pub struct EventEntry {
    /// The guard or the intensity, under the event's name.
    pub when: Formula,
    pub trigger: Trigger,
    pub direction: Direction,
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
