//! Dates and clock times, as seconds.

use jiff::civil::{self, DateTime};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::Pieces;

const DATES: [&str; 12] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%d.%m.%Y",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d-%m-%Y",
    "%m-%d-%Y",
    "%d-%b-%Y",
    "%d %b %Y",
    "%b %d, %Y",
    "%d %B %Y",
];
const CLOCKS: [&str; 5] = ["", " %H:%M:%S%.f", " %H:%M", " %I:%M:%S%.f %p", " %I:%M %p"];
const NANOSECONDS: i128 = 1_000_000_000;

/// Which comes first in a date such as 01/02/2024.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DateOrder {
    Dmy,
    Mdy,
}

#[derive(Clone)]
enum Form {
    Iso,
    Date(String),
    /// A time of day or a duration, with no date.
    Elapsed,
}

/// How a column of text gives times: each form that fits its first cells, with the moment that is time zero.
#[derive(Clone)]
pub struct Clock(Vec<(Form, i128)>);

pub fn looks_like_time(cell: &[u8]) -> bool {
    let count = |marks: &[u8]| cell.iter().filter(|byte| marks.contains(byte)).count();
    cell.first().is_some_and(u8::is_ascii_digit)
        && (count(b":") > 0 || count(b"-") == 2 || count(b"/") == 2 || count(b".") == 2 && cell.len() == 10)
}

pub fn seconds(nanoseconds: i128) -> f64 {
    if nanoseconds.abs() < 1 << 53 {
        nanoseconds as f64 / 1e9
    } else {
        (nanoseconds / NANOSECONDS) as f64 + (nanoseconds % NANOSECONDS) as f64 / 1e9
    }
}

fn since_1970(moment: DateTime) -> i128 {
    moment.duration_since(civil::date(1970, 1, 1).at(0, 0, 0, 0)).as_nanos()
}

fn elapsed(text: &str) -> Option<i128> {
    if let Some(time) = CLOCKS[3..].iter().find_map(|form| civil::Time::strptime(form.trim(), text).ok()) {
        return Some(time.duration_since(civil::Time::midnight()).as_nanos());
    }
    let parts: Vec<&str> = text.split(':').collect();
    // Without a fraction, two parts could as well be hours and minutes as minutes and seconds.
    let (last, larger) =
        parts.split_last().filter(|(last, larger)| larger.len() == 2 || larger.len() == 1 && last.contains('.'))?;
    let minutes = larger.iter().try_fold(0, |sum, part| Some(60 * sum + i128::from(part.parse::<u32>().ok()?)))?;
    let seconds = last.parse::<f64>().ok().filter(|seconds| (0.0..61.0).contains(seconds))?;
    Some(60 * minutes * NANOSECONDS + (seconds * 1e9).round() as i128)
}

impl Form {
    fn parse(&self, text: &str) -> Option<i128> {
        // A comma before the last digits of a clock is a decimal mark.
        let text = match text.rsplit_once(',') {
            Some((clock, digits)) if clock.contains(':') && digits.bytes().all(|byte| byte.is_ascii_digit()) => {
                &format!("{clock}.{digits}")
            }
            _ => text,
        };
        match self {
            Form::Iso => {
                let pieces = Pieces::parse(text).ok()?;
                let offset = pieces.to_numeric_offset().map_or(0, |offset| offset.seconds());
                Some(
                    since_1970(pieces.date().to_datetime(pieces.time().unwrap_or_default()))
                        - i128::from(offset) * NANOSECONDS,
                )
            }
            Form::Date(form) => {
                let moment = BrokenDownTime::parse(form, text).ok()?.to_datetime().ok();
                // A year of two digits could be a day or a month too.
                moment.filter(|moment| moment.year() >= 1000).map(since_1970)
            }
            Form::Elapsed => elapsed(text),
        }
    }
}

impl Clock {
    /// From a column's first cells. Times count from the first of them, or else from 1970.
    pub fn find(cells: &[String], order: Option<DateOrder>, is_relative: bool) -> Option<Self> {
        let excluded = order.map_or("never", |order| if order == DateOrder::Dmy { "%m" } else { "%d" });
        let dates = DATES
            .iter()
            .filter(|date| !date.starts_with(excluded))
            .flat_map(|date| CLOCKS.map(|clock| Form::Date(format!("{date}{clock}"))));
        let first = cells.first()?;
        let fits = |form: Form| {
            let origin = form.parse(first)?;
            Some((
                cells.iter().filter(|cell| form.parse(cell).is_some()).count(),
                form,
                if is_relative { origin } else { 0 },
            ))
        };
        let mut forms: Vec<_> =
            fits(Form::Iso).map_or_else(|| dates.chain([Form::Elapsed]).filter_map(fits).collect(), |iso| vec![iso]);
        let most = forms.iter().map(|form| form.0).max()?;
        forms.retain(|form| form.0 == most);
        Some(Clock(forms.into_iter().map(|(_, form, origin)| (form, origin)).collect()))
    }

    pub fn has_no_date(&self) -> bool {
        matches!(self.0[0].0, Form::Elapsed)
    }

    pub fn seconds(&self, text: &str) -> Result<f64, &'static str> {
        let mut readings = self.0.iter().filter_map(|(form, origin)| Some(form.parse(text)? - origin));
        let first = readings.next().ok_or("is not a time of the same form as the first; correct it")?;
        if readings.any(|other| other != first) {
            return Err("may have the day or the month first; pass --dates dmy or --dates mdy");
        }
        Ok(seconds(first))
    }
}

/// A number, or a date as seconds since 1970.
pub fn parse_time(text: &str) -> Option<f64> {
    let text = text.trim();
    text.parse().ok().or_else(|| Clock::find(&[text.to_owned()], None, false)?.seconds(text).ok())
}
