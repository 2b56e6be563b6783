//! The table of ids: which rows share one. It numbers items, joins tables and finds repeats.
//!
//! One hash table of millions of ids would miss the cache at every step. So each chunk of rows is
//! sorted into parts by hash as it arrives, and a thread then takes one part of all chunks, whose
//! own table is small. Ids are compared whole: hashes only place them.

use std::io::Write;

use super::firsts::{Firsts, Id};
use super::parts::{Parts, ones};
use super::serials::Serials;
use crate::error::{Problem, Result, ensure};
use crate::runtime::{Runtime, split};

/// Integers fill the first `PARTS` parts, and texts as many more.
const PARTS: usize = 256;
/// A row's place in its chunk fits 16 bits.
const CHUNK_ROWS: usize = 1 << 16;
/// Threads that each mark rows in a bitmap of their own.
const MOST_MARKERS: usize = 8;

/// Ids as Arrow stores them. The integer 7 and the text `"7"` are one id; `"007"` is another.
#[derive(Clone, Copy)]
pub enum IdColumn<'a> {
    /// One per row.
    Integers(&'a [i64]),
    /// Row `i` is `bytes[offsets[i]..offsets[i + 1]]`.
    Texts {
        /// The texts, end to end.
        bytes: &'a [u8],
        /// One more than there are rows.
        offsets: &'a [i64],
    },
}

impl IdColumn<'_> {
    pub(super) fn n_rows(self) -> usize {
        match self {
            Self::Integers(ids) => ids.len(),
            Self::Texts { offsets, .. } => offsets.len().saturating_sub(1),
        }
    }
}

/// Ids that were taken from a table: integers if all of the table's are, and else text.
#[derive(Debug, PartialEq)]
pub enum IdList {
    /// One per row.
    Integers(Vec<i64>),
    /// The bytes and the offsets, as in [`IdColumn::Texts`].
    Texts(Vec<u8>, Vec<i64>),
}

/// Consecutive rows, sorted by part.
struct Chunk {
    first_row: usize,
    parts: Parts,
    /// The row within the chunk of each integer, and then of each text.
    rows: Vec<u16>,
    integers: Vec<i64>,
    bytes: Vec<u8>,
    offsets: Vec<u32>,
}

impl Chunk {
    fn of_integers(ids: &[i64], first_row: usize) -> Self {
        let part_of_row: Vec<_> = ids.iter().map(|&id| part_of(id)).collect();
        let (parts, rows) = sorted_rows(&part_of_row);
        Self {
            first_row,
            parts,
            integers: rows.iter().map(|&row| ids[usize::from(row)]).collect(),
            rows,
            bytes: Vec::new(),
            offsets: Vec::new(),
        }
    }

    fn of_texts(texts: &[u8], ends: &[i64], first_row: usize) -> Result<Self> {
        /// A copy of a fixed size needs no call, and the next text overwrites what is spare.
        const SHORT: usize = 32;
        let mut part_of_row = Vec::with_capacity(ends.len());
        let mut n_bytes = 0;
        for ends in ends.windows(2) {
            let Some(text) = texts.get(ends[0] as usize..ends[1] as usize) else {
                return Err(Problem::BrokenOffsets.into());
            };
            part_of_row.push(match as_integer(text) {
                Some(id) => part_of(id),
                None => {
                    n_bytes += text.len();
                    PARTS as u16 + part_of(text)
                }
            });
        }
        ensure(
            u32::try_from(n_bytes).is_ok(),
            "the ids average over 65,536 bytes; name a column of short ids",
        )?;
        let (parts, rows) = sorted_rows(&part_of_row);
        let span = |row: u16| ends[usize::from(row)] as usize..ends[usize::from(row) + 1] as usize;
        let (integer_rows, text_rows) = rows.split_at(parts.span(PARTS).start);
        let integers = integer_rows
            .iter()
            .filter_map(|&row| as_integer(&texts[span(row)]));
        let (mut bytes, mut offsets) = (vec![0; n_bytes + SHORT], vec![0; text_rows.len() + 1]);
        let mut end = 0;
        for (&row, offset) in text_rows.iter().zip(&mut offsets[1..]) {
            let span = span(row);
            match texts[span.start..].first_chunk::<SHORT>() {
                Some(run) if span.len() <= SHORT => bytes[end..][..SHORT].copy_from_slice(run),
                _ => bytes[end..][..span.len()].copy_from_slice(&texts[span.clone()]),
            }
            end += span.len();
            *offset = end as u32;
        }
        Ok(Self {
            first_row,
            parts,
            integers: integers.collect(),
            rows,
            bytes,
            offsets,
        })
    }

    /// The text at a place of `rows`.
    #[inline]
    fn text(&self, place: usize) -> &[u8] {
        let at = place - self.integers.len();
        &self.bytes[self.offsets[at] as usize..self.offsets[at + 1] as usize]
    }
}

#[inline(always)]
fn part_of(id: impl Id) -> u16 {
    id.place() as u16 % PARTS as u16
}

fn sorted_rows(part_of_row: &[u16]) -> (Parts, Vec<u16>) {
    let mut rows = Vec::new();
    let record = |row: usize| (part_of_row[row].into(), row as u16);
    (
        Parts::sort(part_of_row.len(), 2 * PARTS, &mut rows, record),
        rows,
    )
}

/// The integer that prints as exactly this text.
#[inline]
fn as_integer(text: &[u8]) -> Option<i64> {
    if !matches!(text, [b'0'] | [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..]) {
        return None;
    }
    str::from_utf8(text).ok()?.parse().ok()
}

/// The ids of rows that arrive in batches. It holds its own copy, so each batch may be freed.
#[derive(Default)]
pub struct IdTable {
    /// All rows are here while all ids may be serial numbers, and else all are in `chunks`.
    serials: Serials,
    chunks: Vec<Chunk>,
    n_rows: usize,
}

impl IdTable {
    /// The number of rows that were added.
    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    /// Appends rows.
    pub fn add(&mut self, ids: IdColumn, runtime: &Runtime) -> Result<()> {
        if let (IdColumn::Integers(ids), []) = (ids, &self.chunks[..]) {
            ensure_room(self.n_rows + ids.len())?;
            if self.serials.try_add(ids) {
                self.n_rows += ids.len();
                return Ok(());
            }
        }
        self.hash_serials(runtime)?;
        self.add_chunks(ids, runtime)
    }

    /// Moves any rows that were kept as serial numbers to chunks.
    fn hash_serials(&mut self, runtime: &Runtime) -> Result<()> {
        let batches = std::mem::take(&mut self.serials).batches;
        self.n_rows -= batches.iter().map(Vec::len).sum::<usize>();
        for batch in batches {
            let ids: Vec<i64> = batch.into_iter().map(i64::from).collect();
            self.add_chunks(IdColumn::Integers(&ids), runtime)?;
        }
        Ok(())
    }

    fn add_chunks(&mut self, ids: IdColumn, runtime: &Runtime) -> Result<()> {
        let n_added = ids.n_rows();
        ensure_room(self.n_rows + n_added)?;
        let tasks = split(0..n_added, runtime.task_cells.clamp(1, CHUNK_ROWS));
        let chunks = runtime.map(
            tasks,
            || (),
            |(), rows| {
                let first_row = self.n_rows + rows.start;
                match ids {
                    IdColumn::Integers(ids) => Ok(Chunk::of_integers(&ids[rows], first_row)),
                    IdColumn::Texts { bytes, offsets } => {
                        Chunk::of_texts(bytes, &offsets[rows.start..=rows.end], first_row)
                    }
                }
            },
        )?;
        self.chunks.extend(chunks);
        self.n_rows += n_added;
        Ok(())
    }

    /// Writes for each row the first row that has its id.
    pub fn first_rows(&mut self, out: &mut [i32], runtime: &Runtime) -> Result<()> {
        ensure(out.len() == self.n_rows, "one place per row is needed")?;
        if self.chunks.is_empty() && self.serials.are_dense(self.n_rows) {
            return self.serials.first_rows(out, runtime);
        }
        self.hash_serials(runtime)?;
        // Each chunk's share of `out` is filled in the order of its parts, and then put in place.
        let mut runs: Vec<Vec<(&Chunk, &mut [i32])>> = (0..2 * PARTS).map(|_| vec![]).collect();
        for (chunk, mut rest) in self.shares(out) {
            for (part, runs) in runs.iter_mut().enumerate() {
                let (run, later) = rest.split_at_mut(chunk.parts.span(part).len());
                rest = later;
                if !run.is_empty() {
                    runs.push((chunk, run));
                }
            }
        }
        let runtime = &runtime.on_one_thread_if(self.n_rows < runtime.task_cells / 16);
        runtime.run(
            runs.into_iter().enumerate(),
            || (Firsts::new(), Firsts::new()),
            |(integers, texts), (part, runs)| {
                match part < PARTS {
                    true => find_firsts(integers, part, runs, |chunk, at| chunk.integers[at]),
                    false => find_firsts(texts, part, runs, Chunk::text),
                }
                Ok(())
            },
        )?;
        runtime.run(self.shares(out), Vec::new, |sorted, (chunk, out)| {
            out.clone_into(sorted);
            for (&row, &first) in chunk.rows.iter().zip(&*sorted) {
                out[usize::from(row)] = first;
            }
            Ok(())
        })?;
        Ok(())
    }

    /// Moves the rows of `later` to the end of this table.
    pub fn append(&mut self, mut later: Self, runtime: &Runtime) -> Result<()> {
        ensure_room(self.n_rows + later.n_rows)?;
        if !(self.chunks.is_empty() && later.chunks.is_empty()) {
            self.hash_serials(runtime)?;
            later.hash_serials(runtime)?;
        }
        self.serials.append(later.serials);
        self.chunks
            .extend(later.chunks.into_iter().map(|chunk| Chunk {
                first_row: self.n_rows + chunk.first_row,
                ..chunk
            }));
        self.n_rows += later.n_rows;
        Ok(())
    }

    /// Numbers the ids that the rows from `start` on have, in the order of their first rows.
    ///
    /// Returns those first rows, and writes each row's number. So the rows before `start` only set
    /// the order; for them it writes their [`IdTable::first_rows`].
    pub fn number(&mut self, start: usize, out: &mut [i32], runtime: &Runtime) -> Result<Vec<i32>> {
        self.first_rows(out, runtime)?;
        let out = &mut out[start.min(self.n_rows)..];
        // A bit for each row that gets a number, and for each 64 rows how many came before them.
        let n_words = self.n_rows.div_ceil(64);
        let shares = out.chunks(
            out.len()
                .div_ceil(MOST_MARKERS)
                .max(runtime.task_cells)
                .max(1),
        );
        let mut marked = runtime.run(
            shares,
            || vec![0u64; n_words],
            |marks, rows| {
                let marks = marks.as_mut_slice();
                for &row in rows {
                    marks[row as usize / 64] |= 1 << (row & 63);
                }
                Ok(())
            },
        )?;
        let mut marks = marked.pop().unwrap_or_default();
        for others in marked {
            marks.iter_mut().zip(others).for_each(|(a, b)| *a |= b);
        }
        let n_ids = marks.iter().map(|bits| bits.count_ones() as usize).sum();
        let (mut firsts, mut before) = (Vec::with_capacity(n_ids), Vec::new());
        for (word, &bits) in marks.iter().enumerate() {
            before.push(firsts.len() as u32);
            firsts.extend(ones(bits).map(|bit| (64 * word + bit) as i32));
        }
        if firsts.last().is_none_or(|&last| last as usize + 1 == n_ids) {
            return Ok(firsts); // The first rows are the numbers.
        }
        let kernels = runtime.kernels;
        let renumber = |(): &mut (), rows: &mut [i32]| {
            kernels.compile(
                #[inline(always)]
                || {
                    for row in rows {
                        let word = *row as usize / 64;
                        let earlier = marks[word] & !(u64::MAX << (*row & 63));
                        *row = (before[word] + earlier.count_ones()) as i32;
                    }
                },
            );
            Ok(())
        };
        runtime.run(out.chunks_mut(runtime.task_cells.max(1)), || (), renumber)?;
        Ok(firsts)
    }

    /// The ids of these rows, which rise.
    pub fn take(&self, rows: &[i32]) -> Result<IdList> {
        let known = rows.iter().all(|&row| (row as usize) < self.n_rows);
        ensure(known && rows.is_sorted(), "the rows must rise, and exist")?;
        if self.chunks.is_empty() {
            return Ok(IdList::Integers(self.serials.take(rows)));
        }
        let mut taken = match self.chunks.iter().all(|c| c.integers.len() == c.rows.len()) {
            true => IdList::Integers(Vec::with_capacity(rows.len())),
            false => IdList::Texts(Vec::new(), vec![0]),
        };
        let (mut later, mut place_of) = (rows, Vec::new());
        for chunk in &self.chunks {
            let end = chunk.first_row + chunk.rows.len();
            let rows;
            (rows, later) = later.split_at(later.partition_point(|&row| (row as usize) < end));
            if rows.is_empty() {
                continue;
            }
            place_of.resize(chunk.rows.len(), 0);
            for (&row, place) in chunk.rows.iter().zip(0..=u16::MAX) {
                place_of[usize::from(row)] = place;
            }
            let place = |&row: &i32| usize::from(place_of[row as usize - chunk.first_row]);
            let places = rows.iter().map(place);
            match &mut taken {
                IdList::Integers(ids) => ids.extend(places.map(|place| chunk.integers[place])),
                IdList::Texts(bytes, offsets) => offsets.extend(places.map(|place| {
                    match chunk.integers.get(place) {
                        Some(id) => write!(bytes, "{id}").expect("a vector takes any write"),
                        None => bytes.extend_from_slice(chunk.text(place)),
                    }
                    bytes.len() as i64
                })),
            }
        }
        Ok(taken)
    }

    /// Each chunk with its rows of `out`.
    fn shares<'a, 'b>(
        &'a self,
        mut out: &'b mut [i32],
    ) -> impl ExactSizeIterator<Item = (&'a Chunk, &'b mut [i32])> + Send {
        self.chunks.iter().map(move |chunk| {
            let share;
            (share, out) = std::mem::take(&mut out).split_at_mut(chunk.rows.len());
            (chunk, share)
        })
    }
}

fn ensure_room(n_rows: usize) -> Result<()> {
    ensure(
        i32::try_from(n_rows).is_ok(),
        "at most 2,147,483,647 ids can be matched at once; use fewer rows",
    )
}

/// Writes the first row of each id in one part.
fn find_firsts<'a, T: Id>(
    table: &mut Firsts<T>,
    part: usize,
    runs: Vec<(&'a Chunk, &mut [i32])>,
    id_at: impl Fn(&'a Chunk, usize) -> T,
) {
    table.clear();
    for (chunk, out) in runs {
        for (place, out) in chunk.parts.span(part).zip(out) {
            let row = chunk.first_row + usize::from(chunk.rows[place]);
            *out = table.get_or_insert(id_at(chunk, place), row as i32);
        }
    }
}

/// The first row that repeats an id, given the [`IdTable::first_rows`].
pub fn first_repeat(firsts: &[i32]) -> Option<usize> {
    (0..firsts.len()).find(|&row| firsts[row] as usize != row)
}
