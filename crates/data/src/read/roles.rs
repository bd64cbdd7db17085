//! Decides which columns are the time, the run and the state.

use super::clock::looks_like_time;
use super::table::Table;
use super::{Expected, ReadOptions};
use crate::column::{identifier, unit};
use crate::{Column, Origin, find_column};

pub struct Roles {
    /// Every column of the file.
    pub columns: Vec<Column>,
    pub time: Option<usize>,
    pub run: Vec<usize>,
    /// Those that group runs, each as the model calls it.
    pub groups: Vec<(String, usize)>,
    pub states: Vec<usize>,
    /// The columns that were left out unasked, and those of them that hold text.
    pub idle: Vec<usize>,
    pub text: Vec<usize>,
    /// What the states are called from here on.
    pub state_columns: Vec<Column>,
    pub origin: Origin,
}

pub fn plain(name: &str) -> String {
    identifier(name).unwrap_or_default().to_lowercase()
}

pub fn is_reserved(name: &str) -> bool {
    matches!(plain(name).as_str(), "t" | "time" | "run")
}

pub fn could_be_time(name: &str) -> bool {
    let plain = plain(name);
    let is_time_word = |word| matches!(word, "time" | "timestamp" | "datetime" | "seconds" | "sec" | "elapsed");
    plain == "t" || plain.split('_').any(is_time_word)
}

/// One column, or several with commas between them.
pub fn find_several(columns: &[Column], option: &str, names: &str) -> Result<Vec<usize>, String> {
    let several = |_| names.split(',').map(|name| find_column(columns, name.trim())).collect();
    find_column(columns, names).map(|one| vec![one]).or_else(several).map_err(|fault| format!("{option}: {fault}"))
}

/// The columns that tell runs apart. Unless they are named, they are none of those that are `taken`.
pub fn run_columns(table: &Table<'_>, options: &ReadOptions, taken: &[usize]) -> Result<Vec<usize>, String> {
    let columns = &table.columns;
    if let Some(names) = &options.run {
        return find_several(columns, "--run", names);
    }
    let named = |name: &str| columns.iter().position(|column| column.name == name);
    let remembered =
        |names: &String| named(names).map(|one| vec![one]).or_else(|| names.split(',').map(named).collect());
    let recognised = (0..columns.len()).find(|index| !taken.contains(index) && plain(&columns[*index].name) == "run");
    Ok(options
        .known()
        .and_then(|origin| origin.run.as_ref())
        .and_then(remembered)
        .unwrap_or(recognised.into_iter().collect()))
}

pub fn time_column(table: &Table<'_>, options: &ReadOptions, taken: &[usize]) -> Result<Option<usize>, String> {
    let (columns, known) = (&table.columns, options.known().and_then(|origin| origin.time.as_ref()));
    match (&options.time, options.dt, columns.iter().position(|column| Some(&column.name) == known)) {
        (Some(_), Some(_), _) => Err("--time and --dt both give the times; pass one of them".to_owned()),
        (Some(name), None, _) => find_column(columns, name).map(Some).map_err(|fault| format!("--time: {fault}")),
        (None, Some(_), _) if !taken.is_empty() => Ok(None),
        (None, _, Some(remembered)) => Ok(Some(remembered)),
        (None, _, None) => recognise_time(table, (0..columns.len()).filter(|index| !taken.contains(index))),
    }
}

pub fn assign(table: &Table<'_>, options: &ReadOptions) -> Result<Roles, String> {
    let (header, columns) = (&table.header, table.columns.clone());
    let find = |option: &str, name: &String| find_column(&columns, name).map_err(|fault| format!("{option}: {fault}"));
    let known = options.expected.as_ref().map(|expected| expected.origin.clone()).unwrap_or_default();
    let mut states = options.columns.iter().map(|name| find("--columns", name)).collect::<Result<Vec<_>, _>>()?;
    let expected = options.expected.as_ref().map(|Expected { columns: wanted, optional, .. }| {
        let is_needed = |&(index, column): &(usize, &Column)| {
            index >= *optional || column.find_in(&columns).is_ok_and(|at| states.is_empty() || states.contains(&at))
        };
        let kept: Vec<Column> = wanted.iter().enumerate().filter(is_needed).map(|(_, column)| column.clone()).collect();
        if kept.len() + optional > wanted.len() { kept } else { wanted.clone() }
    });
    if let Some(expected) = &expected {
        states = expected_states(&columns, expected, states)?;
    }
    let (run, time) = (run_columns(table, options, &states)?, time_column(table, options, &states)?);
    if let (Some(time), Some(_)) = (time, options.dt) {
        return Err(format!("`{}` looks like the time; drop --dt, or list the state's --columns", columns[time].name));
    }
    let mut idle = Vec::new();
    if states.is_empty() {
        let has_names = header.names.iter().any(|name| !name.is_empty());
        let is_index = |index: usize| index == 0 && has_names && matches!(header.names[0].as_str(), "" | "Unnamed: 0");
        let is_padding = |index: usize| header.names[index].is_empty() && !header.is_filled(index);
        let is_state =
            |&index: &usize| time != Some(index) && !run.contains(&index) && !is_index(index) && !is_padding(index);
        // Without times to show it, text could be the labels of runs that must not be joined.
        let is_note = |index: usize| (!header.is_numeric[index] || table.holds_moments(index)) && time.is_some();
        // A simulator lists the rates beside the states.
        let is_idle = |&index: &usize| {
            !header.is_filled(index)
                || is_note(index)
                || header.names[index].starts_with("der(")
                || is_counter(table, index)
        };
        (idle, states) = (0..columns.len()).filter(is_state).partition(is_idle);
    }
    // A dose may both name the runs and drive the flow.
    let naming: Vec<usize> =
        run.iter().copied().filter(|index| expected.is_none() || !states.contains(index)).collect();
    check_distinct(&columns, time, &naming, &states)?;
    let named =
        states.iter().zip(expected.iter().flatten()).map(|(&index, wanted)| (&columns[index].name, &wanted.name));
    for (found, wanted) in named.chain(time.map(|time| &columns[time].name).zip(known.time.as_ref())) {
        if plain(found) == plain(wanted) && unit(found).zip(unit(wanted)).is_some_and(|(a, b)| a != b) {
            let is_garbled =
                found.contains(char::REPLACEMENT_CHARACTER) || wanted.contains(char::REPLACEMENT_CHARACTER);
            let advice = if is_garbled {
                "one of the files is not in UTF-8, so save it in that encoding"
            } else {
                "convert it to that unit"
            };
            return Err(format!("has `{found}` where `{wanted}` is needed; {advice}"));
        }
    }
    let name = |index: Option<usize>| index.map(|index| columns[index].name.clone());
    let origin = Origin {
        time: name(time),
        dt: options.dt.or(table.step).or(known.dt).filter(|_| time.is_none()),
        run: (!run.is_empty())
            .then(|| run.iter().map(|&index| columns[index].name.as_str()).collect::<Vec<_>>().join(",")),
        ..Default::default()
    };
    let own = || states.iter().map(|&index| columns[index].clone()).collect();
    let state_columns = expected.unwrap_or_else(own);
    let text = idle.iter().copied().filter(|&index| header.is_filled(index) && !header.is_numeric[index]).collect();
    let groups = options
        .expected
        .iter()
        .flat_map(|own| &own.groups)
        .filter_map(|name| Some((name.clone(), find_column(&columns, name).ok()?)))
        .collect();
    Ok(Roles { columns, time, run, groups, states, idle, text, state_columns, origin })
}

/// Whether a column only numbers the rows, as a tracker's `frame` does.
fn is_counter(table: &Table<'_>, column: usize) -> bool {
    const NAMES: [&str; 16] = [
        "", "rownames", "rowid", "frame", "sample", "index", "idx", "id", "row", "n", "no", "nr", "number", "point",
        "record", "scan",
    ];
    let numbers: Vec<i64> = table.header.first_cells[column].iter().map_while(|cell| cell.parse().ok()).collect();
    let counts = numbers.windows(2).filter(|two| two[0].checked_add(1) == Some(two[1])).count();
    let name = plain(&table.columns[column].name);
    (table.columns.len() > 2 || name == "frame")
        && name.split('_').all(|word| NAMES.contains(&word))
        && counts > 4
        && 5 * counts > 4 * numbers.len()
}

/// Finds the expected columns by name, or else takes those listed in their order.
fn expected_states(columns: &[Column], expected: &[Column], listed: Vec<usize>) -> Result<Vec<usize>, String> {
    let named = expected.iter().map(|column| column.find_in(columns)).collect::<Result<Vec<_>, _>>();
    let names = || expected.iter().map(|column| column.name.as_str()).collect::<Vec<_>>().join(", ");
    match named {
        Ok(named) if listed.is_empty() || named.iter().all(|index| listed.contains(index)) => Ok(named),
        _ if listed.len() == expected.len() => Ok(listed),
        Err(fault) if listed.is_empty() => {
            Err(format!("{fault} (needed: {}; --columns names others for them)", names()))
        }
        _ => Err(format!("--columns lists {}, but {} are needed: {}", listed.len(), expected.len(), names())),
    }
}

/// The columns of dates or clock times.
pub fn calendars(table: &Table<'_>, free: &[usize]) -> Vec<usize> {
    let first = |index: usize| table.header.first_cells[index].first().map_or(&[][..], String::as_bytes);
    let is_calendar =
        |&index: &usize| table.holds_moments(index) || !table.header.is_numeric[index] && looks_like_time(first(index));
    let found: Vec<usize> = free.iter().copied().filter(is_calendar).collect();
    // A date in one column and a clock in another are one time, which goes under the clock.
    match found[..] {
        [a, b] if first(a).contains(&b':') != first(b).contains(&b':') => {
            vec![if first(a).contains(&b':') { a } else { b }]
        }
        _ => found,
    }
}

fn recognise_time(table: &Table<'_>, free: impl Iterator<Item = usize>) -> Result<Option<usize>, String> {
    let (columns, free) = (&table.columns, free.collect::<Vec<_>>());
    let is_temperature = |index: usize| columns[index].unit().is_some_and(|unit| unit.contains(['°', 'C', 'K', 'F']));
    let candidates: Vec<usize> =
        free.iter().copied().filter(|&index| could_be_time(&columns[index].name) && !is_temperature(index)).collect();
    let is_own_output = columns.len() > 2 && (columns[0].name.as_str(), columns[1].name.as_str()) == ("run", "t");
    match candidates[..] {
        [1, ..] if is_own_output => Ok(Some(1)),
        _ if !candidates.iter().any(|&index| is_reserved(&columns[index].name)) => {
            Ok(if let [only] = calendars(table, &free)[..] { Some(only) } else { None })
        }
        [a, b, ..] => {
            Err(format!("`{}` and `{}` could both be the time; choose with --time", columns[a].name, columns[b].name))
        }
        _ => Ok(candidates.first().copied()),
    }
}

fn check_distinct(columns: &[Column], time: Option<usize>, run: &[usize], states: &[usize]) -> Result<(), String> {
    if states.is_empty() {
        return Err("has no columns besides the time and the run; check its separator or, for times of events, use `process fit`".to_owned());
    }
    let mut seen = std::collections::HashMap::new();
    for index in time.into_iter().chain(run.iter().chain(states).copied()) {
        let name = &columns[index].name;
        match seen.insert(name, index) {
            Some(other) if other == index => {
                return Err(format!("`{name}` is named twice among --time, --run and --columns"));
            }
            Some(other) => {
                return Err(format!("columns {} and {} are both called `{name}`; rename one", other + 1, index + 1));
            }
            None => {}
        }
    }
    Ok(())
}
