//! Query strings, read as selections and answered by a real store.

use agora_core::{Code, Digest, Parameters, Use};

use crate::RUNTIME;
use crate::cursor::{CALLER, relay};

/// One with each parameter.
pub fn seeds() -> Vec<Vec<u8>> {
    let id = Digest::of("a");
    [
        "topic=a&topic=b&kind=comment&tag=x&back=2&limit=5".to_owned(),
        "prefix=&q=1 東京都&order=newest&by=authored&current=true".to_owned(),
        format!("about_kind=url&about_id=x&parent=none&parent={id}&thread={id}&with=replies"),
        "prefix=a&from=2020-01-01T00:00:00Z&until=2030-01-01T00:00:00+01:00&latest_per=topic"
            .to_owned(),
    ]
    .map(String::into_bytes)
    .into()
}

/// True if it is a selection. One that is must have a page and a count, which agree.
pub fn check(input: &[u8]) -> bool {
    let text = String::from_utf8_lossy(input);
    let pairs = text.split('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    let Ok(query) = Parameters::new(pairs).to_query(Use::Page) else { return false };
    let again = query.parameters(Use::Page).to_query(Use::Page).expect("its own parameters pass");
    assert_eq!((again.filter.period(), &again.scope), (query.filter.period(), &query.scope));
    let relay = relay();
    match RUNTIME.block_on(async {
        tokio::try_join!(relay.page(&query, CALLER), relay.count(&query, CALLER))
    }) {
        Ok((page, count)) => assert!(page.records.len() as u64 <= count.count, "{query:?}"),
        Err(refusal) => assert_ne!(refusal.code(), Code::Internal, "{query:?}"),
    }
    true
}
