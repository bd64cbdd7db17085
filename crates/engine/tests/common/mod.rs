//! Seeded random graphs that use every operation, on narrow and wide shapes.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use saltus_graph::{Axis, Binary, Function, Graph, Shape, Unary, Var};

pub struct Random(Xoshiro256PlusPlus);

impl Random {
    pub fn new(seed: u64) -> Self {
        Random(Xoshiro256PlusPlus::seed_from_u64(seed))
    }

    pub fn below(&mut self, end: usize) -> usize {
        self.0.random_range(0..end)
    }

    pub fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())]
    }

    /// Between -1 and 1, and exact in f32.
    pub fn numbers(&mut self, count: usize) -> Vec<f64> {
        (0..count).map(|_| self.0.random_range(-1.0_f32..1.0).into()).collect()
    }
}

/// A function of one row and some shared matrices, whose values stay of order one and far from any pole.
pub fn random_function(seed: u64, with_jumps: bool) -> Function {
    let graph = Graph::new();
    let mut random = Random::new(seed);
    let state = graph.input(Shape::row(random.pick(&[1, 3, 8, 13])));
    let mut builder = Builder { random, inputs: vec![state], pool: vec![state], with_jumps };
    for _ in 0..14 {
        let value = builder.grow();
        builder.pool.push(value);
    }
    let outputs: Vec<Var> = builder.pool.iter().rev().step_by(3).copied().collect();
    Function::new(&builder.inputs, &outputs)
}

struct Builder<'g> {
    random: Random,
    inputs: Vec<Var<'g>>,
    pool: Vec<Var<'g>>,
    with_jumps: bool,
}

impl<'g> Builder<'g> {
    fn shared(&mut self, shape: Shape) -> Var<'g> {
        let graph = self.inputs[0].graph();
        let known = self.inputs[1..].iter().find(|input| input.shape() == shape).copied();
        let input = known.filter(|_| self.random.below(2) == 0).unwrap_or_else(|| {
            self.inputs.push(graph.input(shape));
            self.inputs[self.inputs.len() - 1]
        });
        match self.random.below(6) {
            0 => graph.constant(shape, &self.random.numbers(shape.size())),
            1 => input.sin(),
            _ => input,
        }
    }

    /// Something that broadcasts to `shape`.
    fn partner(&mut self, shape: Shape) -> Var<'g> {
        let shapes = [shape, shape, shape.with(Axis::Rows, 1), shape.with(Axis::Cols, 1), Shape::SCALAR];
        let wanted = self.random.pick(&shapes);
        self.shaped(wanted)
    }

    fn shaped(&mut self, shape: Shape) -> Var<'g> {
        let source = self.random.pick(&self.pool);
        let Shape { rows, cols } = source.shape();
        match self.random.below(4) {
            0 => self.shared(shape),
            _ if source.shape() == shape => source,
            _ => {
                let (left, right) =
                    (self.shared(Shape::new(shape.rows, rows)), self.shared(Shape::new(cols, shape.cols)));
                left.dot(source.dot(right)).tanh()
            }
        }
    }

    fn grow(&mut self) -> Var<'g> {
        let x = self.random.pick(&self.pool[self.pool.len().saturating_sub(4)..]);
        let (shape, axis) = (x.shape(), self.random.pick(&[Axis::Rows, Axis::Cols]));
        let width = self.random.pick(&[1, 2, 5, 12, 17, 40, 70]);
        let shrink = 1.0 / (shape.cols as f64).sqrt();
        match self.random.below(15) {
            0 | 1 => self.unary(x),
            2..=4 => self.binary(x),
            5 => (x.dot(self.shared(Shape::new(shape.cols, width))) + self.shared(Shape::row(width))).tanh(),
            6 => x.dot(self.shared(Shape::new(width, shape.cols)).t()) * shrink,
            7 => x.dot(self.shaped(Shape::new(shape.cols, width))) * shrink,
            8 if shape.cols < 20 => x.t(),
            8 | 9 => (x.sum(axis) * (1.0 / shape.along(axis) as f64))
                .broadcast(self.random.pick(&[shape, shape.with(axis, 1)])),
            10 => {
                let start = self.random.below(shape.along(axis));
                x.slice(axis, start, 1 + self.random.below(shape.along(axis) - start))
            }
            11 => Var::concat(axis, &[self.shaped(shape.with(axis, 2)), x]),
            12 => x * self.shaped(Shape::new(if shape.rows == 1 { 3 } else { shape.rows }, shape.cols)),
            13 if shape.cols < 20 => {
                // The large part lies off the diagonal, so that elimination must pivot.
                let turned: Vec<f64> = (0..shape.cols.pow(2))
                    .map(|at| f64::from((at / shape.cols + 1) % shape.cols == at % shape.cols))
                    .collect();
                let square = Shape::new(shape.cols, shape.cols);
                (self.shaped(square).tanh() * (0.5 * shrink * shrink) + x.graph().constant(square, &turned))
                    .solve(x.slice(Axis::Rows, 0, 1))
            }
            _ => {
                // The identity beside the matrix keeps it well conditioned.
                let m = Var::concat(Axis::Cols, &[x * shrink, x.graph().identity(shape.rows)]);
                m.gram_solve(self.shaped(Shape::row(shape.rows))).dot(m)
            }
        }
    }

    fn unary(&mut self, x: Var<'g>) -> Var<'g> {
        let positive = x.powf(2.0) + 0.5;
        match self.random.below(if self.with_jumps { 12 } else { 10 }) {
            0 => -x,
            1 => positive.sqrt(),
            2 => x.tanh().exp(),
            3 => positive.log(),
            4 => x.sin(),
            5 => x.cos(),
            6 => x.tanh().unary(Unary::Tan),
            7 => x.tanh(),
            8 => x.tanh().unary(Unary::OneMinusSquare) * self.partner(x.shape()),
            9 => (positive.tanh() + 0.5).powf(self.random.pick(&[-2.0, -1.5, 0.3, 0.5, 3.0])),
            10 => x.abs(),
            _ => (x + 0.1).sign(),
        }
    }

    fn binary(&mut self, x: Var<'g>) -> Var<'g> {
        let (y, z) = (self.partner(x.shape()), self.partner(x.shape()));
        match self.random.below(if self.with_jumps { 10 } else { 7 }) {
            0 => x + y,
            1 => y - x,
            2 => x * y.tanh(),
            3 => x / (y * y + 1.0),
            4 => x.tanh() * y + z,
            5 => z - x.tanh() * y,
            6 => (x.sin() + 1.5).binary(Binary::Pow, y.tanh()),
            7 => (x + 0.1).less(y).select(z, x),
            8 => x.min(y + 0.1),
            _ => x.max(y + 0.1),
        }
    }
}

#[track_caller]
pub fn assert_close(got: &[f64], want: &[f64], tolerance: f64, context: &str) {
    assert_eq!(got.len(), want.len(), "{context}");
    let scale = want.iter().fold(1.0_f64, |scale, x| scale.max(x.abs()));
    for (index, (got, want)) in got.iter().zip(want).enumerate() {
        assert!((got - want).abs() <= tolerance * scale, "{context}: number {index} is {got}, not {want}");
    }
}

pub fn input_size(function: &Function) -> usize {
    function.input_shapes().iter().map(|shape| shape.size()).sum()
}
