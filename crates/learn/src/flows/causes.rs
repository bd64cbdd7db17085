//! Why no flow may follow some data.

use crate::symbolic::{Basis, Library, Term, number};
use crate::{Evidence, Span};

/// So many rows in a row at a column's very end are no peak.
const FLAT_ROWS: usize = 4;
/// Successive changes go together less than this in a random walk. Noise gives −1/2, and a smooth course nearly 1.
const UNRELATED: f64 = 0.2;
/// A clock must take the misses down to this share.
const TIMED: f64 = 0.5;
const WINDOWS: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cause {
    FewRows,
    /// A state stays at its least or its greatest value.
    Clipped(usize, f64),
    RandomWalk(usize),
    Drift,
    /// Something moves it that no column shows.
    Unseen,
}

impl Evidence<'_> {
    fn series(&self, state: usize) -> impl Iterator<Item = Vec<f64>> {
        let runs = self.unsmoothed.as_deref().unwrap_or(self.runs);
        self.split.training.iter().map(move |Span { rows, .. }| rows.clone().map(|row| runs.row(row)[state]).collect())
    }

    fn clipped(&self, state: usize) -> Option<Cause> {
        let all = self.series(state).flatten();
        let ends = all.fold([f64::MAX, f64::MIN], |[low, high], x| [low.min(x), high.max(x)]);
        // A slow signal of few digits stays at every value, so the end must hold far more rows than others do.
        let stays = |is_at: &dyn Fn(f64) -> bool| {
            self.series(state)
                .map(|own| {
                    own.windows(FLAT_ROWS).filter(|rows| is_at(rows[0]) && rows.iter().all(|&x| x == rows[0])).count()
                })
                .sum::<usize>()
        };
        let elsewhere = stays(&|x| !ends.contains(&x));
        ends.into_iter().find(|&end| stays(&|x| x == end) > FLAT_ROWS + elsewhere).map(|end| Cause::Clipped(state, end))
    }

    fn wanders(&self, state: usize) -> bool {
        let changes: Vec<Vec<f64>> =
            self.series(state).map(|own| own.windows(2).map(|two| two[1] - two[0]).collect()).collect();
        let sum = |lag: usize| changes.iter().map(|own| crate::statistics::dot(own, &own[lag..])).sum::<f64>();
        sum(1).abs() < UNRELATED * sum(0) && self.stride > 1.0
    }

    fn drifts(&self) -> bool {
        let (moving, windows) = (self.design.moving(), self.windows(1.5, WINDOWS));
        let library = Library::new(self, moving.clone());
        let plain = [vec![Term::new("1")], library.quadratic()].concat();
        let clock = Term::new(format!("({{{}}} - {})", self.runs.width(), number(windows.clock().0[0])));
        let timed = plain[..=moving.len()].iter().chain([&clock]).map(|term| term.times(&clock));
        let timed: Vec<Term> = plain.iter().cloned().chain(timed).collect();
        let changes = windows.changes(&moving.into_iter().map(Term::state).collect::<Vec<_>>());
        let left = |terms: &[Term]| {
            let basis = Basis::of(windows.integrals(terms).as_ref(), 0..terms.len());
            changes.col_iter().map(|own| basis.split(own).1.squared_norm_l2() / own.squared_norm_l2()).sum::<f64>()
        };
        4 * timed.len() <= windows.count() && left(&timed) < TIMED.powi(2) * left(&plain)
    }

    /// The likeliest.
    pub fn cause(&self) -> Cause {
        let measured = || self.design.moving().into_iter().filter(|state| !self.estimated.contains(state));
        let found =
            self.has_few_cells().then_some(Cause::FewRows).or_else(|| measured().find_map(|state| self.clipped(state)));
        let found = found.or_else(|| measured().find(|&state| self.wanders(state)).map(Cause::RandomWalk));
        found.unwrap_or_else(|| if self.drifts() { Cause::Drift } else { Cause::Unseen })
    }

    pub(super) fn has_few_cells(&self) -> bool {
        self.split.intervals() * (self.design.moving().len() - self.estimated.len()) < super::FEWEST_CELLS
    }
}
