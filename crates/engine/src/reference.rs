//! The plain interpreter that defines each operation, in f64 and one lane at a time.

use saltus_graph::{Axis, Function, Node, Op, Shape};

struct Matrix {
    shape: Shape,
    values: Vec<f64>,
}

impl Matrix {
    /// An axis of length one repeats.
    fn at(&self, row: usize, col: usize) -> f64 {
        self.values[row.min(self.shape.rows - 1) * self.shape.cols + col.min(self.shape.cols - 1)]
    }
}

/// All outputs, row-major and one after another, from all inputs laid out likewise.
pub fn evaluate(function: &Function, inputs: &[f64]) -> Vec<f64> {
    let mut unread = inputs;
    let mut values: Vec<Matrix> = Vec::with_capacity(function.nodes().len());
    for node in function.nodes() {
        let args: Vec<&Matrix> = node.args.iter().map(|&arg| &values[arg]).collect();
        let shape = node.shape;
        let value = match node.op {
            Op::Input(_) => unread.split_off(..shape.size()).expect("there are too few inputs").to_vec(),
            Op::GramSolve => gram_solve(args[0], &args[1].values),
            Op::Solve => solve(args[0], &args[1].values),
            _ => (0..shape.size()).map(|at| element(node, &args, at / shape.cols, at % shape.cols)).collect(),
        };
        values.push(Matrix { shape, values: value });
    }
    assert!(unread.is_empty(), "there are too many inputs");
    function.outputs().iter().flat_map(|&output| values[output].values.iter().copied()).collect()
}

fn element(node: &Node, args: &[&Matrix], row: usize, col: usize) -> f64 {
    let here = |arg: usize| args[arg].at(row, col);
    let along = |matrix: &Matrix, axis, index| match axis {
        Axis::Rows => matrix.at(index, col),
        Axis::Cols => matrix.at(row, index),
    };
    let position = |axis| Shape::new(row, col).along(axis);
    match node.op {
        Op::Constant(ref values) => values[row * node.shape.cols + col].0,
        Op::Unary(op) => op.apply(here(0)),
        Op::Binary(op) => op.apply(here(0), here(1)),
        Op::Select => here(if here(0) != 0.0 { 1 } else { 2 }),
        Op::Product => (0..args[0].shape.cols).map(|k| args[0].at(row, k) * args[1].at(k, col)).sum(),
        Op::Transpose => args[0].at(col, row),
        Op::Sum(axis) => (0..args[0].shape.along(axis)).map(|index| along(args[0], axis, index)).sum(),
        Op::Broadcast => here(0),
        Op::Slice(axis, start) => along(args[0], axis, start + position(axis)),
        Op::Concat(axis) => {
            let (mut part, mut index) = (0, position(axis));
            while index >= args[part].shape.along(axis) {
                index -= args[part].shape.along(axis);
                part += 1;
            }
            along(args[part], axis, index)
        }
        Op::Input(_) | Op::GramSolve | Op::Solve => unreachable!("these are computed whole"),
    }
}

/// Gauss-Jordan elimination, with the largest pivot of each column.
fn solve(a: &Matrix, right_side: &[f64]) -> Vec<f64> {
    let size = right_side.len();
    let equation = |col: usize| (0..size).map(|row| a.at(row, col)).chain([right_side[col]]).collect();
    let mut equations: Vec<Vec<f64>> = (0..size).map(equation).collect();
    for k in 0..size {
        let largest = (k..size).max_by(|&i, &j| equations[i][k].abs().total_cmp(&equations[j][k].abs()));
        equations.swap(k, largest.expect("an equation is left"));
        let pivot: Vec<f64> = equations[k].iter().map(|x| x / equations[k][k]).collect();
        for equation in &mut equations {
            let factor = equation[k];
            equation.iter_mut().zip(&pivot).for_each(|(x, p)| *x -= factor * p);
        }
        equations[k] = pivot;
    }
    equations.iter().map(|equation| equation[size]).collect()
}

/// Factors `m` as a triangle times orthonormal rows by Gram-Schmidt, which unlike forming `m mᵀ` does not square its
/// condition. A row is dependent when less than √ε of its length is left.
fn gram_solve(m: &Matrix, right_side: &[f64]) -> Vec<f64> {
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let (mut basis, mut triangle, mut inverse_diagonal) = (Vec::<Vec<f64>>::new(), Vec::new(), Vec::new());
    for row in m.values.chunks(m.shape.cols) {
        let mut rest = row.to_vec();
        let mut overlaps = Vec::new();
        for direction in &basis {
            let overlap = dot(direction, &rest);
            rest.iter_mut().zip(direction).for_each(|(x, q)| *x -= overlap * q);
            overlaps.push(overlap);
        }
        let left = dot(&rest, &rest);
        let inverse = if left > f64::EPSILON * dot(row, row) { left.sqrt().recip() } else { 0.0 };
        basis.push(rest.iter().map(|x| x * inverse).collect());
        triangle.push(overlaps);
        inverse_diagonal.push(inverse);
    }
    let mut x = right_side.to_vec();
    for i in 0..x.len() {
        x[i] = (x[i] - dot(&triangle[i], &x)) * inverse_diagonal[i];
    }
    for i in (0..x.len()).rev() {
        x[i] = (x[i] - (i + 1..x.len()).map(|j| triangle[j][i] * x[j]).sum::<f64>()) * inverse_diagonal[i];
    }
    x
}
