use std::io::{self, Read};

use jiff::tz::TimeZone;

use super::number::{self, DecimalMark};
use super::table::{Row, Table};
use super::text::{guarded, unguarded};
use super::time::TimeStyle;

/// The header, each row as `line: cells` or `line: problem`, and then any error.
fn cut(input: impl Read + Send + 'static) -> Vec<String> {
    let mut found = Vec::new();
    let read = || {
        let mut table = Table::open(input, None, 0)?;
        found.push(table.columns.join("|"));
        while let Some(Row { line, cells }) = table.next_row()? {
            let cells = cells.map_or_else(|error| error.to_string(), |cells| cells.join("|"));
            found.push(format!("{line}: {cells}"));
        }
        anyhow::Ok(())
    };
    let error = read().err();
    found.extend(error.map(|error| error.to_string()));
    found
}

#[test]
fn each_way_to_save_a_table_gives_its_cells_and_their_lines() {
    for (text, lines) in [
        ("a,é\n1,\"x,\ny\"\n2,\"\"\"\"", [2, 4]),
        ("\u{feff}\"a\";e\u{301}\r\n1;\"x,\r\ny\"\r\n\r\n2;\"\"\"\"\r\n", [2, 5]),
        ("a\té\t\r1\t\"x,\ry\"\t\r\t\t\r2\t\"\"\"\"\r", [2, 5]),
        ("sep=:\n\n a : é \n1 :\"x,\ny\"\n\u{feff}\"a\":é\n 2: \"\"\"\"\n", [4, 7]),
    ] {
        let rows = [format!("{}: 1|x,\ny", lines[0]), format!("{}: 2|\"", lines[1])];
        assert_eq!(cut(text.as_bytes()), ["a|é", &rows[0], &rows[1]], "{text:?}");
    }
    assert_eq!(cut(&b"Temp, C;Place\n21;Oslo"[..]), ["Temp, C|Place", "2: 21|Oslo"]);
}

#[test]
fn a_row_that_does_not_fit_costs_only_itself() {
    let misfit =
        |line, count| format!("{line}: the row's cells number {count}, and the header's names 2");
    let found = cut(&b"a,b\n1,2\n3\n4,5,6\n7,"[..]);
    assert_eq!(found, ["a|b", "2: 1|2", &misfit(3, 1), &misfit(4, 3), "5: 7|"]);
}

#[test]
fn a_stray_quote_is_named_with_the_lines_that_it_takes() {
    for (rows, cause) in [
        ("1,\"12 inch\n2,ok\n3,a 5\" nail", "takes the next 2 lines"),
        ("1,\"12 inch\n2,\"quoted\"", "takes the next 1 lines"),
        ("1,\"Hello\" she said", "close before its end; write"),
        (" \"Doe, John\"", "a space before its quote"),
    ] {
        let found = cut(io::Cursor::new(format!("a,b\n0,5\" nail\n\n{rows}\n9,\"\"\"z\" \n")));
        assert!(found[2].starts_with("4: ") && found[2].contains(cause), "{found:?}");
        assert!(found[1] == "2: 0|5\" nail" && found[3].ends_with(": 9|\"z"), "{found:?}");
    }
}

#[test]
fn an_index_column_is_named_and_a_lone_column_loses_no_value() {
    assert_eq!(cut(&b"\"sep=;\"\n;a\n0;x"[..]), ["column 1|a", "3: 0|x"]);
    assert_eq!(cut(&b"yes\nyes\nno"[..]), ["yes", "2: yes", "3: no"]);
}

#[test]
fn a_file_that_would_be_misread_is_refused_with_the_cause() {
    for (text, cause) in [
        (&b""[..], "it is empty"),
        (b"a,b\n", "no rows"),
        (b"Readings\na;b\n1;2", "--skip-lines"),
        (b"# Exported today\n# By me\na;b\n1;2\n3;4", "line 3: the row's cells number 2"),
        (b"Readings,,\na,b,c\n1,2,3", "--skip-lines"),
        (b"oslo,21.5\nbergen,9.5", "\"21.5\" is a value"),
        (b"2026-01-02,3\n2026-01-03,4", "\"2026-01-02\" is a value"),
        (b"a,,c\n1,2,3", "column 2 has no name"),
        (b"a,a\n1,2", "two columns are named"),
        (b"Temp, C;Place\n21,5;Oslo", "--delimiter"),
        (b"a,b\n1,\xe9\n", "not UTF-8"),
        (b"a\0,\0b\0", "not UTF-8"),
        (b"a,b\n1,2\n3,\"4\n5,6\n", "line 3: a quote is never closed"),
    ] {
        let found = cut(text);
        assert!(found.last().unwrap().contains(cause), "{found:?}");
    }
    let endless = cut(b"a,b\n1,2\n3,\"".chain(io::repeat(b'\n')));
    assert!(endless[0].starts_with("line 3: the row has no end"), "{endless:?}");
}

#[test]
fn a_number_has_one_reading_or_none() {
    use DecimalMark::{Comma, Point};
    for (cell, mark, delimiter, expected) in [
        ("-1.234", None, b',', "-1.234"),
        ("1.234", None, b';', "--decimal-mark"),
        ("0.234", None, b';', "0.234"),
        ("1,234", None, b',', "--decimal-mark"),
        ("21,5", None, b';', "--decimal-mark"),
        ("−1\u{a0}234.5", None, b';', "-1234.5"),
        ("+1.5E3", None, b',', "1500"),
        ("1,234.5", Some(Point), b',', "1234.5"),
        ("1.234,5", Some(Comma), b';', "1234.5"),
        ("21.5", Some(Comma), b';', "no number"),
        ("21,5", Some(Point), b';', "no number"),
        ("NaN", None, b',', "no number"),
        ("12 %", None, b',', "no number"),
        ("9007199254740993", None, b',', "too large"),
    ] {
        match number::read(cell, mark, delimiter) {
            Ok(number) => assert_eq!(number.to_string(), expected),
            Err(error) => assert!(error.to_string().contains(expected), "{cell}: {error}"),
        }
    }
}

#[test]
fn a_time_has_one_reading_or_none() {
    let oslo = Some(TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap());
    for (cell, format, zone, expected) in [
        ("2026-01-02 03:04:05+01:00", None, &None, "2026-01-02T02:04:05Z"),
        ("2026-01-02 03:04:05 UTC", None, &oslo, "2026-01-02T03:04:05Z"),
        ("2026-07-02 03:04", None, &oslo, "2026-07-02T01:04:00Z"),
        ("2026-01-02 03:04", None, &None, "--time-zone"),
        ("2026-10-25 02:30", None, &oslo, "twice or never"),
        ("2026-01-02T03:04[America/New_York]", None, &oslo, "no offset"),
        ("01/02/2026", None, &oslo, "--time-format"),
        ("01/02/2026", Some("%d/%m/%Y"), &oslo, "2026-01-31T23:00:00Z"),
        ("01/02/26", Some("%d/%m/%Y"), &oslo, "%y"),
        ("86400", Some("%s"), &None, "1970-01-02T00:00:00Z"),
    ] {
        let style = TimeStyle { time_format: format.map(str::to_owned), time_zone: zone.clone() };
        let found = style.read(cell).map_or_else(|error| error.to_string(), |at| at.to_string());
        assert!(found.contains(expected), "{cell}: {found}");
    }
}

#[test]
fn only_text_that_a_spreadsheet_would_change_is_guarded() {
    let risky = ["=1+1", " @a", "-a", "+4712", "\tx", "007", "1e5", "1234567890123456", "'=a"];
    let converted = ["1.10", "1/2", "3-4", "12:30", "50%", "1,5", "(7)", "$5", "1.2.3"];
    let safe = ["", "rain", "'tis", "-3.5", "0", "10", "a=b", "nan", "2026-01-02 03:04", "A4"];
    let risky = risky.into_iter().chain(converted);
    for (text, guard) in risky.map(|one| (one, "'")).chain(safe.map(|one| (one, ""))) {
        assert_eq!(guarded(text), format!("{guard}{text}"));
        assert_eq!(unguarded(&guarded(text)), text);
    }
}
