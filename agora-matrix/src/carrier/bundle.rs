//! Several records in one v2 event: a line each, deflated.

use agora_core::b64;
use bytes::Bytes;
use miniz_oxide::deflate::compress_to_vec_zlib;
use miniz_oxide::inflate::{TINFLStatus, decompress_to_vec_zlib_with_limit};
use serde_json::json;
use serde_json::value::{RawValue, to_raw_value};

use super::{Envelope, Malformed, Members, read, screen};

pub(super) const SCHEMA: &str = "agora-matrix-bundle.v1";
pub(super) const ENCODING: &str = "zlib+base64url";
pub(crate) const MAX_RECORDS: usize = 1000;
pub(crate) const MAX_INFLATED_BYTES: usize = 1 << 20;
const LEVEL: u8 = 6;

pub(crate) fn deflate(envelopes: &[Bytes]) -> Vec<u8> {
    let lines: Vec<&[u8]> = envelopes.iter().flat_map(|one| [&one[..], b"\n"]).collect();
    compress_to_vec_zlib(&lines.concat(), LEVEL)
}

/// How many of the leading `envelopes` deflate to `budget` bytes or just under, and those bytes.
/// `None` if not even two do.
pub(crate) fn fill(envelopes: &[Bytes], budget: usize) -> Option<(usize, Vec<u8>)> {
    let mut inflated = 0;
    let fits = |envelope: &&Bytes| {
        inflated += envelope.len() + 1;
        inflated <= MAX_INFLATED_BYTES
    };
    let mut count = envelopes.iter().take(MAX_RECORDS).take_while(fits).count();
    // The estimate is poor where the bulk lies in the first few, so the least cut doubles.
    let mut least_cut = 1;
    while count > 1 {
        let deflated = deflate(&envelopes[..count]);
        if deflated.len() <= budget {
            return Some((count, deflated));
        }
        count = (count * budget / deflated.len()).min(count - least_cut.min(count / 2));
        least_cut *= 2;
    }
    None
}

pub(crate) fn content(deflated: &[u8], relay_id: &str) -> serde_json::Result<Box<RawValue>> {
    to_raw_value(&json!({
        "schema": SCHEMA,
        "bundle/encoding": ENCODING,
        "bundle/bytes": b64::encode(deflated),
        "relay/id": relay_id,
        "relay/hops": 1,
    }))
}

pub(super) fn unpack(members: &Members) -> Result<Vec<Envelope>, Malformed> {
    let deflated = read::<String>(members.bundle_bytes)
        .filter(|_| read::<String>(members.bundle_encoding).as_deref() == Some(ENCODING))
        .and_then(|text| b64::decode(&text))
        .ok_or(Malformed::BundleEncoding)?;
    let text = match decompress_to_vec_zlib_with_limit(&deflated, MAX_INFLATED_BYTES + 1) {
        Ok(text) if !text.is_empty() => Bytes::from(text),
        Err(error) if error.status == TINFLStatus::HasMoreOutput => {
            return Err(Malformed::BundleTooLarge);
        }
        _ => return Err(Malformed::BundleEncoding),
    };
    let lines = || text.split_inclusive(|byte| *byte == b'\n');
    if text.len() > MAX_INFLATED_BYTES || lines().nth(MAX_RECORDS).is_some() {
        return Err(Malformed::BundleTooLarge);
    }
    let envelope = |(line, number): (&[u8], u16)| {
        let bytes = line.strip_suffix(b"\n").ok_or(Malformed::BundleLineFeed);
        Envelope { line: Some(number), bytes: bytes.and_then(|one| screen(text.slice_ref(one))) }
    };
    Ok(lines().zip(0..).map(envelope).collect())
}

#[cfg(test)]
mod tests {
    use agora_core::{Digest, MAX_RECORD_BYTES};

    use super::super::{CarrierVersion, MAX_PUBLISHED_BYTES, unpack};
    use super::*;

    /// The length of each envelope, or its flaw.
    fn lengths(deflated: &[u8]) -> Vec<Result<usize, Malformed>> {
        let envelopes = unpack(CarrierVersion::V2, &content(deflated, "a").unwrap()).envelopes;
        envelopes.into_iter().map(|one| one.bytes.map(|bytes| bytes.len())).collect()
    }

    fn of_text(text: &str) -> Vec<Result<usize, Malformed>> {
        lengths(&compress_to_vec_zlib(text.as_bytes(), 1))
    }

    /// Text that deflates to three quarters.
    fn noise(seed: usize, digests: usize) -> Bytes {
        let digest = |part| b64::encode(Digest::of(format!("{seed} {part}")).0);
        (0..digests).map(digest).collect::<String>().into()
    }

    #[test]
    fn one_past_a_limit_is_rejected_whole() {
        let line = |length| "x".repeat(length) + "\n";
        assert_eq!(of_text(&line(1).repeat(1000)), [Ok(1); 1000]);
        assert_eq!(of_text(&line(1023 * 32 + 31).repeat(32)), [Ok(32767); 32]);
        for text in [line(1).repeat(1001), line(1 << 20), line(8 << 20)] {
            assert_eq!(of_text(&text), [Err(Malformed::BundleTooLarge)]);
        }
    }

    #[test]
    fn a_bad_line_costs_only_itself() {
        let text = format!("\u{feff}1\n{}\n\nabc\nd", "x".repeat(MAX_RECORD_BYTES + 1));
        let flaws = [Err(Malformed::ByteOrderMark), Err(Malformed::TooLarge)];
        assert_eq!(
            of_text(&text),
            [flaws[0], flaws[1], Ok(0), Ok(3), Err(Malformed::BundleLineFeed)]
        );
    }

    #[test]
    fn what_does_not_inflate_to_lines_is_rejected() {
        let sound = deflate(&["{}".into()]);
        for bytes in [&b"{}\n"[..], &sound[..sound.len() - 1], &deflate(&[])] {
            assert_eq!(lengths(bytes), [Err(Malformed::BundleEncoding)]);
        }
    }

    #[test]
    fn a_bundle_is_filled_to_the_limit_that_comes_first() {
        let filled = |envelopes: &[Bytes]| fill(envelopes, MAX_PUBLISHED_BYTES);
        let (_, even) = filled(&(0..1000).map(|seed| noise(seed, 4)).collect::<Vec<_>>()).unwrap();
        assert!((MAX_PUBLISHED_BYTES * 98 / 100..=MAX_PUBLISHED_BYTES).contains(&even.len()));
        assert_eq!(filled(&vec![Bytes::from("x"); 1001]).unwrap().0, 1000);
        assert_eq!(filled(&vec![Bytes::from("x".repeat(32767)); 33]).unwrap().0, 32);
        let bulky_first = [vec![noise(0, 800), noise(1, 800)], vec!["x".into(); 900]].concat();
        assert_eq!((filled(&bulky_first), filled(&["x".into()])), (None, None));
    }
}
