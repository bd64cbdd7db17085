//! Any source of rows, behind one way of going through them.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::cells::{Parser, Row, Wanted};
use super::dialect::{Decimal, Dialect};
use super::formats::{self, Content};
use super::frame::{self, Frame, Series};
use super::header::{self, Header};
use super::{MOST_COLUMNS, ReadOptions, text};
use crate::Column;

/// How much of a file decides how it is read.
const SAMPLE_BYTES: u64 = 1 << 18;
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
        Parser::new(wanted, &self.header, decimal, options.dates)
    }

    /// Visits the rows in their order, and says what else there was.
    pub fn scan(
        self,
        parser: &Parser<'_>,
        visit: impl FnMut(Row<'_>) -> Result<(), String>,
    ) -> Result<Vec<String>, String> {
        match self.body {
            Body::Text(dialect, text) => text::scan(text, dialect, &self.header, parser, visit),
            Body::Frames(frames) => frame::scan(&frames, parser, visit).map(|()| Vec::new()),
        }
    }
}
