//! Splits a formula into numbers, names and symbols.

use std::ops::Range;

use super::Error;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'t> {
    Number(f64),
    Name(&'t str),
    Symbol(&'static str),
    End,
}

/// Each spelling with its meaning, longer ones first.
const SYMBOLS: [(&str, &str); 16] = [
    ("**", "^"),
    ("<=", "<="),
    (">=", ">="),
    ("<", "<"),
    (">", ">"),
    ("+", "+"),
    ("-", "-"),
    ("−", "-"),
    ("*", "*"),
    ("/", "/"),
    ("^", "^"),
    ("(", "("),
    (")", ")"),
    (",", ","),
    ("[", "["),
    ("]", "]"),
];

pub fn starts_name(c: char) -> bool {
    c.is_alphabetic() || c == '_'
}

pub fn continues_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn run_length(text: &str, belongs: impl Fn(char) -> bool) -> usize {
    text.find(|c| !belongs(c)).unwrap_or(text.len())
}

fn number_length(text: &str) -> usize {
    let mantissa = run_length(text, |c| c.is_ascii_digit() || c == '.');
    let Some(exponent) = text[mantissa..].strip_prefix(['e', 'E']) else { return mantissa };
    let digits = exponent.strip_prefix(['+', '-']).unwrap_or(exponent);
    match run_length(digits, |c| c.is_ascii_digit()) {
        0 => mantissa,
        count => text.len() - digits.len() + count,
    }
}

/// The tokens with their places, the last being [`Token::End`].
pub fn tokens(text: &str) -> Result<Vec<(Token<'_>, Range<usize>)>, Error> {
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        let start = text.len() - rest.len();
        let fail = |length: usize, message: String| Error::new(text, start..start + length, message);
        let (token, length) = if first.is_ascii_digit() || first == '.' {
            let digits = &rest[..number_length(rest)];
            let value = digits.parse().ok().filter(|value: &f64| value.is_finite());
            let value = value.ok_or_else(|| fail(digits.len(), format!("`{digits}` is not a finite number")))?;
            (Token::Number(value), digits.len())
        } else if starts_name(first) {
            let length = run_length(rest, continues_name);
            (Token::Name(&rest[..length]), length)
        } else if let Some((spelling, symbol)) = SYMBOLS.iter().find(|(spelling, _)| rest.starts_with(spelling)) {
            (Token::Symbol(symbol), spelling.len())
        } else {
            return Err(fail(
                first.len_utf8(),
                format!("a formula cannot hold `{first}`; its operators are + - * / ^"),
            ));
        };
        tokens.push((token, start..start + length));
        rest = rest[length..].trim_start();
    }
    tokens.push((Token::End, text.len()..text.len()));
    Ok(tokens)
}
