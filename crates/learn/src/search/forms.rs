//! The terms that a search may use: a monomial times some factors, which may have constants inside.

use std::f64::consts::PI;

use crate::Evidence;
use crate::symbolic::{Library, Term};

const MOST_FACTORS: usize = 3;
const MOST_CONSTANTS: usize = 4;
const MOST_DEGREE: usize = 5;

#[derive(Clone, Debug)]
pub struct Factor {
    term: Term,
    /// For each constant, how far it can move before the factor changes much. It is zero for one that is a scale.
    reaches: Vec<f64>,
}

#[derive(Clone, Debug)]
pub struct Form {
    /// The states of the monomial, in order.
    monomial: Vec<usize>,
    factors: Vec<Factor>,
    pub term: Term,
    pub reaches: Vec<f64>,
}

/// What one constant of a shape is tried at. All are in the state's own units, so that those change nothing.
#[derive(Clone, Copy)]
enum Try {
    /// Of either sign, and only positive.
    Rate,
    Frequency,
    /// A size of the state at which a law saturates.
    Half,
    /// A value within its range.
    Centre,
    /// A shift of the phase by parts of a half turn, at the frequency before it.
    Phase,
    Exponent,
    Steepness,
    /// Of the state to another.
    Ratio,
    /// The Arrhenius temperature.
    Barrier,
}

#[derive(Clone, Copy, PartialEq)]
enum Needs {
    Nothing,
    /// The state is above zero, or never below it by more than its noise.
    Positive,
    Amount,
    /// It has both signs.
    Signed,
    /// It is of a size at which an exponential or a wave with no scale can be resolved.
    Tame,
}

/// Factors of a state `#`, in which `$` is another. Each has its constants, and the highest degree of a monomial that it
/// is first tried with. Products beyond those come from growing a term that has been found.
const SHAPES: [(&str, Needs, &[Try], usize); 22] = [
    ("exp(-#)", Needs::Tame, &[], 1),
    ("exp(#)", Needs::Tame, &[], 1),
    ("tan(#)", Needs::Tame, &[], 0),
    ("1 / tan(#)", Needs::Tame, &[], 0),
    ("log(#)", Needs::Positive, &[], 1),
    ("sqrt(#)", Needs::Positive, &[], 1),
    ("1 / #", Needs::Positive, &[], 2),
    ("1 / #^2", Needs::Positive, &[], 1),
    ("abs(#)", Needs::Signed, &[], 1),
    ("sin(@0 * #)", Needs::Nothing, &[Try::Frequency], 0),
    ("cos(@0 * #)", Needs::Nothing, &[Try::Frequency], 0),
    ("sin(@0 * (# - @1))", Needs::Nothing, &[Try::Frequency, Try::Phase], 0),
    ("exp(@0 * #)", Needs::Nothing, &[Try::Rate], 1),
    ("exp(-@0 / #)", Needs::Positive, &[Try::Barrier], 1),
    ("#^@0", Needs::Positive, &[Try::Exponent], 0),
    ("tanh(@0 * #)", Needs::Signed, &[Try::Frequency], 0),
    ("1 / (1 + exp(@0 * (# - @1)))", Needs::Nothing, &[Try::Rate, Try::Centre], 0),
    ("1 / (@0 + #)", Needs::Amount, &[Try::Half], 2),
    ("1 / (@0^2 + #^2)", Needs::Nothing, &[Try::Half], 2),
    ("#^@1 / (@0^@1 + #^@1)", Needs::Positive, &[Try::Half, Try::Steepness], 0),
    ("1 / (@0^@1 + #^@1)", Needs::Positive, &[Try::Half, Try::Steepness], 0),
    ("1 / (# + @0 * $)", Needs::Amount, &[Try::Ratio], 2),
];

pub struct Grammar {
    /// Each state as it enters monomials.
    variables: Vec<Term>,
    states: Vec<usize>,
    /// With the degree of the monomials that each is first tried with.
    factors: Vec<(Factor, usize)>,
    waves: Vec<Factor>,
}

impl Factor {
    fn fixed(term: Term) -> Self {
        Factor { reaches: vec![0.0; term.constants.len()], term }
    }
}

impl Form {
    /// A term that has no parts to be told.
    pub fn whole(term: Term) -> Self {
        let factor = Factor::fixed(term.clone());
        Form { monomial: Vec::new(), reaches: factor.reaches.clone(), factors: vec![factor], term }
    }

    /// Its degree, if it is a monomial.
    pub fn degree(&self) -> Option<usize> {
        self.factors.is_empty().then_some(self.monomial.len())
    }

    /// With the constants that its term has now.
    fn factors(&self) -> Vec<Factor> {
        let mut factors = self.factors.clone();
        factors
            .iter_mut()
            .flat_map(|own| &mut own.term.constants)
            .zip(&self.term.constants)
            .for_each(|(own, now)| *own = *now);
        factors
    }
}

/// The values of a constant, each with its reach. `before` has those of the shape's earlier constants.
fn tries(evidence: &Evidence<'_>, kind: Try, [state, other]: [usize; 2], before: &[f64]) -> Vec<(f64, f64)> {
    let (scaling, [low, high]) = (&evidence.design.scaling, evidence.ranges[state]);
    let (mean, scale, size) = (scaling.mean[state], scaling.scale[state], high.max(-low));
    let scales = |unit: f64, values: &[f64]| values.iter().map(|value| (unit * value, 0.0)).collect();
    let places = |unit: f64, values: &[f64]| values.iter().map(|value| (mean + unit * value, unit)).collect();
    match kind {
        Try::Rate => scales(scale.recip(), &[-4.0, -1.5, -0.5, 0.5, 1.5, 4.0]),
        Try::Frequency => scales(scale.recip(), &[0.5, 0.9, 1.4, 2.0, 2.8]),
        Try::Half => scales(size, &[0.01, 0.03, 0.08, 0.17, 0.35, 0.7, 1.5]),
        Try::Centre => places(scale, &[-1.2, 0.0, 1.2]),
        Try::Phase => places(before[0].recip(), &[-0.25 * PI, 0.0, 0.25 * PI, 0.5 * PI]),
        Try::Exponent => scales(1.0, &[-1.5, -0.5, 0.3, 0.75, 1.4, 2.5]),
        Try::Steepness => scales(1.0, &[3.5]),
        Try::Ratio => scales((mean / scaling.mean[other]).abs(), &[0.1, 0.3, 1.0, 3.0, 10.0]),
        Try::Barrier => scales(mean * mean / scale, &[0.3, 1.0, 3.0]),
    }
}

fn meets(evidence: &Evidence<'_>, needs: Needs, state: usize) -> bool {
    let ([low, high], scale) = (evidence.ranges[state], evidence.design.scaling.scale[state]);
    match needs {
        Needs::Nothing => true,
        Needs::Positive => low > 0.0,
        Needs::Amount => evidence.is_amount(state),
        Needs::Signed => !evidence.is_amount(state) && high > 0.0,
        Needs::Tame => scale < 5.0 && high.max(-low) < 30.0,
    }
}

impl Grammar {
    /// Of terms that read some `states`.
    pub fn new(evidence: &Evidence<'_>, states: Vec<usize>) -> Self {
        let library = Library::new(evidence, states.clone());
        let waves: Vec<Factor> = library.waves().into_iter().map(Factor::fixed).collect();
        let mut factors: Vec<_> = waves.iter().map(|wave| (wave.clone(), 2)).collect();
        factors.extend(library.forces("1 / #^1.5").into_iter().map(|force| (Factor::fixed(force), 0)));
        // A prediction starts from an angle that has been wrapped, so only its waves mean anything.
        let wraps =
            |state: &usize| evidence.design.angles.iter().any(|own| own.state == *state && own.wraps_at.is_some());
        let states: Vec<usize> = states.into_iter().filter(|state| !wraps(state)).collect();
        for (shape, needs, constants, degree) in SHAPES {
            let fit: Vec<usize> = states.iter().copied().filter(|&state| meets(evidence, needs, state)).collect();
            let pairs = fit.iter().flat_map(|&a| fit.iter().map(move |&b| [a, b]));
            for pair in pairs.filter(|[a, b]| if shape.contains('$') { a < b } else { a == b }) {
                let [own, other] = pair.map(|state| Term::state(state).pattern);
                let first = Factor::fixed(Term::new(shape.replace('#', &own).replace('$', &other)));
                let longer = |factor: Factor, kind: Try| {
                    tries(evidence, kind, pair, &factor.term.constants).into_iter().filter(|own| own.0.is_finite()).map(
                        move |(value, reach)| {
                            let mut factor = factor.clone();
                            factor.term.constants.push(value);
                            factor.reaches.push(reach);
                            factor
                        },
                    )
                };
                let all = constants
                    .iter()
                    .fold(vec![first], |all, &kind| all.into_iter().flat_map(|own| longer(own, kind)).collect());
                factors.extend(all.into_iter().map(|factor| (factor, degree)));
            }
        }
        let variables = library.variables(&(0..evidence.runs.width()).collect::<Vec<_>>());
        Grammar { variables, states, factors, waves }
    }

    /// The product, unless it is too long to read or has a state both above and below the line.
    fn product(&self, mut monomial: Vec<usize>, mut factors: Vec<Factor>) -> Option<Form> {
        let divisor = |factor: &Factor| factor.term.pattern.strip_prefix("1 / ").map(str::to_owned);
        monomial.sort_unstable();
        factors.sort_by_cached_key(|factor| (divisor(factor).is_some(), factor.term.pattern.clone()));
        let reaches: Vec<f64> = factors.iter().flat_map(|factor| factor.reaches.clone()).collect();
        let cancels = |factor: &Factor| {
            let power = divisor(factor).unwrap_or_else(|| factor.term.pattern.clone());
            monomial.iter().any(|&state| power.starts_with(&Term::state(state).pattern) && !power.contains(' '))
        };
        if factors.len() > MOST_FACTORS
            || reaches.len() > MOST_CONSTANTS
            || monomial.len() > MOST_DEGREE
            || factors.iter().any(cancels)
        {
            return None;
        }
        let power = |same: &[usize]| match &self.variables[same[0]] {
            variable if same.len() == 1 => variable.clone(),
            variable => Term::new(format!("{}^{}", variable.pattern, same.len())),
        };
        let is_twin = |a: &Factor, b: &Factor| a.term == b.term && self.waves.iter().any(|wave| wave.term == a.term);
        let squared = factors.chunk_by(is_twin).map(|same| match same {
            [factor] => factor.term.clone(),
            _ => Term::new(format!("{}^{}", same[0].term.pattern, same.len())),
        });
        let term =
            monomial.chunk_by(|a, b| a == b).map(power).chain(squared).fold(Term::new("1"), |all, own| all.times(&own));
        Some(Form { monomial, factors, term, reaches })
    }

    fn monomials(&self, degree: usize) -> Vec<Vec<usize>> {
        let longer = |own: &Vec<usize>| {
            let later = self.states.iter().filter(|&state| own.last().is_none_or(|last| last <= state));
            later.map(|&state| [&own[..], &[state]].concat()).collect::<Vec<_>>()
        };
        std::iter::successors(Some(vec![Vec::new()]), |all| Some(all.iter().flat_map(longer).collect()))
            .take(degree + 1)
            .flatten()
            .collect()
    }

    /// The terms that a search begins with.
    pub fn first(&self) -> Vec<Form> {
        let monomials = [0, 1, 2, MOST_DEGREE].map(|degree| self.monomials(degree));
        let mut products: Vec<_> = monomials[3].iter().map(|own| (own.clone(), Vec::new())).collect();
        for (factor, degree) in &self.factors {
            products.extend(monomials[*degree].iter().map(|own| (own.clone(), vec![factor.clone()])));
        }
        for (k, a) in self.waves.iter().enumerate() {
            products.extend(self.waves[k..].iter().map(|b| (Vec::new(), vec![a.clone(), b.clone()])));
        }
        products.into_iter().filter_map(|(monomial, factors)| self.product(monomial, factors)).collect()
    }

    /// The terms that have one factor or one state less than a form.
    pub fn shrunk(&self, form: &Form) -> Vec<Form> {
        let (monomial, factors) = (&form.monomial, form.factors());
        let fewer = (0..factors.len()).map(|k| (monomial.clone(), without(&factors, k)));
        let lower = (0..monomial.len()).map(|k| (without(monomial, k), factors.clone()));
        fewer.chain(lower).filter_map(|(monomial, factors)| self.product(monomial, factors)).collect()
    }

    /// Those that have one more, or one for another.
    pub fn grown(&self, form: &Form) -> Vec<Form> {
        let mut products = Vec::new();
        for stem in self.shrunk(form).iter().chain([form]) {
            let (monomial, factors) = (&stem.monomial, stem.factors());
            products.extend(self.states.iter().map(|&state| ([&monomial[..], &[state]].concat(), factors.clone())));
            if monomial.len() == form.monomial.len() {
                products.extend(
                    self.factors
                        .iter()
                        .map(|(own, _)| (monomial.clone(), [&factors[..], std::slice::from_ref(own)].concat())),
                );
            }
        }
        products.into_iter().filter_map(|(monomial, factors)| self.product(monomial, factors)).collect()
    }
}

fn without<T: Clone>(all: &[T], index: usize) -> Vec<T> {
    [&all[..index], &all[index + 1..]].concat()
}
