//! The unit that dates become, and the stretch of time that is read.

use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};

use super::ReadOptions;
use super::cells::Parser;
use super::table::Table;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TimeUnit {
    S,
    Min,
    H,
    Day,
    /// Of 365.25 days.
    Year,
}

impl TimeUnit {
    /// Its length in seconds, and its name for several.
    fn meaning(self) -> (f64, &'static str) {
        match self {
            TimeUnit::S => (1.0, "seconds"),
            TimeUnit::Min => (60.0, "minutes"),
            TimeUnit::H => (3600.0, "hours"),
            TimeUnit::Day => (86_400.0, "days"),
            TimeUnit::Year => (31_557_600.0, "years"),
        }
    }
}

pub struct Timing {
    /// If the times are dates or those of a clock.
    pub unit: Option<TimeUnit>,
    stretch: RangeInclusive<f64>,
}

impl Timing {
    pub fn new(table: &Table<'_>, parser: &Parser<'_>, options: &ReadOptions) -> Result<Self, String> {
        let is_dated = parser.has_clock() || parser.wanted.time.is_some_and(|time| table.holds_moments(time));
        if options.time_unit.is_some() && !is_dated {
            return Err(
                "--time-unit says what dates and clock times become, and these times are plain numbers; leave it out"
                    .to_owned(),
            );
        }
        let unit = is_dated.then(|| options.time_unit().unwrap_or(TimeUnit::S));
        let end = |option: &str, text: &Option<String>, open: f64| {
            let Some(text) = text.as_deref().map(str::trim) else { return Ok(open) };
            let dated = || Some(parser.seconds(text)? / unit?.meaning().0);
            let fault = format!("{option}: `{text}` is neither a number nor a date written as the file's are");
            text.parse().ok().filter(|time: &f64| !time.is_nan()).or_else(dated).ok_or(fault)
        };
        Ok(Timing {
            unit,
            stretch: end("--from", &options.from, f64::NEG_INFINITY)?..=end("--to", &options.to, f64::INFINITY)?,
        })
    }

    /// A row's time as it is given out, if it is within the stretch. That has the rounding of its ends to spare.
    pub fn of(&self, time: f64) -> Option<f64> {
        let time = self.unit.map_or(time, |unit| time / unit.meaning().0);
        let spare = 4.0 * f64::EPSILON * time.abs();
        (*self.stretch.start() <= time + spare && time - spare <= *self.stretch.end()).then_some(time)
    }

    pub fn in_words(&self) -> String {
        self.unit.map_or(String::new(), |unit| format!(", and times in {} from the first", unit.meaning().1))
    }
}
