//! A request's body, which a handler may refuse without reading it.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use axum::http::Request;
use axum::http::header::EXPECT;
use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use hyper::body::{Body, Frame, Incoming, SizeHint};

const DISCARD_BYTES: usize = 32 << 20;
const DISCARD_TIME: Duration = Duration::from_secs(2);

/// What is left when it is dropped is read and thrown away, for a moment. Closing on a client that
/// is still sending would reset the connection, and it would never see the refusal.
pub(super) struct RequestBody {
    /// `None` once it has ended.
    rest: Option<Incoming>,
    /// The client sends nothing until it is told to continue, which the first read does.
    awaits_leave: bool,
}

impl RequestBody {
    pub(super) fn of(request: Request<Incoming>) -> Request<Self> {
        let expected = request.headers().get(EXPECT);
        let awaits_leave =
            expected.is_some_and(|what| what.as_bytes().eq_ignore_ascii_case(b"100-continue"));
        request.map(|body| Self { rest: Some(body), awaits_leave })
    }
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = hyper::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<hyper::Result<Frame<Bytes>>>> {
        self.awaits_leave = false;
        let Some(rest) = &mut self.rest else { return Poll::Ready(None) };
        let frame = ready!(Pin::new(rest).poll_frame(context));
        if !matches!(frame, Some(Ok(_))) {
            self.rest = None;
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.rest.as_ref().is_none_or(Incoming::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        self.rest.as_ref().map_or(SizeHint::with_exact(0), Incoming::size_hint)
    }
}

impl Drop for RequestBody {
    fn drop(&mut self) {
        let is_coming = !self.is_end_stream() && !self.awaits_leave;
        if is_coming
            && self.size_hint().lower() <= DISCARD_BYTES as u64
            && let Some(rest) = self.rest.take()
        {
            let mut rest = Limited::new(rest, DISCARD_BYTES);
            let discard = async move { while let Some(Ok(_)) = rest.frame().await {} };
            tokio::spawn(tokio::time::timeout(DISCARD_TIME, discard));
        }
    }
}
