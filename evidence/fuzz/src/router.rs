//! Requests to a real Router. An input's first byte chooses how the rest is used.

use std::sync::LazyLock;

use agora_router::{
    Agent, AgentCard, AgentId, CardSource, ClientError, Clock, PollRequest, PrivateKey, Refusal,
    Registration, Route, RouterLimits, RouterServer, SignedMessage,
};
use http::{HeaderMap, HeaderValue};
use jiff::Timestamp;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::{NOW, RUNTIME, edited};

/// The `request` of an unsigned poll.
const UNSIGNED: u8 = 0;
/// The `request` of a signed send, with [`INSTANCE`] for the Router's id.
const SEND: u8 = 1;
/// An edit of the cursor in a signed poll.
const CURSOR: u8 = 2;
/// The number of a header field in a signed poll, and an edit of it.
const FIELD: u8 = 3;

const INSTANCE: &str = "$INSTANCE";
const HOST: &str = "router.example";
const MAX_DEPTH: usize = 16;

static AGENT: LazyLock<Agent> = LazyLock::new(|| {
    let (key, registry) = (PrivateKey::from_seed(&[1; 32]), PrivateKey::from_seed(&[2; 32]));
    let registration =
        Registration::new("alice".parse().expect("a name"), key.public_key().clone());
    let card = AgentCard::issue(&registry, [1; 16].into(), &registration, NOW);
    Agent::new(card.expect("a card"), key).expect("the card has this key")
});
static MESSAGE: LazyLock<SignedMessage> =
    LazyLock::new(|| AGENT.sign_message([AGENT.id()], [1; 16].into(), b"hi").expect("a message"));

struct Surroundings;

#[async_trait::async_trait]
impl CardSource for Surroundings {
    async fn card_of(
        &self,
        agent: AgentId,
        _: agora_router::WireVersion,
    ) -> Result<Option<AgentCard>, ClientError> {
        Ok((agent == AGENT.id()).then(|| AGENT.card().clone()))
    }
}

impl Clock for Surroundings {
    fn now(&self) -> Timestamp {
        NOW
    }
}

/// One valid input of each kind.
pub fn seeds() -> Vec<Vec<u8>> {
    let json = r#"{"a":[-1.5e-7,10,true,null,{}],"b\n":"\u001f\"é"}"#;
    vec![
        [&[UNSIGNED], json.as_bytes()].concat(),
        [&[SEND], genuine_send(INSTANCE).as_bytes()].concat(),
        vec![CURSOR],
        vec![FIELD, 0],
    ]
}

/// True if the Router takes the part that was varied.
pub fn check(input: &[u8]) -> bool {
    let [kind, rest @ ..] = input else { return false };
    // A Router that is shutting down holds no poll.
    let shutdown = CancellationToken::new();
    shutdown.cancel();
    let router = RouterServer::new(RouterLimits::default(), Surroundings, Surroundings, shutdown);
    let router = router.expect("the default limits are sound");
    RUNTIME.block_on(async {
        match kind % 4 {
            UNSIGNED => unsigned(&router, rest).await,
            SEND => send(&router, rest).await,
            CURSOR => cursor(&router, rest).await,
            _ => field(&router, rest).await,
        }
    })
}

/// The Router judges JSON in place. Its verdict must be that of parsing and writing it again.
async fn unsigned(router: &RouterServer, request: &[u8]) -> bool {
    let body = body(request);
    let is_canonical = canonical(&body).is_some_and(|body| depth(&body) <= MAX_DEPTH);
    let expected = if is_canonical { Refusal::AuthenticationFailed } else { Refusal::Malformed };
    assert_eq!(router.poll(&HeaderMap::new(), &body).await, Err(expected));
    is_canonical
}

async fn send(router: &RouterServer, request: &[u8]) -> bool {
    let instance = router.instance().to_string();
    let request = String::from_utf8_lossy(request).replace(INSTANCE, &instance);
    let body = body(request.as_bytes());
    let accepted = match router.send(&signed(Route::Send, &body), &body).await {
        Ok(answer) => result(&answer)["kind"] == "accepted",
        Err(Refusal::Malformed) => false,
        Err(refusal) => panic!("a signed send is refused with {refusal:?}"),
    };
    assert_eq!(accepted, request == genuine_send(&instance), "only the signed message may pass");
    accepted
}

fn genuine_send(instance: &str) -> String {
    let message = MESSAGE.as_str();
    format!(
        r#"{{"expectedRouterInstanceId":"{instance}","mode":"initial","signedMessage":{message}}}"#
    )
}

async fn cursor(router: &RouterServer, edit: &[u8]) -> bool {
    let poll = async |body: Vec<u8>| router.poll(&signed(Route::Poll, &body), &body).await;
    let anchor = result(&poll(body(b"{}")).await.expect("an anchor"));
    let genuine = anchor["pollCursor"].as_str().expect("an anchor has a cursor").as_bytes();
    // An edit's offset reaches 255 bytes only, and the cursor is longer.
    let (prefix, rest) = genuine.split_at(if edit.len().is_multiple_of(2) { 0 } else { 100 });
    let cursor = [prefix, &edited(rest, edit)].concat();
    let taken = match poll(body(&[br#"{"pollCursor":""#, &cursor[..], br#""}"#].concat())).await {
        Ok(answer) => result(&answer)["kind"] != "cursor_invalid",
        Err(Refusal::Malformed) => false,
        Err(refusal) => panic!("a signed poll is refused with {refusal:?}"),
    };
    assert_eq!(taken, cursor == genuine, "only the cursor as it was given may pass");
    taken
}

async fn field(router: &RouterServer, choice: &[u8]) -> bool {
    let [number, edit @ ..] = choice else { return false };
    let body = PollRequest::Anchor.encode(AGENT.id()).into_bytes();
    let mut fields = signed(Route::Poll, &body);
    let count = fields.len();
    let (name, value) =
        fields.iter_mut().nth(usize::from(*number) % count).expect("it is in range");
    let Ok(other) = HeaderValue::from_bytes(&edited(value.as_bytes(), edit)) else { return false };
    let is_same_host =
        |port| other.as_bytes().eq_ignore_ascii_case(format!("{HOST}{port}").as_bytes());
    let is_same =
        *value == other || (name == "host" && ["", ":", ":80"].into_iter().any(is_same_host));
    *value = other;
    let refusal = router.poll(&fields, &body).await.err();
    assert_eq!(refusal, (!is_same).then_some(Refusal::AuthenticationFailed));
    is_same
}

fn body(request: &[u8]) -> Vec<u8> {
    let start = format!(r#"{{"callerAgentId":"{}","request":"#, AGENT.id());
    [start.as_bytes(), request, b"}"].concat()
}

fn signed(route: Route, body: &[u8]) -> HeaderMap {
    let window = NOW.as_second()..=NOW.as_second() + 60;
    AGENT.sign_request(route, HeaderValue::from_static(HOST), body, window).expect("a signature")
}

fn result(answer: &str) -> Value {
    canonical(answer.as_bytes()).expect("every answer is canonical")
}

fn canonical(text: &[u8]) -> Option<Value> {
    let value: Value = serde_json::from_slice(text).ok()?;
    (serde_jcs::to_vec(&value).ok()? == text).then_some(value)
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
