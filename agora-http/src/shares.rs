//! What the listener, the relay and the Router agree on when they book something to a client.

use std::hash::Hash;
use std::net::IpAddr;

use agora_core::{Claim, client_at};
use bytes::Bytes;

/// So small a body costs no more than its connection's buffers do. It is never refused for want of
/// memory, so that ordinary requests go on while large ones fill the budget.
const FREE_BYTES: usize = 16 << 10;

/// What a body of this length takes from a budget of memory.
pub(crate) fn cost_of(length: usize) -> usize {
    length.saturating_sub(FREE_BYTES)
}

/// `bytes`, which hold on to `claim` until they are sent or dropped.
pub(crate) fn holding<C: Copy + Eq + Hash + Send + 'static>(
    bytes: Bytes,
    claim: Claim<C>,
) -> Bytes {
    struct Held<T> {
        bytes: Bytes,
        _claim: T,
    }

    impl<T> AsRef<[u8]> for Held<T> {
        fn as_ref(&self) -> &[u8] {
            &self.bytes
        }
    }

    Bytes::from_owner(Held { bytes, _claim: claim })
}

/// The client at the other end of a connection. A peer on loopback may be a proxy for many.
pub(crate) fn remote_client(peer: IpAddr) -> Option<IpAddr> {
    (!peer.to_canonical().is_loopback()).then(|| client_at(peer))
}
