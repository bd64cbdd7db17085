//! Tells what columns are by asking which terms explain their rates.

use std::f64::consts::TAU;

use faer::Mat;
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use saltus_data::Runs;

use super::{Noise, rows_per_deviation};
use crate::symbolic::{Basis, Library, Term, Windows, number};
use crate::{Angle, Grid, Pair, Random, Scaling, Span};

const WINDOWS: usize = 2000;
const RANDOM_TERMS: usize = 100;
/// A fit of this many windows for each term cannot explain much by chance.
const WINDOWS_PER_TERM: usize = 8;
const FEW_COLUMNS: usize = 8;
const FEWEST_POINTS: usize = 8;

pub struct Survey {
    windows: Windows,
    mean: Vec<f64>,
    scale: Vec<f64>,
    noise: Vec<f64>,
    /// The columns that move.
    columns: Vec<usize>,
    /// The share of the squared changes that quadrature may miss.
    coarseness: f64,
    /// The rows in which the columns move by a deviation.
    pub stride: f64,
}

impl Survey {
    pub fn new(runs: &Runs, spans: &[Span], noise: &Noise, columns: Vec<usize>) -> Self {
        let (mean, scale) = Scaling::moments(runs);
        let stride = rows_per_deviation(runs, spans, &columns, &scale, noise);
        let (length, coarseness) = ((0.5 * stride).clamp(8.0, 60.0), (0.5 * stride).powi(-8).clamp(1e-12, 1e-3));
        let windows = Windows::new(runs, spans, length as usize, WINDOWS);
        Survey { windows, mean, scale, noise: noise.deviation.clone(), columns, coarseness, stride }
    }

    /// The sum of squares that the terms leave of each column's changes, and all of it, both less the noise.
    fn squares(&self, windows: &Windows, terms: &[Term], columns: &[usize]) -> Vec<[f64; 2]> {
        let terms = &terms[..terms.len().min(windows.count() / WINDOWS_PER_TERM).max(1)];
        let changes: Mat<f64> = windows.changes(&columns.iter().copied().map(Term::state).collect::<Vec<_>>());
        let basis = Basis::of(windows.integrals(terms).as_ref(), 0..terms.len());
        let squares = |(changes, &column): (faer::ColRef<'_, f64>, &usize)| {
            let (noise, whole) = (windows.noise_gain() * self.noise[column].powi(2), changes.squared_norm_l2());
            [(basis.split(changes).1.squared_norm_l2() - noise).max(0.0), (whole - noise).max(noise).max(1e-300)]
        };
        changes.col_iter().zip(columns).map(squares).collect()
    }

    fn unexplained(&self, windows: &Windows, terms: &[Term], columns: &[usize]) -> f64 {
        let shares = self.squares(windows, terms, columns).into_iter().map(|[left, whole]| left / whole);
        shares.sum::<f64>() / columns.len() as f64
    }

    /// Terms that can stand for any smooth function of the columns, of which some may be angles.
    fn any_function(&self, angles: &[Angle]) -> Vec<Term> {
        let variables = |&column: &usize| match angles.iter().find(|angle| angle.state == column) {
            Some(angle) => {
                ["sin", "cos"].map(|f| format!("{f}({} * {{{column}}})", number(TAU / angle.period))).to_vec()
            }
            None => vec![format!("({{{column}}} - {}) / {}", number(self.mean[column]), number(self.scale[column]))],
        };
        let variables: Vec<String> = self.columns.iter().flat_map(variables).collect();
        let mut random = Random::seed_from_u64(0);
        let ridge = |_| {
            let mut part = || {
                let weight = 0.6 * random.sample::<f64, _>(StandardNormal);
                format!("{weight} * {}", variables[random.random_range(0..variables.len())])
            };
            let parts = [part(), part(), part()].join(" + ");
            format!("tanh({parts} + {})", random.random_range(-1.0..1.0))
        };
        let products =
            (0..variables.len()).flat_map(|a| (0..=a).map(move |b| [a, b])).filter(|_| variables.len() <= FEW_COLUMNS);
        let products = products.map(|[a, b]| format!("{} * ({})", variables[a], variables[b]));
        let all =
            ["1".to_owned()].into_iter().chain(variables.clone()).chain(products).chain((0..RANDOM_TERMS).map(ridge));
        all.map(Term::new).collect()
    }

    /// Whether the state leaves the rates of these columns open, as it does if they are positions without velocities.
    pub fn lacks_velocities(&self, columns: &[usize], angles: &[Angle]) -> bool {
        // Among many states a rate is hard to find even if it is there.
        let open = if self.columns.len() <= FEW_COLUMNS { 0.45 } else { 0.8 };
        self.windows.count() >= WINDOWS_PER_TERM * (self.columns.len() + 1)
            && self.unexplained(&self.windows, &self.any_function(angles), columns) > open
    }

    /// Whether the rates are far better explained if a column is an angle than if it is not.
    pub fn is_angle(&self, angle: Angle, others: &[Angle]) -> bool {
        let left = |angles: &[Angle]| self.unexplained(&self.windows, &self.any_function(angles), &self.columns);
        let plain = left(others);
        plain > 1e-3 && left(&[others, &[angle]].concat()) < 0.7 * plain
    }

    /// Whether a position's rate is its velocity, as nearly as any combination of the columns is.
    pub fn is_velocity(&self, Pair { position, velocity }: Pair) -> bool {
        let changes = self.windows.changes(&[Term::state(position)]);
        let left = (&changes - self.windows.integrals(&[Term::state(velocity)])).squared_norm_l2();
        let noise = self.windows.noise_gain() * self.noise[position].powi(2);
        let allowed = 2.0 * noise + self.coarseness * changes.squared_norm_l2();
        left < allowed || left < allowed + 4.0 * self.squares(&self.windows, &self.any_function(&[]), &[position])[0][0]
    }

    /// The grid on which one stencil explains most of the rates. If it is `wanted`, the one on which it explains most.
    pub fn grid(&self, width: usize, is_wanted: bool) -> Option<Grid> {
        let layouts = [(1, false), (2, false), (2, true), (3, false), (3, true)].into_iter();
        let fewest = if is_wanted { 3 } else { FEWEST_POINTS };
        let grids = layouts.filter(|&(fields, _)| width.is_multiple_of(fields) && width / fields >= fewest);
        let left = |(fields, is_interleaved)| {
            let grid = Grid { points: width / fields, fields, is_interleaved };
            let firsts: Vec<usize> = (0..fields).map(|field| grid.state(field, 0)).collect();
            let left = self.unexplained(&self.windows.around(&grid), &Library::for_grid_flows(&grid)[1], &firsts);
            // More fields always explain as much, so they have to explain clearly more.
            (left + 0.01 * fields as f64, grid)
        };
        let best = grids.map(left).min_by(|a, b| a.0.total_cmp(&b.0));
        best.filter(|&(left, _)| is_wanted || left < 0.15).map(|(_, grid)| grid)
    }
}
