//! libFuzzer's way into [`agora_fuzz::verifier`].
#![no_main]

use agora_fuzz::{plant, verifier};

libfuzzer_sys::fuzz_target!(init: plant("verifier", &verifier::seeds()), |input: &[u8]| {
    verifier::check(input);
});
