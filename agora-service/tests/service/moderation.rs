//! From "I am being spammed" to a clean relay, and a clean second one.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::fixture::Desk;

const LOCAL: &str = "--backend local-sqlite --config agora.toml";
const TOKEN: &str = "--token-file agora-data/operator.token";

#[test]
fn a_spammer_is_blocked_and_cleared_away_here_and_elsewhere() {
    let (desk, other) = (Desk::new(), Desk::new());
    desk.write("agora.toml", "");
    other.write("agora.toml", "");
    let (relay, _) = desk.serve(0, LOCAL);
    desk.write("none.jsonl", desk.text(&format!("admin moderation export {TOKEN}")));
    let nothing = desk.text(&format!("admin moderation import none.jsonl {TOKEN}"));
    assert_eq!(nothing, "decisions taken: 0");
    desk.text("key new --out honest.pem");
    desk.text("key new --out spammer.pem");
    desk.text("publish town --key honest.pem --text hello");
    for topic in ["town", "junk/1", "junk/2"] {
        desk.text(&format!("publish {topic} --key spammer.pem --text buy"));
    }
    other.write("all.jsonl", desk.text("export"));
    let spammer = desk.succeed("query junk/1 --json")["author/participant-id"].take();
    let author = format!("--author {} {TOKEN}", spammer.as_str().unwrap());

    desk.write("agora.toml", format!("blocked_authors = [{spammer}]"));
    relay.signal(Signal::HUP);
    relay.stderr.wait_for("the settings were reloaded");
    desk.fail("publish town --key spammer.pem --text more", "topic_acl_denied");
    let latest = desk.succeed(&format!("admin rejections --limit 1 --json {TOKEN}"));
    let told = ["reason", "source", "address", "topic/key", "author"].map(|name| &latest[name]);
    assert_eq!(json!(told), json!(["topic_acl_denied", "http", "127.0.0.1", "town", spammer]));

    assert_eq!(
        desk.text(&format!("admin erase --dry-run {author}")),
        "records that would be erased: 3"
    );
    desk.fail(&format!("admin erase {author}"), "--yes");
    assert_eq!(desk.text(&format!("admin hide {author}")), "records hidden: 3");
    let listed = desk.succeed("topics --json");
    assert_eq!(json!([listed["topic/key"], listed["count"]]), json!(["town", 1]));
    assert_eq!(desk.text("export --include-flagged").lines().count(), 4);
    let junk = format!("admin erase --yes --topic 'junk/*' {TOKEN}");
    assert_eq!(desk.text(&junk), "records erased: 2");

    let decisions = desk.text(&format!("admin moderation export {TOKEN}"));
    let no_topic = json!({ "record/id": agora_core::Digest::of("a"), "action": "erase" });
    other.write(
        "decisions.jsonl",
        format!("\u{feff}{}\r\n{{}}\r\n{no_topic}", decisions.replace('\n', "\r\n")),
    );
    let (_other, _) = other.serve(0, LOCAL);
    for told in ["line 4 is no decision", "line 5 is no decision"] {
        other.fail(&format!("admin moderation import decisions.jsonl {TOKEN}"), told);
    }
    other.fail("import all.jsonl", "record_gone");
    let shown: Value = other.succeed("export");
    assert_eq!(shown["content"]["body"], "hello");
}
