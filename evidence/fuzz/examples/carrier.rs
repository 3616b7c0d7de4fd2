//! libFuzzer's way into [`agora_fuzz::carrier`].
#![no_main]

use agora_fuzz::{carrier, plant};

libfuzzer_sys::fuzz_target!(init: plant("carrier", &carrier::seeds()), |input: &[u8]| {
    carrier::check(input);
});
