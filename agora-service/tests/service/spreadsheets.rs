//! Loading and exporting CSV, by the manual's commands.

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::chores::{example, follow};
use crate::fixture::{Desk, Process};

const MANUAL: &str = include_str!("../../../docs/spreadsheets.md");
const LOCAL: &str = "--backend local-sqlite";

fn exported(desk: &Desk, topic: &str) -> Vec<Value> {
    let lines = desk.text(&format!("export {topic}"));
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_load_that_a_kill_cut_short_is_finished_by_loading_again() {
    let desk = Desk::new();
    let (relay, _) = desk.serve(0, LOCAL);
    desk.text("key new --out me.pem");
    let load = example(MANUAL, "Loading a table", "sh");
    let mut table = example(MANUAL, "Loading a table", "csv").to_owned();
    // Long rows, so that most of them lie past what is read ahead to find the separator.
    let row = |number| format!("s{number}{},2026-07-02 09:00,1,rain\n", "x".repeat(400));
    table.extend((0..300).map(row).chain([row(0)]));
    desk.write("readings.csv", &table);

    // A pipe that stays open holds the first load in its middle.
    let (function, _) = load.split_once("load --dry-run").unwrap();
    let piped = function.replace("agora import readings.csv", "exec agora import -");
    let mut command = desk.shell(&format!(". ./env\n{piped}load"));
    command.stdin(Stdio::piped());
    let mut loading = Process::start(command);
    let cut = table.match_indices('\n').nth(200).unwrap().0;
    loading.child.stdin.as_mut().unwrap().write_all(&table.as_bytes()[..cut]).unwrap();
    while desk.text("query weather/readings").is_empty() {
        assert_eq!(loading.child.try_wait().unwrap(), None);
    }
    drop((relay, loading));

    let _relay = desk.serve(0, LOCAL);
    let before = exported(&desk, "weather/readings").len();
    let counts = format!("{} new, {before} already there, 0 refused", 304 - before);
    let printed = follow(&desk, load);
    assert!(
        printed.starts_with(&format!("{counts}; a dry run, so nothing was stored\n{counts}\n")),
        "{printed}"
    );
    assert!(follow(&desk, load).starts_with("0 new, 304 already there"));

    let records = exported(&desk, "weather/readings");
    let (first, last) = (&records[0], &records[303]);
    assert!(MANUAL.contains(&first["content"].to_string()));
    assert_eq!(
        json!([
            first["authored/at"],
            first["record/tags"],
            first["record/about"],
            last["import/occurrence"]
        ]),
        json!(["2026-01-02T08:00:00Z", ["snow"], [{ "resource/kind": "station", "resource/id": "oslo" }], 2])
    );
    follow(&desk, example(MANUAL, "Making a table", "sh"));
    let sheet = std::fs::read_to_string(desk.path("readings-out.csv")).unwrap();
    assert_eq!(sheet.lines().count(), 305);
    assert!(
        sheet.contains(",-8.25,\"clear\",\"tromsø\",\"2026-01-02 09:00\"\r\n"),
        "{sheet:.2000}"
    );
}

#[test]
fn text_stays_text_through_a_table_and_back() {
    let desk = Desk::new();
    let _relay = desk.serve(0, LOCAL);
    desk.text("key new --out me.pem");
    let texts = ["=1+1", "007", "a;=b", "two\n\"lines\"", "'@a"];
    for text in texts {
        desk.write("content.json", json!({ "text": text }).to_string());
        desk.text(
            "publish t --key me.pem --kind note --schema note.v1 --content-file content.json",
        );
    }
    let sheet = desk.text("export t --format csv");
    assert!(
        sheet.starts_with("\u{feff}\"record/id\",") && sheet.contains(",\"'=1+1\"\r\n"),
        "{sheet}"
    );
    desk.write("t.csv", sheet);
    desk.text("import t.csv --csv --topic back --key me.pem --time-column authored/at");
    let back: Vec<_> =
        exported(&desk, "back").iter().map(|one| one["content"]["text"].clone()).collect();
    assert_eq!(back, texts);
}

#[test]
fn a_mistake_is_named_and_costs_only_its_row() {
    let desk = Desk::new();
    let _relay = desk.serve(0, LOCAL);
    desk.text("key new --out me.pem");
    desk.write("t.csv", "place;celsius\noslo;4\nbergen;21,5\n");
    let load = "import t.csv --csv --topic t --key me.pem";
    desk.fail("import t.csv", "--csv");
    desk.fail("import t.csv --csv", "--topic");
    desk.fail(&format!("{load} --number-column kelvin"), "no column \"kelvin\"");
    desk.fail(&format!("{load} --time-column place --time-zone Oslo"), "zoneinfo/Oslo");
    desk.fail(
        &format!("{load} --number-column celsius"),
        "line 3: \"21,5\" in the column \"celsius\" needs --decimal-mark",
    );
    let again = desk.text(&format!("{load} --number-column Celsius --decimal-mark comma"));
    assert_eq!(again, "1 new, 1 already there, 0 refused");
}
