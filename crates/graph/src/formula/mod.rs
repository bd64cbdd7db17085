//! Formulas as text and as trees, into and out of a graph.

mod expression;
mod lower;
mod parse;
mod print;
mod tidy;
mod token;

use std::ops::Range;

pub use expression::Expression;
pub use lower::Scope;
pub use print::print;
pub use tidy::tidy;

use crate::{Graph, Unary, Var};

const FUNCTIONS: [(&str, Unary); 9] = [
    ("sin", Unary::Sin),
    ("cos", Unary::Cos),
    ("tan", Unary::Tan),
    ("tanh", Unary::Tanh),
    ("exp", Unary::Exp),
    ("log", Unary::Log),
    ("sqrt", Unary::Sqrt),
    ("abs", Unary::Abs),
    ("sign", Unary::Sign),
];

fn built_in_functions() -> impl Iterator<Item = &'static str> {
    FUNCTIONS.iter().map(|&(name, _)| name).chain(["min", "max", "if"])
}

/// The value of a formula's text.
pub fn parse<'g>(text: &str, graph: &'g Graph, scope: &dyn Scope<'g>) -> Result<Var<'g>, Error> {
    text.parse::<Expression>()?.lower(graph, scope)
}

/// Whether a formula can use `text` as a name.
pub fn is_name(text: &str) -> bool {
    text.starts_with(token::starts_name) && text.chars().all(token::continues_name)
}

/// A fault in a formula. It prints as the message, then the formula with the place marked.
#[derive(Debug, thiserror::Error)]
#[error("{message}\n{}", marked(text, span))]
pub struct Error {
    pub message: String,
    text: String,
    span: Range<usize>,
}

impl Error {
    fn new(text: &str, span: Range<usize>, message: impl Into<String>) -> Self {
        Error { message: message.into(), text: text.to_owned(), span }
    }
}

fn marked(text: &str, span: &Range<usize>) -> String {
    const CONTEXT: usize = 60;
    let start = text[..span.start].chars().count();
    let skipped = start.saturating_sub(CONTEXT);
    let shown: String = text.replace(char::is_control, " ").chars().skip(skipped).take(2 * CONTEXT).collect();
    let width = text[span.clone()].chars().count().clamp(1, CONTEXT);
    format!("    {shown}\n    {}{}", " ".repeat(start - skipped), "^".repeat(width))
}

/// Whether a name is a constant or a function of every formula.
pub fn is_built_in(name: &str) -> bool {
    name == "pi" || built_in_functions().any(|function| function == name)
}

/// What to try in place of an unknown name: the nearest of `known` if one is near, or else a list of them.
pub fn suggestion<S: AsRef<str>>(name: &str, known: impl IntoIterator<Item = S>) -> String {
    const LISTED: usize = 20;
    let known: Vec<String> = known.into_iter().map(|known| known.as_ref().to_owned()).collect();
    let distance = |other: &String| strsim::osa_distance(&name.to_lowercase(), &other.to_lowercase());
    let length = name.chars().count();
    match known.iter().min_by_key(|other| distance(other)) {
        None => "there are none to choose from".to_owned(),
        Some(nearest) if distance(nearest) <= (length / 2).min(3) => format!("did you mean `{nearest}`?"),
        Some(_) if known.len() > LISTED => format!("choose from {}, …", known[..LISTED].join(", ")),
        Some(_) => format!("choose from {}", known.join(", ")),
    }
}
