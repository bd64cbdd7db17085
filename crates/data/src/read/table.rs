//! Any source of rows, behind one way of going through them.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use rayon::prelude::*;

use super::clock::{self, Clock};
use super::dialect::{Decimal, Dialect, Line};
use super::formats::{self, Content};
use super::frame::{Frame, Series};
use super::header::{self, Header};
use super::{MOST_COLUMNS, ReadOptions};
use crate::Column;
use crate::write::text_of;

/// How much of a file decides how it is read.
const SAMPLE_BYTES: u64 = 1 << 18;
/// Text is parsed in blocks of this size, a few for each thread at a time.
const BLOCK_BYTES: usize = 1 << 20;
const LONGEST_LINE: usize = 1 << 24;
const MISSING: [&str; 12] = ["", "na", "n/a", "#n/a", "nan", "-nan", "nat", "null", "none", "-", "--", "?"];

enum Body<'a> {
    Text(Dialect, Box<dyn Read>),
    /// Each is a run, unless a column says otherwise.
    Frames(Vec<Frame<'a>>),
}

pub struct Table<'a> {
    pub header: Header,
    pub columns: Vec<Column>,
    /// What it is, in words.
    pub form: String,
    /// The time between rows, if the file states it.
    pub step: Option<f64>,
    body: Body<'a>,
}

/// The columns to read.
pub struct Wanted<'a> {
    pub time: Option<usize>,
    /// Whether dates count from the first row's, and not from 1970.
    pub is_relative: bool,
    /// The run's and the mark's.
    pub labels: [Option<usize>; 2],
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
    wanted: &'a Wanted<'a>,
    columns: Vec<Column>,
    decimal: Decimal,
    clock: Option<Clock>,
    /// The column with the date, if the time's has only a clock.
    pub date: Option<usize>,
}

impl Parser<'_> {
    pub fn wraps_at_midnight(&self) -> bool {
        self.clock.as_ref().is_some_and(Clock::has_no_date)
    }

    pub fn has_clock(&self) -> bool {
        self.clock.is_some()
    }

    #[inline]
    fn number(&self, cell: &[u8], column: usize) -> Result<f64, String> {
        match self.decimal.parse(cell) {
            Some(number) if number.is_finite() => Ok(number),
            _ if is_missing(cell) => Ok(f64::NAN),
            _ => Err(self.number_fault(cell, column)),
        }
    }

    fn time<'c>(&self, cell: impl Fn(usize) -> std::borrow::Cow<'c, [u8]>) -> Result<f64, String> {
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

/// The rows of one block of text, up to its first fault.
#[derive(Default)]
struct Parsed {
    /// Each row's line, and where its two labels end.
    rows: Vec<[usize; 3]>,
    labels: Vec<u8>,
    /// Each row's time, and then its values.
    numbers: Vec<f64>,
    fault: Option<String>,
}

impl Parsed {
    fn fill(
        &mut self,
        (block, lines_before): (&[u8], usize),
        dialect: Dialect,
        header: &Header,
        parser: &Parser<'_>,
    ) -> Result<(), String> {
        let (mut records, mut line, wanted) = (dialect.records(block, lines_before), Line::default(), parser.wanted);
        while records.next(&mut line)? {
            let is_labelled_row = wanted.labels.contains(&Some(0)) && line.width == header.names.len();
            if line.number < header.first_data_line || line.is_comment() && !is_labelled_row {
                continue;
            }
            let mut parse = || {
                header.check_width(&line)?;
                self.numbers.push(parser.time(|column| line.cell(column).into())?);
                wanted.numbers.iter().try_for_each(|&column| {
                    parser.number(line.cell(column), column).map(|value| self.numbers.push(value))
                })
            };
            if let Err(fault) = parse() {
                // Files that were joined end to end repeat their header.
                if line.cells().map(text_of).eq(header.written.iter().cloned()) {
                    self.numbers.truncate(self.rows.len() * (1 + wanted.numbers.len()));
                    continue;
                }
                return Err(format!("line {}: {fault}", line.number));
            }
            let [run, mark] = [(wanted.labels[0], &b"0"[..]), (wanted.labels[1], b"")].map(|(column, default)| {
                self.labels.extend_from_slice(column.map_or(default, |column| line.cell(column)));
                self.labels.len()
            });
            self.rows.push([line.number, run, mark]);
        }
        Ok(())
    }
}

/// The next whole lines, which end outside quotes if any do, and whether they are the last. `rest` keeps what was read beyond them.
fn next_block(text: &mut dyn Read, rest: &mut Vec<u8>, end_of_line: u8) -> Result<(Vec<u8>, bool), String> {
    let mut block = std::mem::take(rest);
    loop {
        block.reserve(BLOCK_BYTES);
        if text.take(BLOCK_BYTES as u64).read_to_end(&mut block).map_err(unreadable)? < BLOCK_BYTES {
            return Ok((block, true));
        }
        let quotes = |part: &[u8]| memchr::memchr_iter(b'"', part).count();
        let (all, mut ends) = (quotes(&block), memchr::memrchr_iter(end_of_line, &block).take(100));
        let last = ends.clone().next();
        if let Some(end) = ends.find(|&end| (all - quotes(&block[end..])).is_multiple_of(2)).or(last) {
            *rest = block.split_off(end + 1);
            return Ok((block, false));
        } else if block.len() > LONGEST_LINE {
            return Err(format!(
                "has a line of more than {} MB; it should have one row for each time",
                LONGEST_LINE >> 20
            ));
        }
    }
}

/// Takes off the last few lines that begin with a word, such as `Mean` or `End of data`, and counts them.
fn cut_footer(block: &mut Vec<u8>, end_of_line: u8) -> usize {
    const MOST_LINES: usize = 20;
    let first = |line: &[u8]| line.iter().copied().find(|byte| !b" \t\r\n,;\"".contains(byte));
    let lines = block.split_inclusive(|&byte| byte == end_of_line).rev();
    let footer: Vec<&[u8]> =
        lines.take_while(|line| first(line).is_none_or(|byte| byte.is_ascii_alphabetic())).collect();
    let count = footer.iter().filter(|line| first(line).is_some()).count();
    if count > MOST_LINES {
        return 0;
    }
    block.truncate(block.len() - footer.concat().len());
    count
}

pub fn unreadable(error: io::Error) -> String {
    format!("cannot be read: {error}; check the path")
}

impl<'a> Table<'a> {
    pub fn open(path: &Path, options: &ReadOptions) -> Result<Self, String> {
        let (mut file, mut start) = (File::open(path).map_err(unreadable)?, Vec::new());
        file.by_ref().take(128).read_to_end(&mut start).map_err(unreadable)?;
        match formats::open(path, &start, options)? {
            None => Self::of_text(io::Cursor::new(start).chain(file), None, options),
            Some((form, Content::Text(text))) => Self::of_text(io::Cursor::new(text), Some(form), options),
            Some((form, Content::Frames(frames, step))) => Ok(Table { form, step, ..Self::of_frames(frames)? }),
        }
    }

    fn new(header: Header, form: String, body: Body<'a>) -> Result<Self, String> {
        if header.names.len() > MOST_COLUMNS {
            return Err(format!(
                "has {} columns, and the limit is {MOST_COLUMNS}; it should have a row for each time",
                header.names.len()
            ));
        }
        Ok(Table { columns: Column::all(&header.names), header, form, step: None, body })
    }

    fn of_text(bytes: impl Read + 'static, form: Option<String>, options: &ReadOptions) -> Result<Self, String> {
        let (mut text, mut sample) =
            (DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes), Vec::new());
        text.by_ref().take(SAMPLE_BYTES).read_to_end(&mut sample).map_err(unreadable)?;
        if sample.contains(&0) {
            return Err(
                "is not a text table, nor of another kind that Saltus reads; save it as CSV in UTF-8".to_owned()
            );
        }
        if sample.len() == SAMPLE_BYTES as usize && memchr::memchr2(b'\n', b'\r', &sample).is_none() {
            return Err(format!(
                "has a first line of over {} kB; it should have a row for each time, of {MOST_COLUMNS} columns at most",
                SAMPLE_BYTES >> 10
            ));
        }
        let (dialect, top) = Dialect::sniff(&sample, sample.len() < SAMPLE_BYTES as usize, options)?;
        let header = header::find(&top, dialect)?;
        let form =
            format!("{}, with rows from line {}", form.unwrap_or_else(|| dialect.to_string()), header.first_data_line);
        Self::new(header, form, Body::Text(dialect, Box::new(io::Cursor::new(sample).chain(text))))
    }

    pub fn of_frames(frames: Vec<Frame<'a>>) -> Result<Self, String> {
        let names =
            |frame: &Frame<'_>| frame.columns.iter().map(|column| column.0.trim().to_owned()).collect::<Vec<_>>();
        let first = frames.iter().find(|frame| frame.rows > 0).ok_or("holds no rows of numbers")?;
        if let Some(run) = frames.iter().position(|frame| names(frame) != names(first)) {
            return Err(format!("run {run} has other columns than the first; give all the same ones, in one order"));
        }
        let cells = |(_, series): &(String, Series<'_>)| {
            (0..first.rows.min(500)).map(|row| series.text(row).into_owned()).collect()
        };
        let header = Header::of_cells(names(first), first.columns.iter().map(cells).collect(), Decimal::Point);
        Self::new(header, "columns".to_owned(), Body::Frames(frames))
    }

    pub fn holds_moments(&self, column: usize) -> bool {
        matches!(&self.body, Body::Frames(frames) if matches!(frames[0].columns[column].1, Series::Moments(_)))
    }

    pub fn frame_count(&self) -> usize {
        if let Body::Frames(frames) = &self.body { frames.len() } else { 0 }
    }

    /// What a row's number is the number of.
    pub fn place(&self) -> &'static str {
        if matches!(self.body, Body::Text(..)) { "line" } else { "row" }
    }

    pub fn parser<'w>(&self, wanted: &'w Wanted<'w>, options: &ReadOptions) -> Parser<'w> {
        let decimal = if let Body::Text(dialect, _) = &self.body { dialect.decimal } else { Decimal::Point };
        let find = |cells: &[String]| {
            let cells: Vec<String> = cells.iter().filter(|cell| !is_missing(cell.as_bytes())).cloned().collect();
            cells.first().filter(|first| decimal.parse(first.as_bytes()).is_none())?;
            Clock::find(&cells, options.dates, wanted.is_relative)
        };
        let (first_cells, mut date) = (&self.header.first_cells, None);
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
                !self.header.is_numeric[column] && first_cells[time].first().is_some_and(|cell| cell.contains(':'))
            };
            if let Some((column, dated)) =
                (0..first_cells.len()).filter(is_date).find_map(|column| Some((column, find(&joined(column))?)))
            {
                (date, clock) = (Some(column), Some(dated));
            }
        }
        Parser { wanted, columns: self.columns.clone(), decimal, clock, date }
    }

    /// Visits the rows in their order.
    /// Gives the number of lines in the footer.
    pub fn scan(
        self,
        parser: &Parser<'_>,
        mut visit: impl FnMut(Row<'_>) -> Result<(), String>,
    ) -> Result<usize, String> {
        let (dialect, mut text) = match self.body {
            Body::Text(dialect, text) => (dialect, text),
            Body::Frames(frames) => return scan_frames(&frames, parser, visit).map(|()| 0),
        };
        let (header, mut rest, mut lines, end_of_line) = (&self.header, Vec::new(), 0, dialect.end_of_line());
        let starts_with_digits =
            header.first_cells[0].iter().take(2).all(|cell| cell.starts_with(|c: char| c.is_ascii_digit() || c == '-'));
        let mut footer = 0;
        loop {
            let mut blocks = Vec::new();
            while blocks.len() < 4 * rayon::current_num_threads() {
                let (mut block, is_last) = next_block(&mut text, &mut rest, end_of_line)?;
                if is_last && starts_with_digits && parser.wanted.labels[0] != Some(0) {
                    footer += cut_footer(&mut block, end_of_line);
                }
                let before = lines;
                lines += memchr::memchr_iter(end_of_line, &block).count();
                if block.is_empty() {
                    break;
                }
                blocks.push((block, before));
            }
            if blocks.is_empty() {
                return Ok(footer);
            }
            let parse = |(block, before): (Vec<u8>, usize)| {
                let mut parsed = Parsed::default();
                parsed.fault = parsed.fill((&block, before), dialect, header, parser).err();
                parsed
            };
            for parsed in blocks.into_par_iter().with_max_len(1).map(parse).collect::<Vec<_>>() {
                let mut start = 0;
                for (&[number, run, mark], numbers) in
                    parsed.rows.iter().zip(parsed.numbers.chunks(1 + parser.wanted.numbers.len()))
                {
                    let labels = [&parsed.labels[std::mem::replace(&mut start, mark)..run], &parsed.labels[run..mark]];
                    visit(Row { number, labels, time: numbers[0], values: &numbers[1..] })
                        .map_err(|fault| format!("line {number}: {fault}"))?;
                }
                parsed.fault.map_or(Ok(()), Err)?;
            }
        }
    }
}

fn scan_frames(
    frames: &[Frame<'_>],
    parser: &Parser<'_>,
    mut visit: impl FnMut(Row<'_>) -> Result<(), String>,
) -> Result<(), String> {
    let (wanted, mut values, mut origin) = (parser.wanted, Vec::new(), None);
    for (run, Frame { rows, columns }) in frames.iter().enumerate() {
        // Writing a number out for each row would cost more than all else, and labels seldom change.
        let mut labels = [(f64::NAN, run.to_string()), (f64::NAN, String::new())];
        for row in 0..*rows {
            let number = |column: usize| match &columns[column].1 {
                Series::Numbers(at) if !at(row).is_infinite() => Ok(at(row)),
                other => parser.number(other.text(row).as_bytes(), column),
            };
            let mut read = || {
                for ((known, text), series) in labels
                    .iter_mut()
                    .zip(wanted.labels)
                    .filter_map(|(label, column)| Some((label, &columns[column?].1)))
                {
                    let now = if let Series::Numbers(at) = series { at(row) } else { f64::NAN };
                    if std::mem::replace(known, now) != now {
                        *text = series.text(row).into_owned();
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
                visit(Row {
                    number: row + 1,
                    labels: [labels[0].1.as_bytes(), labels[1].1.as_bytes()],
                    time,
                    values: &values,
                })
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
