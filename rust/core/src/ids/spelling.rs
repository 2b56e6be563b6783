//! Gives each id one spelling, whichever program wrote it.

use std::borrow::Cow;

use unicode_normalization::{UnicodeNormalization, is_nfc};

use crate::error::{Problem, Result};

/// A float keeps every whole number of up to so many digits.
const EXACT_DIGITS: usize = 15;
/// In UTF-8, text without a byte of this value or more is in composed form.
const FIRST_COMBINING_BYTE: u8 = 0xCC;

/// Respells `bytes[offsets[i]..offsets[i + 1]]`, and returns the new bytes and offsets.
///
/// Letters are composed (NFC), `7.0` becomes `7`, and with `trim` spaces around an id go. It
/// returns `None` if that changes nothing and no id is empty.
pub fn respell_ids(
    bytes: &[u8],
    offsets: &[i64],
    trim: bool,
) -> Result<Option<(Vec<u8>, Vec<i64>)>> {
    let span = |start: i64, end: i64| bytes.get(start as usize..end as usize);
    let (Some(&start), Some(&end)) = (offsets.first(), offsets.last()) else {
        return Ok(None);
    };
    let text = span(start, end).ok_or(Problem::BrokenOffsets)?;
    let largest_byte = text.iter().fold(0, |largest, &byte| largest.max(byte));
    let may_decompose = largest_byte >= FIRST_COMBINING_BYTE;
    let ids = || offsets.windows(2).map(|ends| span(ends[0], ends[1]));
    let is_tidy = |id: &[u8]| !id.is_empty() && *respelt(id, trim, may_decompose) == *id;
    let is_plain = |id: &[u8]| match id {
        [first, .., last] => !may_decompose && *first > b' ' && *last > b' ' && *last != b'0',
        _ => false,
    };
    if ids().all(|id| id.is_some_and(|id| is_plain(id) || is_tidy(id))) {
        return Ok(None);
    }
    let mut new_bytes = Vec::with_capacity(text.len());
    let mut new_offsets = Vec::with_capacity(offsets.len());
    new_offsets.push(0);
    for (row, id) in ids().enumerate() {
        let id = id.ok_or(Problem::BrokenOffsets.in_row(row))?;
        new_bytes.extend_from_slice(&respelt(id, trim, may_decompose));
        new_offsets.push(new_bytes.len() as i64);
    }
    Ok(Some((new_bytes, new_offsets)))
}

fn respelt(id: &[u8], trim: bool, may_decompose: bool) -> Cow<'_, [u8]> {
    let id = if trim { id.trim_ascii() } else { id };
    if may_decompose
        && let Ok(text) = str::from_utf8(id)
        && !is_nfc(text)
    {
        return Cow::Owned(text.nfc().collect::<String>().into_bytes());
    }
    Cow::Borrowed(whole_number(id).unwrap_or(id))
}

/// The `7` of `7.0` or `7.00`, unless it has more digits than a float is sure to keep.
fn whole_number(id: &[u8]) -> Option<&[u8]> {
    let point = id.iter().rposition(|&byte| byte != b'0')?;
    if id[point] != b'.' || point + 1 == id.len() {
        return None;
    }
    let number = &id[..point];
    let digits = number.strip_prefix(b"-").unwrap_or(number);
    let is_number = matches!(digits, [b'0'] | [b'1'..=b'9', ..])
        && digits.len() <= EXACT_DIGITS
        && digits.iter().all(u8::is_ascii_digit);
    is_number.then_some(number)
}
