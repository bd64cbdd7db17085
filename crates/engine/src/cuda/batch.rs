//! Runs a program over many lanes on a card. Its sums have the same bits at each run on the same card.

use super::{Array, Card, Kernels, Result};
use crate::{Program, Real};

const KERNEL: &str = "
struct Batch { Lanes lanes; const real *inputs; real *outputs; };
LANE_KERNEL(batch, Batch) {
    each_lane(given.lanes, [&](Count lane, double *sums) {
        double in[TAKES], out[GIVES + OWN_SUMS + 1];
        UNROLL(16) for (int k = 0; k < TAKES; k++) in[k] = given.inputs[lane * TAKES + k];
        program(in, given.lanes.shared, out);
        for (int k = 0; k < GIVES; k++) given.outputs[lane * GIVES + k] = out[k];
        add_sums(sums, out + GIVES);
    });
}";

pub struct CardBatch<T> {
    card: Card,
    kernels: Kernels<T>,
    sizes: [usize; 2],
    inputs: Array<T>,
    /// Of the last run: a row for each lane, and the summed outputs.
    pub outputs: Array<T>,
    pub sums: Array<T>,
    verdict: Array<f64>,
}

impl<T: Real> CardBatch<T> {
    /// Compiles for runs of about `lanes` lanes. Any other number works too.
    pub fn new(card: &Card, program: &Program, lanes: usize) -> Result<Self> {
        let sizes @ [takes, gives] = [program.lane_input_size(), program.lane_output_size()];
        let kernel = format!("enum {{ TAKES = {takes}, GIVES = {gives} }};{KERNEL}");
        Ok(CardBatch {
            card: card.clone(),
            kernels: Kernels::new(card, vec![("program".to_owned(), program.clone())], &kernel, lanes)?,
            sizes,
            inputs: card.array(0)?,
            outputs: card.array(0)?,
            sums: card.array(program.sum_size())?,
            verdict: card.zeros(2)?,
        })
    }

    /// Takes the shared inputs for the runs that follow.
    pub fn share(&mut self, shared: &Array<T>) -> Result<()> {
        self.kernels.share(shared)
    }

    /// Takes a row for each lane. Gives the first sum, if the square of every sum is finite.
    pub fn run(&mut self, inputs: &[T]) -> Result<Option<f64>> {
        let lanes = inputs.len() / self.sizes[0];
        if inputs.len() != self.inputs.len() {
            (self.inputs, self.outputs) = (self.card.array(inputs.len())?, self.card.array(lanes * self.sizes[1])?);
        }
        self.inputs.write(inputs)?;
        self.kernels.launch("batch", lanes, &[self.inputs.address(), self.outputs.address()])?;
        self.kernels.total(&mut self.sums, &mut self.verdict)?;
        let verdict = self.verdict.read()?;
        if verdict[1] == 0.0 { Ok(Some(verdict[0])) } else { self.verdict.clear().map(|()| None) }
    }
}
