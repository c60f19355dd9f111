//! Edits to a `tokenizer.json`: the markers that training adds, and the mending of KoBART's.

use crate::{
    dialogue::{compatibility_jamo, prompt},
    storage,
};
use anyhow::{Result, ensure};
use regex::Regex;
use serde_json::{Value, json};
use std::{collections::HashMap, sync::LazyLock};

/// Further styles are only named in the prompt.
const MOST_STYLE_TOKENS: usize = 64;

/// Whether an added token steers the model, as `</s>` and `[CLS]` do. KoBART marks emoticons as
/// special too, so that flag does not tell.
pub fn is_control(token: &str) -> bool {
    static CONTROL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(</?[A-Za-z_|][\w|]*>|\[[A-Za-z]{3,}\d*\])$").expect("a valid pattern")
    });
    CONTROL.is_match(token)
}

/// A BPE or WordPiece vocabulary maps tokens to ids; a Unigram one lists `[token, score]`.
pub struct TokenizerJson(pub(super) Value);

impl TokenizerJson {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let json: Value = storage::parse_json("tokenizer.json", bytes)?;
        let vocabulary = &json["model"]["vocab"];
        let sound =
            json["added_tokens"].is_array() && (vocabulary.is_object() || vocabulary.is_array());
        ensure!(
            sound,
            "tokenizer.json has no vocabulary, or no list of added tokens"
        );
        Ok(Self(json))
    }

    pub fn into_string(self) -> String {
        self.0.to_string()
    }

    pub fn added(&self) -> impl Iterator<Item = (u32, String)> {
        let tokens = self.0["added_tokens"].as_array().into_iter().flatten();
        tokens.filter_map(|token| {
            Some((
                token["id"].as_u64()? as u32,
                token["content"].as_str()?.to_owned(),
            ))
        })
    }

    /// The model's own tokens, in no order.
    pub fn tokens(&self) -> Vec<(u32, &str)> {
        match &self.0["model"]["vocab"] {
            Value::Object(ids) => ids
                .iter()
                .filter_map(|(token, id)| Some((id.as_u64()? as u32, token.as_str())))
                .collect(),
            other => (0..)
                .zip(other.as_array().into_iter().flatten())
                .filter_map(|(id, entry)| Some((id, entry[0].as_str()?)))
                .collect(),
        }
    }

    /// One more than the highest id.
    pub fn size(&self) -> usize {
        let ids = self
            .tokens()
            .into_iter()
            .map(|(id, _)| id)
            .chain(self.added().map(|(id, _)| id));
        ids.max().map_or(0, |id| id as usize + 1)
    }

    /// Gives tokens new texts, wherever they are named, and keeps their ids.
    pub fn rename(&mut self, names: &HashMap<String, String>) {
        fn walk(json: &mut Value, names: &HashMap<String, String>) {
            match json {
                Value::String(text) => {
                    if let Some(name) = names.get(text) {
                        text.clone_from(name);
                    }
                }
                Value::Array(items) => items.iter_mut().for_each(|item| walk(item, names)),
                Value::Object(fields) => {
                    if fields.keys().any(|key| names.contains_key(key)) {
                        let renamed =
                            |(key, value)| (names.get(&key).cloned().unwrap_or(key), value);
                        *fields = std::mem::take(fields).into_iter().map(renamed).collect();
                    }
                    fields.values_mut().for_each(|value| walk(value, names));
                }
                _ => {}
            }
        }
        walk(&mut self.0, names);
    }

    fn append(&mut self, token: &str, id: usize) {
        match &mut self.0["model"]["vocab"] {
            Value::Object(ids) => _ = ids.insert(token.into(), id.into()),
            Value::Array(entries) => entries.push(json!([token, -100.0])),
            _ => {}
        }
    }

    fn edit_added(&mut self, edit: impl FnOnce(&mut Vec<Value>)) {
        self.0["added_tokens"].as_array_mut().map(edit);
    }

    /// Makes a base model's tokenizer ready to train: every id keeps its meaning, and new ones may follow.
    pub fn prepare(&mut self, styles: usize) {
        // Added tokens are numbered from the end of the model's own, so they must join those first.
        let own = self.tokens().len() as u32;
        for (id, token) in self
            .added()
            .filter(|&(id, _)| id >= own)
            .collect::<Vec<_>>()
        {
            self.append(&token, id as usize);
        }
        let kobart = self.0["model"]["type"]
            .as_str()
            .is_none_or(|kind| kind == "BPE")
            && self.0["pre_tokenizer"]["type"] == "Metaspace"
            && self.0["normalizer"].to_string().contains("\"NFKC\"");
        if kobart {
            self.mend_kobart();
        }
        for marker in prompt::MARKERS.into_iter().chain([prompt::STYLE]) {
            self.add_marker(marker);
        }
        (0..styles.min(MOST_STYLE_TOKENS))
            .for_each(|number| self.add_marker(&prompt::style_start(number)));
        self.0["truncation"] = Value::Null;
        self.0["padding"] = Value::Null;
    }

    /// In a spare slot if there is one. A marker takes the space before it, which saves a token.
    fn add_marker(&mut self, marker: &str) {
        if self.added().any(|(_, token)| token == marker) {
            return;
        }
        let spare = self.added().find(|(_, token)| token.starts_with("<unused"));
        let id = spare.as_ref().map_or(self.size(), |&(id, _)| id as usize);
        match spare {
            Some((_, token)) => self.rename(&[(token, marker.into())].into()),
            None => self.append(marker, id),
        }
        self.edit_added(|added| {
            added.retain(|token| token["id"] != id);
            added.push(json!({
                "id": id, "content": marker, "special": true,
                "single_word": false, "lstrip": true, "rstrip": false, "normalized": false,
            }));
            added.sort_by_key(|token| token["id"].as_u64());
        });
    }

    /// KoBART's tokenizer damages chat: NFKC changes `ㅋㅋ` and fuses `ㅋㅠ`, emoticons are special
    /// tokens that bring a space with them, and an unknown character is lost.
    fn mend_kobart(&mut self) {
        self.edit_added(|added| {
            added.retain(|token| token["content"].as_str().is_some_and(is_control))
        });
        self.0["normalizer"] = json!({"type": "NFC"});

        // The tokens that were learnt for NFKC's jamo now stand for the keyboard's. An emoticon
        // of the same text, such as `ㅠㅠ`, swaps names with them.
        let keyboard = |token: &str| {
            token
                .chars()
                .map(|c| compatibility_jamo(c).unwrap_or(c))
                .collect::<String>()
        };
        let mut names = HashMap::new();
        for (_, token) in self
            .tokens()
            .into_iter()
            .filter(|&(_, token)| keyboard(token) != token)
        {
            names.insert(keyboard(token), token.to_owned());
            names.insert(token.to_owned(), keyboard(token));
        }
        for merge in self.0["model"]["merges"]
            .as_array_mut()
            .into_iter()
            .flatten()
        {
            if let Some((left, right)) = merge.as_str().and_then(|merge| merge.split_once(' ')) {
                *merge = json!([left, right]);
            }
        }
        self.rename(&names);

        let size = self.size();
        for byte in 0..=255 {
            self.append(&format!("<0x{byte:02X}>"), size + byte);
        }
        self.0["model"]["type"] = "BPE".into();
        self.0["model"]["byte_fallback"] = true.into();
        self.0["decoder"] = json!({"type": "Sequence", "decoders": [
            {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
            {"type": "ByteFallback"},
            {"type": "Fuse"},
            {"type": "Strip", "content": " ", "start": 1, "stop": 0},
        ]});
    }
}
