//! A fuzzer whose seeds are refused would never get past a parser's first line.

use agora_fuzz::{carrier, channel, cursor, reconcile, record, router, selection, tlog, verifier};

fn takes_its_seeds_and_not_junk(seeds: &[Vec<u8>], check: fn(&[u8]) -> bool) {
    assert!(!seeds.is_empty());
    for seed in seeds {
        assert!(check(seed), "{}", seed.escape_ascii());
        assert!(!check(&[seed, &b"\0\0junk"[..]].concat()), "{}", seed.escape_ascii());
    }
}

#[test]
fn every_target_takes_its_seeds_and_not_junk() {
    takes_its_seeds_and_not_junk(&carrier::seeds(), carrier::check);
    takes_its_seeds_and_not_junk(&channel::seeds(), channel::check);
    takes_its_seeds_and_not_junk(&selection::seeds(), selection::check);
    takes_its_seeds_and_not_junk(&verifier::seeds(), verifier::check);
    takes_its_seeds_and_not_junk(&cursor::seeds(), cursor::check);
    takes_its_seeds_and_not_junk(&reconcile::seeds(), reconcile::check);
    takes_its_seeds_and_not_junk(&record::seeds(), record::check);
    takes_its_seeds_and_not_junk(&router::seeds(), router::check);
    takes_its_seeds_and_not_junk(&tlog::seeds(), tlog::check);
}
