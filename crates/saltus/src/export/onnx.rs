//! A model's flow, invariants, guards and updates as ONNX, in doubles and in the data's units.

use prost::Message;
use saltus_graph::{Axis, Binary, Function, Node, Op, Shape, Unary, Var};

use super::messages::{
    self, Attribute, DOUBLE, Dimension, Dimensions, Entry, INT64, INTEGER, INTEGERS, OperatorSet, Tensor, TensorType,
    Type, Value,
};
use crate::{Model, Result, require};

/// Gram-Schmidt, as the reference interpreter has it.
fn gram_solve<'g>(matrix: Var<'g>, right_side: Var<'g>) -> Var<'g> {
    let (dot, zero) = (|a: Var<'g>, b: Var<'g>| (a * b).sum(Axis::Cols), matrix.graph().number(0.0));
    let (mut basis, mut x) = (Vec::<(Var<'g>, Vec<Var<'g>>, Var<'g>)>::new(), right_side.columns());
    for i in 0..x.len() {
        let row = matrix.slice(Axis::Rows, i, 1);
        let (mut rest, mut overlaps) = (row, Vec::new());
        for (j, (direction, ..)) in basis.iter().enumerate() {
            overlaps.push(dot(*direction, rest));
            (rest, x[i]) = (rest - overlaps[j] * *direction, x[i] - overlaps[j] * x[j]);
        }
        let inverse = (dot(row, row) * f64::EPSILON).less(dot(rest, rest)).select(1.0 / dot(rest, rest).sqrt(), zero);
        x[i] = x[i] * inverse;
        basis.push((rest * inverse, overlaps, inverse));
    }
    for i in (0..x.len()).rev() {
        x[i] = (i + 1..x.len()).fold(x[i], |sum, j| sum - basis[j].1[i] * x[j]) * basis[i].2;
    }
    Var::concat(Axis::Cols, &x)
}

/// The function in those operations that ONNX has, and that its runtime has in doubles.
fn elementary(function: &Function) -> Function {
    Function::build(&function.input_shapes(), |graph, inputs| {
        let quarter = std::f64::consts::FRAC_PI_2;
        let values = function.replay(inputs, |node, args| match node.op {
            Op::GramSolve => gram_solve(args[0], args[1]),
            Op::Solve => gram_solve(args[0], args[1].dot(args[0].t())),
            Op::Unary(Unary::Cos) => (quarter - args[0]).sin(),
            Op::Unary(Unary::Tan) => args[0].sin() / (quarter - args[0]).sin(),
            Op::Unary(Unary::OneMinusSquare) => 1.0 - args[0] * args[0],
            Op::Unary(Unary::Frozen) => args[0],
            ref op => graph.apply(op, args, node.shape),
        });
        function.outputs().iter().map(|&output| values[output]).collect()
    })
}

/// Every value has three axes: the batch, or one for what all of it shares, and then its rows and columns.
#[derive(Default)]
struct Builder(messages::Graph);

impl Builder {
    fn node(&mut self, operator: &str, inputs: &[&str], attribute: Option<(&str, &[i64])>) -> String {
        let attribute = attribute.map(|(name, values)| match *values {
            [one] => Attribute { name: name.to_owned(), integer: Some(one), integers: Vec::new(), kind: INTEGER },
            _ => Attribute { name: name.to_owned(), integer: None, integers: values.to_vec(), kind: INTEGERS },
        });
        let (name, inputs) =
            (format!("n{}", self.0.nodes.len()), inputs.iter().map(|&input| input.to_owned()).collect());
        self.0.nodes.push(messages::Node {
            inputs,
            outputs: vec![name.clone()],
            operator: operator.to_owned(),
            attributes: attribute.into_iter().collect(),
        });
        name
    }

    fn constant(&mut self, tensor: Tensor) -> String {
        let name = format!("c{}", self.0.constants.len());
        self.0.constants.push(Tensor { name: name.clone(), ..tensor });
        name
    }

    fn doubles(&mut self, shape: Shape, doubles: Vec<f64>) -> String {
        self.constant(Tensor {
            shape: vec![1, shape.rows as i64, shape.cols as i64],
            element: DOUBLE,
            doubles,
            ..Default::default()
        })
    }

    /// An operator whose other inputs are lists of integers.
    fn with_lists(&mut self, operator: &str, input: &str, lists: &[&[i64]]) -> String {
        let list = |list: &&[i64]| {
            self.constant(Tensor {
                shape: vec![list.len() as i64],
                element: INT64,
                integers: list.to_vec(),
                ..Default::default()
            })
        };
        let names: Vec<String> = lists.iter().map(list).collect();
        self.node(operator, &[input].into_iter().chain(names.iter().map(String::as_str)).collect::<Vec<_>>(), None)
    }

    fn operation(&mut self, Node { op, shape, .. }: &Node, args: &[&str], batch: &str) -> String {
        let number = |axis: Axis| 1 + i64::from(axis == Axis::Cols);
        match *op {
            Op::Constant(ref values) => self.doubles(*shape, values.iter().map(|value| value.0).collect()),
            // These have the same names in ONNX.
            Op::Unary(op) => self.node(&format!("{op:?}"), args, None),
            Op::Binary(Binary::Less) => {
                let is_less = self.node("Less", args, None);
                self.node("Cast", &[&is_less], Some(("to", &[DOUBLE.into()])))
            }
            Op::Binary(op) => self.node(&format!("{op:?}"), args, None),
            Op::Select => {
                let zero = self.doubles(Shape::SCALAR, vec![0.0]);
                let is_zero = self.node("Equal", &[args[0], &zero], None);
                self.node("Where", &[&is_zero, args[2], args[1]], None)
            }
            Op::Product => self.node("MatMul", args, None),
            Op::Transpose => self.node("Transpose", args, Some(("perm", &[0, 2, 1]))),
            Op::Sum(axis) => self.with_lists("ReduceSum", args[0], &[&[number(axis)]]),
            Op::Broadcast => self.with_lists("Expand", args[0], &[&[1, shape.rows as i64, shape.cols as i64]]),
            Op::Slice(axis, start) => self.with_lists(
                "Slice",
                args[0],
                &[&[start as i64], &[(start + shape.along(axis)) as i64], &[number(axis)]],
            ),
            Op::Concat(axis) => {
                let parts: Vec<String> = args.iter().map(|part| self.node("Expand", &[part, batch], None)).collect();
                self.node(
                    "Concat",
                    &parts.iter().map(String::as_str).collect::<Vec<_>>(),
                    Some(("axis", &[number(axis)])),
                )
            }
            Op::Input(_) | Op::GramSolve | Op::Solve => {
                unreachable!("inputs come first, and solves have been written out")
            }
        }
    }
}

/// An input or an output: one number, or a row, for each of the batch.
fn value(name: &str, width: Option<usize>) -> Value {
    let batch = Dimension { length: None, symbol: Some("batch".to_owned()) };
    let all =
        [batch].into_iter().chain(width.map(|width| Dimension { length: Some(width as i64), symbol: None })).collect();
    Value {
        name: name.to_owned(),
        kind: Some(Type { tensor: Some(TensorType { element: DOUBLE, shape: Some(Dimensions { all }) }) }),
    }
}

impl Model {
    /// The outputs' names, and the function of the time, the whole state and the weights that gives them.
    fn in_own_units(&self) -> (Vec<String>, Function) {
        let (system, mut names) = (&self.system, Vec::new());
        let function =
            system.function(&[Shape::SCALAR, system.state_shape()], self.settings().projection, |bound, inputs| {
                let (graph, [mean, scale]) =
                    (bound.graph, [&self.scaling.mean, &self.scaling.scale].map(|row| bound.graph.row(row)));
                let (time, state) = (inputs[0], (inputs[1] - mean) / scale);
                let mut outputs = vec![("flow".to_owned(), bound.flow(time, state) * scale)];
                let gauged = self
                    .file
                    .gauged
                    .invariants
                    .iter()
                    .map(|all| all.call(graph, &[&[state], bound.weights].concat())[0]);
                outputs.extend(gauged.map(|values| ("invariants".to_owned(), values)));
                let guards: Vec<Var<'_>> =
                    system.events.iter().map(|event| bound.call(&event.guard, time, state)).collect();
                outputs.extend((!guards.is_empty()).then(|| ("guards".to_owned(), Var::concat(Axis::Cols, &guards))));
                let updates = system.events.iter().map(|event| {
                    event.update.as_ref().map_or(inputs[1], |update| bound.call(update, time, state) * scale + mean)
                });
                outputs.extend(updates.enumerate().map(|(index, after)| (format!("update{}", index + 1), after)));
                let values;
                (names, values) = outputs.into_iter().unzip();
                values
            });
        (names, elementary(&function))
    }

    /// An ONNX model from `t` and `state` to `flow`, `invariants`, `guards`, and `update1` and so on. It has no solver.
    pub fn to_onnx(&self) -> Result<Vec<u8>> {
        self.require_known()?;
        require(!self.is_random(), "the model's events are random, and ONNX would not draw them")?;
        let ((names, function), mut builder, mut weights) =
            (self.in_own_units(), Builder::default(), &self.weights[..]);
        let width = self.scaling.mean.len();
        let mut values = vec![
            builder.with_lists("Reshape", "t", &[&[-1, 1, 1]]),
            builder.with_lists("Reshape", "state", &[&[-1, 1, width as i64]]),
        ];
        let batch = builder.node("Shape", &[&values[0]], None);
        for node in &function.nodes()[2..] {
            let own = match node.op {
                Op::Input(_) => builder.doubles(
                    node.shape,
                    weights.split_off(..node.shape.size()).expect("the weights fit the system").to_vec(),
                ),
                _ => builder.operation(
                    node,
                    &node.args.iter().map(|&arg| values[arg].as_str()).collect::<Vec<_>>(),
                    &batch,
                ),
            };
            values.push(own);
        }
        for (name, &output) in names.iter().zip(function.outputs()) {
            let (whole, columns) =
                (builder.node("Expand", &[&values[output], &batch], None), function.nodes()[output].shape.cols);
            builder.with_lists("Reshape", &whole, &[&[-1, columns as i64]]);
            builder.0.nodes.last_mut().expect("it was just added").outputs = vec![name.clone()];
            builder.0.outputs.push(value(name, Some(columns)));
        }
        let inputs = self.measured()[self.measured().len() - self.input_count()..]
            .iter()
            .flat_map(|input| [input.name.clone(), format!("{}'", input.name)]);
        let states: Vec<String> = self.columns.iter().map(|column| column.name.clone()).chain(inputs).collect();
        let events = self.system.events.iter().map(|event| serde_json::json!({ "name": event.name, "direction": format!("{:?}", event.direction).to_lowercase() }));
        let metadata = [
            ("states", serde_json::json!(states)),
            ("invariants", self.laws().into_iter().map(|own| own.0).collect()),
            ("events", events.collect()),
        ];
        let model = messages::Model {
            ir_version: 8,
            producer: "saltus".to_owned(),
            graph: Some(messages::Graph {
                name: "saltus".to_owned(),
                inputs: vec![value("t", None), value("state", Some(width))],
                ..builder.0
            }),
            operator_sets: vec![OperatorSet { version: 17 }],
            metadata: metadata.map(|(key, value)| Entry { key: key.to_owned(), value: value.to_string() }).into(),
        };
        Ok(model.encode_to_vec())
    }
}
