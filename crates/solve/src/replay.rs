//! Takes a tangent forwards along a tape, or a cotangent backwards.

use crate::Variation;
use crate::dense::factors;
use crate::programs::{Link, Role};
use crate::services::{Client, Need, Regimes};
use crate::tape::{Output, Tape};

/// A tangent on its way along a tape.
pub struct Tangent<'a> {
    tape: &'a Tape,
    next: usize,
    /// If the next entries are a step's samples and then that step, and go through its dense output: the step's entry.
    step: Option<usize>,
    spreads: bool,
    /// Of the time, the state and the parameters.
    values: &'a mut [f64],
    result: &'a mut Variation,
}

impl<'a> Tangent<'a> {
    pub fn new(tape: &'a Tape, spreads: bool, values: &'a mut [f64], result: &'a mut Variation) -> Self {
        let mut tangent = Tangent { tape, next: 0, step: None, spreads, values, result };
        tangent.go_to(0);
        tangent
    }

    fn go_to(&mut self, next: usize) {
        let entries = &self.tape.entries;
        let is_step = |&at: &usize| entries[at].link == Link::Advance && self.tape.constants(at)[0] > 0.0;
        let after_samples = || (next..entries.len()).find(|&at| !matches!(entries[at].output, Some(Output::Sample(_))));
        (self.next, self.step) = (next, self.spreads.then(after_samples).flatten().filter(is_step));
    }

    fn take_spread(&mut self, step: usize, outputs: &[f64]) {
        let (states, [size, is_pinned]) =
            (self.values.len() - 1 - self.tape.parameters.len(), self.tape.constants(step));
        let (end, dense) = outputs.split_at(1 + states);
        let ((rows, drifts), samples) = (dense.split_at(dense.len() / 2), &mut self.result.samples);
        for entry in self.next..step {
            let (fraction, first) = (self.tape.constants(entry)[0] / size, samples.len());
            let slip = (is_pinned * fraction - 1.0) / size;
            samples.extend_from_slice(&self.values[1..=states]);
            for ((row, drift), (factor, slope)) in
                rows.chunks_exact(states).zip(drifts.chunks_exact(states)).zip(factors(fraction))
            {
                for ((sum, row), drift) in samples[first..].iter_mut().zip(row).zip(drift) {
                    *sum += factor * row + slope * slip * drift;
                }
            }
        }
        self.values[..end.len()].copy_from_slice(end);
        self.go_to(step + 1);
    }
}

impl Client for Tangent<'_> {
    fn need(&self) -> Option<Need> {
        let entry = self.tape.entries.get(self.next)?;
        Some((entry.regime, Role::Forward(self.step.map_or(entry.link, |_| Link::Spread))))
    }

    fn write_inputs(&self, inputs: &mut Vec<f64>) {
        inputs.extend_from_slice(self.tape.row(self.step.unwrap_or(self.next)));
        inputs.extend_from_slice(self.values);
        inputs.extend_from_slice(&self.tape.parameters);
    }

    fn take_outputs(&mut self, outputs: &[f64], _: &mut Regimes) {
        if let Some(step) = self.step {
            return self.take_spread(step, outputs);
        }
        let entry = self.tape.entries[self.next];
        match entry.output {
            Some(Output::Sample(_)) => self.result.samples.extend(&outputs[1..]),
            Some(Output::EventTime(_)) => self.result.event_times.push(outputs[0]),
            None => {}
        }
        if entry.advances {
            self.values[..outputs.len()].copy_from_slice(outputs);
        }
        self.go_to(self.next + 1);
    }
}

/// A cotangent on its way back along a tape.
pub struct Cotangent<'a> {
    tape: &'a Tape,
    left: usize,
    /// Of the time and the state.
    values: &'a mut [f64],
    slopes: &'a Variation,
    /// For a recording, each of its regimes' present number and rows of dense output. Otherwise empty.
    regimes: &'a [(usize, usize)],
}

impl<'a> Cotangent<'a> {
    pub fn new(tape: &'a Tape, values: &'a mut [f64], slopes: &'a Variation, regimes: &'a [(usize, usize)]) -> Self {
        let mut cotangent = Cotangent { tape, left: tape.entries.len(), values, slopes, regimes };
        cotangent.skip_idle();
        cotangent
    }

    /// In a recording, the entries of the samples that lie within the current entry's step.
    fn spread(&self) -> std::ops::Range<usize> {
        let (current, entries) = (self.left - 1, &self.tape.entries);
        let has_samples = !self.regimes.is_empty()
            && entries[current].advances
            && entries[current].link == Link::Advance
            && self.tape.constants(current)[0] > 0.0;
        let is_sample = |entry: &&crate::tape::Entry| has_samples && matches!(entry.output, Some(Output::Sample(_)));
        current - entries[..current].iter().rev().take_while(is_sample).count()..current
    }

    fn write_spread(&self, inputs: &mut Vec<f64>) {
        let (first, states, [size, is_pinned]) =
            (inputs.len(), self.values.len() - 1, self.tape.constants(self.left - 1));
        let rows = self.regimes[self.tape.entries[self.left - 1].regime].1;
        inputs.resize(first + (1 + 2 * rows) * states, 0.0);
        for entry in self.spread() {
            let (fraction, slopes) = (self.tape.constants(entry)[0] / size, self.output_slopes(entry).1);
            let mut add = |row: usize, factor: f64| {
                inputs[first + row * states..].iter_mut().zip(slopes).for_each(|(sum, slope)| *sum += factor * slope);
            };
            add(0, 1.0);
            for (row, (factor, slope)) in factors(fraction).take(rows).enumerate() {
                add(1 + row, factor);
                add(1 + rows + row, slope * (is_pinned * fraction - 1.0) / size);
            }
        }
    }

    /// Where the slopes in an entry's output go among the values, and those slopes.
    fn output_slopes(&self, entry: usize) -> (usize, &[f64]) {
        let states = self.values.len() - 1;
        match self.tape.entries[entry].output {
            Some(Output::Sample(row)) => {
                (1, self.slopes.samples.get(row * states..(row + 1) * states).unwrap_or_default())
            }
            Some(Output::EventTime(event)) => (0, self.slopes.event_times.get(event..=event).unwrap_or_default()),
            None => (0, &[]),
        }
    }

    /// Passes over links that nothing flows back through.
    fn skip_idle(&mut self) {
        let is_zero = |values: &[f64]| values.iter().all(|&value| value == 0.0);
        while self.left > 0
            && is_zero(self.output_slopes(self.left - 1).1)
            && self.spread().is_empty()
            && (!self.tape.entries[self.left - 1].advances || is_zero(self.values))
        {
            self.left -= 1;
        }
    }
}

impl Client for Cotangent<'_> {
    fn need(&self) -> Option<Need> {
        let entry = self.tape.entries[..self.left].last()?;
        let link = if self.spread().is_empty() { entry.link } else { Link::Spread };
        Some((self.regimes.get(entry.regime).map_or(entry.regime, |now| now.0), Role::Reverse(link)))
    }

    fn write_inputs(&self, inputs: &mut Vec<f64>) {
        inputs.extend_from_slice(self.tape.row(self.left - 1));
        let (first, advances, (at, slopes)) =
            (inputs.len(), self.tape.entries[self.left - 1].advances, self.output_slopes(self.left - 1));
        inputs.extend(self.values.iter().map(|&value| if advances { value } else { 0.0 }));
        inputs[first + at..].iter_mut().zip(slopes).for_each(|(input, slope)| *input += slope);
        if !self.spread().is_empty() {
            self.write_spread(inputs);
        }
        inputs.extend_from_slice(&self.tape.parameters);
    }

    fn take_outputs(&mut self, outputs: &[f64], _: &mut Regimes) {
        let advances = self.tape.entries[self.left - 1].advances;
        self.left = self.spread().start;
        self.values
            .iter_mut()
            .zip(outputs)
            .for_each(|(value, &output)| *value = if advances { output } else { *value + output });
        self.skip_idle();
    }
}
