//! What a formula costs in the evidence: −2 times the logarithm of its prior, and the price of its numbers
//! under Zellner's prior, as in the criterion gMDL (Hansen and Yu, 2001).
//!
//! The prior is that of writing a term at random. Each further factor comes with odds of one half, its states are any
//! of the choices, and a function, a division or a broken power is one of [`FUNCTIONS`] kinds.

use std::f64::consts::LN_2;

use super::Term;

const FUNCTIONS: f64 = 16.0;

#[derive(Clone, Copy)]
pub struct Tariff {
    /// How many states a term may read.
    pub states: usize,
    /// The measured cells, and how many of them are worth one that is independent.
    pub cells: f64,
    pub redundancy: f64,
    /// What the fit leaves, in deviations of the states.
    pub noise: f64,
}

impl Tariff {
    fn independent(&self) -> f64 {
        self.cells / self.redundancy
    }

    /// Of one more fitted number: it could have moved the states by a deviation, and is known to within its error.
    pub fn number(&self) -> f64 {
        self.independent().ln().max(2.0) + self.clarity()
    }

    fn clarity(&self) -> f64 {
        -2.0 * self.noise.min(1.0).ln()
    }

    /// Of them all. They share that deviation, and the noise is measured by the cells that they leave to spare.
    pub fn numbers(&self, count: usize) -> f64 {
        let (count, independent) = (count as f64, self.independent());
        let spare = (1.0 - count / self.cells).max(0.0);
        count * (independent / count.max(1.0)).ln().max(2.0) + count.min(0.5 * independent) * self.clarity()
            - independent * spare.ln()
    }

    /// Of a term's form, without its numbers.
    pub fn form(&self, Term { pattern, .. }: &Term) -> f64 {
        let (mut degree, mut functions) = (pattern.matches('{').count(), pattern.matches('/').count());
        for (before, after) in pattern.match_indices('^').map(|(at, _)| (&pattern[..at], &pattern[at + 1..])) {
            let is_of_constant = before.trim_end_matches(|c: char| c.is_ascii_digit()).ends_with('@');
            match after.split([' ', ')']).next().and_then(|power| power.parse::<usize>().ok()) {
                _ if is_of_constant => {}
                Some(power) => degree += power - 1,
                None => functions += 1,
            }
        }
        functions += pattern.as_bytes().windows(2).filter(|two| two[0].is_ascii_alphabetic() && two[1] == b'(').count();
        let choices: f64 = (0..degree).map(|k| ((self.states + k) as f64 / (k + 1) as f64).ln()).sum();
        2.0 * (degree as f64 * LN_2 + choices + functions as f64 * FUNCTIONS.ln())
    }

    /// Of the plainest term that reads a state, with its coefficient.
    pub fn least(&self) -> f64 {
        self.number() + self.form(&Term::state(0))
    }

    /// Of all the terms of a flow.
    pub fn forms(&self, terms: &[&Term]) -> f64 {
        let own = |(k, term): (usize, &&Term)| {
            if terms[..k].iter().any(|other| other.is_kin(term)) { self.repeat(term) } else { self.form(term) }
        };
        terms.iter().enumerate().map(own).sum()
    }

    /// Of a term whose kin another rate has: one toss says so, one says which, and then comes any numerator.
    pub fn repeat(&self, term: &Term) -> f64 {
        self.form(term).min(4.0 * LN_2 + self.form(&Term::new(term.split().0)))
    }
}
