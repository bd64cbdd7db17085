//! The instructions for each kind of step.

use saltus_graph::{Axis, Op, Shape};

use super::fuse::Step;
use super::values::Values;
use super::{Form, View};
use crate::cpu::instruction::{Count, Gemm, Instruction, Linear, LinearOp, ScalarOp, Space, Term, VectorOp};
use crate::dataflow::Operand;

pub fn emit(values: &mut Values<'_>, node: usize, step: &Step) {
    let plan = values.plan;
    let operands = |args: &[usize]| args.iter().map(|&arg| plan.operand(arg)).collect::<Vec<_>>();
    match *step {
        Step::Elementwise(op, ref args) => elementwise(values, node, VectorOp::Map(op), &operands(args)),
        Step::Dense { input, weights, bias, tanh } => {
            dense(values, node, plan.operand(input), plan.operand(weights), bias.map(|bias| plan.operand(bias)), tanh);
        }
        Step::Plain => plain(values, node, &operands(&plan.node(node).args)),
    }
}

fn plain(values: &mut Values<'_>, node: usize, args: &[Operand]) {
    match values.plan.node(node).op {
        Op::Transpose => {}
        Op::Unary(op) => number_by_number(values, node, ScalarOp::Unary(op), args),
        Op::Binary(_) => number_by_number(values, node, ScalarOp::Pow, args),
        Op::Product => small_product(values, node, args[0], args[1]),
        Op::Slice(axis, start) => {
            let form = values.present_form(args[0]);
            let view = values.get(args[0], form).slice(axis, start, values.plan.node(node).shape);
            values.define_as(node, form, view);
        }
        Op::Concat(axis) => concat(values, node, axis, args),
        Op::GramSolve | Op::Solve => solve(values, node, args[0], args[1]),
        ref op => unreachable!("{op:?} is an input, shared or elementwise"),
    }
}

fn elementwise(values: &mut Values<'_>, node: usize, op: VectorOp, args: &[Operand]) {
    let form = values.natural_form(values.plan.node(node).shape);
    let mut views = vec![values.define(node, form)];
    for &arg in args {
        let repeats = form == Form::Wide && values.plan.shape(arg).cols == 1;
        views.push(values.get(arg, if repeats { Form::Splat } else { form }));
    }
    values.vectors(op, &views, form);
}

fn number_by_number(values: &mut Values<'_>, node: usize, op: ScalarOp, args: &[Operand]) {
    let mut views = vec![values.define(node, values.natural_form(values.plan.node(node).shape))];
    views.extend(args.iter().map(|&arg| values.any(arg)));
    values.scalars(op, &views);
}

fn dense(values: &mut Values<'_>, node: usize, input: Operand, weights: Operand, bias: Option<Operand>, tanh: bool) {
    let (a, b) = (values.any(input), values.get(weights, Form::Packed));
    let bias = bias.map(|bias| values.get(bias, Form::Wide).place);
    let out = values.define(node, Form::Wide);
    let rows = out.shape.rows;
    // The rows of all lanes go into one product if they are evenly spaced. Otherwise each row has its own.
    let (products, per_lane, a_row, out_row) =
        if rows > 1 && a.lane == rows * a.row { (1, rows, a.row, out.row) } else { (rows, 1, a.lane, out.lane) };
    for row in 0..products {
        values.instructions.push(Instruction::Gemm(Gemm {
            out: out.place.plus(row * out.row),
            out_row,
            rows: Count::per_lane(per_lane),
            vectors: values.geometry.vectors(out.shape.cols),
            depth: Count::fixed(a.shape.cols),
            terms: vec![Term { a: a.place.plus(row * a.row), a_row, a_step: a.col, b: b.place, b_step: None }],
            bias,
            tanh,
        }));
    }
}

/// A product in which both factors differ between lanes, or both are small.
fn small_product(values: &mut Values<'_>, node: usize, a: Operand, b: Operand) {
    let form = values.natural_form(values.plan.node(node).shape);
    let a = values.get(a, if form == Form::Wide { Form::Splat } else { form });
    let b = values.get(b, form);
    let op = VectorOp::Contract { depth: a.shape.cols, steps: [a.col, b.row] };
    let column = a.slice(Axis::Cols, 0, a.shape.with(Axis::Cols, 1));
    let row = b.slice(Axis::Rows, 0, b.shape.with(Axis::Rows, 1));
    let out = values.define(node, form);
    values.vectors(op, &[out, column, row], form);
}

fn concat(values: &mut Values<'_>, node: usize, axis: Axis, parts: &[Operand]) {
    let form = values.natural_form(values.plan.node(node).shape);
    let whole = values.define(node, form);
    let mut start = 0;
    for &part in parts {
        let to = whole.slice(axis, start, values.plan.shape(part));
        let is_converted = values.plan.varies[part.node] && values.present_form(part) != form;
        if is_converted || (form, axis) == (Form::Wide, Axis::Cols) {
            let from = values.any(part);
            values.scalars(ScalarOp::Copy, &[to, from]);
        } else {
            let from = values.get(part, form);
            values.copy_vectors(to, from, form);
        }
        start += to.shape.along(axis);
    }
}

fn solve(values: &mut Values<'_>, node: usize, m: Operand, right_side: Operand) {
    let (geometry, shape) = (values.geometry, values.plan.shape(m));
    let linear = |views: [View; 3]| Linear {
        vectors: geometry.vectors(geometry.lanes),
        operands: views.map(|view| geometry.by_vector(view, Form::Lanes)),
        shapes: views.map(|view| view.shape),
    };
    let is_gram = values.plan.node(node).op == Op::GramSolve;
    let [factor, solve] =
        if is_gram { [LinearOp::GramFactor, LinearOp::GramSolve] } else { [LinearOp::LuFactor, LinearOp::LuSolve] };
    let key = (values.plan.node(node).args[0], is_gram);
    if !values.factors.contains_key(&key) {
        let factors =
            values.allocate(Space::Scratch, Shape::new(shape.rows + usize::from(!is_gram), shape.rows), Form::Lanes);
        let written = if is_gram { values.allocate(Space::Scratch, shape, Form::Lanes) } else { factors };
        let operands = linear([written, factors, values.get(m, Form::Lanes)]);
        values.instructions.push(Instruction::Linear(factor, operands));
        values.factors.insert(key, factors);
    }
    let operands =
        linear([values.define(node, Form::Lanes), values.factors[&key], values.get(right_side, Form::Lanes)]);
    values.instructions.push(Instruction::Linear(solve, operands));
}
