//! Scores: how well a label fits a row.
//!
//! Within a row, no score may prefer a label to one that ranks before it. The `max` rule and
//! prediction rely on that to score a few labels in place of all.

use crate::error::{Problem, Result};
use crate::kernels::{Formula, InRow, Kernels, Real, Standing};

/// A nonconformity score. Labels rank by falling probability, and ties by rising index.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Score {
    /// `1 - p`; the conformity is `p`.
    Lac,
    /// As `Lac`, on probabilities that need not sum to 1.
    Membership,
    /// The user's own scores; the conformity is their negative, as it is for all below but `Aps`.
    Precomputed,
    /// One minus the tail mass; the conformity is the tail mass.
    Aps,
    /// The mass ranked before the label, and a penalty for each rank past `free_ranks`.
    Raps {
        /// The penalty per rank.
        penalty: f64,
        /// The ranks that go unpenalised.
        free_ranks: usize,
    },
    /// The top probability, and a penalty per rank.
    Saps {
        /// The penalty per rank.
        penalty: f64,
    },
    /// The largest other probability minus the label's.
    Margin,
}

impl Score {
    /// The score of this name, with those of the options that it takes.
    pub fn named(name: &str, penalty: f64, free_ranks: usize) -> Result<Self> {
        Ok(match name {
            "lac" => Self::Lac,
            "membership" => Self::Membership,
            "precomputed" => Self::Precomputed,
            "aps" => Self::Aps,
            "raps" => Self::Raps {
                penalty,
                free_ranks,
            },
            "saps" => Self::Saps { penalty },
            "margin" => Self::Margin,
            _ => return Err(Problem::Invalid("the core has no score of this name").into()),
        })
    }

    /// Whether a label's conformity depends on its own cell alone.
    pub(crate) fn is_cellwise(self) -> bool {
        matches!(self, Self::Lac | Self::Membership | Self::Precomputed)
    }

    pub(crate) fn rows_sum_to_one(self) -> bool {
        !matches!(self, Self::Membership | Self::Precomputed)
    }

    /// The conformity of every cell of some rows; `draw` gives the uniform draw of each.
    pub(crate) fn fit_all<T: Real>(
        self,
        values: &[T],
        width: usize,
        draw: impl Fn(usize) -> f64,
        kernels: Kernels,
        conformities: &mut [f64],
    ) {
        if self.is_cellwise() {
            let sign = if self == Self::Precomputed { -1.0 } else { 1.0 };
            for (conformity, &value) in conformities.iter_mut().zip(values) {
                *conformity = sign * value.into();
            }
            return;
        }
        for (index, (row, conformities)) in values
            .chunks(width)
            .zip(conformities.chunks_mut(width))
            .enumerate()
        {
            let u = draw(index);
            for (label, conformity) in conformities.iter_mut().enumerate() {
                *conformity = self.fit_in(row, label, u, kernels);
            }
        }
    }

    /// The conformity of `label` in `row`, whose uniform draw is `u`.
    #[inline]
    pub(crate) fn fit_in<T: Real>(self, row: &[T], label: usize, u: f64, kernels: Kernels) -> f64 {
        self.conformity(
            &InRow {
                row,
                label,
                kernels,
            },
            u,
        )
    }
}

impl Formula for Score {
    #[inline(always)]
    fn conformity<S: Standing>(self, label: &S, u: S::Number) -> S::Number {
        let p = label.probability();
        match self {
            Self::Lac | Self::Membership => p,
            Self::Precomputed => -p,
            Self::Aps => label.mass_after((-u + 1.0) * p),
            Self::Raps {
                penalty,
                free_ranks,
            } => {
                let (mass, excess) = (label.mass_before(u * p), label.rank() - free_ranks as f64);
                -S::if_above(excess, 0.0, mass + excess * penalty, mass)
            }
            Self::Saps { penalty } => {
                let rank = label.rank();
                -S::if_above(rank, 1.0, label.rival() + (rank - 2.0 + u) * penalty, u * p)
            }
            Self::Margin => p - label.rival(),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::kernels::{Ahead, FEW_CLASSES, STRIP_ROWS, Strip, classes_of, seeded};

    const RANKING: [Score; 4] = [
        Score::Aps,
        Score::Raps {
            penalty: 0.01,
            free_ranks: 2,
        },
        Score::Saps { penalty: 0.2 },
        Score::Margin,
    ];

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn strips_give_the_bits_of_single_rows_on_every_instruction_set(
            row in prop::collection::vec(prop_oneof![Just(0.0), Just(0.1), 0.0..1.0], 1..=FEW_CLASSES),
            u in prop_oneof![Just(0.0), Just(1.0), 0.0..1.0],
            members in any::<u32>(),
        ) {
            let members = (members | 1) & u32::MAX >> (32 - row.len());
            let (mut strip, mut conformities, mut found) = (Strip::default(), Strip::default(), [0.0; STRIP_ROWS]);
            for (kernels, score) in Kernels::all().into_iter().flat_map(|k| RANKING.map(|s| (k, s))) {
                let expected = |label| score.fit_in(&row, label, u, Kernels::portable());
                kernels.transpose(&row, 1, row.len(), Ahead::default(), &mut strip);
                kernels.strip_conformities(score, &strip, &[u; STRIP_ROWS], &mut conformities);
                for label in 0..row.len() {
                    prop_assert_eq!(conformities.at(0, label), expected(label));
                    prop_assert_eq!(score.fit_in(&row, label, u, kernels), expected(label));
                }
                for (lowest, pick) in [(true, f64::min as fn(f64, f64) -> f64), (false, f64::max)] {
                    kernels.strip_extreme_conformities(score, &strip, &[members], lowest, &[u; STRIP_ROWS], &mut found);
                    prop_assert_eq!(Some(found[0]), classes_of(members).map(expected).reduce(pick));
                }
            }
        }
    }
}
