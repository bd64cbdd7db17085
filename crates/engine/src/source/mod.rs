//! Programs as source text for one lane, in f64. The text is both C and CUDA C.

use std::fmt::Write;

use saltus_graph::{Axis, Binary, Node, Op, Shape, Unary};

use crate::Program;
use crate::rewrite::rewrite;

/// It must come once, before any routine.
pub const PRELUDE: &str = include_str!("prelude.c");

/// A number that reads back exactly.
pub fn literal(value: f64) -> String {
    match value {
        f64::INFINITY => "INFINITE".to_owned(),
        f64::NEG_INFINITY => "(-INFINITE)".to_owned(),
        _ if value.is_nan() => "(INFINITE - INFINITE)".to_owned(),
        _ if value.is_sign_negative() => format!("({value:?})"),
        _ => format!("{value:?}"),
    }
}

/// The inside of an initialiser, which C does not allow to be empty.
pub fn literals(values: impl IntoIterator<Item = f64>) -> String {
    let texts: Vec<String> = values.into_iter().map(literal).collect();
    if texts.is_empty() {
        "0".to_owned()
    } else {
        texts.chunks(6).map(|line| line.join(", ")).collect::<Vec<_>>().join(",\n    ")
    }
}

/// Where a matrix's elements are. Slices, transposes and broadcasts are views, and copy nothing.
#[derive(Clone)]
enum View {
    Scalar(String),
    /// An array's name, the first element's index, and the steps between rows and between columns.
    Array(String, usize, [usize; 2]),
}

impl View {
    fn whole(name: String, first: usize, shape: Shape) -> Self {
        View::Array(name, first, [if shape.rows > 1 { shape.cols } else { 0 }, usize::from(shape.cols > 1)])
    }

    /// The element at two loop variables. An empty one stands for zero.
    fn at(&self, indices: [&str; 2]) -> String {
        match self {
            View::Scalar(text) => text.clone(),
            View::Array(name, first, steps) => {
                let terms = indices.iter().zip(steps).filter(|(index, step)| !index.is_empty() && **step > 0);
                format!(
                    "{name}[{first}{}]",
                    terms.map(|(index, step)| format!(" + {step} * {index}")).collect::<String>()
                )
            }
        }
    }

    fn moved(&self, change: impl Fn(usize, [usize; 2]) -> (usize, [usize; 2])) -> Self {
        let View::Array(name, first, steps) = self else { return self.clone() };
        let (first, steps) = change(*first, *steps);
        View::Array(name.clone(), first, steps)
    }

    fn along(&self, axis: Axis, start: usize, shape: Shape) -> Self {
        let kept = |steps: [usize; 2]| [steps[0] * usize::from(shape.rows > 1), steps[1] * usize::from(shape.cols > 1)];
        self.moved(|first, steps| (first + start * steps[usize::from(axis == Axis::Cols)], kept(steps)))
    }

    fn transposed(&self) -> Self {
        self.moved(|first, [row, col]| (first, [col, row]))
    }
}

struct Writer(String);

impl Writer {
    fn line(&mut self, text: impl std::fmt::Display) {
        _ = writeln!(self.0, "    {text}");
    }

    /// A statement for each element, which it is given the indices of.
    fn each(&mut self, shape: Shape, statement: impl Fn([&str; 2]) -> String) {
        let axes = [("i", shape.rows), ("j", shape.cols)];
        let loops: String = axes
            .iter()
            .filter(|axis| axis.1 > 1)
            .map(|(index, count)| format!("for (int {index} = 0; {index} < {count}; {index}++) "))
            .collect();
        self.line(loops + &statement(axes.map(|(index, count)| if count > 1 { index } else { "" })));
    }

    fn copy(&mut self, to: &View, from: &View, shape: Shape) {
        self.each(shape, |at| format!("{} = {};", to.at(at), from.at(at)));
    }

    fn array(&mut self, name: String, shape: Shape) -> View {
        self.line(format_args!("double {name}[{}];", shape.size()));
        View::whole(name, 0, shape)
    }

    fn computed(&mut self, name: String, shape: Shape, element: impl Fn([&str; 2]) -> String) -> View {
        if shape == Shape::SCALAR {
            self.line(format_args!("const double {name} = {};", element(["", ""])));
            return View::Scalar(name);
        }
        let view = self.array(name, shape);
        self.each(shape, |at| format!("{} = {};", view.at(at), element(at)));
        view
    }

    fn node(&mut self, name: String, node: &Node, args: &[(&View, Shape)]) -> View {
        let (shape, arg) = (node.shape, |index: usize, at: [&str; 2]| args[index].0.at(at));
        match node.op {
            Op::Input(_) | Op::Sum(_) => unreachable!("inputs come first, and sums have been rewritten"),
            Op::Constant(ref values) if values.len() == 1 => View::Scalar(literal(values[0].0)),
            Op::Constant(ref values) => {
                self.line(format_args!(
                    "static const double {name}[] = {{{}}};",
                    literals(values.iter().map(|value| value.0))
                ));
                View::whole(name, 0, shape)
            }
            Op::Broadcast => args[0].0.clone(),
            Op::Transpose => args[0].0.transposed(),
            Op::Slice(axis, start) => args[0].0.along(axis, start, shape),
            Op::Unary(op) => self.computed(name, shape, |at| unary(op, arg(0, at))),
            Op::Binary(op) => self.computed(name, shape, |at| binary(op, arg(0, at), arg(1, at))),
            Op::Select => {
                self.computed(name, shape, |at| format!("{} != 0 ? {} : {}", arg(0, at), arg(1, at), arg(2, at)))
            }
            Op::Concat(axis) => {
                let (whole, mut start) = (self.array(name, shape), 0);
                for &(part, own) in args {
                    self.copy(&whole.along(axis, start, own), part, own);
                    start += own.along(axis);
                }
                whole
            }
            Op::Product => {
                let (sum, depth) = (self.array(name, shape), args[0].1.cols);
                self.copy(&sum, &View::Scalar("0".to_owned()), shape);
                // With the inner index outermost, the innermost loop runs along memory.
                self.line(format_args!("for (int k = 0; k < {depth}; k++)"));
                self.each(shape, |[i, j]| {
                    format!("{} += {} * {};", sum.at([i, j]), arg(0, [i, "k"]), arg(1, ["k", j]))
                });
                sum
            }
            Op::GramSolve | Op::Solve => {
                let (Shape { rows, cols }, x) = (args[0].1, self.array(name.clone(), shape));
                let matrix = self.array(format!("{name}m"), args[0].1);
                self.copy(&x, args[1].0, shape);
                if node.op == Op::Solve {
                    self.copy(&matrix, &args[0].0.transposed(), args[0].1);
                    self.line(format_args!("square_solve({name}m, {rows}, {name});"));
                } else {
                    self.copy(&matrix, args[0].0, args[0].1);
                    self.line(format_args!(
                        "{{ double triangle[{}]; gram_solve({name}m, {rows}, {cols}, {name}, triangle); }}",
                        rows * rows
                    ));
                }
                x
            }
        }
    }
}

fn unary(op: Unary, x: String) -> String {
    let function = match op {
        Unary::OneMinusSquare => return format!("1 - {x} * {x}"),
        Unary::Neg => "-",
        Unary::Frozen => "",
        Unary::Abs => "fabs",
        Unary::Sign => "sign_of",
        Unary::Sqrt => "sqrt",
        Unary::Exp => "exp",
        Unary::Log => "log",
        Unary::Sin => "sin",
        Unary::Cos => "cos",
        Unary::Tan => "tan",
        Unary::Tanh => "tanh",
    };
    format!("{function}({x})")
}

fn binary(op: Binary, a: String, b: String) -> String {
    let symbol = match op {
        Binary::Pow => return format!("pow({a}, {b})"),
        Binary::Add => "+",
        Binary::Sub => "-",
        Binary::Mul => "*",
        Binary::Div => "/",
        Binary::Less => "<",
    };
    format!("{a} {symbol} {b}")
}

/// `void name(const double *in, const double *shared, double *out)`, which writes all the outputs of one lane.
pub fn routine(name: &str, program: &Program) -> String {
    let (function, mut writer) = (rewrite(&program.function), Writer(String::new()));
    let (nodes, mut views, mut ends) = (function.nodes(), Vec::<View>::new(), [0; 3]);
    let mut next = |array: usize, shape: Shape| {
        ends[array] += shape.size();
        View::whole(["in", "shared", "out"][array].to_owned(), ends[array] - shape.size(), shape)
    };
    for (index, node) in nodes.iter().enumerate() {
        let args: Vec<_> = node.args.iter().map(|&arg| (&views[arg], nodes[arg].shape)).collect();
        let view = match node.op {
            Op::Input(_) => next(usize::from(index >= program.lane_inputs), node.shape),
            _ => writer.node(format!("v{index}"), node, &args),
        };
        views.push(view);
    }
    for &output in function.outputs() {
        writer.copy(&next(2, nodes[output].shape), &views[output], nodes[output].shape);
    }
    format!(
        "ROUTINE void {name}(const double *in, const double *shared, double *out) {{\n    (void)in, (void)shared;\n{}}}\n",
        writer.0
    )
}
