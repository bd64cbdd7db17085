//! The page of a policy.

use maud::html;

use super::plot::{Mark, Plot};
use super::{Report, plots};
use crate::{ControlFit, Result, SimulateOptions, quiet};

const MOST_STATES: usize = 12;

pub fn control(ControlFit { model, summary }: &ControlFit) -> Result<Report> {
    let (file, until) = (&model.file, model.span().map_or(1.0, |span| span[1]));
    let options = SimulateOptions {
        every: Some(until / 1000.0),
        seed: crate::control::FRESH_SEED,
        ..SimulateOptions::until(until)
    };
    let runs = model.simulate(&options, &quiet)?.runs;
    let mut schedule = Plot::new("t", "value").wide();
    for (colour, (control, _)) in file.controls.iter().enumerate() {
        let own: Vec<_> = summary.schedule.iter().filter(|switch| switch.control == control.name).collect();
        let ends = own.iter().skip(1).map(|switch| switch.t).chain([until]);
        schedule = schedule.with(
            &control.name,
            Mark::Line(colour),
            own.iter().zip(ends).flat_map(|(from, end)| [(from.t, from.value), (end, from.value)]),
        );
    }
    let state = |column: usize| {
        let values = || runs.values().iter().skip(column).step_by(runs.width()).copied();
        let (low, high) = (values().fold(f64::INFINITY, f64::min), values().fold(0.0, f64::max));
        let plot = Plot::new("t", &runs.columns()[column].name).logarithmic(low > 0.0 && high > 1000.0 * low);
        plot.with("", Mark::Line(0), runs.times().iter().copied().zip(values()))
    };
    let states: Vec<Plot> = (0..file.controls[0].1).take(MOST_STATES).map(state).collect();
    let curve = Plot::new("step", "reward").with(
        "",
        Mark::Line(0),
        summary.curve.iter().enumerate().map(|(step, &reward)| (step as f64, reward)),
    );
    let files = vec![("schedule.svg", schedule.svg())];
    let body = html! {
        h2 { "One run of the policy" }
        (plots(&[schedule], &states))
        h2 { "Training" }
        p { "Pathwise training first blends the controls' values, and takes its last steps through the switches themselves." }
        (plots(&[], &[curve]))
    };
    Ok(Report { body, files })
}
