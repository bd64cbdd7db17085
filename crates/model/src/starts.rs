//! Definitions and start values, which may refer to each other in any order.

use std::collections::HashMap;

use crate::Random;
use saltus_engine::{Batch, Program};
use saltus_graph::{Axis, Function, Shape, Var, forward, substitute};
use saltus_solve::Draw;

use crate::description::{Description, Formula};
use crate::names::Names;
use crate::shelf::Shelf;

/// What a fit makes of a start value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Start {
    /// It is said to be known, or is a formula.
    Kept,
    /// A number, which is kept unless the data refutes it.
    Written(f64),
    /// It is random or said to be learned, and is estimated in each run.
    Free,
}

#[derive(Clone, Debug)]
pub struct Starts {
    /// From the time, whether each state is given, the given values and the inputs' first, the draws and the weights,
    /// to the state in its own units.
    function: Function,
    pub kinds: Vec<Start>,
    draws: Vec<Draw>,
    /// Each state's name and line.
    places: Vec<(String, usize)>,
    /// By the numbers of runs and of derivatives.
    compiled: Shelf<([usize; 2], Batch<f64>)>,
}

impl Starts {
    /// Also adds the definitions to `names`.
    pub fn define<'f>(file: &'f Description, names: &mut Names<'f, '_>) -> Result<Self, String> {
        let formulas: Vec<&Formula> = file.state.iter().map(|state| &state.start).chain(&file.definitions).collect();
        let (states, measured) = (file.state.len(), names.measured.columns());
        let [is_given, given] = [states, states + file.inputs.len()].map(|size| names.graph.input(Shape::row(size)));
        let mut known: Vec<_> =
            measured[states..].iter().copied().step_by(2).zip(given.columns().split_off(states)).collect();
        let (mut starts, mut kinds) = (measured[..states].to_vec(), vec![Start::Kept; states]);
        for index in dependency_order(&formulas)? {
            let formula = formulas[index];
            if index >= states {
                let values = formula.value.lower_row(names.graph, names).map_err(|error| formula.fault(error))?;
                names.values.insert(&formula.name, values);
                continue;
            }
            let value = names.lower(formula)?;
            kinds[index] = match file.state[index].learn {
                Some(true) => Start::Free,
                None if names.is_random(value) => Start::Free,
                None if index < file.shown().len() => value.as_number().map_or(Start::Kept, Start::Written),
                _ => Start::Kept,
            };
            // In a start value, a state's name stands for that state's start.
            let value = if value.as_number().is_some() { value } else { substitute(&[value], &known)[0] };
            if Var::ancestors(&[value]).contains(&names.state) {
                return Err(formula.fault("a start value cannot use `slope`, or a network of standardised states"));
            }
            starts[index] = is_given.col(index).select(given.col(index), value);
            known.push((measured[index], starts[index]));
        }
        let (draws, numbers): (Vec<Draw>, Vec<Var<'_>>) = names.draws.borrow().iter().copied().unzip();
        let inputs = [vec![names.time, is_given, given], numbers, names.weights.clone()].concat();
        let places = file.state.iter().map(|state| (state.start.name.clone(), state.start.line)).collect();
        Ok(Starts {
            function: Function::new(&inputs, &[Var::concat(Axis::Cols, &starts)]),
            kinds,
            draws,
            places,
            compiled: Shelf::default(),
        })
    }

    /// All the start values, as a row. `given` has one for each state and then each input. Any draws are zero.
    pub fn completed<'g>(&self, time: Var<'g>, [is_given, given]: [Var<'g>; 2], weights: &[Var<'g>]) -> Var<'g> {
        let draws = vec![time.graph().number(0.0); self.draws.len()];
        self.function.call(time.graph(), &[&[time, is_given, given], &draws[..], weights].concat())[0]
    }

    pub fn is_random(&self) -> bool {
        !self.draws.is_empty()
    }

    /// The starts followed by their derivatives in each of the first `parameters` weights.
    fn with_derivatives(&self, parameters: usize) -> Function {
        Function::build(&self.function.input_shapes(), |graph, inputs| {
            let start = self.function.call(graph, inputs);
            let slopes = inputs[3 + self.draws.len()..][..parameters]
                .iter()
                .flat_map(|&p| forward(&start, &[(p, graph.number(1.0))]));
            start.iter().copied().chain(slopes).collect()
        })
    }

    /// A row for each run and then one for each of its derivatives, from its time and those values that are given for its
    /// states and its inputs. The first runs are the same however many there are.
    pub fn draw(
        &self,
        known: impl ExactSizeIterator<Item = (f64, impl AsRef<[Option<f64>]>)>,
        (weights, parameters): (&[f64], usize),
        random: &mut Random,
    ) -> Result<Vec<f64>, String> {
        let (runs, states, mut inputs) = (known.len(), self.places.len(), Vec::new());
        for (time, given) in known {
            let given = given.as_ref();
            inputs.push(time);
            inputs.extend(given[..states].iter().map(|value| f64::from(value.is_some())));
            inputs.extend(given.iter().map(|value| value.unwrap_or(0.0)));
            inputs.extend(self.draws.iter().map(|draw| draw.sample(random)));
        }
        let compile = || Batch::new(&Program::new(self.with_derivatives(parameters), 3 + self.draws.len()), runs);
        let mut batch = self.compiled.take(|known| known.0 == [runs, parameters]).map_or_else(compile, |known| known.1);
        let size = states * (1 + parameters);
        let mut starts = vec![0.0; runs * size];
        batch.share(weights);
        batch.run(&inputs, &mut starts, &mut []);
        self.compiled.put(([runs, parameters], batch));
        let Some(at) = (0..starts.len()).find(|at| at % size < states && !starts[*at].is_finite()) else {
            return Ok(starts);
        };
        let ((name, line), run) = (&self.places[at % size], at / size);
        Err(format!("the start value of `{name}` (line {line}) is {} in run {run}; check its formula", starts[at]))
    }
}

/// The formulas' indices, each after those of the formulas that it names.
fn dependency_order(formulas: &[&Formula]) -> Result<Vec<usize>, String> {
    let index_of: HashMap<&str, usize> =
        formulas.iter().enumerate().map(|(index, f)| (f.name.as_str(), index)).collect();
    let needs_of =
        |formula: &&Formula| formula.value.names().iter().filter_map(|name| index_of.get(name).copied()).collect();
    let mut needs: Vec<Vec<usize>> = formulas.iter().map(needs_of).collect();
    let (mut order, mut is_placed) = (Vec::new(), vec![false; formulas.len()]);
    for first in 0..formulas.len() {
        let mut path = vec![first];
        while let Some(&index) = path.last().filter(|&&index| !is_placed[index]) {
            match needs[index].pop() {
                Some(need) if is_placed[need] => {}
                Some(need) if path.contains(&need) => {
                    let circle = path.iter().skip_while(|&&step| step != need).chain([&need]);
                    let circle: Vec<&str> = circle.map(|&step| formulas[step].name.as_str()).collect();
                    return Err(formulas[need]
                        .fault(format!("a circular definition: {}; give one of them a value", circle.join(" → "))));
                }
                Some(need) => path.push(need),
                None => {
                    is_placed[index] = true;
                    order.extend(path.pop());
                }
            }
        }
    }
    Ok(order)
}
