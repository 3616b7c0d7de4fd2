//! An operator's first week, by the manual's commands.

use std::fs;

use rustix::process::Signal;

use crate::fixture::{Desk, Process};

const MANUAL: &str = include_str!("../../../docs/operating.md");
const SETTINGS: &str = "backend = 'local-sqlite'\ndata_dir = 'agora-data'\n";
const OPERATOR: &str = "--token-file agora-data/operator.token";

/// The first example in `language` below a heading.
pub(crate) fn example<'a>(page: &'a str, heading: &str, language: &str) -> &'a str {
    let (_, section) = page.split_once(&format!("## {heading}\n")).unwrap();
    let (_, rest) = section.split_once(&format!("```{language}\n")).unwrap();
    rest.split_once("```").unwrap().0
}

/// What `script` prints, with `agora` turned to the desk's relay.
#[track_caller]
pub(crate) fn follow(desk: &Desk, script: &str) -> String {
    let output = desk.shell(&format!(". ./env\n{script}")).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn as_operator(desk: &Desk, heading: &str) -> String {
    let token = "export AGORA_TOKEN_FILE=agora-data/operator.token";
    follow(desk, &format!("{token}\n{}", example(MANUAL, heading, "sh")))
}

fn names_in(desk: &Desk, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(desk.path(folder)).unwrap();
    let mut names: Vec<_> =
        entries.map(|one| one.unwrap().file_name().display().to_string()).collect();
    names.sort();
    names
}

/// A relay with `count` records in `logs/web`.
fn filled(desk: &Desk, count: usize) -> Process {
    desk.write("agora.toml", SETTINGS);
    let (relay, _) = desk.serve(0, "--config agora.toml");
    desk.text("key new --out me.pem");
    let rows: Vec<_> = (0..count).map(|number| format!("line {number}.")).collect();
    desk.write("log.csv", format!("text\n{}", rows.join("\n")));
    desk.text("import log.csv --csv --topic logs/web --key me.pem");
    relay
}

#[test]
fn the_first_week_goes_as_the_manual_says_through_kills() {
    let desk = Desk::new();
    let relay = filled(&desk, 300);
    assert!(as_operator(&desk, "Named tokens").contains("sensor is revoked"));
    assert!(as_operator(&desk, "Health").contains("logs/web: 300 records"));
    as_operator(&desk, "Backup and restore");
    let first = names_in(&desk, "backups");

    // The machine goes down during the second night's backup.
    let mut backup =
        Process::start(desk.agora("backup --config agora.toml --out backups --keep 1"));
    while names_in(&desk, "backups") == first && backup.child.try_wait().unwrap().is_none() {}
    drop((backup, relay));
    let (relay, _) = desk.serve(0, "--config agora.toml");
    desk.text(&format!("check --data-dir backups/{}", names_in(&desk, "backups").pop().unwrap()));
    desk.text("admin status --token-file grafana.token");
    desk.fail("publish weather/a --key me.pem --text a --token-file sensor.token", "revoked");

    let rules = "[[retention.rules]]\ntopic = 'logs/*'\nmax_age = '90min'\n\
                 [[retention.rules]]\nmax_count = 100";
    desk.write("next.toml", format!("{SETTINGS}{rules}"));
    let plan = as_operator(&desk, "Trying retention rules");
    assert!(plan.starts_with("logs/web: 200 of 300 records"), "{plan}");
    desk.write("all.jsonl", desk.text("export 'logs/*'"));
    fs::rename(desk.path("next.toml"), desk.path("agora.toml")).unwrap();
    relay.signal(Signal::HUP);
    assert!(relay.stderr.wait_for("evicted").contains(r#""records":200"#));

    drop(relay);
    desk.write("agora.toml", SETTINGS);
    let _relay = desk.serve(0, "--config agora.toml");
    desk.fail("import all.jsonl", "record_gone");
    assert_eq!(
        desk.text(&format!("import all.jsonl {OPERATOR}")),
        "200 new, 100 already there, 0 refused"
    );
    as_operator(&desk, "Backup and restore");
    let backups = names_in(&desk, "backups");
    assert!(backups.iter().all(|name| name.starts_with("agora-2")), "{backups:?}");
    let newest = format!("check --json --data-dir backups/{}", backups.last().unwrap());
    assert_eq!(desk.succeed(&newest)["records"], 300);
}

#[test]
fn only_a_sound_backup_pushes_an_old_one_out() {
    let desk = Desk::new();
    filled(&desk, 1).stop();
    fs::rename(desk.path("agora-data"), desk.path("elsewhere")).unwrap();
    desk.write("agora.toml", "data_dir = 'elsewhere'");
    fs::create_dir_all(desk.path("backups/mine")).unwrap();
    let back_up = "backup --config agora.toml --out backups --keep 2";
    let made = [(); 3].map(|()| desk.text(back_up).rsplit('/').next().unwrap().to_owned());
    assert_eq!(names_in(&desk, "backups"), [&made[1], &made[2], "mine"]);
    desk.fail("backup --config agora.toml --out backups --keep 0", "--keep");

    let path = desk.path("elsewhere/agora.sqlite");
    let mut file = fs::read(&path).unwrap();
    let text = file.windows(7).position(|bytes| bytes == b"line 0.").unwrap();
    file[text] = b'w';
    fs::write(path, file).unwrap();
    desk.fail(back_up, "the older ones stay");
    assert_eq!(names_in(&desk, "backups"), [&made[1], &made[2], "agora-damaged", "mine"]);
}

#[test]
fn a_dry_run_knows_the_relays_rules_and_the_records_of_earlier_batches() {
    let desk = Desk::new();
    desk.write(
        "agora.toml",
        format!(
            "{SETTINGS}strict_parent_refs = true\nacl = [{{ topic = 'closed', authors = [] }}]"
        ),
    );
    let _relay = desk.serve(0, "--config agora.toml");
    desk.text("key new --out me.pem");
    let sign = |topic: &str, more: &str| {
        let kind = r#""record/kind":"comment","content/schema":"plain-comment.v1""#;
        desk.write(
            "draft",
            format!(r#"{{"topic/key":"{topic}",{kind},"content":{{"body":"a"}}{more}}}"#),
        );
        desk.succeed("sign --key me.pem draft")
    };
    let first = sign("t", "");
    let parent = format!(r#","record/parent":{}"#, first["record/id"]);
    // More lines than one batch takes lie between the parent and its replies.
    let filler = format!("{first}\n").repeat(2100);
    let rest = [sign("t", &parent), sign("other", &parent), sign("closed", "")];
    desk.write("all.jsonl", filler + &rest.map(|record| record.to_string()).join("\n"));
    let [tried, done] = ["--dry-run", ""]
        .map(|option| desk.agora(&format!("import all.jsonl --json {option}")).output().unwrap());
    assert_eq!(
        String::from_utf8_lossy(&done.stdout),
        "{\"new\":2,\"duplicate\":2099,\"refused\":2}\n"
    );
    let said = String::from_utf8(tried.stderr).unwrap().replace("would be", "was");
    assert_eq!((tried.stdout, said.as_bytes()), (done.stdout, &done.stderr[..]));
}

#[test]
fn a_dry_run_of_a_protected_topic_needs_the_operator_and_protects_nothing() {
    let (old, new) = (Desk::new(), Desk::new());
    old.write("agora.toml", format!("{SETTINGS}acl = [{{ topic = 'hr', read = 'token' }}]"));
    let _relays = [old.serve(0, "--config agora.toml"), new.serve(0, "--backend local-sqlite")];
    old.text("key new --out me.pem");
    old.text("publish hr --key me.pem --text salaries");
    old.fail("export 'h*'", "no records in \"h*\"");
    old.fail(&format!("export typo {OPERATOR}"), "no records in \"typo\"");
    new.write("hr.jsonl", old.text(&format!("export 'h*' {OPERATOR}")));
    new.fail("import hr.jsonl --dry-run", "operator token");
    assert!(new.text(&format!("import hr.jsonl --dry-run {OPERATOR}")).starts_with("1 new"));
    assert_eq!(new.text("query hr"), "");
}
