//! The vault's bodies, as the OpenAPI document describes them.
#![expect(dead_code, reason = "these only describe what the core's types write")]

use utoipa::ToSchema;

/// An `agora-vault-entry.v1`.
#[derive(ToSchema)]
#[schema(as = VaultEntry)]
pub(in crate::api) struct SealedEntry {
    #[schema(example = "agora-vault-entry.v1")]
    schema: String,
    #[schema(rename = "schema/v", example = 1)]
    version: u32,
    #[schema(rename = "vault-entry/id")]
    entry_id: String,
    #[schema(rename = "artifact/id")]
    artifact: String,
    #[schema(rename = "artifact/kind", example = "file.v1")]
    kind: String,
    encryption: Encryption,
    /// In unpadded base64url.
    ciphertext: String,
}

/// An entry without its ciphertext.
#[derive(ToSchema)]
#[schema(as = VaultOutline)]
struct Outline {
    #[schema(example = "agora-vault-entry.v1")]
    schema: String,
    #[schema(rename = "schema/v", example = 1)]
    version: u32,
    #[schema(rename = "vault-entry/id")]
    entry_id: String,
    #[schema(rename = "artifact/id")]
    artifact: String,
    #[schema(rename = "artifact/kind", example = "file.v1")]
    kind: String,
    encryption: Encryption,
}

#[derive(ToSchema)]
#[schema(as = VaultEncryption)]
struct Encryption {
    profile: String,
    aead: String,
    #[schema(rename = "key-wrap")]
    key_wrap: String,
    nonce: String,
    #[schema(rename = "aad/profile", nullable = false)]
    aad_profile: Option<String>,
    #[schema(rename = "ciphertext/sha256")]
    digest: String,
    #[schema(rename = "key-envelopes")]
    envelopes: Vec<Envelope>,
}

/// The content key for one recipient, or a file's label.
#[derive(ToSchema)]
#[schema(as = VaultKeyEnvelope)]
struct Envelope {
    #[schema(rename = "key-envelope/id")]
    id: String,
    #[schema(rename = "recipient/hint")]
    hint: String,
    #[schema(rename = "ephemeral/public", nullable = false)]
    ephemeral: Option<String>,
    #[schema(rename = "wrapped-key")]
    wrapped: String,
}

/// A stored entry, as a list describes it.
#[derive(ToSchema)]
#[schema(as = VaultItem)]
pub(in crate::api) struct Item {
    #[schema(rename = "artifact/id")]
    artifact: String,
    #[schema(rename = "artifact/kind")]
    kind: String,
    #[schema(rename = "vault-entry/id")]
    entry_id: String,
    #[schema(rename = "stored/at", format = DateTime)]
    stored_at: String,
    /// Only in the list of deleted entries.
    #[schema(rename = "deleted/at", format = DateTime, nullable = false)]
    deleted_at: Option<String>,
    /// It names this version of the artifact.
    #[schema(rename = "ciphertext/sha256")]
    digest: String,
    /// The length of the entry's canonical form, without its parts.
    bytes: u64,
    #[schema(nullable = false)]
    outline: Option<Outline>,
}

#[derive(ToSchema)]
#[schema(as = VaultList)]
pub(in crate::api) struct ItemList {
    artifacts: Vec<Item>,
    /// The `since` of the next page, if there is one.
    #[schema(nullable = false)]
    next_cursor: Option<String>,
    used: Holdings,
    quota: Holdings,
}

/// A number of entries, parts included, and the bytes of their canonical forms.
#[derive(ToSchema)]
#[schema(as = VaultHoldings)]
struct Holdings {
    entries: u64,
    bytes: u64,
}

/// The entries of all subjects that have one artifact id.
#[derive(ToSchema)]
#[schema(as = VaultLookUp)]
pub(in crate::api) struct Namesakes {
    entries: Vec<SealedEntry>,
    /// The `since` of the next page, if there is one.
    #[schema(nullable = false)]
    next_cursor: Option<String>,
}
