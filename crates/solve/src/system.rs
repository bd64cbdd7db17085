//! A differential equation with the quantities it conserves.

use saltus_graph::{Function, Graph, Shape, Var, discrete_jacobian, substitute};

use crate::{Chance, Projection};

#[derive(Clone, Debug)]
pub struct System {
    /// From the time, the state and the weights to the state's rate.
    pub flow: Function,
    /// From the state and the weights to a row of invariants.
    pub invariants: Option<Function>,
    /// Which states leapfrog treats as positions.
    pub positions: Vec<bool>,
    pub events: Vec<Event>,
    /// Updates that a request applies at times of its own choosing.
    pub kicks: Vec<Function>,
}

/// The way in which a guard must cross zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Rising,
    Falling,
    #[default]
    Both,
}

/// Its functions take the time, the state and the weights.
#[derive(Clone, Debug)]
pub struct Event {
    pub name: String,
    pub guard: Function,
    pub direction: Direction,
    /// Gives the state after the event.
    pub update: Option<Function>,
    /// The trajectory ends once the event has fired this many times.
    pub stop_after: Option<usize>,
    pub chance: Chance,
}

impl Event {
    pub(crate) fn fires_from(&self, side: f64) -> bool {
        self.direction != if side > 0.0 { Direction::Rising } else { Direction::Falling }
    }
}

impl System {
    pub fn state_shape(&self) -> Shape {
        self.flow.output_shapes()[0]
    }

    pub fn weight_shapes(&self) -> Vec<Shape> {
        self.flow.input_shapes().split_off(2)
    }

    pub fn invariant_count(&self) -> usize {
        self.invariants.as_ref().map_or(0, |invariants| invariants.output_shapes()[0].cols)
    }

    /// The smooth part of the system with time running backwards: its time is the negative of this one's.
    pub fn reversed(&self) -> System {
        let flow = Function::build(&self.flow.input_shapes(), |graph, inputs| {
            vec![-self.flow.call(graph, &[&[-inputs[0]], &inputs[1..]].concat())[0]]
        });
        System { flow, events: Vec::new(), ..self.clone() }
    }

    /// A function of inputs with the given shapes and then the weights.
    pub fn function(
        &self,
        shapes: &[Shape],
        projection: Projection,
        body: impl for<'g> FnOnce(&Bound<'_, 'g>, &[Var<'g>]) -> Vec<Var<'g>>,
    ) -> Function {
        Function::build(&[shapes, &self.weight_shapes()].concat(), |graph, inputs| {
            let (own, weights) = inputs.split_at(shapes.len());
            let projection = if self.invariants.is_some() { projection } else { Projection::None };
            body(&Bound { system: self, graph, weights, projection }, own)
        })
    }
}

/// A system within a graph that holds its weights.
pub struct Bound<'s, 'g> {
    pub system: &'s System,
    pub graph: &'g Graph,
    pub weights: &'s [Var<'g>],
    pub projection: Projection,
}

impl<'g> Bound<'_, 'g> {
    /// The rate of the state. Under continuous projection it is tangent to the invariants' level set (FINDE, Eq. 6).
    pub fn flow(&self, time: Var<'g>, state: Var<'g>) -> Var<'g> {
        self.projected(state, self.call(&self.system.flow, time, state))
    }

    /// Calls a function of the time, the state and the weights.
    pub fn call(&self, function: &Function, time: Var<'g>, state: Var<'g>) -> Var<'g> {
        function.call(self.graph, &[&[time, state], self.weights].concat())[0]
    }

    pub(crate) fn projected(&self, state: Var<'g>, base: Var<'g>) -> Var<'g> {
        if self.projection != Projection::Continuous {
            return base;
        }
        base - normal_part(self.jacobian(state), base, self.graph.number(0.0))
    }

    pub fn invariants(&self, state: Var<'g>) -> Var<'g> {
        let invariants = self.system.invariants.as_ref().expect("the system has invariants");
        invariants.call(self.graph, &[&[state], self.weights].concat())[0]
    }

    pub fn jacobian(&self, state: Var<'g>) -> Var<'g> {
        crate::hybrid::slopes(|state| self.invariants(state), state)
    }

    pub fn discrete_jacobian(&self, from: Var<'g>, to: Var<'g>) -> Var<'g> {
        let free = self.graph.input(from.shape());
        substitute(&[discrete_jacobian(self.invariants(free), free, to)], &[(free, from)])[0]
    }

    /// The increment without its part along the discrete gradients between `from` and `to` (FINDE, Eq. 11). It also
    /// takes back `excess`, by which the invariants at `from` are too large.
    pub fn project_step(&self, from: Var<'g>, to: Var<'g>, increment: Var<'g>, excess: Var<'g>) -> Var<'g> {
        increment - normal_part(self.discrete_jacobian(from, to), increment, excess)
    }
}

/// The combination `n` of the rows of `m` for which `(vector − n) mᵀ = −excess`.
fn normal_part<'g>(m: Var<'g>, vector: Var<'g>, excess: Var<'g>) -> Var<'g> {
    m.gram_solve(vector.dot(m.t()) + excess).dot(m)
}
