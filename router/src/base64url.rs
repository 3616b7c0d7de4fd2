//! Unpadded base64url. Decoding refuses any text that would not encode back to itself.

use base64::Engine;
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
use base64::engine::general_purpose::URL_SAFE_NO_PAD as ENGINE;

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
static ENGINE: std::sync::LazyLock<base64::engine::Simd> = std::sync::LazyLock::new(|| {
    base64::engine::Simd::url_safe(base64::engine::general_purpose::NO_PAD)
});

pub(crate) fn encode(bytes: impl AsRef<[u8]>) -> String {
    ENGINE.encode(bytes)
}

pub(crate) fn decode(text: &str) -> Option<Vec<u8>> {
    ENGINE.decode(text).ok()
}

pub(crate) fn decode_array<const N: usize>(text: &str) -> Option<[u8; N]> {
    let mut bytes = [0; N];
    (ENGINE.decode_slice(text, &mut bytes) == Ok(N)).then_some(bytes)
}

pub(crate) const fn encoded_len(bytes: usize) -> usize {
    base64::encoded_len(bytes, false).expect("every size on the wire is far below usize::MAX")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_canonical_spelling_decodes() {
        // The prefix is long enough to go through the vector instructions.
        for prefix in [String::new(), "A".repeat(128)] {
            assert!(decode(&format!("{prefix}-_8")).is_some());
            for text in ["-_9", "-_8=", "+/8", "-_ 8", "A"] {
                assert_eq!(decode(&format!("{prefix}{text}")), None, "{text}");
            }
            assert_eq!(decode(&format!("+/+/{prefix}")), None);
        }
    }

    #[test]
    fn an_array_takes_exactly_its_length() {
        assert_eq!(decode_array("AAE"), Some([0, 1]));
        assert_eq!(decode_array::<1>("AAE"), None);
        assert_eq!(decode_array::<3>("AAE"), None);
    }
}
