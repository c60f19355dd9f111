//! Streams the records of JSON and JSON Lines, holding one dialogue at a time.

use super::{Format, records};
use crate::corpus::{conversation::Collector, listed, text::check_size};
use anyhow::{Result, anyhow};
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use std::{
    cell::Cell,
    fmt,
    io::{self, BufReader, Read},
};

/// Fields whose arrays hold a file's dialogues.
const WRAPPERS: &str = "data document info dialogues";

pub fn read(text: &mut dyn Read, format: Option<Format>, out: &mut dyn Collector) -> Result<()> {
    let record_bytes = Cell::new(0);
    let mut stream = Stream {
        format,
        out,
        record_bytes: &record_bytes,
        failure: None,
    };
    let text = BufReader::new(Metered {
        text,
        record_bytes: &record_bytes,
    });
    let mut parser = serde_json::Deserializer::from_reader(text);
    let error = loop {
        let step = match parser.end() {
            Ok(()) => return Ok(()),
            Err(error) if error.is_io() => Err(error),
            Err(_) => Node {
                stream: &mut stream,
                required: true,
            }
            .deserialize(&mut parser),
        };
        if let Err(error) = step {
            break error;
        }
    };
    let (line, column) = (error.line(), error.column());
    let cause = error.to_string();
    let cause = cause.trim_end_matches(&format!(" at line {line} column {column}"));
    Err(match stream.failure {
        Some(failure) => failure,
        None if line == 0 => anyhow!("{cause}"),
        None if error.is_eof() => anyhow!("line {line}: the JSON is cut short ({cause})"),
        None if error.is_syntax() => {
            anyhow!("line {line}, column {column}: invalid JSON ({cause})")
        }
        None => anyhow!("line {line}: {cause}"),
    })
}

/// Counts the bytes read since the last record ended, and fails when they are too many.
struct Metered<'a> {
    text: &'a mut dyn Read,
    record_bytes: &'a Cell<usize>,
}

impl Read for Metered<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        check_size(self.record_bytes.get())?;
        let count = self.text.read(buffer)?;
        self.record_bytes.update(|bytes| bytes + count);
        Ok(count)
    }
}

struct Stream<'a> {
    format: Option<Format>,
    out: &'a mut dyn Collector,
    record_bytes: &'a Cell<usize>,
    /// The collector's error, which serde cannot carry.
    failure: Option<anyhow::Error>,
}

/// A value that is a record, or an array or object around records. Visiting it tells whether it was.
struct Node<'a, 'b> {
    stream: &'a mut Stream<'b>,
    /// False under a wrapper's name, which a record may also use for a field of its own.
    required: bool,
}

impl Node<'_, '_> {
    fn other<E: de::Error>(&self) -> Result<bool, E> {
        if self.required {
            Err(E::custom(records::expected(self.stream.format)))
        } else {
            Ok(false)
        }
    }
}

impl<'de> DeserializeSeed<'de> for Node<'_, '_> {
    type Value = bool;

    fn deserialize<D: de::Deserializer<'de>>(self, parser: D) -> Result<bool, D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Node<'_, '_> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a dialogue")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<bool, A::Error> {
        // One record makes it a list of records, and so does none at all.
        let (mut records, mut others) = (false, false);
        loop {
            let required = self.required || records;
            match items.next_element_seed(Node {
                stream: self.stream,
                required,
            })? {
                Some(true) if others => {
                    return Err(de::Error::custom(
                        "an item before this one is not a dialogue",
                    ));
                }
                Some(true) => records = true,
                Some(false) => others = true,
                None => return Ok(!others),
            }
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<bool, A::Error> {
        let (mut record, mut wraps) = (Map::new(), false);
        while let Some(name) = fields.next_key::<String>()? {
            if listed(WRAPPERS, &name) {
                wraps |= fields.next_value_seed(Node {
                    stream: self.stream,
                    required: false,
                })?;
            } else {
                record.insert(name, fields.next_value::<Value>()?);
            }
        }
        let invalid = |error| de::Error::custom(format!("{error:#}"));
        let kept = if let Some(conversation) =
            records::conversation(&record, self.stream.format).map_err(invalid)?
        {
            self.stream.out.keep(conversation)
        } else if let Some(row) = records::sentences(&record).map_err(invalid)? {
            self.stream.out.keep_sentences(row)
        } else {
            return if wraps { Ok(true) } else { self.other() };
        };
        self.stream.record_bytes.set(0);
        self.stream.failure = kept.err();
        match self.stream.failure {
            Some(_) => Err(de::Error::custom("stopped")),
            None => Ok(true),
        }
    }

    fn visit_str<E: de::Error>(self, _: &str) -> Result<bool, E> {
        self.other()
    }

    fn visit_u64<E: de::Error>(self, _: u64) -> Result<bool, E> {
        self.other()
    }

    fn visit_i64<E: de::Error>(self, _: i64) -> Result<bool, E> {
        self.other()
    }

    fn visit_f64<E: de::Error>(self, _: f64) -> Result<bool, E> {
        self.other()
    }

    fn visit_bool<E: de::Error>(self, _: bool) -> Result<bool, E> {
        self.other()
    }

    fn visit_unit<E: de::Error>(self) -> Result<bool, E> {
        self.other()
    }
}
