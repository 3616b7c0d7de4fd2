//! A file of any size as entries: one alone, or a head that holds the digests of its parts.

use serde_json::Value;
use zeroize::Zeroizing;

use super::bundle::PART_KIND;
use super::label::envelope_in;
use super::sealing::{Secrets, content_key, outer_members};
use super::writer::Contents;
use super::{
    ArtifactId, Bundle, Entry, Label, MAX_PLAINTEXT_BYTES, Plaintext, Role, Undecryptable,
};
use crate::{Code, Digest, PublicKey, Refusal, SecretKey, json, random_bytes};

/// The plaintext in each part but the last.
pub const PART_BYTES: usize = 2 << 20;
/// The longest name of a file.
const MAX_NAME_BYTES: usize = 1024;
/// A head's plaintext is a list of these: the seed of the parts' key, and then their digests.
const ITEM_BYTES: usize = 32;

/// Encrypts one version of a file.
pub struct FileSealer {
    members: Value,
    secrets: Secrets,
    label: Label,
    bundle: Bundle,
    part_key: PublicKey,
    manifest: Zeroizing<Vec<u8>>,
    parts: u32,
}

impl FileSealer {
    /// Refuses now whatever [`Self::finish`] would refuse of these arguments.
    pub fn new(
        artifact: &ArtifactId,
        kind: &str,
        name: Option<&str>,
        readers: Vec<PublicKey>,
    ) -> Result<Self, Refusal> {
        let name = name.map(|name| json::nfc(name).into_owned());
        if name.as_ref().is_some_and(|name| !(1..=MAX_NAME_BYTES).contains(&name.len())) {
            let message = format!("a file's name has 1 to {MAX_NAME_BYTES} bytes");
            return Err(Code::VaultEntryInvalid.because(message));
        }
        if kind == PART_KIND {
            return Err(Code::VaultEntryInvalid.because("that kind is for the parts of files"));
        }
        let secrets = Secrets::draw(readers.len());
        let members = outer_members(&secrets, artifact, kind, &readers)?;
        Entry::check_kind(kind)?;
        let seed = Zeroizing::new(random_bytes());
        Ok(Self {
            bundle: Bundle::of(artifact, members["vault-entry/id"].as_str().unwrap_or_default()),
            members,
            secrets,
            label: Label { name, size: 0, readers },
            part_key: SecretKey::from_seed(&seed).public(),
            manifest: seed.to_vec().into(),
            parts: 0,
        })
    }

    /// The bundle of its parts.
    pub fn bundle(&self) -> &Bundle {
        &self.bundle
    }

    /// The entry for a whole file of at most [`MAX_PLAINTEXT_BYTES`], which needs no parts.
    pub fn whole(mut self, writer: &SecretKey, bytes: &[u8]) -> Result<Entry, Refusal> {
        self.label.size = bytes.len() as u64;
        self.label.seal_into(&mut self.members, 0, &self.secrets, writer);
        Entry::encrypted(self.members, &self.secrets, Some(writer), bytes)
    }

    /// The entry for the next [`PART_BYTES`] of the file, or for the rest of it.
    pub fn part(&mut self, bytes: &[u8]) -> Result<Entry, Refusal> {
        let follows_whole_parts = self.label.size.is_multiple_of(PART_BYTES as u64);
        if !follows_whole_parts || !(1..=PART_BYTES).contains(&bytes.len()) {
            let message = format!("each part but the last has {PART_BYTES} bytes");
            return Err(Code::VaultEntryInvalid.because(message));
        }
        if self.manifest.len() + ITEM_BYTES > MAX_PLAINTEXT_BYTES {
            let message = format!("a file holds {} bytes at most", self.label.size);
            return Err(Code::PayloadTooLarge.because(message));
        }
        let part =
            Entry::seal(&self.bundle.part_id(self.parts), PART_KIND, bytes, &[self.part_key])?;
        self.manifest.extend(part.digest().0);
        self.label.size += bytes.len() as u64;
        self.parts += 1;
        Ok(part)
    }

    /// The head of the parts so far. A relay takes it once it has them all.
    pub fn finish(mut self, writer: &SecretKey) -> Result<Entry, Refusal> {
        if self.parts == 0 {
            return self.whole(writer, b"");
        }
        self.label.seal_into(&mut self.members, self.parts, &self.secrets, writer);
        Entry::encrypted(self.members, &self.secrets, Some(writer), &self.manifest)
    }
}

/// An entry that has proved intact.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct OpenFile {
    /// The key that signed it, if one did.
    pub writer: Option<PublicKey>,
    /// Entries from [`Entry::seal_signed`] have none.
    pub label: Option<Label>,
    /// Its bytes, or the way to them.
    pub contents: FileContents,
}

/// A file's bytes, or the way to them.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum FileContents {
    /// They were all in the entry.
    Whole(Plaintext),
    /// They are in these parts, in this order.
    InParts(Vec<Part>),
}

/// What a head says of one of its parts.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Part {
    /// Its artifact id.
    pub id: ArtifactId,
    digest: Digest,
    bytes: u64,
    seed: Zeroizing<[u8; ITEM_BYTES]>,
}

impl OpenFile {
    /// The length of the file.
    pub fn size(&self) -> u64 {
        match &self.contents {
            FileContents::Whole(bytes) => bytes.len() as u64,
            FileContents::InParts(parts) => parts.iter().map(|part| part.bytes).sum(),
        }
    }

    /// Itself, if one of `writers` signed it.
    pub fn written_by(self, writers: &[PublicKey]) -> Result<Self, Undecryptable> {
        match self.writer.ok_or(Undecryptable::Unsigned)? {
            writer if writers.contains(&writer) => Ok(self),
            other => Err(Undecryptable::UnexpectedWriter(other)),
        }
    }

    pub(super) fn into_whole(self) -> Result<Plaintext, Undecryptable> {
        match self.contents {
            FileContents::Whole(bytes) => Ok(bytes),
            FileContents::InParts(_) => Err(Undecryptable::InParts),
        }
    }
}

impl Part {
    /// The part's bytes, if `entry` is the very one that the head's writer put in this place.
    pub fn open(&self, entry: &Entry) -> Result<Plaintext, Undecryptable> {
        let opened = (entry.digest() == self.digest)
            .then(|| entry.open(&SecretKey::from_seed(&self.seed)).ok())
            .flatten();
        opened.filter(|bytes| bytes.len() as u64 == self.bytes).ok_or(Undecryptable::Altered)
    }
}

impl Entry {
    /// Opens a file of any size, whoever wrote it. See [`OpenFile::written_by`].
    pub fn open_file(&self, key: &SecretKey) -> Result<OpenFile, Undecryptable> {
        let content_key = content_key(&self.outer, key)?;
        let opened = || {
            let Contents { writer, plaintext } = self.decrypt_with(&content_key)?;
            if envelope_in(&self.outer).is_none() {
                let contents = FileContents::Whole(plaintext);
                return Some(OpenFile { writer, label: None, contents });
            }
            let (label, labeller) = Label::open(&self.outer, &content_key)?;
            let contents = match self.role() {
                Role::Head(bundle, count) => {
                    FileContents::InParts(parts(&plaintext, &bundle, count, label.size)?)
                }
                _ => FileContents::Whole(plaintext),
            };
            let size = label.size;
            Some(OpenFile { writer, label: Some(label), contents })
                .filter(|file| writer == Some(labeller) && file.size() == size)
        };
        opened().ok_or(Undecryptable::Altered)
    }
}

fn parts(manifest: &[u8], bundle: &Bundle, count: u32, size: u64) -> Option<Vec<Part>> {
    let ([seed, digests @ ..], []) = manifest.as_chunks::<ITEM_BYTES>() else { return None };
    let whole = PART_BYTES as u64;
    if digests.len() as u64 != u64::from(count) || size.div_ceil(whole) != u64::from(count) {
        return None;
    }
    let part = |(index, digest): (u32, &[u8; ITEM_BYTES])| Part {
        id: bundle.part_id(index),
        digest: Digest(*digest),
        bytes: whole.min(size - u64::from(index) * whole),
        seed: Zeroizing::new(*seed),
    };
    Some((0..).zip(digests).map(part).collect())
}
