//! A learned flow with learned events: trained as a whole through those events, and made to keep its laws.

use saltus_data::Runs;
use saltus_learn::estimate::{Effort, Guess, NoiseModel, Problem, Scope, Shot, Unknown};
use saltus_learn::statistics::{dot, redundancy};
use saltus_learn::symbolic::{Numbers, simplest};
use saltus_learn::{Break, Evidence, Hybrid, Laws, Pace, Span, usual};
use saltus_solve::{Occurrence, Request, Solution};

use crate::{Model, PredictOptions, Result, quiet};

/// Windows around the events of each kind, without noise and with it.
const WINDOWS: [usize; 2] = [24, 150];
const ROUNDS: usize = 3;
const MOST_POLISHED: usize = 150;
/// In a column's units. A window that misses by more is merely a bad one.
const WORST_MISS: f64 = 1e6;
const NETWORK_STEPS: usize = 60;

/// Data as the model is to see it.
pub struct Context<'a> {
    pub evidence: &'a Evidence<'a>,
    /// The spans before they were cut.
    pub whole: &'a [Span],
    /// The rows as they were measured, and some held-out runs of them.
    pub measured: &'a Runs,
    pub judged: &'a Runs,
    /// The breaks that the model does not have, which it cannot be trained across.
    pub avoided: Vec<Break>,
    /// For each state, the miss in one step that the flow and the noise explain.
    pub tolerance: Vec<f64>,
}

/// For each law, its name and its formula, and for each kind of event the names of those that survive it.
pub struct Keeping {
    pub laws: Vec<(String, String)>,
    pub survivors: Vec<Vec<String>>,
}

impl Keeping {
    pub fn new(evidence: &Evidence<'_>, hybrid: &Hybrid, laws: &Laws) -> Self {
        let name = |index: usize| format!("invariant{}", index + 1);
        let all = || laws.found.iter().enumerate();
        let survivors = |kind: &saltus_learn::EventKind| {
            all().filter(|(_, law)| law.survives(evidence, &kind.breaks)).map(|(index, _)| name(index)).collect()
        };
        Keeping {
            laws: all().map(|(index, law)| (name(index), law.form.formula().unwrap_or_default().to_owned())).collect(),
            survivors: hybrid.kinds.iter().map(survivors).collect(),
        }
    }

    /// With only the laws that outlast every kind of event.
    pub fn lasting(&self) -> Self {
        let is_wanted = |name: &String| self.survivors.iter().all(|names| names.contains(name));
        let own = |names: &Vec<String>| names.iter().filter(|name| is_wanted(name)).cloned().collect();
        Keeping {
            laws: self.laws.iter().filter(|law| is_wanted(&law.0)).cloned().collect(),
            survivors: self.survivors.iter().map(own).collect(),
        }
    }
}

impl Context<'_> {
    fn model(&self, hybrid: &Hybrid, parameters: usize, keeping: Option<&Keeping>, weights: &[f64]) -> Result<Model> {
        let (laws, survivors) = keeping.map_or((&[][..], &[][..]), |keeping| (&keeping.laws, &keeping.survivors));
        let description = hybrid.model(self.evidence, parameters, laws, survivors)?;
        Model::new(description, Some([&vec![1.0; parameters], weights].concat()), Default::default())?
            .observing(self.measured)
    }

    /// Rows around events of each kind, which begin well within a smooth piece. Each comes after its kind.
    fn windows(&self, hybrid: &Hybrid) -> Vec<(usize, Span)> {
        let evidence = self.evidence;
        let reach = if evidence.uncertain().is_empty() { 4 } else { ((2.0 * evidence.stride) as usize).clamp(10, 60) };
        let around = |at: &Break| {
            let span =
                self.whole.iter().find(|span| span.rows.contains(&at.before) && span.rows.contains(&at.after))?;
            let piece = evidence.runs.rows_of(evidence.runs.run_of(at.before));
            let start = at.before.saturating_sub(reach).max(span.rows.start).max(piece.start + piece.len().min(4) / 2);
            let next =
                self.avoided.iter().find(|other| other.before >= start).map_or(usize::MAX, |other| other.before + 1);
            let rows = start..(at.after + reach).min(span.rows.end).min(next);
            (start < at.before && rows.end > at.after + 1).then_some(Span { run: span.run, rows })
        };
        let most = WINDOWS[usize::from(evidence.is_noisy())];
        let of_kind = |kind: &saltus_learn::EventKind| {
            kind.breaks.iter().step_by(kind.breaks.len().div_ceil(most)).filter_map(around).collect::<Vec<_>>()
        };
        hybrid
            .kinds
            .iter()
            .map(of_kind)
            .enumerate()
            .flat_map(|(kind, spans)| spans.into_iter().map(move |span| (kind, span)))
            .collect()
    }

    /// Calls `improve` with the number of each round. A round leaves the windows that are like most of their kind.
    fn compare<T>(
        &self,
        model: &Model,
        mut windows: Vec<(usize, Span)>,
        parameters: usize,
        mut improve: impl FnMut(&mut Problem<'_>, &mut Guess, usize) -> Result<T>,
    ) -> Result<Option<T>> {
        let (evidence, mut networks, mut result) =
            (&self.evidence.as_measured(), model.weights[parameters..].to_vec(), None);
        let values =
            |(_, span): &(usize, Span)| [&model.weights[..parameters], evidence.runs.row(span.rows.start)].concat();
        let mut starts: Vec<Vec<f64>> = windows.iter().map(values).collect();
        let units =
            evidence.design.scaling.scale.iter().zip(evidence.emphasis()).map(|(scale, emphasis)| scale / emphasis);
        let least_units: Vec<f64> = units.take(self.measured.width()).collect();
        let mut units = least_units.clone();
        for round in 0..ROUNDS * usize::from(!windows.is_empty()) {
            let parts = windows.iter().map(|(_, span)| self.measured.part(span.run, span.rows.clone()));
            let data = self.measured.excerpt(parts);
            let mut problem = model.problem(&data)?;
            problem.curves.set_networks(&networks)?;
            let own = evidence.uncertain().into_iter().map(|state| Unknown::new(parameters + state, Scope::Record));
            problem.unknowns = (0..parameters).map(|slot| Unknown::new(slot, Scope::Shared)).chain(own).collect();
            for (column, &unit) in problem.columns.iter_mut().zip(&units) {
                (column.noise, column.worst) = (NoiseModel::white(unit), unit * WORST_MISS);
            }
            let mut guess =
                Guess::new(starts.into_iter().enumerate().map(|(record, values)| Shot::new(record, values)));
            result = Some(improve(&mut problem, &mut guess, round)?);
            let residuals = problem.misses(&guess, usize::MAX)?;
            let costs: Vec<f64> = residuals.iter().map(|misses| dot(misses, misses) / misses.len() as f64).collect();
            // A column that the model fits badly must not outweigh one that it fits well.
            for (column, unit) in units.iter_mut().enumerate().filter(|_| evidence.is_noisy()) {
                let misses = residuals.iter().flat_map(|misses| misses.iter().skip(column).step_by(data.width()));
                let large = misses.clone().filter(|miss| miss.abs() > 2.0 * evidence.noise_level()).count();
                let size = (misses.map(|miss| miss * miss).sum::<f64>() / data.times().len() as f64).sqrt();
                let is_misfit = 3 * large > data.times().len() || *unit > least_units[column];
                *unit = least_units[column].max(if is_misfit { *unit * size / evidence.noise_level() } else { 0.0 });
            }
            let mut rest = &costs[..];
            let of_kind = |same: &[(usize, Span)]| usual(rest.split_off(..same.len()).expect("each window has a cost"));
            let is_usual: Vec<bool> = windows.chunk_by(|a, b| a.0 == b.0).flat_map(of_kind).collect();
            let kept = windows
                .into_iter()
                .zip(guess.shots.into_iter().map(|shot| shot.values))
                .zip(is_usual)
                .filter(|&(_, is_usual)| is_usual);
            (networks, (windows, starts)) = (problem.curves.networks().to_vec(), kept.map(|(kept, _)| kept).unzip());
        }
        Ok(result)
    }

    /// Fits the formulas' numbers through the events, and rounds them.
    fn polish(&self, hybrid: &mut Hybrid) -> Result<()> {
        let mut relative = hybrid.clone();
        let numbers = Numbers::of(&relative.coefficients());
        let count = numbers.values.len();
        if count == 0 || count > MOST_POLISHED {
            return Ok(());
        }
        numbers.parametrise(relative.coefficients());
        let model = self.model(&relative, count, None, &hybrid.weights())?;
        self.compare(&model, self.windows(hybrid), count, |problem, guess, round| {
            // The starts come first, or the windows that begin badly would drag the numbers along.
            guess.held = (0..if round == 0 { count } else { 0 }).collect();
            problem.descend(&mut [guess], Effort { iterations: if round == 0 { 2 } else { 5 }, ..Effort::FULL })?;
            if round + 1 < ROUNDS {
                return Ok(());
            }
            let (normals, misses) =
                (problem.linearise(&[guess], usize::MAX)?.remove(0), problem.misses(guess, usize::MAX)?);
            let width = problem.columns.len();
            let columns =
                misses.iter().flat_map(|own| (0..width).map(|k| own.iter().skip(k).step_by(width).copied().collect()));
            let cells = normals.iter().map(|own| own.cells).sum::<usize>().max(1) as f64;

            // Where the solver's error is what is left, all of that may be a bias.
            let share =
                if self.evidence.is_noisy() { redundancy(&columns.collect::<Vec<_>>()) / cells } else { 1.0 / 9.0 };
            let chance = guess.cost().max(1e-27 * cells) * share;
            let (values, estimates) = numbers.settled(&guess.shots[0].values[..count], &normals, chance);
            numbers.set(hybrid.coefficients(), &values, &estimates);
            Ok(())
        })?;
        Ok(())
    }

    /// The rows next to an event are left out of polishing, so they can tell if it has gone astray.
    pub fn best_polished(&self, rough: &Hybrid) -> Result<Hybrid> {
        let breaks: Vec<Break> = rough.kinds.iter().flat_map(|kind| kind.breaks.iter().take(100).copied()).collect();
        let merits = |hybrid: &Hybrid| -> Result<(usize, f64)> {
            let model = self.model(hybrid, 0, None, &hybrid.weights())?;
            Ok((self.crossings(&model, &breaks)?.iter().flatten().count(), model.score(self.judged, 0, &quiet)?.vpt))
        };
        let (crossed, mut best) = (merits(rough)?.0, (f64::NEG_INFINITY, rough.clone()));
        // Noise leaves no meaning in the digits of numbers that stay as they were first found.
        for (number, _) in best.1.coefficients().into_iter().filter(|_| self.evidence.is_noisy()) {
            *number = simplest(*number, 1e-5 * number.abs()).1;
        }
        for mut hybrid in [rough.clone()].into_iter().chain(rough.unpinned()) {
            self.polish(&mut hybrid)?;
            let (own, vpt) = merits(&hybrid)?;
            if 10 * own >= 7 * crossed && vpt > best.0 + 0.02 {
                best = (vpt, hybrid);
            }
        }
        Ok(best.1)
    }

    /// The networks' weights after training through the events, if that predicts held-out runs better.
    fn tuned(&self, hybrid: &Hybrid, pace: Pace<'_>) -> Result<Vec<f64>> {
        let before = self.model(hybrid, 0, None, &hybrid.weights())?;
        if before.weights.is_empty() {
            return Ok(Vec::new());
        }
        let mut steps = 0..NETWORK_STEPS;
        let weights = self.compare(&before, self.windows(hybrid), 0, |problem, guess, round| {
            problem.train(guess, usize::MAX, || round == 1 && steps.next().is_some() && pace.carry_on(0.5))?;
            Ok(problem.curves.networks().to_vec())
        })?;
        let after = Model { weights: weights.unwrap_or(before.weights.clone()), ..before.clone() };
        let [old, new] =
            [&before, &after].map(|model| model.score(self.judged, 0, &quiet).map_or(0.0, |score| score.vpt));
        Ok(if new > old { after.weights } else { before.weights })
    }

    /// For each break, the events by which the model gets across it, if it does. Several in one interval look like
    /// none that was learned from.
    pub fn crossings(&self, model: &Model, breaks: &[Break]) -> Result<Vec<Option<Vec<Occurrence>>>> {
        let runs = self.evidence.runs;
        let requests: Vec<_> =
            breaks.iter().map(|at| Request::new(runs.row(at.before), &runs.times()[at.before..=at.after])).collect();
        let solutions = model.solve_with(&mut model.solver(&requests, model.settings())?, &requests, &|_| true)?;
        let across = |(solution, at): (Solution, &Break)| {
            let mut misses =
                solution.state.iter().zip(runs.row(at.after)).zip(&self.tolerance).take(self.measured.width());
            misses
                .all(|((a, b), tolerance)| (a - b).abs() < 10.0 * tolerance)
                .then_some(solution.events)
                .filter(|events| !events.is_empty())
        };
        Ok(solutions.into_iter().zip(breaks).map(across).collect())
    }

    /// The model, with as many of the laws as do it no harm.
    pub fn finish(&self, hybrid: &Hybrid, keeping: &Keeping, pace: Pace<'_>) -> Result<Model> {
        let weights = self.tuned(hybrid, pace)?;
        let plain = self.model(hybrid, 0, None, &weights)?;
        let vpt = |model: &Model, runs: &Runs| model.score(runs, 0, &quiet).map_or(0.0, |score| score.vpt);
        let (own, before) =
            (plain.predict(self.judged, &PredictOptions::default(), &quiet)?.runs, vpt(&plain, self.judged));
        let lasting = keeping.lasting();
        for (keeping, gain) in
            [(keeping, 0.02), (&lasting, -0.02)].into_iter().filter(|(keeping, _)| !keeping.laws.is_empty())
        {
            let model = self.model(hybrid, 0, Some(keeping), &weights)?;
            // Noise hides harm that is plain beside the model's own predictions. A law that outlasts every event is
            // worth a little harm, as its use shows over longer times.
            if vpt(&model, &own) > 0.98 * vpt(&plain, &own) || vpt(&model, self.judged) > before + gain {
                return Ok(model);
            }
        }
        Ok(plain)
    }
}
