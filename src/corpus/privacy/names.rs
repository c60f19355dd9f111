//! Finds the names of a log's speakers in what they say.

use super::{NAME, final_consonant, is_syllable, lexicon::*, spans, tail};
use crate::corpus::{
    Detail,
    conversation::{Conversation, Labels},
    listed, pattern, speakers,
};
use aho_corasick::AhoCorasick;
use anyhow::Result;
use std::{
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
        // With a space after the surname: 박 서연.
        let spaced = given
            .filter(|_| length > 2)
            .map(|given| format!("{} {given}", &word[..word.len() - given.len()]));
        forms.extend(spaced.map(|name| (name, Form::Short)));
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
        let found = found.into_iter().map(|name| (name, Detail::Name)).collect();
        spans::replace(&text, found, &NAME.to_string(), drop)
    }

    /// The names may overlap.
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
                let occurrence = Occurrence {
                    before: tail(&text[..found.start()], 40),
                    name: &text[found.range()],
                    after: &text[found.end()..],
                };
                occurrence.is_name(form)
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
        found
    }
}

/// A place where a name's letters occur.
struct Occurrence<'a> {
    before: &'a str,
    name: &'a str,
    after: &'a str,
}

fn is_latin(c: char) -> bool {
    c.is_ascii_alphabetic()
}

impl Occurrence<'_> {
    fn is_name(&self, form: Form) -> bool {
        if self.is_inside_latin_word() {
            return false;
        }
        let is_honoured = self.has_honorific(form);
        match form {
            Form::Full if self.starts_word() => is_honoured || !is_verb(self.name, self.after),
            Form::Full => is_honoured || self.ends_word(),
            Form::Short => {
                let stands_alone =
                    self.starts_word() && (self.ends_word() || self.runs_into_chat());
                is_honoured || stands_alone || is_called(self.name, self.after)
            }
            Form::Doubtful => {
                let is_marked = is_honoured
                    || self.is_addressed()
                    || self.takes_name_suffix()
                    || self.is_introduced();
                self.starts_word() && is_marked
            }
        }
    }

    fn is_inside_latin_word(&self) -> bool {
        let continues_word = self.name.starts_with(is_latin) && self.before.ends_with(is_latin);
        let is_continued = self.name.ends_with(is_latin) && self.after.starts_with(is_latin);
        continues_word || is_continued
    }

    fn is_one_letter(&self) -> bool {
        self.name.chars().count() == 1
    }

    fn starts_word(&self) -> bool {
        !self.before.ends_with(is_syllable) || self.name.starts_with(is_latin)
    }

    /// Whether nothing follows in the word but a particle.
    fn ends_word(&self) -> bool {
        !self.after.starts_with(is_syllable) || pattern!("^(?:{PARTICLES})").is_match(self.after)
    }

    /// Whether a common word of chat follows with no space: 민수어디야.
    fn runs_into_chat(&self) -> bool {
        pattern!("^(?:[왔갔있없맞]|어디|뭐|안녕|고마|미안)").is_match(self.after)
    }

    /// The less sure the form, the fewer titles count.
    fn has_honorific(&self, form: Form) -> bool {
        if self.is_one_letter() {
            let makes_a_word = listed("손 형 주 날 글 솜 불 말 맘", self.name);
            return !makes_a_word
                && pattern!(r"^(?: ?[님씨]| 고객님)(?:[^가-힣]|$|{PARTICLES})")
                    .is_match(self.after);
        }
        if form != Form::Doubtful {
            return pattern!(r"^이? ?(?:{HONORIFICS})").is_match(self.after);
        }
        // Before a job title a word is seldom a name (우리 팀장님), and before 고객님 only if it opens the sentence.
        let opens_sentence = !self.before.ends_with(|c: char| c == ' ' || is_syllable(c));
        let is_customer =
            self.name != "우리" && opens_sentence && pattern!(r"^ ?고객님").is_match(self.after);
        is_customer
            || pattern!(r"^(?: ?[님씨]|이?(?:쌤|언니|오빠|누나))(?:[^가-힣]|$|{PARTICLES})")
                .is_match(self.after)
    }

    /// Whether it is called out. After another word, 야 more often means "it is": 이건 사랑이야.
    fn is_addressed(&self) -> bool {
        let follows_word = pattern!(r"[가-힣] $").is_match(self.before);
        let is_unmistakable = !self.is_one_letter() && self.after.starts_with('아');
        is_called(self.name, self.after) && (!follows_word || is_unmistakable)
    }

    /// Whether it has the 이 that only a name takes before a particle: 하늘이가.
    fn takes_name_suffix(&self) -> bool {
        !self.is_one_letter()
            && pattern!("^(?:이(?:가|는|를|도|의|한테|에게|네 ))").is_match(self.after)
    }

    /// As in `성함은 하늘` or `저는 하늘입니다`.
    fn is_introduced(&self) -> bool {
        let follows_label =
            pattern!(r"(?:(?:이름|성함)[은이]? ?:?|상담[원사]|담당자) $|@$").is_match(self.before);
        let follows_i_am = pattern!(r"(?:^|\s)(?:저는|전|나는|난) $").is_match(self.before);
        let has_copula =
            pattern!("^(?:입니다|이?[에예]요|이?라고|이?야|인데)").is_match(self.after);
        follows_label && self.ends_word() || follows_i_am && has_copula
    }
}

/// Whether the vocative 아 or 야 follows, as the name's last sound requires.
fn is_called(name: &str, after: &str) -> bool {
    let vocative = match name.chars().next_back().and_then(final_consonant) {
        Some(_) => '아',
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
