//! Why no flow may follow some data.

use crate::Evidence;
use crate::statistics::dot;
use crate::symbolic::{Basis, Library, Term, number};

/// So many rows in a row at a column's very end are no peak.
const FLAT_ROWS: usize = 4;
/// Changes so many rows apart go together less than this in a random walk. Noise makes neighbours differ, and a smooth
/// course makes all alike, so the two can cancel at one lag but not at all.
const LAGS: [usize; 4] = [1, 2, 4, 8];
const UNRELATED: f64 = 0.1;
/// A clock must take the misses down to this share.
const TIMED: f64 = 0.2;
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
        runs.iter().map(move |run| run.values.iter().skip(state).step_by(runs.width()).copied().collect())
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
        let sum = |lag: usize| changes.iter().map(|own| dot(own, own.get(lag..).unwrap_or_default())).sum::<f64>();
        !self.has_few_cells() && LAGS.iter().all(|&lag| sum(lag).abs() < UNRELATED * sum(0))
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

    fn measured(&self) -> impl Iterator<Item = usize> {
        self.design.moving().into_iter().filter(|state| !self.estimated.contains(state))
    }

    /// Short windows of one look like noise about a line, so no flow is confirmed by it.
    pub(super) fn random_walk(&self) -> Option<Cause> {
        self.measured().find(|&state| self.wanders(state)).map(Cause::RandomWalk)
    }

    /// A cause that the rows show by themselves, if there is one.
    pub(super) fn cause(&self) -> Option<Cause> {
        let found = self.has_few_cells().then_some(Cause::FewRows).or_else(|| self.random_walk());
        let found = found.or_else(|| self.measured().find_map(|state| self.clipped(state)));
        found.or_else(|| self.drifts().then_some(Cause::Drift))
    }

    pub(super) fn has_few_cells(&self) -> bool {
        self.split.intervals() * (self.design.moving().len() - self.estimated.len()) < super::FEWEST_CELLS
    }
}
