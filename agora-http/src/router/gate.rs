//! What is checked before a body is parsed, in the protocol's order: the target, the method, the
//! framing, the media type, the size and the number of requests in progress.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::panic::AssertUnwindSafe;
use std::time::Duration;

use agora_core::{Claim, Claimant, Pool, PoolSize, Rank};
use agora_router::{AgentId, Refusal, Route, VERSION_FIELD};
use axum::body::{Body, HttpBody};
use axum::extract::{ConnectInfo, Request};
use axum::http::header::{ALLOW, AUTHORIZATION, CONTENT_ENCODING, CONTENT_TYPE, HOST};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::FutureExt;
use http_body_util::BodyExt;

use super::metrics::Responses;
use crate::shares::{cost_of, holding, remote_client};

const JSON: HeaderValue = HeaderValue::from_static("application/json");
const BODY_TIME: Duration = Duration::from_secs(15);
/// For bodies on their way in and results on their way out. The reserve is for agents' results.
const MEMORY: PoolSize = PoolSize { public: 64 << 20, reserve: 64 << 20, share: 16 << 20 };
/// So few requests at once are ordinary, however low the limit is set.
const LEAST_REQUEST_SHARE: usize = 16;

/// Whose share a request uses: its address's, until it has proved to be an agent's.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Client {
    Address(IpAddr),
    Agent(AgentId),
}

impl fmt::Display for Client {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Address(address) => address.fmt(formatter),
            Self::Agent(agent) => agent.fmt(formatter),
        }
    }
}

pub(super) struct Gate {
    permits: Pool<Client>,
    memory: Pool<Client>,
    largest_result: usize,
    body_time: Duration,
    pub(super) responses: Responses,
}

/// A request that has passed the gate.
pub(super) struct Permit {
    place: Claim<Client>,
    claimant: Claimant<Client>,
}

impl Gate {
    pub(super) fn new(max_requests: usize, largest_result: usize) -> Self {
        let share = LEAST_REQUEST_SHARE.max(max_requests / 4);
        let memory = PoolSize {
            share: MEMORY.share.max(largest_result),
            reserve: MEMORY.reserve.max(largest_result),
            ..MEMORY
        };
        Self {
            permits: Pool::new("requests", PoolSize { public: max_requests, reserve: 0, share }),
            memory: Pool::new("bytes", memory),
            largest_result,
            body_time: BODY_TIME,
            responses: Responses::default(),
        }
    }

    /// Answers `request`: with `operation` if every check passes, and otherwise with a refusal.
    pub(super) async fn pass(
        &self,
        route: Route,
        request: Request,
        operation: impl AsyncFnOnce(HeaderMap, Vec<u8>, &mut Permit) -> Result<String, Refusal>,
    ) -> Response {
        if let Some(refusal) = misdirected(&request, &Method::POST) {
            return refusal;
        }
        let (head, body) = request.into_parts();
        let peer = head.extensions.get().map(|peer: &ConnectInfo<SocketAddr>| peer.ip());
        let client = peer.and_then(remote_client).map(Client::Address);
        let claimant = Claimant { rank: Rank::Stranger, client };
        let work = async {
            check_fields(&head.headers)?;
            let (body, _memory) = self.receive(claimant, body, route.max_body_len()).await?;
            // Only now, so that a body which never comes keeps nobody out.
            let place = self.permits.take(claimant, 1).map_err(overloaded)?;
            let mut permit = Permit { place, claimant };
            let result = operation(head.headers, body, &mut permit).await?;
            // Only a batch is large enough to be refused, and its poll can be made again.
            let unread = self.memory.take(permit.claimant, cost_of(result.len()));
            Ok(holding(result.into(), unread.map_err(overloaded)?))
        };
        let response = match AssertUnwindSafe(work).catch_unwind().await {
            Ok(Ok(result)) => json(StatusCode::OK, result),
            Ok(Err(refusal)) => refuse(refusal),
            Err(_panic) => refuse(Refusal::Internal),
        };
        self.responses.count(route, response.status());
        response
    }

    /// Books a poll to its agent, unless that agent has left too many results unread.
    pub(super) fn admit(&self, permit: &mut Permit, agent: AgentId) -> Result<(), Refusal> {
        permit.claimant = Claimant { rank: Rank::Known, client: Some(Client::Agent(agent)) };
        self.memory
            .check_share(permit.claimant, cost_of(self.largest_result))
            .map_err(overloaded)?;
        permit.place.pass_to(permit.claimant).map_err(overloaded)
    }

    async fn receive(
        &self,
        claimant: Claimant<Client>,
        mut body: Body,
        max_len: usize,
    ) -> Result<(Vec<u8>, Claim<Client>), Refusal> {
        let cost =
            |len| if len <= max_len { Ok(cost_of(len)) } else { Err(Refusal::PayloadTooLarge) };
        // What is announced must fit now, but only what has arrived holds any of the budget.
        let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        drop(self.memory.take(claimant, cost(announced)?).map_err(overloaded)?);
        let read = async {
            let (mut bytes, mut memory) = (Vec::new(), self.memory.overdraw(claimant, 0));
            while let Some(frame) = body.frame().await {
                let data = frame.map_err(|_| Refusal::Malformed)?.into_data().unwrap_or_default();
                memory.grow_to(cost(bytes.len() + data.len())?).map_err(overloaded)?;
                bytes.extend_from_slice(&data);
            }
            Ok((bytes, memory))
        };
        tokio::time::timeout(self.body_time, read).await.map_err(|_| Refusal::Malformed)?
    }
}

fn overloaded(_: agora_core::Refusal) -> Refusal {
    Refusal::Overloaded
}

/// Health takes no permit, so that a busy server is not taken for a broken one.
pub(super) async fn health(request: Request, is_ready: impl Future<Output = bool>) -> Response {
    match misdirected(&request, &Method::GET) {
        Some(refusal) => refusal,
        None if is_ready.await => StatusCode::NO_CONTENT.into_response(),
        None => StatusCode::SERVICE_UNAVAILABLE.into_response(),
    }
}

fn misdirected(request: &Request, method: &Method) -> Option<Response> {
    if request.uri().query().is_some() {
        Some(refuse(Refusal::NotFound))
    } else if request.method() == method {
        None
    } else {
        Some(([(ALLOW, method.as_str())], refuse(Refusal::MethodNotAllowed)).into_response())
    }
}

fn check_fields(fields: &HeaderMap) -> Result<(), Refusal> {
    let is_repeated = |name| fields.get_all(name).iter().nth(1).is_some();
    if !fields.contains_key(HOST)
        || [HOST, CONTENT_TYPE, AUTHORIZATION, VERSION_FIELD].into_iter().any(is_repeated)
    {
        Err(Refusal::Malformed)
    } else if fields.get(CONTENT_TYPE) != Some(&JSON) || fields.contains_key(CONTENT_ENCODING) {
        Err(Refusal::UnsupportedMediaType)
    } else {
        Ok(())
    }
}

pub(super) fn refuse(refusal: Refusal) -> Response {
    let (status, body) = refusal.encode();
    json(status, body.into())
}

fn json(status: StatusCode, body: Bytes) -> Response {
    (status, [(CONTENT_TYPE, JSON)], Body::from(body)).into_response()
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use futures_util::stream;

    use super::*;

    const MAX_POLL_LEN: usize = Route::Poll.max_body_len();

    fn post(target: &str) -> axum::http::request::Builder {
        Request::post(target).header(HOST, "router.example").header(CONTENT_TYPE, JSON)
    }

    fn sized(len: usize) -> Request {
        post("/").body(Body::from(vec![b' '; len])).unwrap()
    }

    fn chunked(len: usize) -> Request {
        let chunks = (0..len).map(|_| Ok::<_, Infallible>(" "));
        post("/").body(Body::from_stream(stream::iter(chunks))).unwrap()
    }

    async fn status(gate: &Gate, request: Request) -> u16 {
        gate.pass(Route::Poll, request, async |_, _, _| Ok(String::new())).await.status().as_u16()
    }

    #[tokio::test]
    async fn the_first_failing_check_answers() {
        let oversized = || Body::from(vec![b' '; MAX_POLL_LEN + 1]);
        for (expected, request) in [
            (404, post("/?").method(Method::PUT)),
            (405, post("/").method(Method::PUT).header(CONTENT_TYPE, JSON)),
            (400, post("/").header(CONTENT_TYPE, JSON).header(CONTENT_ENCODING, "gzip")),
            (400, Request::post("/")),
            (415, post("/").header(CONTENT_ENCODING, "identity")),
            (415, Request::post("/").header(HOST, "a").header(CONTENT_TYPE, "application/json;")),
            (413, post("/")),
        ] {
            assert_eq!(
                status(&Gate::new(0, 0), request.body(oversized()).unwrap()).await,
                expected
            );
        }
    }

    #[tokio::test]
    async fn the_cap_is_exact_and_comes_before_the_permit_however_the_body_is_framed() {
        for framed in [sized, chunked] {
            for (permits, len, expected) in [
                (1, MAX_POLL_LEN, 200),
                (1, MAX_POLL_LEN + 1, 413),
                (0, MAX_POLL_LEN, 429),
                (0, MAX_POLL_LEN + 1, 413),
            ] {
                assert_eq!(status(&Gate::new(permits, 0), framed(len)).await, expected);
            }
        }
    }

    #[tokio::test]
    async fn a_stalled_body_holds_no_permit_and_is_cut_off() {
        let gate = Gate { body_time: Duration::from_millis(20), ..Gate::new(1, 0) };
        let stalled = Body::from_stream(stream::pending::<Result<Bytes, Infallible>>());
        let (stalled, meanwhile) =
            tokio::join!(status(&gate, post("/").body(stalled).unwrap()), status(&gate, sized(0)));
        assert_eq!([stalled, meanwhile], [400, 200]);
    }

    #[tokio::test]
    async fn one_agents_unread_results_keep_only_that_agent_out() {
        let gate = Gate::new(1, MEMORY.share);
        let poll = async |agent: u8| {
            let largest = async |_, _, permit: &mut Permit| {
                gate.admit(permit, AgentId::from([agent; 16]))?;
                Ok(" ".repeat(MEMORY.share))
            };
            gate.pass(Route::Poll, sized(0), largest).await
        };
        let unread = poll(1).await;
        assert_eq!(
            [unread.status(), poll(1).await.status(), poll(2).await.status()],
            [200, 429, 200]
        );
        drop(unread);
        assert_eq!(poll(1).await.status(), 200);
    }

    #[tokio::test]
    async fn an_address_has_a_share_of_the_permits_and_its_agents_have_their_own() {
        let gate = Gate::new(4 * LEAST_REQUEST_SHARE, 0);
        let from = |address: u8| {
            let peer = ConnectInfo(SocketAddr::from(([192, 0, 2, address], 1)));
            post("/").extension(peer).body(Body::empty()).unwrap()
        };
        let mut held = Vec::new();
        for (agents, expected) in [(true, 200), (false, 429)] {
            for number in (0..).take(LEAST_REQUEST_SHARE) {
                let gate = &gate;
                let waiting = async move |_, _, permit: &mut Permit| {
                    if agents {
                        gate.admit(permit, AgentId::from([number; 16]))?;
                    }
                    std::future::pending().await
                };
                let mut request = Box::pin(gate.pass(Route::Poll, from(1), waiting));
                assert!(request.as_mut().now_or_never().is_none());
                held.push(request);
            }
            assert_eq!(
                [status(&gate, from(1)).await, status(&gate, from(2)).await],
                [expected, 200]
            );
        }
    }

    #[tokio::test]
    async fn a_panic_is_an_internal_error_and_frees_its_permit() {
        let gate = Gate::new(1, 0);
        let response = gate.pass(Route::Poll, sized(0), async |_, _, _| panic!("injected")).await;
        assert_eq!(response.status(), 500);
        assert_eq!(status(&gate, sized(0)).await, 200);
    }

    #[tokio::test]
    async fn health_has_no_body_and_only_one_method() {
        for (method, is_ready, expected) in
            [("GET", true, 204), ("GET", false, 503), ("HEAD", true, 405)]
        {
            let request = post("/").method(method).body(Body::empty()).unwrap();
            let response = health(request, async { is_ready }).await;
            assert_eq!(response.status(), expected);
            assert_eq!(response.body().is_end_stream(), method == "GET");
        }
    }
}
