//! libFuzzer's way into [`agora_fuzz::reconcile`].
#![no_main]

use agora_fuzz::{plant, reconcile};

libfuzzer_sys::fuzz_target!(init: plant("reconcile", &reconcile::seeds()), |input: &[u8]| {
    reconcile::check(input);
});
