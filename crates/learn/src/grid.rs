//! States that are fields on a ring of points.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grid {
    pub points: usize,
    pub fields: usize,
    /// Whether the states go point by point, and not field by field.
    pub is_interleaved: bool,
}

impl Grid {
    pub fn state(&self, field: usize, point: usize) -> usize {
        let point = point % self.points;
        if self.is_interleaved { point * self.fields + field } else { field * self.points + point }
    }

    /// A state's field and point.
    pub fn place(&self, state: usize) -> (usize, usize) {
        if self.is_interleaved {
            (state % self.fields, state / self.fields)
        } else {
            (state / self.points, state % self.points)
        }
    }

    pub fn shifted(&self, state: usize, by: usize) -> usize {
        let (field, point) = self.place(state);
        self.state(field, point + by)
    }

    /// Gives each point of a field that field's mean of `values`.
    pub fn pool(&self, values: &mut [f64]) {
        for field in 0..self.fields {
            let states = || (0..self.points).map(|point| self.state(field, point));
            let mean = states().map(|state| values[state]).sum::<f64>() / self.points as f64;
            states().for_each(|state| values[state] = mean);
        }
    }
}
