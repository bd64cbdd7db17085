//! A file's separator and decimal mark.

use std::io::{self, Read};

use csv::{ByteRecord, ReaderBuilder, Terminator};

use super::ReadOptions;

const SEPARATORS: [u8; 5] = *b",;\t| ";
const SAMPLE_LINES: usize = 500;

/// The decimal mark.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decimal {
    Point,
    Comma,
}

impl Decimal {
    /// The number in a cell, which may be infinite or NaN.
    #[inline]
    pub(super) fn parse(self, cell: &[u8]) -> Option<f64> {
        if self == Decimal::Point
            && let Ok(number) = fast_float2::parse(cell)
        {
            return Some(number);
        }
        let text = std::str::from_utf8(cell)
            .ok()
            .filter(|text| !text.contains(if self == Decimal::Point { ',' } else { '.' }))?;
        fast_float2::parse(text.trim().replace(',', ".").replace('−', "-")).ok()
    }
}

#[derive(Clone, Copy)]
pub struct Dialect {
    separator: u8,
    pub decimal: Decimal,
    /// Whether lines end in a carriage return alone.
    returns: bool,
    skip: usize,
}

/// A line that is not blank, less its empty last cells.
#[derive(Clone, Default)]
pub struct Line {
    pub number: usize,
    record: ByteRecord,
    pub width: usize,
}

impl Line {
    #[inline]
    pub fn cell(&self, index: usize) -> &[u8] {
        self.record.get(index).unwrap_or_default().trim_ascii()
    }

    pub fn cells(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.width).map(|index| self.cell(index))
    }

    pub fn ends_in_separator(&self) -> bool {
        self.record.len() > self.width
    }

    /// Whether it begins with `#`, other than as a spreadsheet's error value does.
    pub fn is_comment(&self) -> bool {
        let first = self.cell(0);
        let is_error_value =
            first.get(1).is_some_and(u8::is_ascii_uppercase) && matches!(first.last(), Some(b'!' | b'?'));
        first.starts_with(b"#") && first != b"#N/A" && (!is_error_value || first.contains(&b' '))
    }
}

pub struct Records<R> {
    reader: csv::Reader<LineFeeds<io::Chain<R, &'static [u8]>>>,
    dialect: Dialect,
    lines_before: usize,
}

impl<R: Read> Records<R> {
    /// Reads the next line, and says whether there was one.
    pub fn next(&mut self, line: &mut Line) -> Result<bool, String> {
        while self.reader.read_byte_record(&mut line.record).map_err(|error| format!("cannot be read: {error}"))? {
            line.number = self.lines_before + self.reader.position().line() as usize - 1;
            if self.dialect.separator == b' ' {
                line.record = line.record.iter().filter(|cell| !cell.is_empty()).collect();
            }
            line.width = (0..line.record.len()).rfind(|&index| !line.cell(index).is_empty()).map_or(0, |last| last + 1);
            if line.width > 0 && line.number > self.dialect.skip {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Turns carriage returns into line feeds, which are what the CSV reader counts.
struct LineFeeds<R>(R, bool);

impl<R: Read> Read for LineFeeds<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        if self.1 {
            buffer[..count].iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        }
        Ok(count)
    }
}

impl std::fmt::Display for Dialect {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let names = ["commas", "semicolons", "tabs", "bars", "spaces"];
        let name = SEPARATORS
            .iter()
            .zip(names)
            .find(|(separator, _)| **separator == self.separator)
            .map_or("", |found| found.1);
        write!(
            out,
            "text with {name} between cells{}",
            if self.decimal == Decimal::Comma { " and decimal commas" } else { "" }
        )
    }
}

impl Dialect {
    pub fn end_of_line(self) -> u8 {
        if self.returns { b'\r' } else { b'\n' }
    }

    pub fn records<R: Read>(self, text: R, lines_before: usize) -> Records<R> {
        let mut builder = ReaderBuilder::new();
        builder.delimiter(self.separator).terminator(Terminator::Any(b'\n')).has_headers(false).flexible(true);
        let text = LineFeeds(text.chain(&b"\n"[..]), self.returns);
        Records { reader: builder.buffer_capacity(1 << 16).from_reader(text), dialect: self, lines_before }
    }

    /// The dialect under which most of the sample is numbers, and the sample's lines.
    pub fn sniff(sample: &[u8], is_whole: bool, options: &ReadOptions) -> Result<(Dialect, Vec<Line>), String> {
        let returns = !sample.contains(&b'\n');
        let mut best: Option<(usize, Dialect, Vec<Line>)> = None;
        for separator in SEPARATORS {
            let dialect = Dialect { separator, decimal: Decimal::Point, returns, skip: options.skip.unwrap_or(0) };
            if separator == b',' && options.decimal == Some(Decimal::Comma) && !sample.contains(&b'"') {
                continue;
            }
            let (mut records, mut line, mut lines) = (dialect.records(sample, 0), Line::default(), Vec::new());
            while lines.len() < SAMPLE_LINES && records.next(&mut line)? {
                lines.push(line.clone());
            }
            lines.truncate(lines.len().saturating_sub(usize::from(!is_whole)));
            let is_number = |cell: &&[u8]| Decimal::Point.parse(cell).or(Decimal::Comma.parse(cell)).is_some();
            let cells = lines.iter().filter(|line| line.width > 1 && !line.is_comment()).flat_map(Line::cells);
            // `2, 3` has no decimal comma, and would score a byte more if it were split at the space.
            let score = cells.filter(|cell| !cell.ends_with(b",")).filter(is_number).map(<[u8]>::len).sum();
            // A few numbers in a title do not make a separator.
            let score = if score < lines.len() / 2 { 0 } else { score };
            if best.as_ref().is_none_or(|&(most, ..)| score > most) {
                best = Some((score, dialect, lines));
            }
        }
        let (_, dialect, lines) = best.expect("some separator was tried");
        let decimal = options.decimal.map_or_else(|| decimal_mark(&lines), Ok)?;
        Ok((Dialect { decimal, ..dialect }, lines))
    }
}

fn decimal_mark(lines: &[Line]) -> Result<Decimal, String> {
    let marked = |decimal: Decimal, mark: u8| {
        let cells = lines.iter().flat_map(|line| line.cells().map(move |cell| (line.number, cell)));
        cells.filter(move |(_, cell)| cell.contains(&mark) && decimal.parse(cell).is_some()).collect::<Vec<_>>()
    };
    let commas = marked(Decimal::Comma, b',');
    if commas.len() <= marked(Decimal::Point, b'.').len() {
        return Ok(Decimal::Point);
    }
    let could_be_thousands = |cell: &[u8]| {
        let digits = cell.strip_prefix(b"-").unwrap_or(cell);
        (5..=7).contains(&digits.len()) && digits[digits.len() - 4] == b',' && digits[0] != b'0'
    };
    if commas.iter().all(|(_, cell)| could_be_thousands(cell)) {
        let (line, cell) = (commas[0].0, String::from_utf8_lossy(commas[0].1));
        return Err(format!(
            "line {line}: the comma in `{cell}` may mark decimals or thousands; pass `--decimal ,` or save the file \
             without thousands separators"
        ));
    }
    Ok(Decimal::Comma)
}
