//! The sets of rows that list only their top classes.

use super::Cuts;
use crate::read::{Candidates, Listed};

/// One thread's space.
pub(super) struct ListedSets<'a> {
    cuts: Cuts<'a>,
    allow_empty: bool,
    /// By group, once it is seen: the classes that are in its sets even where they are not listed.
    unlisted: Vec<Option<Vec<u32>>>,
    set: Vec<u32>,
}

impl<'a> ListedSets<'a> {
    pub fn new(cuts: Cuts<'a>, allow_empty: bool) -> Self {
        Self {
            cuts,
            allow_empty,
            unlisted: Vec::new(),
            set: Vec::new(),
        }
    }

    /// Calls `take` with each row's set, in rising order.
    pub fn for_each(&mut self, block: &Listed, mut take: impl FnMut(&[u32])) {
        let (width, set) = (block.width as u32, &mut self.set);
        let mut candidates = block.candidates.map(Candidates::rows);
        for (index, (classes, fits)) in block.listing.rows().enumerate() {
            let (group, first_cell) = (block.group(index), index as u32 * width);
            let cut = |class: u32| match self.cuts {
                Cuts::PerGroup(cuts) => cuts[group],
                Cuts::PerClass(cuts) => cuts[group * block.width + class as usize],
            };
            let cells = candidates.as_mut().and_then(Iterator::next);
            let allowed = |class: &u32| {
                cells.is_none_or(|cells| cells.binary_search(&(first_cell + class)).is_ok())
            };
            let is_open = |&class: &u32| cut(class) == f64::NEG_INFINITY;
            set.clear();
            match (cells, self.cuts) {
                (Some(cells), _) => {
                    set.extend(cells.iter().map(|cell| cell - first_cell).filter(is_open))
                }
                (None, Cuts::PerGroup(_)) => set.extend(0..if is_open(&0) { width } else { 0 }),
                (None, Cuts::PerClass(_)) => {
                    self.unlisted
                        .resize(self.unlisted.len().max(group + 1), None);
                    let find = || (0..width).filter(is_open).collect();
                    set.extend(&*self.unlisted[group].get_or_insert_with(find));
                }
            }
            let admitted = classes
                .iter()
                .zip(fits)
                .filter(|&(&class, &fit)| fit >= cut(class));
            set.extend(
                admitted
                    .map(|(&class, _)| class)
                    .filter(|class| !is_open(class) && allowed(class)),
            );
            set.sort_unstable();
            if set.is_empty() && !self.allow_empty {
                let best = classes.iter().copied().find(allowed);
                set.extend(best.or(cells.map(|cells| cells[0] - first_cell)));
            }
            take(set);
        }
    }
}
