//! Goes through the rows of a text, which is parsed in blocks on all threads.

use std::io::Read;

use rayon::prelude::*;

use super::cells::{Parser, Row, SEPARATOR};
use super::dialect::{Dialect, Line};
use super::header::Header;
use super::table::unreadable;
use crate::write::text_of;

/// Text is parsed in blocks of this size, a few for each thread at a time.
const BLOCK_BYTES: usize = 1 << 20;
const LONGEST_LINE: usize = 1 << 24;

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
            let is_labelled_row =
                wanted.labels.iter().any(|columns| columns.contains(&0)) && line.width == header.names.len();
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
            let [run, mark] = [(wanted.labels[0], &b"0"[..]), (wanted.labels[1], b"")].map(|(columns, default)| {
                self.labels.extend_from_slice(columns.first().map_or(default, |&column| line.cell(column)));
                columns
                    .iter()
                    .skip(1)
                    .for_each(|&column| self.labels.extend([SEPARATOR].iter().chain(line.cell(column))));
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

/// Gives notes on what was left out above and below.
pub fn scan(
    mut text: Box<dyn Read>,
    dialect: Dialect,
    header: &Header,
    parser: &Parser<'_>,
    mut visit: impl FnMut(Row<'_>) -> Result<(), String>,
) -> Result<Vec<String>, String> {
    let (mut rest, mut lines, end_of_line) = (Vec::new(), 0, dialect.end_of_line());
    let starts_with_digits =
        header.first_cells[0].iter().take(2).all(|cell| cell.starts_with(|c: char| c.is_ascii_digit() || c == '-'));
    let mut footer = 0;
    loop {
        let mut blocks = Vec::new();
        while blocks.len() < 4 * rayon::current_num_threads() {
            let (mut block, is_last) = next_block(&mut text, &mut rest, end_of_line)?;
            if is_last && starts_with_digits && !parser.wanted.labels.iter().any(|columns| columns.contains(&0)) {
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
            let above = header.odd_line.map(|line| format!("line {line} is written unlike the rows, and was left out"));
            let below = (footer > 0).then(|| format!("the text under the table was left out; lines: {footer}"));
            return Ok(above.into_iter().chain(below).collect());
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
