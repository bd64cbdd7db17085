//! A compass search, for the few numbers of a noise.

/// A deviance is not worth lowering by less than this.
pub const NEGLIGIBLE: f64 = 0.01;

/// The least of a deviance of `count` cells, and where it is. The variables are logarithms or the like.
pub fn minimum<const N: usize>(mut at: [f64; N], count: f64, deviance: impl Fn([f64; N]) -> f64) -> ([f64; N], f64) {
    let (mut least, mut step) = (deviance(at), 1.0);
    // That is about the standard error of such a logarithm.
    while step > count.sqrt().recip().min(0.1) {
        let before = least;
        for (k, sign) in (0..N).flat_map(|k| [(k, 1.0), (k, -1.0)]) {
            let mut trial = at;
            trial[k] += sign * step;
            let value = deviance(trial);
            (at, least) = if value < least { (trial, value) } else { (at, least) };
        }
        step *= if before - least > 10.0 * NEGLIGIBLE { 1.0 } else { 0.5 };
    }
    (at, least)
}
