use std::collections::HashSet;

use serde_json::{Value, json};

use super::*;
use crate::fixtures::agent;
use crate::{Agent, base64url};

const ID: [u8; 16] = [9; 16];

fn body_of(sender: &Agent, recipients: &[Agent], id: [u8; 16], text: &[u8]) -> Vec<u8> {
    let message = sender.seal_message(recipients.iter().map(Agent::card), id.into(), text);
    message.unwrap().verify(sender.card()).unwrap().body().to_vec()
}

/// What the first of `recipients` makes of `body` in agent 1's message [`ID`].
fn opened(recipients: &[Agent], body: &[u8]) -> Result<Body, Unopenable> {
    let message = agent(1).sign_message(recipients.iter().map(Agent::id), ID.into(), body);
    recipients[0].open(&message.unwrap().verify(agent(1).card()).unwrap())
}

#[test]
fn the_documented_body_is_written_and_opened() {
    let page = include_str!("../../../docs/router-sealing.md");
    let documented = page.lines().find(|line| line.as_bytes().starts_with(jwe::BEGINNING)).unwrap();
    let written = body_of(&agent(1), &[agent(2)], ID, b"Hello, Bob");
    assert_eq!(String::from_utf8(written).unwrap(), documented);
    assert_eq!(opened(&[agent(2)], documented.as_bytes()), Ok(Body::Sealed(b"Hello, Bob".into())));
}

#[test]
fn each_recipient_opens_it_and_not_even_the_sender_besides() {
    let [alice, bob, carol] = [1, 2, 3].map(agent);
    for text in [&b""[..], b"\xff\0"] {
        let cards = [carol.card(), bob.card(), carol.card()];
        let message = alice.seal_message(cards, ID.into(), text).unwrap();
        let message = message.verify(alice.card()).unwrap();
        assert_eq!(bob.open(&message), Ok(Body::Sealed(text.into())));
        assert_eq!(carol.open(&message), Ok(Body::Sealed(text.into())));
        assert_eq!(alice.open(&message), Err(Unopenable));
    }
    assert_eq!(opened(&[bob], b"{}"), Ok(Body::Plain(b"{}".into())));
}

#[test]
fn the_largest_text_fits_and_a_refusal_names_it() {
    let (alice, agents) = (agent(1), (0..129).map(agent).collect::<Vec<_>>());
    let seal = |count: usize, len| {
        alice.seal_message(agents[..count].iter().map(Agent::card), ID.into(), &vec![0; len])
    };
    for (count, largest) in [(1, 196_122), (2, 196_006), (32, 192_159), (128, 179_847)] {
        assert!(seal(count, largest).is_ok(), "{count}");
        assert_eq!(seal(count, largest + 1), Err(MessageError::TextTooLong { largest }));
    }
    assert_eq!(seal(0, 0), Err(MessageError::RecipientCount));
    assert_eq!(seal(129, 0), Err(MessageError::RecipientCount));
}

#[test]
fn only_a_repeat_shares_a_secret() {
    let both = [agent(2), agent(3)];
    let first = body_of(&agent(1), &both, ID, b"text");
    assert_eq!(body_of(&agent(1), &both, ID, b"text"), first);

    let mut seen = HashSet::new();
    for body in [
        first,
        body_of(&agent(4), &both, ID, b"text"),
        body_of(&agent(1), &[agent(2), agent(4)], ID, b"text"),
        body_of(&agent(1), &both, [8; 16], b"text"),
        body_of(&agent(1), &both, ID, b"other"),
    ] {
        let Jwe { iv, keys, .. } = Jwe::parse(&body).unwrap();
        let content_key = keys[0].open(both[0].key()).unwrap();
        for secret in [&iv[..], &content_key[..], &keys[0].ephemeral, &keys[1].ephemeral] {
            assert!(seen.insert(secret.to_vec()));
        }
    }
}

#[test]
fn a_body_opens_only_in_the_message_it_was_sealed_for() {
    let both = [agent(2), agent(3)];
    for body in [
        body_of(&agent(4), &both, ID, b"another sender"),
        body_of(&agent(1), &both, [8; 16], b"another id"),
        body_of(&agent(1), &both[..1], ID, b"fewer recipients"),
        body_of(&agent(1), &[agent(0), agent(2)], ID, b"another position"),
    ] {
        assert_eq!(opened(&both, &body), Err(Unopenable));
    }
}

#[test]
fn a_body_of_another_shape_does_not_open() {
    let both = [agent(2), agent(3)];
    let sound: Value = serde_json::from_slice(&body_of(&agent(1), &both, ID, b"text")).unwrap();
    let zeros = |len| json!(base64url::encode(vec![0; len]));
    assert!(opened(&both, sound.to_string().as_bytes()).is_ok());
    assert_eq!(opened(&both, format!("{sound}\n").as_bytes()), Err(Unopenable));
    for (path, value) in [
        ("/ciphertext", zeros(36)),
        ("/iv", zeros(16)),
        ("/tag", zeros(12)),
        ("/recipients", json!([])),
        ("/recipients/1/encrypted_key", zeros(32)),
        ("/recipients/1/header/epk/crv", json!("X448")),
        ("/recipients/1", json!({"encrypted_key": zeros(40)})),
    ] {
        let mut body = sound.clone();
        *body.pointer_mut(path).unwrap() = value;
        assert_eq!(opened(&both, body.to_string().as_bytes()), Err(Unopenable), "{path}");
    }
}

#[test]
fn a_sender_cannot_skip_the_commitment_the_salt_or_the_exchange() {
    let (bob, content_key, iv) = ([agent(2)], Key::new([5; 32]), [6; 12]);
    let open = |key: WrappedKey, salted: &[u8], committed: &[u8]| {
        let protected = protected_header(sha256([committed]), ID.into(), agent(1).id(), &[key]);
        let payload = Payload { msg: salted, aad: protected.as_bytes() };
        let ciphertext = cipher(&content_key).encrypt((&iv).into(), payload).unwrap();
        opened(&bob, Jwe { ciphertext, iv, protected, keys: vec![key] }.encode().as_bytes())
    };
    let sound = WrappedKey::new(&content_key, &Key::new([7; 32]), bob[0].card().public_key());
    let zero_secret = bob[0].key().for_exchange().diffie_hellman(&[0; 32].into());
    let open_to_all = WrappedKey::under(&zero_secret, &content_key, [0; 32]);

    assert_eq!(open(sound, &[1; 33], &[1; 33]), Ok(Body::Sealed(vec![1])));
    assert_eq!(open(sound, &[1; 33], &[2; 33]), Err(Unopenable));
    assert_eq!(open(sound, &[1; 31], &[1; 31]), Err(Unopenable));
    assert_eq!(open(open_to_all, &[1; 33], &[1; 33]), Err(Unopenable));
}
