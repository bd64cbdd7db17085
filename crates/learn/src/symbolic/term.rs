//! Terms and their sums, as the text of formulas.

use crate::Grid;

/// A formula in which `{k}` stands for state `k`, and `@k` for its constant `k`. It binds as tightly as a product.
#[derive(Clone, Debug)]
pub struct Term {
    pub pattern: String,
    /// Ten at most.
    pub constants: Vec<f64>,
    /// Once it has been fitted, its coefficient and its constants before rounding, each with its standard error.
    pub estimates: Vec<[f64; 2]>,
    /// If this is a sum over a grid, its part at the first point.
    pub stencil: Option<String>,
}

impl PartialEq for Term {
    fn eq(&self, other: &Self) -> bool {
        self.pattern == other.pattern && self.constants == other.constants
    }
}

impl Term {
    pub fn new(pattern: impl Into<String>) -> Self {
        Term { pattern: pattern.into(), constants: Vec::new(), estimates: Vec::new(), stencil: None }
    }

    pub fn state(state: usize) -> Self {
        Term::new(format!("{{{state}}}"))
    }

    pub fn times(&self, other: &Term) -> Term {
        let factor = other.filled(&|k| format!("@{}", self.constants.len() + k)).pattern;
        let pattern = match factor.strip_prefix("1 /") {
            _ if factor == "1" => return self.clone(),
            _ if self.pattern == "1" => return other.clone(),
            _ if self.pattern == factor => format!("{factor}^2"),
            Some(divisor) => format!("{} /{divisor}", self.pattern),
            None => format!("{} * {factor}", self.pattern),
        };
        Term { constants: [&self.constants[..], &other.constants].concat(), ..Term::new(pattern) }
    }

    /// With some text in the place of each constant.
    pub fn filled(&self, constant: &dyn Fn(usize) -> String) -> Term {
        let mut parts = self.pattern.split('@');
        let first = parts.next().unwrap_or_default().to_owned();
        Term::new(parts.fold(first, |text, part| text + &constant(usize::from(part.as_bytes()[0] - b'0')) + &part[1..]))
    }

    /// The numerator and the long divisor of a term such as a central force's component, or else nothing and all of it.
    pub fn split(&self) -> (&str, &str) {
        self.pattern.split_once(" / (").filter(|_| self.constants.is_empty()).unwrap_or(("", &self.pattern))
    }

    /// Whether it is the other, but for such a numerator.
    pub fn is_kin(&self, other: &Term) -> bool {
        self.split().1 == other.split().1 && self.constants == other.constants
    }

    pub fn is_linear(&self) -> bool {
        !self.pattern.contains(|c: char| "*^/".contains(c) || c.is_alphabetic() && c != 'e')
    }

    /// The states in it, once for each time that they are written.
    pub fn states(&self) -> impl Iterator<Item = usize> {
        self.pattern.split(['{', '}']).skip(1).step_by(2).map(|index| index.parse().expect("braces hold an index"))
    }

    pub fn text(&self, name: &dyn Fn(usize) -> String) -> String {
        let names = self.states().map(name).chain([String::new()]);
        let pattern = self.filled(&|k| number(self.constants[k])).pattern;
        let pattern = [(" - -", " + "), ("(1 * ", "("), ("(-1 * ", "(-")]
            .iter()
            .fold(pattern, |text, (long, short)| text.replace(long, short));
        pattern.split(['{', '}']).step_by(2).zip(names).flat_map(|(text, name)| [text.to_owned(), name]).collect()
    }

    pub fn shifted(&self, grid: &Grid, by: usize) -> Term {
        Term::new(self.text(&|state| Term::state(grid.shifted(state, by)).pattern))
    }

    pub fn summed(&self, grid: &Grid) -> Term {
        let parts: Vec<String> = (0..grid.points).map(|by| self.shifted(grid, by).pattern).collect();
        Term { stencil: Some(self.pattern.clone()), ..Term::new(format!("({})", parts.join(" + "))) }
    }
}

/// The shortest text that reads back as the number.
pub fn number(value: f64) -> String {
    if value == 0.0 || (1e-4..1e7).contains(&value.abs()) { format!("{value}") } else { format!("{value:e}") }
}

#[derive(Clone, Debug, Default)]
pub struct Sum {
    pub terms: Vec<Term>,
    pub coefficients: Vec<f64>,
}

impl Sum {
    pub fn of(term: Term) -> Self {
        Sum { terms: vec![term], coefficients: vec![1.0] }
    }

    pub fn states(&self) -> impl Iterator<Item = usize> {
        self.terms.iter().flat_map(Term::states)
    }

    pub fn text(&self, symbols: &[String]) -> String {
        self.written(|term| term.text(&|state| symbols[state].clone()))
    }

    pub fn pattern(&self) -> String {
        self.written(|term| term.pattern.clone())
    }

    /// The sum, with each term as `write` gives it.
    pub fn written(&self, write: impl Fn(&Term) -> String) -> String {
        let mut text = String::new();
        for (term, &coefficient) in self.terms.iter().zip(&self.coefficients).filter(|(_, c)| **c != 0.0) {
            let signs = if text.is_empty() { ["", "-"] } else { [" + ", " - "] };
            text += signs[usize::from(coefficient < 0.0)];
            text += &multiple(coefficient.abs(), &write(term));
        }
        match &self.terms[..] {
            _ if text.is_empty() => "0".to_owned(),
            // A lone term in brackets needs none.
            [_] if is_bracketed(&text) => text[1..text.len() - 1].to_owned(),
            _ => text,
        }
    }
}

/// Whether the first bracket closes at the very end.
pub fn is_bracketed(text: &str) -> bool {
    let mut depth = 0;
    let is_outside = |c: char| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth == 0
    };
    text.starts_with('(') && text.find(is_outside) == Some(text.len() - 1)
}

/// The denominators of the fractions that count as round.
pub const DENOMINATORS: [f64; 5] = [3.0, 6.0, 7.0, 9.0, 12.0];

fn multiple(size: f64, term: &str) -> String {
    let is_long = size < 100.0 && number(size).len() > 12;
    if let Some(below) = DENOMINATORS.iter().find(|&below| is_long && (size * below).round() / below == size) {
        return format!("{} / {below}", multiple((size * below).round(), term));
    }
    match term.strip_prefix('1').filter(|rest| rest.is_empty() || rest.starts_with(" /")) {
        _ if size == 1.0 => term.to_owned(),
        Some(rest) => format!("{}{rest}", number(size)),
        None => format!("{} * {term}", number(size)),
    }
}
