//! A solution as a chain of differentiable maps of the time and the state. Both modes of differentiation are derived
//! from the same maps, so they agree to rounding.

use saltus_graph::{Axis, Var, reverse, sensitivities};

use super::At;
use crate::hybrid::along;

/// A map, which takes two constants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Link {
    /// A step of a given size. If the second constant is one, it ends at a fixed time however its start has moved.
    Advance,
    /// The same with the samples within the step. In reverse it also takes their cotangents: as they pull on the step's
    /// start, on each row of its dense output, and on those rows as the start's time moves. Forwards it also gives the
    /// tangents of those rows, and the rows times the time's tangent.
    Spread,
    /// A guard's crossing, and its update. The first constant is one, or NaN if the crossing is a graze.
    Cross(usize),
    Kick(usize),
    Settle,
}

impl<'g> At<'_, 'g> {
    fn size(&self, constants: &[Var<'g>]) -> Var<'g> {
        constants[0] - constants[1] * (self.t - self.t.frozen())
    }

    fn dense(&self, constants: &[Var<'g>]) -> Vec<Var<'g>> {
        self.step(self.hybrid.flow(self.t, self.u), self.size(constants)).dense
    }

    fn link(&self, link: Link, constants: &[Var<'g>]) -> [Var<'g>; 2] {
        let At { hybrid, t, u, .. } = *self;
        let flow = hybrid.flow(t, u);
        match link {
            Link::Advance | Link::Spread => {
                let size = self.size(constants);
                [t + size, self.step(flow, size).end]
            }
            // The implicit function rule: the delay is zero, and its derivative is the guard's over the guard's rate.
            Link::Cross(guard) => {
                let rate = along(|t, u| hybrid.guard(guard, t, u), [t, u], [self.number(1.0), flow]);
                let value = hybrid.guard(guard, t, u);
                let delay = (value.frozen() - value) * (constants[0] / rate).frozen();
                [t + delay, hybrid.update(guard, t + delay, u + flow.frozen() * delay)]
            }
            Link::Kick(index) => [t, hybrid.bound.call(&hybrid.bound.system.kicks[index], t, u)],
            Link::Settle => [t, hybrid.settled(t, u)[0]],
        }
    }

    /// After the constants, it takes the tangents of the time, the state and the parameters.
    pub(super) fn forward(&self, link: Link, inputs: &[Var<'g>]) -> Vec<Var<'g>> {
        let moving = [self.t, self.u].into_iter().chain(self.hybrid.bound.weights.iter().copied());
        let dense = if link == Link::Spread { self.dense(inputs) } else { Vec::new() };
        let outputs = [&self.link(link, inputs)[..], &dense].concat();
        let tangents = sensitivities(&outputs, &moving.zip(inputs[2..].iter().copied()).collect::<Vec<_>>());
        tangents.into_iter().chain(dense.into_iter().map(|row| row * inputs[2])).collect()
    }

    /// After the constants, it takes the cotangents of the time and the state. The weights' are summed.
    pub(super) fn reverse(&self, link: Link, inputs: &[Var<'g>]) -> Vec<Var<'g>> {
        let [t, u] = self.link(link, inputs);
        let mut seeds = vec![(t, inputs[2]), (u, inputs[3])];
        if link == Link::Spread {
            let dense = self.dense(inputs);
            let (pulls, drifts) = inputs[5..].split_at(dense.len());
            let drift = dense
                .iter()
                .zip(drifts)
                .fold(self.number(0.0), |sum, (&row, &drift)| sum + row * drift)
                .sum(Axis::Cols);
            seeds.extend(
                [(self.u, inputs[4]), (self.t, drift)].into_iter().chain(dense.into_iter().zip(pulls.iter().copied())),
            );
        }
        reverse(&seeds, &[&[self.t, self.u], self.hybrid.bound.weights].concat())
    }
}
