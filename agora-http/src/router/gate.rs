//! What is checked before a body is parsed, in the protocol's order: the target, the method, the
//! framing, the media type, the size and the number of requests in progress.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use agora_router::{Refusal, Route, VERSION_FIELD};
use axum::body::{Body, HttpBody};
use axum::extract::Request;
use axum::http::header::{ALLOW, AUTHORIZATION, CONTENT_ENCODING, CONTENT_TYPE, HOST};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::FutureExt;
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const JSON: HeaderValue = HeaderValue::from_static("application/json");
/// How long a body may take to arrive, and so keep a permit without having proved anything.
const BODY_TIME: Duration = Duration::from_secs(15);
/// A result longer than this keeps its permit until it is written, which bounds the memory that
/// slow readers can hold.
const LARGE_RESULT_LEN: usize = 64 * 1024;

pub(super) struct Gate {
    permits: Arc<Semaphore>,
    body_time: Duration,
}

impl Gate {
    pub(super) fn new(max_requests: usize) -> Self {
        let permits = Arc::new(Semaphore::new(max_requests.min(Semaphore::MAX_PERMITS)));
        Self { permits, body_time: BODY_TIME }
    }

    /// Answers `request`: with `operation` if every check passes, and otherwise with a refusal.
    pub(super) async fn pass<F: Future<Output = Result<String, Refusal>>>(
        &self,
        route: Route,
        request: Request,
        operation: impl FnOnce(HeaderMap, Vec<u8>) -> F,
    ) -> Response {
        if let Some(refusal) = misdirected(&request, &Method::POST) {
            return refusal;
        }
        let (head, body) = request.into_parts();
        let work = async {
            check_fields(&head.headers)?;
            let (body, permit) = self.receive(body, route.max_body_len()).await?;
            let result = operation(head.headers, body).await?;
            Ok(if result.len() > LARGE_RESULT_LEN {
                Bytes::from_owner(Unwritten { result, _permit: permit })
            } else {
                Bytes::from(result)
            })
        };
        match AssertUnwindSafe(work).catch_unwind().await {
            Ok(Ok(result)) => json(StatusCode::OK, result),
            Ok(Err(refusal)) => refuse(refusal),
            Err(_panic) => refuse(Refusal::Internal),
        }
    }

    async fn receive(
        &self,
        mut body: Body,
        max_len: usize,
    ) -> Result<(Vec<u8>, OwnedSemaphorePermit), Refusal> {
        let declared = usize::try_from(body.size_hint().lower()).ok();
        let declared = declared.filter(|len| *len <= max_len).ok_or(Refusal::PayloadTooLarge)?;
        // Without a permit the body is still counted, since too large a body is refused as such.
        // Reading it also lets the client finish writing and see the answer.
        let mut kept = (self.permits.clone().try_acquire_owned().ok())
            .map(|permit| (Vec::with_capacity(declared), permit));
        let read = async {
            let mut len = 0;
            while let Some(frame) = body.frame().await {
                let data = frame.map_err(|_| Refusal::Malformed)?.into_data().unwrap_or_default();
                len += data.len();
                if len > max_len {
                    return Err(Refusal::PayloadTooLarge);
                }
                if let Some((bytes, _)) = &mut kept {
                    bytes.extend_from_slice(&data);
                }
            }
            Ok(())
        };
        tokio::time::timeout(self.body_time, read).await.map_err(|_| Refusal::Malformed)??;
        kept.ok_or(Refusal::Overloaded)
    }
}

struct Unwritten {
    result: String,
    _permit: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Unwritten {
    fn as_ref(&self) -> &[u8] {
        self.result.as_bytes()
    }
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
        gate.pass(Route::Poll, request, async |_, _| Ok(String::new())).await.status().as_u16()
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
            assert_eq!(status(&Gate::new(0), request.body(oversized()).unwrap()).await, expected);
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
                assert_eq!(status(&Gate::new(permits), framed(len)).await, expected);
            }
        }
    }

    #[tokio::test]
    async fn a_stalled_body_loses_its_permit() {
        let gate = Gate { body_time: Duration::from_millis(20), ..Gate::new(1) };
        let stalled = Body::from_stream(stream::pending::<Result<Bytes, Infallible>>());
        let (stalled, meanwhile) =
            tokio::join!(status(&gate, post("/").body(stalled).unwrap()), status(&gate, sized(0)));
        assert_eq!([stalled, meanwhile, status(&gate, sized(0)).await], [400, 429, 200]);
    }

    #[tokio::test]
    async fn a_large_result_keeps_its_permit_until_it_is_gone() {
        let gate = Gate::new(1);
        let large = async |_, _| Ok(" ".repeat(LARGE_RESULT_LEN + 1));
        let unread = gate.pass(Route::Poll, sized(0), large).await;
        assert_eq!(status(&gate, sized(0)).await, 429);
        drop(unread);
        assert_eq!(status(&gate, sized(0)).await, 200);
    }

    #[tokio::test]
    async fn a_panic_is_an_internal_error_and_frees_its_permit() {
        let gate = Gate::new(1);
        let response = gate.pass(Route::Poll, sized(0), async |_, _| panic!("injected")).await;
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
