//! Runs as CSV that reads back exactly.

use std::io::{self, Write};

use rayon::prelude::*;

use crate::Runs;

/// Numbers that one thread formats at a time.
const CHUNK: usize = 1 << 15;

/// Whether a spreadsheet would take the text for a formula, were its leading apostrophes gone.
fn looks_like_formula(text: &str) -> bool {
    let text = text.trim_start_matches('\'');
    text.starts_with(['=', '+', '-', '@']) && text.parse::<f64>().is_err()
}

/// A cell that stays text in a spreadsheet.
fn cell(text: &str) -> String {
    let text = if looks_like_formula(text) { format!("'{text}") } else { text.to_owned() };
    if text.contains([',', ';', '"', '\t', '\n', '\r']) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
}

/// The text of a cell, without the apostrophe that [`write_csv`] may have put before it.
pub(crate) fn text_of(cell: &[u8]) -> String {
    let text = String::from_utf8_lossy(cell);
    let text = text.trim();
    text.strip_prefix('\'').filter(|rest| looks_like_formula(rest)).unwrap_or(text).to_owned()
}

/// Writes `run,t,<columns>`, with the shortest digits that give each number back.
pub fn write_csv(runs: &Runs, out: &mut dyn Write) -> io::Result<()> {
    let names: Vec<String> = runs.columns().iter().map(|column| cell(&column.name)).collect();
    writeln!(out, "run,t,{}", names.join(","))?;
    let (rows, per_chunk) = (runs.times().len(), CHUNK.div_ceil(runs.width() + 1));
    let mut texts = vec![Vec::new(); 4 * rayon::current_num_threads()];
    for first in (0..rows).step_by(per_chunk * texts.len()) {
        texts.par_iter_mut().enumerate().for_each(|(chunk, text)| {
            let start = first + chunk * per_chunk;
            format_rows(runs, start..rows.min(start + per_chunk), text);
        });
        texts.iter().try_for_each(|text| out.write_all(text))?;
    }
    Ok(())
}

/// Writes `run,t,event`.
pub fn write_events<'a>(mut rows: impl Iterator<Item = (&'a str, f64, String)>, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "run,t,event")?;
    let mut digits = zmij::Buffer::new();
    rows.try_for_each(|(run, time, event)| writeln!(out, "{},{},{}", cell(run), digits.format(time), cell(&event)))
}

fn format_rows(runs: &Runs, rows: std::ops::Range<usize>, text: &mut Vec<u8>) {
    let (mut digits, mut label, mut run_end) = (zmij::Buffer::new(), String::new(), 0);
    text.clear();
    for row in rows {
        if row >= run_end {
            let run = runs.run_of(row);
            (label, run_end) = (cell(runs.run(run).label), runs.rows_of(run).end);
        }
        text.extend_from_slice(label.as_bytes());
        for &value in [&runs.times()[row]].into_iter().chain(runs.row(row)) {
            text.push(b',');
            text.extend_from_slice(digits.format(value).as_bytes());
        }
        text.push(b'\n');
    }
}
