//! Confidence intervals, given only where the data can support them.

/// The least effective sample size that an interval is given for.
pub(super) const LEAST_SAMPLE: f64 = 100.0;

/// An estimate of a return.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Estimate {
    /// The estimate.
    pub value: f64,
    /// A 95% interval, or why there is none.
    pub interval: Result<(f64, f64), NoInterval>,
}

/// Why a normal approximation would not be honest.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum NoInterval {
    /// Too few episodes carry the weight.
    #[error("the effective sample size is {0:.1}, and an interval needs 100")]
    FewEffective(f64),
    /// The learned model expects weights far larger than those seen.
    #[error(
        "the weights that the log's model expects leave an effective sample size of {0:.1}, and an interval needs 100"
    )]
    HeavyTail(f64),
    /// The weights do not average 1, so the behaviour is wrong or the large weights are missing.
    #[error("the mean weight is {0:.3}, too far from 1; check the behaviour policy")]
    MeanWeight(f64),
    /// A few episodes decide the estimate, or all agree and so show nothing of the spread.
    #[error("the episodes' contributions are too lopsided for their number")]
    Skewed,
    /// The policy depends on pairs that were seen too rarely.
    #[error("the policy takes a thin pair with probability {0:.3}, and an interval allows 0.02")]
    Thin(f64),
    /// The log does not say which steps belong together.
    #[error("the log has no episodes")]
    NoEpisodes,
}

/// The mean of a sample and its standard error.
pub(super) fn mean_and_error(sample: &[f64]) -> (f64, f64) {
    let count = sample.len() as f64;
    let mean = sample.iter().sum::<f64>() / count;
    (mean, (sample.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / (count * (count - 1.0))).sqrt())
}

impl Estimate {
    /// An estimate that varies as the mean of each episode's `influence` does. `support` says how many times more it
    /// may vary than this sample shows, or why there can be no interval.
    pub(super) fn new(value: f64, influence: &[f64], support: Result<f64, NoInterval>) -> Self {
        const Z: f64 = 1.96;
        let (count, (mean, error)) = (influence.len() as f64, mean_and_error(influence));
        let moment = |power| {
            influence.iter().map(|x| ((x - mean) / (error * count.sqrt())).powi(power)).sum::<f64>() / count
        };
        let (skewness, kurtosis) = (moment(3), moment(4));
        // Cochran's rule, with the constant of Sugden, Smith and Jones (2000).
        let normal = count >= 28.0 + 25.0 * skewness * skewness && error > 1e-14 * value.abs();
        // The first terms by which skew, and a variance that rests on few episodes, move the quantile.
        let quantile = Z
            + (2.0 * Z * Z + 1.0) * skewness.abs() / (6.0 * count.sqrt())
            + (Z.powi(3) + Z) * (kurtosis - 1.0) / (8.0 * count);
        let interval = match support {
            Ok(_) if count < LEAST_SAMPLE => Err(NoInterval::FewEffective(count)),
            Ok(_) if !normal => Err(NoInterval::Skewed),
            _ => {
                support.map(|inflation| inflation * quantile * error).map(|half| (value - half, value + half))
            }
        };
        Self { value, interval }
    }

    pub(super) fn mean_of(sample: &[f64], support: Result<f64, NoInterval>) -> Self {
        Self::new(mean_and_error(sample).0, sample, support)
    }
}
