//! Showing the pages to one user, on loopback. The kernel tells whose each connection is, so there is no secret to leak.

use std::net::{SocketAddr, SocketAddrV4};
use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::extract::Request;
use axum::http::header;
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};

use crate::identity::Peer;
use crate::{Refusal, Server, listen, routes};

/// As /proc/net/tcp has it. A socket that is closing has no owner, and shows as root's.
const ESTABLISHED: &str = "01";

fn owner(sockets: &str, client: SocketAddrV4, server: SocketAddrV4) -> Option<u32> {
    let [client, server] =
        [client, server].map(|end| format!("{:08X}:{:04X}", u32::from_ne_bytes(end.ip().octets()), end.port()));
    sockets.lines().find_map(|line| match line.split_ascii_whitespace().collect::<Vec<_>>()[..] {
        [_, local, remote, ESTABLISHED, _, _, _, uid, _, inode, ..]
            if local == client && remote == server && inode != "0" =>
        {
            uid.parse().ok()
        }
        _ => None,
    })
}

async fn owner_of(client: SocketAddr, server: SocketAddr) -> Option<u32> {
    let (SocketAddr::V4(client), SocketAddr::V4(server)) = (client, server) else { return None };
    // The list can skip a line while other sockets come and go.
    for _ in 0..3 {
        if let Some(uid) = owner(&tokio::fs::read_to_string("/proc/net/tcp").await.ok()?, client, server) {
            return Some(uid);
        }
    }
    None
}

/// A site elsewhere can give its own name this address, and the user's browser would then read the pages for it.
async fn only_by_local_name(request: Request, next: Next) -> Response {
    let host = request.headers().get(header::HOST).and_then(|host| host.to_str().ok()?.split(':').next());
    match host
        .is_some_and(|host| host == "localhost" || host.parse().is_ok_and(|ip: std::net::Ipv4Addr| ip.is_loopback()))
    {
        true => next.run(request).await,
        false => Refusal::forbidden("it answers only to the names localhost and 127.0.0.1").into_response(),
    }
}

impl Server {
    /// Serves nothing but the pages, and leaves the ledger as it is. `on_ready` is told their address.
    pub fn serve_own_user(self: &Arc<Self>, address: SocketAddr, on_ready: impl FnOnce(&str)) -> Result<()> {
        anyhow::ensure!(
            address.is_ipv4() && address.ip().is_loopback(),
            "--open listens on 127.0.0.1 only, and not on {address}"
        );
        let own =
            routes::pages::router(self).with_state(Arc::clone(self)).layer(middleware::from_fn(only_by_local_name));
        let others =
            Router::new().fallback(async || Refusal::forbidden("these pages are only for the user who opened them"));
        tokio::runtime::Builder::new_multi_thread().enable_all().build()?.block_on(async {
            let (listener, uid) = (listen::bind_tcp(address)?, rustix::process::geteuid().as_raw());
            let address = listener.local_addr()?;
            on_ready(&format!("http://{address}/"));
            loop {
                let Ok((stream, client)) = listener.accept().await else {
                    listen::pause().await;
                    continue;
                };
                let (own, others) = (own.clone(), others.clone());
                tokio::spawn(async move {
                    let _ = stream.set_nodelay(true);
                    let owner = owner_of(client, address).await.filter(|owner| *owner == uid);
                    listen::converse(
                        stream,
                        Peer::new(client.ip().to_string(), owner),
                        if owner.is_some() { own } else { others },
                    )
                    .await;
                });
            }
        })
    }
}
