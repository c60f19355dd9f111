//! The standard (two-set) Korean keyboard: the keys that type a text, and the slips made on it.

use super::Syllable;

/// The jamo on the keys `a` to `z`.
const JAMO: &str = "ㅁㅠㅊㅇㄷㄹㅎㅗㅑㅓㅏㅣㅡㅜㅐㅔㅂㄱㄴㅅㅕㅍㅈㅌㅛㅋ";
const ROWS: [&str; 3] = [
    "ㅂㅈㄷㄱㅅㅛㅕㅑㅐㅔ",
    "ㅁㄴㅇㄹㅎㅗㅓㅏㅣ",
    "ㅋㅌㅊㅍㅠㅜㅡ",
];
/// A key's jamo, and that with shift.
const SHIFTED: [[char; 2]; 7] = [
    ['ㅂ', 'ㅃ'],
    ['ㅈ', 'ㅉ'],
    ['ㄷ', 'ㄸ'],
    ['ㄱ', 'ㄲ'],
    ['ㅅ', 'ㅆ'],
    ['ㅐ', 'ㅒ'],
    ['ㅔ', 'ㅖ'],
];
/// Two keys, and the vowel or final consonant that they make.
const COMPOUNDS: [[char; 3]; 18] = [
    ['ㅗ', 'ㅏ', 'ㅘ'],
    ['ㅗ', 'ㅐ', 'ㅙ'],
    ['ㅗ', 'ㅣ', 'ㅚ'],
    ['ㅜ', 'ㅓ', 'ㅝ'],
    ['ㅜ', 'ㅔ', 'ㅞ'],
    ['ㅜ', 'ㅣ', 'ㅟ'],
    ['ㅡ', 'ㅣ', 'ㅢ'],
    ['ㄱ', 'ㅅ', 'ㄳ'],
    ['ㄴ', 'ㅈ', 'ㄵ'],
    ['ㄴ', 'ㅎ', 'ㄶ'],
    ['ㄹ', 'ㄱ', 'ㄺ'],
    ['ㄹ', 'ㅁ', 'ㄻ'],
    ['ㄹ', 'ㅂ', 'ㄼ'],
    ['ㄹ', 'ㅅ', 'ㄽ'],
    ['ㄹ', 'ㅌ', 'ㄾ'],
    ['ㄹ', 'ㅍ', 'ㄿ'],
    ['ㄹ', 'ㅎ', 'ㅀ'],
    ['ㅂ', 'ㅅ', 'ㅄ'],
];

fn is_vowel(key: char) -> bool {
    ('ㅏ'..='ㅣ').contains(&key)
}

fn compound(first: char, second: char) -> Option<char> {
    COMPOUNDS
        .iter()
        .find(|known| known[..2] == [first, second])
        .map(|known| known[2])
}

/// One jamo for each key. Other characters stay as they are.
fn keys(text: &str) -> Vec<char> {
    let jamo = text.chars().flat_map(|c| match Syllable::of(c) {
        Some(syllable) => [Some(syllable.onset), Some(syllable.vowel), syllable.coda],
        None => [Some(c), None, None],
    });
    let split = |jamo| match COMPOUNDS.iter().find(|known| known[2] == jamo) {
        Some(known) => [Some(known[0]), Some(known[1])],
        None => [Some(jamo), None],
    };
    jamo.flatten().flat_map(split).flatten().collect()
}

/// The syllable that these keys start with, and how many of them it takes.
fn first_syllable(keys: &[char]) -> Option<(char, usize)> {
    let (&[onset, vowel], _) = keys.split_first_chunk()?;
    let mut syllable = Syllable {
        onset,
        vowel,
        coda: None,
    };
    let (mut composed, mut taken) = (syllable.compose()?, 2);
    for (at, &key) in keys.iter().enumerate().skip(2) {
        match syllable.coda {
            None if is_vowel(key) => match compound(syllable.vowel, key) {
                Some(vowel) => syllable.vowel = vowel,
                None => break,
            },
            // It opens the next syllable.
            _ if keys.get(at + 1).copied().is_some_and(is_vowel) => break,
            None => syllable.coda = Some(key),
            Some(coda) => syllable.coda = compound(coda, key).or(Some(' ')),
        }
        let Some(longer) = syllable.compose() else {
            break;
        };
        (composed, taken) = (longer, at + 1);
    }
    Some((composed, taken))
}

fn typed(mut keys: &[char]) -> String {
    let mut text = String::new();
    while let Some(&key) = keys.first() {
        let (letter, taken) = first_syllable(keys).unwrap_or((key, 1));
        text.push(letter);
        keys = &keys[taken..];
    }
    text
}

fn shifted(key: char) -> Option<char> {
    SHIFTED
        .iter()
        .find(|pair| pair[0] == key)
        .map(|pair| pair[1])
}

/// What these keys would have typed with the keyboard in Korean: `qothd` is 배송.
pub fn as_korean(latin: &str) -> String {
    let key = |c: char| {
        let place = c
            .is_ascii_alphabetic()
            .then(|| c.to_ascii_lowercase() as usize - 'a' as usize);
        let jamo = place.and_then(|place| JAMO.chars().nth(place)).unwrap_or(c);
        shifted(jamo)
            .filter(|_| c.is_ascii_uppercase())
            .unwrap_or(jamo)
    };
    typed(&latin.chars().map(key).collect::<Vec<_>>())
}

/// The keys around this one, and itself with or without shift.
fn beside(key: char) -> Vec<char> {
    let plain = SHIFTED
        .iter()
        .find(|pair| pair[1] == key)
        .map_or(key, |pair| pair[0]);
    // In half keys, as each row starts further to the right.
    let places = ROWS.iter().zip(0i32..).flat_map(|(keys, row)| {
        keys.chars()
            .zip(0i32..)
            .map(move |(key, column)| (key, row, 2 * column + row))
    });
    let Some((_, row, x)) = places.clone().find(|place| place.0 == plain) else {
        return Vec::new();
    };
    let near = places.filter(|place| (place.1 - row).abs() <= 1 && (place.2 - x).abs() <= 2);
    near.map(|place| place.0)
        .chain(shifted(plain))
        .filter(|&other| other != key)
        .collect()
}

/// What may have been meant by a word that was typed with one slip: a key beside the right one, a
/// key too many, a key missed, or two keys out of order.
pub fn slips(word: &str) -> Vec<String> {
    let (keys, mut meant) = (keys(word), Vec::new());
    let mut edit = |range: std::ops::Range<usize>, new: &[char]| {
        meant.push(typed(
            &[&keys[..range.start], new, &keys[range.end..]].concat(),
        ));
    };
    let is_jamo = |key: char| ('ㄱ'..='ㅣ').contains(&key);
    for (at, &key) in keys.iter().enumerate().filter(|(_, key)| is_jamo(**key)) {
        beside(key)
            .into_iter()
            .for_each(|other| edit(at..at + 1, &[other]));
        edit(at..at + 1, &[]);
        JAMO.chars()
            .for_each(|missed| edit(at + 1..at + 1, &[missed]));
        if let Some(&next) = keys.get(at + 1).filter(|next| is_jamo(**next)) {
            edit(at..at + 2, &[next, key]);
        }
    }
    meant.retain(|text| !text.contains(is_jamo));
    meant
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_syllable_is_typed_by_its_keys_whatever_follows() {
        for syllable in '가'..='힣' {
            let text = format!("{syllable}아{syllable}사 1");
            assert_eq!(typed(&keys(&text)), text);
        }
        assert_eq!(as_korean("dlTsms rkqt 3ro?"), "있는 값 3개?");
    }

    #[test]
    fn a_slip_is_one_key_and_a_far_key_is_no_slip() {
        for (typed, meant) in [
            ("셔툴", "셔틀"),
            ("배ㅅ옹", "배송"),
            ("하원", "학원"),
            ("주ㅁ누", "주문"),
        ] {
            assert!(slips(typed).contains(&meant.into()), "{typed}");
        }
        assert!(!slips("배상").contains(&"배송".into()));
    }
}
