//! The parts of a text that are private, and their replacement.

use crate::corpus::Detail;
use std::{cmp::Reverse, ops::Range};

pub type Found = Vec<(Range<usize>, Detail)>;

/// Puts `mask` in place of each span, and calls `masked` for it. Overlapping spans get one mask.
pub fn replace(text: &str, mut found: Found, mask: &str, mut masked: impl FnMut(Detail)) -> String {
    found.sort_by_key(|(range, detail)| (range.start, Reverse(range.end), *detail));
    let (mut out, mut done) = (String::new(), 0);
    for (range, detail) in found {
        if range.start >= done {
            out.extend([&text[done..range.start], mask]);
            masked(detail);
        }
        done = done.max(range.end);
    }
    out + &text[done..]
}
