//! Finds the header and the first row of data among a file's first lines.

use super::cells::is_missing;
use super::clock::looks_like_time;
use super::dialect::{Decimal, Dialect, Line};
use super::roles::is_reserved;
use crate::write::text_of;

const ALIKE_ROWS: usize = 20;

pub struct Header {
    /// One for each column. Empty where there is none.
    pub names: Vec<String>,
    pub first_data_line: usize,
    /// A line of numbers above that, which is written unlike the rows.
    pub odd_line: Option<usize>,
    /// Its line's own cells.
    pub written: Vec<String>,
    /// For each column, its cells in the first rows, and whether any is a number.
    pub first_cells: Vec<Vec<String>>,
    pub is_numeric: Vec<bool>,
}

impl Header {
    pub fn of_cells(names: Vec<String>, first_cells: Vec<Vec<String>>, decimal: Decimal) -> Self {
        let is_numeric =
            first_cells.iter().map(|cells| cells.iter().any(|cell| decimal.parse(cell.as_bytes()).is_some())).collect();
        Header { names, first_data_line: 0, odd_line: None, written: Vec::new(), first_cells, is_numeric }
    }

    /// Whether a column holds anything in the first rows.
    pub fn is_filled(&self, column: usize) -> bool {
        self.first_cells[column].iter().any(|cell| !is_missing(cell.as_bytes()))
    }

    pub fn check_width(&self, line: &Line) -> Result<(), String> {
        let (found, wanted) = (line.width, self.names.len());
        if found <= wanted {
            return Ok(());
        }
        Err(format!("has {found} cells, but the table has {wanted} columns; check for a stray separator"))
    }
}

pub fn find(top: &[Line], dialect: Dialect) -> Result<Header, String> {
    let is_number = |cell: &[u8]| dialect.decimal.parse(cell).is_some() || looks_like_time(cell);
    let numeric: Vec<&Line> = top.iter().filter(|line| !line.is_comment() && line.cells().any(is_number)).collect();
    // The table's shape is read off its later lines, as the earlier ones may be notes.
    let body = &numeric[numeric.len() / 2..];
    let Some(width) = median(body.iter().map(|line| line.width)) else {
        return Err("holds no rows of numbers; it should be a table with one row for each time".to_owned());
    };
    let mostly_numbers =
        |&column: &usize| 2 * body.iter().filter(|line| is_number(line.cell(column))).count() > body.len();
    let number_columns: Vec<usize> = (0..width).filter(mostly_numbers).collect();
    let is_value = |cell: &[u8]| is_number(cell) || is_missing(cell);
    let is_row = |line: &Line| !line.is_comment() && number_columns.iter().all(|&column| is_value(line.cell(column)));
    let first_row = top.iter().position(|line| line.width >= width && is_row(line) && line.cells().any(is_number));
    let above = &top[..first_row.unwrap_or(top.len())];

    let found = header_line(above, width, is_number);
    let after = found.as_ref().map_or(0, |&(_, last)| last + 1);
    // A faulty first row is still data, and gets its error.
    let begins =
        |line: &&Line| !line.is_comment() && (found.is_some() || line.width >= width || is_number(line.cell(0)));
    let lines: Vec<&Line> = top[after..].iter().filter(begins).take(ALIKE_ROWS + 1).collect();
    // A program writes all its rows alike, so a first line that lacks their last separator is a note, such as a scale.
    let is_odd = found.is_none()
        && lines.len() > ALIKE_ROWS
        && lines.iter().enumerate().all(|(index, line)| line.ends_in_separator() == (index > 0));
    let first = *lines.get(usize::from(is_odd)).ok_or("holds no rows below its header")?;
    if found.is_none() && width > 2 && counts_up(first) && !body.iter().any(|line| counts_up(line)) {
        let line = first.number;
        return Err(format!(
            "line {line} counts 0, 1, 2, … and may be a header; pass `--skip {line}`, or add a header"
        ));
    }
    let mut names = found.map_or(Vec::new(), |(names, _)| names);
    let written = names.clone();
    names.resize(names.len().max(width), String::new());
    let rows = || top.iter().filter(|line| line.number >= first.number && !line.is_comment());
    let cells = (0..names.len()).map(|column| rows().map(|line| text_of(line.cell(column))).collect()).collect();
    let odd_line = is_odd.then(|| lines[0].number);
    Ok(Header { first_data_line: first.number, odd_line, written, ..Header::of_cells(names, cells, dialect.decimal) })
}

fn median(values: impl Iterator<Item = usize>) -> Option<usize> {
    let mut values: Vec<usize> = values.collect();
    values.sort_unstable();
    values.get(values.len() / 2).copied()
}

fn counts_up(line: &Line) -> bool {
    line.cells().enumerate().all(|(index, cell)| cell == index.to_string().as_bytes())
}

/// The names, and the index of the last line that belongs to the header.
fn header_line(above: &[Line], width: usize, is_number: impl Fn(&[u8]) -> bool) -> Option<(Vec<String>, usize)> {
    let names = |line: &Line| line.cells().map(text_of).collect::<Vec<_>>();
    let has_reserved = |line: &Line| names(line).iter().any(|name| is_reserved(name));
    let is_text = |line: &Line| !line.is_comment() && !line.cells().any(&is_number);
    let is_header = |line: &Line| {
        let is_numbered = line.cell(0).is_empty() && line.cell(1) == b"0" && line.cell(2) == b"1";
        line.width >= width && is_text(line)
            || !line.is_comment() && line.width > 1 && (has_reserved(line) || is_numbered)
    };
    if let Some(last) = above.iter().rposition(is_header) {
        let is_bracketed = above[last].cells().all(|cell| matches!(cell.first(), None | Some(b'(' | b'[')));
        let upper = last.checked_sub(1).map(|index| &above[index]).filter(|upper| is_header(upper));
        let over_units = upper.filter(|upper| is_bracketed || has_reserved(upper) && !has_reserved(&above[last]));
        // Names do not repeat, as units do, and as the row that a logger writes under those does.
        let repeats =
            |line: &Line| (1..line.width).any(|k| !line.cell(k).is_empty() && line.cell(k - 1) == line.cell(k));
        let is_full = |index: &usize| is_header(&above[*index]) && above[*index].width == width;
        let highest = (last.saturating_sub(2)..last).rev().take_while(is_full).last().filter(|_| repeats(&above[last]));
        let (over_units, units) = highest.map_or((over_units, last), |index| (Some(&above[index]), index + 1));
        let with_unit = |(column, name): (usize, String)| match text_of(above[units].cell(column))
            .trim_matches(['(', ')', '[', ']'])
        {
            unit if unit.is_empty()
                || over_units.is_none()
                || name.is_empty()
                || crate::column::unit(&name).is_some() =>
            {
                name
            }
            unit => format!("{name} ({unit})"),
        };
        return Some((
            names(over_units.unwrap_or(&above[last])).into_iter().enumerate().map(with_unit).collect(),
            last,
        ));
    }
    // NumPy writes its header as a comment. One with a colon is a note.
    let last = above.last().filter(|line| line.is_comment() && !line.cells().any(&is_number))?;
    let mut names = names(last);
    names[0] = names[0].trim_start_matches('#').trim().to_owned();
    names.drain(..usize::from(names[0].is_empty() && names.len() > width));
    (names.len() == width && !names[0].contains(':')).then(|| (names, above.len() - 1))
}
