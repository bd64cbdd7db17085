//! The families of terms that laws, flows and events are sought among, the simplest first. In one large family, smooth
//! terms would imitate each other.

use super::library::{Component, MOST_TERMS, applied, component, distinct, dot, monomials, products};
use super::{Library, Term};
use crate::Grid;

/// A stencil reaches this many points to each side.
const REACH: usize = 2;

pub struct Family {
    pub terms: Vec<Term>,
    /// Whether it has polynomials of degree two at most.
    pub is_plain: bool,
}

impl Library<'_> {
    /// Families for laws.
    pub fn for_laws(&self) -> Vec<Family> {
        let (linear, distances, magnitudes) = (self.linear(), self.squared_distances(), self.magnitudes());
        let (waves, exponentials, powers) = (self.waves(), self.exponentials(), self.powers());
        let inverse = applied(&["1 / sqrt(#)"], &distances);
        let logarithms = applied(&["log(#)"], &[&magnitudes[..], &distances].concat());
        let roots = applied(&["1 / #", "1 / #^2", "sqrt(#)", "# * log(#)"], &magnitudes);
        let (coordinates, cubic) = (self.variables(&self.coordinates), monomials(&linear, 3));
        let own_waves = applied(&["#^2"], &waves);
        let extras = [
            waves.clone(),
            inverse.clone(),
            logarithms.clone(),
            powers.clone(),
            exponentials.clone(),
            applied(&["sqrt(#)", "1 / #"], &distances),
            [&logarithms[..], &roots].concat(),
            cubic.clone(),
            [self.kinetic(&applied(&["#", "#^2"], &coordinates)), roots.clone(), waves.clone()].concat(),
            [waves.clone(), self.kinetic(&waves), own_waves.clone()].concat(),
            [waves.clone(), self.kinetic(&own_waves), products(&self.variables(&self.velocities), &own_waves)].concat(),
            [waves.clone(), products(&linear, &waves)].concat(),
            [self.kinetic(&coordinates), products(&coordinates, &inverse), inverse.clone()].concat(),
            [cubic.clone(), exponentials.clone(), products(&linear, &exponentials)].concat(),
            [&waves[..], &inverse, &logarithms, &powers, &exponentials, &roots].concat(),
            [cubic.clone(), monomials(&linear, 4)].concat(),
            [roots.clone(), products(&self.quadratic(), &applied(&["1 / #", "1 / #^2"], &magnitudes)), cubic].concat(),
            Self::polynomials(&linear, 6),
        ];
        let plain = [linear, self.quadratic()].map(|terms| Family { terms, is_plain: true });
        let others = extras.into_iter().filter(|extra| !extra.is_empty());
        let others = others.map(|extra| distinct([&self.base()[..], &extra].concat()));
        let others = others
            .filter(|terms| terms.len() <= MOST_TERMS.max(6 * self.states.len()).min(2 * MOST_TERMS))
            .map(|terms| Family { terms, is_plain: false });
        plain.into_iter().filter(|family| family.terms.len() <= 2 * MOST_TERMS).chain(others).collect()
    }

    /// Families for an energy.
    pub fn for_energy(&self) -> Vec<Vec<Term>> {
        let (waves, inverse) = (self.waves(), applied(&["1 / sqrt(#)"], &self.squared_distances()));
        let coordinates = self.variables(&self.coordinates);
        let (kinetic, springs) = (
            monomials(&self.variables(&self.velocities), 2),
            [monomials(&coordinates, 2), coordinates.clone()].concat(),
        );
        let potentials = [
            coordinates,
            springs.clone(),
            waves.clone(),
            inverse,
            [waves.clone(), self.kinetic(&waves)].concat(),
            [&springs[..], &waves].concat(),
            [springs, applied(&["#^3", "#^4"], &self.arguments())].concat(),
        ];
        let families =
            potentials.into_iter().filter(|terms| !terms.is_empty()).map(|terms| [&kinetic[..], &terms].concat());
        families.filter(|terms| terms.len() <= MOST_TERMS).collect()
    }

    /// The components of central forces: each vector, times a `law` of its squared length.
    pub fn forces(&self, law: &str) -> Vec<Term> {
        let force = |vector: &Vec<Component>| {
            let parts: Vec<Term> = vector.iter().copied().map(component).collect();
            products(&parts, &applied(&[law], &[dot(vector, vector)]))
        };
        self.vectors().iter().flat_map(force).collect()
    }

    /// Families for rates.
    pub fn for_flows(&self) -> Vec<Vec<Term>> {
        let (linear, waves, velocities) = (self.linear(), self.waves(), self.variables(&self.velocities));
        let drag = applied(&["# * abs(#)"], &velocities);
        let forces = |law| self.forces(law);
        let squares = self.quadratic().split_off(linear.len());
        let inverses = applied(&["1 / #", "1 / #^2", "1 / #^3", "sqrt(#)", "log(#)"], &self.magnitudes());
        let extras = [
            squares.clone(),
            [waves.clone(), drag.clone()].concat(),
            [applied(&["#^2", "#^3"], &[&linear[..], &self.difference_terms()].concat()), drag].concat(),
            forces("1 / #^1.5"),
            [forces("1 / #"), forces("1 / sqrt(#)")].concat(),
            self.exponentials(),
            Self::polynomials(&linear, 3),
            [&squares[..], &waves, &products(&linear, &waves), &self.kinetic(&waves)].concat(),
            [&squares[..], &inverses, &products(&linear, &inverses), &applied(&["tanh(#)"], &linear)].concat(),
            [Self::polynomials(&linear, 3), inverses.clone(), products(&monomials(&velocities, 2), &inverses)].concat(),
            Self::polynomials(&linear, 5),
        ];
        let extras = [Vec::new()].into_iter().chain(extras.into_iter().filter(|extra| !extra.is_empty()));
        let families = extras.map(|extra| distinct([vec![Term::new("1")], linear.clone(), extra].concat()));
        families.filter(|terms| terms.len() <= 2 * MOST_TERMS).collect()
    }

    /// Families for the rates in one mode of a flow that switches.
    pub fn for_modes(&self) -> Vec<Vec<Term>> {
        let (linear, waves) = (self.linear(), self.waves());
        let drag = applied(&["# * abs(#)"], &self.variables(&self.velocities));
        let extras = [Vec::new(), [waves, drag].concat(), Self::polynomials(&linear, 2), Self::polynomials(&linear, 3)];
        let families = extras.map(|extra| [vec![Term::new("1")], linear.clone(), extra].concat());
        families
            .into_iter()
            .enumerate()
            .filter(|(k, terms)| *k == 0 || (linear.len() + 2..=40).contains(&terms.len()))
            .map(|(_, terms)| terms)
            .collect()
    }

    /// Terms that may each be a guard by itself, but for a level.
    pub fn for_plain_guards(&self) -> Vec<Term> {
        let states = self.coordinates.iter().chain(&self.velocities).copied().map(Term::state);
        states.chain(self.difference_terms()).chain(self.squared_distances()).take(MOST_TERMS / 4).collect()
    }

    /// Families for guards.
    pub fn for_guards(&self) -> Vec<Vec<Term>> {
        let coordinates = self.variables(&self.coordinates);
        let extras = [Vec::new(), Self::polynomials(&coordinates, 2), self.waves(), Self::polynomials(&coordinates, 4)];
        let families = extras
            .map(|extra| [&coordinates[..], &extra].concat())
            .into_iter()
            .chain([self.linear(), self.quadratic()]);
        families.filter(|terms| (2..=20).contains(&terms.len())).collect()
    }

    /// Families for updates.
    pub fn for_updates(&self) -> Vec<Vec<Term>> {
        let (linear, waves) = (self.linear(), self.waves());
        let extras = [
            Vec::new(),
            Self::polynomials(&linear, 2),
            [waves.clone(), products(&linear, &waves)].concat(),
            Self::polynomials(&linear, 3),
        ];
        extras.map(|extra| [&linear[..], &extra].concat()).into_iter().filter(|terms| terms.len() <= 60).collect()
    }

    /// The states at some offsets from a grid's first point.
    fn stencil(grid: &Grid, offsets: impl Iterator<Item = usize>) -> Vec<Term> {
        offsets.flat_map(|by| (0..grid.fields).map(move |field| Term::state(grid.state(field, by)))).collect()
    }

    /// Families for the rates at a grid's first point.
    pub fn for_grid_flows(grid: &Grid) -> Vec<Vec<Term>> {
        let linear = Self::stencil(grid, grid.points - REACH..=grid.points + REACH);
        let near = Self::stencil(grid, grid.points - 1..=grid.points + 1);
        let base = [vec![Term::new("1")], linear.clone(), monomials(&linear, 2)].concat();
        let extras = [Vec::new(), applied(&["sin(#)", "cos(#)", "tanh(#)"], &near), monomials(&near, 3)];
        extras.into_iter().map(|extra| [&base[..], &extra].concat()).collect()
    }

    /// Families of sums over a grid.
    pub fn for_grid_laws(grid: &Grid) -> Vec<Family> {
        let (own, wide) = (Self::stencil(grid, 0..1), Self::stencil(grid, 0..=REACH));
        let slope = |field| component((grid.state(field, 1), Some(grid.state(field, 0))));
        let slopes: Vec<Term> = (0..grid.fields).map(slope).collect();
        let begins_here = |term: &Term| term.states().any(|state| own.contains(&Term::state(state)));
        let mut quadratic =
            [own.clone(), applied(&["#^2"], &own), applied(&["#^2"], &slopes), monomials(&wide, 2)].concat();
        quadratic.retain(begins_here);
        let arguments = [&own[..], &slopes].concat();
        let extras = [
            Vec::new(),
            applied(&["#^3", "#^4"], &arguments),
            applied(&["cos(#)", "sin(#)", "exp(#)", "exp(-#)", "log(#)"], &arguments),
            Self::polynomials(&Self::stencil(grid, 0..2), 4).into_iter().filter(begins_here).collect(),
        ];
        let family = |extra: Vec<Term>| Family {
            is_plain: extra.is_empty(),
            terms: distinct([&quadratic[..], &extra].concat()).iter().map(|term| term.summed(grid)).collect(),
        };
        extras.into_iter().map(family).collect()
    }
}
