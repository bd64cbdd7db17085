//! Laws as networks, one at a time. Their loss needs no flow: it is the distance between the level sets of two rows
//! of a run, along the part of the gradient that the known laws leave.

use rand::RngExt;
use saltus_engine::Program;
use saltus_graph::{Axis, Shape, reverse};
use saltus_solve::Projection;

use super::Finder;
use super::inspection::{Gauge, extend_basis};
use super::verdict::{Claim, EXACT, Verdict};
use crate::{Design, Form, Law, Layers, Pace, Quadratic, Random, Recipe, Span, Trainer};

/// A network is believed if it strays by less than this share of the states' motion.
const TOLERANCE: f64 = 1.5e-3;
/// Steps of each round of training, and the drift that a network must be below to go on to the next.
const ROUNDS: [(usize, f64); 3] = [(600, 0.06), (2500, 0.008), (8000, 0.0)];
/// Any flow has invariants over short runs, so a run must go at least this many deviations.
const SHORTEST_RUN: f64 = 2.0;
const POOL_NUMBERS: usize = 4_000_000;
/// The path that a network needs is that of a formula with this many terms.
const AS_TERMS: usize = 20;

impl Finder<'_> {
    /// Finds one more law if it can, or if a number was asked for.
    pub(super) fn search_networks(&mut self, is_owed: bool, random: &mut Random, pace: Pace<'_>) -> bool {
        let evidence = self.inspector.evidence;
        let pairs = self.pairs(random);
        let quadratic = self.best_quadratic(&pairs);
        let alone = Form::Network { count: 1, quadratic: Some(quadratic.clone()), layers: None };
        let terms = quadratic.linear.len().min(6);
        let claim = Claim {
            tolerance: EXACT.max(evidence.noise_level().min(1e-3) * 10.0 * f64::from(!evidence.estimated.is_empty())),
            terms,
            is_plain: true,
        };
        let inspection = self.inspector.inspect(&alone, &[]);
        // Where a library has been searched, it has already turned down any quadratic that would pass here.
        if (is_owed || !self.has_library) && self.inspector.verdict(&inspection, claim) == Verdict::Holds {
            self.add(alone, Vec::new(), None, &inspection, true);
            return true;
        }
        let spans = &evidence.split.training;
        let is_long =
            self.inspector.path() >= (SHORTEST_RUN * spans.len() as f64).max(super::Inspector::path_for(AS_TERMS));
        if !is_owed && (!is_long || spans.iter().all(|span| span.run == spans[0].run)) {
            return false;
        }

        let (quadratic, layers) = match evidence.design.grid {
            Some(_) => (None, Layers { hidden: vec![32, 32], kernels: vec![3] }),
            None => (Some(quadratic), Layers::dense(vec![48; 2])),
        };
        let (has_start, form) = (quadratic.is_some(), Form::Network { count: 1, quadratic, layers: Some(layers) });
        let design = Design { laws: vec![Law { form: form.clone(), is_kept: true }], ..evidence.design.clone() };
        let mut weights = design.initial_weights(random);
        let last_layer =
            weights.len() - 1 - design.networks()[0].weight_shapes().iter().nth_back(1).map_or(0, |s| s.size());
        weights[last_layer..].iter_mut().for_each(|weight| *weight *= if has_start { 0.01 } else { 0.1 });
        let (pool, claim) = (self.pool(&pairs), Claim { tolerance: TOLERANCE, terms: AS_TERMS, is_plain: false });
        let mut inspection = inspection;
        for (round, (steps, bar)) in ROUNDS.into_iter().enumerate() {
            let part = pace.part(round as f64 / 3.0, (round + 1) as f64 / 3.0);
            weights = self.train(&design, &weights, &pool, steps, random, part);
            inspection = self.inspector.inspect(&form, &weights);
            trace!(
                "net {round} nov {:.1e} {:?} held {:.1e}",
                inspection.novelty,
                super::Sci(inspection.training),
                inspection.held_out.drift
            ); //TRACE
            let own = inspection.training;
            let excess =
                if own.is_noise() { 0.0 } else { own.excess.min(own.drift) / (3.0 * inspection.novelty).min(1.0) };
            let is_promising = excess < bar * self.inspector.motion && own.spread > 3.0 * own.excess;
            if !(is_promising || is_owed && round == 0) || round > 0 && own.is_noise() || !part.carry_on(1.0) {
                break;
            }
        }
        let holds = self.inspector.verdict(&inspection, claim) == Verdict::Holds;
        if holds || is_owed {
            self.add(form, weights, None, &inspection, holds);
        }
        holds || is_owed
    }

    /// Two rows of one span, at every distance from near to far, and how far the states move between them.
    fn pairs(&self, random: &mut Random) -> Vec<(usize, usize, f64)> {
        let evidence = self.inspector.evidence;
        let spans = evidence.inner(&evidence.split.training);
        let rows: Vec<Span> = Span::windows(&spans, 2, 100_000, 2);
        let nearest = (evidence.stride * if evidence.is_noisy() { 0.5 } else { 0.1 }).max(1.0);
        let pair = |_| {
            let first = rows[random.random_range(0..rows.len())].rows.start;
            let span = &spans[spans.partition_point(|span| span.rows.end <= first + 1)].rows;
            let lag = (nearest * (span.len() as f64 / nearest).max(1.0).powf(random.random())) as usize;
            let other = if first - span.start >= span.end - first {
                first.saturating_sub(lag).max(span.start)
            } else {
                (first + lag).min(span.end - 1)
            };
            (first, other, (first.abs_diff(other) as f64 / evidence.stride).min(1.0))
        };
        (0..(POOL_NUMBERS / evidence.runs.width() / (3 + self.laws.found.len())).clamp(2000, 40_000))
            .map(pair)
            .collect()
    }

    fn best_quadratic(&self, pairs: &[(usize, usize, f64)]) -> Quadratic {
        let evidence = self.inspector.evidence;
        let moving = evidence.design.moving();
        let part = |all: &[f64]| moving.iter().map(|&state| all[state]).collect::<Vec<f64>>();
        let state = |row: usize| part(&evidence.design.scaling.standardise(evidence.runs.row(row)).collect::<Vec<_>>());
        let pairs: Vec<_> = pairs.iter().take(8000).map(|&(a, b, _)| [state(a), state(b)]).collect();
        let point = |(row, known): &(usize, Vec<Vec<f64>>)| (state(*row), known.iter().map(|all| part(all)).collect());
        Quadratic::best_conserved(&pairs, &self.inspector.points.iter().map(point).collect::<Vec<_>>())
    }

    /// A sample for each pair: its two states, the motion between them, and the known laws' directions at the first.
    fn pool(&self, pairs: &[(usize, usize, f64)]) -> Vec<Vec<f32>> {
        let evidence = self.inspector.evidence;
        let (width, mut known) = (evidence.runs.width(), vec![Vec::new(); pairs.len()]);
        for law in &self.laws.found {
            let readings = Gauge::new(evidence, &law.form, &law.weights).read(pairs.iter().map(|pair| pair.0));
            known.iter_mut().zip(readings.chunks(width + 1)).for_each(|(known, row)| extend_basis(known, &row[1..]));
        }
        let sample = |(&(first, other, motion), known): (&(usize, usize, f64), Vec<Vec<f64>>)| {
            let states =
                [first, other].into_iter().flat_map(|row| evidence.design.scaling.standardise(evidence.runs.row(row)));
            states.chain([motion]).chain(known.concat()).map(|value| value as f32).collect()
        };
        pairs.iter().zip(known).map(sample).collect()
    }

    fn train(
        &self,
        design: &Design,
        weights: &[f64],
        pool: &[Vec<f32>],
        steps: usize,
        random: &mut Random,
        pace: Pace<'_>,
    ) -> Vec<f64> {
        let system = design.system().expect("a network has no formulas");
        let (row, batch) = (system.state_shape(), if design.grid.is_some() { 32 } else { 128 });
        let known = (pool[0].len() - 1) / row.cols - 2;
        let shapes: Vec<Shape> =
            [row, row, Shape::SCALAR].into_iter().chain((known > 0).then_some(Shape::new(known, row.cols))).collect();
        let function = system.function(&shapes, Projection::None, |bound, sample| {
            let gradient = bound.jacobian(sample[0]);
            let own = sample.get(3).map_or(gradient, |&known| gradient - gradient.dot(known.t()).dot(known));
            let gap = (bound.invariants(sample[1]) - bound.invariants(sample[0])) / sample[2];
            let distance = (gap * gap / ((own * own).sum(Axis::Cols) + 1e-12) + 1e-12).sqrt();
            // Where the gradient nearly vanishes the distance is huge, and unbounded it would swamp the rest.
            let loss = (1.0 + distance).log();
            [vec![loss], reverse(&[(loss, bound.graph.number(1.0 / batch as f64))], bound.weights)].concat()
        });
        let (program, recipe) = (Program::new(function, shapes.len()).summing_from(0), Recipe::standard(64, steps));
        let mut trainer = Trainer::<f32>::new(&program, &system.weight_shapes(), batch, recipe.optimizer, weights);
        let mut samples = Vec::new();
        for done in (0..steps).map(|step| step as f64 / steps as f64).take_while(|&done| pace.carry_on(done)) {
            samples.clear();
            (0..batch).for_each(|_| samples.extend(&pool[random.random_range(0..pool.len())]));
            trainer.step(&samples, recipe.rate_at(done));
        }
        trainer.weights.into_iter().map(f64::from).collect()
    }
}
