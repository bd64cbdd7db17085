//! Laws as networks, one at a time. Their loss needs no flow: it is the distance between the level sets of two rows
//! of a run, along the part of the gradient that the known laws leave.

use rand::RngExt;
use saltus_engine::Program;
use saltus_graph::{Axis, Shape, Var, reverse};
use saltus_solve::Projection;

use super::inspection::{Gauge, Inspection};
use super::search::rigid_tolerance;
use super::start::{Comparisons, RowPair};
use super::verdict::{Claim, EXACT, Verdict};
use super::{Doubt, Finder};
use crate::trainer::Schooling;
use crate::{Design, Form, Layers, Pace, Random, Recipe};

/// A network is believed if it strays by less than this share of the states' motion.
const TOLERANCE: f64 = 5e-4;
/// Or by less than this, where formulas have been exact.
const SHARP: f64 = 3e-5;
/// The drift that a network must be below to be worth a round of training, and the steps of that round.
const ROUNDS: [(f64, usize); 4] = [(0.1, 1500), (0.1, 3000), (5e-3, 10_000), (1.5e-3, 40_000)];
/// A network that drifts less than this needs no last round.
const STEADY: f64 = 1.5e-4;
/// The path that a network needs is that of a formula with this many terms.
const AS_TERMS: usize = 20;

struct Attempt {
    form: Form,
    weights: Vec<f64>,
    inspection: Inspection,
}

struct Lesson<'a> {
    comparisons: &'a Comparisons<'a>,
    samples: &'a [Vec<f32>],
    steps: usize,
    /// Whether the network is to copy the start, and not yet to do better.
    copies: bool,
}

impl Finder<'_> {
    /// Finds one more law if there is one, or if one `is_owed` to the number that was asked for.
    pub(super) fn search_networks(&mut self, is_owed: bool, random: &mut Random, pace: Pace<'_>) -> bool {
        let evidence = self.inspector.evidence;
        let comparisons = Comparisons::new(evidence, &self.laws.found, random);
        // Where a library has been searched, it has already turned down any quadratic that would pass here.
        if is_owed || !self.has_library {
            let quadratic = comparisons.best_quadratic();
            let tolerance = if evidence.estimated.is_empty() { EXACT } else { rigid_tolerance(evidence) };
            let claim = Claim { tolerance, terms: quadratic.linear.len().min(6), is_plain: true };
            let form = Form::Network { count: 1, quadratic: Some(quadratic), layers: None };
            let inspection = self.inspector.inspect(&form, &[]);
            if self.inspector.verdict(&inspection, claim) == Verdict::Holds {
                self.add(form, Vec::new(), None, &inspection, true);
                return true;
            }
        }
        let spans = &evidence.split.training;
        let is_long = self.inspector.shortfall(AS_TERMS, true) <= 1.0;
        if !is_owed && (!is_long || spans.iter().all(|span| span.run == spans[0].run)) {
            return false;
        }
        let Attempt { form, weights, inspection } = self.learn(&comparisons, is_owed, random, pace);
        let claim = Claim { tolerance: TOLERANCE, terms: AS_TERMS, is_plain: false };
        let mut holds = self.inspector.verdict(&inspection, claim) == Verdict::Holds;
        // Beside its exact laws, a system near an integrable one has quantities that change very little.
        if holds && !is_owed && self.has_library && self.is_precise() {
            holds = inspection.held_out.drift.max(inspection.training.drift) < SHARP * inspection.novelty;
            self.laws.doubts.extend((!holds).then_some(Doubt::Nearly(inspection.held_out.drift)));
        }
        if holds || is_owed {
            self.add(form, weights, None, &inspection, holds);
        } else {
            self.turn_down(&inspection);
        }
        holds || is_owed
    }

    /// A random layer is solved for. If that shows promise, a deeper network copies what is new in it, and is then
    /// trained to drift less. The better of the two is the law. On a grid there is a convolutional network alone.
    fn learn(&self, comparisons: &Comparisons<'_>, is_owed: bool, random: &mut Random, pace: Pace<'_>) -> Attempt {
        let evidence = self.inspector.evidence;
        let network = |layers: Layers| Form::Network { count: 1, quadratic: None, layers: Some(layers) };
        let attempt = |form: &Form, weights: Vec<f64>| Attempt {
            inspection: self.inspector.inspect(form, &weights),
            form: form.clone(),
            weights,
        };
        let (form, start) = match evidence.design.grid {
            Some(_) => (network(Layers { hidden: vec![32; 2], kernels: vec![3] }), None),
            None => {
                let (layers, weights) = comparisons.best_layer(random);
                (network(Layers::dense(vec![48; 3])), Some(attempt(&network(layers), weights)))
            }
        };
        let design = evidence.design.with_law(&form);
        let (mut trained, mut samples) = (attempt(&form, design.initial_weights(random)), None);
        for (round, (bar, steps)) in ROUNDS.into_iter().enumerate() {
            let Attempt { inspection, .. } = start.as_ref().filter(|_| round == 0).unwrap_or(&trained);
            let (own, part) = (inspection.training, pace.part(round as f64 / 4.0, (round + 1) as f64 / 4.0));
            let drift = inspection.novel(own.excess.max(own.drift - 2.0 * own.noise)) / self.inspector.motion;
            let is_promising =
                drift < bar && own.spread > 3.0 * own.excess && (round < 3 || drift > STEADY && start.is_some());
            let is_due = round == 0 && start.is_none() || round < 2 && is_owed;
            if !(is_due || is_promising && (round < 2 || !own.is_noise())) || !part.carry_on(0.0) {
                break;
            }
            let samples = samples.get_or_insert_with(|| self.samples(comparisons, start.as_ref()));
            let lesson = Lesson { comparisons, samples, steps, copies: round == 0 && start.is_some() };
            trained = attempt(&form, train(&design, &trained.weights, &lesson, random, part));
        }
        let drift = |Attempt { inspection, .. }: &Attempt| inspection.novel(inspection.held_out.drift);
        start.filter(|start| samples.is_none() || drift(start) < drift(&trained)).unwrap_or(trained)
    }

    /// For each pair: its two states, the motion between them, the start's gradient, and the known directions.
    fn samples(&self, Comparisons { pairs, .. }: &Comparisons<'_>, start: Option<&Attempt>) -> Vec<Vec<f32>> {
        let evidence = self.inspector.evidence;
        let read = |start: &Attempt| {
            Gauge::new(evidence, &start.form, &start.weights).read(pairs.iter().map(|pair| pair.first))
        };
        let readings = start.map_or(vec![0.0; pairs.len() * (evidence.runs.width() + 1)], read);
        let sample = |(pair, reading): (&RowPair, &[f64])| {
            let states = [pair.first, pair.second].map(|row| evidence.runs.row(row)).concat();
            let rest = [&[pair.motion], &reading[1..], &pair.known.concat()].concat();
            evidence.design.scaling.standardise(&states).chain(rest).map(|value| value as f32).collect()
        };
        pairs.iter().zip(readings.chunks(evidence.runs.width() + 1)).map(sample).collect()
    }
}

fn train(design: &Design, weights: &[f64], lesson: &Lesson<'_>, random: &mut Random, pace: Pace<'_>) -> Vec<f64> {
    let &Lesson { comparisons: Comparisons { pairs, metric, .. }, samples: pool, steps, copies } = lesson;
    let system = design.system().expect("a network has no formulas");
    let (row, batch, known) =
        (system.state_shape(), if design.grid.is_some() { 32 } else { 128 }, pairs[0].known.len());
    let mut shapes = vec![row, row, Shape::SCALAR, row];
    shapes.extend((known > 0).then_some(Shape::new(known, row.cols)));
    let entries: Vec<f64> = metric.row_iter().flat_map(|row| row.iter().copied()).collect();
    let function = system.function(&shapes, Projection::None, |bound, sample| {
        let [first, second, motion, start] = [0, 1, 2, 3].map(|index| sample[index]);
        let square = |gradient| {
            let gradient = Var::dot(gradient, bound.graph.constant(Shape::new(row.cols, row.cols), &entries));
            let novel = sample.get(4).map_or(gradient, |&known| gradient - gradient.dot(known.t()).dot(known));
            (novel * novel).sum(Axis::Cols) + 1e-12
        };
        let (gap, gradient) =
            (((bound.invariants(second) - bound.invariants(first)) / motion).powf(2.0), bound.jacobian(first));
        let miss = if copies { gap + square(gradient - start) } else { gap / square(gradient) + 1e-12 };
        // Where the gradient nearly vanishes the distance is huge, and unbounded it would swamp the rest.
        let loss = (1.0 + miss.sqrt()).log();
        [vec![loss], reverse(&[(loss, bound.graph.number(1.0 / batch as f64))], bound.weights)].concat()
    });
    let (gradient, recipe) =
        (&Program::new(function, shapes.len()).summing_from(0), &Recipe { batch, ..Recipe::standard(64, steps) });
    let draw =
        |random: &mut Random| (0..batch).flat_map(|_| &pool[random.random_range(0..pool.len())]).copied().collect();
    Schooling { gradient, shapes: &system.weight_shapes(), weights, recipe, most_decay: 0.0 }.follow(random, pace, draw)
}
