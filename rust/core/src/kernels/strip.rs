//! Rows of few classes, turned on their side so that each lane of a vector works on its own row.

use fearless_simd::{Simd, dispatch, f64x8, prelude::*};

use super::{Ahead, FEW_CLASSES, Kernels, LANES, Real, Within, load};

/// The most rows in a strip.
pub(crate) const STRIP_ROWS: usize = 256;

/// A strip's rows are padded to a multiple of this, with the rows that follow or copies of the last.
pub(super) const TILE: usize = 16;

/// One class's values. The spare tile keeps columns from sharing their sets in the cache.
#[derive(Clone, Copy)]
#[repr(align(64))]
pub(super) struct Column<T>(pub [T; STRIP_ROWS + TILE]);

/// Up to [`STRIP_ROWS`] rows of up to [`FEW_CLASSES`], by column.
#[derive(Default)]
pub(crate) struct Strip<T> {
    columns: Vec<Column<T>>,
    width: usize,
    n_rows: usize,
    /// What the next loop over these rows should prefetch.
    pub(super) ahead: std::cell::Cell<Ahead>,
}

impl<T: Real> Strip<T> {
    pub(super) fn reshape(&mut self, n_rows: usize, width: usize) {
        let blank = Column([T::default(); STRIP_ROWS + TILE]);
        self.columns.resize(width.next_multiple_of(TILE), blank);
        (self.n_rows, self.width) = (n_rows, width);
    }

    /// Takes the shape of `other`, and what it has yet to prefetch.
    pub(super) fn follow<U: Real>(&mut self, other: &Strip<U>) {
        self.reshape(other.n_rows, other.width);
        self.ahead = other.ahead.clone();
    }

    /// Copies rows that are stored by column.
    pub fn copy<'a>(&mut self, n_rows: usize, columns: impl ExactSizeIterator<Item = &'a [T]>) {
        self.reshape(n_rows, columns.len());
        for (own, column) in self.columns.iter_mut().zip(columns) {
            Ahead::after(column).fetch();
            own.0[..n_rows].copy_from_slice(column);
            own.0[n_rows..n_rows.next_multiple_of(TILE)].fill(column[n_rows - 1]);
        }
    }

    /// Fills the strip with zeros, and these `(row, class, value)`.
    pub fn scatter(
        &mut self,
        n_rows: usize,
        width: usize,
        entries: impl Iterator<Item = (usize, usize, T)>,
    ) -> Option<()> {
        self.reshape(n_rows, width);
        let columns = self.columns_mut();
        columns
            .iter_mut()
            .for_each(|column| column.0.fill(T::default()));
        for (row, class, value) in entries {
            columns.get_mut(class)?.0[row % STRIP_ROWS] = value;
        }
        Some(())
    }

    #[inline(always)]
    pub fn n_rows(&self) -> usize {
        self.n_rows.min(STRIP_ROWS)
    }

    #[inline(always)]
    pub(super) fn n_padded(&self) -> usize {
        self.n_rows().next_multiple_of(TILE)
    }

    #[inline(always)]
    pub(super) fn columns(&self) -> &[Column<T>] {
        &self.columns[..self.width]
    }

    #[inline(always)]
    pub(super) fn columns_mut(&mut self) -> &mut [Column<T>] {
        &mut self.columns[..self.width]
    }

    #[inline(always)]
    pub fn at(&self, row: usize, class: usize) -> T {
        self.columns[class].0[row]
    }

    /// Calls `visit` with each class and its values, and prefetches meanwhile.
    #[inline(always)]
    fn for_each_column(&self, mut visit: impl FnMut(usize, &[T])) {
        let mut ahead = self.ahead.take().over(self.width);
        for (class, column) in self.columns().iter().enumerate() {
            ahead.fetch();
            visit(class, &column.0[..self.n_rows()]);
        }
    }

    pub fn negate(&mut self) {
        for column in self.columns_mut() {
            column.0.iter_mut().for_each(|value| *value = -*value);
        }
    }
}

/// Where a strip's candidates lie against a window.
pub(crate) struct Places {
    /// A word for each row.
    pub above: [u32; STRIP_ROWS],
    pub inside: [u32; STRIP_ROWS],
    /// By class: all its candidates, and those above. Each is counted for the rows that have other
    /// candidates too, and for those that have none.
    pub counts: [[[u16; 2]; 2]; FEW_CLASSES],
}

impl Default for Places {
    fn default() -> Self {
        Self {
            above: [0; STRIP_ROWS],
            inside: [0; STRIP_ROWS],
            counts: Default::default(),
        }
    }
}

/// The smallest value that counts.
#[derive(Clone, Copy)]
pub(crate) enum Bounds<'a, T> {
    All(T),
    ByClass(&'a [T]),
    ByRow(&'a [T]),
}

impl Kernels {
    /// Fills `strip` with the first `n_rows` of row-major `values`. It is quicker if more follow.
    pub(crate) fn transpose<T: Real>(
        self,
        values: &[T],
        n_rows: usize,
        width: usize,
        ahead: Ahead,
        strip: &mut Strip<T>,
    ) {
        strip.reshape(n_rows, width);
        let (now, later) = ahead.split(3);
        strip.ahead.set(later);
        dispatch!(self.0, simd => transpose(simd, values, now, strip));
    }

    /// Whether every value lies in `low..=high`, and how far from 1 any row's sum may be.
    pub(crate) fn check_strip<T: Real>(self, strip: &Strip<T>, (low, high): (T, T)) -> (bool, f64) {
        dispatch!(self.0, simd => check(simd, strip, low, high))
    }

    /// Writes each row's smallest value among the classes of its word, or its largest.
    pub(crate) fn strip_extremes<T: Real>(
        self,
        strip: &Strip<T>,
        members: &[u32],
        smallest: bool,
        out: &mut [T],
    ) {
        match smallest {
            true => self.compile(
                #[inline(always)]
                || extremes(strip, members, T::INFINITY, |a, b| a < b, out),
            ),
            false => self.compile(
                #[inline(always)]
                || extremes(strip, members, -T::INFINITY, |a, b| a > b, out),
            ),
        }
    }

    /// Writes a word for each row, with the bits of the classes that reach their `bounds`.
    pub(crate) fn strip_reaching<T: Real>(
        self,
        strip: &Strip<T>,
        bounds: Bounds<T>,
        words: &mut [u32],
    ) {
        self.compile(
            #[inline(always)]
            || {
                words.fill(0);
                strip.for_each_column(
                    #[inline(always)]
                    |class, values| {
                        let cells = words.iter_mut().zip(values);
                        let bit = |reached: bool| if reached { 1 << class } else { 0 };
                        let bound = match bounds {
                            Bounds::All(bound) => bound,
                            Bounds::ByClass(bounds) => bounds[class],
                            Bounds::ByRow(bounds) => {
                                for ((word, &value), &bound) in cells.zip(bounds) {
                                    *word |= bit(value >= bound);
                                }
                                return;
                            }
                        };
                        for (word, &value) in cells {
                            *word |= bit(value >= bound);
                        }
                    },
                );
            },
        );
    }

    /// Places each row's `members` against their class's window, whose `ends` are its smallest
    /// value and the smallest above it.
    pub(crate) fn strip_place<T: Real>(
        self,
        strip: &Strip<T>,
        members: &[u32],
        ends: &[[T; 2]],
        out: &mut Places,
    ) {
        self.compile(
            #[inline(always)]
            || {
                let mut units = [0; STRIP_ROWS];
                for (unit, &own) in units.iter_mut().zip(members) {
                    *unit = if own & own.wrapping_sub(1) == 0 {
                        1 << 16
                    } else {
                        1
                    };
                }
                (out.above, out.inside) = ([0; STRIP_ROWS], [0; STRIP_ROWS]);
                strip.for_each_column(
                    #[inline(always)]
                    |class, values| {
                        let counts = place(
                            values,
                            members,
                            &units,
                            1 << class,
                            ends[class],
                            &mut out.above,
                            &mut out.inside,
                        );
                        out.counts[class] =
                            counts.map(|count| [count as u16, (count >> 16) as u16]);
                    },
                );
            },
        );
    }

    /// Whether all values are counts below 2^15, and 0 outside the classes of their row's word.
    pub(crate) fn are_votes(self, strip: &Strip<f32>, members: &[u32]) -> bool {
        // Added to a whole number from 0 up, this leaves it in the lowest bits.
        const ROUNDER: f32 = (1 << 23) as f32;
        self.compile(
            #[inline(always)]
            || {
                let mut faults = 0;
                strip.for_each_column(
                    #[inline(always)]
                    |class, values| {
                        for (&value, word) in values.iter().zip(members) {
                            let rounded = value + ROUNDER;
                            let allowed = if word & 1 << class != 0 { 0x7fff } else { 0 };
                            faults |= (rounded.to_bits() ^ ROUNDER.to_bits()) & !allowed;
                            faults |= (rounded - ROUNDER).to_bits() ^ value.to_bits();
                        }
                    },
                );
                faults == 0
            },
        )
    }

    /// The sum of each `unit * part / whole`, rounded down, for counts with `part <= whole <= 2^20`.
    pub(crate) fn total_of_shares(
        self,
        parts: &[f32; STRIP_ROWS],
        wholes: &[f32; STRIP_ROWS],
        unit: u64,
    ) -> u128 {
        // Long division by halves of `unit < 2^63`. Every number stays below 2^53, so is exact.
        const HALF: f64 = (1u64 << 32) as f64;
        let (upper, lower) = (f64::from((unit >> 32) as u32), f64::from(unit as u32));
        let [high, low] = dispatch!(self.0, simd => {
            let mut sums = [f64x8::splat(simd, 0.0); 2];
            for (part, whole) in parts.chunks_exact(LANES).zip(wholes.chunks_exact(LANES)) {
                let (part, whole) = (f32::widen(load(simd, part)), f32::widen(load(simd, whole)));
                let quotient = (part * upper / whole).floor();
                let rest = (part * upper - quotient * whole) * HALF + part * lower;
                sums = [sums[0] + quotient, sums[1] + (rest / whole).floor()];
            }
            [sums[0].reduce_sum(), sums[1].reduce_sum()]
        });
        (u128::from(high as u64) << 32) + u128::from(low as u64)
    }

    /// Writes each row's sum over the classes of its word.
    pub(crate) fn strip_sums(self, strip: &Strip<f32>, words: &[u32], sums: &mut [f32]) {
        self.compile(
            #[inline(always)]
            || {
                sums.fill(0.0);
                strip.for_each_column(
                    #[inline(always)]
                    |class, values| {
                        for ((sum, &value), word) in sums.iter_mut().zip(values).zip(words) {
                            *sum += if word & 1 << class != 0 { value } else { 0.0 };
                        }
                    },
                );
            },
        );
    }
}

#[inline(always)]
fn place<T: Real>(
    values: &[T],
    members: &[u32],
    units: &[u32],
    bit: u32,
    [low, high]: [T; 2],
    above: &mut [u32],
    inside: &mut [u32],
) -> [u32; 2] {
    let (mut n_all, mut n_above) = (0, 0);
    for ((((&value, own), &unit), above), inside) in
        values.iter().zip(members).zip(units).zip(above).zip(inside)
    {
        let over = if value >= high { own & bit } else { 0 };
        let reaching = if value >= low { own & bit } else { 0 };
        (*above, *inside) = (*above | over, *inside | (over ^ reaching));
        n_all += if own & bit != 0 { unit } else { 0 };
        n_above += if over != 0 { unit } else { 0 };
    }
    [n_all, n_above]
}

#[inline(always)]
fn extremes<T: Real>(
    strip: &Strip<T>,
    members: &[u32],
    start: T,
    beats: impl Fn(T, T) -> bool,
    out: &mut [T],
) {
    out.fill(start);
    strip.for_each_column(
        #[inline(always)]
        |class, values| {
            for ((found, &value), word) in out.iter_mut().zip(values).zip(members) {
                let value = if word & 1 << class != 0 { value } else { start };
                *found = if beats(value, *found) { value } else { *found };
            }
        },
    );
}

#[inline(always)]
fn check<S: Simd, T: Real>(simd: S, strip: &Strip<T>, low: T, high: T) -> (bool, f64) {
    let n_lanes = T::Wide::<S>::LEN;
    let (mut within, mut stray) = (
        Within::<S, T>::new(simd, low),
        T::Wide::<S>::splat(simd, T::default()),
    );
    let (now, later) = strip.ahead.get().split(2);
    strip.ahead.set(later);
    let mut ahead = now.over(strip.n_padded() / n_lanes);
    for first in (0..strip.n_padded()).step_by(n_lanes) {
        ahead.fetch();
        let mut excess = T::Wide::<S>::splat(simd, T::from(-1i8));
        for column in strip.columns() {
            let lanes = T::Wide::<S>::from_slice(simd, &column.0[first..][..n_lanes]);
            within.see(lanes);
            excess += lanes;
        }
        stray = stray.max(excess.abs());
    }
    let rounding = FEW_CLASSES as f64 * f64::from(f32::EPSILON);
    (
        within.up_to(high),
        stray.reduce_max().into() * (1.0 + rounding) + rounding,
    )
}

#[inline(always)]
fn transpose<S: Simd, T: Real>(simd: S, values: &[T], ahead: Ahead, strip: &mut Strip<T>) {
    let (width, n_lanes) = (strip.width.min(FEW_CLASSES), T::Native::<S>::LEN);
    let n_squares = strip.n_padded() / n_lanes;
    let (mut ahead, mut padded) = (ahead.over(n_squares), None);
    for first in (0..n_squares).map(|square| square * n_lanes % STRIP_ROWS) {
        ahead.fetch();
        // Loads run past the ends of their rows. A span of fixed size spares each its own check.
        let rest = &values[(first * width).min(values.len() - width)..];
        let rows = match rest.first_chunk() {
            Some(rows) => rows,
            None => pad(rest, width, padded.get_or_insert([T::default(); SPAN])),
        };
        for class in (0..width).step_by(n_lanes) {
            let columns = &mut strip.columns[class..][..n_lanes];
            // The compiler drops the steps that lead to no column.
            match (width - class) * 4 {
                quarters if quarters <= n_lanes => {
                    turn::<S, T, 1>(simd, rows, width, class, columns, first)
                }
                quarters if quarters <= 3 * n_lanes => {
                    turn::<S, T, 3>(simd, rows, width, class, columns, first)
                }
                _ => turn::<S, T, 4>(simd, rows, width, class, columns, first),
            }
        }
    }
}

/// The most cells that the loads of one tile span.
const SPAN: usize = (TILE + 1) * FEW_CLASSES;

/// Copies the last rows, and repeats the very last to fill a tile.
fn pad<'a, T: Copy>(rest: &[T], width: usize, padded: &'a mut [T; SPAN]) -> &'a [T; SPAN] {
    let len = rest.len().min(TILE * width);
    padded[..len].copy_from_slice(&rest[..len]);
    for start in (len..TILE * width).step_by(width) {
        padded.copy_within(start - width..start, start);
    }
    padded
}

/// Transposes the square that begins at `class`, and stores the first `QUARTERS` of it.
#[inline(always)]
fn turn<S: Simd, T: Real, const QUARTERS: usize>(
    simd: S,
    rows: &[T; SPAN],
    width: usize,
    class: usize,
    columns: &mut [Column<T>],
    first: usize,
) {
    let n_lanes = T::Native::<S>::LEN;
    let mut square = [T::Native::<S>::splat(simd, T::default()); TILE];
    for (row, lanes) in square[..n_lanes].iter_mut().enumerate() {
        *lanes =
            T::Native::<S>::from_slice(simd, &rows[row * width + class % FEW_CLASSES..][..n_lanes]);
    }
    for _ in 0..n_lanes.ilog2() {
        let before = square;
        for at in 0..n_lanes / 2 {
            (square[2 * at], square[2 * at + 1]) = before[at].interleave(before[at + n_lanes / 2]);
        }
    }
    for at in 0..(n_lanes * QUARTERS).div_ceil(4) {
        square[at].store_slice(&mut columns[at].0[first..][..n_lanes]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn transposes<T: Real + From<u16>>() {
        for kernels in Kernels::all() {
            let lengths = || (1..40).chain([STRIP_ROWS - 1, STRIP_ROWS]);
            for (width, n_rows) in (1..=FEW_CLASSES).flat_map(|w| lengths().map(move |n| (w, n))) {
                let values =
                    Vec::from_iter((0..(width * n_rows) as u16).map(<T as From<u16>>::from));
                let mut strip = Strip::default();
                kernels.transpose(&values, n_rows, width, Ahead::default(), &mut strip);
                for (row, class) in
                    (0..strip.n_padded()).flat_map(|r| (0..width).map(move |c| (r, c)))
                {
                    assert!(strip.at(row, class) == values[row.min(n_rows - 1) * width + class]);
                }
            }
        }
    }

    #[test]
    fn every_cell_finds_its_place_and_the_last_row_pads() {
        transposes::<f32>();
        transposes::<f64>();
    }

    #[test]
    fn shares_are_divided_exactly() {
        let unit = (1u64 << 63) - 25;
        for (kernels, step) in Kernels::all()
            .into_iter()
            .flat_map(|k| [1, 97, 4096].map(|s| (k, s)))
        {
            let wholes: [u64; STRIP_ROWS] = std::array::from_fn(|row| (row as u64 + 1) * step);
            let parts = wholes.map(|whole| whole - whole % 5 * whole / 4);
            let shares = parts
                .iter()
                .zip(wholes)
                .map(|(&part, whole)| u128::from(unit) * u128::from(part) / u128::from(whole));
            let [parts_read, wholes_read] =
                [parts, wholes].map(|counts| counts.map(|count| count as f32));
            assert_eq!(
                kernels.total_of_shares(&parts_read, &wholes_read, unit),
                shares.sum::<u128>()
            );
        }
    }
}
