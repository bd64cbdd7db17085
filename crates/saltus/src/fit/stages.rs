//! The stages of a fit: the laws and the flow, of whole runs or of their smooth pieces, and then the events.

use saltus_data::Runs;
use saltus_learn::{
    Break, Candidate, Design, Draft, Events, Evidence, Form, Hybrid, Judge, Law, Laws, NOTABLE, Noise, Outcome, Quest,
    Random, Reach, Split, Watch,
};
use saltus_learn::{cut, find_events, find_flow, find_formulas, find_laws, follow_paper, keep_laws};

use super::hybrid::{Context, Keeping};
use super::structure::{self, Given};
use super::{FEWEST_INTERVALS, events, excerpt};
use crate::completion::Completion;
use crate::found::Found;
use crate::invariants::Evaluator;
use crate::{Error, Fit, FitOptions, Model, Order, Result, Summary, TrainingSummary, Unexplained, require};

const FEW_CELLS: usize = 5000;
/// The numbers that a release is worth.
const RELEASE: usize = 2;
const GOOD_VPT: f64 = 0.95;
/// In deviations. A curve this short need not come back on itself, so some first-order flow always follows it.
const ONE_PASS: f64 = 7.0;

pub struct Fitting<'a> {
    pub given: Given<'a>,
    pub split: &'a Split,
    pub judged: Runs,
    pub deviation: Vec<f64>,
    pub random: Random,
    pub watch: &'a Watch<'a>,
}

/// One way to read the runs, with all that can be found of it without a network.
struct Reading<'a> {
    completion: Completion,
    evidence: Evidence<'a>,
    laws: Laws,
    formulas: Option<Outcome>,
}

impl Reading<'_> {
    fn numbers(&self) -> usize {
        self.formulas.iter().flat_map(|own| &own.draft).map(Draft::count).sum()
    }

    fn explained(&self) -> Option<&Outcome> {
        self.formulas.as_ref().filter(|own| own.explains_all())
    }
}

impl Fitting<'_> {
    /// The runs are read as smooth, as smooth while they move, or as pieces between events. The first reading that
    /// formulas explain stands. Only if none does are networks trained.
    pub fn fit(&mut self, mut data: Runs, breaks: &[Break]) -> Result<Fit> {
        let (options, split) = (self.given.options, self.split);
        let moving = split.without_rest(&data);
        let rests =
            options.events && !options.paper && (FEWEST_INTERVALS..split.intervals()).contains(&moving.intervals());
        let spare = (rests || breaks.iter().any(|at| at.is_notable)).then(|| data.clone());
        let Some(mut spare) = spare else {
            return self.read(&mut data, split).and_then(|own| self.whole(own, breaks, Vec::new()));
        };
        // Noise makes false breaks, which matter where rows are few. There a smooth flow may show that they are.
        let has_breaks = breaks.iter().any(|at| at.is_notable);
        let is_noisy = || {
            Noise::measure(&data, &split.training)
                .raw
                .iter()
                .zip(&self.deviation)
                .any(|(noise, scale)| *noise > NOTABLE * scale)
        };
        let is_small = data.values().len() <= FEW_CELLS;
        let may_be_smooth = !has_breaks || is_small && is_noisy();
        let (mut unread, mut smooth) = (Some(&mut data), None);
        if let Some(data) = unread.take_if(|_| may_be_smooth) {
            match self.read(data, split)? {
                own if own.explained().is_some_and(|own| !(has_breaks && own.has_outliers)) => {
                    // Further terms can imitate a rest before a release.
                    let is_held =
                        rests && moving.training.iter().all(|span| span.rows.start > spare.rows_of(span.run).start);
                    let most = own.numbers().checked_sub(RELEASE).filter(|&most| is_held && most > 0);
                    let released = most.map(|_| self.read(&mut spare, &moving)).transpose()?;
                    let released = released.filter(|other| {
                        other.explained().is_some()
                            && other.evidence.estimated == own.evidence.estimated
                            && other.evidence.path() > ONE_PASS
                            && Some(other.numbers()) <= most
                    });
                    return match released {
                        Some(other) => self.whole(other, breaks, Vec::new()),
                        None => self.whole(own, breaks, Vec::new()),
                    };
                }
                own => smooth = Some(own),
            }
        }
        let (mut pieces, uncut) = (has_breaks.then(|| spare.clone()), if rests { &moving } else { split });
        let parts = pieces.as_mut().map(|pieces| cut(pieces, uncut, breaks).without_faint(pieces));
        let cut_up =
            pieces.as_mut().zip(parts.as_ref()).map(|(pieces, parts)| self.read_pieces(pieces, [parts, uncut], breaks));
        let cut_up = cut_up.transpose()?.flatten();
        // Pieces too short to show their own rates are taken for positions, which a smooth flow may do without.
        if is_small && cut_up.as_ref().is_some_and(|own| !own.evidence.estimated.is_empty()) {
            smooth = unread.take().map(|data| self.read(data, split)).transpose()?.or(smooth);
        }
        let has_more_states = |own: &Reading<'_>| {
            cut_up.as_ref().is_some_and(|other| other.evidence.estimated.len() > own.evidence.estimated.len())
        };
        if let Some(own) = smooth.take_if(|own| own.explained().is_some() && has_more_states(own)) {
            return self.whole(own, breaks, Vec::new());
        }
        // Where the breaks are fast passages of a smooth flow, the pieces lack the rows that show it best.
        if cut_up.as_ref().is_some_and(|own| own.formulas.is_some() && own.explained().is_none()) {
            smooth = unread.take().map(|data| self.read(data, split)).transpose()?.or(smooth);
            if let Some(own) = smooth.take_if(|own| own.explained().is_some()) {
                return self.whole(own, breaks, Vec::new());
            }
        }
        let (pieces, unexplained) = match cut_up.map(|own| self.in_pieces(own, &spare, uncut, breaks)).transpose()? {
            Some(Ok(fit)) => (Some(fit), Vec::new()),
            other => (None, other.and_then(|own| own.err()).unwrap_or_default()),
        };
        let first = match pieces {
            None if rests => {
                {
                    let mut own = self.read(&mut spare, &moving)?;
                    // Some flow always follows one pass, and the rows that would test it have been left out.
                    for formulas in own
                        .formulas
                        .iter_mut()
                        .filter(|formulas| own.evidence.path() < ONE_PASS && formulas.reach > Reach::Briefly)
                    {
                        formulas.reach = Reach::Briefly;
                    }
                    Some(self.whole(own, breaks, unexplained.clone())?)
                }
            }
            pieces => pieces,
        };
        // Events or friction bring a model to rest by themselves. If this one has neither, it must learn the rest too.
        let is_settled = |fit: &Fit| {
            let is_noisy = fit.summary.training.as_ref().is_some_and(|training| training.noisy);
            !rests
                || fit.summary.validation.vpt >= GOOD_VPT
                || is_noisy && fit.summary.is_explained()
                || !self.watch.pace().carry_on(0.0)
        };
        if let Some(fit) = first.as_ref().filter(|fit| is_settled(fit)) {
            return Ok(fit.clone());
        }
        let reading = match unread {
            Some(data) => self.read(data, split)?,
            None => smooth.expect("it has been read"),
        };
        let other = self.whole(reading, breaks, unexplained)?;
        Ok(first.filter(|first| first.summary.validation.vpt >= other.summary.validation.vpt).unwrap_or(other))
    }

    fn quest<'q>(&'q self, whole: Option<&'q Split>) -> Quest<'q> {
        let options = self.given.options;
        Quest { given: &options.known, count: options.invariants, has_library: options.library, whole }
    }

    fn read<'d>(&mut self, data: &'d mut Runs, split: &'d Split) -> Result<Reading<'d>> {
        let (completion, evidence) = structure::survey(data, split, &self.given, &[])?;
        self.formulas_of(completion, evidence, None)
    }

    /// `whole` is the split of the runs before they were cut.
    fn formulas_of<'d>(
        &mut self,
        completion: Completion,
        evidence: Evidence<'d>,
        whole: Option<&Split>,
    ) -> Result<Reading<'d>> {
        let (options, pace) = (self.given.options, self.watch.pace());
        check_laws(&evidence, options)?;
        let laws =
            if options.paper { Laws::default() } else { find_laws(&evidence, &self.quest(whole), pace.part(0.0, 0.1)) };
        let formulas = (options.library && options.base.is_none() && !options.paper).then(|| {
            find_formulas(&Judge::new(&evidence), &laws, options.events, &mut self.random, pace.part(0.1, 0.4))
        });
        Ok(Reading { completion, evidence, laws, formulas })
    }

    /// With networks, for what the formulas leave.
    fn flow_and_laws(&mut self, judge: &Judge<'_>, formulas: Option<Outcome>, laws: Laws) -> (Outcome, Laws) {
        let (evidence, options, pace) = (judge.evidence, self.given.options, self.watch.pace());
        if options.paper {
            let (wanted, pace) = ((&options.known[..], options.invariants.unwrap_or(0)), pace.part(0.0, 0.95));
            return (follow_paper(judge, wanted, options.projection, &options.wishes(), &mut self.random, pace), laws);
        }
        let quest =
            Quest { given: &options.known, count: options.invariants, has_library: options.library, whole: None };
        let from = if formulas.is_some() { 0.5 } else { 0.25 };
        let mut laws = laws.complete(evidence, &quest, &mut self.random, pace.part(0.0, from));
        let end = if evidence.is_cut { 0.7 } else { 0.9 };
        let outcome = find_flow(judge, formulas, &laws, &options.wishes(), &mut self.random, pace.part(from, end));
        if outcome.draft.is_some() && laws.may_improve(evidence, outcome.explains_all()) && self.are_laws_free(evidence)
        {
            laws.improve(evidence, &outcome.model, outcome.reach >= Reach::Loosely, pace.part(0.9, 0.95));
        }
        (outcome, laws)
    }

    fn are_laws_free(&self, evidence: &Evidence<'_>) -> bool {
        let options = self.given.options;
        options.invariants.is_none() && options.known.is_empty() && evidence.design.inputs == 0
    }

    /// The fit of runs that are not cut, though their flow may switch. `unexplained` is what cutting them showed.
    fn whole(&mut self, reading: Reading<'_>, breaks: &[Break], unexplained: Vec<Unexplained>) -> Result<Fit> {
        let Reading { completion, evidence, laws, formulas } = reading;
        let judge = Judge::new(&evidence);
        let (outcome, laws) = self.flow_and_laws(&judge, formulas, laws);
        // A formula that is smooth and explains the rows leaves no break, and one that switches has its own.
        let is_explained = outcome.explains_all() || !outcome.model.design.equations.switches.is_empty();
        let turn = |at: &Break| Unexplained::new(evidence.runs, &(*at, at.time, saltus_learn::Reason::Rare));
        let turns = breaks.iter().filter(|at| at.is_notable && unexplained.is_empty()).map(turn).collect();
        let mut fit = self.without_jumps(&judge, completion, outcome, &laws)?;
        fit.summary.unexplained = if is_explained { Vec::new() } else { [unexplained, turns].concat() };
        Ok(fit)
    }

    /// Unless the breaks are no events. The splits are of the pieces, and of the runs before they were cut.
    fn read_pieces<'d>(
        &mut self,
        pieces: &'d mut Runs,
        [split, uncut]: [&'d Split; 2],
        breaks: &[Break],
    ) -> Result<Option<Reading<'d>>> {
        let surveyed =
            (split.intervals() >= FEWEST_INTERVALS).then(|| structure::survey(pieces, split, &self.given, breaks));
        let Some(Ok((completion, evidence))) = surveyed else { return Ok(None) };
        // Where whole states turn without jumping, it is the flow that switches.
        let count = |is: fn(&&Break) -> bool| breaks.iter().filter(is).count();
        if evidence.estimated.is_empty() && 5 * count(|at| at.is_jump) < count(|at| at.is_notable) {
            return Ok(None);
        }
        let uncut = evidence.is_cut.then_some(uncut);
        self.formulas_of(completion, evidence, uncut).map(Some)
    }

    /// The fit of the smooth pieces, and of the events between them. If the runs should not be cut, what they showed.
    fn in_pieces(
        &mut self,
        reading: Reading<'_>,
        data: &Runs,
        whole: &Split,
        breaks: &[Break],
    ) -> Result<std::result::Result<Fit, Vec<Unexplained>>> {
        let (Reading { completion, evidence, laws, formulas }, options) = (reading, self.given.options);
        let (judge, pace) = (Judge::new(&evidence), self.watch.pace().part(0.7, 0.95));
        let (flow, mut laws) = self.flow_and_laws(&judge, formulas, laws);
        let is_writable = completion.inputs.is_empty()
            && evidence.design.angles.iter().all(|angle| angle.wraps_at.is_none())
            && flow.model.design.network.as_ref().is_none_or(|network| network.base == crate::Base::Node);
        let Events { kinds, unexplained: left, tolerance, glitches, are_smooth } = find_events(
            &evidence,
            &flow.model,
            breaks,
            (is_writable, options.library),
            &mut self.random,
            pace.part(0.0, 0.6),
        );
        let mut unexplained: Vec<Unexplained> = left.iter().map(|left| Unexplained::new(data, left)).collect();
        if are_smooth {
            return Ok(Err(unexplained));
        }
        let mut fit = if kinds.is_empty() {
            // The search in pieces was wary of events, and there are none.
            if evidence.is_cut && flow.explains_all() && self.are_laws_free(&evidence) {
                laws.improve(&Evidence { is_cut: false, ..evidence.clone() }, &flow.model, true, pace.part(0.6, 1.0));
            }
            // With neither events nor formulas to say where the pieces end, a law has to hold across the breaks.
            laws.found.retain(|law| {
                flow.explains_all() || law.is_given || options.invariants.is_some() || law.survives(&evidence, breaks)
            });
            self.without_jumps(&judge, completion, flow, &laws)?
        } else {
            laws.found.retain(|law| law.form.formula().is_some());
            // No more data would make the pieces longer.
            laws.doubts.clear();
            let (mut hybrid, avoided) = (Hybrid { flow, kinds }, left.iter().map(|left| left.0).collect());
            let context = Context {
                evidence: &evidence,
                whole: &whole.training,
                measured: data,
                judged: &self.judged,
                avoided,
                tolerance,
            };
            if pace.carry_on(0.6) {
                hybrid = context.best_polished(&hybrid)?;
            }
            let mut keeping = Keeping::new(&evidence, &hybrid, &laws);
            // The laws are to have the numbers that the flow has now. Its runs cannot show which outlast the events.
            if hybrid.flow.explains_all()
                && evidence.is_noisy()
                && self.are_laws_free(&evidence)
                && keeping.lasting().laws.is_empty()
            {
                let flow = Candidate { design: hybrid.design(&evidence), ..hybrid.flow.model.clone() };
                laws.improve(&evidence, &flow, true, pace.part(0.6, 0.7));
                keeping = Keeping::new(&evidence, &hybrid, &laws);
            }
            let mut model = context.finish(&hybrid, &keeping, pace.part(0.7, 1.0))?;
            model.knowledge.step = Some(self.split.step);
            let crossings = context.crossings(&model, &context.avoided)?;
            for (&at, events) in context.avoided.iter().zip(&crossings) {
                events.iter().flatten().for_each(|event| hybrid.kinds[event.event].breaks.push(at));
            }
            unexplained = unexplained
                .into_iter()
                .zip(crossings)
                .filter_map(|(left, events)| events.is_none().then_some(left))
                .collect();
            self.with_jumps(&evidence, completion, model, hybrid, (&laws, &keeping))?
        };
        fit.summary.unexplained = unexplained;
        fit.summary
            .training
            .iter_mut()
            .for_each(|training| (training.runs, training.glitches) = (data.len(), glitches));
        Ok(Ok(fit))
    }

    fn learned(&self, evidence: &Evidence<'_>, completion: Completion, outcome: &Outcome) -> Found {
        Found {
            measured: self.judged.columns().to_vec(),
            origin: evidence.runs.origin().clone(),
            completion,
            deviation: self.deviation.clone(),
            emphasis: evidence.emphasis(),
            design: outcome.model.design.clone(),
            solving: outcome.model.solving,
            constraints: Vec::new(),
        }
    }

    fn without_jumps(
        &self,
        judge: &Judge<'_>,
        completion: Completion,
        mut outcome: Outcome,
        laws: &Laws,
    ) -> Result<Fit> {
        let (evidence, options) = (judge.evidence, self.given.options);
        if !options.paper {
            keep_laws(judge, &mut outcome, laws, options.projection);
        }
        let mut learned = self.learned(evidence, completion, &outcome);
        let training = Some(TrainingSummary::new(&learned, evidence, &outcome, options));
        if let Some(smoother) = &learned.completion.smoother {
            let model = learned.clone().model(outcome.model.weights.clone())?;
            learned.constraints = model.find_constraints(evidence.runs, smoother.window);
        }
        let card = options.card.clone().filter(|_| !outcome.model.weights.is_empty());
        let mut model = learned.model(outcome.model.weights.clone())?.on(card);
        model.knowledge.rivals = outcome.rivals.flows.clone();
        let (score, design) = (model.score(&self.judged, 0, &crate::quiet)?, &outcome.model.design);
        let mut summary = Summary::new(design, laws, score, !self.split.held_out.is_empty());
        summary.qualify(evidence, &outcome);
        let cause = outcome.cause(evidence).filter(|_| !options.paper);
        summary.undecided.extend(cause.map(|cause| super::summary::blame(cause, &design.symbols)));
        if options.order == Order::Auto && evidence.couplings.is_empty() && evidence.path() < ONE_PASS {
            summary
                .undecided
                .push("one pass cannot show whether the columns are positions; if they are, pass --order 2".into());
        }
        let events = events::switches(design, &model, evidence.runs);
        Ok(Fit::unconcluded(
            model,
            Summary { training, events, broke_down: outcome.broke_down, ..summary },
            &self.judged,
        ))
    }

    fn with_jumps(
        &self,
        evidence: &Evidence<'_>,
        completion: Completion,
        model: Model,
        mut hybrid: Hybrid,
        (laws, keeping): (&Laws, &Keeping),
    ) -> Result<Fit> {
        let is_kept = |name: &String| model.description.invariants.iter().any(|kept| kept.formula.name == *name);
        let kept = laws
            .found
            .iter()
            .zip(&keeping.laws)
            .map(|(law, (name, _))| Law { form: law.form.clone(), is_kept: is_kept(name) });
        hybrid.flow.model.design = Design { laws: kept.collect(), ..hybrid.design(evidence) };
        let (learned, design) = (self.learned(evidence, completion, &hybrid.flow), &hybrid.flow.model.design);
        let training = Some(TrainingSummary::new(&learned, evidence, &hybrid.flow, self.given.options));
        let mut score = model.score(&self.judged, 0, &crate::quiet)?;
        // The laws hold between events, so that is where their drift is measured.
        let smooth = learned.model(hybrid.flow.model.weights.clone())?;
        let pieces =
            excerpt(&evidence.runs.select(&(0..self.deviation.len()).collect::<Vec<_>>()), evidence.split.judged());
        score.invariants = smooth.score(&pieces, 0, &crate::quiet)?.invariants;
        let mut summary = Summary::new(design, laws, score, !self.split.held_out.is_empty());
        summary.qualify(evidence, &Outcome { rivals: Default::default(), ..hybrid.flow.clone() });
        let events =
            [events::jumps(evidence, &hybrid, keeping), events::switches(design, &smooth, evidence.runs)].concat();
        Ok(Fit::unconcluded(
            model,
            Summary { training, events, broke_down: hybrid.flow.broke_down, ..summary },
            &self.judged,
        ))
    }
}

fn check_laws(Evidence { runs: data, design, .. }: &Evidence<'_>, options: &FitOptions) -> Result<()> {
    let (count, moving) = (options.invariants.unwrap_or(0), design.moving().len());
    let advice = format!("--invariants {count} leaves {moving} moving states no freedom to move; ask for fewer");
    require(count < moving, &advice)?;
    let laws = options.known.iter().map(|text| Law { form: Form::Formula(text.clone()), is_kept: true }).collect();
    let system = Design { laws, ..design.clone() }.system().map_err(|fault| format!("--known: {fault}"))?;
    let mut fault = None;
    if !options.known.is_empty() {
        Evaluator::values(&system, &design.scaling, &[]).for_each(data.values(), data.width(), |row, values| {
            fault = fault.or(values.iter().position(|value| !value.is_finite()).map(|index| (row, index)));
        });
    }
    let Some((row, index)) = fault else { return Ok(()) };
    let (formula, time, run) = (&options.known[index], data.times()[row], data.run(data.run_of(row)).label);
    Err(Error(format!("--known: `{formula}` is not a finite number at time {time} of run {run}; check the formula")))
}
