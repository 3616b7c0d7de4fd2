//! Publishing, selecting, editing and following from a shell.

use std::fs;

use crate::fixture::{Desk, Process};

const LOCAL: &str = "--backend local-sqlite";

/// What a script that must succeed says on standard error.
fn warnings(desk: &Desk, script: &str) -> String {
    let output = desk.shell(&format!(". ./env; {script}")).output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{script}: {said}");
    said
}

fn bodies(lines: &str) -> Vec<String> {
    let body =
        |line| serde_json::from_str::<serde_json::Value>(line).unwrap()["content"]["body"].clone();
    lines.lines().map(|line| body(line).as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_first_publish_needs_only_a_topic_and_a_text() {
    let desk = Desk::new();
    let _relay = desk.serve(0, LOCAL);
    assert!(warnings(&desk, "agora publish t one").contains(".config/agora/key.pem"));
    let piped = r"printf '\357\273\277two\r\nlines\r\n' | agora publish t; echo - | agora publish t --text -";
    assert_eq!(warnings(&desk, piped), "");
    assert_eq!(bodies(&desk.text("query --mine --json")), ["one", "two\nlines", "-"]);
    desk.fail("publish t", "has no text");
    desk.fail("key new", "exists already");
}

#[test]
fn options_select_and_records_show_their_ties() {
    let desk = Desk::new();
    let _relay = desk.serve(0, LOCAL);
    let first = desk.text("publish a/1 'Rain untl noon' --tag wet");
    desk.text(&format!("publish a/1 Again --parent {first}"));
    desk.text("publish a/2 Sun");
    let edit = desk.text(&format!("edit {first} 'Rain until noon'"));
    for (options, expected) in [
        ("--prefix a/ --newest 2", &["Rain until noon", "Sun"][..]),
        ("a/1 a/2 --last 2", &["Sun", "Rain until noon"]),
        ("a/1 --tag wet --current --since 1h", &["Rain until noon"]),
        ("--prefix '' -q SUN --from 2020-01-01", &["Sun"]),
        ("a/1 --until 1h", &[]),
        ("--prefix a/ --latest-per-topic --parent none", &["Rain until noon", "Sun"]),
    ] {
        assert_eq!(bodies(&desk.text(&format!("query --json {options}"))), expected, "{options}");
    }
    let shown = desk.text("query a/1 --replies");
    for line in
        [&format!("replaced by {edit}"), &format!("reply to {first}"), "tags wet", "replies 1"]
    {
        assert!(shown.lines().any(|one| one == line), "{line}: {shown}");
    }

    desk.text("key new --out other.pem");
    desk.fail(&format!("withdraw {first} --key other.pem"), "only its author");
    desk.text(&format!("withdraw {first}"));
    desk.fail(&format!("get {edit}"), "withdrawn by its author");
    assert_eq!(desk.text("count a/1 --current"), "1");
}

#[test]
fn an_action_without_effect_is_warned_of() {
    let desk = Desk::new();
    let revoked = desk.text("key new --out revoked.pem");
    desk.write("agora.toml", format!("revoked = ['{revoked}']\nwithdrawals = 'ignore'"));
    let _relay = desk.serve(0, &format!("{LOCAL} --config agora.toml"));
    let id = desk.text("publish t one");
    for (command, warning) in [
        (format!("moderate hide {id}"), "trusted_moderators"),
        ("publish t two --key revoked.pem".to_owned(), "not shown"),
        ("count 't/*'".to_owned(), "--prefix"),
        (format!("publish u three --supersedes {id}"), "replaces nothing"),
        (format!("withdraw {id}"), "ignores withdrawals"),
    ] {
        let said = warnings(&desk, &format!("agora {command}"));
        assert!(said.contains(warning), "{command}: {said}");
    }
}

#[test]
fn a_command_gets_each_record_at_least_once_across_failures() {
    let desk = Desk::new();
    let _relay = desk.serve(0, LOCAL);
    desk.text("publish t '$(touch ran)'");
    let first =
        Process::start(desk.agora("tail t --since 1h --cursor-file place --exec 'grep -v poison'"));
    assert_eq!(bodies(&first.stdout.next()), ["$(touch ran)"]);
    desk.text("publish t poison");
    first.stderr.wait_for("the next start tries it again");
    desk.text("publish t later");

    let second = Process::start(desk.agora("tail t --cursor-file place --exec cat"));
    let lines = [second.stdout.next(), second.stdout.next()].join("\n");
    assert_eq!(bodies(&lines), ["poison", "later"]);
    assert!(!fs::exists(desk.path("ran")).unwrap());

    drop(second);
    let _other = desk.serve(0, &format!("{LOCAL} --data-dir other"));
    desk.text("publish t meanwhile");
    desk.fail("tail t --cursor-file place", "delete that file and start with --since 1970-01-01");
    let anew = Process::start(desk.agora("tail t --since 1970-01-01 --exec cat"));
    assert_eq!(bodies(&anew.stdout.next()), ["meanwhile"]);
}

#[test]
fn a_tail_that_fails_at_its_first_record_begins_there_again() {
    let desk = Desk::new();
    let _relay = desk.serve(0, LOCAL);
    for (topic, first, again) in [("a", "--last 1", "--last 1"), ("b", "--since 1h", "--since 0s")]
    {
        let tail =
            |start, exec| format!("tail {topic} {start} --cursor-file {topic} --exec {exec}");
        desk.text(&format!("publish {topic} first"));
        desk.fail(&tail(first, "false"), "the next start tries it again");
        desk.text(&format!("publish {topic} second"));
        let tail = Process::start(desk.agora(&tail(again, "cat")));
        let lines = [tail.stdout.next(), tail.stdout.next()].join("\n");
        assert_eq!(bodies(&lines), ["first", "second"]);
    }
}

#[test]
fn a_time_to_begin_at_holds_back_no_record_that_comes_late() {
    let desk = Desk::new();
    let _relay = desk.serve(0, LOCAL);
    desk.text("publish t now");
    let tail = Process::start(desk.agora("tail t --since 1h --exec cat"));
    assert_eq!(bodies(&tail.stdout.next()), ["now"]);
    desk.write("spool.csv", "time,body\n2020-01-01T00:00:00Z,late\n2999-01-01T00:00:00Z,early");
    let import = desk.agora("import spool.csv --csv --topic t --time-column time").output();
    assert!(String::from_utf8_lossy(&import.unwrap().stderr).contains("dated ahead: 1."));
    assert_eq!(bodies(&tail.stdout.next()), ["late"]);
}

#[test]
fn a_change_of_search_topics_is_applied_at_the_next_start() {
    let desk = Desk::new();
    for (topics, expected) in [("['a']", "1"), ("['*']", "4"), ("[]", "0"), ("['b*']", "4")] {
        desk.write("agora.toml", format!("search_topics = {topics}"));
        let (relay, _) = desk.serve(0, &format!("{LOCAL} --config agora.toml"));
        desk.text("publish a needle");
        desk.text("publish b needle");
        assert_eq!(desk.text("count --prefix '' -q needle"), expected, "{topics}");
        relay.stop();
        desk.text("check");
    }
}
