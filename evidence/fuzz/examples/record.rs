//! libFuzzer's way into [`agora_fuzz::record`].
#![no_main]

use agora_fuzz::{plant, record};

libfuzzer_sys::fuzz_target!(init: plant("record", &record::seeds()), |input: &[u8]| {
    record::check(input);
});
