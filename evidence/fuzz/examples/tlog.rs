//! libFuzzer's way into [`agora_fuzz::tlog`].
#![no_main]

use agora_fuzz::{plant, tlog};

libfuzzer_sys::fuzz_target!(init: plant("tlog", &tlog::seeds()), |input: &[u8]| {
    tlog::check(input);
});
