//! Proof, for one request to one relay, that the caller holds a key.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::json;

use crate::{
    Claim, Claimant, Code, Digest, InvalidText, Pool, PoolSize, PublicKey, Refusal, SecretKey,
    Signature, b64, json, random_bytes,
};

/// How far a proof's time may be from the relay's, in milliseconds.
const FRESH_MS: i64 = 60_000;
/// Anyone can make proofs for an author's listing. The reserve is for the holders of passports.
const SPENT: PoolSize = PoolSize { public: 60_000, reserve: 40_000, share: 15_000 };

/// What a [`KeyProof`] vouches for.
#[derive(Debug, Clone, Copy)]
pub struct ProvenRequest<'a> {
    /// The `relay_key` of the relay that is asked, so that it cannot pass the proof on.
    pub relay: PublicKey,
    /// The HTTP method, in upper case.
    pub method: &'a str,
    /// What is asked for, in the words that the route's documentation gives.
    pub resource: &'a str,
    /// The request's body.
    pub body: &'a [u8],
}

/// Written `<key>.<Unix time in milliseconds>.<nonce>.<signature>`.
#[derive(Debug, Clone)]
pub struct KeyProof {
    key: PublicKey,
    issued_at_ms: i64,
    nonce: [u8; 16],
    signature: Signature,
}

impl KeyProof {
    /// A proof for one use.
    pub fn new(key: &SecretKey, request: ProvenRequest<'_>, now: Timestamp) -> Self {
        let (issued_at_ms, nonce) = (now.as_millisecond(), random_bytes());
        let signature = key.sign(signing_text(request, issued_at_ms, nonce));
        Self { key: key.public(), issued_at_ms, nonce, signature }
    }

    /// The key that it claims to be made with.
    pub fn key(&self) -> PublicKey {
        self.key
    }
}

fn signing_text(request: ProvenRequest<'_>, issued_at_ms: i64, nonce: [u8; 16]) -> String {
    json::canonical(&json!({
        "schema": "agora-key-proof.v1",
        "relay": request.relay,
        "method": request.method,
        "resource": request.resource,
        "body": Digest::of(request.body),
        "issued-at-ms": issued_at_ms,
        "nonce": b64::encode(nonce),
    }))
}

impl FromStr for KeyProof {
    type Err = InvalidText;

    fn from_str(text: &str) -> Result<Self, InvalidText> {
        let read = || {
            let [key, time, nonce, signature] =
                text.split('.').collect::<Vec<_>>().try_into().ok()?;
            Some(Self {
                key: key.parse().ok()?,
                issued_at_ms: time.parse().ok()?,
                nonce: b64::decode_array(nonce)?,
                signature: signature.parse().ok()?,
            })
        };
        read().ok_or_else(|| InvalidText::new(text, "a key proof: key.time.nonce.signature"))
    }
}

impl fmt::Display for KeyProof {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { key, issued_at_ms, nonce, signature } = self;
        write!(formatter, "{key}.{issued_at_ms}.{}.{signature}", b64::encode(nonce))
    }
}

/// Takes each proof once.
#[derive(Debug)]
pub(crate) struct KeyProofs(Mutex<Spent>);

#[derive(Debug)]
struct Spent {
    /// Proofs older than this may have been taken and forgotten, by this process or the last.
    horizon_ms: i64,
    by_time: BTreeMap<(i64, [u8; 16]), Claim>,
    room: Pool,
}

impl KeyProofs {
    /// Proofs made before `started_at` are refused: an earlier process may have taken them.
    pub(crate) fn new(started_at: Timestamp) -> Self {
        Self(Mutex::new(Spent {
            horizon_ms: started_at.as_millisecond(),
            by_time: BTreeMap::new(),
            room: Pool::new("key proofs in a minute", SPENT),
        }))
    }

    /// Checks that `proof` is `holder`'s, for `request`, fresh and unused, and uses it up.
    pub(crate) fn spend(
        &self,
        proof: &KeyProof,
        holder: PublicKey,
        request: ProvenRequest<'_>,
        claimant: Claimant,
        now: Timestamp,
    ) -> Result<(), Refusal> {
        let refuse =
            |problem: &str| Err(Code::Unauthorized.because(format!("the key proof {problem}")));
        let KeyProof { key, issued_at_ms, nonce, signature } = *proof;
        let now_ms = now.as_millisecond();
        if key != holder {
            return refuse(&format!("must be made with the key {holder}"));
        }
        if !(now_ms - FRESH_MS..=now_ms + FRESH_MS).contains(&issued_at_ms) {
            return refuse(&format!("is more than a minute from the relay's time, {now:.0}"));
        }
        if !key.verifies(signing_text(request, issued_at_ms, nonce), &signature) {
            return refuse("is not signed for this request to this relay");
        }
        let mut spent = self.0.lock();
        while let Some((&(oldest_ms, _), _)) = spent.by_time.first_key_value()
            && oldest_ms < now_ms - FRESH_MS
        {
            spent.by_time.pop_first();
            spent.horizon_ms = spent.horizon_ms.max(oldest_ms + 1);
        }
        if issued_at_ms < spent.horizon_ms || spent.by_time.contains_key(&(issued_at_ms, nonce)) {
            return refuse("was used before, or is older than the relay's start; make a new one");
        }
        let place = spent.room.take(claimant, 1)?;
        spent.by_time.insert((issued_at_ms, nonce), place);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Rank;

    #[test]
    fn strangers_leave_room_for_passports_and_get_theirs_back_in_a_minute() {
        let (key, start) = (SecretKey::from_seed(&[1; 32]), Timestamp::UNIX_EPOCH);
        let proofs = KeyProofs::new(start);
        proofs.0.lock().room = Pool::new("proofs", PoolSize { public: 2, reserve: 1, share: 1 });
        let spend = |rank, address: u8, now| {
            let request =
                ProvenRequest { relay: key.public(), method: "GET", resource: "r", body: b"" };
            let claimant = Claimant { rank, client: Some([192, 0, 2, address].into()) };
            let proof = KeyProof::new(&key, request, now);
            proofs.spend(&proof, key.public(), request, claimant, now).map_err(|no| no.code())
        };
        assert_eq!(spend(Rank::Stranger, 1, start), Ok(()));
        assert_eq!(spend(Rank::Stranger, 1, start), Err(Code::RateLimited));
        assert_eq!(spend(Rank::Stranger, 2, start), Ok(()));
        assert_eq!(spend(Rank::Stranger, 3, start), Err(Code::Overloaded));
        assert_eq!(spend(Rank::Known, 1, start), Ok(()));
        assert_eq!(spend(Rank::Stranger, 1, Timestamp::from_second(61).unwrap()), Ok(()));
    }
}
