//! The workloads, from the same numbers as the peers'.

use saltus::Card;
use saltus_learn::{
    Base, Design, FlowNetwork, Form, Law, Layers, Loss, Network, Objective, Optimizer, Pair, Precision, Scaling,
    Trainer,
};
use saltus_solve::{DeviceSolver, Method, Projection, Request, Scheme, Settings, Stepping};

pub const SOUND: &str = "the card works";
const STATES: usize = 8;
const INVARIANTS: usize = 5;
const DT: f64 = 0.1;
const SCHEME: Scheme = Scheme::new(Method::Dopri5, 1);
const TRAINING_STEPS: usize = 20;
const ROLLOUT_STEPS: usize = 1000;

pub struct Workload {
    pub name: &'static str,
    base: Base,
    projection: Projection,
    width: usize,
    batch: usize,
    trains: bool,
}

const NODE: Workload = Workload {
    name: "train-node",
    base: Base::Node,
    projection: Projection::None,
    width: 200,
    batch: 200,
    trains: true,
};

pub const WORKLOADS: [Workload; 6] = [
    NODE,
    Workload { name: "train-hnn", base: Base::Hnn, ..NODE },
    Workload { name: "train-cfinde", projection: Projection::Continuous, ..NODE },
    Workload { name: "train-dfinde", projection: Projection::Discrete, ..NODE },
    Workload { name: "train-small", projection: Projection::Continuous, width: 32, batch: 64, ..NODE },
    Workload { name: "rollout", projection: Projection::Continuous, batch: 10, trains: false, ..NODE },
];

/// Does a unit of work, such as a step of training or a whole rollout, and returns the value to check.
pub type Unit<V = f64> = Box<dyn FnMut() -> V>;

/// Uniform numbers of mean 0 and variance 1.
pub fn draws(seed: u32, count: usize) -> Vec<f64> {
    let next = |x: &u32| Some(x.wrapping_mul(1_664_525).wrapping_add(1_013_904_223));
    let numbers = std::iter::successors(next(&seed), next).take(count);
    numbers.map(|x| (f64::from(x) / 2_f64.powi(31) - 1.0) * 3_f64.sqrt()).collect()
}

pub fn layers(network: &Network, first_seed: u32) -> Vec<f64> {
    let mut weights = Vec::new();
    for (layer, seed) in network.weight_shapes().chunks(2).zip(first_seed..) {
        weights.extend(draws(seed, layer[0].size()).iter().map(|x| x / (layer[0].rows as f64).sqrt()));
        weights.extend(vec![0.0; layer[1].size()]);
    }
    weights
}

fn requests<'a>(starts: &'a [f64], times: &'a [f64]) -> Vec<Request<'a>> {
    starts.chunks(STATES).map(|start| Request::new(start, times)).collect()
}

impl Workload {
    /// How many of the reported units one call does.
    pub fn units(&self) -> usize {
        if self.trains { TRAINING_STEPS } else { 1 }
    }

    fn design(&self) -> Design {
        let pairs = (0..STATES / 2).map(|position| Pair { position, velocity: position + STATES / 2 });
        let (pairs, layers) = (pairs.filter(|_| self.base == Base::Hnn).collect(), Layers::dense(vec![self.width; 2]));
        let form = Form::Network { count: INVARIANTS, quadratic: None, layers: Some(layers.clone()) };
        Design {
            network: Some(FlowNetwork { base: self.base, layers, pairs, sizes: vec![1.0; STATES] }),
            laws: (self.projection != Projection::None).then_some(Law { form, is_kept: true }).into_iter().collect(),
            ..Design::new((0..STATES).map(|index| format!("u{index}")).collect(), Scaling::identity(STATES))
        }
    }

    fn weights(design: &Design) -> Vec<f64> {
        let mut weights = Vec::new();
        for (network, first_seed) in design.networks().iter().zip([10, 20]) {
            weights.extend(layers(network, first_seed));
        }
        weights
    }

    /// The floating-point operations of a unit's products with the square hidden matrices, which are nearly all.
    pub fn operations(&self) -> f64 {
        // Rows through such a matrix. A gradient triples a pass, and the projection's reverse adds 2 × 2 rows.
        let (flow, stages) = (if self.base == Base::Hnn { 2 } else { 1 }, SCHEME.method.stages());
        let rows = match (self.projection, self.trains) {
            (Projection::None, _) => stages * 3 * flow,
            (Projection::Discrete, _) => stages * 3 * flow + 2 * 3 + INVARIANTS + 4,
            (Projection::Continuous, true) => stages * (3 * flow + 3 + INVARIANTS + 4),
            (Projection::Continuous, false) => ROLLOUT_STEPS * stages * (flow + 1 + INVARIANTS),
        };
        (2 * rows * self.batch * self.width * self.width) as f64
    }

    pub fn compile<T: Precision>(&self, card: Option<&Card>) -> Unit {
        let design = self.design();
        let (weights, starts) = (Self::weights(&design), draws(1, self.batch * STATES));

        let system = design.system().expect("there are no formulas to be wrong");
        if !self.trains {
            let times: Vec<f64> = (0..=ROLLOUT_STEPS).map(|step| step as f64 * DT).collect();
            let stepping = Stepping::Fixed { scheme: SCHEME, step: DT };
            let settings = Settings { stepping, projection: self.projection, max_steps: usize::MAX };
            let mut solver = DeviceSolver::<T>::new(card, &system, &weights, settings).expect(SOUND);
            return Box::new(move || solver.solve(&requests(&starts, &times), &|_| true).expect(SOUND)[0].state[0]);
        }
        let increments: Vec<f64> = draws(2, starts.len()).iter().map(|x| DT * x).collect();
        let samples = starts.chunks(STATES).zip(increments.chunks(STATES)).flat_map(|(u, du)| [u, du, &[DT]].concat());
        let samples: Vec<T> = samples.map(T::of).collect();
        let objective = Objective { system: &system, projection: self.projection, loss: Loss::Squared };
        let gradient = objective.gradient(SCHEME, 1.0 / self.batch as f64);
        let mut trainer =
            Trainer::<T>::new(card, &gradient, &system.weight_shapes(), self.batch, Optimizer::Adam, &weights)
                .expect(SOUND);
        Box::new(move || trainer.step(&samples, 1e-3).expect(SOUND).expect("the gradient is finite"))
    }
}
