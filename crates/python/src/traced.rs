//! The system that Python has traced, from its description.

use saltus_graph::{Axis, Binary, Function, Graph, Shape, Unary, Var};
use saltus_solve::{Direction, Event, System};
use serde::Deserialize;

/// Each index is that of an earlier node.
#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Node {
    Time,
    State,
    Weight(usize),
    /// As text, since JSON has no infinity.
    Number(String),
    Unary(Unary, usize),
    Binary(Binary, usize, usize),
    Select(usize, usize, usize),
    Product(usize, usize),
    Sum(usize),
    Repeat(usize, usize),
    Slice(Axis, usize, usize, usize),
    Concat(Axis, Vec<usize>),
}

#[derive(Deserialize)]
struct TracedEvent {
    guard: usize,
    update: Option<usize>,
    direction: Direction,
    stop_after: Option<usize>,
}

#[derive(Deserialize)]
pub struct Traced {
    pub width: usize,
    weights: Vec<[usize; 2]>,
    nodes: Vec<Node>,
    flow: usize,
    invariants: Option<usize>,
    events: Vec<TracedEvent>,
}

impl Traced {
    pub fn system(&self) -> System {
        let graph = Graph::new();
        let weights = self.weights.iter().map(|&[rows, cols]| Shape::new(rows, cols));
        let inputs =
            graph.inputs(&[Shape::SCALAR, Shape::row(self.width)].into_iter().chain(weights).collect::<Vec<_>>());
        let mut values: Vec<Var<'_>> = Vec::new();
        for node in &self.nodes {
            values.push(match *node {
                Node::Time => inputs[0],
                Node::State => inputs[1],
                Node::Weight(index) => inputs[2 + index],
                Node::Number(ref text) => graph.number(text.parse().unwrap_or(f64::NAN)),
                Node::Unary(op, x) => values[x].unary(op),
                Node::Binary(op, a, b) => values[a].binary(op, values[b]),
                Node::Select(condition, a, b) => values[condition].select(values[a], values[b]),
                Node::Product(a, b) => values[a].dot(values[b]),
                Node::Sum(x) => values[x].sum(Axis::Cols),
                Node::Repeat(x, count) => values[x].broadcast(Shape::row(count)),
                Node::Slice(axis, x, start, length) => values[x].slice(axis, start, length),
                Node::Concat(axis, ref parts) => {
                    Var::concat(axis, &parts.iter().map(|&part| values[part]).collect::<Vec<_>>())
                }
            });
        }
        let function = |output: usize| Function::new(&inputs, &[values[output]]);
        let event = |event: &TracedEvent| Event {
            name: String::new(),
            guard: function(event.guard),
            direction: event.direction,
            update: event.update.map(function),
            stop_after: event.stop_after,
            chance: Default::default(),
        };
        System {
            flow: function(self.flow),
            invariants: self.invariants.map(|output| Function::new(&inputs[1..], &[values[output]])),
            positions: vec![false; self.width],
            events: self.events.iter().map(event).collect(),
            kicks: Vec::new(),
        }
    }
}
