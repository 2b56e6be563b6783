//! The hash table of one part of the ids: small, reused, and without deletions.

use crate::input::mix;

const EMPTY: u32 = u32::MAX;
const FEWEST_SLOTS: usize = 64;

/// An integer, or the bytes of a text.
pub(super) trait Id: Copy {
    /// Its low bits choose a part, and its high bits a slot. No result depends on it.
    fn place(self) -> u64;

    fn equals(self, other: Self) -> bool;
}

impl Id for i64 {
    #[inline(always)]
    fn place(self) -> u64 {
        mix(self as u64)
    }

    #[inline(always)]
    fn equals(self, other: Self) -> bool {
        self == other
    }
}

/// Ids are short, so these go by words, of which the last overlaps, and call nothing.
impl Id for &[u8] {
    #[inline(always)]
    fn place(self) -> u64 {
        let mut hash = self.len() as u64;
        let Some(&last) = self.last_chunk::<8>() else {
            for &byte in self {
                hash = hash << 8 | u64::from(byte);
            }
            return mix(hash);
        };
        for &word in self[..self.len() - 1].as_chunks::<8>().0 {
            hash = mix(hash ^ u64::from_le_bytes(word));
        }
        mix(hash ^ u64::from_le_bytes(last))
    }

    #[inline(always)]
    fn equals(self, other: Self) -> bool {
        match (self.last_chunk::<8>(), other.last_chunk::<8>()) {
            (Some(ours), Some(theirs)) if self.len() <= 16 => {
                self.len() == other.len()
                    && ours == theirs
                    && self.first_chunk::<8>() == other.first_chunk::<8>()
            }
            _ => self == other,
        }
    }
}

/// Maps each id to the first row that had it.
pub(super) struct Firsts<T> {
    /// Places in `entries`, by linear probing. At most a third are taken.
    slots: Vec<u32>,
    /// Each id, the high half of its hash, and its first row.
    entries: Vec<(T, u32, i32)>,
}

impl<T: Id> Firsts<T> {
    pub fn new() -> Self {
        Self {
            slots: vec![EMPTY; FEWEST_SLOTS],
            entries: Vec::new(),
        }
    }

    /// Forgets the ids, and keeps the room: the next part is about as large.
    pub fn clear(&mut self) {
        self.slots.fill(EMPTY);
        self.entries.clear();
    }

    /// The first row with this id, which is `row` if the id is new.
    #[inline(always)]
    pub fn get_or_insert(&mut self, id: T, row: i32) -> i32 {
        let (hash, mask) = ((id.place() >> 32) as u32, self.slots.len() - 1);
        let mut slot = hash as usize & mask;
        while let Some(&(known, known_hash, first)) = self.entries.get(self.slots[slot] as usize) {
            if known_hash == hash && known.equals(id) {
                return first;
            }
            slot = (slot + 1) & mask;
        }
        self.slots[slot] = self.entries.len() as u32;
        self.entries.push((id, hash, row));
        if 3 * self.entries.len() > mask {
            self.grow();
        }
        row
    }

    #[cold]
    fn grow(&mut self) {
        self.slots = vec![EMPTY; 2 * self.slots.len()];
        let mask = self.slots.len() - 1;
        for (place, &(_, hash, _)) in (0..).zip(&self.entries) {
            let mut slot = hash as usize & mask;
            while self.slots[slot] != EMPTY {
                slot = (slot + 1) & mask;
            }
            self.slots[slot] = place;
        }
    }
}
