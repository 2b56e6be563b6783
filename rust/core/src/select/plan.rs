//! What one pass looks for, and how much memory it may use.

use serde::{Deserialize, Serialize};

use super::window::Window;
use crate::error::{Problem, Result, ensure};

/// What a pass may hold on to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Memory {
    /// Every value, so that one pass is enough.
    Everything,
    /// Some tens of megabytes, for an array at hand.
    Array,
    /// As `Array`, with a checksum that notices a source changing between passes.
    Stream,
    /// As `Stream`, with summaries small enough to send between machines.
    Cluster,
}

/// The room that one window gets.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Room {
    /// Past this many values, a histogram replaces them.
    pub values: usize,
    /// The histogram has up to `2^bits` bins.
    pub bits: u32,
}

impl Room {
    pub const MAX_BITS: u32 = 16;

    fn share(memory: Memory, n_windows: usize) -> Self {
        let n_windows = n_windows.max(1);
        let bits = (19u32.saturating_sub(n_windows.ilog2())).clamp(8, Self::MAX_BITS);
        let values = match memory {
            Memory::Everything => usize::MAX,
            Memory::Array => ((1 << 23) / n_windows.max(4)).max(4 << bits),
            Memory::Stream => ((1 << 21) / n_windows).max(4 << bits),
            Memory::Cluster => 1024,
        };
        Self { values, bits }
    }

    pub fn is_sound(self) -> bool {
        (1..=Self::MAX_BITS).contains(&self.bits)
    }
}

/// The windows of one pass.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub(super) memory: Memory,
    pub(super) room: Room,
    /// By stratum. A stratum past the end is new, and gets the whole range.
    pub(super) windows: Vec<Vec<Window>>,
}

impl Plan {
    /// A first pass, which knows nothing but roughly how many strata share the memory.
    pub fn first(memory: Memory, expected_strata: usize) -> Self {
        Self {
            memory,
            room: Room::share(memory, expected_strata),
            windows: Vec::new(),
        }
    }

    /// A pass that only weighs the conformities above `-inf`, for
    /// [`super::Summary::finite_weights`].
    pub fn counting_infinite(n_strata: usize) -> Self {
        let Window { last, .. } = Window::WHOLE;
        let windows = vec![vec![Window { first: last, last }]; n_strata];
        Self::with_windows(Memory::Cluster, windows)
    }

    /// The same plan with `values` per window and `2^bits` bins, so that small tests need many
    /// passes.
    #[doc(hidden)]
    pub fn cramped(mut self, values: usize, bits: u32) -> Self {
        let bits = bits.clamp(1, Room::MAX_BITS);
        self.room = Room { values, bits };
        self
    }

    pub(super) fn with_windows(memory: Memory, windows: Vec<Vec<Window>>) -> Self {
        let n_windows = windows.iter().map(Vec::len).sum();
        Self {
            windows,
            ..Self::first(memory, n_windows)
        }
    }

    /// Whether the pass needs only counts, and the values in a few windows.
    pub(crate) fn is_narrow(&self) -> bool {
        self.only_counts_outside() && self.windows.iter().all(|windows| windows.len() <= 4)
    }

    /// Whether the pass has windows, and no use for the very values that lie outside them.
    pub(crate) fn only_counts_outside(&self) -> bool {
        self.memory == Memory::Array && self.windows.iter().any(|windows| !windows.is_empty())
    }

    /// The smallest and largest conformity in each of a stratum's windows.
    pub(crate) fn ranges(&self, stratum: usize) -> impl Iterator<Item = (f64, f64)> {
        self.windows_of(stratum)
            .iter()
            .map(|window| window.conformities())
    }

    pub(super) fn windows_of(&self, stratum: usize) -> &[Window] {
        self.windows.get(stratum).map_or(&[Window::WHOLE], |w| w)
    }

    /// Encodes the plan for a process that runs the same version.
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(self).unwrap_or_default()
    }

    /// Decodes [`Plan::to_bytes`].
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        const DAMAGED: &str = "the plan is damaged, or from another version of partialcp";
        let plan: Self = postcard::from_bytes(bytes).map_err(|_| Problem::Invalid(DAMAGED))?;
        let sound = plan.windows.iter().flatten().all(|w| w.is_sound());
        ensure(sound && plan.room.is_sound(), DAMAGED)?;
        Ok(plan)
    }
}
