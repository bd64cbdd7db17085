//! Columns' names, and how users refer to them.

use saltus_graph::formula::suggestion;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Column {
    /// As the header has it.
    pub name: String,
    /// The name in formulas.
    pub symbol: String,
}

impl Column {
    pub fn unit(&self) -> Option<&str> {
        unit(&self.name)
    }

    /// Where this column is among others: under the same name, or else under its symbol.
    pub fn find_in(&self, columns: &[Column]) -> Result<usize, String> {
        columns.iter().position(|found| found.name == self.name).map_or_else(|| find_column(columns, &self.symbol), Ok)
    }

    /// Columns with distinct symbols. One without a usable name is `c` and its number from 1.
    pub fn all<S: AsRef<str>>(names: &[S]) -> Vec<Column> {
        let mut taken = std::collections::HashSet::new();
        let column = |(index, name): (usize, &S)| {
            let (name, numbered) = (name.as_ref(), format!("c{}", index + 1));
            let mut symbol = identifier(name).filter(|symbol| !taken.contains(symbol)).unwrap_or(numbered);
            while !taken.insert(symbol.clone()) {
                symbol.push('_');
            }
            Column { name: if name.is_empty() { symbol.clone() } else { name.to_owned() }, symbol }
        };
        names.iter().enumerate().map(column).collect()
    }
}

fn unit_start(name: &str) -> Option<usize> {
    name.rfind(['(', '[']).filter(|&start| start > 0 && name.ends_with([')', ']']))
}

/// What a name has in brackets at its end.
pub(crate) fn unit(name: &str) -> Option<&str> {
    unit_start(name).map(|start| name[start + 1..name.len() - 1].trim())
}

/// The name less its unit, with `_` for whatever a formula cannot hold.
pub(crate) fn identifier(name: &str) -> Option<String> {
    let unit = unit_start(name);
    let words: Vec<&str> =
        name[..unit.unwrap_or(name.len())].split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    let joined = words.into_iter().filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
    saltus_graph::formula::is_name(&joined).then_some(joined)
}

/// The index of the column with this name or symbol, in any letter case, or with this number from 1.
pub fn find_column(columns: &[Column], wanted: &str) -> Result<usize, String> {
    let lower = wanted.to_lowercase();
    let tests: [&dyn Fn(&Column) -> bool; 3] =
        [&|column| column.name == wanted, &|column| column.symbol == wanted, &|column| {
            column.name.to_lowercase() == lower || column.symbol.to_lowercase() == lower
        }];
    for test in tests {
        match (0..columns.len()).filter(|&index| test(&columns[index])).collect::<Vec<_>>()[..] {
            [] => {}
            [index] => return Ok(index),
            [a, b, ..] => {
                return Err(format!(
                    "columns {} and {} are both called `{wanted}`; rename one, or give numbers",
                    a + 1,
                    b + 1
                ));
            }
        }
    }
    match wanted.parse::<usize>() {
        Ok(number) if (1..=columns.len()).contains(&number) => Ok(number - 1),
        Ok(number) => Err(format!("there is no column {number}; they count from 1 to {}", columns.len())),
        Err(_) => {
            Err(format!("there is no column `{wanted}`; {}", suggestion(wanted, columns.iter().map(|c| &c.name))))
        }
    }
}
