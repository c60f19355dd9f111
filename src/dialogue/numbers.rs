//! Reads numbers however they are spelt: `3,000`, `3천` and `삼천` are one number.

use super::pattern;
use std::ops::Range;

/// Native words for a count of days.
const DAYS: [(&str, f64); 7] = [
    ("이틀", 2.0),
    ("사흘", 3.0),
    ("나흘", 4.0),
    ("닷새", 5.0),
    ("일주일", 7.0),
    ("열흘", 10.0),
    ("보름", 15.0),
];
/// Native numerals, from one. They count only before a counter such as 개.
const NATIVE: [&str; 12] = [
    "한", "두", "세", "네", "다섯", "여섯", "일곱", "여덟", "아홉", "열", "열한", "열두",
];

pub struct Number {
    /// In the text, without the unit.
    pub range: Range<usize>,
    pub value: f64,
    /// The word itself means days, as 이틀 does.
    pub counts_days: bool,
}

pub fn find(text: &str) -> Vec<Number> {
    let number = pattern!(
        r"(?x) (?<weeks> [1-9]주일 )
          | (?<digits> (?: [0-9]+ (?:,[0-9]{{3}})* (?:\.[0-9]+)? [십백천만억]* ) (?: \ ?[0-9]+[천백] )? )
          | \b (?<sino> [일이삼사오육칠팔구십백천만]* [십백천만] [일이삼사오육칠팔구]? ) \ ?원
          | (?<days> 이틀|사흘|나흘|닷새|일주일|열흘|보름 )
          | \b (?<native> 열[한두]?|한|두|세|네|다섯|여섯|일곱|여덟|아홉 ) \ ?(?:개|명|시|달|장|마리|살|병|잔|권|번째|벌|칸) (?:[^가-힣]|$|[간에은는이가도만씩까부로요예입반당째])"
    );
    let read = |found: regex::Captures| {
        let (spelling, value) = if let Some(word) = found.name("days") {
            (
                word,
                DAYS.iter().find(|(name, _)| *name == word.as_str())?.1,
            )
        } else if let Some(word) = found.name("weeks") {
            (word, 7.0 * value(word.as_str().trim_end_matches("주일")))
        } else if let Some(word) = found.name("native") {
            (
                word,
                1.0 + NATIVE.iter().position(|name| *name == word.as_str())? as f64,
            )
        } else {
            let spelling = found.name("digits").or(found.name("sino"))?;
            (spelling, value(spelling.as_str()))
        };
        Some(Number {
            range: spelling.range(),
            counts_days: found.name("days").or(found.name("weeks")).is_some(),
            value,
        })
    };
    number.captures_iter(text).filter_map(read).collect()
}

/// Of digits and Sino-Korean numerals, such as `1만 8천`.
fn value(spelling: &str) -> f64 {
    // The sum of finished 만 and 억 groups, the sum within the open group, and the digits not yet multiplied.
    let (mut total, mut group, mut digits) = (0.0, 0.0, String::new());
    for c in spelling.chars() {
        let multiplier = match c {
            '십' => 1e1,
            '백' => 1e2,
            '천' => 1e3,
            '만' => 1e4,
            '억' => 1e8,
            _ => {
                let numeral = "일이삼사오육칠팔구"
                    .chars()
                    .zip('1'..)
                    .find(|&(name, _)| name == c);
                digits.extend(
                    numeral
                        .map(|(_, digit)| digit)
                        .or((c.is_ascii_digit() || c == '.').then_some(c)),
                );
                continue;
            }
        };
        let count: Option<f64> = std::mem::take(&mut digits).parse().ok();
        if multiplier < 1e4 {
            group += count.unwrap_or(1.0) * multiplier;
        } else {
            total += (std::mem::take(&mut group) + count.unwrap_or(0.0)).max(count.unwrap_or(1.0))
                * multiplier;
        }
    }
    total + group + digits.parse().unwrap_or(0.0)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_number_has_one_value_in_every_spelling() {
        let values = |text| -> Vec<f64> {
            super::find(text)
                .iter()
                .map(|number| number.value)
                .collect()
        };
        assert_eq!(values("3,000원 3천원 삼천 원 3000"), [3000.0; 4]);
        assert_eq!(
            values("1만8천원, 1만 8천 원, 1.8만, 만팔천원"),
            [18_000.0; 4]
        );
        assert_eq!(
            values("이틀 두 개 2~3일 5만 3개월"),
            [2.0, 2.0, 2.0, 3.0, 50_000.0, 3.0]
        );
        assert!(values("네 시술 이원화 병원 모두 개봉해 두시면").is_empty());
    }
}
