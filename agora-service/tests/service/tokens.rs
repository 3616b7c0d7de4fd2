//! Token files, while a relay runs.

use rustix::process::Signal;

use crate::fixture::Desk;

#[test]
fn sighup_replaces_each_token_whatever_else_is_wrong() {
    let desk = Desk::new();
    for name in ["old", "client", "new", "chief"] {
        desk.write(name, if name == "client" { "old" } else { name });
    }
    desk.write("env", "export ORBIPLEX_AGORA_CLIENT_AUTHTOK_FILE=client");
    desk.write("agora.toml", "");
    let (relay, _) = desk.serve(0, "--backend local-sqlite --config agora.toml");
    desk.text("schemas --token-file old");

    desk.write("client", "new\r\n");
    desk.write("agora.toml", "mistyped = 1");
    relay.signal(Signal::HUP);
    relay.stderr.wait_for("The old settings stay");
    let status = desk.agora("admin status --json --token-file new").output().unwrap();
    let status: serde_json::Value = serde_json::from_slice(&status.stdout).unwrap();
    assert_eq!(status["causes"], serde_json::json!(["reload_failed"]));
    desk.fail("schemas --token-file old", "token");
    desk.text("schemas --token-file new");

    desk.write("client", "");
    desk.write("agora-data/operator.token", "chief");
    relay.signal(Signal::HUP);
    relay.stderr.wait_for("An old token stays");
    desk.text("schemas --token-file chief");
    desk.text("schemas --token-file new");
}
