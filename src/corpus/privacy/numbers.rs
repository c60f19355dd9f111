//! Finds numbers that identify someone, and tells them from prices, dates and model names.

use super::{spans::Found, tail};
use crate::corpus::{Detail, pattern};

/// What a count or a measure is followed by.
const UNITS: &str = "[만천억]? ?(?:원|달러|엔|위안|유로|포인트)|[만천억]|개월|시간|퍼센트|[개명회장권곡병잔살세년월일시분초점배평건뷰위대]";
/// Names of numbers that are private however short.
const KINDS: &str = "(?:주문|송장|배송|등기|계좌|카드|예약|접수|회원|고객|여권|면허|인증|비밀|통관|고유|승인|주민|등록|전화|폰|우편) ?번호|비번|뒷 ?(?:자리|번호)|연락처|(?i:(?:order|tracking|account|card|phone) ?(?:number|no|id|#))";
/// Words that come before a longer one.
const HOLDERS: &str = "번호|전화|계좌|송장|주문|은행|뱅크|농협|국민|신한|우체국|택배|통운";
const DATE: &str = r"(?:19|20)?[0-9]{2}[-. ](?:0?[1-9]|1[0-2])[-. ](?:0?[1-9]|[12][0-9]|3[01])";
const PACKED_DATE: &str = "(?:19|20)[0-9]{2}(?:0[1-9]|1[0-2])(?:0[1-9]|[12][0-9]|3[01])";

/// Whether `after` makes the number before it a quantity.
pub fn has_unit(after: &str) -> bool {
    pattern!(
        r"(?x) ^ (?: (?-x:{UNITS}) | % | ,[0-9]{{3}} | :[0-9]{{2}}
            | \ (?-x:{UNITS}) (?: [^가-힣] | $ | [이입에을은도만] | 으로 | 짜리 | 정도 )
            | \ ?(?i:won|krw|usd|[kmc]?m|k?g|[kmgt]b|[kmg]?hz|mah|ml|px|rpm|dpi) (?:[^A-Za-z]|$) )"
    )
    .is_match(after)
}

fn is_digit(c: char) -> bool {
    c.is_ascii_digit()
}

pub fn find(text: &str, asked: &str, found: &mut Found) {
    let phone = pattern!(
        r"(?x) (?: \+?82[-.\ ]{{0,3}}(?:\(0\)\ ?|0)? | \(?0 ) (?: 1[016789] | 2 | [3-6][1-5] | [78]0 | 50[0-9]? )
                \)? \ ?[-./_~,·]?\ ? [0-9*]{{3,4}} \ ?[-./_~,·]?\ ? [0-9*]{{4}}
            | \+[0-9]{{1,3}} (?:[-.\ ]\(?[0-9]{{1,4}}\)?){{2,3}} [-.\ ][0-9]{{4}}
            | 0\ 1\ 0(?:\ [0-9]){{8}}
            | 1(?:5(?:22|33|44|66|77|88|99)|6(?:00|44|6[168]|70|88)|8(?:11|33|55|77|99))[-.\ ][0-9]{{4}}"
    );
    let resident = pattern!(
        r"[0-9]{{2}}(?:0[1-9]|1[0-2])[0-3][0-9](?: ?[-.]? ?[1-8][0-9*xX]{{6}}| ?- ?[1-8]\**)"
    );
    for (pattern, detail) in [(phone, Detail::Phone), (resident, Detail::ResidentNumber)] {
        for number in pattern.find_iter(text) {
            let (before, after) = (&text[..number.start()], &text[number.end()..]);
            let counted = detail == Detail::Phone
                && !number.as_str().starts_with(['0', '+', '('])
                && has_unit(after);
            if !before.ends_with(is_digit) && !after.starts_with(is_digit) && !counted {
                found.push((number.range(), detail));
            }
        }
    }

    let asked = pattern!("{KINDS}").is_match(asked);
    let joined = pattern!(r"[A-Za-z0-9*]+(?:(?:[-._]| - )[A-Za-z0-9*]+)*");
    let spaced =
        pattern!(r"(?-u:\b)[0-9]{{2,}}(?:[ -][0-9*]{{2,}})* [0-9*]{{2,}}(?:[ -][0-9*]{{2,}})*");
    for number in joined.find_iter(text).chain(spaced.find_iter(text)) {
        let (before, after) = (tail(&text[..number.start()], 60), &text[number.end()..]);
        let mut code = number.as_str();
        if has_unit(after)
            && let Some((rest, _quantity)) = code.rsplit_once(' ')
        {
            code = rest;
        }
        let range = number.start()..number.start() + code.len();
        if is_private(before, code, &text[range.end..], asked) {
            found.push((range, Detail::OtherNumber));
        }
    }
}

fn is_private(before: &str, code: &str, after: &str, asked: bool) -> bool {
    let digits = code.matches(is_digit).count();
    if digits < 4 || is_date(code) {
        return false;
    }
    let groups: Vec<_> = code
        .split(|c: char| !is_digit(c))
        .filter(|group| !group.is_empty())
        .collect();
    let longest = groups.iter().map(|group| group.len()).max().unwrap_or(0);
    let lettered = code.contains(|c: char| c.is_ascii_alphabetic());
    let measured = has_unit(after)
        || has_unit(code.trim_start_matches(|c: char| is_digit(c) || c == '-' || c == '.'));
    let priced = before.trim_end().ends_with(['₩', '$', '\\', '￦']);
    if (measured || priced)
        && groups.len() <= 2
        && longest <= 11
        && !(code.starts_with('0') && longest > 6)
    {
        return false;
    }

    const GAP: &str = r"(?:[은는이가요도]|입니다|이?[에예]요|(?i:is)|[\s:#=.,()\[\]'-])*$";
    if pattern!("(?:{KINDS}){GAP}").is_match(before) {
        return true;
    }
    let round = groups
        .iter()
        .all(|group| group.ends_with("00") || group.len() == 1);
    let years = groups
        .iter()
        .all(|group| pattern!("^(?:1[0-9]|20)[0-9]{{2}}$").is_match(group));
    if round && !lettered || years && digits <= 8 && groups.is_sorted() && !asked {
        return false;
    }
    if digits >= 6 && pattern!("(?:{HOLDERS}){GAP}").is_match(before)
        || asked && (longest >= 6 || !lettered && !years)
    {
        return true;
    }
    let starred = code.contains("***");
    match groups.len() {
        _ if starred => true,
        _ if lettered => digits >= 9 && longest >= 4 || longest >= 7,
        1 => digits >= 7 && !pattern!("^{PACKED_DATE}$").is_match(code),
        // Prices or sizes, and a decimal.
        _ if groups.iter().all(|group| group.ends_with('0')) => false,
        2 if code.contains('.') => false,
        2 if code.contains(' ') => digits >= 10,
        2 => digits >= 9 || digits >= 7 && groups[1].len() >= 4,
        _ => {
            let list_of_years = years
                && !code.contains('-')
                && groups
                    .iter()
                    .all(|year| year.starts_with(['1', '2']) && *year >= "1900");
            digits >= 10 && (longest >= 4 || code.contains('-')) && !list_of_years
        }
    }
}

/// A date or a range of dates, with or without a time.
fn is_date(code: &str) -> bool {
    pattern!(
        r"^(?:(?:{DATE})(?: ?[- ] ?(?:{DATE}|[0-9]{{1,2}}(?:[-.][0-9]{{1,2}})?)|T[0-9]{{2}})?|{PACKED_DATE}(?:-{PACKED_DATE}| [0-2][0-9](?:[0-5][0-9])?)|[01]?[0-9]\.[0-3]?[0-9] ?- ?[01]?[0-9]\.[0-3]?[0-9])$"
    )
    .is_match(code)
}
