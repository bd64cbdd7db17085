//! A guard along a step, as a polynomial in Bernstein form. Its coefficients bound it, so no root can hide.

use std::f64::consts::PI;

pub const MOST_TERMS: usize = 10;
/// Halving stops here, where an interval is at rounding.
const DEEPEST: usize = 50;

const BINOMIALS: [[f64; MOST_TERMS]; MOST_TERMS] = {
    let (mut table, mut at) = ([[1.0; MOST_TERMS]; MOST_TERMS], 0);
    while at < MOST_TERMS * MOST_TERMS {
        let (n, k) = (at / MOST_TERMS, at % MOST_TERMS);
        if 0 < k && k < n {
            table[n][k] = table[n - 1][k - 1] + table[n - 1][k];
        }
        at += 1;
    }
    table
};

/// Where in a step a guard is evaluated: the Chebyshev points, ends included.
pub fn nodes(terms: usize) -> impl Iterator<Item = f64> {
    (0..terms).map(move |node| 0.5 - 0.5 * (PI * node as f64 / (terms - 1) as f64).cos())
}

/// For each node, the Bernstein coefficients of the polynomial that is one there and zero at the others.
pub fn bernstein_from_nodes(terms: usize) -> Vec<f64> {
    let lagrange = |own: f64| {
        nodes(terms).filter(|&other| other != own).fold(vec![1.0], |product, other| {
            let (degree, [left, right]) = (product.len(), [0.0, 1.0].map(|end| (end - other) / (own - other)));
            let at = |index: usize| product.get(index).copied().unwrap_or(0.0);
            let raised = |k: usize| (degree - k) as f64 * left * at(k) + k as f64 * right * at(k.wrapping_sub(1));
            (0..=degree).map(|k| raised(k) / degree as f64).collect()
        })
    };
    nodes(terms).flat_map(lagrange).collect()
}

/// For each node, its weight in the two highest Chebyshev coefficients, which estimate the polynomial's error.
pub fn tail_from_nodes(terms: usize) -> Vec<f64> {
    let degree = terms - 1;
    let weight = |node: usize, order: usize| {
        let halved = |index: usize| if index.is_multiple_of(degree) { 0.5 } else { 1.0 };
        2.0 / degree as f64 * halved(node) * halved(order) * (PI * (node * order) as f64 / degree as f64).cos()
    };
    (0..terms).flat_map(|node| [weight(node, degree - 1), weight(node, degree)]).collect()
}

#[derive(Clone, Copy)]
pub struct Polynomial {
    coefficients: [f64; MOST_TERMS],
    terms: usize,
}

impl Polynomial {
    pub fn new(coefficients: &[f64], sign: f64) -> Self {
        let mut polynomial = Polynomial { coefficients: [0.0; MOST_TERMS], terms: coefficients.len() };
        polynomial.coefficients.iter_mut().zip(coefficients).for_each(|(own, given)| *own = sign * given);
        polynomial
    }

    fn all(&self) -> &[f64] {
        &self.coefficients[..self.terms]
    }

    /// Bounds on the values.
    pub fn hull(&self) -> (f64, f64) {
        let (low, high) = (|a: f64, b: f64| if b < a { b } else { a }, |a: f64, b: f64| if b > a { b } else { a });
        self.all().iter().fold((f64::INFINITY, f64::NEG_INFINITY), |(a, b), &c| (low(a, c), high(b, c)))
    }

    /// The value and the slope.
    pub fn at(&self, x: f64) -> (f64, f64) {
        let (degree, rest, c) = (self.terms - 1, 1.0 - x, &self.coefficients);
        // The last step of de Casteljau's scheme, with the two sums before it in Horner's form.
        let (mut left, mut right, mut power) = (c[0], c[1], 1.0);
        for k in 1..degree {
            power *= x;
            let weight = power * BINOMIALS[degree - 1][k];
            (left, right) = (left * rest + weight * c[k], right * rest + weight * c[k + 1]);
        }
        (left * rest + right * x, degree as f64 * (right - left))
    }

    fn halves(mut self) -> [Self; 2] {
        let mut left = self;
        for round in 1..self.terms {
            (0..self.terms - round)
                .for_each(|k| self.coefficients[k] = 0.5 * (self.coefficients[k] + self.coefficients[k + 1]));
            left.coefficients[round] = self.coefficients[0];
        }
        [left, self]
    }

    /// Where it first passes zero on its way below `−band`.
    pub fn first_fall(&self, band: f64) -> Option<f64> {
        self.fall(band, 0)
    }

    fn fall(&self, band: f64, depth: usize) -> Option<f64> {
        let (first, last) = (self.coefficients[0], self.coefficients[self.terms - 1]);
        if self.hull().0 >= -band {
            return None;
        }
        // Just after a bounce it starts at zero, and at once rises clear of it.
        let rises = first.abs() <= band && self.coefficients[1] > band;
        let changes =
            self.all()[usize::from(rises)..].windows(2).filter(|pair| (pair[0] > 0.0) != (pair[1] > 0.0)).count();
        if (first > 0.0 || rises) && last < -band && changes == 1 {
            return Some(self.only_root());
        }
        if first < -band || last < -band && self.hull().1 <= band || depth == DEEPEST {
            return Some(0.0);
        }
        let [left, right] = self.halves();
        left.fall(band, depth + 1).map(|x| 0.5 * x).or_else(|| right.fall(band, depth + 1).map(|x| 0.5 + 0.5 * x))
    }

    /// Newton's method within a bracket, from where the coefficients change sign.
    fn only_root(&self) -> f64 {
        let (c, degree) = (self.all(), (self.terms - 1) as f64);
        let k = 1 + c[1..].iter().position(|&c| c <= 0.0).expect("the last coefficient is negative");
        let (mut low, mut high, mut x) = (0.0, 1.0, (k as f64 + c[k] / (c[k - 1] - c[k])) / degree);
        for _ in 0..200 {
            let (value, slope) = self.at(x);
            let next = x - value / slope;
            if value == 0.0 || (next - x).abs() <= 1e-10 * x {
                return if value == 0.0 { x } else { next.clamp(0.0, 1.0) };
            }
            (low, high) = if value > 0.0 { (x, high) } else { (low, x) };
            x = if low < next && next < high { next } else { 0.5 * (low + high) };
        }
        x
    }

    /// Where it comes down to `depth`, if it starts above that.
    pub fn approach(&self, depth: f64) -> Option<f64> {
        let sunk = Polynomial { coefficients: self.coefficients.map(|c| c - depth), ..*self };
        sunk.first_fall(0.0).filter(|_| sunk.coefficients[0] > 0.0)
    }
}
