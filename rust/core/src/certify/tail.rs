//! The chances of a sample's errors, and how few show that a population has few.

/// A tail this close to `delta`, as a share of it, counts as too large. Rounding is far smaller.
const MARGIN: f64 = 1e-9;

/// Weights below this share of `delta` are left out of the sums.
const NEGLIGIBLE: f64 = 1e-30;

/// What a sample is drawn from.
#[derive(Debug, Clone, Copy)]
pub(super) enum Population {
    /// Rows are independent, and each is wrong with this probability.
    Endless(f64),
    /// Rows are drawn from a table without replacement.
    Table {
        /// The table's rows.
        n_rows: u64,
        /// How many of them are wrong.
        n_wrong: u64,
    },
}

impl Population {
    /// The least, the most likely and the largest number of errors among `n` rows.
    fn errors_among(self, n: u64) -> [u64; 3] {
        let (least, rate, most) = match self {
            Self::Endless(rate) => (0, rate, n),
            Self::Table { n_rows, n_wrong } => (
                (n + n_wrong).saturating_sub(n_rows),
                (n_wrong + 1) as f64 / (n_rows + 2) as f64,
                n.min(n_wrong),
            ),
        };
        let mode = ((n + 1) as f64 * rate) as u64;
        [least, mode.min(most).max(least), most]
    }

    /// `P(k + 1 errors) / P(k errors)` among `n` rows.
    fn ratio(self, n: u64, k: u64) -> f64 {
        let odds = match self {
            Self::Endless(rate) => rate / (1.0 - rate),
            Self::Table { n_rows, n_wrong } => {
                (n_wrong - k) as f64 / (n_rows + k + 1 - n_wrong - n) as f64
            }
        };
        odds * (n - k) as f64 / (k + 1) as f64
    }

    /// Each number of errors among `n` rows, rising, with its chance.
    ///
    /// It leaves out the chances that are negligible beside `delta`. A table must have at least
    /// `n` rows, and at least `n_wrong`.
    pub fn chances(self, n: u64, delta: f64) -> impl Iterator<Item = (u64, f64)> {
        let [least, mode, most] = self.errors_among(n);
        // Probabilities as multiples of the mode's, from which they fall on both sides.
        let step = |weight: &mut f64, factor: f64| {
            *weight *= factor;
            (*weight > delta * NEGLIGIBLE).then_some(*weight)
        };
        let ratio = |k| self.ratio(n, k);
        let falling = (least..mode).rev().map(|k| 1.0 / ratio(k));
        let mut weights: Vec<f64> = falling.scan(1.0, step).collect();
        let first = mode - weights.len() as u64;
        weights.reverse();
        weights.push(1.0);
        weights.extend((mode..most).map(ratio).scan(1.0, step));
        let total: f64 = weights.iter().sum();
        (first..).zip(weights.into_iter().map(move |weight| weight / total))
    }
}

/// The part of `delta` that a computed chance may reach.
pub(super) fn usable(delta: f64) -> f64 {
    delta * (1.0 - MARGIN)
}

/// The largest `k` for which `P(Binomial(n_sampled, rate) <= k) <= delta`, or -1.
pub fn allowed_errors(n_sampled: u64, rate: f64, delta: f64) -> i64 {
    let mut tail = 0.0;
    let mut chances = Population::Endless(rate).chances(n_sampled, delta);
    let too_likely = chances.find(|(_, chance)| {
        tail += chance;
        tail > usable(delta)
    });
    too_likely.map_or(n_sampled, |(n_errors, _)| n_errors) as i64 - 1
}
