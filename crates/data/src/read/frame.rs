//! Columns that are already numbers or text, from a binary file or from a caller's memory.

/// A column, as a function of the row.
pub enum Series<'a> {
    /// A missing one is not a number.
    Numbers(Box<dyn Fn(usize) -> f64 + Send + Sync + 'a>),
    /// Nanoseconds since 1970. A missing one is the least there is.
    Moments(Box<dyn Fn(usize) -> i64 + Send + Sync + 'a>),
    Text(Vec<String>),
}

/// A table in memory. A column's name may be empty.
pub struct Frame<'a> {
    pub rows: usize,
    pub columns: Vec<(String, Series<'a>)>,
}

impl Series<'_> {
    pub(super) fn text(&self, row: usize) -> std::borrow::Cow<'_, str> {
        match self {
            Series::Numbers(at) => Some(at(row))
                .filter(|number| !number.is_nan())
                .map_or(String::new(), |number| number.to_string())
                .into(),
            Series::Moments(at) => at(row).to_string().into(),
            Series::Text(cells) => cells[row].trim().into(),
        }
    }
}
