//! The numbers of formulas that are fitted through the solver. Each is multiplied by a parameter that starts at one, so
//! that the solver meets no scale.

use faer::{Col, Mat, Side};

use super::{Basis, Regression, Term, number};
use crate::Design;
use crate::estimate::DECISIVE;
use crate::estimate::normal::{Normal, information};

/// A number may be rounded by this many of its standard errors.
const ROUNDING: f64 = 3.0;

pub type Coefficients<'a> = Vec<(&'a mut f64, &'a mut Term)>;

/// The distinct numbers among some coefficients and their terms' constants. A term that stands in several rates has its
/// constants once, and its coefficient too where those are equal in size.
pub struct Numbers {
    /// The coefficients come first.
    pub values: Vec<f64>,
    pub coefficients: usize,
    /// For each term, the places of its coefficient and of its constants.
    places: Vec<Vec<usize>>,
}

impl Numbers {
    pub fn of(own: &Coefficients<'_>) -> Self {
        let (mut values, mut places) = (Vec::new(), Vec::<Vec<usize>>::new());
        for (index, (coefficient, term)) in own.iter().enumerate() {
            let twin = own[..index].iter().position(|other| other.0.abs() == coefficient.abs() && other.1.is_kin(term));
            places.push(vec![twin.map_or(values.len(), |twin| places[twin][0])]);
            values.extend(twin.is_none().then_some(**coefficient));
        }
        let coefficients = values.len();
        for (places, (_, term)) in places.iter_mut().zip(own) {
            for value in &term.constants {
                let twin = values[coefficients..].iter().position(|other| other == value);
                places.push(twin.map_or(values.len(), |twin| coefficients + twin));
                values.extend(twin.is_none().then_some(*value));
            }
        }
        Numbers { values, coefficients, places }
    }

    pub fn parametrise(&self, own: Coefficients<'_>) {
        for ((_, term), places) in own.into_iter().zip(&self.places) {
            let constant = |k: usize| format!("({} * {})", number(term.constants[k]), Design::parameter(places[1 + k]));
            *term = Term::new(Design::parameter(places[0])).times(&term.filled(&constant));
        }
    }

    /// Gives the formulas other values, and their estimates with standard errors.
    pub fn set(&self, own: Coefficients<'_>, values: &[f64], estimates: &[[f64; 2]]) {
        for ((coefficient, term), places) in own.into_iter().zip(&self.places) {
            let sign = coefficient.signum() * self.values[places[0]].signum();
            *coefficient = sign * values[places[0]];
            term.constants = places[1..].iter().map(|&place| values[place]).collect();
            term.estimates = places.iter().map(|&place| estimates[place]).collect();
            term.estimates[0][0] *= sign;
        }
    }

    /// How the cost grows about some fitted factors, as a regression.
    fn about(&self, factors: &[f64], normals: &[Normal]) -> Option<Regression> {
        let (count, information) = (self.values.len(), information(normals, self.values.len()));
        // A number that the rows say nothing of stays as it is.
        let size = |k: usize| if information[(k, k)] > 0.0 { information[(k, k)].sqrt() } else { 1e30 };
        let scaled =
            Mat::from_fn(count, count, |i, j| if i == j { 1.0 } else { information[(i, j)] / size(i) / size(j) });
        let eigen = scaled.self_adjoint_eigen(Side::Lower).ok()?;
        let root = Mat::from_fn(count, count, |i, j| {
            eigen.S()[i].max(1e-13).sqrt() * eigen.U()[(j, i)] * size(j) / self.values[j]
        });
        let mut fit = Basis::of(root.as_ref(), 0..count).regress(Col::zeros(count).as_ref());
        fit.coefficients = fit.terms.iter().map(|&k| self.values[k] * factors[k]).collect();
        Some(fit)
    }

    /// The values, rounded as far as their errors allow, and the estimates with those errors. `chance` is what the cost gains by chance
    /// from one more number, and a coefficient that does not gain decisively more is dropped.
    pub fn settled(&self, factors: &[f64], normals: &[Normal], chance: f64) -> (Vec<f64>, Vec<[f64; 2]>) {
        let mut values: Vec<f64> = self.values.iter().zip(factors).map(|(value, factor)| value * factor).collect();
        let mut estimates: Vec<[f64; 2]> = values.iter().map(|&value| [value, f64::NAN]).collect();
        let Some(mut fit) = (!values.is_empty()).then(|| self.about(factors, normals)).flatten() else {
            return (values, estimates);
        };
        loop {
            let gain = |k: usize| (k, (fit.coefficients[k] / fit.error(k)).powi(2));
            let gains = (0..fit.terms.len()).rev().filter(|&k| fit.terms[k] < self.coefficients).map(gain);
            let Some((k, _)) = gains.min_by(|a, b| a.1.total_cmp(&b.1)).filter(|own| own.1 < DECISIVE * chance) else {
                break;
            };
            values[fit.terms[k]] = 0.0;
            fit.fix(k, 0.0);
        }
        fit.terms
            .iter()
            .enumerate()
            .for_each(|(k, &place)| estimates[place] = [fit.coefficients[k], fit.error(k) * chance.sqrt()]);
        fit.rounded_but_kept(ROUNDING.powi(2) * chance).into_iter().for_each(|(place, value)| values[place] = value);
        (values, estimates)
    }
}
