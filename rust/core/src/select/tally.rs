//! What a pass learns about one window.

use serde::{Deserialize, Serialize};

use super::plan::Room;
use super::window::{Window, key};

/// The weight before a window, and its contents: listed while they fit, and binned after that.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub window: Window,
    pub before: u128,
    room: Room,
    keys: Vec<u64>,
    /// Empty while every listed key weighs 1.
    weights: Vec<u64>,
    #[serde(with = "occupied")]
    bins: Vec<Bin>,
}

/// A bin knows its extreme keys, so a run of ties ends the search at once.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Bin {
    weight: u128,
    first: u64,
    last: u64,
}

impl Bin {
    const EMPTY: Self = Self {
        weight: 0,
        first: u64::MAX,
        last: 0,
    };

    /// Adds a key that weighs 1. In a long stream, it seldom moves the extremes.
    #[inline]
    fn count(&mut self, key: u64) {
        self.weight = self.weight.wrapping_add(1);
        if key < self.first || key > self.last {
            self.widen(key);
        }
    }

    #[cold]
    fn widen(&mut self, key: u64) {
        (self.first, self.last) = (self.first.min(key), self.last.max(key));
    }

    #[inline]
    fn absorb(&mut self, other: Self) {
        self.weight = self.weight.wrapping_add(other.weight);
        self.first = self.first.min(other.first);
        self.last = self.last.max(other.last);
    }
}

impl Tally {
    pub(super) fn new(window: Window, room: Room) -> Self {
        Self {
            window,
            before: 0,
            room,
            keys: Vec::new(),
            weights: Vec::new(),
            bins: Vec::new(),
        }
    }

    pub fn emptied(&self) -> Self {
        Self::new(self.window, self.room)
    }

    pub fn matches(&self, other: &Self) -> bool {
        (self.window, self.room) == (other.window, other.room)
    }

    /// Adds a key from anywhere.
    #[inline]
    pub fn add(&mut self, key: u64, weight: u64) {
        self.before += u128::from(if key < self.window.first { weight } else { 0 });
        if self.window.contains(key) {
            self.insert(key, weight);
        }
    }

    /// Adds the keys that `other` lists, from anywhere.
    pub fn add_listed(&mut self, other: &Self) {
        if !other.weights.is_empty() {
            return other
                .listed()
                .for_each(|(key, weight)| self.add(key, weight));
        }
        let (Window { first, last }, mut n_before) = (self.window, 0u64);
        for &key in &other.keys {
            n_before += u64::from(key < first);
            if key.wrapping_sub(first) <= last - first {
                self.insert(key, 1);
            }
        }
        self.before += u128::from(n_before);
    }

    pub fn is_listed(&self) -> bool {
        self.bins.is_empty()
    }

    /// Adds a key that lies in the window.
    #[inline]
    pub fn insert(&mut self, key: u64, weight: u64) {
        if self.bins.is_empty() && self.keys.len() < self.room.values {
            if weight != 1 || !self.weights.is_empty() {
                self.weights.resize(self.keys.len(), 1);
                self.weights.push(weight);
            }
            self.keys.push(key);
        } else {
            self.bin(key, weight.into());
        }
    }

    /// Adds keys that lie in the window, and weigh 1.
    #[inline(always)]
    pub fn insert_all(&mut self, keys: impl ExactSizeIterator<Item = u64>) {
        if self.is_one_key() {
            return self.add_ties(keys.len() as u64);
        }
        if self.bins.is_empty() && self.keys.len() + keys.len() <= self.room.values {
            self.keys.extend(keys);
            if !self.weights.is_empty() {
                self.weights.resize(self.keys.len(), 1);
            }
            return;
        }
        if self.bins.is_empty() {
            self.spill();
        }
        self.count_all(keys);
    }

    /// Adds keys that weigh 1 to the histogram.
    #[inline(always)]
    fn count_all(&mut self, keys: impl Iterator<Item = u64>) {
        let (first, shift, bins) = (self.window.first, self.shift(), &mut self.bins[..]);
        for key in keys {
            if let Some(bin) = bins.get_mut((key.wrapping_sub(first) >> shift) as usize) {
                bin.count(key);
            }
        }
    }

    /// Adds a conformity that lies in the window.
    #[inline]
    pub fn insert_conformity(&mut self, conformity: f64, weight: u64) {
        self.insert(key(conformity), weight);
    }

    pub fn is_one_key(&self) -> bool {
        self.window.first == self.window.last
    }

    /// Adds this many values at the window's first key.
    pub fn add_ties(&mut self, count: u64) {
        self.bin(self.window.first, count.into());
    }

    /// Adds a key that lies in the window, straight to the histogram.
    #[inline]
    fn bin(&mut self, key: u64, weight: u128) {
        if self.bins.is_empty() {
            self.spill();
        }
        let index = (key.wrapping_sub(self.window.first) >> self.shift()) as usize;
        // Out of range only if another thread overwrote a checked value; the search then fails.
        if let Some(bin) = self.bins.get_mut(index).filter(|_| weight > 0) {
            bin.absorb(Bin {
                weight,
                first: key,
                last: key,
            });
        }
    }

    #[inline]
    fn shift(&self) -> u32 {
        let span = self.window.last - self.window.first;
        (u64::BITS - span.leading_zeros()).saturating_sub(self.room.bits)
    }

    fn n_bins(&self) -> usize {
        ((self.window.last - self.window.first) >> self.shift()) as usize + 1
    }

    #[cold]
    fn spill(&mut self) {
        let listed = std::mem::replace(self, self.emptied());
        self.before = listed.before;
        self.bins = vec![Bin::EMPTY; self.n_bins()];
        if listed.weights.is_empty() {
            return self.count_all(listed.keys.iter().copied());
        }
        for (key, weight) in listed.listed() {
            self.bin(key, weight.into());
        }
    }

    pub fn listed(&self) -> impl Iterator<Item = (u64, u64)> {
        let weights = self.weights.iter().copied().chain(std::iter::repeat(1));
        self.keys.iter().copied().zip(weights)
    }

    pub fn merge(&mut self, other: &Self) {
        self.before = self.before.wrapping_add(other.before);
        if !other.bins.is_empty() && self.bins.is_empty() {
            self.spill();
        }
        for (bin, &other) in self.bins.iter_mut().zip(&other.bins) {
            bin.absorb(other);
        }
        if other.weights.is_empty() {
            return self.insert_all(other.keys.iter().copied());
        }
        for (key, weight) in other.listed() {
            self.insert(key, weight);
        }
    }

    /// The weight up to the window's end.
    pub fn through(&self) -> u128 {
        let listed = match self.weights.is_empty() {
            true => self.keys.len() as u128,
            false => self.weights.iter().map(|&weight| u128::from(weight)).sum(),
        };
        let binned = self.bins.iter().map(|bin| bin.weight);
        binned.fold(self.before.saturating_add(listed), u128::saturating_add)
    }

    /// The narrowest known window around the key where the weight reaches `target`, if it is here.
    pub fn locate(&mut self, target: u128) -> Option<Window> {
        let mut missing = target.checked_sub(self.before).filter(|&left| left > 0)?;
        for &Bin {
            weight,
            first,
            last,
        } in &self.bins
        {
            if missing <= weight {
                return Some(Window { first, last });
            }
            missing -= weight;
        }
        let key = if self.weights.is_empty() {
            let index = usize::try_from(missing - 1).ok();
            let index = index.filter(|&index| index < self.keys.len())?;
            *self.keys.select_nth_unstable(index).1
        } else {
            select_weighted(&mut self.listed().collect::<Vec<_>>(), missing)?
        };
        Some(Window {
            first: key,
            last: key,
        })
    }

    /// Whether a decoded tally is one that a pass could have made.
    pub fn is_sound(&self) -> bool {
        let inside = |bin: &Bin| {
            let ordered = bin.first <= bin.last;
            bin.weight == 0
                || ordered && [bin.first, bin.last].map(|k| self.window.contains(k)) == [true; 2]
        };
        self.window.is_sound()
            && self.room.is_sound()
            && (self.weights.is_empty() || self.weights.len() == self.keys.len())
            && self.keys.iter().all(|&key| self.window.contains(key))
            && (self.bins.is_empty() || self.keys.is_empty() && self.bins.len() == self.n_bins())
            && self.bins.iter().all(inside)
    }
}

fn select_weighted(mut entries: &mut [(u64, u64)], mut target: u128) -> Option<u64> {
    while !entries.is_empty() {
        let (lower, &mut (key, weight), upper) =
            entries.select_nth_unstable_by_key(entries.len() / 2, |entry| entry.0);
        let below: u128 = lower.iter().map(|entry| u128::from(entry.1)).sum();
        if target <= below {
            entries = lower;
        } else if target <= below + u128::from(weight) {
            return Some(key);
        } else {
            target -= below + u128::from(weight);
            entries = upper;
        }
    }
    None
}

/// Encodes only the bins that hold something.
mod occupied {
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

    use super::{Bin, Room};

    pub fn serialize<S: Serializer>(bins: &[Bin], serializer: S) -> Result<S::Ok, S::Error> {
        let occupied = bins.iter().enumerate().filter(|(_, bin)| bin.weight > 0);
        (bins.len(), occupied.collect::<Vec<_>>()).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Bin>, D::Error> {
        let (len, occupied) = <(usize, Vec<(usize, Bin)>)>::deserialize(deserializer)?;
        let mut bins = vec![Bin::EMPTY; len.min(1 << Room::MAX_BITS)];
        for (index, bin) in occupied {
            let place = bins.get_mut(index).filter(|_| bin.weight > 0);
            *place.ok_or_else(|| D::Error::custom("no such bin"))? = bin;
        }
        Ok(bins)
    }
}
