//! A way to a relay that counts its bytes, and that can be cut or led elsewhere.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

pub(crate) struct Link {
    pub(crate) address: SocketAddr,
    target: watch::Sender<Option<SocketAddr>>,
    bytes: Arc<AtomicUsize>,
    _accepting: AbortOnDropHandle<()>,
}

impl Link {
    pub(crate) async fn to(target: Option<SocketAddr>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, bytes) = (listener.local_addr().unwrap(), Arc::<AtomicUsize>::default());
        let ((target, targets), counted) = (watch::channel(target), bytes.clone());
        let accepting = tokio::spawn(async move {
            while let Ok((near, _)) = listener.accept().await {
                tokio::spawn(serve(near, targets.clone(), counted.clone()));
            }
        });
        Self { address, target, bytes, _accepting: AbortOnDropHandle::new(accepting) }
    }

    /// A change ends every connection. `None` cuts the link.
    pub(crate) fn lead_to(&self, target: Option<SocketAddr>) {
        self.target.send_if_modified(|old| std::mem::replace(old, target) != target);
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes.load(Ordering::Relaxed)
    }
}

async fn serve(
    mut near: TcpStream,
    mut targets: watch::Receiver<Option<SocketAddr>>,
    bytes: Arc<AtomicUsize>,
) {
    let Some(target) = *targets.borrow_and_update() else { return };
    let Ok(mut far) = TcpStream::connect(target).await else { return };
    let _ = near.set_nodelay(true).and(far.set_nodelay(true));
    let ((asked, answers), (answered, requests)) = (near.split(), far.split());
    tokio::select! {
        () = copy(asked, requests, &bytes) => {}
        () = copy(answered, answers, &bytes) => {}
        _ = targets.changed() => {}
    }
}

async fn copy(mut from: ReadHalf<'_>, mut to: WriteHalf<'_>, bytes: &AtomicUsize) {
    let mut buffer = vec![0; 16 << 10];
    while let Ok(length @ 1..) = from.read(&mut buffer).await {
        bytes.fetch_add(length, Ordering::Relaxed);
        if to.write_all(&buffer[..length]).await.is_err() {
            return;
        }
    }
}
