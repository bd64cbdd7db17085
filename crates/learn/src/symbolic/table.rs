//! The values of many terms at many states.

use faer::Mat;
use saltus_engine::{Batch, Program};
use saltus_graph::{Function, Shape, Var, formula, forward};

use super::Term;

/// Values are reduced after about this many, so that they stay in cache.
const NUMBERS_AT_A_TIME: usize = 1 << 18;

pub struct Table {
    batch: Batch<f64>,
    inputs: usize,
    terms: usize,
}

impl Table {
    /// Its rows are states.
    pub fn values(terms: &[Term], width: usize) -> Self {
        Self::new(terms, &[Shape::row(width)])
    }

    /// Its rows are a state and then a direction, and it gives the terms' slopes in that direction.
    pub fn slopes(terms: &[Term], width: usize) -> Self {
        Self::new(terms, &[Shape::row(width); 2])
    }

    fn new(terms: &[Term], shapes: &[Shape]) -> Self {
        let function = Function::build(shapes, |graph, inputs| {
            let name = |state: usize| format!("s{state}");
            let scope: Vec<_> = (0..shapes[0].cols).map(name).zip(inputs[0].columns()).collect();
            let parse = |term: &Term| formula::parse(&term.text(&name), graph, &scope).expect("a term is a formula");
            let values: Vec<Var<'_>> = terms.iter().map(parse).collect();
            inputs.get(1).map_or(values.clone(), |&direction| forward(&values, &[(inputs[0], direction)]))
        });
        let program = Program::new(function, shapes.len());
        Table { batch: Batch::new(&program, 256), inputs: program.lane_input_size(), terms: terms.len() }
    }

    /// A row for each row, and a column for each term.
    pub fn at(&mut self, rows: &[f64]) -> Mat<f64> {
        self.combined(rows, &vec![1.0; rows.len() / self.inputs], 1)
    }

    /// The weighted sum of each `length` rows. A term that is not finite somewhere is zero throughout.
    pub fn combined(&mut self, rows: &[f64], weights: &[f64], length: usize) -> Mat<f64> {
        let (mut sums, mut values) = (Mat::zeros(weights.len() / length, self.terms), Vec::new());
        let (at_a_time, mut sum) = ((NUMBERS_AT_A_TIME / (length * self.terms)).max(1), vec![0.0; self.terms]);
        let chunks = rows.chunks(at_a_time * length * self.inputs).zip(weights.chunks(at_a_time * length));
        for (chunk, (rows, weights)) in chunks.enumerate() {
            values.resize(weights.len() * self.terms, 0.0);
            self.batch.run(rows, &mut values, &mut []);
            for (index, (values, weights)) in values.chunks(length * self.terms).zip(weights.chunks(length)).enumerate()
            {
                sum.fill(0.0);
                for (row, weight) in values.chunks(self.terms).zip(weights) {
                    sum.iter_mut().zip(row).for_each(|(sum, value)| *sum += weight * value);
                }
                sums.row_mut(chunk * at_a_time + index).copy_from(faer::RowRef::from_slice(&sum));
            }
        }
        sums.col_iter_mut()
            .filter(|column| !column.as_ref().squared_norm_l2().is_finite())
            .for_each(|mut c| c.fill(0.0));
        sums
    }
}
