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

/// Whether series of rows of `width` numbers are as unlike from one row to the next as independent noise is.
pub fn is_white(series: &[Vec<f64>], width: usize) -> bool {
    let sum = |lag: usize| series.iter().map(|own| dot(own, own.get(lag..).unwrap_or_default())).sum::<f64>();
    let count = series.iter().flatten().filter(|&&value| value != 0.0).count() as f64;
    sum(width).abs() < (0.05 + 2.0 / count.sqrt()) * sum(0)
}
