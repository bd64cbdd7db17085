//! Interpolation and integration by the polynomial through some nodes.

use std::ops::Range;

/// Gauss's points and weights on the unit interval.
const GAUSS: [(f64, f64); 4] = [
    (0.069_431_844_202_973_71, 0.173_927_422_568_726_93),
    (0.330_009_478_207_571_87, 0.326_072_577_431_273_07),
    (0.669_990_521_792_428_1, 0.326_072_577_431_273_07),
    (0.930_568_155_797_026_3, 0.173_927_422_568_726_93),
];

/// The `count` nodes `within` some that are nearest to the interval that begins at a node.
pub fn around(interval: usize, count: usize, within: Range<usize>) -> Range<usize> {
    let count = count.min(within.len());
    let first = (interval + 1).saturating_sub(count / 2).clamp(within.start, within.end - count);
    first..first + count
}

/// Lagrange's weight of one of some `nodes`, at a share of the way through an interval.
pub fn lagrange(times: &[f64], nodes: Range<usize>, node: usize, interval: usize, share: f64) -> f64 {
    let on = share * (times[interval + 1] - times[interval]);
    nodes.filter(|&k| k != node).map(|k| (times[interval] - times[k] + on) / (times[node] - times[k])).product()
}

/// Its integral over the interval.
pub fn weight(times: &[f64], nodes: Range<usize>, node: usize, interval: usize) -> f64 {
    let at = |&(share, weight): &(f64, f64)| weight * lagrange(times, nodes.clone(), node, interval, share);
    (times[interval + 1] - times[interval]) * GAUSS.iter().map(at).sum::<f64>()
}
