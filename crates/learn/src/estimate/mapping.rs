//! A function that is evaluated, and differentiated, at many points.

use saltus_engine::{Batch, Program};
use saltus_graph::{Function, Shape, Var, reverse, sensitivities};

/// A function of a row that is fixed, a row that moves and the networks' weights, compiled for many rows when needed.
pub struct Mapping {
    pub function: Function,
    /// Its values; their tangents; and the cotangents of what moves and of the weights.
    pub batches: [Option<Batch<f64>>; 3],
}

#[derive(Clone, Copy)]
pub enum Mode {
    Value,
    Tangent,
    Cotangent,
}

impl Mapping {
    pub fn width(&self) -> usize {
        self.function.output_shapes()[0].cols
    }

    fn program(&self, mode: Mode) -> Program {
        let (function, shapes) = (&self.function, self.function.input_shapes());
        let with = |seed: Shape, derive: for<'g> fn(Var<'g>, &[Var<'g>]) -> Vec<Var<'g>>| {
            Function::build(&[&shapes[..2], &[seed], &shapes[2..]].concat(), |graph, x| {
                derive(function.call(graph, &[&x[..2], &x[3..]].concat())[0], x)
            })
        };
        match mode {
            Mode::Value => Program::new(function.clone(), 2),
            Mode::Tangent => Program::new(with(shapes[1], |y, x| sensitivities(&[y], &[(x[1], x[2])])), 3),
            Mode::Cotangent => {
                let cotangent =
                    with(Shape::row(self.width()), |y, x| reverse(&[(y, x[2])], &[&x[1..2], &x[3..]].concat()));
                Program::new(cotangent, 3).summing_from(1)
            }
        }
    }

    pub fn run(&mut self, mode: Mode, weights: &[f64], inputs: &[f64], outputs: usize, sums: &mut [f64]) -> Vec<f64> {
        if outputs == 0 {
            return Vec::new();
        }
        let known = self.batches[mode as usize].take();
        let (mut batch, mut values) =
            (known.unwrap_or_else(|| Batch::new(&self.program(mode), 64)), vec![0.0; outputs]);
        batch.share(weights);
        batch.run(inputs, &mut values, sums);
        self.batches[mode as usize] = Some(batch);
        values
    }
}
