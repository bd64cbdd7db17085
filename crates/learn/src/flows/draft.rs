//! A flow of formulas whose coefficients may still change.

use faer::{Col, Mat, Side};
use saltus_solve::Projection;

use crate::least_squares::information;
use crate::symbolic::{Basis, Sum, Term};
use crate::{Candidate, Design, Equations, Evidence, Mechanics, Pair, Solving};

/// More coefficients than this are left as regression gave them.
const MOST_POLISHED: usize = 120;
/// The solutions in one pass of polishing: windows, times unknowns, times states.
const POLISHING_WORK: usize = 60_000;
/// A miss below this is a solver's.
const EXACT: f64 = 1e-7;

#[derive(Clone, Default)]
pub struct Draft {
    /// Each state's rate or, `on_grid`, each field's at the first point.
    pub rates: Vec<Option<Sum>>,
    pub on_grid: bool,
    pub machine: Option<Machine>,
    /// The share of each state's rate that the formulas leave.
    pub left: Vec<f64>,
}

/// [`Mechanics`], as sums.
#[derive(Clone)]
pub struct Machine {
    pub pairs: Vec<Pair>,
    pub energy: Sum,
    pub constraints: Vec<String>,
    pub friction: Sum,
}

impl Draft {
    pub fn most_left(&self) -> f64 {
        self.left.iter().copied().fold(0.0, f64::max)
    }

    pub fn is_short(&self) -> bool {
        self.rates.iter().flatten().all(|sum| sum.terms.len() <= 4)
    }

    fn terms(&self) -> usize {
        self.clone().coefficients().len()
    }

    /// The coefficients that the data has to settle, with their terms.
    fn coefficients(&mut self) -> Vec<(&mut f64, &mut Term)> {
        let is_velocity =
            |sum: &&mut Sum| sum.coefficients == [1.0] && sum.states().all(|k| sum.terms[0] == Term::state(k));
        let rates = self.rates.iter_mut().flatten().filter(|sum| !is_velocity(sum)).map(|sum| (sum, 0));
        // An energy's scale does not show in the motion.
        let machine =
            self.machine.iter_mut().flat_map(|machine| [(&mut machine.energy, 1), (&mut machine.friction, 0)]);
        let all =
            rates.chain(machine).flat_map(|(sum, fixed)| sum.coefficients.iter_mut().zip(&mut sum.terms).skip(fixed));
        all.filter(|(coefficient, _)| **coefficient != 0.0).collect()
    }

    pub fn candidate(&self, evidence: &Evidence<'_>) -> Candidate {
        let symbols = &evidence.design.symbols;
        let rates = match evidence.design.grid.filter(|_| self.on_grid) {
            Some(grid) => {
                let rate = |(field, point): (usize, usize)| {
                    Some(
                        self.rates[field]
                            .as_ref()?
                            .written(|term| term.text(&|k| symbols[grid.shifted(k, point)].clone())),
                    )
                };
                (0..symbols.len()).map(|state| rate(grid.place(state))).collect()
            }
            None => self.rates.iter().map(|rate| Some(rate.as_ref()?.text(symbols))).collect(),
        };
        let mechanics = self.machine.as_ref().map(|machine| Mechanics {
            pairs: machine.pairs.clone(),
            energy: machine.energy.text(symbols),
            constraints: machine.constraints.clone(),
            friction: machine.friction.text(symbols),
        });
        Candidate {
            design: Design { equations: Equations { rates, mechanics }, ..evidence.design.clone() },
            weights: Vec::new(),
            solving: Solving { projection: Projection::None, step: evidence.split.step, scheme: None },
        }
    }

    /// Fits the coefficients through the solver, drops those that turn out to be nothing, and rounds the rest.
    /// Says whether the flow then explains the rows as far as noise allows.
    pub fn polish(&mut self, evidence: &Evidence<'_>) -> bool {
        let (mut relative, free) = (self.clone(), evidence.uncertain());
        let count = Some(self.terms()).filter(|&count| count <= MOST_POLISHED).unwrap_or(0);
        for (index, (_, term)) in relative.coefficients().into_iter().take(count).enumerate() {
            *term = Term::new(format!("{} * {}", Design::parameter(index), term.pattern));
        }
        let most = (POLISHING_WORK / (count + free.len() + 1) / evidence.runs.width()).clamp(4, 150);
        let (reach, rows) = if free.is_empty() { (1.0, [4, 12]) } else { (5.0, [12, 150]) };
        let windows = evidence.shots(&evidence.split.training, reach, rows, most);
        let (rows, measured) = (windows[0].times.len(), evidence.emphasis().iter().filter(|&&e| e > 0.0).count());
        let freedom = (windows.len() * (rows * measured).saturating_sub(free.len())).max(1) as f64;

        let mut shooting = relative.candidate(evidence).shooting(evidence, count, windows);
        if !free.is_empty() {
            shooting.descend(count, &free, rows.div_ceil(3).max(4), 2);
        }
        let cost = shooting.descend(count, &free, rows, 8);
        let miss = (cost / freedom).sqrt();
        trace!("polish {count} miss {miss:.2e}"); //TRACE
        let is_noise = evidence.is_noisy() && miss < 1.1 * evidence.noise_level();

        if count > 0 {
            let information = information(&shooting.linearise(count, &free, rows), count);
            let mut own = self.coefficients();
            own.truncate(count);
            let ridged =
                Mat::from_fn(count, count, |i, j| information[(i, j)] * if i == j { 1.0 + 1e-13 } else { 1.0 });
            let values = Col::from_fn(count, |k| *own[k].0 * shooting.weights[k]);
            let root =
                ridged.llt(Side::Lower).map(|root| Mat::from_fn(count, count, |i, j| root.L()[(j, i)] / *own[j].0));
            own.iter_mut().zip(values.iter()).for_each(|((coefficient, _), value)| **coefficient = *value);
            if let Ok(root) = root {
                let mut fit = Basis::of(root.as_ref(), 0..count).regress((&root * &values).as_ref());
                let chance = 9.0 * evidence.noise.memory as f64 * cost / freedom;
                let allowance = if is_noise {
                    chance
                } else if miss < EXACT {
                    cost.max(1e-27 * freedom)
                } else {
                    chance.max(0.002 * cost)
                };
                fit.prune(|_, cost| cost < 2.0 * allowance);
                own.iter_mut().for_each(|(coefficient, _)| **coefficient = 0.0);
                fit.rounded(allowance).into_iter().for_each(|(index, value)| *own[index].0 = value);
            }
        }
        is_noise || miss < EXACT
    }
}
