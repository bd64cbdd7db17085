//! What the fit of a model file found: for its summary, and for the model to keep.

use saltus_data::Runs;
use saltus_learn::estimate::{
    Curves, Estimate, Family, Interval, NoiseModel, Plan, Posterior, Problem, Scope, Shot, Source, Spread, Survey,
};
use saltus_learn::statistics::mean_and_error;
use serde_json::{Map, Value, json};

use crate::knowledge::{KnownRun, Uncertainty};
use crate::{Model, Result, Summary};

/// The combinations that the data does not see are looked for in this many runs.
const EXAMINED_RUNS: usize = 8;

pub struct Findings<'a> {
    pub model: &'a Model,
    pub data: &'a Runs,
    pub plan: &'a Plan,
    pub estimate: &'a Estimate,
    pub posterior: &'a Posterior,
    pub intervals: &'a [Interval],
}

fn rows_of(spread: &Spread) -> Vec<f64> {
    spread.covariance.row_iter().flat_map(|row| row.iter().copied().collect::<Vec<_>>()).collect()
}

fn place_of(problem: &Problem<'_>, slot: usize) -> usize {
    problem.unknowns.iter().position(|unknown| unknown.slot == slot).expect("it was estimated")
}

impl Findings<'_> {
    fn shots(&self) -> &[Shot] {
        &self.estimate.guess.shots
    }

    /// The first shot of each run.
    fn firsts(&self, problem: &Problem<'_>) -> Vec<usize> {
        (0..self.shots().len()).filter(|&shot| problem.is_first(&self.shots()[shot])).collect()
    }

    fn name(&self, slot: usize) -> String {
        let parameters = &self.model.description.parameters;
        parameters.get(slot).map_or_else(
            || format!("the start of {}", self.model.columns[slot - parameters.len()].symbol),
            |own| own.name.clone(),
        )
    }

    /// An unknown's value in a shot, with what is known of its error.
    fn entry(&self, problem: &Problem<'_>, unknown: usize, shot: usize) -> Value {
        let own = &problem.unknowns[unknown];
        let (value, mut entry) = (self.shots()[shot].values[own.slot], Map::new());
        let bound = own.bounds.iter().position(|&bound| bound == value).map(|side| ["min", "max"][side]);
        let interval =
            self.intervals.iter().find(|own| own.unknown == unknown && own.shot.is_none_or(|own| own == shot));
        entry.extend(
            [
                ("value", json!(value)),
                ("stderr", json!(self.posterior.shots[shot].error(unknown).filter(|_| bound.is_none()))),
            ]
            .map(|(key, value)| (key.to_owned(), value)),
        );
        entry.extend(interval.map(|own| ("interval".to_owned(), json!(own.ends))));
        entry.extend(bound.map(|bound| ("bound".to_owned(), json!(bound))));
        entry.into()
    }

    /// A parameter that is not shared: each group's name with its first shot.
    fn groups(&self, problem: &Problem<'_>, parameter: usize) -> Vec<(String, usize)> {
        let per = self.model.description.parameters[parameter].per.as_deref().unwrap_or_default();
        let named = self
            .firsts(problem)
            .into_iter()
            .enumerate()
            .filter_map(|(run, shot)| Some((self.model.group_of(self.data, per, run)?, shot)));
        let mut seen = std::collections::HashSet::new();
        named.filter(|(group, _)| seen.insert(group.clone())).collect()
    }

    /// The mean of such a parameter over its groups, that mean's standard error, and the groups' standard deviation.
    fn population(&self, problem: &Problem<'_>, parameter: usize) -> [f64; 3] {
        let values: Vec<f64> =
            self.groups(problem, parameter).into_iter().map(|(_, shot)| self.shots()[shot].values[parameter]).collect();
        let (mean, error) = mean_and_error(&values);
        [mean, error, error * (values.len() as f64).sqrt()]
    }

    fn parameter(&self, problem: &Problem<'_>, parameter: usize) -> Value {
        let (unknown, own) = (place_of(problem, parameter), &self.model.description.parameters[parameter]);
        let Some(per) = &own.per else { return self.entry(problem, unknown, 0) };
        let ([mean, error, deviation], groups) = (self.population(problem, parameter), self.groups(problem, parameter));
        let mut entry =
            json!({ "value": mean, "stderr": (groups.len() > 1).then_some(error), "per": per, "deviation": deviation });
        if per != "run" {
            entry["groups"] =
                groups.into_iter().map(|(group, shot)| (group, self.entry(problem, unknown, shot))).collect();
        }
        entry
    }

    /// Groups of parameters that the data sees only in combination, with any starts that are part of that.
    fn unidentifiable(&self, problem: &Problem<'_>) -> Vec<Vec<String>> {
        let parameters =
            (0..problem.unknowns.len()).filter(|&k| problem.unknowns[k].slot < self.model.description.parameters.len());
        let examined = || self.posterior.shots.iter().take(EXAMINED_RUNS);
        // One that is open in some runs alone is named with those.
        let mut groups: Vec<Vec<usize>> = parameters
            .filter(|&unknown| examined().all(|spread| spread.error(unknown).is_none()))
            .map(|unknown| {
                (0..problem.unknowns.len())
                    .filter(|other| examined().any(|own| own.group_of(unknown).contains(other)))
                    .collect()
            })
            .collect();
        groups.sort();
        groups.dedup();
        groups
            .into_iter()
            .map(|group| group.into_iter().map(|k| self.name(problem.unknowns[k].slot)).collect())
            .collect()
    }

    /// For each run, each derived value and whether it is the same in all.
    fn derived(&self, problem: &Problem<'_>) -> Result<Vec<Vec<(Value, bool)>>> {
        let (model, firsts) = (self.model, self.firsts(problem));
        let Some(derived) = &model.file.derived else { return Ok(vec![Vec::new(); firsts.len()]) };
        let mut curves = Curves::new(model.subject(1, |x| derived.call(x[0].graph(), &[&x[..2], &x[3..]].concat())))?;
        let courses: Vec<_> = firsts.iter().map(|&shot| self.shots()[shot].course(&problem.records, 1)).collect();
        let slots = vec![problem.unknowns.iter().map(|unknown| unknown.slot).collect(); courses.len()];
        let all = curves.follow(&courses, &slots)?;
        let entry = |run: usize, source: Source| {
            let (value, slopes) = (
                all[run].values.at(0, source),
                all[run].slopes.iter().map(|own| own.at(0, source)).collect::<Vec<_>>(),
            );
            let is_shared =
                problem.unknowns.iter().zip(&slopes).all(|(own, &slope)| own.scope == Scope::Shared || slope == 0.0);
            let entry = json!({ "value": value, "stderr": self.posterior.shots[firsts[run]].error_of(&slopes) });
            (entry, is_shared && value == all[0].values.at(0, source))
        };
        Ok((0..all.len())
            .map(|run| (0..model.description.derived.len()).map(|k| entry(run, Source::Output(k))).collect())
            .collect())
    }

    /// The written starts that were refuted.
    fn refuted(&self) -> Vec<usize> {
        let slots =
            self.plan.written.iter().map(|(slot, _)| *slot).filter(|&slot| !self.shots()[0].values[slot].is_nan());
        slots.map(|slot| slot - self.model.description.parameters.len()).collect()
    }

    /// The noise, with the size that new measurements would have.
    fn noise(&self) -> Vec<NoiseModel> {
        let factor =
            |noise: &NoiseModel| if noise.family == Family::Counts { 1.0 } else { self.posterior.inflation.sqrt() };
        let wider = |noise: &NoiseModel| NoiseModel {
            constant: noise.constant * factor(noise),
            proportional: noise.proportional * factor(noise),
            ..*noise
        };
        self.estimate.noise.iter().map(wider).collect()
    }

    /// What the model keeps, and its parameters' values in a typical run.
    pub fn uncertainty(&self, problem: &Problem<'_>) -> (Uncertainty, Vec<f64>) {
        let (shared, own) = (self.model.learned(true), self.model.learned(false));
        let places: Vec<usize> = shared.iter().chain(&own).map(|&slot| place_of(problem, slot)).collect();
        let known = |(run, shot): (usize, usize)| KnownRun {
            keys: self.model.keys(self.data, run),
            values: shared.iter().chain(&own).map(|&slot| self.shots()[shot].values[slot]).collect(),
            covariance: rows_of(&self.posterior.shots[shot].part(&places)),
        };
        let mut typical = self.shots()[0].values[..self.model.description.parameters.len()].to_vec();
        own.iter().for_each(|&parameter| typical[parameter] = self.population(problem, parameter)[0]);
        let uncertainty = Uncertainty {
            noise: self.noise(),
            freedom: Some(self.posterior.freedom).filter(|freedom| freedom.is_finite()),
            refuted: self.refuted(),
            covariance: rows_of(&self.posterior.shots[0].part(&places[..shared.len()])),
            scatter: own.iter().map(|&parameter| self.population(problem, parameter)[2]).collect(),
            runs: self.firsts(problem).into_iter().enumerate().filter(|_| !own.is_empty()).map(known).collect(),
        };
        (uncertainty, typical)
    }

    /// All but the validation, and the fitted curves at the data's rows.
    pub fn summary(&self, problem: &mut Problem<'_>, surveys: &[Survey]) -> Result<(Summary, Runs)> {
        let (model, file, (columns, sources)) = (self.model, &self.model.description, self.model.shown(problem));
        let curves = problem.along(self.shots(), usize::MAX, |problem, shot, curve| {
            let (record, states) = (&problem.records[shot.record], (0..model.columns().len()).map(Source::State));
            let cells =
                (0..record.rows.len() / record.width).flat_map(|row| sources.iter().map(move |&source| (row, source)));
            let squares = |k: usize| {
                problem
                    .cells(shot, &curve, k, usize::MAX)
                    .fold([0.0; 2], |[sum, count], cell| [sum + (cell.mean - cell.measured).powi(2), count + 1.0])
            };
            let (values, start): (Vec<f64>, Vec<f64>) = (
                cells.map(|(row, source)| curve.values.at(row, source)).collect(),
                states.map(|state| curve.values.at(0, state)).collect(),
            );
            (values, start, (0..problem.columns.len()).map(squares).collect::<Vec<_>>(), curve.solution)
        })?;
        let (problem, firsts, derived) = (&*problem, self.firsts(problem), self.derived(problem)?);
        let is_shared = |k: &usize| derived.iter().all(|own| own[*k].1);
        let derived_in = |run: usize, wanted: bool| -> Map<String, Value> {
            (0..file.derived.len())
                .filter(|k| is_shared(k) == wanted)
                .map(|k| (file.derived[k].name.clone(), derived[run][k].0.clone()))
                .collect()
        };
        let symbols = || model.columns().iter().map(|column| column.symbol.clone());
        let run = |(run, &first): (usize, &usize)| {
            let solutions =
                || curves[first..firsts.get(run + 1).copied().unwrap_or(curves.len())].iter().map(|own| &own.3);
            let events = solutions().flat_map(|own| &own.events).filter(|event| model.is_listed(event));
            let error = |state: usize| {
                let unknown = problem.unknowns.iter().position(|own| own.slot == file.parameters.len() + state)?;
                (!self.shots()[first].values[file.parameters.len() + state].is_nan())
                    .then(|| json!(self.posterior.shots[first].error(unknown)))
            };
            json!({
                "run": self.data.run(run).label,
                "status": solutions().map(|own| own.status).reduce(|a, b| if a.is_complete() { b } else { a }),
                "start": symbols().zip(curves[first].1.iter().copied()).collect::<Value>(),
                "start_stderr": symbols().enumerate().filter_map(|(state, name)| Some((name, error(state)?))).collect::<Value>(),
                "parameters": model.learned(false).into_iter().map(|k| (self.name(k), self.entry(problem, place_of(problem, k), first))).collect::<Value>(),
                "derived": derived_in(run, false),
                "pieces": solutions().count(),
                "events": events.map(|event| json!({ "name": model.event_label(event), "t": event.time })).collect::<Vec<_>>(),
            })
        };
        let event = |(index, entry): (usize, &saltus_model::EventEntry)| {
            let count = curves.iter().flat_map(|own| &own.3.events).filter(|event| event.event == index).count();
            json!({ "name": entry.when.name, "when": entry.when.value.to_string(), "count": count })
        };
        let residual = |column: usize| {
            let [squares, count] = [0, 1].map(|part| curves.iter().map(|own| own.2[column][part]).sum::<f64>());
            (squares / count * self.posterior.inflation).sqrt()
        };
        let (residuals, names): (Vec<f64>, _) =
            ((0..surveys.len()).map(residual).collect(), || model.measured().iter().map(|own| own.name.clone()));
        let shares = residuals
            .iter()
            .zip(surveys)
            .map(|(residual, survey)| (survey.roughness.max(survey.floor) / residual).powi(2));
        let (shared, places): (Vec<String>, Vec<usize>) =
            model.learned(true).into_iter().map(|k| (self.name(k), place_of(problem, k))).unzip();
        let spread = self.posterior.shots[0].part(&places);
        let covariance = |i: usize, j: usize| spread.error(i).and(spread.error(j)).map(|_| spread.covariance[(i, j)]);
        let rate = |state: usize| {
            model
                .file
                .spelt
                .rate(state)
                .map(ToString::to_string)
                .or((!model.file.spelt.moves(state)).then(|| "0".to_owned()))
        };
        let summary = Summary {
            events: file.events.iter().enumerate().map(event).collect(),
            flow: symbols().enumerate().map(|(state, name)| (name, json!(rate(state)))).collect(),
            parameters: (0..file.parameters.len())
                .filter(|&k| file.parameters[k].learn)
                .map(|k| (self.name(k), self.parameter(problem, k)))
                .collect(),
            covariance: shared
                .iter()
                .enumerate()
                .map(|(i, name)| {
                    (
                        name.clone(),
                        shared.iter().enumerate().map(|(j, other)| (other.clone(), covariance(i, j))).collect(),
                    )
                })
                .collect(),
            derived: derived_in(0, true),
            unidentifiable: self.unidentifiable(problem),
            refuted_starts: self.refuted().into_iter().map(|state| model.columns[state].symbol.clone()).collect(),
            log_likelihood: Some(-0.5 * self.estimate.deviance),
            noise: names().zip(self.noise()).map(|(name, noise)| (name, json!(noise))).collect(),
            residuals: names().zip(&residuals).map(|(name, size)| (name, json!(size))).collect(),
            misfit: Some((shares.sum::<f64>() / surveys.len() as f64).sqrt().recip()),
            runs: firsts.iter().enumerate().map(run).collect(),
            converged: Some(self.estimate.guess.has_converged),
            broke_down: curves.iter().any(|own| !own.3.status.is_complete()),
            ..Default::default()
        };
        let mut values = Vec::with_capacity(self.data.times().len() * sources.len());
        curves.into_iter().for_each(|own| values.extend(own.0));
        Ok((summary, self.data.with_values(columns, values)))
    }
}
