//! Regular expressions and word lists, for the modules that read Korean by rule.

/// A regular expression that is compiled once. Its arguments are those of `format!`.
macro_rules! pattern {
    ($($source:tt)+) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
            regex::Regex::new(&format!($($source)+)).expect("a constant pattern is valid")
        });
        &*PATTERN
    }};
}
pub(crate) use pattern;

/// Whether `word` is in `list`, whose words are set apart by white space.
pub(crate) fn listed(list: &str, word: &str) -> bool {
    list.split_ascii_whitespace().any(|entry| entry == word)
}
