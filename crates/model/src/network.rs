//! Dense and convolutional networks, with tanh between their layers.

use faer::Mat;
use rand::RngExt;
use rand_distr::StandardNormal;
use saltus_graph::{Axis, Shape, Var};

use crate::Random;

#[derive(Clone, Debug)]
pub struct Network {
    /// The inputs, each hidden layer, and the outputs.
    sizes: Vec<usize>,
    /// How many neighbouring rows of its input each of the first layers sees. The rows are a ring.
    kernels: Vec<usize>,
}

impl Network {
    const MOST_LAYERS: usize = 64;
    const MOST_UNITS: usize = 4096;
    const LONGEST_KERNEL: usize = 64;
    /// In a whole model.
    pub const MOST_WEIGHTS: usize = 20_000_000;

    /// The limits in words, unless it is within them.
    pub fn check(&self) -> Result<(), String> {
        let (layers, units, weights) = (Self::MOST_LAYERS, Self::MOST_UNITS, Self::MOST_WEIGHTS);
        if self.sizes.len() <= layers + 2
            && self.sizes.iter().all(|size| (1..=units).contains(size))
            && self.kernels.iter().all(|kernel| (1..=Self::LONGEST_KERNEL).contains(kernel))
            && self.size() <= weights
        {
            return Ok(());
        }
        Err(format!(
            "a network has up to {layers} hidden layers of 1 to {units} units, kernels of 1 to {}, and {} million weights",
            Self::LONGEST_KERNEL,
            weights / 1_000_000
        ))
    }

    pub fn new(inputs: usize, hidden: &[usize], outputs: usize) -> Self {
        Network { sizes: [&[inputs], hidden, &[outputs]].concat(), kernels: Vec::new() }
    }

    pub fn with_kernels(self, kernels: &[usize]) -> Self {
        Network { kernels: kernels.to_vec(), ..self }
    }

    pub fn sizes(&self) -> &[usize] {
        &self.sizes
    }

    pub fn kernels(&self) -> &[usize] {
        &self.kernels
    }

    fn kernel(&self, layer: usize) -> usize {
        self.kernels.get(layer).copied().unwrap_or(1)
    }

    pub fn size(&self) -> usize {
        self.weight_shapes().iter().map(|shape| shape.size()).sum()
    }

    pub fn inputs(&self) -> usize {
        self.sizes[0]
    }

    /// Each layer's matrix, and then its bias.
    pub fn weight_shapes(&self) -> Vec<Shape> {
        let shapes = |(layer, sizes): (usize, &[usize])| {
            [Shape::new(self.kernel(layer) * sizes[0], sizes[1]), Shape::row(sizes[1])]
        };
        self.sizes.windows(2).enumerate().flat_map(shapes).collect()
    }

    pub fn apply<'g>(&self, input: Var<'g>, weights: &[Var<'g>]) -> Var<'g> {
        weights.chunks(2).enumerate().fold(input, |x, (layer, own)| {
            neighbours(if layer == 0 { x } else { x.tanh() }, self.kernel(layer)).dot(own[0]) + own[1]
        })
    }

    /// Orthogonal matrices, and biases uniform within 1 / √inputs.
    pub fn initial_weights(&self, random: &mut Random) -> Vec<f64> {
        let mut weights = Vec::new();
        for Shape { rows, cols } in self.weight_shapes().into_iter().step_by(2) {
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

/// Each row with those around it, side by side.
fn neighbours(x: Var<'_>, kernel: usize) -> Var<'_> {
    let rows = x.shape().rows;
    let rolled = |tap: usize| match (tap + kernel * rows - kernel / 2) % rows {
        0 => x,
        by => Var::concat(Axis::Rows, &[x.slice(Axis::Rows, by, rows - by), x.slice(Axis::Rows, 0, by)]),
    };
    Var::concat(Axis::Cols, &(0..kernel).map(rolled).collect::<Vec<_>>())
}
