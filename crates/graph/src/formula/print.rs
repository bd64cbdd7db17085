//! Prints a scalar node as a formula that parses back to the same value.

use std::collections::HashMap;

use super::FUNCTIONS;
use crate::{Binary, Op, Unary, Var};

/// Shared nodes are written out at each use, so a small graph can have an enormous formula.
const MAX_LENGTH: usize = 10_000;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Binding {
    Sum,
    Product,
    Sign,
    Power,
    Atom,
}

struct Text(String, Binding);

impl Text {
    fn at_least(&self, binding: Binding) -> String {
        if self.1 < binding { format!("({})", self.0) } else { self.0.clone() }
    }
}

/// The formula of `value` in the given names, or nothing if it needs a matrix or is too long to read.
pub fn print<'g>(value: Var<'g>, names: &[(String, Var<'g>)]) -> Option<String> {
    let mut texts: HashMap<usize, Text> =
        names.iter().map(|(name, var)| (var.id, Text(name.clone(), Binding::Atom))).collect();
    for node in Var::ancestors(&[value]) {
        if !texts.contains_key(&node.id)
            && let Some(text) = write(node, &texts).filter(|text| text.0.len() <= MAX_LENGTH)
        {
            texts.insert(node.id, text);
        }
    }
    texts.remove(&value.id).map(|text| text.0)
}

fn write(node: Var<'_>, texts: &HashMap<usize, Text>) -> Option<Text> {
    let operand = |node: Var<'_>, index: usize| texts.get(&node.arg(index).id);
    let atom = |text: String| Some(Text(text, Binding::Atom));
    match node.op() {
        Op::Constant(_) => {
            let value = node.as_number().filter(|value| value.is_finite())?;
            let digits = if value.abs() >= 1e7 { format!("{value:e}") } else { format!("{value:?}") };
            let binding = if value.is_sign_negative() { Binding::Sign } else { Binding::Atom };
            Some(Text(digits.strip_suffix(".0").unwrap_or(&digits).to_owned(), binding))
        }
        Op::Unary(op) => {
            let x = operand(node, 0)?;
            match op {
                Unary::Neg => Some(Text(format!("-{}", x.at_least(Binding::Power)), Binding::Sign)),
                Unary::OneMinusSquare => Some(Text(format!("1 - {}^2", x.at_least(Binding::Atom)), Binding::Sum)),
                _ => atom(format!("{}({})", FUNCTIONS.iter().find(|(_, known)| *known == op)?.0, x.0)),
            }
        }
        Op::Binary(op) => {
            let (a, b) = (operand(node, 0)?, operand(node, 1)?);
            let (symbol, binding, left, right) = match op {
                Binary::Add => (" + ", Binding::Sum, Binding::Sum, Binding::Product),
                Binary::Sub => (" - ", Binding::Sum, Binding::Sum, Binding::Product),
                Binary::Mul => (" * ", Binding::Product, Binding::Product, Binding::Sign),
                Binary::Div => (" / ", Binding::Product, Binding::Product, Binding::Sign),
                Binary::Pow => ("^", Binding::Power, Binding::Atom, Binding::Sign),
                Binary::Less => return atom(format!("if({} < {}, 1, 0)", a.0, b.0)),
            };
            Some(Text(format!("{}{symbol}{}", a.at_least(left), b.at_least(right)), binding))
        }
        Op::Select => {
            let (condition, then, otherwise) = (node.arg(0), &operand(node, 1)?.0, &operand(node, 2)?.0);
            if condition.op() != Op::Binary(Binary::Less) {
                return atom(format!("if(0 < abs({}), {then}, {otherwise})", operand(node, 0)?.0));
            }
            let (a, b) = (&operand(condition, 0)?.0, &operand(condition, 1)?.0);
            match (then, otherwise) {
                branches if branches == (a, b) => atom(format!("min({b}, {a})")),
                branches if branches == (b, a) => atom(format!("max({a}, {b})")),
                _ => atom(format!("if({a} < {b}, {then}, {otherwise})")),
            }
        }
        _ => None,
    }
}
