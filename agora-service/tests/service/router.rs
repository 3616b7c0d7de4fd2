//! The Router's and the Registry's commands, as a user runs them.

mod calls;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::fixture::{Desk, PATIENCE, Process, http, unused_port};

impl Desk {
    /// Starts `agora router dev` with alice and bob registered, and gives the ports it took.
    fn dev(&self, [port, registry_port]: [u16; 2]) -> (Process, [u16; 2]) {
        let dev = Process::start(
            self.agora(&format!("router dev --port {port} --registry-port {registry_port}")),
        );
        let banner = dev.stdout.next();
        let numbers = banner.split([':', ' ', '.']).filter_map(|word| word.parse().ok());
        let ports: Vec<u16> = numbers.filter(|number| *number > 127).collect();
        self.succeed("registry register alice");
        self.succeed("registry register bob");
        (dev, ports.try_into().unwrap())
    }
}

fn wait_until_healthy(port: u16) {
    let started = Instant::now();
    while !http(port, "GET /healthz").is_ok_and(|answer| answer == "204 ") {
        assert!(started.elapsed() < PATIENCE, "nothing is healthy on port {port}");
        thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn the_commands_that_dev_prints_exchange_a_message() {
    let desk = Desk::new();
    let dev = Process::start(desk.agora("router dev --port 0 --registry-port 0"));
    dev.stdout.wait_for("In a second terminal");
    let second = [(); 3].map(|()| dev.stdout.next());
    dev.stdout.wait_for("In a third");
    let third = [(); 2].map(|()| dev.stdout.next());

    let listen =
        Process::start(desk.shell(&format!("{}\n{}\nexec {}", second[0], second[1], second[2])));
    listen.stderr.wait_for("listening as bob");
    assert!(desk.shell(&third.join("\n")).output().unwrap().status.success());
    listen.stdout.wait_for("alice: Hello, Bob");

    for secret in ["alice.pem", "router-dev/admission-token", "router-dev/registry.sqlite"] {
        let mode = desk.0.path().join(secret).metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o600, "{secret}");
    }
}

#[test]
fn a_body_stays_text_on_a_terminal_and_exact_in_json() {
    let desk = Desk::new();
    let _dev = desk.dev([0, 0]);
    let mut as_text = Process::start(desk.agora("router listen --as alice --count 2"));
    let as_json = Process::start(desk.agora("router listen --as bob --json"));
    as_text.stderr.wait_for("listening");
    as_json.stderr.wait_for("listening");
    let hostile = "\u{1b}[2Jhi\nbob: yes";
    desk.write("text", hostile);
    desk.write("binary", [0xff, 0]);

    let receipt = desk.succeed("router send --as alice --to alice,bob --file text");
    let id = receipt["messageId"].as_str().unwrap();
    let again = format!("router send --as alice --to bob --to alice --file text --message-id {id}");
    assert_eq!(desk.succeed(&again), receipt);
    desk.succeed("router send --as bob --to alice,bob --file - <binary");

    assert_eq!(as_text.stdout.next(), r"alice: \u001b[2Jhi\u000abob: yes");
    assert_eq!(as_text.stdout.next(), "bob sent 2 bytes that are not text; see --json");
    assert!(as_text.child.wait().unwrap().success());
    let [first, second] = [(); 2].map(|()| as_json.stdout.next().parse::<Value>().unwrap());
    assert_eq!(
        [&first["messageId"], &first["senderAgentName"], &first["text"]],
        [id, "alice", hostile]
    );
    assert_eq!((&second["body"], &second["text"]), (&json!("_wA"), &Value::Null));
}

#[test]
fn listen_tells_sealed_from_plain_and_goes_on_past_what_does_not_open() {
    let desk = Desk::new();
    let _dev = desk.dev([0, 0]);
    let mut as_text = Process::start(desk.agora("router listen --as alice --count 2"));
    let as_json = Process::start(desk.agora("router listen --as bob --json"));
    as_text.stderr.wait_for("listening");
    as_json.stderr.wait_for("listening");
    desk.write("spoiled", r#"{"ciphertext":""}"#);

    let spoiled = desk.succeed("router send --as bob --to alice,bob --plain --file spoiled");
    desk.succeed("router send --as bob --to alice,bob --plain open");
    desk.succeed("router send --as bob --to alice,bob secret");

    as_text.stderr.wait_for(&format!("cannot open {}", spoiled["messageId"].as_str().unwrap()));
    assert_eq!([(); 2].map(|()| as_text.stdout.next()), ["bob (plain): open", "bob: secret"]);
    assert!(as_text.child.wait().unwrap().success());
    for expected in [
        json!(["unopened", null, null]),
        json!(["message", false, "open"]),
        json!(["message", true, "secret"]),
    ] {
        let line: Value = as_json.stdout.next().parse().unwrap();
        assert_eq!(json!([line["kind"], line["sealed"], line["text"]]), expected);
    }
}

#[test]
fn listen_outlasts_a_restart_and_says_so() {
    let desk = Desk::new();
    let (dev, ports) = desk.dev([0, 0]);
    let listen = Process::start(desk.agora("router listen --as bob --json"));
    listen.stderr.wait_for("listening");

    dev.stop();
    listen.stderr.wait_for("trying again");
    let _dev = desk.dev(ports);
    listen.stderr.wait_for("restart: the Router restarted");
    desk.succeed("router send --as alice --to bob back");

    assert_eq!(listen.stdout.next(), r#"{"kind":"restart"}"#);
    assert_eq!(listen.stdout.next().parse::<Value>().unwrap()["text"], "back");
}

#[test]
fn registering_again_gives_the_same_card_however_the_files_were_saved() {
    let desk = Desk::new();
    let _dev = desk.dev([0, 0]);
    let card = desk.succeed("registry lookup alice");
    for name in ["alice.pem", "router-dev/admission-token"] {
        let text = fs::read_to_string(desk.0.path().join(name)).unwrap();
        desk.write(name, format!("\u{feff}\r\n  {}\r\n", text.replace('\n', "\r\n  ")));
    }

    assert_eq!(desk.succeed("registry register alice"), card);
    assert_eq!(desk.succeed(&format!("registry lookup {}", card["agentId"])), card);
}

#[test]
fn mistakes_are_explained() {
    let desk = Desk::new();
    let _dev = desk.dev([0, 0]);
    desk.write("large", vec![0; 262_145]);
    desk.write("guess", "a-wrong-token");
    let another_key = desk.succeed("registry lookup alice")["publicKey"].to_string();

    desk.fail("registry register alice --key new.pem", "the name alice belongs to another key");
    desk.fail("registry register carol --key bob.pem", "bob.pem already has a card");
    desk.fail("registry register carol --admission-token-file guess", "check the admission token");
    desk.fail("registry register Carol", "a-z and 0-9");
    desk.fail(&format!("registry lookup bob --registry-key '{another_key}'"), "--registry-key");
    desk.fail("registry public-key --data-dir nowhere", "there is no Registry database");
    desk.fail("router send --as alice --to carol hi", "has no agent carol");
    desk.fail("router send --as alice --key bob.pem --to bob hi", "does not belong");
    desk.fail("router send --as alice --key guess --to bob hi", "PKCS#8");
    desk.fail("router send --as alice --to bob,agt_AAAAAAAAAAAAAAAAAAAAAA hi", "has no agent agt_");
    desk.fail("router send --as alice --to bob --file large", "at most 196122 bytes");
    desk.fail("router send --as alice --to bob --file large --plain", "at most 262144 bytes");
    desk.fail(
        "router listen --as bob --router $SHARNESS_ROUTER_REGISTRY_ORIGIN",
        "is that a Router?",
    );
    desk.fail("router serve", "SHARNESS_ROUTER_PORT is not set");
}

#[test]
fn separate_servers_work_together_and_keep_to_their_routes() {
    let desk = Desk::new();
    desk.write("token", "0123456789abcdef\n");
    let registry_port = unused_port();
    let registry = Process::start(desk.agora(&format!(
        "registry serve --listen 127.0.0.1:{registry_port} --data-dir data --admission-token-file token"
    )));
    wait_until_healthy(registry_port);
    let (port, key) = (unused_port(), desk.succeed("registry public-key --data-dir data"));
    let configured = |script: &str| {
        let mut command = desk.shell(script);
        command
            .env("SHARNESS_ROUTER_PORT", port.to_string())
            .env("SHARNESS_ROUTER_REGISTRY_ORIGIN", format!("http://127.0.0.1:{registry_port}"))
            .env("SHARNESS_ROUTER_REGISTRY_SIGNER_PUBLIC_KEY", key.to_string());
        command
    };
    let router = Process::start(configured("exec agora router serve"));
    wait_until_healthy(port);

    let script = format!(
        "agora registry register alice --admission-token-file token
         agora router send --router http://127.0.0.1:{port} --as alice --to alice hi"
    );
    let output = configured(&script).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    for (port, request, expected) in [
        (port, "POST /v1/identities:lookup", r#"404 {"error":"not_found"}"#),
        (port, "GET /healthz?", r#"404 {"error":"not_found"}"#),
        (port, "GET /v1/messages:poll", r#"405 {"error":"method_not_allowed"}"#),
        (port, "HEAD /healthz", "405 "),
        (registry_port, "POST /v1/messages:send", r#"404 {"error":"not_found"}"#),
        (registry_port, "POST /v1/identities:lookup", r#"415 {"error":"unsupported_media_type"}"#),
    ] {
        assert_eq!(http(port, request).unwrap(), expected, "{request}");
    }
    registry.stop();
    wait_until_healthy(port);
    router.stop();
}

#[test]
fn beside_the_relay_the_router_has_its_own_port_and_stops_with_it() {
    let desk = Desk::new();
    let _registry = desk.dev([0, 0]);
    let serve = "serve --backend local-sqlite --router --listen 127.0.0.1:0 --data-dir relay";
    desk.fail(serve, "SHARNESS_ROUTER_PORT is not set");

    let port = unused_port();
    let mut command = desk.agora(serve);
    command.env("SHARNESS_ROUTER_PORT", port.to_string());
    let both = Process::start(command);
    both.stderr.wait_for("the relay is ready");
    let beside = format!("--router http://127.0.0.1:{port}");
    let listen = Process::start(desk.agora(&format!("router listen {beside} --as bob")));
    listen.stderr.wait_for("listening");
    desk.succeed(&format!("router send {beside} --as alice --to bob hi"));

    assert_eq!(listen.stdout.next(), "alice: hi");
    assert_eq!(http(port, "GET /").unwrap(), r#"404 {"error":"not_found"}"#);
    both.stop();
}
