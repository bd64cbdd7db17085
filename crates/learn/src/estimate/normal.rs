//! Gauss-Newton steps for unknowns that records share, beside those that are each record's own.

use faer::linalg::solvers::Solve;
use faer::{Col, Mat, MatRef};

/// One record's normal equations, with half the cost's gradient and curvature. The shared unknowns come first.
pub struct Normal {
    pub matrix: Mat<f64>,
    pub gradient: Col<f64>,
    /// The gradient's covariance, where that is not the matrix itself, as it is for independent cells.
    pub variance: Option<Mat<f64>>,
    /// Where each shared unknown is among those of all records.
    pub places: Vec<usize>,
    /// The sum of the squared residuals, and their number.
    pub squares: f64,
    pub cells: usize,
}

/// For each unknown, the step that it must take, if it is not free.
type Held = Vec<Option<f64>>;

/// Of the shared unknowns, and of each record's own.
pub struct Step {
    pub shared: Vec<f64>,
    pub own: Vec<Vec<f64>>,
    /// What the shared ones' step gains, beyond what the records gain by themselves.
    pub shared_promise: f64,
}

impl Step {
    /// Of a record's unknowns, in their order.
    pub fn of(&self, record: usize, normal: &Normal) -> impl Iterator<Item = f64> {
        normal.places.iter().map(|&place| self.shared[place]).chain(self.own[record].iter().copied())
    }

    /// By how much it would lower the cost, if the residuals were linear.
    pub fn promise(&self, normals: &[Normal]) -> f64 {
        let gain = |(record, normal): (usize, &Normal)| {
            let step: Col<f64> = self.of(record, normal).collect();
            -(step.transpose() * (&normal.matrix * &step + &normal.gradient + &normal.gradient))
        };
        normals.iter().enumerate().map(gain).sum()
    }
}

impl Normal {
    /// `slopes` holds, for each of the `unknowns` in turn, the slopes of all the residuals.
    pub fn new(residuals: &[f64], slopes: &[f64], unknowns: usize, places: Vec<usize>) -> Self {
        let jacobian = MatRef::from_column_major_slice(slopes, residuals.len(), unknowns);
        let (matrix, gradient) =
            (jacobian.transpose() * jacobian, jacobian.transpose() * faer::ColRef::from_slice(residuals));
        Normal { matrix, gradient, variance: None, places, squares: 0.0, cells: 0 }
    }

    pub fn curvature(&self, unknown: usize) -> f64 {
        self.matrix[(unknown, unknown)]
    }

    /// The gradient, and then the matrix.
    fn side(&self, row: usize, column: usize) -> f64 {
        if column == 0 { self.gradient[row] } else { self.matrix[(row, column - 1)] }
    }

    /// The negative of the own unknowns' step while the shared ones stay, and then of its change with each of those.
    fn eliminated(&self, damping: f64, held: &[Option<f64>]) -> Mat<f64> {
        let (shared, own) = (self.places.len(), self.matrix.nrows() - self.places.len());
        let mut block = self.matrix.submatrix(shared, shared, own, own).to_owned();
        let mut sides = Mat::from_fn(own, 1 + shared, |row, column| self.side(shared + row, column));
        for k in 0..own {
            block[(k, k)] *= 1.0 + damping;
            if let Some(step) = held.get(k).copied().flatten().or((block[(k, k)] <= 0.0).then_some(0.0)) {
                block.row_mut(k).fill(0.0);
                sides.row_mut(k).fill(0.0);
                (block[(k, k)], sides[(k, 0)]) = (1.0, -step);
            }
        }
        if own == 0 { sides } else { block.partial_piv_lu().solve(sides) }
    }
}

/// The shared unknowns' `[gradient, matrix]` once every record's own are at their best, and those.
fn reduce(normals: &[Normal], shared: usize, damping: f64, held: &[Held]) -> (Mat<f64>, Vec<Mat<f64>>) {
    let mut reduced = Mat::zeros(shared, 1 + shared);
    let own = |(record, normal): (usize, &Normal)| {
        let (own, count) =
            (normal.eliminated(damping, held.get(record).map_or(&[], Vec::as_slice)), normal.places.len());
        let followed = normal.matrix.submatrix(0, count, count, own.nrows()) * &own;
        for (row, &place) in normal.places.iter().enumerate() {
            for (column, to) in [0].into_iter().chain(normal.places.iter().map(|place| 1 + place)).enumerate() {
                reduced[(place, to)] += normal.side(row, column) - followed[(row, column)];
            }
        }
        own
    };
    let own = normals.iter().enumerate().map(own).collect();
    (reduced, own)
}

/// The curvature in the shared unknowns, with every record's own following them.
pub fn information(normals: &[Normal], shared: usize) -> Mat<f64> {
    reduce(normals, shared, 1e-13, &[]).0.subcols(1, shared).to_owned()
}

/// Of each shared unknown, with all else held.
pub fn curvatures(normals: &[Normal], shared: usize) -> Vec<f64> {
    let mut sums = vec![0.0; shared];
    normals
        .iter()
        .for_each(|own| own.places.iter().enumerate().for_each(|(k, &place)| sums[place] += own.curvature(k)));
    sums
}

/// Holds the free unknown that oversteps its limits by the greatest factor, and says whether there was one.
fn hold_worst(steps: &[f64], limits: &[[f64; 2]], held: &mut Held) -> bool {
    let within = |k: usize| steps[k].clamp(limits[k][0], limits[k][1]);
    let beyond = (0..steps.len()).filter(|&k| held[k].is_none() && within(k) != steps[k] && !steps[k].is_nan());
    let worst = beyond.min_by(|&a, &b| (within(a) / steps[a]).total_cmp(&(within(b) / steps[b])));
    worst.inspect(|&k| held[k] = Some(within(k))).is_some()
}

/// The Levenberg-Marquardt step within the limits of the shared unknowns and of each record's own, by an active set.
/// `stiffness` is added to each shared unknown's curvature.
pub fn step(normals: &[Normal], limits: (&[[f64; 2]], &[Vec<[f64; 2]>]), stiffness: &[f64], damping: f64) -> Step {
    let (shared, curvatures) = (stiffness.len(), curvatures(normals, stiffness.len()));
    let fixed = |limits: &[[f64; 2]]| limits.iter().map(|[low, high]| (low == high).then_some(*low)).collect::<Held>();
    let (mut held, mut held_own) = (fixed(limits.0), limits.1.iter().map(|own| fixed(own)).collect::<Vec<_>>());
    loop {
        let (mut reduced, own) = reduce(normals, shared, damping, &held_own);
        let slopes: Vec<f64> = reduced.col(0).iter().copied().collect();
        for k in 0..shared {
            reduced[(k, 1 + k)] += damping * curvatures[k] + stiffness[k];
            if let Some(step) = held[k].or((curvatures[k] <= 0.0).then_some(0.0)) {
                reduced.row_mut(k).fill(0.0);
                (reduced[(k, 1 + k)], reduced[(k, 0)]) = (1.0, -step);
            }
        }
        let change: Vec<f64> = match shared {
            0 => Vec::new(),
            _ => reduced.subcols(1, shared).partial_piv_lu().solve(reduced.col(0)).iter().map(|x| -x).collect(),
        };
        let own = own.iter().zip(normals).map(|(own, normal)| {
            let follows =
                |k: usize| normal.places.iter().zip(1..).map(|(&place, j)| own[(k, j)] * change[place]).sum::<f64>();
            (0..own.nrows()).map(|k| -own[(k, 0)] - follows(k)).collect::<Vec<f64>>()
        });
        let (own, mut is_changed): (Vec<_>, _) = (own.collect(), hold_worst(&change, limits.0, &mut held));
        own.iter()
            .zip(limits.1)
            .zip(&mut held_own)
            .for_each(|((own, limits), held)| is_changed |= hold_worst(own, limits, held));
        if !is_changed {
            return Step { shared_promise: -crate::statistics::dot(&slopes, &change), shared: change, own };
        }
    }
}
