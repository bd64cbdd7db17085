//! The options that say how tables are read.

use std::path::PathBuf;

use clap::Args;

use super::named;
use crate::{DateOrder, Decimal, ReadOptions, TimeUnit};

#[derive(Args)]
pub struct Data {
    /// Tables, each of one run or several: CSV, xlsx, xls, ods, npy, npz, mat or Parquet
    #[arg(required = true, value_name = "DATA")]
    pub paths: Vec<PathBuf>,
    /// The time column, by name or by number from 1 [default: `t` or `time`]
    #[arg(long, value_name = "COL", help_heading = "Reading data")]
    time: Option<String>,
    /// The time between rows, for a file with no time column
    #[arg(long, value_name = "X", help_heading = "Reading data", allow_hyphen_values = true)]
    dt: Option<f64>,
    /// The column that tells runs apart, or several that do so together [default: `run`]
    #[arg(long, value_name = "A,B", help_heading = "Reading data")]
    run: Option<String>,
    /// For a table with a row for each measurement: the column that says what was measured, and that with the number
    #[arg(long, value_name = "NAME,VALUE", help_heading = "Reading data")]
    long: Option<String>,
    /// The first time to use: a number, or a date as the file has them
    #[arg(long, value_name = "T", help_heading = "Reading data", allow_hyphen_values = true)]
    from: Option<String>,
    /// The last time to use
    #[arg(long, value_name = "T", help_heading = "Reading data", allow_hyphen_values = true)]
    to: Option<String>,
    /// What dates and clock times become: s, min, h, day or year [default: s]
    #[arg(long, value_name = "UNIT", value_parser = named::<TimeUnit>, help_heading = "Reading data")]
    time_unit: Option<TimeUnit>,
    /// The state's columns [default: all the others]
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Reading data")]
    columns: Vec<String>,
    /// Columns that drive the flow, and are not predicted [default: those of the model]
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Reading data")]
    pub(super) inputs: Vec<String>,
    #[command(flatten)]
    layout: Layout,
}

/// What a file leaves open about its own form.
#[derive(Args)]
pub struct Layout {
    /// Lines to ignore at the top of each file
    #[arg(long, value_name = "N", help_heading = "Reading data")]
    skip: Option<usize>,
    /// The decimal mark: . or ,
    #[arg(long, value_name = "MARK", value_parser = decimal, help_heading = "Reading data")]
    decimal: Option<Decimal>,
    /// The order of a date such as 01/02/2024: dmy or mdy
    #[arg(long, value_name = "ORDER", value_parser = named::<DateOrder>, help_heading = "Reading data")]
    dates: Option<DateOrder>,
    /// A workbook's sheet, by name or by number from 1
    #[arg(long, value_name = "SHEET", help_heading = "Reading data")]
    sheet: Option<String>,
    /// The arrays to take from a NumPy or MATLAB file [default: all]
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = "Reading data")]
    variable: Vec<String>,
}

impl Layout {
    pub(super) fn options(&self) -> ReadOptions {
        let (sheet, variable) = (self.sheet.clone(), self.variable.clone());
        ReadOptions { skip: self.skip, decimal: self.decimal, dates: self.dates, sheet, variable, ..Default::default() }
    }
}

impl Data {
    pub fn options(&self) -> ReadOptions {
        let (time, run, mut columns) = (self.time.clone(), self.run.clone(), self.columns.clone());
        if !columns.is_empty() {
            columns.extend(self.inputs.iter().filter(|input| !self.columns.contains(input)).cloned());
        }
        let [long, from, to] = [&self.long, &self.from, &self.to].map(Clone::clone);
        ReadOptions {
            time,
            dt: self.dt,
            run,
            long,
            from,
            to,
            time_unit: self.time_unit,
            columns,
            ..self.layout.options()
        }
    }
}

fn decimal(text: &str) -> Result<Decimal, &'static str> {
    match text {
        "." | "point" => Ok(Decimal::Point),
        "," | "comma" => Ok(Decimal::Comma),
        _ => Err("give . or ,"),
    }
}
