//! The bytes that are written. Short pieces are copied at a fixed width, in one move.

/// The width of that move.
const SHORT: usize = 64;

/// Text that is written many times.
pub(super) struct Piece {
    padded: [u8; SHORT],
    text: Box<[u8]>,
}

impl Piece {
    pub(super) fn new(text: &[u8]) -> Self {
        let (mut padded, shown) = ([0; SHORT], text.len().min(SHORT));
        padded[..shown].copy_from_slice(&text[..shown]);
        Self {
            padded,
            text: text.into(),
        }
    }

    /// The room that writing it needs.
    #[inline]
    pub(super) fn room(&self) -> usize {
        self.text.len().max(SHORT)
    }

    /// Writes at `start`, and returns the end.
    #[inline(always)]
    pub(super) fn write_at(&self, room: &mut [u8], start: usize) -> usize {
        match room[start..].first_chunk_mut() {
            Some(chunk) if self.text.len() <= SHORT => *chunk = self.padded,
            _ => room[start..][..self.text.len()].copy_from_slice(&self.text),
        }
        start + self.text.len()
    }
}

/// A buffer whose bytes past `len` may be written before they count.
pub(super) struct Output {
    bytes: Vec<u8>,
    pub(super) len: usize,
}

impl Output {
    pub(super) fn with_capacity(capacity: usize) -> Self {
        Self {
            bytes: vec![0; capacity],
            len: 0,
        }
    }

    /// At least `needed` bytes after those that count.
    #[inline(always)]
    pub(super) fn room(&mut self, needed: usize) -> &mut [u8] {
        if self.bytes.len() < self.len + needed {
            self.grow(needed);
        }
        &mut self.bytes[self.len..]
    }

    #[cold]
    fn grow(&mut self, needed: usize) {
        self.bytes.resize(self.len + self.len / 4 + needed, 0);
    }

    #[inline(always)]
    pub(super) fn extend(&mut self, text: &[u8]) {
        self.room(text.len())[..text.len()].copy_from_slice(text);
        self.len += text.len();
    }

    #[inline(always)]
    pub(super) fn piece(&mut self, piece: &Piece) {
        match *piece.text {
            [] => {}
            [byte] => self.extend(&[byte]),
            _ => self.len += piece.write_at(self.room(piece.room()), 0),
        }
    }

    #[inline(always)]
    pub(super) fn integer(&mut self, value: i64) {
        match u8::try_from(value) {
            Ok(digit @ 0..10) => self.extend(&[b'0' + digit]),
            _ => self.extend(itoa::Buffer::new().format(value).as_bytes()),
        }
    }

    /// Takes back what was written from `start` on.
    pub(super) fn split_off(&mut self, start: usize) -> Vec<u8> {
        let end = std::mem::replace(&mut self.len, start);
        self.bytes[start..end].to_vec()
    }

    pub(super) fn finish(mut self) -> Vec<u8> {
        self.bytes.truncate(self.len);
        self.bytes
    }
}
