//! From logits to probabilities.

use crate::error::Problem;
use crate::kernels::Real;

// Both use libm's `exp`, which gives the same bits on every platform; the system's does not.

pub(super) fn softmax<T: Real>(logits: &[T], out: &mut [f64]) -> std::result::Result<(), Problem> {
    let widened = || logits.iter().map(|&logit| logit.into());
    let top = widened().fold(f64::NEG_INFINITY, f64::max);
    if top == f64::NEG_INFINITY {
        return Err(Problem::NoFiniteLogit);
    }
    for (p, logit) in out.iter_mut().zip(widened()) {
        *p = libm::exp(logit - top);
    }
    let total: f64 = out.iter().sum();
    out.iter_mut().for_each(|p| *p /= total);
    Ok(())
}

pub(super) fn sigmoid<T: Real>(logits: &[T], out: &mut [f64]) {
    for (p, &logit) in out.iter_mut().zip(logits) {
        *p = 1.0 / (1.0 + libm::exp(-logit.into()));
    }
}
