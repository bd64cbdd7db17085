//! Dense networks with tanh between their layers.

use faer::Mat;
use rand::RngExt;
use rand_distr::StandardNormal;
use saltus_graph::{Shape, Var};

use crate::Random;

#[derive(Clone, Debug)]
pub struct Network {
    /// The inputs, each hidden layer, and the outputs.
    sizes: Vec<usize>,
}

impl Network {
    pub fn new(inputs: usize, hidden: &[usize], outputs: usize) -> Self {
        Network { sizes: [&[inputs], hidden, &[outputs]].concat() }
    }

    pub fn inputs(&self) -> usize {
        self.sizes[0]
    }

    /// Each layer's matrix, and then its bias.
    pub fn weight_shapes(&self) -> Vec<Shape> {
        self.sizes.windows(2).flat_map(|layer| [Shape::new(layer[0], layer[1]), Shape::row(layer[1])]).collect()
    }

    pub fn apply<'g>(&self, input: Var<'g>, weights: &[Var<'g>]) -> Var<'g> {
        let (hidden, last) = weights.split_at(weights.len() - 2);
        hidden.chunks(2).fold(input, |x, layer| (x.dot(layer[0]) + layer[1]).tanh()).dot(last[0]) + last[1]
    }

    /// Orthogonal matrices, and biases uniform within 1 / √inputs.
    pub fn initial_weights(&self, random: &mut Random) -> Vec<f64> {
        let mut weights = Vec::new();
        for layer in self.sizes.windows(2) {
            let (rows, cols) = (layer[0], layer[1]);
            let qr = Mat::<f64>::from_fn(rows.max(cols), rows.min(cols), |_, _| random.sample(StandardNormal)).qr();
            let (q, r) = (qr.compute_thin_Q(), qr.thin_R());
            // The signs of R's diagonal make Q uniform over orthogonal matrices.
            let entry = |long: usize, short: usize| q[(long, short)] * r[(short, short)].signum();
            for row in 0..rows {
                weights.extend((0..cols).map(|col| if rows < cols { entry(col, row) } else { entry(row, col) }));
            }
            weights.extend((0..cols).map(|_| random.random_range(-1.0..1.0) / (rows as f64).sqrt()));
        }
        weights
    }
}
