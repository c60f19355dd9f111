//! Keeps a generator from changing what a business has told its customers.

use super::{Reference, Reply};
use crate::{dialogue::words::Meaning, retrieval::IndexKind};

/// The stock reply of private chat that this reply must keep to, if its reference is one.
pub fn stock_reference(reply: &Reply) -> Option<&Reference> {
    reply
        .reference
        .as_ref()
        .filter(|reference| reference.kind == IndexKind::Screened)
}

/// Whether `text` has the reference's numbers in their order, its negation and all its terms.
pub fn keeps_to(text: &str, reference: &str) -> bool {
    let [said, meant] = [text, reference].map(Meaning::of);
    (&said.numbers, said.is_negative) == (&meant.numbers, meant.is_negative)
        && meant.stems.iter().all(|stem| said.stems.contains(stem))
}

#[cfg(test)]
mod tests {
    #[test]
    fn another_ending_is_faithful_and_another_number_or_a_lost_word_is_not() {
        let texts = [
            "제모는 5회 99000원이고 예약이 필요해요~",
            "제모는 59,000원이고 예약이 필요합니다.",
            "제모는 5회 99,000원입니다.",
            "제모는 5회 99,000원이고 예약이 필요 없습니다.",
        ];
        let reference = "제모는 5회 99,000원이고 예약이 필요합니다.";
        assert_eq!(
            texts.map(|text| super::keeps_to(text, reference)),
            [true, false, false, false]
        );
    }
}
