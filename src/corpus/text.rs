//! Bytes to text, and text to numbered lines of bounded length.

use super::pattern;
use crate::dialogue::normalise;
use anyhow::{Context, Result, ensure};
use encoding_rs::{EUC_KR, Encoding, UTF_8, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use std::io::{self, BufRead, BufReader, Cursor, Read};

/// The most that one line, row, message or JSON record may hold.
const RECORD_BYTES: usize = 16 << 20;
const HEAD_BYTES: u64 = 64 << 10;

/// Refuses a record that has grown to an absurd size.
pub fn check_size(bytes: usize) -> io::Result<()> {
    if bytes <= RECORD_BYTES {
        return Ok(());
    }
    let limit = RECORD_BYTES >> 20;
    Err(io::Error::other(format!(
        "a single line, message or record is over the limit of {limit} MiB"
    )))
}

/// The start of a stream, and the whole stream.
pub fn peek<R: Read>(mut reader: R) -> io::Result<(Vec<u8>, impl Read + use<R>)> {
    let mut head = Vec::new();
    reader.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok((head.clone(), Cursor::new(head).chain(reader)))
}

/// The stream as UTF-8. What claims to be UTF-8 passes unchecked, so that a reader can name the
/// line of a bad byte.
pub fn decode<R: Read>(reader: R) -> Result<impl Read + use<R>> {
    let (head, reader) = peek(reader)?;
    let mut detector = chardetng::EncodingDetector::new();
    detector.feed(&head, false);
    let guess = detector.guess(Some(b"kr"), true);
    // Damaged UTF-8 gets a guess too, which would read it as nonsense.
    let (sample, used, _) = guess.decode(&head);
    let damage = sample.trim_end_matches('\u{fffd}').find('\u{fffd}');
    ensure!(
        [UTF_8, UTF_16LE, UTF_16BE].contains(&used) || (used == EUC_KR && damage.is_none()),
        "line {}: the text is damaged, or not UTF-8, UTF-16 or CP949; save it as UTF-8",
        head[..Encoding::utf8_valid_up_to(&head)]
            .split(|&byte| byte == b'\n')
            .count()
    );
    Ok(DecodeReaderBytesBuilder::new()
        .encoding((guess == EUC_KR).then_some(guess))
        .bom_override(true)
        .utf8_passthru(true)
        .strip_bom(true)
        .build(reader))
}

/// Normalises text and drops terminal colour codes. Calls `damaged` for each character that could
/// not be decoded, as normalising drops those too.
pub fn clean(text: &str, mut damaged: impl FnMut()) -> String {
    text.matches(char::REPLACEMENT_CHARACTER)
        .for_each(|_| damaged());
    normalise(&pattern!(r"\x1b\[[0-9;]*m").replace_all(text, ""))
}

/// Lines that end in LF, CRLF or CR.
pub struct Lines<'a> {
    reader: BufReader<&'a mut dyn Read>,
    after_cr: bool,
    /// Of the line last read, from 1.
    pub number: u64,
}

impl<'a> Lines<'a> {
    pub fn new(text: &'a mut dyn Read) -> Self {
        Self {
            reader: BufReader::new(text),
            after_cr: false,
            number: 0,
        }
    }

    pub fn read(&mut self) -> Result<Option<String>> {
        self.number += 1;
        self.read_line()
            .with_context(|| format!("line {}", self.number))
    }

    fn read_line(&mut self) -> Result<Option<String>> {
        if self.after_cr && self.reader.fill_buf()?.first() == Some(&b'\n') {
            self.reader.consume(1);
        }
        let mut line = Vec::new();
        loop {
            let buffer = self.reader.fill_buf()?;
            if buffer.is_empty() && line.is_empty() {
                return Ok(None);
            }
            let end = buffer.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
            let length = end.unwrap_or(buffer.len());
            line.extend_from_slice(&buffer[..length]);
            check_size(line.len())?;
            self.after_cr = buffer.get(length) == Some(&b'\r');
            let done = end.is_some() || buffer.is_empty();
            self.reader.consume(length + usize::from(end.is_some()));
            if done {
                let line = String::from_utf8(line).ok();
                return line.map(Some).context(
                    "the text is damaged, or changes its encoding here; save it as UTF-8",
                );
            }
        }
    }
}
