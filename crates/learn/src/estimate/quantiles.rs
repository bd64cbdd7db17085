//! Quantiles of Student's distribution.

use std::f64::consts::FRAC_PI_2;

/// Within how many scales of its centre a `share` of Student's distribution lies. Infinite freedom is the normal one.
pub fn student_quantile(share: f64, freedom: f64) -> f64 {
    const PANELS: usize = 2048;
    /// The density is below 1e-16 of its peak beyond this many deviations, whenever the range below is cut.
    const FAR: f64 = 12.0;
    // With t = √ν tan θ the density is cos^(ν − 1) θ, which is smooth on a finite range.
    let freedom = freedom.clamp(1.0, 1e9);
    let width = FRAC_PI_2.min(FAR / freedom.sqrt()) / PANELS as f64;
    let masses: Vec<f64> = (0..PANELS).map(|panel| ((panel as f64 + 0.5) * width).cos().powf(freedom - 1.0)).collect();
    let mut left = share * masses.iter().sum::<f64>();
    let panel = masses.iter().position(|mass| {
        left -= mass;
        left <= 0.0
    });
    let panel = panel.unwrap_or(PANELS - 1);
    freedom.sqrt() * (width * (panel as f64 + 1.0 + (left / masses[panel]).min(0.0))).tan()
}

#[test]
fn quantiles_are_those_of_the_tables() {
    for (share, freedom, quantile) in
        [(0.95, 1.0, 12.7062), (0.95, 4.0, 2.7764), (0.9, 30.0, 1.6973), (0.95, f64::INFINITY, 1.96)]
    {
        assert!((student_quantile(share, freedom) / quantile - 1.0).abs() < 1e-4, "{share} {freedom}");
    }
}
