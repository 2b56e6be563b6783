//! A borrowed matrix in any memory layout.

use std::ops::Range;

use ndarray::{ArrayView1, ArrayView2, s};

use crate::error::{Result, ensure};
use crate::kernels::{Ahead, room};

/// Rows by classes. Row-major data is read in place, and the rest one block at a time.
#[derive(Clone)]
pub struct Matrix<'a, T> {
    layout: Layout<'a, T>,
    n_rows: usize,
    n_columns: usize,
}

#[derive(Clone)]
enum Layout<'a, T> {
    RowMajor(&'a [T]),
    Columns(Vec<ArrayView1<'a, T>>),
    Strided(ArrayView2<'a, T>),
}

impl<'a, T: Copy + Default> Matrix<'a, T> {
    /// Borrows an array with any strides.
    pub fn new(view: ArrayView2<'a, T>) -> Self {
        let (n_rows, n_columns) = view.dim();
        let layout = match view.to_slice() {
            Some(cells) => Layout::RowMajor(cells),
            None if view.strides()[0] == 1 => Layout::Columns(
                (0..n_columns)
                    .map(|column| view.index_axis_move(ndarray::Axis(1), column))
                    .collect(),
            ),
            None => Layout::Strided(view),
        };
        Self {
            layout,
            n_rows,
            n_columns,
        }
    }

    /// Borrows one array per class, as a columnar file holds them.
    pub fn from_columns(columns: Vec<ArrayView1<'a, T>>) -> Result<Self> {
        let n_rows = columns.first().map_or(0, |column| column.len());
        ensure(
            columns.iter().all(|column| column.len() == n_rows),
            "the class columns differ in length",
        )?;
        Ok(Self {
            n_rows,
            n_columns: columns.len(),
            layout: Layout::Columns(columns),
        })
    }

    /// The number of rows.
    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    /// The number of columns.
    pub fn n_columns(&self) -> usize {
        self.n_columns
    }

    /// Every cell in row-major order, if they are stored so.
    pub(crate) fn row_major(&self) -> Option<&'a [T]> {
        match self.layout {
            Layout::RowMajor(cells) => Some(cells),
            _ => None,
        }
    }

    /// Prefetches `rows`, if they are stored together and are short.
    pub(crate) fn prefetch(&self, rows: Range<usize>) {
        if let Some(cells) = self.row_major().filter(|_| self.n_columns <= 32) {
            Ahead::of(&cells[rows.start * self.n_columns..rows.end * self.n_columns]).fetch();
        }
    }

    /// The cells of `rows` in row-major order, copied to `scratch` only if need be.
    pub(crate) fn rows<'s>(&'s self, rows: Range<usize>, scratch: &'s mut Vec<T>) -> &'s [T] {
        let width = self.n_columns;
        if rows.is_empty() {
            return &[];
        }
        match &self.layout {
            Layout::RowMajor(cells) => &cells[rows.start * width..rows.end * width],
            Layout::Columns(columns) => {
                let block = room(scratch, rows.len() * width);
                for (group, first) in columns.chunks(4).zip((0..).step_by(4)) {
                    let part = |at: usize| group.get(at)?.as_slice()?.get(rows.clone());
                    match [0, 1, 2, 3].map(part) {
                        [Some(a), Some(b), Some(c), Some(d)] => {
                            interleave([a, b, c, d], &mut block[first..], width);
                        }
                        [Some(a), Some(b), ..] if group.len() == 2 => {
                            interleave([a, b], &mut block[first..], width);
                        }
                        _ => {
                            for (column, at) in group.iter().zip(first..) {
                                let cells = column.slice(s![rows.clone()]);
                                let targets = block[at..].iter_mut().step_by(width);
                                targets
                                    .zip(cells)
                                    .for_each(|(target, cell)| *target = *cell);
                            }
                        }
                    }
                }
                block
            }
            Layout::Strided(view) => {
                scratch.clear();
                for row in view.slice(s![rows, ..]).rows() {
                    match row.as_slice() {
                        Some(cells) => scratch.extend_from_slice(cells),
                        None => scratch.extend(row),
                    }
                }
                scratch
            }
        }
    }
}

/// Writes `columns` side by side, in rows that lie `width` apart.
#[inline(never)]
fn interleave<T: Copy, const N: usize>(columns: [&[T]; N], out: &mut [T], width: usize) {
    let n_rows = columns[0].len();
    let columns = columns.map(|column| &column[..n_rows]);
    columns
        .iter()
        .for_each(|column| Ahead::after(column).fetch());
    for row in 0..n_rows {
        out[row * width..][..N].copy_from_slice(&columns.map(|column| column[row]));
    }
}
