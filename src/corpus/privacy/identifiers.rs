//! Finds passwords, door codes, ids, birthdays, plates, passports and disguised phone numbers.

use super::{numbers::has_unit, spans::Found};
use crate::corpus::{Detail, pattern};

/// Labels after which any Latin word or code is private.
const SECRET: &str = r"비밀 ?번호|비번|암호|패스워드|아이디|계정|닉네임|인스타(?:그램)?|텔레그램|카톡|카카오톡|인증 ?(?:번호|코드|키)|(?:보안|접속|확인|복구|출입|초대|쿠폰|할인) ?(?:코드|번호|키)|코드|토큰|시리얼(?: ?넘버|번호)?|일련 ?번호|핀 ?번호|여권(?: ?번호)?|면허 ?번호|사번|학번|(?i:(?-u:\b)(?:password|passwd|passcode|pwd?|pin|id|username|login|otp|cv[cv]|token|secret|api[ _-]?key|passport)(?-u:\b))";
/// Labels after which a code of digits is.
const DOOR: &str = "현관문?|도어 ?[락록]|출입문?|대문|사물함|보관함|택배함|금고|락커|자물쇠";
/// What stands between a label and its value.
const GAP: &str = r#"(?:[은는이가도를을요]|입니다|이?[에예]요|(?i: is)|[\s:=,()\['"])*"#;
const VALUE: &str = r"[A-Za-z0-9#*@_][A-Za-z0-9!@#$%^&*_+.?-]{2,}";
const DATE: &str = r"(?:[0-9]{2,4} ?년 ?)?[0-9]{1,2} ?월 ?[0-9]{1,2} ?일|(?:[0-9]{2,4}[-./] ?)?[0-9]{1,2}[-./] ?[0-9]{1,2}|[0-9]{8}|[0-9]{6}|[0-9]{4}(?-u:\b)";

/// `asked` is the turn before, which may hold the label.
pub fn find(text: &str, asked: &str, found: &mut Found) {
    let mut add = |pattern: &regex::Regex, detail, is_private: &dyn Fn(&str, &str) -> bool| {
        for value in pattern
            .captures_iter(text)
            .filter_map(|parts| parts.name("value"))
        {
            let code = value.as_str().trim_end_matches(['.', '?']);
            if is_private(code, &text[value.end()..]) {
                found.push((value.start()..value.start() + code.len(), detail));
            }
        }
    };
    let always = |_: &str, _: &str| true;
    // `비밀번호는 100자 이내` gives a quantity, and `카톡 ID` a second label.
    let is_code = |code: &str, after: &str| {
        let is_quantity = code.bytes().all(|byte| byte.is_ascii_digit())
            && (has_unit(after) || after.starts_with(['자', '번']) && code.len() < 4);
        !is_quantity
            && code.contains(|c: char| c.is_ascii_alphanumeric())
            && !pattern!("^(?:{SECRET}|https?)$").is_match(code)
    };

    add(
        pattern!("(?:(?:{SECRET}){GAP})+(?<value>{VALUE})"),
        Detail::Secret,
        &is_code,
    );
    add(
        pattern!(
            "(?:{DOOR}){GAP}(?:(?:종|별|샵|키|열쇠|호출|번호){GAP})*(?<value>[#*]?[0-9][0-9#*]{{3,}})"
        ),
        Detail::Secret,
        &is_code,
    );
    add(
        pattern!(r"(?<value>[#*][0-9]{{4,8}}[#*]|(?-u:\b)[0-9]{{4,8}}#)"),
        Detail::Secret,
        &always,
    );
    if pattern!("(?:{SECRET}|{DOOR}).{{0,20}}(?:[?]|세요|부탁|까요|나요|뭐)").is_match(asked)
    {
        add(
            pattern!(r"^(?:[네넵예][ ,.]*)?(?<value>{VALUE}) ?(?:입니다|이?[에예]?요)?\W*$"),
            Detail::Secret,
            &is_code,
        );
    }

    add(
        pattern!("(?:생년 ?월일|생일|생신|출생일){GAP}(?<value>{DATE})"),
        Detail::Birthday,
        &|_, after| !after.starts_with('원'),
    );
    add(
        pattern!("(?<value>{DATE}|[0-9]{{2,4}} ?년) ?생(?:[^가-힣]|$|[이입인])"),
        Detail::Birthday,
        &always,
    );
    if pattern!("생년 ?월일|생일이").is_match(asked) {
        add(
            pattern!("(?<value>{DATE})"),
            Detail::Birthday,
            &|_, after| !has_unit(after),
        );
    }

    let plate = pattern!(
        r"(?<value>(?-u:\b)[0-9]{{2,3}} ?[가나다라마거너더러머버서어저고노도로모보소오조구누두루무부수우주바사아자배하허호] ?[0-9]{{4}})(?-u:\b)"
    );
    add(plate, Detail::OtherNumber, &|_, after| !has_unit(after));
    add(
        pattern!(r"(?-u:\b)(?<value>(?i:[MSRODG][0-9]{{3}}[A-Z0-9][0-9]{{4}}))(?-u:\b)"),
        Detail::OtherNumber,
        &always,
    );

    // A mobile number with letters or Korean numerals for digits, or any sign between them.
    const DIGIT: &str = "[0-9OoIl공영빵일이삼사오육륙칠팔구]|하나|둘|셋|넷";
    const BETWEEN: &str = "(?:[^0-9A-Za-z가-힣]{0,3}|[ ]?(?:에|의|다시)[ ]?)";
    let phone = pattern!(
        "(?:^|[^0-9])(?<value>[0Oo공영빵]{BETWEEN}(?:[1Il일]|하나){BETWEEN}[0Oo공영빵](?:{BETWEEN}(?:{DIGIT})){{7,8}})"
    );
    add(phone, Detail::Phone, &|_, after| {
        !after.starts_with(|c: char| c.is_ascii_digit())
    });
}
