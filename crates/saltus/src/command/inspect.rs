//! The `inspect` command.

use serde_json::json;

use super::arguments::{Common, Data};
use super::{Ending, output};
use crate::{ReadOptions, Result, Runs, findings, short};

/// An interval of this many usual ones is listed as a gap.
const GAP: f64 = 5.0;
const LISTED: usize = 40;

pub fn inspect(arguments: &Data, common: &Common) -> Result<Ending> {
    let (paths, options) = (&arguments.paths, arguments.options());
    // A file that is no runs as it stands may lack only its times, or be a list of events.
    let (mut lines, report) = match crate::read(paths, &options) {
        Ok(runs) => of_runs(&runs, true),
        Err(fault) => match (
            crate::read(paths, &ReadOptions { dt: Some(1.0), ..options.clone() }),
            crate::read_events(paths, &options, None, None),
        ) {
            (Ok(runs), _) if options.dt.is_none() => of_runs(&runs, false),
            (_, Ok(events)) if options.time.is_some() && fault.0.contains("time goes back") => {
                let (rows, [from, to]) = (events.count() + events.runs.len(), events.span());
                let lines = vec![
                    ("events".to_owned(), format!("{rows}, from t = {from} to {to}, for `process`")),
                    ("not runs".to_owned(), fault.0.clone()),
                ];
                (
                    lines,
                    json!({ "rows": rows, "runs": events.runs.len(), "columns": [], "span": [from, to], "notes": [fault.0] }),
                )
            }
            _ => return Err(fault),
        },
    };
    lines.retain(|(_, text)| !text.is_empty());
    if common.json { output::print_json(&report) } else { output::print(findings::as_text(&lines)) }
        .map(|()| Ending::Done)
}

fn of_runs(runs: &Runs, is_timed: bool) -> (findings::Lines, serde_json::Value) {
    let intervals =
        || runs.iter().flat_map(|run| run.times.windows(2).map(move |pair| (run.label, pair[0], pair[1] - pair[0])));
    let mut steps: Vec<f64> =
        intervals().step_by(runs.times().len() / 1_000_000 + 1).map(|interval| interval.2).collect();
    steps.sort_by(f64::total_cmp);
    let step = steps.get(steps.len() / 2).copied().filter(|_| is_timed);
    let gaps: Vec<_> = intervals().filter(|interval| step.is_some_and(|step| interval.2 > GAP * step)).collect();
    let (ranges, origin) = (saltus_learn::ranges(runs), runs.origin());
    let span = runs
        .times()
        .iter()
        .fold([f64::INFINITY, f64::NEG_INFINITY], |[from, to], &time| [from.min(time), to.max(time)]);
    let lengths = || runs.iter().map(|run| run.times.len());
    let [fewest, most] = [lengths().min(), lengths().max()].map(Option::unwrap_or_default);
    let source = origin.time.as_ref().map_or("from the rows' spacing".to_owned(), |name| format!("`{name}`"));
    let times = match step {
        Some(step) => format!(
            "{source}: {} to {}, in steps of {} ({} to {})",
            span[0],
            span[1],
            short(step),
            short(steps[0]),
            short(steps[steps.len() - 1])
        ),
        None if is_timed => "one in each run".to_owned(),
        None => "none were found; name their column with --time, or give the rows' spacing with --dt".to_owned(),
    };
    let labels = origin.run.as_ref().map_or(String::new(), |name| format!(", told apart by `{name}`"));
    let listed: Vec<String> = gaps
        .iter()
        .take(4)
        .map(|(run, time, length)| format!("{} after t = {time} of run {run}", short(*length)))
        .collect();
    let mut lines = vec![
        ("read as", runs.form().to_owned()),
        ("rows", runs.times().len().to_string()),
        (
            "runs",
            format!(
                "{}, of {}{most} rows{labels}",
                runs.len(),
                if fewest < most { format!("{fewest} to ") } else { String::new() }
            ),
        ),
        ("times", times),
        ("gaps", if gaps.is_empty() { String::new() } else { format!("{}: {}", gaps.len(), listed.join(", ")) }),
    ];
    for (index, (column, [low, high])) in runs.columns().iter().zip(&ranges).enumerate().take(LISTED) {
        let symbol =
            if column.symbol == column.name { String::new() } else { format!(", `{}` in formulas", column.symbol) };
        let values =
            if low == high { format!("always {low}") } else { format!("{:?} to {:?}", *low as f32, *high as f32) };
        lines.push((if index == 0 { "columns" } else { "" }, format!("{}: {values}{symbol}", column.name)));
    }
    lines.extend(
        (runs.width() > LISTED).then(|| ("", format!("and {} more, which --json lists", runs.width() - LISTED))),
    );
    lines.extend(runs.notes().iter().map(|note| ("note", note.clone())));
    let columns = runs.columns().iter();
    let report = json!({
        "rows": runs.times().len(),
        "runs": runs.len(),
        "columns": columns.clone().map(|column| &column.name).collect::<Vec<_>>(),
        "symbols": columns.clone().map(|column| &column.symbol).collect::<Vec<_>>(),
        "units": columns.map(crate::Column::unit).collect::<Vec<_>>(),
        "ranges": ranges,
        "time": origin.time,
        "run": origin.run,
        "span": is_timed.then_some(span),
        "step": step,
        "gaps": gaps.iter().take(1000).map(|(run, time, length)| json!({ "run": run, "t": time, "length": length })).collect::<Vec<_>>(),
        "form": runs.form(),
        "notes": runs.notes(),
    });
    (lines.into_iter().map(|(label, text)| (label.to_owned(), text)).collect(), report)
}
