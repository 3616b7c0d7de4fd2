//! libFuzzer's way into [`agora_fuzz::channel`].
#![no_main]

use agora_fuzz::{channel, plant};

libfuzzer_sys::fuzz_target!(init: plant("channel", &channel::seeds()), |input: &[u8]| {
    channel::check(input);
});
