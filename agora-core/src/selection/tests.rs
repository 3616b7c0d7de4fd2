use serde_json::json;

use super::*;

fn read(text: &str, purpose: Use) -> Result<Query, Refusal> {
    Parameters::new(text.split('&').filter_map(|pair| pair.split_once('='))).to_query(purpose)
}

#[test]
fn a_query_survives_its_parameters() {
    let id = crate::Digest::of("a");
    for text in [
        "topic=a&limit=5&since=x&back=2&include_flagged=true".to_owned(),
        "topic=b&topic=a&kind=memo&kind=poll&order=newest&by=authored&with=replies".to_owned(),
        "prefix=&tag=e\u{301}&q=two words&current=true&latest_per=topic&_ignored=1".to_owned(),
        format!("about_kind=url&about_id=x&parent=none&parent={id}&thread={id}"),
        "topic=a&about_kind=url&about_id=x&from=2020-01-01T01:00:00+01:00".to_owned(),
    ] {
        let query = read(&text, Use::Page).unwrap();
        assert_eq!(query.parameters(Use::Page).to_query(Use::Page).unwrap(), query, "{text}");
    }
}

#[test]
fn a_refusal_names_the_parameter() {
    for (text, purpose, named) in [
        ("tag=a", Use::Page, "topic"),
        ("topic=a&colour=red", Use::Page, "colour"),
        ("topic=a&prefix=b", Use::Count, "prefix"),
        ("topic=a&order=newest", Use::Stream, "order"),
        ("topic=a&order=up", Use::Page, "oldest or newest"),
        ("topic=a&order=newest&back=1", Use::Page, "back"),
        ("topic=a&latest_per=topic&by=authored", Use::Page, "latest_per"),
        ("topic=a&limit=1&limit=1", Use::Page, "limit"),
        ("topic=a&until=2020", Use::Page, "until"),
        ("topic=a&parent=x", Use::Page, "parent"),
        ("topic=a&q=\"*\" -(", Use::Page, "q:"),
        (&format!("topic=a{}", "&tag=x".repeat(33)), Use::Page, "tag"),
    ] {
        let refusal = read(text, purpose).unwrap_err();
        assert_eq!(refusal.code(), Code::InvalidQuery, "{text}");
        assert!(refusal.to_string().contains(named), "{text}: {refusal}");
    }
}

#[test]
fn which_searches_find_which_texts() {
    for (text, hits, misses) in [
        ("Rain, until noon.", &["noon RAIN"][..], &["rai", "rains", "rain snow"][..]),
        ("Żółć Straße Ørsted İzmir", &["zolc", "STRASSE", "orsted", "izmir"], &["zol"]),
        ("Οδός Москва", &["οδοσ", "ΟΔΟΣ", "москва"], &["οδο"]),
        ("Ａｇｏｒａ™ ﬁne 1️⃣", &["agora fine 1"], &["tm"]),
        ("東京と京都のRust入門", &["東京", "と京都", "rust", "Rust入門"], &["東京都", "京東"]),
        ("今年3月に re\u{ad}sume", &["3月", "年3月", "今年3月", "resume"], &["4月", "3日"]),
        ("東京都、都市部", &["京都", "都市"], &["京都市"]),
        ("がっこう ภาษาไทย", &["がっこ", "ไทย"], &["かっこ"]),
        ("किताब 학교", &["किताब", "학교"], &["कतब", "학"]),
        ("מֶלֶךְ كَتَبَ", &["מלך", "كتب"], &["מל"]),
    ] {
        let terms = Term::all_in(json!({ "content": { "deep": [text] } }).to_string().as_bytes());
        let finds = |search: &&str| {
            let has = |phrase: &Vec<Term>| terms.windows(phrase.len()).any(|some| some == phrase);
            search.parse::<Words>().unwrap().phrases().iter().all(has)
        };
        assert_eq!(hits.iter().find(|search| !finds(search)), None, "{text}");
        assert_eq!(misses.iter().find(|search| finds(search)), None, "{text}");
    }
}
