//! Reads a formula's text as a tree.

use std::ops::Range;

use super::token::{Token, tokens};
use super::{Error, Expression};
use crate::Binary;

/// Deeper nesting is refused, so that no formula can overflow the stack.
const MAX_DEPTH: usize = 200;

impl std::str::FromStr for Expression {
    type Err = Error;

    fn from_str(text: &str) -> Parsed {
        let mut parser = Parser { text, tokens: tokens(text)?, at: 0, depth: 0 };
        let value = parser.sum()?;
        match parser.peek() {
            Token::End => Ok(value),
            Token::Symbol("<" | ">" | "<=" | ">=") => Err(parser.error("a comparison belongs in `if(a < b, x, y)`")),
            Token::Symbol(")") => Err(parser.error("this `)` closes nothing")),
            Token::Symbol(",") => Err(parser.error("expected an operator; a decimal is written with a point")),
            _ => Err(parser.error("expected an operator; a product is written with `*`")),
        }
    }
}

struct Parser<'t> {
    text: &'t str,
    tokens: Vec<(Token<'t>, Range<usize>)>,
    at: usize,
    depth: usize,
}

type Parsed = Result<Expression, Error>;

impl<'t> Parser<'t> {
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

    fn chain(&mut self, operators: [(&'static str, Binary); 2], operand: fn(&mut Self) -> Parsed) -> Parsed {
        let mut value = operand(self)?;
        while let Some(&(_, op)) = operators.iter().find(|(symbol, _)| self.accept(symbol)) {
            value = value.binary(op, operand(self)?);
        }
        Ok(value)
    }

    fn sum(&mut self) -> Parsed {
        self.chain([("+", Binary::Add), ("-", Binary::Sub)], Self::product)
    }

    fn product(&mut self) -> Parsed {
        self.chain([("*", Binary::Mul), ("/", Binary::Div)], Self::signed)
    }

    fn signed(&mut self) -> Parsed {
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

    fn atom(&mut self) -> Parsed {
        let (start, token) = (self.at, self.peek());
        self.at += 1;
        match token {
            Token::Number(value) => Ok(value.into()),
            Token::Name("if") if self.accept("(") => self.conditional(),
            Token::Name(name) if self.accept("(") => {
                let arguments = self.arguments()?;
                self.element(Expression::call(name, arguments))
            }
            Token::Name(name) => self.element(Expression::name(name)),
            Token::Symbol("(") => {
                let value = self.sum()?;
                self.expect(")").map(|()| value)
            }
            _ => Err(self.error_at(start, "expected a number, a name or `(`")),
        }
    }

    /// The one of some values that `[index]` picks, if that follows.
    fn element(&mut self, values: Expression) -> Parsed {
        if !self.accept("[") {
            return Ok(values);
        }
        match self.peek() {
            Token::Number(index) if index.fract() == 0.0 => {
                self.at += 1;
                self.expect("]").map(|()| values.element(index as usize))
            }
            _ => Err(self.error("expected a whole number; `[i]` needs a [grid]")),
        }
    }

    fn arguments(&mut self) -> Result<Vec<Expression>, Error> {
        let mut args = vec![self.sum()?];
        while self.accept(",") {
            args.push(self.sum()?);
        }
        self.expect(")").map(|()| args)
    }

    fn conditional(&mut self) -> Parsed {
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
        Ok(Expression::If(comparison, Box::new([a, b, then, otherwise])))
    }
}
