//! Finds street addresses, by road name or by lot, and flats by their 동 and 호.

use super::{final_consonant, numbers::has_unit, spans::Found, tail};
use crate::corpus::{Detail, pattern};
use regex::Captures;

const PROVINCE: &str = "(?:서울|부산|대구|인천|광주|대전|울산|세종|경기|강원|충청[남북]|충[남북]|전라[남북]|전[남북]|경상[남북]|경[남북]|제주)(?:특별자치[시도]|특별시|광역시|[시도])?";
const TOPIC: &str = "주소|배송지|수령지|거주지|사는 ?곳";
const POSTCODE: &str = r"(?:\(?(?-u:\b)[0-9]{5}\)? )?";
const DISTRICT: &str = "(?:[가-힣]{2,4}[시군구읍면]|[중동서남북]구)";
const BUILDING: &str = "[가-힣A-Za-z0-9]{0,15}(?:아파트|빌라|오피스텔|빌딩|타워|맨션|주택|하이츠|캐슬|자이|래미안|푸르지오|힐스테이트|아이파크|[0-9]단지|APT|apt)";
/// `101동 1203호`, `3층`, `B102호` and the like.
const FLAT: &str = "(?:(?:[0-9]{1,4}|[A-Za-z가나다라])동 ?(?:[0-9]{1,2}층 ?)?[0-9]{1,4}호?|[0-9]{3,4}동|(?:지하 ?)?[0-9]{1,3}층(?: ?[0-9]{1,4}호)?|[Bb]?[0-9]{1,4}(?:-[0-9]{1,4})?호|[0-9]{3}-[0-9]{3,4})";

pub fn find(text: &str, asked: &str, found: &mut Found) {
    let street = pattern!(
        r"(?x) (?<name> [가-힣][가-힣0-9·.]{{0,11}}? (?: (?<road>로|길) | (?<lot>동|리|[0-9]가) ) )
            (?: \ ?[0-9]가 )? (?<lane> \ ?[0-9]{{1,4}}[번가나다라마바사]?\ ?길 )? \ ?(?:산\ ?|지하\ ?)?
            (?<number> [0-9]{{1,5}} (?:-[0-9]{{1,4}})? ) (?<marked> \ ?번지 )?"
    );
    let asked = pattern!("{TOPIC}").is_match(asked);
    for parts in street.captures_iter(text) {
        let whole = parts.get_match();
        let (before, after) = (tail(&text[..whole.start()], 120), &text[whole.end()..]);
        let region = pattern!("(?:{POSTCODE}{PROVINCE} ?(?:{DISTRICT} ?){{0,3}}|(?:{DISTRICT} ?){{1,3}})(?:[가-힣]{{1,4}}[0-9]?동 )?$").find(before);
        let region = region.map_or("", |region| region.as_str());
        let rest = pattern!(
            r"^(?:,? ?\([가-힣0-9]+[동가리](?:, ?[^()]{{1,30}})?\)|,? (?:[가-힣A-Za-z0-9]{{1,15}} ){{0,2}}?[가-힣A-Za-z]{{0,15}}?{FLAT}|,? ?{BUILDING}|,{FLAT}){{1,3}}"
        );
        let rest = rest.find(after).map_or("", |rest| rest.as_str());
        let placed = is_region(region)
            || pattern!("^{PROVINCE}?{DISTRICT}..").is_match(&parts["name"])
                && parts["name"].chars().count() > 6;
        let expected = asked || pattern!("(?:{TOPIC})[은는이가요]? ?:? ?$").is_match(before);
        if is_address(
            &parts,
            after,
            placed || expected || pattern!("[호동)]$").is_match(rest),
        ) {
            let start = whole.start() - if is_region(region) { region.len() } else { 0 };
            found.push((start..whole.end() + rest.len(), Detail::Address));
        }
    }

    let flat = pattern!(
        r"(?:{BUILDING} ?)?(?:(?:[0-9]{{1,4}}|[A-Za-z])동 ?[0-9]{{1,4}}호|[가나다라]동 ?[0-9]{{3,4}}호|[0-9]{{3}}동 ?[0-9]{{3,4}}|(?-u:\b)[0-9]{{3,4}}호)|{BUILDING} ?(?:[0-9]{{3,4}}동(?: ?[0-9]{{1,4}}호?)?|[0-9]{{1,4}}-[0-9]{{3,4}}호?)"
    );
    let flats = flat
        .find_iter(text)
        .filter(|flat| !text[flat.end()..].starts_with(['선', '점', '기', '차', '환', '출']));
    found.extend(flats.map(|flat| (flat.range(), Detail::Address)));
}

/// 시, 구 and 면 also end everyday words: 결제시, 남자친구, 그러면.
fn is_region(region: &str) -> bool {
    pattern!("^{POSTCODE}{PROVINCE}").is_match(region)
        || pattern!("[시군구읍] ").is_match(region)
            && !pattern!("(?:친구|[라다냐]구|(?:결제|구매|주문|사용|이용|선택|필요|반드|입력|설정|신청|가입)시) $").is_match(region)
}

/// 로 is also a particle, and 동 and 리 end many nouns, so most shapes need `context` as well.
fn is_address(parts: &Captures, after: &str, context: bool) -> bool {
    let name = &parts["name"];
    let lane = parts.name("lane").is_some() || pattern!("[0-9][번가]?길$").is_match(name);
    if lane || parts.name("marked").is_some() {
        return true;
    }
    let number_ends = pattern!(
        r"^(?:$|[^가-힣A-Za-z0-9.~]|[.~](?:$|[^0-9])|으?로|[이입에예요인]|번[으이에]|까지|앞|근처)"
    );
    if has_unit(after) || !number_ends.is_match(after) {
        return false;
    }
    if parts.name("lot").is_some() {
        let split_lot = name.chars().count() > 2
            && name.ends_with('동')
            && pattern!("^[0-9]{{2,}}-").is_match(&parts["number"]);
        return context || split_lot;
    }
    let adverb = pattern!(
        "^(?:바로|새로|서로|따로|주로|별로|추가로|실제로|[그이제최]대로|절대로|무료로|카드로|택배로|문자로)$|으로$|(?:[는은던한신]|마음|맘|순서|예정|말씀)대로$"
    );
    // After a consonant other than ㄹ the particle would be 으로.
    let stem = name
        .strip_suffix('로')
        .and_then(|stem| stem.chars().next_back());
    let no_particle = stem
        .and_then(final_consonant)
        .is_some_and(|last| last != 'ㄹ');
    let avenue = name.ends_with("대로") && name.chars().count() > 3;
    !adverb.is_match(name) && (context || avenue || no_particle && name.chars().count() > 2)
}
