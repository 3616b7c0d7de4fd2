//! Serving HTTPS, and trusting it.

use rustix::process::Signal;

use crate::fixture::Desk;

/// Writes a new certificate for the relay, and a copy of it as `trusted`.
fn renew(desk: &Desk, trusted: &str) {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    desk.write("key.pem", made.signing_key.serialize_pem());
    desk.write("chain.pem", made.cert.pem());
    desk.write(trusted, format!("\u{feff}{}", made.cert.pem().replace('\n', "\r\n")));
}

#[test]
fn a_private_certificate_needs_trust_and_is_renewed_by_sighup() {
    let desk = Desk::new();
    renew(&desk, "old.pem");
    desk.write("agora.toml", "tls_certificate_file = 'chain.pem'\ntls_key_file = 'key.pem'");
    let (relay, url) = desk.serve(0, "--backend local-sqlite --config agora.toml");
    assert_eq!(url.scheme(), "https");
    desk.fail("schemas", "certificate");
    desk.text("schemas --tls-ca-file old.pem");
    assert!(desk.text("topics --tls-insecure-skip-verify 2>&1").starts_with("warning"));

    renew(&desk, "new.pem");
    relay.signal(Signal::HUP);
    relay.stderr.wait_for("were reloaded");
    let with_variable = |arguments| {
        desk.agora(arguments).env("ORBIPLEX_AGORA_TLS_CA_FILE", "new.pem").output().unwrap().status
    };
    assert!(with_variable("schemas").success());
    assert!(!with_variable("schemas --tls-ca-file old.pem").success());
}
