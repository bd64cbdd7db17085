//! Turns the cells of a row into its time and its numbers.

use super::clock::{Clock, DateOrder};
use super::dialect::Decimal;
use super::header::Header;
use crate::Column;
use crate::write::text_of;

const MISSING: [&str; 12] = ["", "na", "n/a", "#n/a", "nan", "-nan", "nat", "null", "none", "-", "--", "?"];

pub const SEPARATOR: u8 = 0x1f;

/// The columns to read.
pub struct Wanted<'a> {
    pub time: Option<usize>,
    /// Whether dates count from the first row's, and not from 1970.
    pub is_relative: bool,
    /// Those of the run's label and of a second one. Each is its cells, with [`SEPARATOR`] between them.
    pub labels: [&'a [usize]; 2],
    pub numbers: &'a [usize],
}

/// A missing time or value is not a number.
pub struct Row<'a> {
    /// Of its line, or its row, from 1.
    pub number: usize,
    pub labels: [&'a [u8]; 2],
    pub time: f64,
    pub values: &'a [f64],
}

pub fn is_missing(cell: &[u8]) -> bool {
    MISSING.iter().any(|word| cell.eq_ignore_ascii_case(word.as_bytes()))
}

/// Turns cells into numbers.
pub struct Parser<'a> {
    pub wanted: &'a Wanted<'a>,
    columns: Vec<Column>,
    decimal: Decimal,
    clock: Option<Clock>,
    /// The column with the date, if the time's has only a clock.
    pub date: Option<usize>,
}

impl<'a> Parser<'a> {
    pub fn new(wanted: &'a Wanted<'a>, header: &Header, decimal: Decimal, dates: Option<DateOrder>) -> Self {
        let find = |cells: &[String]| {
            let cells: Vec<String> = cells.iter().filter(|cell| !is_missing(cell.as_bytes())).cloned().collect();
            cells.first().filter(|first| decimal.parse(first.as_bytes()).is_none())?;
            Clock::find(&cells, dates, wanted.is_relative)
        };
        let (first_cells, mut date) = (&header.first_cells, None);
        let mut clock = wanted.time.and_then(|time| find(&first_cells[time]));
        if let Some(time) = wanted.time.filter(|_| clock.as_ref().is_none_or(Clock::has_no_date)) {
            let joined = |column: usize| {
                first_cells[column]
                    .iter()
                    .zip(&first_cells[time])
                    .map(|(day, time)| format!("{day} {time}"))
                    .collect::<Vec<_>>()
            };
            let is_date = |&column: &usize| {
                !header.is_numeric[column] && first_cells[time].first().is_some_and(|cell| cell.contains(':'))
            };
            if let Some((column, dated)) =
                (0..first_cells.len()).filter(is_date).find_map(|column| Some((column, find(&joined(column))?)))
            {
                (date, clock) = (Some(column), Some(dated));
            }
        }
        Parser { wanted, columns: Column::all(&header.names), decimal, clock, date }
    }

    pub fn wraps_at_midnight(&self) -> bool {
        self.clock.as_ref().is_some_and(Clock::has_no_date)
    }

    pub fn has_clock(&self) -> bool {
        self.clock.is_some()
    }

    /// A date or a clock time, as those of the rows are counted.
    pub fn seconds(&self, text: &str) -> Option<f64> {
        self.clock.as_ref()?.seconds(text).ok()
    }

    #[inline]
    pub fn number(&self, cell: &[u8], column: usize) -> Result<f64, String> {
        match self.decimal.parse(cell) {
            Some(number) if number.is_finite() => Ok(number),
            _ if is_missing(cell) => Ok(f64::NAN),
            _ => Err(self.number_fault(cell, column)),
        }
    }

    pub fn time<'c>(&self, cell: impl Fn(usize) -> std::borrow::Cow<'c, [u8]>) -> Result<f64, String> {
        let Some(column) = self.wanted.time else { return Ok(f64::NAN) };
        let own = cell(column);
        let Some(clock) = self.clock.as_ref().filter(|_| !is_missing(&own)) else { return self.number(&own, column) };
        let text = self.date.map_or(String::new(), |date| text_of(&cell(date)) + " ") + &text_of(&own);
        clock.seconds(&text).map_err(|fault| self.fault(text.as_bytes(), column, fault))
    }

    fn fault(&self, cell: &[u8], column: usize, fault: &str) -> String {
        format!(
            "`{}` in column `{}` {fault}",
            text_of(cell).chars().take(40).collect::<String>().escape_debug(),
            self.columns[column].name
        )
    }

    #[cold]
    fn number_fault(&self, cell: &[u8], column: usize) -> String {
        let text = text_of(cell);
        let advice = if Decimal::Point.parse(cell).is_some_and(|number| !number.is_finite()) {
            "correct it or remove the row"
        } else if text.chars().all(|c| c.is_ascii_digit() || "+-,. '".contains(c))
            && text.contains([',', '.', ' ', '\''])
        {
            "use one decimal mark throughout (see --decimal) and no thousands separators"
        } else if self.wanted.time == Some(column) {
            "a time is a number, a date with a full year, h:mm:ss or mm:ss.f; --skip passes over lines above the table"
        } else {
            "correct it, or leave the column out with --columns (or name it with --run)"
        };
        self.fault(cell, column, &format!("is not a finite number; {advice}"))
    }
}
