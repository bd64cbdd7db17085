//! The tables of a model file, as TOML has them.

use std::collections::BTreeMap;

use saltus_solve::{Direction, Method, Projection};
use serde::Deserialize;
use toml::{Spanned, Value};

use crate::Between;

pub type Table<T> = BTreeMap<Spanned<String>, T>;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tables {
    pub version: Option<i64>,
    pub grid: Option<GridTable>,
    pub state: Table<Value>,
    pub parameters: Table<Value>,
    pub definitions: Table<Value>,
    pub networks: Table<NetworkTable>,
    pub flow: Table<Value>,
    pub invariants: Table<Value>,
    pub events: Vec<Spanned<EventTable>>,
    pub inputs: Table<Between>,
    pub observe: Table<Value>,
    pub noise: Table<Value>,
    pub derived: Table<Value>,
    pub mechanics: Option<Spanned<MechanicsTable>>,
    pub solver: Option<Spanned<SolverTable>>,
    pub controls: Table<Vec<f64>>,
    pub reward: Option<Spanned<RewardTable>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RewardTable {
    pub rate: Option<Spanned<Value>>,
    pub r#final: Option<Spanned<Value>>,
    #[serde(default)]
    pub switch_cost: f64,
    pub until: Option<f64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EventTable {
    pub name: Option<String>,
    pub when: Option<Spanned<String>>,
    pub direction: Option<Direction>,
    pub rate: Option<Spanned<Value>>,
    pub threshold: Option<Spanned<Value>>,
    #[serde(default)]
    pub marks: Table<Value>,
    pub reward: Option<Spanned<Value>>,
    #[serde(default)]
    pub set: Table<Value>,
    pub stop: Option<Value>,
    #[serde(default)]
    pub keep: Vec<String>,
    #[serde(default)]
    pub within: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GridTable {
    pub points: usize,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NetworkTable {
    pub inputs: usize,
    pub hidden: Vec<usize>,
    pub outputs: usize,
    #[serde(default)]
    pub seed: u64,
    pub points: Option<usize>,
    #[serde(default)]
    pub kernels: Vec<usize>,
    #[serde(default)]
    pub sum: bool,
    pub learn: Option<bool>,
    #[serde(default)]
    pub weights: Vec<f64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ParameterTable {
    pub start: f64,
    #[serde(default)]
    pub learn: bool,
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub per: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StateTable {
    pub start: Value,
    pub learn: Option<bool>,
    pub min: Option<f64>,
    pub max: Option<f64>,
    #[serde(default)]
    pub mean: f64,
    pub scale: Option<f64>,
    pub wrap: Option<[f64; 2]>,
    #[serde(default)]
    pub position: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct InvariantTable {
    pub formula: Value,
    pub keep: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoiseTable {
    pub sd: Value,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MechanicsTable {
    pub velocities: Table<String>,
    pub energy: String,
    #[serde(default)]
    pub constraints: Vec<String>,
    pub friction: Option<Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SolverTable {
    pub method: Option<Method>,
    pub step: Option<f64>,
    pub substeps: Option<usize>,
    pub rtol: Option<f64>,
    pub atol: Option<f64>,
    pub first_step: Option<f64>,
    pub projection: Option<Projection>,
}
