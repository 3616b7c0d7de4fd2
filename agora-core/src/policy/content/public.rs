//! Comments, opinions, gossip and thread policies.

use crate::shape::Shape::{self, Exactly, Fraction, OneOf, Pair, Ruled, Time};
use crate::shape::{
    LANGUAGE, Pattern, RECORD_REFERENCE, SLUG, TRIMMED_LINE, UNBOUNDED, ensure, integer,
    is_language_tag, is_lower_token, object, optional, required, set, text, text_like,
};

const TAGS: Shape = set(0, 16, &text(1, 64));
const LINK: Shape = Pair(&text(1, 64), &text(1, 512));

pub(super) const COMMENT: Shape = object(&[
    required("body", text(1, 16_384)),
    optional("body/format", OneOf(&["text/plain", "text/markdown"])),
    optional("thread/title", text(1, 160)),
    optional("lang", LANGUAGE),
]);

const OPINION_LANGUAGE: Pattern = Pattern {
    description: "a language tag such as en or pt-BR",
    matches: |tag| is_language_tag(tag, 2),
};

pub(super) const OPINION: Shape = Ruled(
    &object(&[
        required("schema", OneOf(&["resource-opinion.v1"])),
        optional("opinion/text", text(1, 8192)),
        optional("opinion/rating", integer(0, 5)),
        optional("opinion/tags", TAGS),
        optional("opinion/lang", text_like(2, UNBOUNDED, &OPINION_LANGUAGE)),
        optional("opinion/subject-kind", text(1, 64)),
        optional("opinion/in-reply-to", text(1, 256)),
        optional("opinion/related", set(0, 64, &text(1, 256))),
        optional("opinion/see-also", set(0, 64, &LINK)),
    ]),
    |opinion| {
        let said = opinion.get("opinion/text").or(opinion.get("opinion/rating")).is_some();
        ensure(said, "opinion/text", "or opinion/rating must be there")
    },
);

const TOPIC_CLASS: Pattern = Pattern {
    description: "lower-case letters and digits, with . _ or - after the first",
    matches: |class| is_lower_token(class, "._-"),
};

pub(super) const GOSSIP: Shape = object(&[
    required("schema", OneOf(&["public-gossip.v1"])),
    required("gossip/text", text(1, 4096)),
    required("epistemic/class", OneOf(&["rumor", "weak-signal", "observation"])),
    required("topic/class", text_like(1, 128, &TOPIC_CLASS)),
    required("confidence", Fraction),
    required("disclosure/scope", OneOf(&["public"])),
    optional("gossip/lang", LANGUAGE),
    optional("context/facets", set(0, 16, &text(1, 96))),
    optional(
        "gossip/source-kind",
        OneOf(&[
            "first-hand",
            "second-hand",
            "pattern-observed",
            "machine-assisted",
            "unspecified",
        ]),
    ),
    optional("gossip/tags", TAGS),
    optional("gossip/expires-at", Time),
    optional("gossip/decay-half-life-seconds", integer(1, 31_536_000)),
    optional("gossip/min-effective-weight", Fraction),
    optional("gossip/see-also", set(0, 32, &LINK)),
    optional("policy/notes", text(0, 512)),
]);

pub(super) const THREAD_POLICY: Shape = object(&[
    required("schema", OneOf(&["comment-thread-policy.v1"])),
    required("policy/min-attestation", text_like(1, UNBOUNDED, &SLUG)),
    required("policy/inheritance", OneOf(&["descendants"])),
    required("policy/may-tighten", Exactly(true)),
    required("policy/may-loosen", Exactly(false)),
    optional("policy/thread-topic-key", text_like(1, 512, &TRIMMED_LINE)),
    optional("policy/root-record-id", RECORD_REFERENCE),
    optional(
        "policy/rate-budget",
        object(&[
            optional("per", OneOf(&["minute", "hour", "day"])),
            optional("max", integer(1, i64::MAX)),
        ]),
    ),
    optional("policy/description", text(0, 512)),
]);
