//! What a model file says of its measurements' noise, as graphs.

use saltus_graph::formula::is_built_in;
use saltus_graph::{Function, Shape};

use crate::description::{Description, Formula, NoiseKind};
use crate::names::Names;

#[derive(Clone, Debug)]
pub struct StatedNoise {
    /// The observed column, and the line.
    pub name: String,
    pub line: usize,
    pub kind: NoiseKind,
    /// If that is a formula: from the time, the state, a row of some columns and the weights, to the deviation.
    pub deviation: Option<Function>,
}

/// The noise of each column that has an entry, and the columns of the data that their formulas use.
pub fn lower<'f>(file: &'f Description, names: &mut Names<'f, '_>) -> Result<(Vec<StatedNoise>, Vec<String>), String> {
    let is_new = |name: &&str| {
        !names.values.contains_key(name) && !is_built_in(name) && file.networks.iter().all(|own| own.name != *name)
    };
    let formulas = file.noise.iter().filter(|(_, kind)| *kind == NoiseKind::Formula);
    let mut columns: Vec<&str> = formulas.flat_map(|(formula, _)| formula.value.names()).filter(is_new).collect();
    columns.sort_unstable();
    columns.dedup();
    let row = names.graph.input(Shape::row(columns.len().max(1)));
    names.values.extend(columns.iter().copied().zip(row.columns()));
    let inputs = [&[names.time, names.state, row], &names.weights[..]].concat();
    let stated = |(formula, kind): &(Formula, NoiseKind)| {
        let deviation = (*kind == NoiseKind::Formula).then(|| names.fixed(formula)).transpose()?;
        let deviation = deviation.map(|value| Function::new(&inputs, &[value]));
        Ok(StatedNoise { name: formula.name.clone(), line: formula.line, kind: *kind, deviation })
    };
    let stated = file.noise.iter().map(stated).collect::<Result<_, String>>()?;
    Ok((stated, columns.into_iter().map(String::from).collect()))
}
