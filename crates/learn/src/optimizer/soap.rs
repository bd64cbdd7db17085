use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, MatRef, Par, Side};
use rayon::prelude::*;
use saltus_graph::Shape;

use super::adam::Moments;
use super::{Precision, Update};

const DECAYS: [f64; 2] = [0.95, 0.99];
/// What is left of the covariances after each new gradient.
const COVARIANCE_DECAY: f64 = 0.99;

/// The most steps between new eigenbases.
const LONGEST_RENEWAL: i32 = 64;

pub struct Soap<T> {
    layers: Vec<Layer<T>>,
    steps: i32,
}

/// A layer's matrix with its bias as one more row. Read column by column, that is the transpose, as used here.
struct Layer<T> {
    covariances: [Mat<T>; 2],
    bases: [Mat<T>; 2],
    /// Adam's running means, in the bases.
    mean: Mat<T>,
    square: Mat<T>,
    rotated: Mat<T>,
    half: Mat<T>,
}

impl<T: Precision> Soap<T> {
    pub fn new(shapes: &[Shape]) -> Self {
        let layer = |pair: &[Shape]| {
            let sizes = [pair[0].cols, pair[0].rows + 1];
            let [mean, square, rotated, half] = [(); 4].map(|()| Mat::zeros(sizes[0], sizes[1]));
            let (covariances, bases) = (sizes.map(|n| Mat::zeros(n, n)), sizes.map(|n| Mat::identity(n, n)));
            Layer { covariances, bases, mean, square, rotated, half }
        };
        Soap { layers: shapes.chunks(2).map(layer).collect(), steps: 0 }
    }
}

impl<T: Precision> Update<T> for Soap<T> {
    fn memory(&mut self) -> (&mut i32, Vec<&mut [T]>) {
        let matrices = self.layers.iter_mut().flat_map(|Layer { covariances, bases, mean, square, .. }| {
            covariances.iter_mut().chain(bases).chain([mean, square])
        });
        let columns = matrices.flat_map(|matrix| matrix.col_iter_mut());
        (
            &mut self.steps,
            columns
                .map(|column| column.try_as_col_major_mut().expect("a matrix is stored by columns").as_slice_mut())
                .collect(),
        )
    }

    fn update(&mut self, mut weights: &mut [T], mut gradient: &[T], rate: f64) {
        self.steps = self.steps.saturating_add(1);
        let moments = Moments::new(self.steps, DECAYS, 1e-12, rate);
        // The bases settle, so they are renewed ever more seldom.
        let renew = self.steps % (1 << (self.steps / 8).max(2).ilog2()).min(LONGEST_RENEWAL) == 0;

        let split = |layer: &Layer<T>| {
            let (rows, cols) = layer.mean.shape();
            let weights = weights.split_off_mut(..rows * cols).expect("the weights are those of the layers");
            let gradient = gradient.split_off(..rows * cols).expect("the gradient is that of the layers");
            (
                MatMut::from_column_major_slice_mut(weights, rows, cols),
                MatRef::from_column_major_slice(gradient, rows, cols),
            )
        };
        let parts: Vec<_> = self.layers.iter().map(split).collect();
        self.layers.par_iter_mut().zip(parts).for_each(|(layer, (weights, gradient))| {
            layer.observe(gradient);
            if renew {
                layer.renew_bases();
            }

            layer.step(weights, gradient, moments);
        });
    }
}

fn multiply<T: Precision>(out: MatMut<'_, T>, accumulate: Accum, a: MatRef<'_, T>, b: MatRef<'_, T>) {
    matmul(out, accumulate, a, b, T::of(1.0), Par::Seq);
}

impl<T: Precision> Layer<T> {
    fn observe(&mut self, gradient: MatRef<'_, T>) {
        for (covariance, gradient) in self.covariances.iter_mut().zip([gradient, gradient.transpose()]) {
            *covariance *= faer::Scale(T::of(COVARIANCE_DECAY));
            multiply(covariance.as_mut(), Accum::Add, gradient, gradient.transpose());
        }
    }

    fn renew_bases(&mut self) {
        let turns = [0, 1].map(|side| {
            let size = self.bases[side].nrows();
            // A decomposition that fails leaves the old basis, which still gives a descent direction.
            let covariance = &self.covariances[side];
            let trace: f64 = (0..size).map(|k| covariance[(k, k)].wide()).sum();
            // The shift leaves the basis as it is, and keeps a covariance of low rank out of slow subnormal numbers.
            let scaled = Mat::from_fn(size, size, |i, j| {
                T::of(covariance[(i, j)].wide() / trace + T::EPSILON * f64::from(i == j))
            });
            let Some(eigen) = (trace > 0.0).then(|| scaled.self_adjoint_eigen(Side::Lower).ok()).flatten() else {
                return Mat::identity(size, size);
            };
            let turn = eigen.U().transpose() * &self.bases[side];
            self.bases[side].copy_from(eigen.U());
            turn
        });
        let squared =
            turns.each_ref().map(|turn| Mat::from_fn(turn.nrows(), turn.ncols(), |i, j| turn[(i, j)] * turn[(i, j)]));
        self.mean = &turns[0] * &self.mean * turns[1].transpose();
        self.square = &squared[0] * &self.square * squared[1].transpose();
    }

    fn step(&mut self, weights: MatMut<'_, T>, gradient: MatRef<'_, T>, moments: Moments<T>) {
        let [left, right] = &self.bases;
        multiply(self.half.as_mut(), Accum::Replace, left.transpose(), gradient);
        multiply(self.rotated.as_mut(), Accum::Replace, self.half.as_ref(), right.as_ref());
        self.half.fill(T::default());
        for col in 0..self.rotated.ncols() {
            let (mean, square) = (self.mean.col_as_slice_mut(col), self.square.col_as_slice_mut(col));
            moments.step(self.half.col_as_slice_mut(col), self.rotated.col_as_slice(col), mean, square);
        }
        multiply(self.rotated.as_mut(), Accum::Replace, left.as_ref(), self.half.as_ref());
        multiply(weights, Accum::Add, self.rotated.as_ref(), right.transpose());
    }
}
