//! All the relays that one relay keeps in step with.

use std::convert::Infallible;
use std::sync::Arc;

use agora_core::Relay;
use agora_core::ports::{PeerList, PeerReport};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::mirror::Mirror;
use crate::peering::{Peer, Peering};

/// A relay's peers.
pub struct Peers {
    mirror: Option<Arc<Mirror>>,
    peerings: watch::Sender<Vec<Arc<Peering>>>,
}

impl Peers {
    /// The upstream of `mirror` is reported with them. A mirror runs by itself.
    pub fn new(peers: Vec<Peer>, mirror: Option<Arc<Mirror>>) -> Self {
        let all = Self { mirror, peerings: watch::Sender::default() };
        all.replace(peers);
        all
    }

    /// The mirror, if the relay is one.
    pub fn mirror(&self) -> Option<&Mirror> {
        self.mirror.as_deref()
    }

    /// Keeps in step with these from now on. Each begins with a comparison.
    pub fn replace(&self, peers: Vec<Peer>) {
        self.peerings.send_replace(peers.into_iter().map(Peering::of_peer).map(Arc::new).collect());
    }

    /// Keeps `relay` in step with them until the future is dropped, which loses nothing.
    pub async fn run(self: Arc<Self>, relay: Arc<Relay>) -> Infallible {
        let mut peerings = self.peerings.subscribe();
        loop {
            let mut tasks = JoinSet::new();
            for peering in peerings.borrow_and_update().clone() {
                let relay = relay.clone();
                tasks.spawn(async move { peering.run(&relay).await });
            }
            tokio::select! {
                _ = peerings.changed() => tasks.shutdown().await,
                Some(Err(ended)) = tasks.join_next() => {
                    if let Ok(panic) = ended.try_into_panic() {
                        std::panic::resume_unwind(panic);
                    }
                }
            }
        }
    }
}

impl PeerList for Peers {
    fn reports(&self) -> Vec<PeerReport> {
        let upstream = self.mirror.iter().map(|mirror| mirror.upstream_report());
        upstream.chain(self.peerings.borrow().iter().map(|peering| peering.report())).collect()
    }
}
