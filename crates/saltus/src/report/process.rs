//! The page of a point process.

use maud::html;
use saltus_data::Events;

use super::plot::{Mark, Plot};
use super::{Report, plots};
use crate::{ProcessFit, Result};

const MOST_EVENTS: usize = 50_000;

pub fn process(ProcessFit { model, summary }: &ProcessFit, data: &Events) -> Result<Report> {
    let mut shown = data.leading(MOST_EVENTS);
    shown.runs.sort_by_key(|run| std::cmp::Reverse(run.events.len()));
    shown.runs.truncate(1);
    let (run, time) = (&shown.runs[0], data.origin.time.as_deref().filter(|name| name.len() < 20).unwrap_or("t"));
    let bins = (run.events.len() / 8).clamp(1, 150);
    let (width, mut counts) = (run.duration() / bins as f64, vec![0.0; bins]);
    run.scored()
        .iter()
        .for_each(|event| counts[(((event.0 - run.window[0]) / width) as usize).min(bins - 1)] += 1.0 / width);
    let histogram = counts
        .iter()
        .enumerate()
        .flat_map(|(bin, &rate)| [0, 1].map(|side| (run.window[0] + (bin + side) as f64 * width, rate)));
    // Much finer parts than the counts' would show each event's own spike, and hide the course.
    let whole = Plot::new(time, "events per unit of time").wide().with("counted", Mark::Data, histogram).with(
        "intensity",
        Mark::Line(0),
        model.intensity(&shown, (2 * bins).max(100))?,
    );
    let first = shown.leading(20);
    let close = Plot::new(time, "intensity").with("", Mark::Line(0), model.intensity(&first, 500)?).with(
        "events",
        Mark::Dots(1),
        first.runs[0].events.iter().map(|event| (event.0, 0.0)),
    );
    let shares = &summary.rescaling.shares;
    let test = Plot::new("share of the intervals", "share that the model expects")
        .with("", Mark::Data, [(0.0, 0.0), (1.0, 1.0)])
        .with(
            "",
            Mark::Line(0),
            shares.iter().enumerate().map(|(index, &share)| ((index as f64 + 0.5) / shares.len() as f64, share)),
        );
    let files = vec![("intensity.svg", whole.svg())];
    let body = html! {
        h2 { "The intensity" }
        p {
            "Run " (run.label) ", with the intensity averaged over short stretches; and its first events from close by. "
            "The last plot is the test by time rescaling: a right model stays on the diagonal."
        }
        (plots(&[whole], &[close, test]))
    };
    Ok(Report { body, files })
}
