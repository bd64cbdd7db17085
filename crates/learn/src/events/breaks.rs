//! Where runs cease to be smooth, as the rows alone show it.

use saltus_data::Runs;

use super::corners::add_corners;
use crate::sampling::stretches;
use crate::statistics::median;
use crate::{Noise, Scaling, Span, Split, rows_per_deviation};

/// A third difference must be this many times its column's median, which is five deviations of any noise,
const OVER_ALL: f64 = 7.5;
/// and this many times what is usual nearby, as a fast but smooth passage is rough for many rows.
const OVER_NEARBY: f64 = 12.0;
/// It must differ from the mean of its neighbours by this share of itself.
const ABRUPT: f64 = 0.45;
const NEARBY: std::ops::RangeInclusive<usize> = 3..=14;
/// In deviations, the least that is a break, and the least that is worth a word.
const LEAST: f64 = 1e-6;
pub const NOTABLE: f64 = 2e-3;
/// Rows are thinned to this many for each deviation that the states move, in data of up to so many numbers.
const FINELY_SAMPLED: f64 = 20.0;
const MOST_THINNED: usize = 1_000_000;
const SAMPLED_ROWS: usize = 20_000;

/// The last row before something sudden, and the first after it.
#[derive(Clone, Copy, Debug)]
pub struct Break {
    pub before: usize,
    pub after: usize,
    /// Whether some column jumps, and whether some column turns without jumping.
    pub is_jump: bool,
    pub is_turn: bool,
    /// Whether it is too large to be a careless solver's.
    pub is_notable: bool,
    /// The middle of the change.
    pub time: f64,
}

fn roughness(runs: &Runs, row: usize) -> impl Iterator<Item = f64> {
    differences(runs, row).map(f64::abs)
}

/// Each column's third difference about the interval that begins at `row`.
fn differences(runs: &Runs, row: usize) -> impl Iterator<Item = f64> {
    let times = &runs.times()[row - 1..=row + 2];
    let weight = |k: usize| (0..4).filter(|&j| j != k).map(|j| (times[3] - times[0]) / (times[k] - times[j])).product();
    let weights: [f64; 4] = [0, 1, 2, 3].map(weight);
    let (largest, rows) = (weights[1].abs().max(weights[2].abs()), [0, 1, 2, 3].map(|k| runs.row(row - 1 + k)));
    (0..runs.width()).map(move |c| (0..4).map(|k| weights[k] * (rows[k][c] - rows[1][c])).sum::<f64>() / largest)
}

/// For each of the first `states` columns, what noise and rounding make of a third difference at most.
fn floors(runs: &Runs, spans: &[Span], states: usize, scale: &[f64]) -> Vec<f64> {
    let windows = Span::windows(spans, 4, SAMPLED_ROWS, 4);
    let sizes: Vec<Vec<f64>> = windows.iter().map(|window| roughness(runs, window.rows.start + 1).collect()).collect();
    let grain = |column: usize| {
        let change =
            |window: &Span| (runs.row(window.rows.start + 1)[column] - runs.row(window.rows.start)[column]).abs();
        let grain = windows.iter().map(change).filter(|&change| change > 0.0).fold(f64::INFINITY, f64::min);
        let is_whole = |window| ((change(window) / grain).round() * grain - change(window)).abs() < 1e-3 * grain;
        if windows.iter().take(200).all(is_whole) { grain } else { 0.0 }
    };
    let (grains, noise): (Vec<f64>, _) = ((0..states).map(grain).collect(), Noise::measure(runs, spans).raw);
    let floor = |column: usize| {
        // A column of whole pixels flickers by one even at rest. Steps that no column takes many of are a mode's.
        let grain = grains[column];
        let is_pixel = (0..states).any(|k| (grains[k] - grain).abs() <= 1e-3 * grain && grain < 0.25 * scale[k]);
        // Most third differences of a slow signal of few digits are zero, but not those of a higher order.
        let usual = OVER_ALL
            * Some(median(sizes.iter().map(|row| row[column]).collect()))
                .filter(|&size| size > LEAST * scale[column])
                .unwrap_or(noise[column]);
        usual.max(LEAST * scale[column]).max(if is_pixel { 3.0 * grain } else { 0.0 })
    };
    (0..states).map(floor).collect()
}

/// The breaks in the first `states` columns, in order.
pub fn find_breaks(runs: &Runs, states: usize) -> Vec<Break> {
    let mut breaks = sharp_breaks(runs, states);
    // At a high rate of sampling an impact lasts for many rows, and is sudden only in every so many.
    let spans = Span::all(runs);
    let (scale, quiet) =
        (Scaling::moments(runs).1, Noise { raw: Vec::new(), deviation: vec![0.0; runs.width()], memory: 1 });
    let stride = |state: usize| rows_per_deviation(runs, &spans, &[state], &scale, &quiet);
    let is_small = runs.values().len() <= MOST_THINNED;
    let every =
        if is_small { (median((0..states).map(stride).collect()) / FINELY_SAMPLED).min(16.0) as usize } else { 0 };
    if every >= 4 {
        let (mut thinned, mut origins) = (Runs::of(runs.columns().to_vec()), Vec::new());
        for rows in spans.iter().map(|span| span.rows.clone().step_by(every)) {
            let (times, values): (Vec<f64>, Vec<&[f64]>) =
                rows.clone().map(|row| (runs.times()[row], runs.row(row))).unzip();
            thinned.push_computed("", &times, &values.concat());
            origins.extend(rows);
        }
        let wide = sharp_breaks(&thinned, states).into_iter().filter(|at| at.is_notable);
        let mut wide: Vec<Break> =
            wide.map(|at| Break { before: origins[at.before], after: origins[at.after], ..at }).collect();
        let meet = |a: &Break, b: &Break| a.before <= b.after && b.before <= a.after;
        let is_same = |wide: &Break, sharp: &Break| {
            meet(wide, sharp)
                && (wide.time - sharp.time).abs() < 0.2 * (runs.times()[wide.after] - runs.times()[wide.before])
        };
        wide.retain(|at| !breaks.iter().any(|sharp| sharp.is_notable && is_same(at, sharp)));
        breaks.retain(|sharp| !wide.iter().any(|at| meet(at, sharp)));
        breaks.extend(wide);
        breaks.sort_by_key(|at| at.before);
    }
    if is_small {
        add_corners(runs, &spans, states, &scale, &mut breaks);
    }
    breaks
}

fn sharp_breaks(runs: &Runs, states: usize) -> Vec<Break> {
    let of_run = |run: usize| {
        let first = runs.rows_of(run).start;
        stretches(runs.run(run).times)
            .into_iter()
            .map(move |rows| Span { run, rows: first + rows.start..first + rows.end })
    };
    let spans: Vec<Span> = (0..runs.len()).flat_map(of_run).filter(|span| span.rows.len() >= 8).collect();
    if spans.is_empty() {
        return Vec::new();
    }
    let (scale, mut breaks) = (Scaling::moments(runs).1, Vec::<Break>::new());
    let floors = floors(runs, &spans, states, &scale);
    for Span { rows, .. } in spans {
        let inner = rows.start + 1..rows.end - 2;
        let stands_out = |row: usize, column: usize, size: f64| {
            // However large the differences of a smooth passage are, they change little from row to row.
            let at = |row: usize| differences(runs, row).nth(column);
            let sides: Vec<f64> =
                [row - 1, row + 1].into_iter().filter(|row| inner.contains(row)).filter_map(at).collect();
            if (sides.iter().sum::<f64>() / sides.len() as f64 - at(row).unwrap_or(0.0)).abs() < ABRUPT * size {
                return false;
            }
            let nearby = NEARBY.flat_map(|far| [row.wrapping_sub(far), row + far]).filter(|row| inner.contains(row));
            let mut sizes: Vec<f64> = nearby.filter_map(|row| roughness(runs, row).nth(column)).collect();
            sizes.sort_by(f64::total_cmp);
            sizes.get(sizes.len() / 3).is_none_or(|&usual| size > OVER_NEARBY * usual)
        };
        let is_sudden = |&row: &usize| {
            roughness(runs, row)
                .zip(&floors)
                .enumerate()
                .any(|(k, (size, &floor))| size > floor && stands_out(row, k, size))
        };
        let sudden: Vec<usize> = inner.clone().filter(is_sudden).collect();
        for group in sudden.chunk_by(|a, b| b - a <= 2) {
            let (first, last) = (group[0], group[group.len() - 1]);
            let change = |row: usize, k: usize| runs.row(row + 1)[k] - runs.row(row)[k];
            // A turn takes the changes from one size to another. A jump is a change that stands out on both sides.
            let stands_alone = |row: usize, k: usize| {
                let sides =
                    [row.wrapping_sub(1), row + 1].into_iter().filter(|row| (rows.start..rows.end - 1).contains(row));
                let (own, sides) = (change(row, k), sides.map(|row| change(row, k)));
                let least = (0.7 * sides.clone().fold(0.0, |most, side| side.abs().max(most)) + floors[k])
                    .max(NOTABLE * scale[k]);
                [1.0, -1.0].iter().any(|sign| sides.clone().all(|side| sign * (own - side) > least))
            };
            // One sudden interval shows in three differences. At a run's ends, some of those are missing.
            // Noise may leave just one of them, which at a turn need not be the middle one.
            let (margin, doubt) = (
                usize::from(last - first >= 2),
                usize::from(last == first && !(0..states).any(|k| stands_alone(first, k))),
            );
            let before = if first == inner.start { rows.start } else { first + margin - doubt };
            let after = if last + 1 == inner.end { rows.end - 1 } else { (last + 1 + doubt - margin).max(before + 1) };
            let jumps = |k: usize| (before..after).any(|row| stands_alone(row, k));
            let is_notable = group
                .iter()
                .any(|&row| roughness(runs, row).zip(&scale).take(states).any(|(size, scale)| size > NOTABLE * scale));
            let turns = |k: usize| {
                let (from, to) = (change(before.max(rows.start + 1) - 1, k), change(after.min(rows.end - 2), k));
                (to - from).abs() > (0.5 * from.abs().max(to.abs())).max(2.0 * floors[k]).max(0.1 * NOTABLE * scale[k])
            };
            let bend = |row: usize| {
                (0..states).map(|k| ((change(row, k) - change(row - 1, k)) / floors[k]).powi(2)).sum::<f64>().sqrt()
            };
            let bends =
                (before.max(rows.start + 1)..=after.min(rows.end - 2)).map(|row| (bend(row), runs.times()[row]));
            let (weight, moment) =
                bends.fold((0.0, 0.0), |(weight, moment), (bend, time)| (weight + bend, moment + bend * time));
            let (is_notable, time) = (is_notable || (0..states).any(&turns), moment / weight);
            let is_turn = (0..states).any(|k| turns(k) && !jumps(k));
            breaks.push(Break { before, after, is_turn, is_jump: (0..states).any(jumps), is_notable, time });
        }
    }
    breaks
}

/// Makes each smooth piece a run of its own, and returns the split without the breaks. No row moves.
pub fn cut(runs: &mut Runs, split: &Split, breaks: &[Break]) -> Split {
    runs.cut_before(breaks.iter().flat_map(|one| [one.before + 1, one.after]));
    let pieces = |span: &Span| {
        let first = breaks.partition_point(|one| one.after <= span.rows.start);
        let own = breaks[first..].iter().take_while(|one| one.before + 1 < span.rows.end);
        let starts = [span.rows.start].into_iter().chain(own.clone().map(|one| one.after));
        let ends = own.map(|one| one.before + 1).chain([span.rows.end]);
        let rows = starts.zip(ends).map(|(start, end)| start..end).filter(|rows| rows.len() > 1);
        rows.map(|rows| Span { run: runs.run_of(rows.start), rows }).collect::<Vec<_>>()
    };
    let [training, held_out] = [&split.training, &split.held_out].map(|spans| spans.iter().flat_map(pieces).collect());
    Split { training, held_out, tested: split.tested.clone(), ..*split }
}
