//! The state between a step's ends.

/// One lane's dense output: rows of coefficients `r`, in equal pieces, for each of which the change of the state at
/// the fraction θ is θ (r₀ + (1 − θ) (r₁ + θ (r₂ + (1 − θ) (r₃ + …)))).
pub struct Dense {
    coefficients: Vec<f64>,
    states: usize,
    pieces: usize,
}

impl Dense {
    pub fn new(rows: usize, states: usize, pieces: usize) -> Self {
        Dense { coefficients: vec![0.0; rows * states], states, pieces }
    }

    pub fn rows_mut(&mut self) -> impl Iterator<Item = &mut [f64]> {
        self.coefficients.chunks_exact_mut(self.states)
    }

    /// The change of the state over `fraction` of the step.
    pub fn increment(&self, fraction: f64, increment: &mut [f64]) {
        let position = fraction * self.pieces as f64;
        let piece = (position as usize).min(self.pieces - 1);
        let (theta, piece_size) = (position - piece as f64, self.coefficients.len() / self.pieces);
        increment.fill(0.0);
        let rows = self.coefficients[piece * piece_size..][..piece_size].chunks_exact(self.states);
        for (index, row) in rows.enumerate().rev() {
            let factor = if index % 2 == 0 { theta } else { 1.0 - theta };
            increment.iter_mut().zip(row).for_each(|(sum, r)| *sum = factor * (*sum + r));
        }
        for earlier in self.coefficients.chunks(piece_size).take(piece) {
            increment.iter_mut().zip(earlier).for_each(|(sum, r)| *sum += r);
        }
    }
}
