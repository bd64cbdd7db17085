//! Solutions that keep their whole tapes, for a caller who learns the objective's slopes only later.

use saltus_engine::Real;

use crate::hybrid::Regime;
use crate::lane::Lane;
use crate::replay::Cotangent;
use crate::sensitivity::{fewest_groups, gathered};
use crate::solver::follow;
use crate::tape::Tape;
use crate::{Gradient, Request, Solution, Solver, Variation};

/// For each group of trajectories, their tapes, and the regimes that those number.
pub struct Recording(Vec<(Vec<Tape>, Vec<Regime>)>);

impl<T: Real> Solver<T> {
    /// As [`solve`](Self::solve). Memory grows with the number of steps.
    pub fn record(
        &self,
        requests: &[Request<'_>],
        progress: &(dyn Fn(usize) -> bool + Sync),
    ) -> (Vec<Solution>, Recording) {
        let groups = self.in_groups(requests.len(), fewest_groups(requests.len()), |services, shared, range| {
            let mut lanes: Vec<Lane<'_>> =
                requests[range].iter().map(|&request| Lane::new(shared.problem, request, true)).collect();
            lanes.iter_mut().for_each(|lane| lane.begin_stretch(usize::MAX));
            let solutions = follow(services, shared, &mut lanes, progress);
            (solutions, (lanes.into_iter().map(Lane::into_tape).collect(), services.regimes.all().to_vec()))
        });
        let (solutions, tapes): (Vec<Vec<Solution>>, _) = groups.into_iter().unzip();
        (solutions.into_iter().flatten().collect(), Recording(tapes))
    }

    /// The gradient for each trajectory's `slopes`, under the weights of the recording. Samples are differentiated as
    /// the dense output that they are, so their number costs next to nothing.
    pub fn backward(&self, recording: &Recording, slopes: &[Variation]) -> Gradient {
        let groups = self.in_groups(slopes.len(), fewest_groups(slopes.len()), |services, shared, range| {
            let (tapes, regimes) = &recording.0[range.start / recording.0[0].0.len()];
            let renumber = |regime: &Regime| {
                (
                    services.regimes.changed(0, |own| own.clone_from(regime)),
                    shared.problem.scheme(regime.is_stiff).method.dense_rows(),
                )
            };
            let (regimes, slopes): (Vec<_>, _) = (regimes.iter().map(renumber).collect(), &slopes[range]);
            let mut values: Vec<Vec<f64>> = slopes.iter().map(|slopes| slopes.at_end(shared.problem.states)).collect();
            let all = tapes
                .iter()
                .zip(&mut values)
                .zip(slopes)
                .map(|((tape, values), slopes)| Cotangent::new(tape, values, slopes, &regimes));
            services.serve(shared, &mut all.collect::<Vec<_>>(), |_| ());
            values.iter_mut().zip(slopes).for_each(|(values, slopes)| slopes.add_first_sample(values));
            (values, services.drain_gradient(self.weights.len()))
        });
        gathered(groups, self.weights.len())
    }
}
