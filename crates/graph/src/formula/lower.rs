//! Turns a formula's tree into nodes of a graph.

use super::token::{Token, tokens};
use super::{Error, Expression, FUNCTIONS, built_in_functions, suggestion};
use crate::{Binary, Graph, Var};

/// What the names in a formula stand for.
pub trait Scope<'g> {
    fn value(&self, name: &str) -> Option<Var<'g>>;

    fn value_names(&self) -> Vec<String>;

    /// Calls a function beyond the built-in ones, or gives nothing if there is none of that name.
    fn call(&self, _name: &str, _args: &[Var<'g>]) -> Option<Result<Var<'g>, String>> {
        None
    }

    fn function_names(&self) -> Vec<String> {
        Vec::new()
    }
}

impl<'g> Scope<'g> for Vec<(String, Var<'g>)> {
    fn value(&self, name: &str) -> Option<Var<'g>> {
        self.iter().find(|(known, _)| known == name).map(|&(_, var)| var)
    }

    fn value_names(&self) -> Vec<String> {
        self.iter().map(|(name, _)| name.clone()).collect()
    }
}

impl Expression {
    /// Its value, which is one number.
    pub fn lower<'g>(&self, graph: &'g Graph, scope: &dyn Scope<'g>) -> Result<Var<'g>, Error> {
        Lowering { graph, scope, names: 0 }.number(self).map_err(|fault| self.marked(fault))
    }

    /// The same, but that a name or a call may give all its values.
    pub fn lower_row<'g>(&self, graph: &'g Graph, scope: &dyn Scope<'g>) -> Result<Var<'g>, Error> {
        Lowering { graph, scope, names: 0 }.row(self).map_err(|fault| self.marked(fault))
    }

    fn marked(&self, (name, message): Fault) -> Error {
        let text = self.to_string();
        let mut names = tokens(&text).into_iter().flatten().filter(|(token, _)| matches!(token, Token::Name(_)));
        let place = names.nth(name).map_or(0..0, |(_, place)| place);
        Error::new(&text, place, message)
    }
}

/// The number of the name that is at fault, and why it is.
type Fault = (usize, String);

struct Lowering<'s, 'g> {
    graph: &'g Graph,
    scope: &'s dyn Scope<'g>,
    /// How many have been passed.
    names: usize,
}

fn choice_of(count: usize) -> String {
    format!("choose one of its values, from `[0]` to `[{}]`", count - 1)
}

impl<'g> Lowering<'_, 'g> {
    fn number(&mut self, expression: &Expression) -> Result<Var<'g>, Fault> {
        let (name, value) = (self.names, self.row(expression)?);
        if value.shape().cols == 1 { Ok(value) } else { Err((name, choice_of(value.shape().cols))) }
    }

    fn numbers(&mut self, expressions: &[Expression]) -> Result<Vec<Var<'g>>, Fault> {
        expressions.iter().map(|expression| self.number(expression)).collect()
    }

    fn row(&mut self, expression: &Expression) -> Result<Var<'g>, Fault> {
        let place = self.names;
        self.names +=
            usize::from(matches!(expression, Expression::Name(_) | Expression::Call(..) | Expression::If(..)));
        Ok(match expression {
            Expression::Number(value) => self.graph.number(*value),
            Expression::Name(name) => self.value(name).map_err(|message| (place, message))?,
            Expression::Negative(inner) => -self.number(inner)?,
            Expression::Chain(first, rest) => rest
                .iter()
                .try_fold(self.number(first)?, |left, (op, right)| Ok(left.binary(*op, self.number(right)?)))?,
            Expression::Power(parts) => self.number(&parts[0])?.binary(Binary::Pow, self.number(&parts[1])?),
            Expression::Call(name, arguments) => {
                let arguments = self.numbers(arguments)?;
                self.call(name, &arguments).map_err(|message| (place, message))?
            }
            Expression::Element(values, index) => match self.row(values)? {
                values if *index < values.shape().cols => values.col(*index),
                values => return Err((place, choice_of(values.shape().cols))),
            },
            Expression::If(comparison, parts) => {
                let parts = self.numbers(&parts[..])?;
                let [a, b, then, otherwise] = [0, 1, 2, 3].map(|k| parts[k]);
                match *comparison {
                    "<" => a.less(b).select(then, otherwise),
                    ">" => b.less(a).select(then, otherwise),
                    "<=" => b.less(a).select(otherwise, then),
                    _ => a.less(b).select(otherwise, then),
                }
            }
        })
    }

    fn value(&self, name: &str) -> Result<Var<'g>, String> {
        match self.scope.value(name) {
            Some(value) => Ok(value),
            None if name == "pi" => Ok(self.graph.number(std::f64::consts::PI)),
            None => Err(format!("unknown name `{name}`; {}", suggestion(name, self.scope.value_names()))),
        }
    }

    fn call(&self, name: &str, args: &[Var<'g>]) -> Result<Var<'g>, String> {
        let unary = FUNCTIONS.iter().find(|(known, _)| *known == name);
        match (name, unary, args) {
            (_, Some(&(_, op)), [x]) => Ok(x.unary(op)),
            (_, Some(_), _) => Err(format!("`{name}` takes one argument, not {}", args.len())),
            ("min" | "max", _, [_]) => Err(format!("`{name}` takes two arguments or more")),
            ("min", _, [first, rest @ ..]) => Ok(rest.iter().fold(*first, |a, &b| a.min(b))),
            ("max", _, [first, rest @ ..]) => Ok(rest.iter().fold(*first, |a, &b| a.max(b))),
            _ => self.scope.call(name, args).unwrap_or_else(|| {
                let known = built_in_functions().map(String::from).chain(self.scope.function_names());
                Err(format!("unknown function `{name}`; {}", suggestion(name, known)))
            }),
        }
    }
}
