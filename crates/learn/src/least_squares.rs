//! Gauss-Newton steps for parameters that all runs share, beside unknowns that are each run's own.

use faer::linalg::solvers::Solve;
use faer::{Col, Mat, MatRef, Side};

/// An eigenvalue of the parameters' correlations below this is a combination that the data does not see.
const UNSEEN: f64 = 1e-9;
/// A parameter with at least this share in such a combination is part of it.
const INVOLVED: f64 = 0.05;

/// One run's normal equations, the shared parameters first.
pub struct Normal {
    matrix: Mat<f64>,
    gradient: Col<f64>,
}

impl Normal {
    /// `slopes` holds, for each unknown in turn, the slopes of all the residuals.
    pub fn new(residuals: &[f64], slopes: &[f64]) -> Self {
        let jacobian = MatRef::from_column_major_slice(slopes, residuals.len(), slopes.len() / residuals.len());
        Normal {
            matrix: jacobian.transpose() * jacobian,
            gradient: jacobian.transpose() * faer::ColRef::from_slice(residuals),
        }
    }

    pub fn curvature(&self, unknown: usize) -> f64 {
        self.matrix[(unknown, unknown)]
    }

    pub fn slope(&self, unknown: usize) -> f64 {
        self.gradient[unknown]
    }

    /// What the run's own unknowns must be, less their change with each shared one: `[−own, coupling]`.
    fn eliminated(&self, shared: usize, damping: f64) -> Mat<f64> {
        let own = self.matrix.nrows() - shared;
        let mut block = self.matrix.submatrix(shared, shared, own, own).to_owned();
        (0..own).for_each(|k| block[(k, k)] = if block[(k, k)] > 0.0 { block[(k, k)] * (1.0 + damping) } else { 1.0 });
        let sides = Mat::from_fn(own, 1 + shared, |i, j| {
            if j == 0 { self.gradient[shared + i] } else { self.matrix[(shared + i, j - 1)] }
        });
        block.partial_piv_lu().solve(sides)
    }
}

/// The shared parameters' `[gradient, matrix]` once every run's own unknowns are at their best, and those unknowns.
fn reduce(runs: &[Normal], shared: usize, damping: f64) -> (Mat<f64>, Vec<Mat<f64>>) {
    let mut reduced = Mat::zeros(shared, 1 + shared);
    let own = |run: &Normal| {
        let own = run.eliminated(shared, damping);
        reduced +=
            Mat::from_fn(shared, 1 + shared, |i, j| if j == 0 { run.gradient[i] } else { run.matrix[(i, j - 1)] });
        reduced -= run.matrix.submatrix(0, shared, shared, own.nrows()) * &own;
        own
    };
    let own = runs.iter().map(own).collect();
    (reduced, own)
}

/// The curvature in the shared parameters, with every run's own unknowns following them.
pub fn information(runs: &[Normal], shared: usize) -> Mat<f64> {
    reduce(runs, shared, 1e-13).0.subcols(1, shared).to_owned()
}

pub fn curvature(runs: &[Normal], parameter: usize) -> f64 {
    runs.iter().map(|run| run.curvature(parameter)).sum()
}

/// The Levenberg-Marquardt step of the shared parameters, and of each run's own. `stiffness` is added to each shared
/// parameter's curvature.
pub fn step(runs: &[Normal], stiffness: &[f64], damping: f64) -> (Vec<f64>, Vec<Vec<f64>>) {
    let shared = stiffness.len();
    let (mut reduced, own) = reduce(runs, shared, damping);
    for (k, stiffness) in stiffness.iter().enumerate() {
        let curvature = curvature(runs, k);
        reduced[(k, 1 + k)] += if curvature > 0.0 { damping * curvature + stiffness } else { 1.0 };
    }
    let change = -reduced.subcols(1, shared).partial_piv_lu().solve(reduced.col(0));
    let own = own.iter().map(|own| (-(own.col(0) + own.subcols(1, shared) * &change)).iter().copied().collect());
    (change.iter().copied().collect(), own.collect())
}

/// By how much a step would lower the cost, to within a factor of two, if the residuals were linear.
pub fn promise(runs: &[Normal], shared: &[f64], own: &[Vec<f64>]) -> f64 {
    let along = |(run, own): (&Normal, &Vec<f64>)| {
        shared.iter().chain(own).zip(run.gradient.iter()).map(|(change, slope)| change * slope).sum::<f64>()
    };
    -runs.iter().zip(own).map(along).sum::<f64>()
}

/// Each shared parameter's standard error for residuals of variance one, or nothing if the data leaves it open; and
/// the groups of parameters that the data sees only in combination.
pub fn uncertainty(runs: &[Normal], shared: usize) -> (Vec<Option<f64>>, Vec<Vec<usize>>) {
    errors_from(&information(runs, shared), (0..shared).map(|k| curvature(runs, k)).collect())
}

/// The same from the information, and each parameter's curvature with all else held.
pub(crate) fn errors_from(information: &Mat<f64>, curvatures: Vec<f64>) -> (Vec<Option<f64>>, Vec<Vec<usize>>) {
    let scales: Vec<f64> = curvatures.into_iter().map(|curvature| curvature.max(f64::MIN_POSITIVE).sqrt()).collect();
    let shared = scales.len();
    let scaled = Mat::from_fn(shared, shared, |i, j| information[(i, j)] / scales[i] / scales[j]);
    let Some(eigen) = (shared > 0).then(|| scaled.self_adjoint_eigen(Side::Lower).ok()).flatten() else {
        return (vec![None; shared], Vec::new());
    };
    let (unseen, seen): (Vec<usize>, Vec<usize>) = (0..shared).partition(|&k| eigen.S()[k] < UNSEEN);
    // The projector on the unseen combinations links the parameters of a group, whichever basis they came in.
    let linked = |i: usize, j: usize| {
        unseen.iter().map(|&k| eigen.U()[(i, k)] * eigen.U()[(j, k)]).sum::<f64>().abs() > INVOLVED.powi(2)
    };
    let mut groups: Vec<Vec<usize>> = (0..shared).map(|i| (0..shared).filter(|&j| linked(i, j)).collect()).collect();
    let error =
        |i: usize| seen.iter().map(|&k| eigen.U()[(i, k)].powi(2) / eigen.S()[k]).sum::<f64>().sqrt() / scales[i];
    let errors = (0..shared).map(|i| groups[i].is_empty().then(|| error(i))).collect();
    groups.retain(|group| !group.is_empty());
    groups.sort();
    groups.dedup();
    (errors, groups)
}
