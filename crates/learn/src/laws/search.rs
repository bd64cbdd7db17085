//! Laws that are sums of library terms.
//!
//! The terms of a family are taken in order. One that those before it explain within runs leads a law, and is left out
//! from then on. So each law comes in its simplest terms, and free of the laws before it.

use faer::Mat;

use super::coefficients::{Formula, estimate};
use super::columns::{Columns, Probe};
use super::verdict::{Claim, EXACT, Verdict};
use super::{Finder, tuning};
use crate::symbolic::{Basis, Family, Library, Regression, Sum, Term};
use crate::{Evidence, Pace};

/// The tolerance for data from a careless solver, or with estimated velocities.
const ROUGH: f64 = 2e-4;
/// A rod in a laboratory keeps its length to this share, as lenses distort.
pub const RIGID: f64 = 1e-2;
/// A string on video is off by a few times what a tracker resolves, but by no more than this share of the motion.
const SLACK: f64 = 3.0;
const LOOSEST: f64 = 0.1;
/// A law that is not exact is believed only if it is as sparse as this.
const MOST_ROUGH_TERMS: usize = 12;
const ROWS_PER_TERM: usize = 5;
/// A family is given up after this many of its candidates have failed.
const MOST_FAILURES: usize = 20;

/// The drift that a law may have, as a share of the motion, and the most terms.
#[derive(Clone, Copy)]
struct Limits {
    tolerance: f64,
    terms: usize,
}

/// A family, and its columns once they have been needed.
struct Shelf {
    family: Family,
    columns: Option<(Columns, Mat<f64>)>,
}

pub fn rigid_tolerance(evidence: &Evidence<'_>) -> f64 {
    (10.0 * evidence.noise_level()).clamp(EXACT, RIGID)
}

impl Finder<'_> {
    pub(super) fn search_library(&mut self, pace: Pace<'_>) {
        let evidence = self.inspector.evidence;
        let (probe, library) = (Probe::new(&self.inspector, true), Library::new(evidence, evidence.design.moving()));
        let shelved = |families: Vec<Family>| {
            families.into_iter().map(|family| Shelf { family, columns: None }).collect::<Vec<_>>()
        };
        let (any, mut all) = (Limits { tolerance: EXACT, terms: usize::MAX }, shelved(library.for_laws()));
        if let Some(grid) = &evidence.design.grid {
            self.search(&probe, &mut shelved(Library::for_grid_laws(grid)), any, pace.part(0.0, 0.1));
            // Where the laws are sums over the grid, families of every point's terms would only repeat them.
            if self
                .laws
                .found
                .iter()
                .flat_map(|law| &law.formula)
                .any(|formula| !formula.sum.terms.iter().all(Term::is_linear))
            {
                all.truncate(1);
            }
        }
        if all.is_empty() {
            return;
        }
        let plain = all.iter().take_while(|shelf| shelf.family.is_plain).count();
        // A long sum of smooth terms can imitate a short one, so the short ones of every family come first.
        let short = evidence.design.moving().len() + 1;
        self.search(&probe, &mut all[..1], any, pace.part(0.0, 0.1));
        self.try_rods(&library, EXACT);
        // Within the noise, an arc of a circle is as much an arc of many ellipses.
        if evidence.is_noisy() && !evidence.pairs.is_empty() {
            let circles =
                || shelved(library.circles().into_iter().map(|terms| Family { terms, is_plain: true }).collect());
            self.search(
                &probe,
                &mut circles(),
                Limits { tolerance: rigid_tolerance(evidence), ..any },
                pace.part(0.1, 0.1),
            );
            if !evidence.estimated.is_empty() {
                let pixel = evidence.as_measured().noise_shares().into_iter().fold(0.0, f64::max);
                let loose = Limits { tolerance: (SLACK * pixel).min(LOOSEST), ..any };
                self.search(&Probe::new(&self.inspector, false), &mut circles(), loose, pace.part(0.1, 0.1));
            }
            self.add_rates_of_rods();
        }
        self.search(&probe, &mut all[1..plain], any, pace.part(0.1, 0.2));
        if evidence.is_noisy() {
            self.search_rigid(pace.part(0.2, 0.2));
        }
        self.search(&probe, &mut all[plain..], Limits { terms: short, ..any }, pace.part(0.2, 0.6));
        for known in [library.of_velocities(), library.quadratic()].into_iter().filter(|known| !known.is_empty()) {
            if self.wants_more() && pace.carry_on(0.6) {
                let tuned = tuning::best_terms(&self.inspector, &probe, &library, known);
                let family = Family { terms: [library.quadratic(), tuned.clone()].concat(), is_plain: false };
                let mut shelves = shelved(if tuned.is_empty() { Vec::new() } else { vec![family] });
                self.search(&probe, &mut shelves, Limits { terms: short + 2, ..any }, pace.part(0.6, 0.7));
            }
        }
        // Between events, a long formula bends to fit the rows that a slight break has spoiled.
        let any = if evidence.is_cut { Limits { terms: short, ..any } } else { any };
        self.search(&probe, &mut all[plain..], any, pace.part(0.7, 0.9));
        if !self.is_precise() && ROUGH * self.inspector.motion > 0.15 * evidence.noise_level() {
            self.try_rods(&library, ROUGH);
            self.search(&probe, &mut all, Limits { tolerance: ROUGH, ..any }, pace.part(0.9, 1.0));
        }
    }

    fn try_rods(&mut self, library: &Library<'_>, tolerance: f64) {
        for term in library.rods() {
            if self.wants_more() {
                self.consider(Formula::exact(Sum::of(term)), Claim { tolerance, terms: 1, is_plain: true });
            }
        }
    }

    /// Rods and hinges that hold less well than the noise says, and their rates.
    fn search_rigid(&mut self, pace: Pace<'_>) {
        let evidence = self.inspector.evidence;
        let positions: Vec<usize> = evidence.pairs.iter().map(|pair| pair.position).collect();
        if positions.len() < 2 {
            return;
        }
        let tolerance = rigid_tolerance(evidence);
        let (probe, positions) = (&Probe::new(&self.inspector, false), Library::new(evidence, positions));
        self.try_rods(&positions, tolerance);
        let family = Family { terms: positions.quadratic(), is_plain: true };
        self.search(probe, &mut [Shelf { family, columns: None }], Limits { tolerance, terms: usize::MAX }, pace);
        self.add_rates_of_rods();
    }

    fn add_rates_of_rods(&mut self) {
        let evidence = self.inspector.evidence;
        let of_positions =
            |sum: &Sum| sum.states().all(|state| evidence.pairs.iter().any(|pair| pair.position == state));
        let sums = self.laws.found.iter().filter_map(|law| law.formula.as_ref()).map(|formula| formula.sum.clone());
        for sum in sums.filter(of_positions).collect::<Vec<_>>() {
            self.add_rate_of(&sum);
        }
    }

    fn search(&mut self, probe: &Probe, shelves: &mut [Shelf], Limits { tolerance, terms }: Limits, pace: Pace<'_>) {
        let count = shelves.len() as f64;
        for (index, Shelf { family, columns }) in shelves.iter_mut().enumerate() {
            let is_supported = family.terms.len() * ROWS_PER_TERM <= self.inspector.training.freedom() as usize;
            if is_supported && self.wants_more() && pace.carry_on(index as f64 / count) {
                let prepare = || (probe.columns(&self.inspector, family.terms.clone()), probe.gradients(&family.terms));
                let (columns, gradients) = columns.get_or_insert_with(prepare);
                self.eliminate(probe, columns, gradients, Claim { tolerance, terms, is_plain: family.is_plain });
            }
        }
    }

    /// `claim` has the most terms that a law may have.
    fn eliminate(&mut self, probe: &Probe, columns: &Columns, gradients: &Mat<f64>, claim: Claim) {
        let (count, noise) = (columns.terms.len(), probe.noise);
        let limit = (claim.tolerance * self.inspector.motion).max(1.3 * noise);
        let (mut basis, mut failures) = (Basis::new(count, count), 0);
        for leading in 0..count {
            let (coefficients, rest) = basis.split(columns.changes.col(leading));
            let law =
                columns.law(leading, basis.terms(), coefficients.try_as_col_major().expect("it is owned").as_slice());
            let steepness = columns.steepness_of(&law);
            let is_known = |law: &faer::Col<f64>| {
                let gradients: Vec<f64> = (gradients * law).iter().copied().collect();
                self.inspector.novelty(gradients.chunks(self.inspector.evidence.runs.width()))
                    < self.inspector.least_novelty()
            };
            let drift = rest.norm_l2() / steepness.sqrt();
            if steepness == 0.0 || drift <= limit && is_known(&law) {
                continue;
            }
            if drift <= limit {
                let sparse = self.pruned(probe, columns, leading, basis.regress(columns.changes.col(leading)), drift);
                if is_known(&columns.law(leading, &sparse.terms, &sparse.coefficients)) {
                    continue;
                }
                let most = match drift <= EXACT * self.inspector.motion {
                    true if claim.is_plain => count,
                    true => 3 * MOST_ROUGH_TERMS.max(self.inspector.evidence.runs.width()),
                    false if !columns.terms[leading].is_linear() => MOST_ROUGH_TERMS,
                    false => count,
                };
                let (terms, most) = (sparse.terms.len() + 1, most.min(claim.terms));
                let claim =
                    Claim { terms, is_plain: claim.is_plain && (claim.tolerance == EXACT || terms <= 6), ..claim };
                if terms <= most
                    && self.consider(self.formula(probe, columns, leading, sparse), claim) != Verdict::Fails
                {
                    if !self.wants_more() {
                        return;
                    }
                    continue;
                }
                failures += 1;
                if failures == MOST_FAILURES {
                    return;
                }
            }
            basis.add(leading, columns.changes.col(leading));
        }
    }

    /// The fewest terms that drift about as little as all of them.
    fn pruned(
        &self,
        probe: &Probe,
        columns: &Columns,
        leading: usize,
        mut regression: Regression,
        drift: f64,
    ) -> Regression {
        let (noise, rows) = (probe.noise, self.inspector.training.freedom());
        let chance = self.inspector.evidence.noise.memory as f64 * (regression.terms.len() + 20) as f64 / rows;
        let is_noise = self.inspector.evidence.is_noisy() && drift < 1.3 * noise;
        let limit = if is_noise { drift * (1.008 + chance) } else { (3.0 * drift).max(1e-13) };
        let mut sparsest = regression.clone();
        while let Some((index, _)) = regression.weakest() {
            regression.fix(index, 0.0);
            if regression.terms.len() < 4 * MOST_ROUGH_TERMS
                || regression.terms.len().is_multiple_of(8)
                || !is_noise && regression.weakest().is_none_or(|(_, cost)| cost > 0.02 * regression.residual)
            {
                let steepness =
                    columns.steepness_of(&columns.law(leading, &regression.terms, &regression.coefficients));
                match (regression.residual / steepness).sqrt() {
                    now if now <= limit => sparsest = regression.clone(),
                    now if now > 30.0 * limit => break,
                    _ => {}
                }
            }
        }
        sparsest
    }

    /// Scales a law as an energy if it has a velocity's square, and otherwise by its first term of highest degree.
    fn formula(&self, probe: &Probe, columns: &Columns, leading: usize, sparse: Regression) -> Formula {
        let mut indices = sparse.terms;
        indices.push(leading);
        indices.sort_unstable();
        let mut terms: Vec<Term> = indices.into_iter().map(|index| columns.terms[index].clone()).collect();
        let is_kinetic = |term: &Term| self.inspector.evidence.is_kinetic(term);
        terms.sort_by_key(|term| (!is_kinetic(term), term.is_linear()));
        let scale = (0, if is_kinetic(&terms[0]) { 0.5 } else { 1.0 });
        estimate(&self.inspector, probe, terms, scale)
    }
}
