//! What the names in a model file's formulas stand for.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};

use saltus_graph::formula::{self, Scope};
use saltus_graph::{Axis, Function, Graph, Shape, Var};
use saltus_learn::Network;
use saltus_solve::Draw;

use super::entries::{File, Formula, fault};

const DRAWS: [(&str, Draw); 2] = [("uniform", Draw::Uniform), ("normal", Draw::Normal)];

pub struct Names<'f, 'g> {
    pub graph: &'g Graph,
    pub time: Var<'g>,
    /// The states, and then the value and the rate of each input.
    pub state: Var<'g>,
    /// The parameters, and then the networks' weights.
    pub weights: Vec<Var<'g>>,
    prefix: &'f str,
    pub values: BTreeMap<&'f str, Var<'g>>,
    networks: BTreeMap<&'f str, (&'f Network, Vec<Var<'g>>)>,
    /// An input for each random number that has been asked for.
    pub draws: RefCell<Vec<(Draw, Var<'g>)>>,
}

impl<'f, 'g> Names<'f, 'g> {
    /// Everything but the definitions.
    pub fn declare(file: &'f File, graph: &'g Graph) -> Result<Self, String> {
        check_names(file)?;
        let (time, state) =
            (graph.input(Shape::SCALAR), graph.input(Shape::row(file.state.len() + 2 * file.inputs.len())));
        let mut weights = graph.inputs(&vec![Shape::SCALAR; file.parameters.len()]);
        let states = file.state.iter().map(|state| state.name.as_str()).zip(state.columns());
        let parameters = file.parameters.iter().map(|parameter| parameter.name.as_str()).zip(weights.clone());
        let mut networks = BTreeMap::new();
        for network in &file.networks {
            let own = graph.inputs(&network.layers.weight_shapes());
            weights.extend(&own);
            networks.insert(network.name.as_str(), (&network.layers, own));
        }
        let inputs =
            file.inputs.iter().enumerate().map(|(k, input)| (input.name.as_str(), state.col(file.state.len() + 2 * k)));
        let values = states.chain(inputs).chain(parameters).chain([("t", time)]).collect();
        Ok(Names { graph, time, state, weights, prefix: &file.prefix, values, networks, draws: RefCell::default() })
    }

    pub fn parse(&self, formula: &Formula) -> Result<Var<'g>, String> {
        formula::parse(&formula.text, self.graph, self).map_err(|error| formula.fault(error))
    }

    /// Parses a formula that may not be random.
    pub fn parse_fixed(&self, formula: &Formula) -> Result<Var<'g>, String> {
        self.fixed(formula, self.parse(formula)?)
    }

    /// From the time, the state and the weights to a row of the values.
    pub fn function(&self, values: &[Var<'g>]) -> Function {
        Function::new(&[&[self.time, self.state], &self.weights[..]].concat(), &[Var::concat(Axis::Cols, values)])
    }

    /// The formula's value, unless it is random.
    pub fn fixed(&self, formula: &Formula, value: Var<'g>) -> Result<Var<'g>, String> {
        let (used, draws) = (Var::ancestors(&[value]), self.draws.borrow());
        if draws.iter().any(|(_, draw)| used.contains(draw)) {
            return Err(formula.fault(
                "only start values and an event's `set` can be random; to keep a draw, make it a state with no flow",
            ));
        }
        Ok(value)
    }
}

fn check_names(file: &File) -> Result<(), String> {
    let formulas = file.state.iter().chain(&file.definitions).map(|formula| (&formula.name, formula.line));
    let parameters = file.parameters.iter().map(|parameter| (&parameter.name, parameter.line));
    let parameters = parameters.chain(file.inputs.iter().map(|input| (&input.name, input.line)));
    let mut seen = HashMap::new();
    for (name, line) in
        formulas.chain(parameters).chain(file.networks.iter().map(|network| (&network.name, network.line)))
    {
        let is_function = file.networks.iter().any(|network| &network.name == name);
        let problem = if !formula::is_name(name) {
            "is not a name; use letters, digits and `_`, and begin with a letter".to_owned()
        } else if ["t", "pi", "run"].contains(&name.as_str())
            || is_function && (formula::is_built_in(name) || DRAWS.iter().any(|(draw, _)| draw == name))
        {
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
            let fits = args.len() == network.inputs();
            return Some(if fits {
                Ok(network.apply(Var::concat(Axis::Cols, args), weights))
            } else {
                wrong_count(network.inputs())
            });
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
        self.networks.keys().copied().chain(DRAWS.map(|(name, _)| name)).map(String::from).collect()
    }
}
