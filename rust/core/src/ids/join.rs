//! Joins a stream of rows to some items by id, in memory that follows the items.

use super::table::{IdColumn, IdList, IdTable, first_repeat};
use crate::error::Result;
use crate::runtime::Runtime;

/// The ids of so many rows without an item are kept, to tell the user how they differ.
const MOST_UNMATCHED: usize = 1 << 20;

/// An id that two items share, or two rows.
pub struct Repeat {
    /// The one id.
    pub id: IdList,
    /// Whether it is the items that share it.
    pub among_items: bool,
}

/// How some rows meet the items.
#[derive(Default)]
pub struct Join {
    /// The rows that have an item's id, rising.
    pub rows: Vec<i64>,
    /// The item of each.
    pub items: Vec<i32>,
    /// The number of all the rows.
    pub n_rows: usize,
    /// The ids of the first rows that have no item.
    pub unmatched: Vec<IdList>,
    /// The first repeat that was seen. With one, the other fields are incomplete.
    pub repeat: Option<Repeat>,
}

/// Takes the rows' ids in any number of parts, and matches them a block at a time.
pub struct Joiner<'a> {
    items: IdColumn<'a>,
    /// The items' ids and then those of the rows that wait to be matched, or else nothing.
    block: IdTable,
    full_block: usize,
    /// Whether each item has its row.
    is_taken: Vec<bool>,
    n_unmatched: usize,
    found: Join,
}

impl<'a> Joiner<'a> {
    /// Each block repeats the items, so it also holds twice as many rows, or `fewest_ids` in all.
    pub fn new(items: IdColumn<'a>, fewest_ids: usize) -> Self {
        let n_items = items.n_rows();
        Self {
            items,
            block: IdTable::default(),
            full_block: fewest_ids.max(3 * n_items),
            is_taken: vec![false; n_items],
            n_unmatched: 0,
            found: Join {
                rows: Vec::with_capacity(n_items),
                items: Vec::with_capacity(n_items),
                ..Join::default()
            },
        }
    }

    /// Takes the next rows.
    pub fn add(&mut self, rows: IdColumn, runtime: &Runtime) -> Result<()> {
        if self.block.n_rows() == 0 {
            self.block.add(self.items, runtime)?;
        }
        self.block.add(rows, runtime)?;
        if self.block.n_rows() >= self.full_block {
            self.match_block(runtime)?;
        }
        Ok(())
    }

    /// Matches the last rows.
    pub fn finish(mut self, runtime: &Runtime) -> Result<Join> {
        if self.block.n_rows() > 0 {
            self.match_block(runtime)?;
        }
        Ok(self.found)
    }

    fn match_block(&mut self, runtime: &Runtime) -> Result<()> {
        let mut block = std::mem::take(&mut self.block);
        let mut firsts = vec![0; block.n_rows()];
        block.first_rows(&mut firsts, runtime)?;
        let n_items = self.is_taken.len();
        let mut repeat = first_repeat(&firsts[..n_items]);
        let mut unmatched = Vec::new();
        for (place, &first) in firsts.iter().enumerate().skip(n_items) {
            let repeats = match self.is_taken.get_mut(first as usize) {
                Some(is_taken) => {
                    self.found.rows.push(self.found.n_rows as i64);
                    self.found.items.push(first);
                    std::mem::replace(is_taken, true)
                }
                None => {
                    if self.n_unmatched < MOST_UNMATCHED {
                        self.n_unmatched += 1;
                        unmatched.push(place as i32);
                    }
                    first as usize != place
                }
            };
            if repeats {
                repeat.get_or_insert(place);
            }
            self.found.n_rows += 1;
        }
        if !unmatched.is_empty() {
            self.found.unmatched.push(block.take(&unmatched)?);
        }
        if let (Some(place), None) = (repeat, &self.found.repeat) {
            self.found.repeat = Some(Repeat {
                id: block.take(&[place as i32])?,
                among_items: place < n_items,
            });
        }
        Ok(())
    }
}
