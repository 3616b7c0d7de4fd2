//! Reads JSON that must already be canonical (RFC 8785).
//!
//! The protocol's rule is to parse, encode again and demand the same bytes. This module reaches the
//! same verdict in place. Nothing is built for a stranger's request, and a signed artifact inside a
//! body is a slice of that body.
//!
//! The verdict is due before the caller is authenticated. Reached with `serde_json` and
//! `serde_jcs`, it lets anyone's 471 KB of tiny objects take 50 MiB and 16 times the instructions.
//! A 1 KiB send takes 6 times as many to read, and the largest one 11 times.

use std::borrow::Cow;
use std::iter;
use std::str::FromStr;

/// Arrays and objects nest this deep, counting the root.
const MAX_DEPTH: usize = 16;

/// The text of one value that is known to be canonical.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Json<'a>(&'a str);

impl<'a> Json<'a> {
    pub(crate) fn parse(bytes: &'a [u8]) -> Option<Self> {
        // Canonical text has no raw control character anywhere. Without an early exit, this
        // compiles to vector instructions, and leaves strings only two bytes to look for.
        let has_control = bytes.iter().fold(u8::MAX, |least, &byte| least.min(byte)) < b' ';
        let text = str::from_utf8(bytes).ok()?;
        (!has_control && skip_value(text, MAX_DEPTH)?.is_empty()).then_some(Self(text))
    }

    pub(crate) fn text(self) -> &'a str {
        self.0
    }

    pub(crate) fn is_object(self) -> bool {
        self.0.starts_with('{')
    }

    /// What stands between a string's quotes. Escapes stay: no value of the protocol needs one.
    pub(crate) fn string(self) -> Option<&'a str> {
        self.0.strip_prefix('"')?.strip_suffix('"')
    }

    /// A string, read as a `T`.
    pub(crate) fn read<T: FromStr>(self) -> Option<T> {
        self.string()?.parse().ok()
    }

    /// One member of an object, whatever others it has.
    pub(crate) fn member(self, name: &str) -> Option<Self> {
        self.members()?.find_map(|(found, value)| (found == name).then_some(value))
    }

    /// The values of an object that has exactly the members `names`, which are given sorted.
    pub(crate) fn closed<const N: usize>(self, names: [&str; N]) -> Option<[Self; N]> {
        let mut members = self.members()?;
        let mut values = [self; N];
        for (name, value) in iter::zip(names, &mut values) {
            *value = members.next().filter(|(found, _)| *found == name)?.1;
        }
        members.next().is_none().then_some(values)
    }

    pub(crate) fn elements(self) -> Option<impl Iterator<Item = Self>> {
        self.0.starts_with('[').then(|| self.parts())
    }

    fn members(self) -> Option<impl Iterator<Item = (&'a str, Self)>> {
        let mut parts = self.is_object().then(|| self.parts())?;
        Some(iter::from_fn(move || Some((parts.next()?.string()?, parts.next()?))))
    }

    /// An array's elements, or an object's names and values by turns.
    fn parts(self) -> impl Iterator<Item = Self> {
        let mut rest = self.0;
        iter::from_fn(move || {
            // Each part follows one byte of punctuation.
            let text = rest.get(1..)?;
            rest = skip_value(text, MAX_DEPTH)?;
            Some(Self(before(text, rest)))
        })
    }
}

/// The part of `text` that precedes its tail `rest`.
fn before<'a>(text: &'a str, rest: &str) -> &'a str {
    &text[..text.len() - rest.len()]
}

/// What follows the canonical value that `text` starts with, if it starts with one.
fn skip_value(text: &str, depth_left: usize) -> Option<&str> {
    match text.as_bytes().first()? {
        b'"' => skip_string(text),
        b'{' => skip_object(&text[1..], depth_left.checked_sub(1)?),
        b'[' => skip_array(&text[1..], depth_left.checked_sub(1)?),
        b'-' | b'0'..=b'9' => skip_number(text),
        _ => ["true", "false", "null"].into_iter().find_map(|word| text.strip_prefix(word)),
    }
}

fn skip_array(mut rest: &str, depth_left: usize) -> Option<&str> {
    if !rest.starts_with(']') {
        rest = skip_value(rest, depth_left)?;
        while let Some(element) = rest.strip_prefix(',') {
            rest = skip_value(element, depth_left)?;
        }
    }
    rest.strip_prefix(']')
}

fn skip_object(mut member: &str, depth_left: usize) -> Option<&str> {
    if let Some(rest) = member.strip_prefix('}') {
        return Some(rest);
    }
    let mut previous: Option<Cow<'_, str>> = None;
    loop {
        let rest = skip_string(member)?;
        let name = unescape(before(member, rest))?;
        if previous.is_some_and(|previous| previous.encode_utf16().ge(name.encode_utf16())) {
            return None;
        }
        previous = Some(name);
        let rest = skip_value(rest.strip_prefix(':')?, depth_left)?;
        match rest.strip_prefix(',') {
            Some(next) => member = next,
            None => return rest.strip_prefix('}'),
        }
    }
}

fn unescape(quoted: &str) -> Option<Cow<'_, str>> {
    if quoted.contains('\\') {
        serde_json::from_str(quoted).ok().map(Cow::Owned)
    } else {
        Json(quoted).string().map(Cow::Borrowed)
    }
}

fn skip_string(text: &str) -> Option<&str> {
    let mut rest = text.strip_prefix('"')?;
    loop {
        rest = &rest[memchr::memchr2(b'"', b'\\', rest.as_bytes())?..];
        let escape_len = match rest.as_bytes() {
            [b'"', ..] => return Some(&rest[1..]),
            [_, b'"' | b'\\' | b'b' | b't' | b'n' | b'f' | b'r', ..] => 2,
            // The control characters that have no short escape.
            [_, b'u', b'0', b'0', b'0', b'0'..=b'7' | b'b' | b'e' | b'f', ..]
            | [_, b'u', b'0', b'0', b'1', b'0'..=b'9' | b'a'..=b'f', ..] => 6,
            _ => return None,
        };
        rest = &rest[escape_len..];
    }
}

fn skip_number(text: &str) -> Option<&str> {
    let rest = text.trim_start_matches(|c| matches!(c, '0'..='9' | '-' | '+' | '.' | 'e'));
    let spelling = before(text, rest);
    let number = spelling.parse::<f64>().ok()?;
    (serde_jcs::to_string(&number).ok()? == spelling).then_some(rest)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;
    use crate::fixtures::seeded;

    fn is_canonical(text: &str) -> bool {
        Json::parse(text.as_bytes()).is_some()
    }

    /// The protocol's own definition.
    fn survives_a_round_trip(bytes: &[u8]) -> bool {
        serde_json::from_slice::<Value>(bytes)
            .is_ok_and(|value| serde_jcs::to_vec(&value).unwrap() == bytes)
    }

    fn values() -> impl Strategy<Value = Value> {
        let text = "[\\x00-\\x23a-c\\\\/\u{7f}\u{e9}\u{fb33}\u{1f600}]{0,3}";
        let leaf = prop_oneof![
            any::<Option<bool>>().prop_map(Value::from),
            any::<i16>().prop_map(Value::from),
            any::<f64>().prop_map(Value::from),
            text.prop_map(Value::from),
        ];
        leaf.prop_recursive(3, 16, 4, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::vec((text, inner), 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(seeded(1024))]

        #[test]
        fn agrees_with_parsing_and_encoding_again(
            value in values(),
            place in any::<prop::sample::Index>(),
            byte in prop::sample::select(&b" \n\"\\/,:[]{}-+.019aAbeEu\xff"[..]),
        ) {
            let canonical = serde_jcs::to_vec(&value).unwrap();
            prop_assert!(Json::parse(&canonical).is_some());

            let at = place.index(canonical.len());
            let (head, tail) = canonical.split_at(at);
            for bytes in [
                serde_json::to_vec(&value).unwrap(),
                [head, &[byte], tail].concat(),
                [head, &[byte], &tail[1..]].concat(),
                [head, &tail[1..]].concat(),
                head.to_vec(),
            ] {
                let shown = String::from_utf8_lossy(&bytes);
                prop_assert_eq!(Json::parse(&bytes).is_some(), survives_a_round_trip(&bytes), "{}", shown);
            }
        }
    }

    #[test]
    fn each_value_has_one_spelling() {
        for (canonical, other) in [
            ("0", "-0"),
            ("1", "1.0"),
            ("1e+21", "1e21"),
            ("1e+308", "1e+309"),
            ("9007199254740992", "9007199254740993"),
            (r#""\n""#, r#""\u000a""#),
            (r#""\u001f""#, r#""\u001F""#),
            (r#""/""#, r#""\/""#),
            ("\"\u{1f600}\"", r#""\ud83d\ude00""#),
            (r#"{"a":1}"#, r#"{"a":1,"a":1}"#),
            ("{\"\u{1f600}\":1,\"\u{fb33}\":1}", "{\"\u{fb33}\":1,\"\u{1f600}\":1}"),
        ] {
            assert!(is_canonical(canonical), "{canonical}");
            assert!(!is_canonical(other), "{other}");
        }
    }

    #[test]
    fn nesting_stops_at_sixteen() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert!(is_canonical(&nested(16)));
        assert!(!is_canonical(&nested(17)));
        assert!(!is_canonical(&nested(200_000)));
    }

    #[test]
    fn a_closed_object_has_no_other_members() {
        let object = Json::parse(br#"{"a":[1,"]"],"b":{}}"#).unwrap();
        let [a, b] = object.closed(["a", "b"]).unwrap();
        assert_eq!(a.elements().unwrap().collect::<Vec<_>>(), [Json("1"), Json(r#""]""#)]);
        assert_eq!(b.closed([]), Some([]));
        assert_eq!(object.member("b"), Some(b));
        assert_eq!(object.closed(["a"]), None);
        assert_eq!(object.closed(["a", "b", "c"]), None);
        assert_eq!(Json("[]").closed([]), None);
    }
}
