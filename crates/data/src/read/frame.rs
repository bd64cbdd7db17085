//! Columns that are already numbers or text, from a binary file or from a caller's memory.

use super::cells::{Parser, Row, SEPARATOR};
use super::clock;

/// A column, as a function of the row.
pub enum Series<'a> {
    /// A missing one is not a number.
    Numbers(Box<dyn Fn(usize) -> f64 + Send + Sync + 'a>),
    /// Nanoseconds since 1970. A missing one is the least there is.
    Moments(Box<dyn Fn(usize) -> i64 + Send + Sync + 'a>),
    Text(Vec<String>),
}

/// A table in memory. A column's name may be empty.
pub struct Frame<'a> {
    pub rows: usize,
    pub columns: Vec<(String, Series<'a>)>,
}

impl Series<'_> {
    pub(super) fn text(&self, row: usize) -> std::borrow::Cow<'_, str> {
        match self {
            Series::Numbers(at) => Some(at(row))
                .filter(|number| !number.is_nan())
                .map_or(String::new(), |number| number.to_string())
                .into(),
            Series::Moments(at) => at(row).to_string().into(),
            Series::Text(cells) => cells[row].trim().into(),
        }
    }
}

pub(super) fn scan(
    frames: &[Frame<'_>],
    parser: &Parser<'_>,
    mut visit: impl FnMut(Row<'_>) -> Result<(), String>,
) -> Result<(), String> {
    let (wanted, mut values, mut origin) = (parser.wanted, Vec::new(), None);
    for (run, Frame { rows, columns }) in frames.iter().enumerate() {
        // Writing a number out for each row would cost more than all else, and labels seldom change.
        let mut labels = [run.to_string(), String::new()];
        for row in 0..*rows {
            let number = |column: usize| match &columns[column].1 {
                Series::Numbers(at) if !at(row).is_infinite() => Ok(at(row)),
                other => parser.number(other.text(row).as_bytes(), column),
            };
            let mut read = || {
                for (text, own) in labels.iter_mut().zip(wanted.labels) {
                    let is_same = |&column: &usize| matches!(&columns[column].1, Series::Numbers(at) if row > 0 && at(row) == at(row - 1));
                    if !own.iter().all(is_same) {
                        let cells: Vec<_> = own.iter().map(|&column| columns[column].1.text(row)).collect();
                        *text = cells.join(&char::from(SEPARATOR).to_string());
                    }
                }
                let time = match wanted.time.map(|column| (column, &columns[column].1)) {
                    Some((_, Series::Moments(at))) if at(row) == i64::MIN => f64::NAN,
                    Some((_, Series::Moments(at))) => clock::seconds(
                        i128::from(at(row))
                            - *origin.get_or_insert(i128::from(at(row)) * i128::from(wanted.is_relative)),
                    ),
                    Some((column, Series::Numbers(_))) => number(column)?,
                    _ => parser.time(|column| columns[column].1.text(row).into_owned().into_bytes().into())?,
                };
                values.clear();
                wanted.numbers.iter().try_for_each(|&column| number(column).map(|value| values.push(value)))?;
                visit(Row { number: row + 1, labels: labels.each_ref().map(String::as_bytes), time, values: &values })
            };
            read().map_err(|fault| {
                format!(
                    "{}row {}: {fault}",
                    if frames.len() > 1 { format!("run {run}, ") } else { String::new() },
                    row + 1
                )
            })?;
        }
    }
    Ok(())
}
