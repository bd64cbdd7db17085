//! A model's rates, as one row.

use saltus_graph::{Axis, Binary, Op, Var};

use crate::description::{Between, Description, Formula};
use crate::names::Names;

/// The rate of each state in its own unit, and then those of the inputs' values and rates.
pub fn rates<'g>(file: &Description, names: &Names<'_, 'g>) -> Result<Vec<Var<'g>>, String> {
    let zero = names.graph.number(0.0);
    let mut rates = vec![zero; file.state.len()];
    for formula in &file.flow {
        if file.controls.iter().any(|control| control.name == formula.name) {
            return Err(
                formula.fault(format!("the control `{}` is switched, and has no flow; remove this", formula.name))
            );
        }
        rates[file.state_of(formula)?] = names.fixed(formula)?;
    }
    if let Some(mechanics) = &file.mechanics {
        let state = |name: &String| file.state_of(&Formula { name: name.clone(), ..mechanics.energy.clone() });
        let (mut motion, mut velocities) = (Vec::new(), Vec::new());
        for (position, velocity) in &mechanics.velocities {
            motion.push((names.measured.col(state(position)?), rates[state(position)?]));
            velocities.push(state(velocity)?);
        }
        let constraints: Result<Vec<_>, _> = mechanics.constraints.iter().map(|own| names.fixed(own)).collect();
        let found = crate::accelerations(
            &motion,
            &velocities.iter().map(|&state| names.measured.col(state)).collect::<Vec<_>>(),
            names.fixed(&mechanics.energy)?,
            &constraints?,
            names.fixed(&mechanics.friction)?,
        );
        velocities.into_iter().zip(found).for_each(|(state, rate)| rates[state] = rate + rates[state]);
    }
    // A chance cannot be negative. As a product, this kink is left to step control, and costs no guard.
    for countdown in file.events.iter().filter_map(|event| event.chance.random_countdown()) {
        rates[countdown] = rates[countdown] * rates[countdown].less(zero);
    }
    for (input, rate) in file.inputs.iter().zip((file.state.len() + 1..).step_by(2)) {
        rates.extend([if input.between == Between::Hold { zero } else { names.measured.col(rate) }, zero]);
    }
    Ok(rates)
}

/// The standardised rates. Multiples of a network's outputs are kept together, so that they stay one row.
pub fn row<'g>(rates: &[Var<'g>], names: &Names<'_, 'g>) -> Var<'g> {
    let (graph, zero) = (names.graph, names.graph.number(0.0));
    let (mut formulas, mut outputs, mut factors) = (Vec::new(), Vec::new(), Vec::new());
    for (&rate, scale) in rates.iter().zip(names.scale) {
        let (formula, last) =
            if rate.op() == Op::Binary(Binary::Add) { (rate.arg(0), rate.arg(1)) } else { (zero, rate) };
        let (factor, output) = as_multiple(last);
        let is_output = matches!(output.op(), Op::Slice(..)) && ![names.state, names.measured].contains(&output.arg(0));
        formulas.push(if is_output { formula } else { rate });
        outputs.push(if is_output { output } else { zero });
        factors.push(if is_output { factor / scale } else { 0.0 });
    }
    let shrink: Vec<f64> = names.scale.iter().map(|scale| scale.recip()).collect();
    let part = |values: &[Var<'g>], factors: &[f64]| match values.iter().all(|&value| value == zero) {
        true => graph.zeros(names.state.shape()),
        false => Var::concat(Axis::Cols, values) * graph.row(factors),
    };
    part(&formulas, &shrink) + part(&outputs, &factors)
}

fn as_multiple(mut value: Var<'_>) -> (f64, Var<'_>) {
    let mut factor = 1.0;
    while value.op() == Op::Binary(Binary::Mul)
        && let Some(number) = value.arg(0).as_number()
    {
        (factor, value) = (factor * number, value.arg(1));
    }
    (factor, value)
}

/// For leapfrog. Unless the file names them, a position is a state whose rate depends on one other state alone, which
/// is then not a position.
pub fn positions(file: &Description, rates: &[Var<'_>], state: Var<'_>) -> Vec<bool> {
    if file.state.iter().any(|state| state.is_position) {
        return (0..rates.len()).map(|k| file.state.get(k).is_some_and(|state| state.is_position)).collect();
    }
    let mut roles = vec![None; rates.len()];
    for (index, &rate) in rates.iter().enumerate() {
        let column = |node: Var<'_>| match node.op() {
            Op::Slice(_, column) if node.arg(0) == state => Some(column),
            _ => None,
        };
        if let [velocity] = Var::ancestors(&[rate]).into_iter().filter_map(column).collect::<Vec<_>>()[..]
            && velocity != index
            && roles[index].is_none()
            && roles[velocity] != Some(true)
        {
            (roles[index], roles[velocity]) = (Some(true), Some(false));
        }
    }
    roles.into_iter().map(Option::unwrap_or_default).collect()
}
