//! Parses a formula straight into a graph.

use std::ops::Range;

use super::token::{Token, tokens};
use super::{Error, FUNCTIONS, built_in_functions, suggestion};
use crate::{Binary, Graph, Var};

/// Deeper nesting is refused, so that no formula can overflow the stack.
const MAX_DEPTH: usize = 200;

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

pub fn parse<'g>(text: &str, graph: &'g Graph, scope: &dyn Scope<'g>) -> Result<Var<'g>, Error> {
    let mut parser = Parser { text, tokens: tokens(text)?, at: 0, depth: 0, graph, scope };
    let value = parser.sum()?;
    match parser.peek() {
        Token::End => Ok(value),
        Token::Symbol("<" | ">" | "<=" | ">=") => Err(parser.error("a comparison belongs in `if(a < b, x, y)`")),
        Token::Symbol(")") => Err(parser.error("this `)` closes nothing")),
        Token::Symbol(",") => Err(parser.error("expected an operator; a decimal is written with a point")),
        _ => Err(parser.error("expected an operator; a product is written with `*`")),
    }
}

/// The names that a formula mentions, so that definitions can be put in order before they are parsed.
pub fn names_in(text: &str) -> Result<Vec<&str>, Error> {
    let name = |(token, _)| if let Token::Name(name) = token { Some(name) } else { None };
    Ok(tokens(text)?.into_iter().filter_map(name).collect())
}

struct Parser<'t, 'g> {
    text: &'t str,
    tokens: Vec<(Token<'t>, Range<usize>)>,
    at: usize,
    depth: usize,
    graph: &'g Graph,
    scope: &'t dyn Scope<'g>,
}

type Parsed<'g> = Result<Var<'g>, Error>;

impl<'t, 'g> Parser<'t, 'g> {
    fn peek(&self) -> Token<'t> {
        self.tokens[self.at].0
    }

    fn error_at(&self, token: usize, message: impl Into<String>) -> Error {
        Error::new(self.text, self.tokens[token].1.clone(), message)
    }

    fn error(&self, message: impl Into<String>) -> Error {
        self.error_at(self.at, message)
    }

    fn accept(&mut self, symbol: &'static str) -> bool {
        let found = self.peek() == Token::Symbol(symbol);
        self.at += usize::from(found);
        found
    }

    fn expect(&mut self, symbol: &'static str) -> Result<(), Error> {
        if self.accept(symbol) { Ok(()) } else { Err(self.error(format!("expected `{symbol}` or an operator"))) }
    }

    fn chain(&mut self, operators: [(&'static str, Binary); 2], operand: fn(&mut Self) -> Parsed<'g>) -> Parsed<'g> {
        let mut value = operand(self)?;
        while let Some(&(_, op)) = operators.iter().find(|(symbol, _)| self.accept(symbol)) {
            value = value.binary(op, operand(self)?);
        }
        Ok(value)
    }

    fn sum(&mut self) -> Parsed<'g> {
        self.chain([("+", Binary::Add), ("-", Binary::Sub)], Self::product)
    }

    fn product(&mut self) -> Parsed<'g> {
        self.chain([("*", Binary::Mul), ("/", Binary::Div)], Self::signed)
    }

    fn signed(&mut self) -> Parsed<'g> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(self.error(format!("the formula nests more than {MAX_DEPTH} deep; name some of its parts")));
        }
        let value = if self.accept("-") {
            -self.signed()?
        } else if self.accept("+") {
            self.signed()?
        } else {
            let base = self.atom()?;
            if self.accept("^") { base.binary(Binary::Pow, self.signed()?) } else { base }
        };
        self.depth -= 1;
        Ok(value)
    }

    fn atom(&mut self) -> Parsed<'g> {
        let (start, token) = (self.at, self.peek());
        self.at += 1;
        match token {
            Token::Number(value) => Ok(self.graph.number(value)),
            Token::Name("if") if self.accept("(") => self.conditional(),
            Token::Name(name) if self.accept("(") => {
                let args = self.arguments()?;
                let values = self.call(name, &args).map_err(|message| self.error_at(start, message))?;
                self.element(values)
            }
            Token::Name(name) => self.value(name).map_err(|message| self.error_at(start, message)),
            Token::Symbol("(") => {
                let value = self.sum()?;
                self.expect(")").map(|()| value)
            }
            _ => Err(self.error_at(start, "expected a number, a name or `(`")),
        }
    }

    fn value(&self, name: &str) -> Result<Var<'g>, String> {
        match self.scope.value(name) {
            Some(value) => Ok(value),
            None if name == "pi" => Ok(self.graph.number(std::f64::consts::PI)),
            None => Err(format!("unknown name `{name}`; {}", suggestion(name, self.scope.value_names()))),
        }
    }

    /// The one of a function's values that `[index]` picks.
    fn element(&mut self, values: Var<'g>) -> Parsed<'g> {
        let count = values.shape().cols;
        let is_indexed = self.accept("[");
        match self.peek() {
            _ if !is_indexed && count == 1 => Ok(values),
            Token::Number(index) if is_indexed && index.fract() == 0.0 && index < count as f64 => {
                self.at += 1;
                self.expect("]").map(|()| values.col(index as usize))
            }
            _ => Err(self.error(format!("choose one of the function's values, from `[0]` to `[{}]`", count - 1))),
        }
    }

    fn arguments(&mut self) -> Result<Vec<Var<'g>>, Error> {
        let mut args = vec![self.sum()?];
        while self.accept(",") {
            args.push(self.sum()?);
        }
        self.expect(")").map(|()| args)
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

    fn conditional(&mut self) -> Parsed<'g> {
        let a = self.sum()?;
        let Some(comparison) = ["<", ">", "<=", ">="].into_iter().find(|symbol| self.accept(symbol)) else {
            return Err(self.error("expected a comparison, as in `if(a < b, x, y)`"));
        };
        let b = self.sum()?;
        self.expect(",")?;
        let then = self.sum()?;
        self.expect(",")?;
        let otherwise = self.sum()?;
        self.expect(")")?;
        Ok(match comparison {
            "<" => a.less(b).select(then, otherwise),
            ">" => b.less(a).select(then, otherwise),
            "<=" => b.less(a).select(otherwise, then),
            _ => a.less(b).select(otherwise, then),
        })
    }
}
