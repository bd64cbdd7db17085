//! The kinds of term that formulas are made of, for some of the data's states.

use std::f64::consts::TAU;

use super::term::is_bracketed;
use super::{Term, number, simplest};
use crate::Evidence;

/// No family is larger than this, or than twice this where the states are many.
pub(super) const MOST_TERMS: usize = 720;
/// Up to this many coordinates, every way of making points of them is tried.
const FEW_COORDINATES: usize = 6;
/// A state this many deviations from zero is measured from its mean, or its powers could not be told apart.
const FAR_FROM_ZERO: f64 = 100.0;

pub struct Library<'a> {
    evidence: &'a Evidence<'a>,
    pub(super) states: Vec<usize>,
    /// The positions if there are any, and otherwise every state.
    pub(super) coordinates: Vec<usize>,
    pub(super) velocities: Vec<usize>,
}

fn pairs_of<T: Copy>(items: &[T]) -> Vec<(T, T)> {
    items.iter().enumerate().flat_map(|(k, &a)| items[k + 1..].iter().map(move |&b| (a, b))).collect()
}

pub(super) fn products(left: &[Term], right: &[Term]) -> Vec<Term> {
    left.iter().flat_map(|a| right.iter().map(move |b| a.times(b))).collect()
}

/// Each function, in which `#` stands for the argument, of each argument.
pub(super) fn applied(functions: &[&str], arguments: &[Term]) -> Vec<Term> {
    let apply = |function: &str, Term { pattern, .. }: &Term| {
        let bare = if is_bracketed(pattern) { &pattern[1..pattern.len() - 1] } else { pattern };
        Term::new(function.replace("(#)", &format!("({bare})")).replace('#', pattern))
    };
    functions.iter().flat_map(|function| arguments.iter().map(move |argument| apply(function, argument))).collect()
}

/// The monomials of one degree, those of fewer variables first. There are none if they would be too many.
pub(super) fn monomials(variables: &[Term], degree: usize) -> Vec<Term> {
    if (0..degree).fold(1.0, |count, k| count * (variables.len() + k) as f64 / (k + 1) as f64) > MOST_TERMS as f64 {
        return Vec::new();
    }
    let longer = |factors: Vec<usize>| {
        (factors.last().copied().unwrap_or(0)..variables.len()).map(move |next| [&factors[..], &[next]].concat())
    };
    let mut all = (0..degree).fold(vec![Vec::new()], |all, _| all.into_iter().flat_map(longer).collect());
    all.sort_by_key(|factors| factors.chunk_by(|a, b| a == b).count());
    let power = |same: &[usize]| match same.len() {
        1 => variables[same[0]].pattern.clone(),
        count => format!("{}^{count}", variables[same[0]].pattern),
    };
    all.iter().map(|all| Term::new(all.chunk_by(|a, b| a == b).map(power).collect::<Vec<_>>().join(" * "))).collect()
}

/// A coordinate of one point, less that of another or of the origin.
pub(super) type Component = (usize, Option<usize>);

pub(super) fn component((state, other): Component) -> Term {
    other.map_or(Term::state(state), |other| Term::new(format!("({{{state}}} - {{{other}}})")))
}

pub(super) fn dot(a: &[Component], b: &[Component]) -> Term {
    let parts: Vec<String> = a.iter().zip(b).map(|(&a, &b)| component(a).times(&component(b)).pattern).collect();
    Term::new(format!("({})", parts.join(" + ")))
}

impl<'a> Library<'a> {
    pub fn new(evidence: &'a Evidence<'a>, states: Vec<usize>) -> Self {
        let pairs = evidence.couplings.iter().filter(|pair| states.contains(&pair.position));
        let velocities: Vec<usize> = pairs.map(|pair| pair.velocity).filter(|state| states.contains(state)).collect();
        let coordinates = states.iter().copied().filter(|state| !velocities.contains(state)).collect();
        Library { evidence, states, coordinates, velocities }
    }

    pub fn variables(&self, states: &[usize]) -> Vec<Term> {
        let variable = |&state: &usize| {
            let (mean, scale) = (self.evidence.design.scaling.mean[state], self.evidence.design.scaling.scale[state]);
            let (origin, sign) = (number(simplest(mean.abs(), scale).1), if mean > 0.0 { '-' } else { '+' });
            let is_far = mean.abs() > FAR_FROM_ZERO * scale;
            if is_far { Term::new(format!("({{{state}}} {sign} {origin})")) } else { Term::state(state) }
        };
        states.iter().map(variable).collect()
    }

    pub fn linear(&self) -> Vec<Term> {
        self.variables(&self.states)
    }

    /// The states, and as many of their products as a family can hold.
    pub fn quadratic(&self) -> Vec<Term> {
        let linear = self.linear();
        let mut squares = monomials(&linear, 2);
        if squares.is_empty() {
            squares = applied(&["#^2"], &[&linear[..], &self.difference_terms()].concat());
        }
        [linear, squares].concat()
    }

    /// The quadratic terms if they leave room for others, and otherwise the squares of states and of neighbours' differences.
    pub(super) fn base(&self) -> Vec<Term> {
        let (all, linear) = (self.quadratic(), self.linear());
        let squares = applied(&["#^2"], &[&linear[..], &self.difference_terms()].concat());
        if all.len() > MOST_TERMS / 3 { [linear, squares].concat() } else { all }
    }

    pub(super) fn differences(&self) -> Vec<Component> {
        let all = &self.coordinates;
        let ring = || all.iter().copied().zip(all.iter().copied().cycle().skip(1)).collect();
        let pairs: Vec<_> = if all.len() <= FEW_COORDINATES { pairs_of(all) } else { ring() };
        pairs.into_iter().map(|(a, b)| (b, Some(a))).collect()
    }

    pub(super) fn difference_terms(&self) -> Vec<Term> {
        self.differences().into_iter().map(component).collect()
    }

    /// The coordinates and their differences.
    pub(super) fn arguments(&self) -> Vec<Term> {
        [self.variables(&self.coordinates), self.difference_terms()].concat()
    }

    /// The vectors between points, and from the origin to points, that the coordinates might make.
    pub(super) fn vectors(&self) -> Vec<Vec<Component>> {
        let (all, mut vectors) = (&self.coordinates, Vec::new());
        for dimension in [2, 3].into_iter().filter(|&d| all.len().is_multiple_of(d) && all.len() <= 18) {
            let count = all.len() / dimension;
            for [point_step, axis_step] in [[dimension, 1], [1, count]] {
                let point = |k: usize| (0..dimension).map(move |axis| all[k * point_step + axis * axis_step]);
                vectors.extend((0..count).map(|k| point(k).map(|state| (state, None)).collect()));
                let between = |(a, b)| point(b).zip(point(a).map(Some)).collect::<Vec<Component>>();
                vectors.extend(pairs_of(&(0..count).collect::<Vec<_>>()).into_iter().map(between));
            }
        }
        if all.len() <= FEW_COORDINATES {
            let is_apart =
                |&(a, b): &(Component, Component)| ![Some(a.0), a.1].iter().any(|&x| x == Some(b.0) || x == b.1);
            vectors.extend(pairs_of(&self.differences()).into_iter().filter(is_apart).map(|(a, b)| vec![a, b]));
            vectors.extend(pairs_of(all).into_iter().map(|(a, b)| vec![(a, None), (b, None)]));
        }
        let mut seen = std::collections::HashSet::new();
        vectors.retain(|vector| seen.insert(vector.clone()));
        vectors
    }

    pub(super) fn squared_distances(&self) -> Vec<Term> {
        self.vectors().iter().map(|vector| dot(vector, vector)).collect()
    }

    /// Squared distances and their rates, each of which may be a law by itself.
    pub fn rods(&self) -> Vec<Term> {
        let velocity =
            |state| self.evidence.couplings.iter().find(|pair| pair.position == state).map(|pair| pair.velocity);
        let rate = |vector: &Vec<Component>| {
            let moved =
                |&(a, b): &Component| Some((velocity(a)?, if let Some(b) = b { Some(velocity(b)?) } else { None }));
            Some(dot(vector, &vector.iter().map(moved).collect::<Option<Vec<_>>>()?))
        };
        [self.squared_distances(), self.vectors().iter().filter_map(rate).collect()].concat()
    }

    /// For each point, the terms of its squared distance from a pivot whose place is not known.
    pub fn circles(&self) -> Vec<Vec<Term>> {
        let points = self.vectors().into_iter().filter(|vector| vector.iter().all(|part| part.1.is_none()));
        points.map(|point| point.iter().copied().map(component).chain([dot(&point, &point)]).collect()).collect()
    }

    pub fn waves(&self) -> Vec<Term> {
        let phase = |component: Component| {
            let period =
                self.evidence.design.angles.iter().find(|angle| angle.state == component.0).map(|angle| angle.period);
            let argument = self::component(component);
            match period.filter(|&period| period != TAU) {
                Some(period) => Term::new(format!("pi * {} / {}", argument.pattern, number(period / 2.0))),
                None => argument,
            }
        };
        // A wave that the rows do not resolve is as good as noise, and its gradient is huge.
        let is_resolved = |state: usize| {
            let Evidence { design, split, noise, .. } = self.evidence;
            let change =
                design.scaling.scale[state] * design.scaling.rate[state] * split.step + 5.0 * noise.deviation[state];
            change < 1.5 && design.scaling.scale[state] < 1e3 || design.angles.iter().any(|angle| angle.state == state)
        };
        let components = self.coordinates.iter().map(|&state| (state, None)).chain(self.differences());
        let components = components.filter(|&(a, b)| is_resolved(a) && b.is_none_or(is_resolved));
        applied(&["cos(#)", "sin(#)"], &components.map(phase).collect::<Vec<_>>())
    }

    /// The states that keep one sign, each with that sign taken off.
    pub fn magnitudes(&self) -> Vec<Term> {
        let magnitude = |&state: &usize| match self.evidence.ranges[state] {
            [low, _] if low > 0.0 => Some(Term::state(state)),
            [_, high] if high < 0.0 => Some(Term::new(format!("(-{{{state}}})"))),
            _ => None,
        };
        self.states.iter().filter_map(magnitude).collect()
    }

    pub(super) fn exponentials(&self) -> Vec<Term> {
        let is_tame = |argument: &Term| argument.states().all(|state| self.evidence.design.scaling.scale[state] < 5.0);
        applied(&["exp(#)", "exp(-#)"], &self.arguments().into_iter().filter(is_tame).collect::<Vec<_>>())
    }

    pub(super) fn powers(&self) -> Vec<Term> {
        applied(&["#^3", "#^4"], &[self.linear(), self.difference_terms()].concat())
    }

    /// Polynomials from degree two up to `degree`, or nothing if there are too many.
    pub(super) fn polynomials(variables: &[Term], degree: usize) -> Vec<Term> {
        let all: Vec<Vec<Term>> = (2..=degree).map(|degree| monomials(variables, degree)).collect();
        if all.iter().any(Vec::is_empty) { Vec::new() } else { all.concat() }
    }

    /// Products of two velocities with a function of the coordinates, as a kinetic energy in angles has.
    pub(super) fn kinetic(&self, functions: &[Term]) -> Vec<Term> {
        products(&monomials(&self.variables(&self.velocities), 2), functions)
    }

    /// The velocities and their products.
    pub fn of_velocities(&self) -> Vec<Term> {
        let velocities = self.variables(&self.velocities);
        [monomials(&velocities, 2), velocities].concat()
    }

    /// The coordinates as they enter formulas, each with its state.
    pub fn tunable(&self) -> Vec<(usize, Term)> {
        self.coordinates.iter().copied().zip(self.variables(&self.coordinates)).collect()
    }
}

pub(super) fn distinct(mut terms: Vec<Term>) -> Vec<Term> {
    let mut seen = std::collections::HashSet::new();
    terms.retain(|term| seen.insert(term.pattern.clone()));
    terms
}
