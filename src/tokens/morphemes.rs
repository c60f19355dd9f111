//! Korean morphemes, by lindera with mecab-ko-dic. The dictionary is built once in the user's cache.

use crate::{progress, storage};
use anyhow::{Context, Result, ensure};
use lindera::{mode::Mode, segmenter::Segmenter};
use lindera_dictionary::{builder::DictionaryBuilder, dictionary::metadata::Metadata};
use std::{fs, io::Read, path::Path};

const SOURCE: &str = "mecab-ko-dic-2.1.1-20180720";
const UPSTREAM: &str = "https://bitbucket.org/eunjeon/mecab-ko-dic/downloads";
const CHECKSUM: &str = "330ad9bb95844846";

pub struct Morphemes(Segmenter);

impl Morphemes {
    pub fn load() -> Result<Self> {
        let folder = storage::cache().join(format!("{SOURCE}-lindera-{}", lindera::get_version()));
        if !folder.exists() {
            build(&folder)?;
        }
        let dictionary = lindera::dictionary::load_fs_dictionary(&folder);
        let dictionary = dictionary.with_context(|| {
            format!(
                "cannot load {}; delete it to build it again",
                folder.display()
            )
        })?;
        Ok(Self(Segmenter::new(Mode::Normal, dictionary, None)))
    }

    /// Each morpheme with the space before it, if any, and its part of speech. Joined, they are the text.
    pub fn tagged<'a>(&self, text: &'a str) -> Result<Vec<(&'a str, String)>> {
        let (mut tagged, mut start) = (Vec::new(), 0);
        for mut token in self
            .0
            .segment(text.into())?
            .into_iter()
            .filter(|token| !token.surface.trim().is_empty())
        {
            let surface = &text[std::mem::replace(&mut start, token.byte_end)..token.byte_end];
            tagged.push((surface, token.get_detail(0).unwrap_or_default().to_owned()));
        }
        Ok(tagged)
    }

    pub fn split(&self, text: &str) -> Result<Vec<String>> {
        Ok(self
            .tagged(text)?
            .into_iter()
            .map(|(surface, _)| surface.trim().into())
            .collect())
    }
}

/// From the archive that `make build` leaves in the cache, or else from its authors.
fn build(folder: &Path) -> Result<()> {
    let kept = storage::cache().join(format!("{SOURCE}.tar.gz"));
    let archive = fs::read(&kept).or_else(|_| download()).with_context(|| {
        format!(
            "cannot download {UPSTREAM}/{SOURCE}.tar.gz; run `make build`, or put that file at {}",
            kept.display()
        )
    })?;
    ensure!(
        storage::checksum(&archive) == CHECKSUM,
        "{SOURCE}.tar.gz is damaged; delete {} if it exists",
        kept.display()
    );
    tracing::info!("building the morpheme dictionary, which is done once");
    let scratch = storage::Scratch::beside(folder)?;
    tar::Archive::new(flate2::read::GzDecoder::new(&archive[..])).unpack(scratch.path())?;
    let built = scratch.path().join("built");
    let metadata = Metadata {
        name: "ko-dic".into(),
        flexible_csv: true,
        ..Default::default()
    };
    DictionaryBuilder::new(metadata).build_dictionary(&scratch.path().join(SOURCE), &built)?;
    // Another process may have got there first.
    fs::rename(built, folder).or_else(|error| {
        if folder.exists() {
            Ok(())
        } else {
            Err(error.into())
        }
    })
}

fn download() -> Result<Vec<u8>> {
    let response =
        reqwest::blocking::get(format!("{UPSTREAM}/{SOURCE}.tar.gz"))?.error_for_status()?;
    let (bar, mut archive) = (
        progress::bytes(
            "downloading mecab-ko-dic",
            response.content_length().unwrap_or(0),
        ),
        Vec::new(),
    );
    bar.wrap_read(response).read_to_end(&mut archive)?;
    Ok(archive)
}
