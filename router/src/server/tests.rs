//! The Router from signed request to result, with no socket.

use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use async_trait::async_trait;
use http::HeaderValue;

use super::*;
use crate::fixtures::{TestClock, agent, agent_in, ids};
use crate::json::Json;
use crate::wire::proof;
use crate::{
    Agent, AgentCard, ClientError, MessageId, PollCursor, PollRequest, PollResult, SendMode,
    SendRequest, VERSION_FIELD, WireVersion,
};

const HOST: HeaderValue = HeaderValue::from_static("router.example");

/// Knows the agents numbered below four, in either version.
struct FourAgents;

#[async_trait]
impl CardSource for FourAgents {
    async fn card_of(
        &self,
        id: AgentId,
        version: WireVersion,
    ) -> Result<Option<AgentCard>, ClientError> {
        Ok((0..)
            .zip(ids(4))
            .find(|(_, known)| *known == id)
            .map(|(n, _)| agent_in(version, n).card().clone()))
    }
}

struct TestRouter {
    server: RouterServer,
    clock: TestClock,
}

impl TestRouter {
    fn new(limits: RouterLimits) -> Self {
        let clock = TestClock::default();
        let server = RouterServer::new(limits, FourAgents, clock.clone(), CancellationToken::new());
        Self { server: server.unwrap(), clock }
    }

    fn sign(&self, caller: &Agent, route: Route, body: &str) -> HeaderMap {
        let now = self.clock.now().as_second();
        caller.sign_request(route, HOST, body.as_bytes(), now..=now + 10).unwrap()
    }

    async fn send(
        &self,
        caller: &Agent,
        mode: SendMode,
        message: &SignedMessage,
    ) -> Result<SendResult, Refusal> {
        let request = SendRequest { expected_instance: self.server.instance(), mode, message };
        let body = request.encode(caller.id());
        let text =
            self.server.send(&self.sign(caller, Route::Send, &body), body.as_bytes()).await?;
        Ok(SendResult::decode(Json::parse(text.as_bytes()).unwrap(), &request).unwrap())
    }

    async fn publish(&self, from: &Agent, to: &Agent) -> SignedMessage {
        let message = note(from, to);
        let result = self.send(from, SendMode::Initial, &message).await;
        assert!(matches!(result, Ok(SendResult::Accepted { .. })), "{result:?}");
        message
    }

    async fn poll(&self, caller: &Agent, request: PollRequest<'_>) -> Result<PollResult, Refusal> {
        let body = request.encode(caller.id());
        let text =
            self.server.poll(&self.sign(caller, Route::Poll, &body), body.as_bytes()).await?;
        Ok(PollResult::decode(Json::parse(text.as_bytes()).unwrap(), request).unwrap())
    }

    async fn anchor(&self, caller: &Agent) -> PollCursor {
        batch(self.poll(caller, PollRequest::Anchor).await).1
    }
}

fn note(from: &Agent, to: &Agent) -> SignedMessage {
    from.sign_message([to.id()], MessageId::random(), b"note").unwrap()
}

fn batch(result: Result<PollResult, Refusal>) -> (Vec<SignedMessage>, PollCursor) {
    match result {
        Ok(PollResult::Batch { messages, cursor, .. }) => (messages, cursor),
        other => panic!("expected a batch, got {other:?}"),
    }
}

fn assert_held(poll: Pin<&mut impl Future<Output = Result<PollResult, Refusal>>>) {
    assert_eq!(poll.poll(&mut Context::from_waker(Waker::noop())), Poll::Pending);
}

#[tokio::test]
async fn the_last_order_is_given_out_and_then_only_appends_stop() {
    let (router, alice) = (TestRouter::new(RouterLimits::default()), agent(1));
    *router.server.feed.lock() = Feed::new(RouterLimits::default(), Order::MAX - 1);
    let start = router.anchor(&alice).await;
    assert!(router.server.is_ready());

    let last = router.publish(&alice, &alice).await;
    assert!(!router.server.is_ready());

    let refused = note(&alice, &alice);
    let accepted = SendResult::Accepted { instance: router.server.instance, digest: last.digest() };
    for (mode, message, expected) in [
        (SendMode::Initial, &refused, Err(Refusal::Overloaded)),
        (SendMode::Retry, &refused, Ok(SendResult::RetryIdentityUnknown)),
        (SendMode::Initial, &note(&agent(2), &alice), Ok(SendResult::MessageInvalid)),
        (SendMode::Initial, &last, Ok(SendResult::IdempotencyConflict)),
        (SendMode::Retry, &last, Ok(accepted)),
    ] {
        assert_eq!(router.send(&alice, mode, message).await, expected);
    }
    let (messages, end) = batch(router.poll(&alice, PollRequest::After(&start)).await);
    assert_eq!(messages, [last]);
    assert_eq!(router.server.cursors.open(alice.id(), &end.0), Some(Order::MAX));
}

#[tokio::test]
async fn a_cursor_past_the_tail_is_invalid() {
    let (router, alice) = (TestRouter::new(RouterLimits::default()), agent(1));
    let future = router.server.cursors.seal(alice.id(), 1);
    let result = router.poll(&alice, PollRequest::After(&future)).await;
    assert_eq!(result, Ok(PollResult::CursorInvalid));
}

#[tokio::test]
async fn a_woken_poll_gets_its_message_even_if_the_ring_has_moved_on() {
    let limits = RouterLimits { retained_messages: 1.try_into().unwrap(), ..Default::default() };
    let (router, alice, bob) = (TestRouter::new(limits), agent(1), agent(2));
    let cursor = router.anchor(&bob).await;
    let mut held = pin!(router.poll(&bob, PollRequest::After(&cursor)));
    assert_held(held.as_mut());

    router.publish(&alice, &alice).await;
    assert_held(held.as_mut());
    let message = router.publish(&alice, &bob).await;
    router.publish(&alice, &alice).await;

    assert_eq!(batch(held.await).0, [message]);
}

#[tokio::test]
async fn a_cancelled_poll_frees_its_place() {
    let (router, bob) = (TestRouter::new(RouterLimits::default()), agent(2));
    let cursor = router.anchor(&bob).await;
    let poll = || Box::pin(router.poll(&bob, PollRequest::After(&cursor)));
    let mut first = poll();
    assert_held(first.as_mut());
    assert_eq!(poll().await, Err(Refusal::Overloaded));

    drop(first);
    assert_held(poll().as_mut());
}

#[tokio::test]
async fn a_hold_runs_out_with_a_cursor_past_other_traffic() {
    let (mut router, alice, bob) = (TestRouter::new(RouterLimits::default()), agent(1), agent(2));
    let cursor = router.anchor(&bob).await;
    router.server.hold_time = Duration::from_millis(20);
    let mut held = pin!(router.poll(&bob, PollRequest::After(&cursor)));
    assert_held(held.as_mut());
    router.publish(&alice, &alice).await;

    let (messages, next) = batch(held.await);
    assert_eq!((messages, router.server.cursors.open(bob.id(), &next.0)), (vec![], Some(1)));
}

#[tokio::test]
async fn shutdown_ends_holds_and_loses_no_message_that_was_handed_over() {
    let (router, alice, bob) = (TestRouter::new(RouterLimits::default()), agent(1), agent(2));
    let cursors = [router.anchor(&alice).await, router.anchor(&bob).await];
    let mut for_alice = pin!(router.poll(&alice, PollRequest::After(&cursors[0])));
    let mut for_bob = pin!(router.poll(&bob, PollRequest::After(&cursors[1])));
    assert_held(for_alice.as_mut());
    assert_held(for_bob.as_mut());

    // Bob's waiter is taken before the shutdown, and completed only after it.
    let message = note(&alice, &bob);
    let entry = Arc::new(Entry::from(message.clone().verify(alice.card()).unwrap()));
    let aftermath = router.server.feed.lock().send(SendMode::Initial, &entry).unwrap();
    router.server.shutdown.cancel();
    assert_held(for_bob.as_mut());
    aftermath.complete(&entry);

    assert!(!router.server.is_ready());
    assert_eq!(batch(for_alice.await).0, []);
    assert_eq!(batch(for_bob.await).0, [message]);
}

#[tokio::test]
async fn a_send_that_fails_authentication_leaves_no_trace() {
    let (router, alice) = (TestRouter::new(RouterLimits::default()), agent(1));
    let (expected_instance, message) = (router.server.instance(), &note(&alice, &alice));
    let body =
        SendRequest { expected_instance, mode: SendMode::Initial, message }.encode(alice.id());

    let by_another = router.sign(&agent(2), Route::Send, &body);
    let expired = router.sign(&alice, Route::Send, &body);
    router.clock.set(11);
    for fields in [by_another, expired, HeaderMap::new()] {
        let result = router.server.send(&fields, body.as_bytes()).await;
        assert_eq!(result, Err(Refusal::AuthenticationFailed));
    }
    let unknown = router.poll(&agent(9), PollRequest::Anchor).await;
    assert_eq!(unknown, Err(Refusal::AuthenticationFailed));
    assert_eq!(router.server.feed.lock().tail(), 0);
}

#[tokio::test]
async fn the_nonce_is_claimed_before_the_version_and_the_schema_are_checked() {
    let (router, alice) = (TestRouter::new(RouterLimits::default()), agent(1));
    let body = PollRequest::Anchor.encode(alice.id()).replace("{}", r#"{"extra":1}"#);
    let mut old = proof::plain_fields(HOST, WireVersion::V1026);
    old.insert(VERSION_FIELD, HeaderValue::from_static("1"));
    let old = proof::sign(Route::Poll, old, body.as_bytes(), alice.key(), &(0..=10)).unwrap();

    let current = router.sign(&alice, Route::Poll, &body);
    for (fields, refusal) in [(old, Refusal::VersionMismatch), (current, Refusal::Malformed)] {
        for expected in [refusal, Refusal::AuthenticationFailed] {
            assert_eq!(router.server.poll(&fields, body.as_bytes()).await, Err(expected));
        }
    }
}

#[tokio::test]
async fn another_instance_is_fenced_off_before_the_message_is_read() {
    let (router, alice) = (TestRouter::new(RouterLimits::default()), agent(1));
    let (expected_instance, message) = (RouterInstanceId::random(), &note(&alice, &alice));
    let request = SendRequest { expected_instance, mode: SendMode::Initial, message };
    let body = request.encode(alice.id()).replace(message.as_str(), "{}");

    let result =
        router.server.send(&router.sign(&alice, Route::Send, &body), body.as_bytes()).await;
    assert_eq!(
        result,
        Ok(SendResult::RouterRestarted { instance: router.server.instance }.encode())
    );
}

#[tokio::test]
async fn an_agent_gets_the_messages_of_its_own_version_only() {
    let (router, earlier) = (TestRouter::new(RouterLimits::default()), agent(1));
    let [alice, bob] = [2, 3].map(|number| agent_in(WireVersion::V1030, number));
    let start = router.anchor(&bob).await;
    router.publish(&earlier, &bob).await;
    let readable = router.publish(&alice, &bob).await;
    assert_eq!(batch(router.poll(&bob, PollRequest::After(&start)).await).0, [readable]);
}
