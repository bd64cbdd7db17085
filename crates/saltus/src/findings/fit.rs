//! What a fit found, in words.

use super::estimates::{errors, model_file};
use super::{Lines, line};
use crate::{Base, Drift, Invariant, Kind, Summary, TrainingSummary};

/// An invariant that drifts by more than this in the data is pointed out.
const MOST_DRIFT: f64 = 0.05;
/// A fit whose predictions are valid for less than this gets advice.
const POOR_VPT: f64 = 0.1;
/// Noise of this share soon ends any valid prediction by itself.
const LOUD: f64 = 0.04;
const GOOD_VPT: f64 = 0.9;
const MOST_MISFIT: f64 = 5.0;
/// Longer formulas, and more equations, are left to the summary's file.
const MOST_CHARACTERS: usize = 600;
const LISTED_TIMES: usize = 4;
const MOST_EQUATIONS: usize = 16;

/// What went wrong or is in doubt.
pub fn doubts(summary: &Summary) -> Vec<String> {
    let mut doubts = Vec::new();
    let confirmed = summary.invariants.iter().filter(|invariant| invariant.confirmed).count();
    for Invariant { measured: Drift { name, formula, data_drift, .. }, confirmed: is_confirmed, kept, known, .. } in
        &summary.invariants
    {
        if !is_confirmed {
            let use_ = if *kept { "does held-out predictions no harm" } else { "is left out of predictions" };
            doubts.push(format!(
                "--invariants asks for more than the {confirmed} that the data bears out: {name} drifts by {data_drift:.1e}, and {use_}"
            ));
        } else if (*known || formula.is_none()) && *data_drift > MOST_DRIFT {
            doubts.push(format!("{name} drifts by {data_drift:.2} in the data; check --known, or lower --invariants"));
        }
    }
    let is_poor = summary.validation.vpt < POOR_VPT && !summary.interrupted && !summary.is_explained();
    if let Some(training) = summary.training.as_ref().filter(|training| is_poor && training.noise_share < LOUD) {
        let order = if training.pairs.is_empty() && summary.undecided.is_empty() {
            "if the columns are positions alone, try --order 2; "
        } else {
            ""
        };
        doubts.push(format!("predictions soon fail; {order}name what drives the system with --inputs, or write what is known of it for --model"));
    }
    if let Some(misfit) = summary
        .misfit
        .filter(|&misfit| misfit > MOST_MISFIT && summary.validation.vpt < 1.0 && summary.converged == Some(true))
    {
        doubts.push(format!(
            "the residuals are {misfit:.0} times the noise, so the model misses something or the fit found a poor optimum; check the model and the guesses"
        ));
    }
    if summary.converged == Some(false) && !summary.interrupted {
        doubts.push("the fit did not converge; try better guesses, bounds, --starts, or a longer --budget".to_owned());
    }
    for (name, bound) in summary.parameters.iter().filter_map(|(name, found)| Some((name, found["bound"].as_str()?))) {
        doubts.push(format!(
            "{name} ends on its {bound}, so the data may want it beyond that; check the bound and the model"
        ));
    }
    if summary.broke_down {
        doubts.push(
            match summary.training {
                Some(_) => {
                    "training broke down, and the best model until then is saved; try --dtype f64 or fewer invariants"
                }
                None => "the fitted model cannot be solved over every run; summary.json gives each run's status",
            }
            .to_owned(),
        );
    }
    doubts
}

pub fn one_step(error: f64) -> String {
    if error.is_nan() { "not available".to_owned() } else { format!("{error:.3e}") }
}

pub fn fit(summary: &Summary) -> Lines {
    let validation = &summary.validation;
    let states: Vec<String> = summary.flow.keys().cloned().collect();
    let mut lines = vec![("states".to_owned(), listed(&states))];
    lines.extend(summary.training.as_ref().map_or_else(|| model_file(summary), |training| learned(summary, training)));
    lines.extend(laws(summary));
    lines.extend(summary.training.iter().flat_map(|_| events(summary)));
    if summary.converged == Some(false) {
        return lines;
    }
    let labels =
        [if validation.held_out { "held out" } else { "on training" }].into_iter().chain(std::iter::repeat(""));
    let valid = match validation.vpt {
        vpt if vpt.is_nan() => format!("valid for all of the {} that was held out", crate::short(validation.horizon)),
        vpt => format!("VPT {vpt:.3}"),
    };
    let step = validation.one_step.is_finite().then(|| format!("1-step error {}, ", one_step(validation.one_step)));
    let texts = errors(&validation.rmse, &validation.r_squared).into_iter();
    // Noise ends a valid prediction at once, and says nothing against a model file.
    let is_told = summary.training.is_some() || validation.vpt >= GOOD_VPT;
    lines.extend(
        labels
            .zip(texts.chain(is_told.then(|| step.unwrap_or_default() + &valid)))
            .map(|(label, text)| line(label, text)),
    );
    let meaning = "VPT is the share of a run for which a prediction stays within a tenth of a standard deviation";
    let is_noisy = summary
        .training
        .as_ref()
        .is_some_and(|training| training.noisy && training.explained || training.noise_share >= LOUD);
    let cause = if is_noisy { "; noise shortens that, and `predict --given` helps" } else { "" };
    lines.extend((is_told && validation.vpt < GOOD_VPT).then(|| (String::new(), format!("({meaning}{cause})"))));
    lines
}

fn listed(names: &[String]) -> String {
    match names {
        [first, second, .., last] if names.len() > MOST_EQUATIONS => {
            format!("{first}, {second}, … {last} ({})", names.len())
        }
        _ => names.join(", "),
    }
}

pub fn readable(formula: &str) -> &str {
    if formula.len() <= MOST_CHARACTERS { formula } else { "a long formula, which summary.json has" }
}

fn learned(summary: &Summary, training: &TrainingSummary) -> Lines {
    let pairs: Vec<String> =
        training.pairs.iter().map(|[position, velocity]| format!("{position} with {velocity}")).collect();
    let formulas =
        if training.mechanical { "Lagrange's equations of the energy and any constraints" } else { "formulas" };
    let fit = match (training.explained, training.base) {
        (true, _) if training.noisy => ", which leave nothing but noise",
        (false, None) if training.follows => ", which follow the data but are not confirmed by it",
        (false, None) => ", which fit only roughly",
        _ => "",
    };
    let network = training.base.map(|base| match base {
        Base::Node => "a neural ODE",
        Base::Hnn => "a Hamiltonian network",
        Base::Cnn => "a convolutional network",
    });
    let network = network.map(|network| format!("{network}, trained for {} steps", training.steps));
    let flow: Vec<String> = training.formulas.then(|| format!("{formulas}{fit}")).into_iter().chain(network).collect();
    let noise = training.noise.iter().map(|(name, size)| format!("{name}: {:.1e}", size.as_f64().unwrap_or(0.0)));
    let estimated = format!("{}, from {} rows at a time", listed(&training.estimated), training.given);
    let lines = [
        (true, "data", format!("rows: {}, runs: {}", training.rows, training.runs)),
        (training.gaps > 0, "gaps", format!("{} long intervals were not trained on", training.gaps)),
        (
            training.glitches > 0,
            "glitches",
            format!("{} outliers or faults of timing were not trained on", training.glitches),
        ),
        (training.noisy, "noise", listed(&noise.collect::<Vec<_>>())),
        (!training.inputs.is_empty(), "inputs", listed(&training.inputs)),
        (!training.angles.is_empty(), "angles", listed(&training.angles)),
        (training.grid.is_some(), "grid", format!("a ring of {} points", training.grid.unwrap_or(0))),
        (!pairs.is_empty(), "pairs", listed(&pairs)),
        (!training.estimated.is_empty(), "estimated", estimated),
        (!training.still.is_empty(), "fixed", format!("{}: too little motion was seen", listed(&training.still))),
        (true, "flow", flow.join(", and ")),
    ];
    let mut lines: Lines =
        lines.into_iter().filter(|line| line.0).map(|(_, label, text)| (label.to_owned(), text)).collect();
    if training.formulas {
        // On a grid, one point's equations say it all.
        let step = training.grid.filter(|_| summary.flow.len() > MOST_EQUATIONS).unwrap_or(1);
        let errors = |name: &str| {
            let errors = summary
                .coefficients
                .get(name)
                .filter(|_| training.noisy)?
                .iter()
                .map(|own| format!("{:.1e}", own.stderr));
            Some((
                String::new(),
                format!(
                    "(standard errors of {}: {})",
                    if summary.flow.contains_key(name) { "its numbers" } else { name },
                    errors.collect::<Vec<_>>().join(", ")
                ),
            ))
        };
        for (state, rate) in summary.flow.keys().zip(&training.equations).step_by(step).take(MOST_EQUATIONS) {
            lines.push((
                String::new(),
                format!("{state}' = {}", rate.as_deref().map_or("a formula too long to write out", readable)),
            ));
            lines.extend(errors(state));
        }
        let has_pulls = training.equations.iter().flatten().any(|rate| training.mechanical && rate.contains("pull"));
        lines.extend(has_pulls.then(|| (String::new(), "where each pull is what keeps a constraint".to_owned())));
        let more = if step > 1 { "and likewise at every point" } else { "and the others, which summary.json has" };
        lines.extend((summary.flow.len() > MOST_EQUATIONS).then(|| (String::new(), more.to_owned())));
    }
    for rival in &summary.rivals {
        let differing = rival.iter().filter(|(state, rate)| summary.flow[*state] != **rate);
        let rates =
            differing.map(|(state, rate)| format!("{state}' = {}", readable(rate.as_str().unwrap_or_default())));
        lines.extend(
            ["fits as well"].into_iter().chain(std::iter::repeat("")).zip(rates).map(|(label, rate)| line(label, rate)),
        );
    }
    let start: Vec<String> = summary.telling_start.iter().map(|(state, value)| format!("{state} = {value}")).collect();
    lines.extend(
        (!start.is_empty())
            .then(|| (String::new(), format!("(a run from {} would tell them apart)", start.join(", ")))),
    );
    lines
}

fn laws(summary: &Summary) -> Lines {
    let mut lines = Lines::new();
    for Invariant { measured: Drift { name, formula, data_drift, .. }, kind, kept, stencil, .. } in &summary.invariants
    {
        let sum = stencil.as_ref().map(|stencil| format!("the sum over the grid of {stencil}"));
        let kind = match kind {
            Some(Kind::Constraint) => "the same in every run; ",
            Some(Kind::Varying) => "differs between runs; ",
            _ => "",
        };
        let is_changed = |event: &serde_json::Value| {
            event["keeps"].as_array().is_some_and(|kept| !kept.contains(&name.as_str().into()))
        };
        let kind = if summary.events.iter().any(is_changed) { "between events only; " } else { kind };
        lines.push((name.clone(), readable(sum.as_deref().or(formula.as_deref()).unwrap_or("a network")).to_owned()));
        let use_ = if *kept { "" } else { "; not projected on" };
        lines.push((String::new(), format!("({kind}drifts {data_drift:.1e} in the data{use_})")));
    }
    if lines.is_empty() && summary.training.is_some() {
        lines.push(("invariants".to_owned(), "none".to_owned()));
    }
    for decaying in &summary.decaying {
        lines.push(("decaying".to_owned(), readable(&decaying.formula).to_owned()));
        lines.extend(decaying.rate.as_ref().map(|rate| (String::new(), format!("(at the rate {})", readable(rate)))));
    }
    lines.extend(summary.undecided.iter().map(|doubt| ("undecided".to_owned(), doubt.clone())));
    lines
}

fn events(summary: &Summary) -> Lines {
    let mut lines = Lines::new();
    let text = |value: &serde_json::Value| value.as_str().map_or("a network", readable).to_owned();
    for event in &summary.events {
        let way = match event["direction"].as_str() {
            Some("rising") => "rises through",
            Some("falling") => "falls through",
            _ => "crosses",
        };
        lines.push((
            text(&event["name"]),
            format!("when {} {way} zero; seen {} times", text(&event["when"]), event["count"]),
        ));
        let set = event["set"].as_object().into_iter().flatten();
        lines.extend(set.map(|(state, value)| (String::new(), format!("{state} becomes {}", text(value)))));
        let keeps: Vec<String> = event["keeps"].as_array().into_iter().flatten().map(text).collect();
        lines.extend((!keeps.is_empty()).then(|| (String::new(), format!("(keeps {})", keeps.join(", ")))));
    }
    for (reason, words) in
        [("rare", "too few alike to learn"), ("unresolved", "faster or closer together than the rows resolve")]
    {
        let all: Vec<_> = summary.unexplained.iter().filter(|change| change.reason == reason).collect();
        let times: Vec<String> =
            all.iter().take(LISTED_TIMES).map(|change| format!("t = {:.6} of run {}", change.t, change.run)).collect();
        let more = if all.len() > LISTED_TIMES {
            format!(", and {} more in summary.json", all.len() - LISTED_TIMES)
        } else {
            String::new()
        };
        lines.extend(
            (!all.is_empty())
                .then(|| ("unexplained".to_owned(), format!("sudden changes, {words}: {}{more}", times.join(", ")))),
        );
    }
    lines
}
