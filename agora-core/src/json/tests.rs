use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::{canonical, nfc, parse};
use crate::Code;

fn any_value() -> impl Strategy<Value = Value> {
    let text = || any::<Vec<char>>().prop_map(|all| nfc(&String::from_iter(all)).into_owned());
    let leaf = prop_oneof![
        any::<Option<bool>>().prop_map(|truth| json!(truth)),
        any::<i32>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        text().prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 24, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((text(), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(35), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_canonical_form_is_a_fixed_point_of_every_spelling(value in any_value()) {
        let text = canonical(&value);
        for spelling in [&text, &format!("{value:#}")] {
            prop_assert_eq!(&canonical(&parse(spelling.as_bytes())?), &text);
        }
    }

    #[test]
    fn values_are_written_as_serde_jcs_writes_them(value in any_value()) {
        prop_assert_eq!(canonical(&value), serde_jcs::to_string(&value)?);
    }

    #[test]
    fn nothing_that_serde_json_refuses_is_accepted(value in any_value(), at: usize, byte: u8) {
        let mut text = value.to_string().into_bytes();
        let at = at % text.len();
        text[at] = byte;
        prop_assert!(parse(&text).is_err() || serde_json::from_slice::<Value>(&text).is_ok());
    }
}

#[test]
fn numbers_are_printed_as_ecmascript_prints_them() {
    for (literal, printed) in [
        ("-0", "0"),
        ("1.0", "1"),
        ("2e-3", "0.002"),
        ("0.0000001", "1e-7"),
        ("1e20", "100000000000000000000"),
        ("1e21", "1e+21"),
        ("4.9e-324", "5e-324"),
        ("-9007199254740992", "-9007199254740992"),
        ("100000000000000000000", "100000000000000000000"),
        ("9007199254740994", "9007199254740994"),
        ("1152921504606847000", "1152921504606847000"),
    ] {
        assert_eq!(canonical(&parse(literal.as_bytes()).unwrap()), printed);
    }
    for literal in [
        "9007199254740993",
        "1152921504606846976",
        "1000000000000000000000",
        "18446744073709551615",
        "1e999",
        &"9".repeat(30),
    ] {
        assert_eq!(parse(literal.as_bytes()).unwrap_err().code(), Code::NumberNotInteroperable);
    }
}

#[test]
fn a_refusal_says_what_and_where() {
    for (text, told) in [
        ("", "expected a value but the text ends, at column 1"),
        ("{\n \"ż\": 01}", "expected ',' or '}' but found '1', at line 2 column 8"),
        (r#"{"a":1,}"#, "a member name"),
        (r#"{"a":1,"\u0061":1}"#, r#"a second member named "a""#),
        (r#""\ud83d\u0041""#, "a lone surrogate"),
        (r#""\ude00""#, "a lone surrogate"),
        (r#""\u+123""#, "four hexadecimal digits"),
        ("\"\t\"", "control character"),
        ("1 2", "text after the value"),
    ] {
        let refusal = parse(text.as_bytes()).unwrap_err();
        assert!(refusal.message().contains(told), "{text}: {refusal}");
    }
}

#[test]
fn nesting_ends_at_128() {
    let nested = |levels| parse(["[".repeat(levels), "]".repeat(levels)].concat().as_bytes());
    assert!(nested(128).is_ok());
    assert!(nested(129).is_err() && nested(100_000).is_err());
}
