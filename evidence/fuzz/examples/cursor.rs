//! libFuzzer's way into [`agora_fuzz::cursor`].
#![no_main]

use agora_fuzz::{cursor, plant};

libfuzzer_sys::fuzz_target!(init: plant("cursor", &cursor::seeds()), |input: &[u8]| {
    cursor::check(input);
});
