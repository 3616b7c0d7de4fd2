use agora_core::ports::PublicationState;

use crate::fixture::{Bench, eventually};
use crate::stand_in::{Call, Fault};

#[tokio::test]
async fn a_token_that_expires_is_renewed_and_the_request_made_again() {
    let bench = Bench::start(|setup| *setup.refresh_token.lock() = Some("first".to_owned())).await;
    bench.publish("a", 1).await;
    bench.server.inject(Call::Send, [Fault::error(401, "M_UNKNOWN_TOKEN")]);
    bench.publish("a", 1).await;

    let [renewal] = &bench.server.requests(Call::Refresh)[..] else { panic!("one renewal") };
    assert_eq!(renewal.body["refresh_token"], "first");
    assert_eq!(bench.setup.refresh_token.lock().as_deref(), Some("next"));
    assert_eq!(bench.server.requests(Call::Whoami).len(), 1, "the session went on");
}

#[tokio::test]
async fn a_refresh_token_that_is_refused_calls_for_a_login() {
    let bench = Bench::start(|_| ()).await.stopped().await;
    bench.server.inject(Call::Refresh, vec![Fault::error(403, "M_FORBIDDEN"); 1000]);
    *bench.setup.token.lock() = "revoked".to_owned();
    let bench = bench.restart(|setup| *setup.refresh_token.lock() = Some("spent".to_owned())).await;
    eventually(async || !bench.status().await.attention.is_empty()).await;
    assert!(bench.status().await.attention[0].contains("agora matrix login"));
}

#[tokio::test]
async fn a_homeserver_over_its_limit_needs_the_operator_though_sync_works() {
    let bench = Bench::start(|_| ()).await;
    bench.publish("a", 1).await;
    let over_limit = Fault::error(403, "M_RESOURCE_LIMIT_EXCEEDED");
    bench.server.inject(Call::Send, [over_limit, Fault::Hang]);
    let record = bench.submit("a").await;
    eventually(async || bench.server.requests(Call::Send).len() == 3).await;
    bench.receives(&bench.published_elsewhere("a", 1)).await;
    assert!(bench.status().await.attention[0].contains("M_RESOURCE_LIMIT_EXCEEDED"));
    assert_eq!(bench.state(&record).await, PublicationState::Pending);

    bench.publish("b", 1).await;
    assert_eq!(bench.status().await.attention, [""; 0]);
}
