//! What must hold for every input to Agora's parsers.
//!
//! Each target has `seeds`, which are valid inputs, and `check`, which panics if an input breaks
//! an invariant and says whether the parser accepted it. `evidence/fuzz/run` fuzzes them.

pub mod carrier;
pub mod channel;
pub mod cursor;
pub mod reconcile;
pub mod record;
pub mod router;
pub mod selection;
pub mod tlog;
pub mod verifier;

// The carrier is private to agora-matrix, and needs little of it.
#[path = "../../../agora-matrix/src/carrier/mod.rs"]
#[expect(dead_code, unreachable_pub, reason = "only packing and unpacking are fuzzed")]
mod matrix_carrier;
#[path = "../../../agora-matrix/src/text.rs"]
mod text;
// So are the channel's messages to agora-http.
#[path = "../../../agora-http/src/api/host/channel/wire.rs"]
#[expect(dead_code, reason = "only reading is fuzzed")]
mod channel_wire;

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use jiff::Timestamp;
use tokio::runtime::{Builder, Runtime};

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_all().build().expect("a runtime"));

/// Writes `seeds` into the corpus of `target`.
pub fn plant(target: &str, seeds: &[Vec<u8>]) {
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).join("corpus").join(target);
    for (number, seed) in seeds.iter().enumerate() {
        fs::write(corpus.join(format!("seed-{number}")), seed)
            .expect("evidence/fuzz/run makes the folder");
    }
}

/// Applies `edit`: an offset, a count of bytes to cut there, and bytes to put in their place.
///
/// This lets a fuzzer vary a text that holds a random key, and so can be no seed.
fn edited(text: &[u8], edit: &[u8]) -> Vec<u8> {
    let [offset, cut, inserted @ ..] = edit else { return text.to_vec() };
    let (before, rest) = text.split_at(text.len().min(usize::from(*offset)));
    [before, inserted, rest.get(usize::from(*cut)..).unwrap_or_default()].concat()
}
