//! The loss of one sample, as a program.

use saltus_engine::Program;
use saltus_graph::{Axis, Shape, Var, reverse};
use saltus_solve::{Bound, Projection, Scheme, System};

const STATE: usize = 0;
const INCREMENT: usize = 1;
const DURATION: usize = 2;
const DISTANT: usize = 3;

/// Keeps the root's slope finite at an error of zero.
const SMALLEST_SQUARE: f64 = 1e-14;

/// Where a gradient nearly vanishes the distance between level sets is huge, and unbounded it would swamp the rest.
const LARGEST_LEVEL_LOSS: f64 = 0.05;

#[derive(Clone, Debug)]
pub enum Loss {
    /// The paper's: the mean squared error of one step.
    Squared,
    /// The root of each sample's mean squared error, so that a few bad samples do not rule. Errors are measured in
    /// each state's typical `change` over a typical `step`. `with_levels`, invariants also pay for the distance between the
    /// level sets of two far-apart rows of a run, which tells a true constant from one that drifts slowly.
    Robust { change: Vec<f64>, step: f64, with_levels: bool },
}

/// A sample is a state, its measured increment, the time that took and, for [`Loss::Robust`], a distant state.
pub struct Objective<'a> {
    pub system: &'a System,
    pub projection: Projection,
    pub loss: Loss,
}

impl Objective<'_> {
    pub fn takes_distant_state(&self) -> bool {
        matches!(self.loss, Loss::Robust { with_levels: true, .. })
    }

    fn program(&self, body: impl for<'g> FnOnce(&Bound<'_, 'g>, &[Var<'g>]) -> Vec<Var<'g>>) -> Program {
        let row = self.system.state_shape();
        let shapes = &[row, row, Shape::SCALAR, row][..DISTANT + usize::from(self.takes_distant_state())];
        Program::new(self.system.function(shapes, self.projection, body), shapes.len()).summing_from(0)
    }

    /// Sums the loss, and then its gradient in each weight times `factor`.
    pub fn gradient(&self, scheme: Scheme, factor: f64) -> Program {
        self.program(|bound, sample| {
            let loss = self.loss_of(bound, scheme, sample);
            [vec![loss], reverse(&[(loss, bound.graph.number(factor))], bound.weights)].concat()
        })
    }

    pub fn value(&self, scheme: Scheme) -> Program {
        self.program(|bound, sample| vec![self.loss_of(bound, scheme, sample)])
    }

    /// Sums the model's error, the difference that a finer scheme makes, and the size of the increment, all measured
    /// as in the loss.
    pub fn accuracy(&self, scheme: Scheme, finer: Scheme) -> Program {
        self.program(|bound, sample| {
            let [coarse, fine] = [scheme, finer].map(|scheme| predicted(bound, scheme, sample));
            let differences = [coarse - sample[INCREMENT], coarse - fine, sample[INCREMENT]];
            differences.map(|difference| self.square(difference, sample).sqrt()).to_vec()
        })
    }

    fn square<'g>(&self, error: Var<'g>, sample: &[Var<'g>]) -> Var<'g> {
        let graph = error.graph();
        match &self.loss {
            Loss::Squared => error.powf(2.0).mean(),
            Loss::Robust { change, step, .. } => {
                let weights: Vec<f64> = change.iter().map(|change| change.recip()).collect();
                let steps = (sample[DURATION] * step.recip()).max(graph.number(1.0));
                (error * graph.row(&weights)).powf(2.0).mean() / steps.powf(2.0)
            }
        }
    }

    fn loss_of<'g>(&self, bound: &Bound<'_, 'g>, scheme: Scheme, sample: &[Var<'g>]) -> Var<'g> {
        let square = self.square(predicted(bound, scheme, sample) - sample[INCREMENT], sample);
        match self.loss {
            Loss::Squared => square,
            Loss::Robust { with_levels, .. } => {
                let root = |square: Var<'g>| (square + SMALLEST_SQUARE).sqrt();
                let mut loss = root(square);
                if bound.projection == Projection::Discrete {
                    // The projection sees the step's true end. Left free, the base learns a large normal part that
                    // pulls the step towards that end, which prediction does not have.
                    let base = bound.increment(scheme, bound.graph.number(0.0), sample[STATE], sample[DURATION]);
                    loss = loss + root(self.square(base - sample[INCREMENT], sample));
                }
                if !with_levels {
                    return loss;
                }
                let distance = root(level_distance(bound, sample));
                loss + distance / (1.0 + distance * LARGEST_LEVEL_LOSS.recip())
            }
        }
    }
}

/// Discrete projection is explicit here, since the step's true end is known.
fn predicted<'g>(bound: &Bound<'_, 'g>, scheme: Scheme, sample: &[Var<'g>]) -> Var<'g> {
    let (state, zero) = (sample[STATE], bound.graph.number(0.0));
    let increment = bound.increment(scheme, zero, state, sample[DURATION]);
    match bound.projection {
        Projection::Discrete => bound.project_step(state, state + sample[INCREMENT], increment, zero),
        _ => increment,
    }
}

/// The squared distance, to first order, from the state to the level set of the distant state.
fn level_distance<'g>(bound: &Bound<'_, 'g>, sample: &[Var<'g>]) -> Var<'g> {
    let state = sample[STATE];
    // Whichever Jacobian the projection has computed already.
    let m = match bound.projection {
        Projection::Discrete => bound.discrete_jacobian(state, state + sample[INCREMENT]),
        _ => bound.jacobian(state),
    };
    let gap = bound.invariants(sample[DISTANT]) - bound.invariants(state);
    m.gram_solve(gap).dot(m).powf(2.0).sum(Axis::Cols)
}
