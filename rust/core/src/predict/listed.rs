//! The sets of rows that list only their top classes.

use super::MinConformities;
use crate::read::{Candidates, Listed};

/// One thread's space.
pub(super) struct ListedSets<'a> {
    min_conformities: MinConformities<'a>,
    allow_empty: bool,
    /// By group, once it is seen: the classes that are in its sets even where they are not listed.
    unlisted: Vec<Option<Vec<u32>>>,
    set: Vec<u32>,
}

impl<'a> ListedSets<'a> {
    pub fn new(min_conformities: MinConformities<'a>, allow_empty: bool) -> Self {
        Self {
            min_conformities,
            allow_empty,
            unlisted: Vec::new(),
            set: Vec::new(),
        }
    }

    /// Calls `take` with each row's set, in rising order.
    pub fn for_each(&mut self, block: &Listed, mut take: impl FnMut(&[u32])) {
        let (width, set) = (block.width as u32, &mut self.set);
        let mut candidates = block.candidates.map(Candidates::rows);
        for (index, (classes, conformities)) in block.listing.rows().enumerate() {
            let (group, first_cell) = (block.group(index), index as u32 * width);
            let min_conformity = |class: u32| match self.min_conformities {
                MinConformities::PerGroup(min_conformities) => min_conformities[group],
                MinConformities::PerClass(min_conformities) => {
                    min_conformities[group * block.width + class as usize]
                }
            };
            let cells = candidates.as_mut().and_then(Iterator::next);
            let allowed = |class: &u32| {
                cells.is_none_or(|cells| cells.binary_search(&(first_cell + class)).is_ok())
            };
            let is_open = |&class: &u32| min_conformity(class) == f64::NEG_INFINITY;
            set.clear();
            match (cells, self.min_conformities) {
                (Some(cells), _) => {
                    set.extend(cells.iter().map(|cell| cell - first_cell).filter(is_open))
                }
                (None, MinConformities::PerGroup(_)) => {
                    set.extend(0..if is_open(&0) { width } else { 0 })
                }
                (None, MinConformities::PerClass(_)) => {
                    self.unlisted
                        .resize(self.unlisted.len().max(group + 1), None);
                    let find = || (0..width).filter(is_open).collect();
                    set.extend(&*self.unlisted[group].get_or_insert_with(find));
                }
            }
            let admitted = classes
                .iter()
                .zip(conformities)
                .filter(|&(&class, &conformity)| conformity >= min_conformity(class));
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
