//! Whisper signals and traces.

use serde_json::Value;

use crate::shape::Shape::{self, Fraction, OneOf, Ruled, Time};
use crate::shape::{
    ANY_OBJECT, DIGEST_LIKE, ONE_WORD, Pattern, SOME_TEXT, UNBOUNDED, Violation, closed_object,
    consists_of, ensure, integer, is_language_tag, is_lower_token, is_prefixed_token, list, object,
    optional, required, set, text, text_like,
};

const PROFILE: Shape = OneOf(&["direct", "relayed", "onion-relayed"]);
const FAILURE_MODE: Shape = OneOf(&["soft-fail", "hard-fail"]);
const HOPS: Shape = integer(0, 3);
const REFERENCE: Shape = text_like(1, 512, &ONE_WORD);

const FOREIGN_LANGUAGE: Pattern = Pattern {
    description: "a language tag other than English",
    matches: |tag| is_language_tag(tag, 2) && tag.split('-').next() != Some("en"),
};
const ROUTING_ID: Pattern = Pattern {
    description: "routing:did:key:z and base58",
    matches: |id| {
        let digit = |found: &char| found.is_ascii_alphanumeric() && !"0OIl".contains(*found);
        id.strip_prefix("routing:did:key:z").is_some_and(|key| consists_of(key, digit, ""))
    },
};

pub(super) const SIGNAL: Shape = Ruled(
    &object(&[
        required("schema", OneOf(&["whisper-signal.v1"])),
        required("signal/polarity", OneOf(&["problem", "idea"])),
        required("epistemic/class", OneOf(&["rumor", "weak-signal"])),
        required("signal/text", SOME_TEXT),
        required("topic/class", SOME_TEXT),
        required("context/facets", list(1, UNBOUNDED, &SOME_TEXT)),
        required("confidence", Fraction),
        required(
            "disclosure/scope",
            OneOf(&["federation-scoped", "cross-federation", "public-aggregate-only"]),
        ),
        required("signal/grade", OneOf(&["low", "moderate", "high", "critical"])),
        required("routing/profile", PROFILE),
        required("routing/failure-mode", FAILURE_MODE),
        required("forwarding/max-hops", HOPS),
        optional("signal/text-native", SOME_TEXT),
        optional("signal/text-native-lang", text_like(2, UNBOUNDED, &FOREIGN_LANGUAGE)),
        optional("signal/similarity-key", SOME_TEXT),
        optional("contact/ref", text_like(1, UNBOUNDED, &ROUTING_ID)),
        optional(
            "source/class",
            OneOf(&[
                "direct-user",
                "pod-user",
                "operator-observed",
                "derived-local",
                "monus-derived",
                "monus-sensorium-derived",
            ]),
        ),
        optional("source/signal-kinds", list(0, UNBOUNDED, &SOME_TEXT)),
        optional("relay/acceptable-classes", list(0, UNBOUNDED, &SOME_TEXT)),
        optional("forwarding/budget", integer(0, i64::MAX)),
        optional("policy_annotations", ANY_OBJECT),
    ]),
    |signal| {
        let has = |member| signal.get(member).is_some();
        let paired = has("signal/text-native") == has("signal/text-native-lang");
        ensure(paired, "signal/text-native", "and signal/text-native-lang go together")?;
        check_direct_routing(signal)
    },
);

const FACET: Pattern = Pattern {
    description: "lower-case letters and digits, with . _ / or - after the first",
    matches: |facet| is_lower_token(facet, "._/-"),
};

pub(super) const TRACE: Shape = Ruled(
    &closed_object(&[
        required("schema", OneOf(&["whisper-trace.v1"])),
        required(
            "trace/kind",
            OneOf(&[
                "artifact-created",
                "artifact-dispatched",
                "artifact-received",
                "artifact-held",
            ]),
        ),
        required("trace/occurred-at", Time),
        required("artifact", ARTIFACT),
        required("disclosure/mode", OneOf(&["digest-only", "digest-and-content"])),
        required("disclosure/scope", OneOf(&["federation-scoped", "cross-federation", "public"])),
        required("routing/profile", PROFILE),
        required("routing/failure-mode", FAILURE_MODE),
        required("forwarding/max-hops", HOPS),
        optional("consent/ref", REFERENCE),
        optional("causal/context", CAUSAL_CONTEXT),
        optional("operation/ref", REFERENCE),
        optional("delivery/ref", REFERENCE),
        optional("evidence/refs", set(0, 8, &REFERENCE)),
        optional("context/facets", set(0, 16, &text_like(1, 128, &FACET))),
        optional("extensions", Ruled(&ANY_OBJECT, check_extensions)),
    ]),
    |trace| {
        let travels =
            trace["routing/profile"] != "onion-relayed" || trace["forwarding/max-hops"] != 0;
        ensure(travels, "forwarding/max-hops", "must be 1 or more for onion-relayed routing")?;
        check_direct_routing(trace)?;
        check_disclosed_content(trace)
    },
);

const MEDIA_TYPE: Pattern = Pattern {
    description: "a media type such as text/plain",
    matches: |name| {
        let is_part = |part: &str| !part.is_empty() && !part.contains('/');
        (ONE_WORD.matches)(name)
            && name.split_once('/').is_some_and(|(family, kind)| is_part(family) && is_part(kind))
    },
};
const SCHEMA_NAME: Pattern = Pattern {
    description: "letters and digits, with . _ or - after the first",
    matches: |name| is_lower_token(&name.to_ascii_lowercase(), "._-"),
};
const BASE64: Pattern = Pattern {
    description: "padded base64",
    matches: |text| {
        let digits = text.trim_end_matches('=');
        text.len().is_multiple_of(4)
            && text.len() - digits.len() <= 2
            && (text.is_empty() || consists_of(digits, char::is_ascii_alphanumeric, "+/"))
    },
};
const ARTIFACT: Shape = closed_object(&[
    required("digest", text_like(50, 50, &DIGEST_LIKE)),
    required("size/bytes", integer(0, (1 << 53) - 1)),
    optional("content/type", text_like(1, 256, &MEDIA_TYPE)),
    optional("schema", text_like(1, 256, &SCHEMA_NAME)),
    optional("bytes/base64", text_like(0, 43_692, &BASE64)),
]);

const CONTEXT_ID: Pattern = Pattern {
    description: "causal-context: and a token",
    matches: |id| is_prefixed_token(id, "causal-context:", ":_-"),
};
const OPERATION_ID: Pattern = Pattern {
    description: "operation: and a token",
    matches: |id| is_prefixed_token(id, "operation:", ":_-"),
};
const CAUSAL_CONTEXT: Shape = closed_object(&[
    required("schema", OneOf(&["causal-context.v1"])),
    required("schema/v", integer(1, 1)),
    required("context/id", text_like(1, 180, &CONTEXT_ID)),
    required("correlation/id", text(1, 180)),
    required("operation/id", text_like(1, 180, &OPERATION_ID)),
    required("causation/refs", set(0, 16, &REFERENCE)),
    required("origin/actor-ref", REFERENCE),
    required("created/at", Time),
    optional("parent/operation-id", text_like(1, 180, &OPERATION_ID)),
    optional("diagnostic/idempotency-digest", text_like(39, 128, &DIGEST_LIKE)),
    optional("classification/ref", REFERENCE),
]);

fn check_direct_routing(content: &Value) -> Result<(), Violation> {
    if content["routing/profile"] != "direct" {
        return Ok(());
    }
    let stays = content["forwarding/max-hops"] == 0;
    ensure(stays, "forwarding/max-hops", "must be 0 when routing/profile is direct")?;
    let soft = content["routing/failure-mode"] == "soft-fail";
    ensure(soft, "routing/failure-mode", "must be soft-fail when routing/profile is direct")
}

fn check_disclosed_content(trace: &Value) -> Result<(), Violation> {
    const RULE: &str = "must be there if, and only if, disclosure/mode is digest-and-content";
    let (disclosed, artifact) = (trace["disclosure/mode"] != "digest-only", &trace["artifact"]);
    ensure(trace.get("consent/ref").is_some() == disclosed, "consent/ref", RULE)?;
    ensure(artifact.get("bytes/base64").is_some() == disclosed, "artifact.bytes/base64", RULE)?;
    let fits = !disclosed || artifact["size/bytes"].as_u64() <= Some(32_768);
    ensure(fits, "artifact.size/bytes", "must be 32768 or less when the content is disclosed")
}

fn check_extensions(extensions: &Value) -> Result<(), Violation> {
    let fits = |(name, value): (&String, &Value)| {
        (1..=128).contains(&name.chars().count())
            && match value {
                Value::String(text) => text.chars().count() <= 4096,
                other => !other.is_array() && !other.is_object(),
            }
    };
    match extensions.as_object() {
        Some(members) if members.len() <= 16 && members.iter().all(fits) => Ok(()),
        _ => Err(Violation::new(
            "must have at most 16 members, with names of 1 to 128 characters, \
             and no array, object or string of more than 4096 characters",
        )),
    }
}
