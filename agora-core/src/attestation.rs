//! A relay's signed statement of what it answered to a query.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::shape::{self, Violation, ensure};
use crate::{
    Code, Digest, Identity, Parameters, PublicKey, Query, RecordId, Refusal, Scope, Signature, Use,
    b64, json, time,
};

const ID_PREFIX: &str = "attestation:agora-query:";
const NEXT_CURSOR: &str = "result/next-cursor";
const CURSOR_PRUNED: &str = "result/cursor-pruned";
const DIGEST: &str = "result/digest";
const DIGEST_ALGORITHM: &str = "result/digest-alg";

/// What a page's attestation states of it.
pub(crate) struct Answered<'a> {
    pub(crate) ids: Vec<RecordId>,
    pub(crate) next_cursor: Option<&'a str>,
    pub(crate) cursor_pruned: Option<&'a Value>,
}

/// The attestation for `page`, in canonical form.
pub(crate) fn attest(
    query: &Query,
    asked: &Parameters,
    page: &Answered<'_>,
    relay: &Identity,
    now: Timestamp,
) -> String {
    let (schema, mut members) = describe(query, asked);
    let mut set = |name: &str, value: Value| members.insert(name.to_owned(), value);
    set("result/count", page.ids.len().into());
    if let Some(cursor) = page.next_cursor {
        set(NEXT_CURSOR, cursor.into());
    }
    if let Some(pruned) = page.cursor_pruned {
        set(CURSOR_PRUNED, pruned.clone());
    }
    // The ids are most of the text, and are written once. They sort after every other member but
    // `schema` and `signature`, so those three are appended.
    let ids = ids_member(&page.ids);
    let digest = Digest::of_parts([left_open(&members).as_bytes(), ids.as_bytes(), b"}"]);
    members.extend(
        [
            ("attestation/id", format!("{ID_PREFIX}{}", b64::encode(digest.0))),
            ("attested/at", time::format(now)),
            ("relay/id", relay.relay_id.clone()),
            (DIGEST, digest.to_string()),
            (DIGEST_ALGORITHM, "jcs-nfc-sha256-base64url".to_owned()),
        ]
        .map(|(name, value)| (name.to_owned(), value.into())),
    );
    let mut text = [left_open(&members).as_str(), &ids, r#","schema":""#, schema, r#""}"#].concat();
    let (key, value) = (relay.key.public(), relay.key.sign(&text));
    let signature = json!({ "alg": "ed25519", "key/public": key, "value": value });
    text.pop();
    format!("{text},\"signature\":{signature}}}")
}

/// The canonical form of `members`, without its closing brace.
fn left_open(members: &json::Object) -> String {
    let mut text = json::canonical_without(members, &[]);
    text.pop();
    text
}

fn ids_member(ids: &[RecordId]) -> String {
    let mut text = String::with_capacity(32 + 56 * ids.len());
    text.push_str(r#","result/record-ids":["#);
    for (index, id) in ids.iter().enumerate() {
        text.push_str(if index == 0 { "\"" } else { ",\"" });
        text.push_str(Digest::PREFIX);
        b64::append(id.0, &mut text);
        text.push('"');
    }
    text + "]"
}

/// Checks that `attestation` is signed, and says that `query` was answered with exactly the
/// records `ids`, this `next_cursor` and this `cursor_pruned`. Returns the key that signed it, for
/// the caller to compare with the relay's.
pub fn verify_attestation(
    attestation: &Value,
    query: &Query,
    ids: &[RecordId],
    next_cursor: Option<&str>,
    cursor_pruned: Option<&Value>,
) -> Result<PublicKey, Refusal> {
    let check = || {
        let members = attestation.as_object().ok_or_else(|| Violation::new("is missing"))?;
        check_query(attestation, query)?;
        for (name, given) in [
            ("result/record-ids", json!(ids)),
            (NEXT_CURSOR, json!(next_cursor)),
            (CURSOR_PRUNED, json!(cursor_pruned)),
        ] {
            ensure(attestation[name] == given, name, "is not what the page has")?;
        }
        let digest: Digest = shape::parsed(attestation, DIGEST)?;
        ensure(digest == covered_digest(members), DIGEST, "does not match")?;
        let key: PublicKey = shape::parsed(&attestation["signature"], "key/public")?;
        let signature: Signature = shape::parsed(&attestation["signature"], "value")?;
        let genuine = key.verifies(json::canonical_without(members, &["signature"]), &signature);
        ensure(genuine, "signature", "does not verify").map(|()| key)
    };
    check()
        .map_err(|violation| Code::SignatureInvalid.because(violation.under("query_attestation")))
}

fn check_query(attestation: &Value, query: &Query) -> Result<(), Violation> {
    let (_, asked) = describe(query, &query.parameters(Use::Page));
    asked.iter().try_for_each(|(name, asked)| {
        ensure(attestation[name] == *asked, name, "is not what was asked for")
    })
}

/// The attestation's schema, and its `query/*` members.
fn describe(query: &Query, asked: &Parameters) -> (&'static str, json::Object) {
    let (mode, name, value) = match &query.scope {
        Scope::Topic(topic) if asked.are_plain() => {
            ("topic-records", "query/topic-key", json!(topic))
        }
        Scope::Subject(about) if asked.are_plain() => {
            ("subject-records", "query/resource", json!(about))
        }
        _ => {
            let members = [("query/selection".to_owned(), json!(asked.stated()))];
            return ("agora-selection-attestation.v1", members.into_iter().collect());
        }
    };
    let filter = [
        ("limit", json!(query.limit)),
        ("since", json!(query.since)),
        ("kind", json!(query.filter.kinds.first())),
        ("about", json!(query.filter.about)),
        ("include-flagged", json!(query.include_flagged.then_some(true))),
    ];
    let filter = filter.into_iter().filter(|(_, value)| !value.is_null()).collect();
    let members = [("query/mode", json!(mode)), (name, value), ("query/filter", filter)];
    let members = members.into_iter().map(|(name, value)| (name.to_owned(), value));
    ("agora-query-attestation.v1", members.collect())
}

fn covered_digest(members: &json::Object) -> Digest {
    let covered = members.iter().filter(|(name, _)| {
        (name.starts_with("query/") || name.starts_with("result/"))
            && ![DIGEST, DIGEST_ALGORITHM].contains(&name.as_str())
    });
    let mut text = String::new();
    json::write_object(&mut text, covered, &mut |_, _| {});
    Digest::of(text)
}
