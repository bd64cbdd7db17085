//! Programs as source text for one lane. The text is both C and CUDA C.

mod strides;

use std::fmt::Write;

use saltus_graph::{Binary, Node, Op, Shape, Unary};

pub(crate) use strides::Strides;

use crate::rewrite::rewrite;
use crate::{Program, Real};

/// It must come once, before any routine, and makes `T` the type that they call `real`.
pub fn prelude<T: Real>() -> String {
    let (name, is_single) = if T::IS_SINGLE { ("float", 1) } else { ("double", 0) };
    let facts =
        format!("typedef {name} real;\n#define IS_SINGLE {is_single}\n#define ROUNDOFF {}\n", real::<T>(T::EPSILON));
    facts + include_str!("prelude.c")
}

/// A literal of the type `real`.
pub(crate) fn real<T: Real>(value: f64) -> String {
    if T::IS_SINGLE { format!("(real){}", literal(T::of(value).wide())) } else { literal(value) }
}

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

#[derive(Clone)]
enum View {
    Scalar(String),
    Array(String, Strides),
}

impl View {
    fn whole(name: String, first: usize, shape: Shape) -> Self {
        View::Array(name, Strides::new(first, shape, shape.cols))
    }

    fn at(&self, indices: [&str; 2]) -> String {
        match self {
            View::Scalar(text) => text.clone(),
            View::Array(name, strides) => format!("{name}[{}]", strides.index(indices)),
        }
    }

    fn moved(&self, change: impl Fn(Strides) -> Strides) -> Self {
        let View::Array(name, strides) = self else { return self.clone() };
        View::Array(name.clone(), change(*strides))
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
        self.line(format_args!("real {name}[{}];", shape.size()));
        View::whole(name, 0, shape)
    }

    fn computed(&mut self, name: String, shape: Shape, element: impl Fn([&str; 2]) -> String) -> View {
        if shape == Shape::SCALAR {
            self.line(format_args!("const real {name} = {};", element(["", ""])));
            return View::Scalar(name);
        }
        let view = self.array(name, shape);
        self.each(shape, |at| format!("{} = {};", view.at(at), element(at)));
        view
    }

    fn node<T: Real>(&mut self, name: String, node: &Node, args: &[(&View, Shape)]) -> View {
        let (shape, arg) = (node.shape, |index: usize, at: [&str; 2]| args[index].0.at(at));
        match node.op {
            Op::Input(_) | Op::Sum(_) => unreachable!("inputs come first, and sums have been rewritten"),
            Op::Constant(ref values) if values.len() == 1 => View::Scalar(real::<T>(values[0].0)),
            Op::Constant(ref values) => {
                self.line(format_args!(
                    "static const real {name}[] = {{{}}};",
                    literals(values.iter().map(|value| T::of(value.0).wide()))
                ));
                View::whole(name, 0, shape)
            }
            Op::Broadcast => args[0].0.clone(),
            Op::Transpose => args[0].0.moved(Strides::transposed),
            Op::Slice(axis, start) => args[0].0.moved(|at| at.along(axis, start, shape)),
            Op::Unary(_) | Op::Binary(_) | Op::Select => {
                self.computed(name, shape, |at| elementwise(&node.op, |index| arg(index, at)))
            }
            Op::Concat(axis) => {
                let (whole, mut start) = (self.array(name, shape), 0);
                for &(part, own) in args {
                    self.copy(&whole.moved(|at| at.along(axis, start, own)), part, own);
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
                    self.copy(&matrix, &args[0].0.moved(Strides::transposed), args[0].1);
                    self.line(format_args!("square_solve({name}m, {rows}, {name});"));
                } else {
                    self.copy(&matrix, args[0].0, args[0].1);
                    self.line(format_args!(
                        "{{ real triangle[{}]; gram_solve({name}m, {rows}, {cols}, 1, {name}, triangle); }}",
                        rows * rows
                    ));
                }
                x
            }
        }
    }
}

/// The expression for one element of a unary or binary operation, or of a selection.
pub(crate) fn elementwise(op: &Op, mut arg: impl FnMut(usize) -> String) -> String {
    match *op {
        Op::Unary(op) => unary(op, arg(0)),
        Op::Binary(op) => binary(op, arg(0), arg(1)),
        _ => format!("{} != 0 ? {} : {}", arg(0), arg(1), arg(2)),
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

/// `void name(const double *in, const real *shared, double *out)`, which writes all the outputs of one lane.
pub fn routine<T: Real>(name: &str, program: &Program) -> String {
    let (function, mut writer) = (rewrite(&program.function), Writer(String::new()));
    let (nodes, mut views, mut ends) = (function.nodes(), Vec::<View>::new(), [0; 3]);
    let mut next = |array: usize, shape: Shape| {
        ends[array] += shape.size();
        View::whole(["in", "shared", "out"][array].to_owned(), ends[array] - shape.size(), shape)
    };
    for (index, node) in nodes.iter().enumerate() {
        let args: Vec<_> = node.args.iter().map(|&arg| (&views[arg], nodes[arg].shape)).collect();
        let view = match node.op {
            Op::Input(_) if index >= program.lane_inputs => next(1, node.shape),
            Op::Input(_) if T::IS_SINGLE => {
                let wide = next(0, node.shape);
                writer.computed(format!("v{index}"), node.shape, |at| format!("(real){}", wide.at(at)))
            }
            Op::Input(_) => next(0, node.shape),
            _ => writer.node::<T>(format!("v{index}"), node, &args),
        };
        views.push(view);
    }
    for &output in function.outputs() {
        writer.copy(&next(2, nodes[output].shape), &views[output], nodes[output].shape);
    }
    format!(
        "ROUTINE void {name}(const double *in, const real *shared, double *out) {{\n    (void)in, (void)shared;\n{}}}\n",
        writer.0
    )
}
