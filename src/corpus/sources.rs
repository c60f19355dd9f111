//! Finds the files of a corpus in folders and zips, and refuses zip bombs.

use super::{listed, text};
use anyhow::{Context, Result, bail, ensure};
use std::{
    fs::File,
    io::{self, BufReader, Cursor, Read, Seek},
    path::Path,
};
use walkdir::WalkDir;
use zip::{ZipArchive, read::ZipFile};

/// A zip may unpack to this many times its size, nested zips included, or to `ALWAYS_ALLOWED`.
const MAX_RATIO: u64 = 200;
const ALWAYS_ALLOWED: u64 = 64 << 20;
const MAX_DEPTH: usize = 3;
/// A workbook's strings are held in memory.
const MAX_WORKBOOK_BYTES: u64 = 1 << 30;
/// Other files in a folder or zip are passed over.
const EXTENSIONS: &str = "json jsonl ndjson csv tsv txt xlsx xlsm xls zip";

/// One argument of the command line. It can be read more than once.
pub enum Input<'a> {
    Path(&'a Path),
    /// What came through a pipe, in a file with no name, which outlives no kill.
    Copy(&'a Path, File),
    Bytes(&'a str, &'a [u8]),
}

pub trait Seekable: Read + Seek {}
impl<T: Read + Seek> Seekable for T {}

pub enum Content<'a> {
    Text(&'a mut dyn Read),
    Workbook(&'a mut dyn Seekable),
    /// A photo, a manual or the like, which lay beside the logs.
    Other,
}

/// Takes a file's name and its content.
pub type Visit<'a> = dyn FnMut(&str, Content) -> Result<()> + 'a;

impl<'a> Input<'a> {
    pub fn open(path: &'a Path) -> Result<Self> {
        let open = || -> io::Result<Self> {
            let kind = path.metadata()?;
            if kind.is_file() || kind.is_dir() {
                return Ok(Self::Path(path));
            }
            let mut source = File::open(path)?;
            let mut copy = tempfile::tempfile()?;
            io::copy(&mut source, &mut copy)?;
            Ok(Self::Copy(path, copy))
        };
        open().with_context(|| path.display().to_string())
    }

    /// Visits every file, those of a folder or zip in the order of their names.
    pub fn walk(&self, visit: &mut Visit) -> Result<()> {
        let root = match self {
            Self::Path(root) => root,
            Self::Copy(path, copy) => return from_disk(path, copy.try_clone(), visit),
            Self::Bytes(name, bytes) => {
                let size = bytes.len() as u64;
                return Unpacker::new(size, visit)
                    .file(name, &mut Cursor::new(bytes), 0)
                    .context(name.to_string());
            }
        };
        let entries = WalkDir::new(root).follow_links(true).sort_by_file_name();
        let entries = entries.into_iter().filter_entry(|entry| {
            entry.depth() == 0 || !is_hidden(&entry.file_name().to_string_lossy())
        });
        for entry in entries {
            let entry = entry?;
            let (kind, name) = (entry.file_type(), entry.file_name().to_string_lossy());
            if kind.is_file() && (entry.depth() == 0 || is_corpus(&name)) {
                from_disk(entry.path(), File::open(entry.path()), visit)?;
            } else if !kind.is_dir() {
                visit(&name, Content::Other)?;
            }
        }
        Ok(())
    }
}

fn from_disk(shown: &Path, file: io::Result<File>, visit: &mut Visit) -> Result<()> {
    let name = shown.display().to_string();
    let read = || {
        let mut file = file?;
        file.rewind()?;
        Unpacker::new(file.metadata()?.len(), visit).file(&name, &mut BufReader::new(file), 0)
    };
    read().with_context(|| name.clone())
}

/// In lower case, and empty if there is none.
pub fn extension(name: &str) -> String {
    let extension = Path::new(name).extension().unwrap_or_default();
    extension.to_string_lossy().to_lowercase()
}

fn is_hidden(name: &str) -> bool {
    name == "__MACOSX" || name.starts_with("~$") || (name.starts_with('.') && !listed(". ..", name))
}

fn is_corpus(name: &str) -> bool {
    listed(EXTENSIONS, &extension(name))
        && !listed("readme.txt license.txt licence.txt", &name.to_lowercase())
}

fn is_zip(head: &[u8]) -> bool {
    head.starts_with(b"PK\x03\x04") || head.starts_with(b"PK\x05\x06")
}

/// Opens one file on disk, and all that is packed in it.
struct Unpacker<'a, 'b> {
    /// Bytes that may still be unpacked.
    allowance: u64,
    visit: &'a mut Visit<'b>,
}

impl<'a, 'b> Unpacker<'a, 'b> {
    fn new(size: u64, visit: &'a mut Visit<'b>) -> Self {
        let allowance = size.saturating_mul(MAX_RATIO).max(ALWAYS_ALLOWED);
        Self { allowance, visit }
    }

    fn file(&mut self, name: &str, file: &mut dyn Seekable, depth: usize) -> Result<()> {
        let mut head = Vec::new();
        file.take(4).read_to_end(&mut head)?;
        file.rewind()?;
        if head == b"\xd0\xcf\x11\xe0" {
            bail!("is an old .xls workbook or has a password; save it as .xlsx with none");
        } else if !is_zip(&head) {
            return (self.visit)(name, Content::Text(file));
        }
        let mut zip =
            ZipArchive::new(file).context("the zip or workbook is damaged or cut short")?;
        let size = declared_size(&mut zip)?;
        self.allowance = self.allowance.checked_sub(size).with_context(|| {
            format!("unpacks to over {MAX_RATIO} times its size; if you trust it, unpack it first")
        })?;
        if zip.index_for_name("xl/workbook.xml").is_none() {
            ensure!(
                depth < MAX_DEPTH,
                "zips are nested more than {MAX_DEPTH} deep; unpack them first"
            );
            return self.entries(&mut zip, depth);
        }
        ensure!(
            size <= MAX_WORKBOOK_BYTES,
            "the workbook unpacks to over 1 GiB; save it as CSV"
        );
        // The workbook's reader would trust the declared sizes.
        for index in 0..zip.len() {
            io::copy(&mut Declared::new(zip.by_index(index)?), &mut io::sink())?;
        }
        let file = zip.into_inner();
        file.rewind()?;
        (self.visit)(name, Content::Workbook(file))
    }

    fn entries(&mut self, zip: &mut ZipArchive<&mut dyn Seekable>, depth: usize) -> Result<()> {
        let mut entries = Vec::new();
        for index in 0..zip.len() {
            let entry = zip.by_index_raw(index)?;
            // Korean Windows writes names in CP949, and does not say so.
            let raw = entry.name_raw();
            let name =
                str::from_utf8(raw).map_or_else(|_| encoding_rs::EUC_KR.decode(raw).0, Into::into);
            let parts: Vec<_> = name.split(['/', '\\']).map(str::to_owned).collect();
            if entry.is_file() && !parts.iter().any(|part| is_hidden(part)) {
                entries.push((parts, index));
            }
        }
        entries.sort();
        for (parts, index) in entries {
            let name = parts.join("/");
            if parts.last().is_some_and(|last| is_corpus(last)) {
                self.entry(&name, zip, index, depth).context(name)?;
            } else {
                (self.visit)(&name, Content::Other)?;
            }
        }
        Ok(())
    }

    fn entry(
        &mut self,
        name: &str,
        zip: &mut ZipArchive<&mut dyn Seekable>,
        index: usize,
        depth: usize,
    ) -> Result<()> {
        let entry = zip
            .by_index(index)
            .context("cannot be unpacked here; unpack the zip first")?;
        let (head, mut content) = text::peek(Declared::new(entry))?;
        if !is_zip(&head) && extension(name) != "xls" {
            return (self.visit)(name, Content::Text(&mut content));
        }
        let mut copy = tempfile::tempfile()?;
        io::copy(&mut content, &mut copy)?;
        copy.rewind()?;
        self.file(name, &mut BufReader::new(copy), depth + 1)
    }
}

fn declared_size(zip: &mut ZipArchive<&mut dyn Seekable>) -> Result<u64> {
    (0..zip.len()).try_fold(0u64, |sum, index| {
        Ok(sum.saturating_add(zip.by_index_raw(index)?.size()))
    })
}

/// A zip entry that may not be larger than it claims.
struct Declared<'a, R: Read> {
    left: u64,
    entry: ZipFile<'a, R>,
}

impl<'a, R: Read> Declared<'a, R> {
    fn new(entry: ZipFile<'a, R>) -> Self {
        Self {
            left: entry.size(),
            entry,
        }
    }
}

impl<R: Read> Read for Declared<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.entry.read(buffer)?;
        let left = self.left.checked_sub(count as u64);
        self.left = left.ok_or_else(|| io::Error::other("is larger than the zip declares"))?;
        Ok(count)
    }
}
