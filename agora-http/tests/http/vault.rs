//! The vault's routes, opened by tokens and by passports.

use agora_core::policy::Policy;
use agora_core::vault::{Access, Entry, Grant, Operation, Passport, VaultSubject};
use agora_core::{Author, Clock, SecretKey, b64};
use jiff::SignedDuration;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::fixture::{OPERATOR, Setup, TestRelay, answer, key, refusal, settings, start_time};

const MINE: &str = "vaults/agora-vault:mine/artifacts";
const HOUR: SignedDuration = SignedDuration::from_hours(1);
const ISSUER: u8 = 7;
const HOLDER: u8 = 8;

pub(crate) fn entry(id: &str) -> Value {
    let sealed = Entry::seal(&id.parse().unwrap(), "file.v1", b"secret", &[key(1).public()]);
    serde_json::from_str(sealed.unwrap().canonical()).unwrap()
}

fn put(relay: &TestRelay, target: &str, entry: &Value) -> RequestBuilder {
    relay.post(target).bearer_auth(OPERATOR).json(entry)
}

fn subject(name: &str) -> VaultSubject {
    format!("agora-vault:{name}").parse().unwrap()
}

#[tokio::test]
async fn an_entry_is_kept_until_it_is_deleted_and_a_post_never_replaces_it() {
    let relay = TestRelay::start().await;
    let (first, target) = (entry("note:1"), format!("{MINE}/note:1"));
    assert_eq!(answer(put(&relay, MINE, &first)).await.0, 201);
    assert_eq!(answer(put(&relay, MINE, &first)).await.0, 200);
    assert_eq!(refusal(put(&relay, MINE, &entry("note:1"))).await, "409 vault_conflict");

    let relay = relay.restart().await;
    assert_eq!(answer(relay.get(&target).bearer_auth(OPERATOR)).await, (200, first));
    assert_eq!(answer(relay.request(Method::DELETE, &target).bearer_auth(OPERATOR)).await.0, 204);
    assert_eq!(refusal(relay.get(&target).bearer_auth(OPERATOR)).await, "404 not_found");
    assert_eq!(refusal(relay.get("vault-artifacts/note:1")).await, "404 not_found");
    relay.stop().await;
}

#[tokio::test]
async fn only_the_look_up_is_public_and_it_names_no_subject() {
    let relay = TestRelay::with(Setup { client_token: Some("client"), ..Setup::default() }).await;
    let stored = entry("note:1");
    assert_eq!(refusal(relay.post(MINE).json(&stored)).await, "401 unauthorized");
    assert_eq!(answer(relay.post(MINE).bearer_auth("client").json(&stored)).await.0, 201);
    assert_eq!(refusal(relay.get(MINE)).await, "401 unauthorized");
    assert_eq!(refusal(relay.get(&format!("{MINE}/note:1"))).await, "401 unauthorized");
    assert_eq!(relay.read("vault-artifacts/note:1").await, json!({ "entries": [stored] }));
}

#[tokio::test]
async fn a_subject_is_paged_and_held_to_its_quota() {
    let vault = settings(json!({ "max_subject_entries": 3 }));
    let relay = TestRelay::with_policy(Policy { vault, ..Policy::default() }).await;
    for id in ["note:3", "note:1", "note:2"] {
        assert_eq!(answer(put(&relay, MINE, &entry(id))).await.0, 201);
    }
    assert_eq!(refusal(put(&relay, MINE, &entry("note:4"))).await, "507 storage_full");
    let elsewhere = "vaults/agora-vault:other/artifacts";
    assert_eq!(answer(put(&relay, elsewhere, &entry("note:4"))).await.0, 201);

    let list = || relay.get(MINE).bearer_auth(OPERATOR).query(&[("limit", 2)]);
    let (_, first) = answer(list()).await;
    let (_, second) = answer(list().query(&[("since", first["next_cursor"].as_str())])).await;
    let items =
        [&first, &second].into_iter().flat_map(|page| page["artifacts"].as_array().unwrap());
    let ids: Vec<_> = items.map(|item| &item["artifact/id"]).collect();
    assert_eq!(ids, ["note:1", "note:2", "note:3"]);
    assert_eq!(second["next_cursor"], Value::Null);
}

#[tokio::test]
async fn an_entry_with_a_wrong_digest_or_plaintext_is_refused() {
    let relay = TestRelay::start().await;
    for (member, value) in
        [("ciphertext", entry("note:2")["ciphertext"].take()), ("plaintext", json!("secret"))]
    {
        let mut wrong = entry("note:1");
        wrong[member] = value;
        assert_eq!(refusal(put(&relay, MINE, &wrong)).await, "422 vault_entry_invalid", "{member}");
    }
}

struct Bearer {
    relay: TestRelay,
    passport: Passport,
}

impl Bearer {
    /// `HOLDER` may put into and list `mine` for an hour.
    async fn of_a_passport_from(issuer: u8) -> Self {
        let trusted = Author::participant(key(ISSUER).public());
        let vault = settings(json!({ "trusted_issuers": [trusted] }));
        let relay = TestRelay::with_policy(Policy { vault, ..Policy::default() }).await;
        relay.clock.step(SignedDuration::from_secs(1));
        let grant = Grant {
            relay_key: key(0).public(),
            vault_subject: subject("mine"),
            operations: vec![Operation::Put, Operation::List],
        };
        let (holder, now) = (key(HOLDER).public(), start_time());
        let passport = Passport::issue(&key(issuer), holder, &grant, now, now + HOUR).unwrap();
        Self { relay, passport }
    }

    fn showing(&self, access: Access<'_>) -> RequestBuilder {
        (self.relay.request(access.method().parse().unwrap(), &access.resource()))
            .header("agora-passport", b64::encode(self.passport.to_string()))
    }

    fn proving(&self, key: &SecretKey, access: Access<'_>, body: &str) -> RequestBuilder {
        let proof = self.passport.prove(key, access, body.as_bytes(), self.relay.clock.now());
        self.showing(access).header("agora-key-proof", proof.to_string()).body(body.to_owned())
    }
}

#[tokio::test]
async fn a_passport_gives_its_holder_what_it_names_and_nothing_else() {
    let bearer = Bearer::of_a_passport_from(ISSUER).await;
    let (holder, mine, other) = (key(HOLDER), subject("mine"), subject("other"));
    let (body, artifact) = (entry("note:1").to_string(), "note:1".parse().unwrap());
    let deposit = bearer.proving(&holder, Access::Put(&mine), &body);
    let replay = deposit.try_clone().unwrap();
    assert_eq!(answer(deposit).await.0, 201);
    assert_eq!(answer(bearer.proving(&holder, Access::List(&mine), "")).await.0, 200);

    let swapped =
        bearer.proving(&holder, Access::Put(&mine), &body).body(entry("note:2").to_string());
    for (case, request) in [
        ("a replayed proof", replay),
        ("another body", swapped),
        ("no proof", bearer.showing(Access::List(&mine))),
        ("another key", bearer.proving(&key(9), Access::List(&mine), "")),
        ("another subject", bearer.proving(&holder, Access::List(&other), "")),
        ("another operation", bearer.proving(&holder, Access::Get(&mine, &artifact), "")),
    ] {
        assert_eq!(refusal(request).await, "401 unauthorized", "{case}");
    }
    bearer.relay.clock.step(HOUR);
    assert_eq!(refusal(bearer.proving(&holder, Access::List(&mine), "")).await, "401 unauthorized");
}

#[tokio::test]
async fn a_strangers_passport_gives_nothing() {
    let bearer = Bearer::of_a_passport_from(HOLDER).await;
    let request = bearer.proving(&key(HOLDER), Access::List(&subject("mine")), "");
    assert_eq!(refusal(request).await, "401 unauthorized");
}
