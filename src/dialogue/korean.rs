//! One spelling for text that looks the same.

use std::{collections::HashMap, sync::LazyLock};
use unicode_normalization::{UnicodeNormalization, char::decompose_compatible};

/// Composes Hangul (NFC), writes lone jamo as a keyboard does, drops invisible and damaged
/// characters, and leaves one space between words. Unlike NFKC it keeps `ㅋㅠ` apart.
pub fn normalise(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    let mut gap = false;
    for c in text.chars().filter(|&c| !is_noise(c)).nfc() {
        if c.is_whitespace() {
            gap = !out.is_empty();
        } else if let Some(c) = keyboard_form(c) {
            if std::mem::take(&mut gap) {
                out.push(' ');
            }
            out.push(c);
        }
    }
    out
}

/// For text that is shown word for word: composed and rid of noise, with its lines and spaces kept.
pub fn tidy(text: &str) -> String {
    let lines = text.replace("\r\n", "\n").replace('\r', "\n");
    let tidy: String = lines.chars().filter(|&c| !is_noise(c)).nfc().collect();
    tidy.trim().into()
}

const ONSETS: &str = "ㄱㄲㄴㄷㄸㄹㅁㅂㅃㅅㅆㅇㅈㅉㅊㅋㅌㅍㅎ";
const CODAS: &str = "ㄱㄲㄳㄴㄵㄶㄷㄹㄺㄻㄼㄽㄾㄿㅀㅁㅂㅄㅅㅆㅇㅈㅊㅋㅌㅍㅎ";

/// A Hangul syllable as the jamo on a keyboard.
#[derive(Clone, Copy)]
pub struct Syllable {
    pub onset: char,
    pub vowel: char,
    pub coda: Option<char>,
}

impl Syllable {
    pub fn of(c: char) -> Option<Self> {
        let code = ('가'..='힣')
            .contains(&c)
            .then(|| c as usize - '가' as usize)?;
        // Every jamo takes three bytes.
        let nth = |list: &str, n: usize| list[3 * n..].chars().next();
        Some(Self {
            onset: nth(ONSETS, code / 588)?,
            vowel: char::from_u32('ㅏ' as u32 + (code / 28 % 21) as u32)?,
            coda: (code % 28).checked_sub(1).and_then(|n| nth(CODAS, n)),
        })
    }

    /// `None` if a jamo cannot stand in its place.
    pub fn compose(self) -> Option<char> {
        let onset = ONSETS.find(self.onset)? / 3;
        let vowel = ('ㅏ'..='ㅣ')
            .contains(&self.vowel)
            .then(|| self.vowel as usize - 'ㅏ' as usize)?;
        let coda = self
            .coda
            .map_or(Some(0), |coda| Some(CODAS.find(coda)? / 3 + 1))?;
        char::from_u32('가' as u32 + (onset * 588 + vowel * 28 + coda) as u32)
    }
}

/// Spells alike the syllables that sound alike, as typing errors mix them up: `결재` and `결제`,
/// `왓어` and `왔어`.
pub fn by_sound(c: char) -> char {
    if !('가'..='힣').contains(&c) {
        return c;
    }
    let at = c as u32 - '가' as u32;
    let vowel = match at / 28 % 21 {
        1 | 3 | 7 => 5, // ㅐ ㅒ ㅖ as ㅔ
        10 | 15 => 11,  // ㅙ ㅞ as ㅚ
        other => other,
    };
    let last = match at % 28 {
        2 | 24 => 1,                 // ㄲ ㅋ as ㄱ
        6 => 4,                      // ㄶ as ㄴ
        19 | 20 | 22 | 23 | 25 => 7, // ㅅ ㅆ ㅈ ㅊ ㅌ as ㄷ
        18 | 26 => 17,               // ㅄ ㅍ as ㅂ
        other => other,
    };
    char::from_u32('가' as u32 + at / 588 * 588 + vowel * 28 + last).unwrap_or(c)
}

/// Controls, zero-width and direction marks, fillers, U+FFFD and noncharacters. The zero-width
/// joiner stays, as emoji need it.
fn is_noise(c: char) -> bool {
    (c.is_control() && !c.is_whitespace())
        || matches!(c, '\u{ad}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}'
            | '\u{2060}' | '\u{2066}'..='\u{2069}' | '\u{115f}' | '\u{1160}' | '\u{3164}'
            | '\u{feff}' | '\u{fdd0}'..='\u{fdef}' | '\u{fffc}'..='\u{ffff}')
}

/// `None` for an archaic conjoining jamo, which has no form that stands alone.
fn keyboard_form(c: char) -> Option<char> {
    match c {
        '\u{11a8}'..='\u{11c2}' => CODAS.chars().nth(c as usize - 0x11a8),
        '\u{1100}'..='\u{11ff}' | '\u{a960}'..='\u{a97f}' | '\u{d7b0}'..='\u{d7ff}' => {
            compatibility_jamo(c)
        }
        _ => Some(c),
    }
}

/// The keyboard's jamo that NFKC turns into the conjoining jamo `c`: `ㅋ` for U+110F.
pub fn compatibility_jamo(c: char) -> Option<char> {
    static ORIGINS: LazyLock<HashMap<char, char>> = LazyLock::new(|| {
        let mut origins = HashMap::new();
        for jamo in '\u{3131}'..='\u{318e}' {
            decompose_compatible(jamo, |conjoining| {
                origins.insert(conjoining, jamo);
            });
        }
        origins
    });
    ORIGINS.get(&c).copied()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn decomposed_hangul_is_composed_and_chat_jamo_stay() {
        let text = "먹었엉 ㅋㅋ ㅋㅠ 👨‍👩‍👧";
        assert_eq!(normalise(&text.nfd().collect::<String>()), text);
    }

    #[test]
    fn stray_jamo_become_keyboard_jamo() {
        assert_eq!(
            normalise("\u{110f}\u{110f} \u{1172} \u{11ab}"),
            "ㅋㅋ ㅠ ㄴ"
        );
    }

    #[test]
    fn noise_goes_and_spaces_collapse() {
        assert_eq!(
            normalise("\u{feff} 안\u{fffd}녕\r\n\u{1b}\t 뭐해\u{a0}"),
            "안녕 뭐해"
        );
    }
}
