//! libFuzzer's way into [`agora_fuzz::router`].
#![no_main]

use agora_fuzz::{plant, router};

libfuzzer_sys::fuzz_target!(init: plant("router", &router::seeds()), |input: &[u8]| {
    router::check(input);
});
