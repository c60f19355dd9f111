//! Finds the names of a log's speakers in what they say.

use super::{NAME, final_consonant, is_syllable, lexicon::*, tail};
use crate::corpus::{
    conversation::{Conversation, Labels},
    listed, pattern, speakers,
};
use aho_corasick::AhoCorasick;
use anyhow::Result;
use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    ops::Range,
};

/// With more people than this, many a word is someone's name. A short name then counts by itself
/// only in the dialogues of its owner.
const FEW_PEOPLE: usize = 50;
const LONGEST_NAME: usize = 100;

/// How surely some text is a name.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Form {
    /// Also a word, or one letter: a name only where the words around it say so.
    Doubtful,
    /// A given name or a nickname.
    Short,
    /// A surname with a given name, or a display name of several words.
    Full,
}

fn given_name(name: &str) -> Option<&str> {
    let mut starts = name.char_indices().map(|(at, _)| at).skip(1);
    let (one, two) = (starts.next()?, starts.next());
    let surname = match (name.chars().count(), two) {
        _ if !name.chars().all(is_syllable) => return None,
        (3 | 4, Some(two)) if listed(LONG_SURNAMES, &name[..two]) => two,
        (2 | 3, _) if SURNAMES.contains(&name[..one]) => one,
        _ => return None,
    };
    Some(&name[surname..])
}

fn is_label(word: &str) -> bool {
    listed(NOT_NAMES, word)
        || listed(NOT_NAMES, word.trim_end_matches('님'))
        || speakers::role(word).is_some()
        || speakers::is_system(word)
}

/// The ways in which a display name such as `김민수 대리` occurs in text, in lower case.
fn forms(name: &str) -> Vec<(String, Form)> {
    let name = name.to_ascii_lowercase();
    let words = name
        .split(|c: char| !c.is_alphabetic())
        .filter(|word| !word.is_empty() && !is_label(word));
    let words: Vec<_> = words.collect();
    if name.len() > LONGEST_NAME || words.is_empty() {
        return Vec::new();
    }
    let unless_word = |word: &str, form| {
        let short = word.chars().count() < if word.is_ascii() { 3 } else { 2 };
        (
            word.to_owned(),
            if short || listed(ALSO_WORDS, word) {
                Form::Doubtful
            } else {
                form
            },
        )
    };
    let mut forms = Vec::new();
    if words.len() > 1 {
        forms.extend([name.clone(), words.concat()].map(|whole| unless_word(&whole, Form::Full)));
    } else if name.len() > 4 && name.contains(|c: char| c.is_ascii_digit()) {
        forms.push((name.clone(), Form::Full));
    }
    for word in &words {
        let word = match pattern!("^(.{{2,}}?)(?:{HONORIFICS}|맘|엄마|아빠)$").captures(word) {
            Some(titled) => titled.extract::<1>().1[0],
            None => word,
        };
        let (given, length) = (given_name(word), word.chars().count());
        let like_a_name =
            word.is_ascii() || length == 2 && word.chars().all(|c| NAME_SYLLABLES.contains(c));
        let form = match given {
            Some(_) if length > 2 => Form::Full,
            _ if words.len() == 1 || like_a_name => Form::Short,
            _ => Form::Doubtful,
        };
        // A speaker called A or B is a letter in the text, not a person.
        if word.len() > 1 {
            forms.push(unless_word(word, form));
        }
        forms.extend(given.map(|given| unless_word(given, Form::Short)));
    }
    forms
}

/// The names of everyone in a corpus.
pub struct Names {
    finder: AhoCorasick,
    /// By the finder's pattern number.
    forms: Vec<Form>,
    patterns_of: HashMap<String, Vec<usize>>,
}

/// The names as they count in one conversation.
pub struct Present<'a> {
    names: &'a Names,
    /// The patterns of its speakers; `None` if the corpus has so few that all count.
    own: Option<HashSet<usize>>,
}

impl Names {
    pub fn new(people: &BTreeSet<String>) -> Result<Self> {
        let (mut numbers, mut all) = (BTreeMap::new(), Vec::<(String, Form)>::new());
        let mut patterns_of = HashMap::<_, Vec<_>>::new();
        for person in people {
            for (text, form) in forms(person) {
                let number = *numbers.entry(text.clone()).or_insert(all.len());
                match all.get_mut(number) {
                    Some((_, known)) => *known = form.max(*known),
                    None => all.push((text, form)),
                }
                patterns_of.entry(person.clone()).or_default().push(number);
            }
        }
        let (texts, forms): (Vec<_>, _) = all.into_iter().unzip();
        let finder = AhoCorasick::builder()
            .ascii_case_insensitive(true)
            .build(texts)?;
        Ok(Self {
            finder,
            forms,
            patterns_of,
        })
    }

    pub fn among(&self, conversation: &Conversation) -> Present<'_> {
        let speakers = conversation.messages.iter().map(|message| &message.speaker);
        let own = speakers
            .filter_map(|speaker| self.patterns_of.get(speaker))
            .flatten();
        let few = self.patterns_of.len() <= FEW_PEOPLE && conversation.labels == Labels::Names;
        Present {
            names: self,
            own: (!few).then(|| own.copied().collect()),
        }
    }

    pub fn occur_in(&self, text: &str) -> bool {
        !Present {
            names: self,
            own: None,
        }
        .find(text)
        .is_empty()
    }
}

impl Present<'_> {
    /// Puts [`NAME`] in place of each name.
    pub fn mark(&self, text: String) -> String {
        let found = self.find(&text);
        if found.is_empty() {
            return text;
        }
        let (mut marked, mut done) = (String::new(), 0);
        for name in found {
            if name.start >= done {
                marked.push_str(&text[done..name.start]);
                marked.push(NAME);
            }
            done = done.max(name.end);
        }
        marked + &text[done..]
    }

    /// In order of their starts. They may overlap.
    fn find(&self, text: &str) -> Vec<Range<usize>> {
        if self.names.forms.is_empty() {
            return Vec::new();
        }
        let matches = self
            .names
            .finder
            .find_overlapping_iter(text)
            .filter(|found| {
                let number = found.pattern().as_usize();
                let form = match self.names.forms[number] {
                    Form::Short if self.own.as_ref().is_some_and(|own| !own.contains(&number)) => {
                        Form::Doubtful
                    }
                    form => form,
                };
                is_name(
                    form,
                    tail(&text[..found.start()], 40),
                    &text[found.range()],
                    &text[found.end()..],
                )
            });
        let mut found: Vec<_> = matches.map(|found| found.range()).collect();
        if !found.is_empty() {
            // An e-mail address is masked whole, later.
            let emails: Vec<_> = super::details::emails(text).collect();
            found.retain(|name| {
                let next = emails.partition_point(|email| email.end <= name.start);
                emails
                    .get(next)
                    .is_none_or(|email| email.start > name.start)
            });
        }
        found.sort_by_key(|name| (name.start, Reverse(name.end)));
        found
    }
}

fn is_name(form: Form, before: &str, name: &str, after: &str) -> bool {
    let latin = |c: char| c.is_ascii_alphabetic();
    if name.starts_with(latin) && before.ends_with(latin)
        || name.ends_with(latin) && after.starts_with(latin)
    {
        return false;
    }
    let starts_word = !before.ends_with(is_syllable) || name.starts_with(latin);
    let one_letter = name.chars().count() == 1;
    let ends_word = !after.starts_with(is_syllable);
    let particle = ends_word || pattern!("^(?:{PARTICLES})").is_match(after);
    let honoured = if one_letter {
        pattern!(r"^(?: ?[님씨]| 고객님)(?:[^가-힣]|$|{PARTICLES})").is_match(after)
            && !listed("손 형 주 날 글 솜 불 말 맘", name)
    } else if form == Form::Doubtful {
        // Before a title a word is seldom a name: 우리 팀장님, 이용 고객님.
        pattern!(r"^(?: ?[님씨]|이?(?:쌤|언니|오빠|누나))(?:[^가-힣]|$|{PARTICLES})")
            .is_match(after)
            || name != "우리"
                && pattern!(r"^ ?고객님").is_match(after)
                && !before.ends_with(|c: char| c == ' ' || is_syllable(c))
    } else {
        pattern!(r"^이? ?(?:{HONORIFICS})").is_match(after)
    };
    match form {
        // 이동해 is a name, and 이동해요 is not.
        Form::Full => honoured || starts_word && !is_verb(name, after) || !starts_word && particle,
        Form::Short => {
            let run_on = || pattern!("^(?:[왔갔있없맞]|어디|뭐|안녕|고마|미안)").is_match(after);
            honoured || is_called(name, after) || starts_word && (particle || run_on())
        }
        Form::Doubtful => {
            let called = is_called(name, after) && !pattern!(r"[가-힣] $").is_match(before)
                || !one_letter && is_called(name, after) && after.starts_with('아');
            let as_person =
                !one_letter && pattern!("^(?:이(?:가|는|를|도|의|한테|에게|네 ))").is_match(after);
            let introduced = particle
                && pattern!(r"(?:(?:이름|성함)[은이]? ?:?|상담[원사]|담당자) $|@$")
                    .is_match(before)
                || pattern!(r"(?:^|\s)(?:저는|전|나는|난) $").is_match(before)
                    && pattern!("^(?:입니다|이?[에예]요|이?라고|이?야|인데)").is_match(after);
            starts_word && (honoured || called || as_person || introduced)
        }
    }
}

/// Whether the vocative 아 or 야 follows, as the name's last sound requires.
fn is_called(name: &str, after: &str) -> bool {
    let vocative = match name.chars().next_back().and_then(final_consonant) {
        Some(1..) => '아',
        _ => '야',
    };
    after
        .strip_prefix(vocative)
        .is_some_and(|rest| !rest.starts_with(is_syllable))
}

fn is_verb(name: &str, after: &str) -> bool {
    name.ends_with(['하', '해'])
        && pattern!("^(?:[요서도야고면는기지여주]|세요|시|셨|겠)").is_match(after)
}
