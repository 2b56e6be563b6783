//! Conformities as integer keys, and ranges of them.

use serde::{Deserialize, Serialize};

use crate::kernels::Real;

const SIGN: u64 = 1 << 63;

/// Keys rise as conformities fall, so they order like scores. Both zeros share a key, and leave no
/// gap.
#[inline]
pub(super) const fn key(conformity: f64) -> u64 {
    let magnitude = conformity.to_bits() & !SIGN;
    if conformity.is_sign_negative() {
        SIGN + magnitude
    } else {
        SIGN - magnitude
    }
}

pub(super) fn conformity(key: u64) -> f64 {
    match key.checked_sub(SIGN + 1) {
        Some(beyond_zero) => -f64::from_bits(beyond_zero + 1),
        None => f64::from_bits(SIGN - key),
    }
}

/// The keys from `first` to `last`, both included.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Window {
    pub first: u64,
    pub last: u64,
}

impl Window {
    pub const WHOLE: Self = Self {
        first: key(f64::INFINITY),
        last: key(f64::NEG_INFINITY),
    };

    pub fn is_sound(self) -> bool {
        Self::WHOLE.first <= self.first && self.first <= self.last && self.last <= Self::WHOLE.last
    }

    #[inline]
    pub fn contains(self, key: u64) -> bool {
        (self.first..=self.last).contains(&key)
    }

    /// The first key, those between, and the last.
    pub fn ends_apart(self) -> Vec<Self> {
        let Self { first, last } = self;
        let parts = [(first, first), (first + 1, last - 1), (last, last)];
        let windows = parts.into_iter().map(|(first, last)| Self { first, last });
        windows.filter(|window| window.is_sound()).collect()
    }

    /// The smallest and largest conformity of type `T` inside.
    pub fn conformities<T: Real>(self) -> (T, T) {
        (
            T::at_least(conformity(self.last)),
            T::at_most(conformity(self.first)),
        )
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn number() -> impl Strategy<Value = f64> {
        use proptest::num::f64::*;
        POSITIVE | NEGATIVE | NORMAL | SUBNORMAL | ZERO | INFINITE
    }

    proptest! {
        #![proptest_config(crate::kernels::seeded())]

        #[test]
        fn keys_reverse_the_order_of_conformities(a in number(), b in number()) {
            prop_assert_eq!(Some(key(a).cmp(&key(b))), b.partial_cmp(&a));
            prop_assert_eq!(conformity(key(a)), a);
        }

        #[test]
        fn float32_bounds_admit_the_same_values(a in number(), b in number(), c in number()) {
            let window = Window { first: key(a.max(b)), last: key(a.min(b)) };
            let (low, high) = window.conformities::<f32>();
            for value in [a as f32, b as f32, c as f32] {
                prop_assert_eq!((low..=high).contains(&value), window.contains(key(value.into())));
            }
        }
    }
}
