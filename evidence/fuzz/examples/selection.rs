//! libFuzzer's way into [`agora_fuzz::selection`].
#![no_main]

use agora_fuzz::{plant, selection};

libfuzzer_sys::fuzz_target!(init: plant("selection", &selection::seeds()), |input: &[u8]| {
    selection::check(input);
});
