//! A formula as a tree, which is tied to no graph. It prints as text that parses back to it.

use std::fmt::{self, Display, Formatter};

use crate::Binary;

#[derive(Clone, Debug, PartialEq)]
pub enum Expression {
    Number(f64),
    /// A state, a parameter, or anything else that a [`Scope`](super::Scope) knows.
    Name(String),
    Negative(Box<Expression>),
    /// Sums, or products, from left to right. However many they are, the tree stays shallow.
    Chain(Box<Expression>, Vec<(Binary, Expression)>),
    Power(Box<[Expression; 2]>),
    Call(String, Vec<Expression>),
    /// One of the values of a name or a call.
    Element(Box<Expression>, usize),
    /// A comparison, its two sides, and the values where it holds and where it does not.
    If(&'static str, Box<[Expression; 4]>),
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Binding {
    Sum,
    Product,
    Sign,
    Power,
    Atom,
}

fn binding_of(op: Binary) -> Binding {
    if matches!(op, Binary::Add | Binary::Sub) { Binding::Sum } else { Binding::Product }
}

impl Expression {
    pub fn name(name: impl Into<String>) -> Self {
        Self::Name(name.into())
    }

    pub fn call(function: impl Into<String>, arguments: Vec<Self>) -> Self {
        Self::Call(function.into(), arguments)
    }

    pub fn element(self, index: usize) -> Self {
        Self::Element(Box::new(self), index)
    }

    pub fn binary(self, op: Binary, right: Self) -> Self {
        match (self, op) {
            (left, Binary::Pow) => Self::Power(Box::new([left, right])),
            (left, Binary::Less) => Self::If("<", Box::new([left, right, 1.0.into(), 0.0.into()])),
            (Self::Chain(first, mut rest), _) if binding_of(rest[0].0) == binding_of(op) => {
                rest.push((op, right));
                Self::Chain(first, rest)
            }
            (left, _) => Self::Chain(Box::new(left), vec![(op, right)]),
        }
    }

    /// The names of the values and the functions that it mentions, in the order of its text.
    pub fn names(&self) -> Vec<&str> {
        let (mut names, mut left) = (Vec::new(), vec![self]);
        while let Some(part) = left.pop() {
            match part {
                Self::Number(_) => {}
                Self::Name(name) => names.push(name.as_str()),
                Self::Negative(inner) | Self::Element(inner, _) => left.push(inner),
                Self::Chain(first, rest) => left.extend(rest.iter().rev().map(|(_, part)| part).chain([&**first])),
                Self::Power(parts) => left.extend(parts.iter().rev()),
                Self::If(_, parts) => left.extend(parts.iter().rev()),
                Self::Call(name, arguments) => {
                    names.push(name);
                    left.extend(arguments.iter().rev());
                }
            }
        }
        names
    }

    /// Replaces each part that `other` has something for, from the inside out and from left to right.
    pub fn replace(&mut self, other: &mut dyn FnMut(&Self) -> Option<Self>) {
        let parts: Vec<&mut Self> = match self {
            Self::Number(_) | Self::Name(_) => Vec::new(),
            Self::Negative(inner) | Self::Element(inner, _) => vec![inner],
            Self::Chain(first, rest) => {
                [&mut **first].into_iter().chain(rest.iter_mut().map(|(_, part)| part)).collect()
            }
            Self::Power(parts) => parts.iter_mut().collect(),
            Self::If(_, parts) => parts.iter_mut().collect(),
            Self::Call(_, arguments) => arguments.iter_mut().collect(),
        };
        parts.into_iter().for_each(|part| part.replace(other));
        if let Some(new) = other(self) {
            *self = new;
        }
    }

    fn binding(&self) -> Binding {
        match self {
            Self::Chain(_, rest) => binding_of(rest[0].0),
            Self::Number(value) if value.is_sign_negative() => Binding::Sign,
            Self::Negative(_) => Binding::Sign,
            Self::Power(_) => Binding::Power,
            _ => Binding::Atom,
        }
    }

    fn at_least(&self, binding: Binding) -> String {
        if self.binding() < binding { format!("({self})") } else { self.to_string() }
    }
}

impl Display for Expression {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(value) => {
                let digits = if value.abs() >= 1e7 { format!("{value:e}") } else { format!("{value:?}") };
                out.write_str(digits.strip_suffix(".0").unwrap_or(&digits))
            }
            Self::Name(name) => out.write_str(name),
            Self::Negative(inner) => write!(out, "-{}", inner.at_least(Binding::Power)),
            Self::Chain(first, rest) => {
                out.write_str(&first.at_least(self.binding()))?;
                rest.iter().try_for_each(|(op, part)| match op {
                    Binary::Add => write!(out, " + {}", part.at_least(Binding::Product)),
                    Binary::Sub => write!(out, " - {}", part.at_least(Binding::Product)),
                    Binary::Mul => write!(out, " * {}", part.at_least(Binding::Sign)),
                    _ => write!(out, " / {}", part.at_least(Binding::Sign)),
                })
            }
            Self::Power(parts) => {
                write!(out, "{}^{}", parts[0].at_least(Binding::Atom), parts[1].at_least(Binding::Sign))
            }
            Self::Call(name, arguments) => {
                write!(out, "{name}({})", arguments.iter().map(Self::to_string).collect::<Vec<_>>().join(", "))
            }
            Self::Element(values, index) => write!(out, "{values}[{index}]"),
            Self::If(comparison, parts) => {
                let [a, b, then, otherwise] = &**parts;
                write!(out, "if({a} {comparison} {b}, {then}, {otherwise})")
            }
        }
    }
}

impl From<f64> for Expression {
    fn from(value: f64) -> Self {
        Self::Number(value)
    }
}

impl std::ops::Neg for Expression {
    type Output = Self;

    fn neg(self) -> Self {
        Self::Negative(Box::new(self))
    }
}

macro_rules! operators {
    ($($Trait:ident $method:ident),*) => {$(
        impl<Right: Into<Expression>> std::ops::$Trait<Right> for Expression {
            type Output = Self;

            fn $method(self, right: Right) -> Self {
                self.binary(Binary::$Trait, right.into())
            }
        }
    )*};
}

operators!(Add add, Sub sub, Mul mul, Div div);
