use curve25519_dalek::EdwardsPoint;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

const IDENTITY: usize = 0;

/// A key with a chosen part of small order, which an honest signer's has not.
struct Forger {
    secret: Scalar,
    key: [u8; 32],
}

impl Forger {
    fn new(secret: Scalar, torsion: usize) -> Self {
        let point = EdwardsPoint::mul_base(&secret) + EIGHT_TORSION[torsion];
        Self { secret, key: point.compress().0 }
    }

    /// True by the cofactored equation. By the cofactorless one, only if the torsion cancels.
    fn sign(&self, message: &[u8], nonce: Scalar, torsion: usize) -> [u8; 64] {
        let r = EdwardsPoint::mul_base(&nonce) + EIGHT_TORSION[torsion];
        self.sign_spelt(message, nonce, r.compress().0)
    }

    fn sign_spelt(&self, message: &[u8], nonce: Scalar, r: [u8; 32]) -> [u8; 64] {
        let hash = Sha512::digest([&r, &self.key, message].concat());
        let s = nonce + Scalar::from_bytes_mod_order_wide(&hash.into()) * self.secret;
        Signature::from_components(r, s.to_bytes()).to_bytes()
    }

    /// A verifier that has a table for this key, if it accepts the key at all.
    fn familiar(&self) -> Verifier {
        let verifier = Verifier::default();
        if let Some(signer) = Signer::unpack(&self.key) {
            (0..USES_BEFORE_TABLE).for_each(|_| signer.count_use());
            assert!(signer.multiples.get().is_some());
            verifier.0.lock().put(self.key, Arc::new(signer));
        }
        verifier
    }

    /// The verdict of ed25519-dalek, which a new verifier and `familiar` must share.
    fn verdict(&self, familiar: &Verifier, message: &[u8], signature: &[u8; 64]) -> bool {
        let strict = VerifyingKey::from_bytes(&self.key)
            .and_then(|key| key.verify_strict(message, &Signature::from_bytes(signature)))
            .is_ok();
        assert_eq!(Verifier::default().verifies(&self.key, message, signature), strict);
        assert_eq!(familiar.verifies(&self.key, message, signature), strict);
        strict
    }
}

fn scalars() -> impl Strategy<Value = Scalar> {
    any::<[u8; 32]>().prop_map(Scalar::from_bytes_mod_order)
}

proptest! {
    #![proptest_config(Config {
        cases: 32, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default()
    })]

    #[test]
    fn a_true_signature_holds_until_any_byte_changes(
        (secret, nonce) in (scalars(), scalars()),
        message: Vec<u8>,
        bit in 0..8_u8,
    ) {
        let honest = Forger::new(secret, IDENTITY);
        let (familiar, signature) = (honest.familiar(), honest.sign(&message, nonce, IDENTITY));
        prop_assert!(honest.verdict(&familiar, &message, &signature));
        prop_assert!(!honest.verdict(&familiar, &[&message[..], b"!"].concat(), &signature));
        for place in 0..64 {
            let mut changed = signature;
            changed[place] ^= 1_u8 << bit;
            prop_assert!(!honest.verdict(&familiar, &message, &changed));
        }
    }
}

#[test]
fn parts_of_small_order_must_cancel_and_may_not_stand_alone() {
    for (secret, nonce) in [(0_u8, 0_u8), (0, 5), (3, 0), (3, 5)] {
        let mut accepted = 0;
        for key_torsion in 0..8 {
            let forger = Forger::new(secret.into(), key_torsion);
            let familiar = forger.familiar();
            for (message, torsion) in (0..32).zip((0..8).cycle()) {
                let signature = forger.sign(&[message], nonce.into(), torsion);
                accepted += usize::from(forger.verdict(&familiar, &[message], &signature));
            }
        }
        // One in eight cancels.
        let expected = if secret == 0 || nonce == 0 { 0..1 } else { 16..64 };
        assert!(expected.contains(&accepted), "{accepted} with {secret} and {nonce}");
    }
}

#[test]
fn no_other_spelling_gets_a_point_past_the_checks() {
    let ends = |first, middle, last| {
        let mut bytes = [middle; 32];
        (bytes[0], bytes[31]) = (first, last);
        bytes
    };
    let (honest, nonce) = (Forger::new(3_u8.into(), IDENTITY), Scalar::from(5_u8));
    let familiar = honest.familiar();
    // The identity with a sign, and with y = p + 1; then a y that is on no point.
    for spelling in [ends(1, 0, 0x80), ends(0xee, 0xff, 0x7f), ends(2, 0, 0)] {
        assert!(!honest.verdict(&familiar, b"", &honest.sign_spelt(b"", Scalar::ZERO, spelling)));
        let weak = Forger { secret: Scalar::ZERO, key: spelling };
        assert!(!weak.verdict(&weak.familiar(), b"", &weak.sign(b"", nonce, IDENTITY)));
    }
    let negated = (-EdwardsPoint::mul_base(&nonce)).compress().0;
    assert!(!honest.verdict(&familiar, b"", &honest.sign_spelt(b"", nonce, negated)));
}

#[test]
fn s_plus_the_groups_order_is_refused() {
    let honest = Forger::new(3_u8.into(), IDENTITY);
    let mut signature = honest.sign(b"", 5_u8.into(), IDENTITY);
    let (order_less_one, mut carry) = ((-Scalar::ONE).to_bytes(), 1);
    for (byte, added) in signature[32..].iter_mut().zip(order_less_one) {
        [*byte, carry] = (u16::from(*byte) + u16::from(added) + u16::from(carry)).to_le_bytes();
    }
    assert!(!honest.verdict(&honest.familiar(), b"", &signature));
}

#[test]
fn only_true_signatures_earn_a_place_and_a_table() {
    let (verifier, honest) = (Verifier::default(), Forger::new(3_u8.into(), IDENTITY));
    let has_table = || verifier.0.lock().peek(&honest.key).map(|one| one.multiples.get().is_some());
    let signature = honest.sign(b"", 5_u8.into(), IDENTITY);
    assert!(!verifier.verifies(&honest.key, b"other", &signature));
    assert_eq!(has_table(), None);
    for uses in 1..=USES_BEFORE_TABLE {
        assert!(verifier.verifies(&honest.key, b"", &signature));
        assert!(!verifier.verifies(&honest.key, b"other", &signature));
        assert_eq!(has_table(), Some(uses == USES_BEFORE_TABLE));
    }
    for secret in (4_u64..).take(REMEMBERED_KEYS.get()) {
        let other = Forger::new(secret.into(), IDENTITY);
        assert!(verifier.verifies(&other.key, b"", &other.sign(b"", 5_u8.into(), IDENTITY)));
    }
    assert_eq!(has_table(), None);
}
