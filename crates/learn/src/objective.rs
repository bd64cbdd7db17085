//! The loss of one sample, as a program.

use saltus_engine::Program;
use saltus_graph::{Shape, Var, reverse};
use saltus_solve::{Bound, Projection, Scheme, System};

const STATE: usize = 0;
const INCREMENT: usize = 1;
const DURATION: usize = 2;

/// Keeps the root's slope finite at an error of zero.
const SMALLEST_SQUARE: f64 = 1e-14;

#[derive(Clone, Debug)]
pub enum Loss {
    /// The paper's: the mean squared error of one step.
    Squared,
    /// The root of each sample's mean squared error, so that a few bad samples do not rule. Errors are measured in
    /// each state's typical `change` over a typical `step`.
    Robust { change: Vec<f64>, step: f64 },
}

/// A sample is a state, its measured increment and the time that took.
pub struct Objective<'a> {
    pub system: &'a System,
    pub projection: Projection,
    pub loss: Loss,
}

impl Objective<'_> {
    fn program(&self, body: impl for<'g> FnOnce(&Bound<'_, 'g>, &[Var<'g>]) -> Vec<Var<'g>>) -> Program {
        let row = self.system.state_shape();
        let shapes = &[row, row, Shape::SCALAR];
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
            Loss::Robust { change, step } => {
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
            Loss::Robust { .. } => (square + SMALLEST_SQUARE).sqrt(),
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
