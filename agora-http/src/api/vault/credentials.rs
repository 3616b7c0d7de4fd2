//! What opens a subject's vault: a token, or a passport together with a key proof.

use agora_core::vault::{Access, Passport, Vault};
use agora_core::{Claimant, Code, KeyProof, Rank, Rights, b64};
use axum::http::HeaderMap;

use crate::PASSPORT_HEADER;
use crate::api::error::Answer;
use crate::api::extract::key_proof;
use crate::api::visitor::Visitor;

/// Room for the largest passport in base64url, indentation and all.
const MAX_HEADER_BYTES: usize = 8192;

pub(super) struct Credentials {
    /// `None` for the holder of a token.
    passport: Option<Box<(Passport, KeyProof)>>,
    /// What the request counts as, once [`Credentials::screen`] or [`Credentials::spend`] has passed.
    pub(super) claimant: Claimant,
}

impl Credentials {
    /// Refuses a request that shows neither.
    pub(super) fn shown(visitor: Visitor, headers: &HeaderMap) -> Answer<Self> {
        let refuse = |message: &str| Code::Unauthorized.because(message);
        if visitor.caller.rights != Rights::Anonymous {
            return Ok(Self { passport: None, claimant: visitor.claimant() });
        }
        let encoded = headers.get(PASSPORT_HEADER).ok_or_else(|| {
            refuse("a subject's vault needs the client token, the operator token or a passport")
        })?;
        let proof = key_proof(headers)?
            .ok_or_else(|| refuse("a passport counts only together with an Agora-Key-Proof"))?;
        let text = (encoded.to_str().ok())
            .filter(|encoded| encoded.len() <= MAX_HEADER_BYTES)
            .and_then(b64::decode)
            .ok_or_else(|| refuse("Agora-Passport must be unpadded base64url, of 8 KiB at most"))?;
        Ok(Self {
            passport: Some(Box::new((Passport::parse(&text)?, proof))),
            claimant: Claimant { rank: Rank::Known, ..visitor.claimant() },
        })
    }

    /// What can be checked before a body is read.
    pub(super) fn screen(&self, vault: &Vault, access: Access<'_>) -> Answer<()> {
        let Some(shown) = &self.passport else { return Ok(()) };
        Ok(vault.screen(&shown.0, &shown.1, access)?)
    }

    pub(super) fn spend(&self, vault: &Vault, access: Access<'_>, body: &[u8]) -> Answer<()> {
        let Some(shown) = &self.passport else { return Ok(()) };
        Ok(vault.authorize(&shown.0, &shown.1, access, body, self.claimant)?)
    }
}
