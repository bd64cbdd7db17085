//! What is said of a list of numbers.

/// The value that this share of them are below. It is not a number if there are none.
pub fn quantile(mut values: Vec<f64>, share: f64) -> f64 {
    let Some(last) = values.len().checked_sub(1) else { return f64::NAN };
    let rank = ((share * values.len() as f64) as usize).min(last);
    *values.select_nth_unstable_by(rank, f64::total_cmp).1
}

pub fn median(values: Vec<f64>) -> f64 {
    quantile(values, 0.5)
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// The mean of some numbers, and its standard error.
pub fn mean_and_error(values: &[f64]) -> (f64, f64) {
    let (count, mean) = (values.len() as f64, values.iter().sum::<f64>() / values.len() as f64);
    (mean, (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / count / (count - 1.0).max(1.0)).sqrt())
}

/// How many values of some series are worth one that is independent: their integrated autocorrelation time, summed for
/// as long as it stands out from chance (Geyer, 1992).
pub fn redundancy(series: &[Vec<f64>]) -> f64 {
    let sum = |lag: usize| series.iter().map(|own| dot(own, own.get(lag..).unwrap_or_default())).sum::<f64>();
    let (whole, chance) = (sum(0), 2.0 / (series.iter().map(Vec::len).sum::<usize>() as f64).sqrt());
    1.0 + 2.0 * (1..).map(|lag| sum(lag) / whole).take_while(|&share| share > chance).sum::<f64>()
}
