//! Formulas as MathML, which browsers set with no script or font of ours.

use maud::{Markup, html};
use saltus_graph::{Binary, Graph, Op, Shape, Unary, Var, formula};

const MOST_CHARACTERS: usize = 700;
/// How tightly a part holds together.
const SUM: u8 = 0;
const PRODUCT: u8 = 1;
const ATOM: u8 = 2;

type Part = (Markup, u8);

fn name(text: &str) -> Markup {
    let numbered = text
        .find(|c: char| c.is_ascii_digit())
        .filter(|&at| at > 0 && text[at..].bytes().all(|byte| byte.is_ascii_digit()));
    match text.split_once('_').filter(|(stem, _)| stem.chars().count() == 1).or(numbered.map(|at| text.split_at(at))) {
        Some((stem, index)) => html! { msub { mi { (stem) } mi { (index) } } },
        None => html! { mi { (text) } },
    }
}

fn number(value: f64) -> Part {
    let rounded = format!("{:.5e}", value.abs()).parse().unwrap_or(value.abs());
    let scientific = format!("{rounded:e}");
    let (digits, binding) =
        match scientific.split_once('e').filter(|_| rounded != 0.0 && !(1e-4..1e6).contains(&rounded)) {
            Some((digits, power)) => {
                (html! { mn { (digits) } mo { "×" } msup { mn { "10" } mn { (power.replace('-', "−")) } } }, PRODUCT)
            }
            None => (html! { mn { (rounded) } }, ATOM),
        };
    if value < 0.0 { (html! { mo { "−" } (digits) }, SUM) } else { (digits, binding) }
}

fn within((markup, binding): Part, least: u8) -> Markup {
    html! { mrow { @if binding < least { mo { "(" } (markup) mo { ")" } } @else { (markup) } } }
}

fn part<'g>(node: Var<'g>, names: &[(String, Var<'g>)]) -> Part {
    if let Some((text, _)) = names.iter().find(|known| known.1 == node) {
        return (name(text), ATOM);
    }
    let own = |index: usize| part(node.arg(index), names);
    let arg = |index: usize, least: u8| within(own(index), least);
    match node.op() {
        Op::Unary(Unary::Neg) => (html! { mo { "−" } (arg(0, PRODUCT)) }, SUM),
        Op::Unary(Unary::Sqrt) => (html! { msqrt { (arg(0, SUM)) } }, ATOM),
        Op::Unary(Unary::Abs) => (html! { mo { "|" } (arg(0, SUM)) mo { "|" } }, ATOM),
        Op::Unary(op) => (html! { mi { (format!("{op:?}").to_lowercase()) } (arg(0, ATOM + 1)) }, ATOM),
        Op::Binary(Binary::Add) => (html! { (arg(0, SUM)) mo { "+" } (arg(1, PRODUCT)) }, SUM),
        Op::Binary(Binary::Sub) => (html! { (arg(0, SUM)) mo { "−" } (arg(1, PRODUCT)) }, SUM),
        Op::Binary(Binary::Mul) => {
            // A leading minus needs no brackets, and makes the whole as loose as a sum.
            let (is_sum, first) = (matches!(node.arg(0).op(), Op::Binary(Binary::Add | Binary::Sub)), own(0));
            let (binding, first) = (
                if is_sum { PRODUCT } else { first.1.min(PRODUCT) },
                within(first, if is_sum { PRODUCT } else { SUM }),
            );
            (html! { (first) mo lspace="0.1em" rspace="0.1em" { "·" } (arg(1, PRODUCT)) }, binding)
        }
        Op::Binary(Binary::Div) => (html! { mfrac { (arg(0, SUM)) (arg(1, SUM)) } }, PRODUCT),
        Op::Binary(Binary::Pow) => (html! { msup { (arg(0, ATOM)) (arg(1, SUM)) } }, PRODUCT),
        Op::Binary(Binary::Less) => (html! { (arg(0, SUM)) mo { "<" } (arg(1, SUM)) }, SUM),
        Op::Select => {
            let rows = html! {
                mtr { mtd { (arg(1, SUM)) } mtd { mtext { "if\u{a0}" } (arg(0, SUM)) } }
                mtr { mtd { (arg(2, SUM)) } mtd { mtext { "otherwise" } } }
            };
            (html! { mo { "{" } mtable { (rows) } }, PRODUCT)
        }
        _ => number(node.as_number().unwrap_or(f64::NAN)),
    }
}

/// Nothing, if it is too long or calls a network.
fn typeset(text: &str) -> Option<Markup> {
    let graph = Graph::new();
    let expression: formula::Expression = text.parse().ok().filter(|_| text.len() <= MOST_CHARACTERS)?;
    let free = expression.names().into_iter().filter(|name| !formula::is_built_in(name));
    let names: Vec<_> = free.map(|name| (name.to_owned(), graph.input(Shape::SCALAR))).collect();
    // A minimum writes its operands twice, so nested ones would double the length at each level.
    let value = expression
        .lower(&graph, &names)
        .ok()
        .filter(|_| text.matches("min(").count() + text.matches("max(").count() < 5)?;
    Some(within(part(value, &names), SUM))
}

/// `left`, or its rate, then a `relation`, and then a formula or else a network.
pub fn equation(left: &str, is_rate: bool, relation: &str, right: Option<&str>) -> Markup {
    html! {
        div.formula {
            math {
                @if is_rate { mfrac { mrow { mi mathvariant="normal" { "d" } (name(left)) } mrow { mi mathvariant="normal" { "d" } mi { "t" } } } } @else { (name(left)) }
                mo { (relation) }
                @match right.map(|text| typeset(text).ok_or(text)) {
                    Some(Ok(markup)) => (markup),
                    Some(Err(text)) => mtext { (crate::findings::readable(text)) },
                    None => mtext { "a network" },
                }
            }
        }
    }
}
