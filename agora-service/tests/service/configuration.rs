//! Settings: where they come from, how they are refused, and reloading them.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fixture::Desk;

const CHECK: &str = "config check --config agora.toml --backend local-sqlite";

#[test]
fn an_error_names_the_key_the_value_and_the_fix() {
    let desk = Desk::new();
    for (text, told) in [
        ("clock_skwe = '1m'", "unknown key `clock_skwe`, expected one of"),
        (
            "clock_skew = 'soon'",
            r#"agora.toml: clock_skew = "soon": invalid value: string "soon", expected a duration"#,
        ),
        ("role = 'king'", r#"role = "king": unknown variant `king`, expected one of `canonical`"#),
        (
            "[[acl]]\ntopic = 'a'\nauthors = ['bob']",
            r#"acl[0].authors[0] = "bob": "bob" is not an author id"#,
        ),
        ("revoked = ['x']", "or a delegation id"),
        ("trusted_proxies = ['proxy']", "such as 10.0.0.0/8"),
        ("[[retention.rules]]\ntopic = 'a'", "retention.rules[0]: give max_age"),
        ("[[retention.rules]]\npin_by_kind = ['Note']", "lower-case"),
        ("[[retention.rules]]\nmax_age = '1m'", "write min or months"),
        ("[[retention.rules]]\nmax_count = 0", "retention.rules[0]: "),
        ("[[acl]]\ntopic = 'teams/*/hr'", "acl[0].topic"),
        ("[[acl]]\ntopic = 'a*'\n[[acl]]\ntopic = 'ab'\nread = 'token'", "narrower rule first"),
        ("[retention]\nsweep_interval = '0s'", "from 100ms to 7d"),
        ("upstream_url = 'http://a.example'", r#"role = "cache""#),
        ("data_dir = ''", "agora.toml: data_dir is empty"),
        ("listen = 'relay.example:80'", "give localhost or an IP address"),
        ("tls_key_file = 'key.pem'", "go together"),
        ("\n\nrole = cache", "line 3, is not TOML"),
    ] {
        desk.write("agora.toml", text);
        desk.fail(CHECK, told);
    }
}

#[test]
fn a_misplaced_secret_is_not_printed() {
    let desk = Desk::new();
    for text in
        ["token = 's3cret'", "token = s3cret", "upstream_url = 'http://me:s3cret@a.example'"]
    {
        desk.write("agora.toml", text);
        let output = desk.agora(CHECK).output().unwrap();
        assert!(
            !output.status.success() && !format!("{output:?}").contains("s3cret"),
            "{output:?}"
        );
    }
}

#[test]
fn flags_beat_variables_which_beat_the_file() {
    let desk = Desk::new();
    fs::create_dir(desk.path("etc")).unwrap();
    let file = "\u{feff}relay_id = 'file'\r\nrole = 'origin'\r\ndata_dir = 'data'\r\n\r\n  [limits]\r\n  max_streams = 1\r\ncors = false\r\n";
    desk.write("etc/agora.toml", file);
    let mut check =
        desk.agora("config check --config etc/agora.toml --backend local-sqlite --json");
    check.env("AGORA_BACKEND", "matrix").env("AGORA_ROLE", "cache").env("AGORA_PORT", "tcp://1");
    let output = check.env("AGORA_LIMITS__MAX_STREAMS", "2").output().unwrap();
    let settings: Value = serde_json::from_slice(&output.stdout).unwrap();
    let found =
        ["/backend", "/role", "/relay_id", "/data_dir", "/limits/max_streams", "/limits/cors"];
    let found = json!(found.map(|path| settings.pointer(path)));
    assert_eq!(found, json!(["local-sqlite", "cache", "file", "etc/data", 2, false]));
    assert!(String::from_utf8_lossy(&output.stderr).contains("AGORA_PORT"));
}

#[test]
fn a_variable_is_read_as_its_settings_type() {
    let desk = Desk::new();
    let check = |name, text| {
        desk.agora("config check --backend local-sqlite --json").env(name, text).output().unwrap()
    };
    for (name, text, value) in [
        ("AGORA_LISTEN", "localhost:80", json!("127.0.0.1:80")),
        ("AGORA_RELAY_ID", "007", json!("007")),
        ("AGORA_RELAY_ID", "1.10", json!("1.10")),
        ("AGORA_RELAY_ID", "\"2024\"", json!("2024")),
        ("AGORA_DATA_DIR", "2024", json!("2024")),
        ("AGORA_CANONICAL_TOPICS", "2024", json!(["2024"])),
        ("AGORA_CANONICAL_TOPICS", "[a, b]", json!(["a", "b"])),
        ("AGORA_TRUSTED_PROXIES", "10.0.0.0/8", json!(["10.0.0.0/8"])),
    ] {
        let output = check(name, text);
        let settings: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
        assert_eq!(settings[name["AGORA_".len()..].to_lowercase()], value, "{output:?}");
    }
    for (name, text, told) in [
        ("AGORA_DATA_DIR", "", "AGORA_DATA_DIR is empty"),
        ("AGORA_LIMITS__MAX_STREAMS", " ", "AGORA_LIMITS__MAX_STREAMS is empty"),
        ("AGORA_CANONICAL_TOPICS", "a,b", "write a list as"),
        ("AGORA_TRUSTED_PROXIES", "proxy", "such as 10.0.0.0/8"),
        ("AGORA_LOG", "inof", "\"inof\" is no level"),
        ("AGORA_LOG", "", "AGORA_LOG"),
    ] {
        let output = check(name, text);
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && stderr.contains(told), "{name}={text}: {stderr}");
    }
    let listen = "config check --backend local-sqlite --json --listen localhost:81";
    assert_eq!(desk.succeed(listen)["listen"], "127.0.0.1:81");
}

#[test]
fn the_effective_settings_are_a_configuration_themselves() {
    let desk = Desk::new();
    desk.write(
        "agora.toml",
        "[[retention.rules]]\nmax_bytes = '1 MiB'\nmax_age = '30d'\n[[acl]]\ntopic = 'a*'",
    );
    let effective = desk.text(CHECK);
    assert!(effective.contains("max_bytes = 1048576"), "{effective}");
    desk.write("agora.toml", &effective);
    assert_eq!(desk.text(CHECK), effective);
}

#[test]
fn the_matrix_backend_never_falls_back() {
    let desk = Desk::new();
    desk.fail("serve --listen 127.0.0.1:0", "matrix");
    assert!(!desk.path("agora-data").exists());
}

#[test]
fn sighup_reloads_policy_and_a_bad_file_changes_nothing() {
    let desk = Desk::new();
    let author = desk.text("key new --out a.pem");
    desk.write("agora.toml", "");
    let (relay, _) = desk.serve(0, "--backend local-sqlite --config agora.toml");
    desk.text("publish t --key a.pem --text hello");

    desk.write("agora.toml", format!("relay_id = 'renamed'\nrevoked = ['{author}']"));
    relay.signal(Signal::HUP);
    assert!(relay.stderr.wait_for("only with a restart").contains("relay_id"));
    relay.stderr.wait_for("were reloaded");
    assert_eq!(desk.text("query t"), "");

    desk.write("agora.toml", "revoked = []\nrevokde = []");
    relay.signal(Signal::HUP);
    assert!(relay.stderr.wait_for("old settings stay").contains("revokde"));
    assert!(desk.text("query t --include-flagged").contains(r#"flagged ["revoked"]"#));
}

#[test]
fn a_folder_of_schemas_adds_contracts() {
    let desk = Desk::new();
    fs::create_dir(desk.path("schemas")).unwrap();
    desk.write("agora.toml", "schemas_dir = 'schemas'");
    desk.write("schemas/heat.v1.json", "\u{feff}{\r\n\"required\": [\"celsius\"]\r\n}");
    desk.text("key new --out a.pem");
    let (_relay, _) = desk.serve(0, "--backend local-sqlite --config agora.toml");
    assert!(desk.text("schemas").contains("operator  heat.v1"));
    let publish = "publish t --key a.pem --kind reading --schema heat.v1 --content";
    desk.text(&format!(r#"{publish} '{{"celsius":1}}'"#));
    desk.fail(&format!("{publish} '{{}}'"), "celsius");

    desk.write("schemas/heat.v1.json", "{");
    desk.fail(CHECK, "heat.v1.json: bad JSON");
}

#[test]
fn the_default_directory_is_not_made_anew_away_from_the_one_beside_the_file() {
    let desk = Desk::new();
    fs::create_dir_all(desk.path("site/agora-data")).unwrap();
    desk.write("site/agora.toml", "backend = 'local-sqlite'");
    for command in ["serve --listen 127.0.0.1:0", "backup --out copy", "restore copy"] {
        desk.fail(&format!("{command} --config site/agora.toml"), "sets no data_dir");
    }
    desk.text("config check --config site/agora.toml --data-dir other");
}
