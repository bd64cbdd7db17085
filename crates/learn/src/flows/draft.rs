//! A flow of formulas whose coefficients may still change.

use saltus_solve::Projection;

use crate::symbolic::{Coefficients, Numbers, Sum, Tariff, Term};
use crate::{Candidate, Design, Equations, Evidence, Mechanics, Pair, Solving, Switching};

const FEW_NUMBERS: usize = 4;

#[derive(Clone, Default)]
pub struct Draft {
    /// Each state's rate or, `on_grid`, each field's at the first point.
    pub rates: Vec<Option<Sum>>,
    pub on_grid: bool,
    pub machine: Option<Machine>,
    /// If there is one, it has the rates.
    pub switch: Option<Box<Switch>>,
    /// The share of each state's rate that the formulas leave.
    pub left: Vec<f64>,
}

#[derive(Clone)]
pub struct Switch {
    pub guard: Sum,
    pub above: Draft,
    pub below: Draft,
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

    pub fn count(&self) -> usize {
        Numbers::of(&self.clone().coefficients()).values.len()
    }

    /// Of its terms' forms.
    pub fn price(&self, tariff: &Tariff) -> f64 {
        tariff.forms(&self.clone().coefficients().into_iter().map(|own| &*own.1).collect::<Vec<_>>())
    }

    /// The sums whose numbers were fitted, each under the name of its state or of its part in mechanics.
    pub fn sums<'a>(&'a self, symbols: &'a [String]) -> impl Iterator<Item = (&'a str, &'a Sum)> {
        let rates = self
            .rates
            .iter()
            .zip(symbols)
            .filter(|_| !self.on_grid)
            .filter_map(|(sum, name)| Some((&name[..], sum.as_ref()?)));
        rates.chain(self.machine.iter().flat_map(|own| [("energy", &own.energy), ("friction", &own.friction)]))
    }

    /// Whether no rate has more than a few numbers.
    pub fn is_short(&self) -> bool {
        let numbers = |sum: &Sum| {
            sum.terms
                .iter()
                .zip(&sum.coefficients)
                .filter(|own| *own.1 != 0.0)
                .map(|own| 1 + own.0.constants.len())
                .sum::<usize>()
        };
        self.rates.iter().flatten().all(|sum| numbers(sum) <= FEW_NUMBERS)
            && self.switch.iter().all(|own| own.above.is_short() && own.below.is_short())
    }

    /// Whether its rates differ from another's in their numbers alone.
    pub fn has_terms_of(&self, other: &Draft) -> bool {
        let patterns = |draft: &Draft| {
            draft
                .rates
                .iter()
                .flatten()
                .map(|sum| sum.terms.iter().map(|term| term.pattern.clone()).collect::<Vec<_>>())
                .collect::<Vec<_>>()
        };
        patterns(self) == patterns(other)
    }

    pub fn is_timed(&self, evidence: &Evidence<'_>) -> bool {
        self.rates.iter().flatten().flat_map(Sum::states).any(|state| state == evidence.runs.width())
    }

    /// The rates' formulas, and the switches among them, which are within those that `sides` has.
    fn written(&self, symbols: &[String], sides: Vec<String>, switches: &mut Vec<Switching>) -> Vec<Option<String>> {
        let Some(switch) = &self.switch else {
            return self.rates.iter().map(|rate| Some(rate.as_ref()?.text(symbols))).collect();
        };
        let guard = switch.guard.text(symbols);
        switches.push(Switching { guard: guard.clone(), within: sides.clone() });
        let [above, below] = [(&switch.above, guard.clone()), (&switch.below, format!("-({guard})"))]
            .map(|(side, positive)| side.written(symbols, [&sides[..], &[positive]].concat(), switches));
        let either = |(a, b): (Option<String>, Option<String>)| match (a?, b?) {
            (a, b) if a == b => Some(a),
            (a, b) => Some(format!("if({guard} > 0, {a}, {b})")),
        };
        above.into_iter().zip(below).map(either).collect()
    }

    /// The coefficients that the data has to settle, with their terms.
    pub fn coefficients(&mut self) -> Coefficients<'_> {
        if let Some(Switch { guard, above, below }) = self.switch.as_deref_mut() {
            let own = guard.coefficients.iter_mut().zip(&mut guard.terms).skip(1).filter(|(c, _)| **c != 0.0);
            return own.chain(above.coefficients()).chain(below.coefficients()).collect();
        }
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
        let (symbols, mut switches) = (&evidence.design.timed_symbols(), Vec::new());
        let rates = match evidence.design.grid.filter(|_| self.on_grid) {
            Some(grid) => {
                let rate = |(field, point): (usize, usize)| {
                    Some(
                        self.rates[field]
                            .as_ref()?
                            .written(|term| term.text(&|k| symbols[grid.shifted(k, point)].clone())),
                    )
                };
                (0..evidence.runs.width()).map(|state| rate(grid.place(state))).collect()
            }
            None => self.written(symbols, Vec::new(), &mut switches),
        };
        let mechanics = self.machine.as_ref().map(|machine| Mechanics {
            pairs: machine.pairs.clone(),
            energy: machine.energy.text(symbols),
            constraints: machine.constraints.clone(),
            friction: machine.friction.text(symbols),
        });
        Candidate {
            design: Design { equations: Equations { rates, mechanics, switches }, ..evidence.design.clone() },
            weights: Vec::new(),
            solving: Solving { projection: Projection::None, step: evidence.split.step, scheme: None },
        }
    }
}
