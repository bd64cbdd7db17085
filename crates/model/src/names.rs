//! What the names in a model file's formulas stand for.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};

use saltus_graph::formula::{self, Scope};
use saltus_graph::{Axis, Function, Graph, Shape, Var, jacobian, substitute};
use saltus_solve::Draw;

use crate::description::{Description, Formula, NamedNetwork, fault};
use crate::unknown::UNKNOWN;

const DRAWS: [(&str, Draw); 2] = [("uniform", Draw::Uniform), ("normal", Draw::Normal)];

const SLOPE: &str = "slope";

pub struct Names<'f, 'g> {
    pub graph: &'g Graph,
    pub time: Var<'g>,
    /// The standardised states, and then the value and the rate of each input.
    pub state: Var<'g>,
    /// The same in their own units.
    pub measured: Var<'g>,
    mean: &'f [f64],
    pub scale: &'f [f64],
    /// Where a formula standardises a state, it gets the solver's own, and no rounding.
    shortcuts: Vec<(Var<'g>, Var<'g>)>,
    /// The parameters, and then the networks' weights.
    pub weights: Vec<Var<'g>>,
    prefix: &'f str,
    pub values: BTreeMap<&'f str, Var<'g>>,
    networks: BTreeMap<&'f str, (&'f NamedNetwork, Vec<Var<'g>>)>,
    /// An input for each random number that has been asked for.
    pub draws: RefCell<Vec<(Draw, Var<'g>)>>,
    /// Until the flow has been lowered.
    pub may_be_unknown: bool,
}

impl<'f, 'g> Names<'f, 'g> {
    /// Everything but the definitions.
    pub fn declare(file: &'f Description, graph: &'g Graph, mean: &'f [f64], scale: &'f [f64]) -> Result<Self, String> {
        check_names(file)?;
        let (time, state) = (graph.input(Shape::SCALAR), graph.input(Shape::row(mean.len())));
        let measured = state * graph.row(scale) + graph.row(mean);
        let mut weights = graph.inputs(&vec![Shape::SCALAR; file.parameters.len()]);
        let states = file.state.iter().map(|state| state.start.name.as_str()).zip(measured.columns());
        let parameters = file.parameters.iter().map(|parameter| parameter.name.as_str()).zip(weights.clone());
        let mut networks = BTreeMap::new();
        for network in &file.networks {
            let (shapes, mut written) = (network.layers.weight_shapes(), &network.weights[..]);
            let constant =
                |&shape: &Shape| graph.constant(shape, written.split_off(..shape.size()).expect("all are written"));
            let own = if network.learn { graph.inputs(&shapes) } else { shapes.iter().map(constant).collect() };
            weights.extend(own.iter().filter(|_| network.learn));
            networks.insert(network.name.as_str(), (network, own));
        }
        let inputs = file.inputs.iter().map(|input| input.name.as_str());
        let inputs = inputs.zip(measured.columns().into_iter().skip(file.state.len()).step_by(2));
        let values = [("t", time)].into_iter().chain(states).chain(inputs).chain(parameters).collect();
        let shortcut = |k: usize| ((measured.col(k) - mean[k]) / scale[k], state.col(k));
        let shortcuts = (0..mean.len()).filter(|_| measured != state).map(shortcut).collect();
        let (prefix, draws) = (&file.prefix, RefCell::default());
        Ok(Names {
            graph,
            time,
            state,
            measured,
            mean,
            scale,
            shortcuts,
            weights,
            prefix,
            values,
            networks,
            draws,
            may_be_unknown: true,
        })
    }

    pub fn standardised(&self, state: usize, value: Var<'g>) -> Var<'g> {
        (value - self.mean[state]) / self.scale[state]
    }

    pub fn lower(&self, formula: &Formula) -> Result<Var<'g>, String> {
        formula.value.lower(self.graph, self).map_err(|error| formula.fault(error))
    }

    /// Lowers a formula that may not be random.
    pub fn fixed(&self, formula: &Formula) -> Result<Var<'g>, String> {
        self.without_draws(formula, self.lower(formula)?)
    }

    pub fn is_random(&self, value: Var<'g>) -> bool {
        let draws = self.draws.borrow();
        !draws.is_empty() && Var::ancestors(&[value]).iter().any(|node| draws.iter().any(|(_, draw)| draw == node))
    }

    fn apply(&self, network: &NamedNetwork, weights: &[Var<'g>], args: &[Var<'g>]) -> Var<'g> {
        let args = if self.shortcuts.is_empty() { args.to_vec() } else { substitute(args, &self.shortcuts) };
        if network.points == 1 {
            return network.layers.apply(Var::concat(Axis::Cols, &args), weights);
        }
        let fields: Vec<Var<'g>> =
            args.chunks(network.points).map(|field| Var::concat(Axis::Cols, field).t()).collect();
        let outputs = network.layers.apply(Var::concat(Axis::Cols, &fields), weights);
        match network.is_summed {
            true => outputs.sum(Axis::Rows),
            false => Var::concat(Axis::Cols, &outputs.columns().into_iter().map(Var::t).collect::<Vec<_>>()),
        }
    }

    /// The derivative of a value in a state. One reverse sweep serves all the states.
    fn slope(&self, args: &[Var<'g>]) -> Result<Var<'g>, String> {
        let state = (0..self.mean.len()).find(|&k| args.len() == 2 && self.measured.col(k) == args[1]);
        let state = state.ok_or(format!("`{SLOPE}` takes a formula and a state, as in `{SLOPE}(energy, x)`"))?;
        Ok(self.scale[state].recip() * jacobian(args[0], self.state).col(state))
    }

    /// From the time, the state and the weights to a row of the values.
    pub fn function(&self, values: &[Var<'g>]) -> Function {
        Function::new(&[&[self.time, self.state], &self.weights[..]].concat(), &[Var::concat(Axis::Cols, values)])
    }

    /// The formula's value, unless it is random.
    pub fn without_draws(&self, formula: &Formula, value: Var<'g>) -> Result<Var<'g>, String> {
        if self.is_random(value) {
            return Err(formula.fault(
                "only start values and an event's `set` can be random; to keep a draw, make it a state with no flow",
            ));
        }
        Ok(value)
    }
}

fn check_names(file: &Description) -> Result<(), String> {
    let formulas = file.state.iter().map(|state| &state.start).chain(&file.definitions).chain(&file.derived);
    let formulas = formulas.map(|formula| (&formula.name, formula.line));
    let parameters = file.parameters.iter().map(|parameter| (&parameter.name, parameter.line));
    let parameters = parameters.chain(file.inputs.iter().map(|input| (&input.name, input.line)));
    let mut seen = HashMap::new();
    for (name, line) in
        formulas.chain(parameters).chain(file.networks.iter().map(|network| (&network.name, network.line)))
    {
        let is_function = file.networks.iter().any(|network| &network.name == name);
        let problem = if !formula::is_name(name) {
            "is not a name; use letters, digits and `_`, and begin with a letter".to_owned()
        } else if is_function && (formula::is_built_in(name) || DRAWS.iter().any(|(draw, _)| draw == name)) {
            "already has a meaning; choose another name".to_owned()
        } else if let Some(other) = seen.insert(name, line) {
            format!("is also declared on line {other}; rename one")
        } else {
            continue;
        };
        return Err(fault(line, format!("`{name}` {problem}")));
    }
    Ok(())
}

impl<'g> Scope<'g> for Names<'_, 'g> {
    fn value(&self, name: &str) -> Option<Var<'g>> {
        self.values.get(name).copied()
    }

    fn value_names(&self) -> Vec<String> {
        self.values.keys().filter(|name| !name.starts_with(self.prefix)).map(|&name| name.to_owned()).collect()
    }

    fn call(&self, name: &str, args: &[Var<'g>]) -> Option<Result<Var<'g>, String>> {
        let wrong_count = |wanted: usize| Err(format!("`{name}` takes {wanted}, not {} arguments", args.len()));
        if let Some((network, weights)) = self.networks.get(name) {
            let wanted = network.layers.inputs() * network.points;
            return Some(if args.len() == wanted {
                Ok(self.apply(network, weights, args))
            } else {
                wrong_count(wanted)
            });
        }
        if name == UNKNOWN {
            let fault = format!(
                "`{UNKNOWN}` belongs under [flow] or [definitions], with what it may depend on: `{UNKNOWN}(x, v)`"
            );
            return Some(if self.may_be_unknown && !args.is_empty() {
                Ok(self.graph.number(f64::NAN))
            } else {
                Err(fault)
            });
        }
        if name == SLOPE {
            return Some(self.slope(args));
        }
        let &(_, draw) = DRAWS.iter().find(|(known, _)| *known == name)?;
        let &[a, b] = args else { return Some(wrong_count(2)) };
        let number = self.graph.input(Shape::SCALAR);
        self.draws.borrow_mut().push((draw, number));
        Some(Ok(match draw {
            Draw::Uniform => a + (b - a) * number,
            _ => a + b * number,
        }))
    }

    fn function_names(&self) -> Vec<String> {
        self.networks
            .keys()
            .copied()
            .chain(DRAWS.map(|(name, _)| name))
            .chain([SLOPE, UNKNOWN])
            .map(String::from)
            .collect()
    }
}
