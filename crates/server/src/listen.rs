//! Sockets and TLS.

use std::fs::{self, Permissions};
use std::net::SocketAddr;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, UnixListener};
use tokio_rustls::TlsAcceptor;
use tower_service::Service;

use crate::Settings;
use crate::identity::Peer;
use crate::limits::Seats;

/// From one address or uid. A login node's users share one.
const MOST_CONNECTIONS: u32 = 4096;

/// For a handshake, and for the next request.
const PATIENCE: Duration = Duration::from_secs(30);
const LARGEST_HEAD: usize = 64 << 10;
const WAITING_CONNECTIONS: u32 = 4096;

/// A certificate for these names that signs itself, and its key, both in PEM.
pub fn self_signed(names: Vec<String>) -> Result<(String, String)> {
    // Of the curves that browsers take, it is the quickest, and each command shakes hands anew.
    let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
    Ok((rcgen::CertificateParams::new(names)?.self_signed(&key)?.pem(), key.serialize_pem()))
}

pub fn tls(settings: &Settings) -> Result<Option<TlsAcceptor>> {
    let (certificate, key) = match (&settings.certificate, &settings.key) {
        (Some(certificate), Some(key)) => (certificate, key),
        (None, None) => {
            let elsewhere = settings.listen.filter(|address| !address.ip().is_loopback());
            return elsewhere.map_or(Ok(None), |address| {
                bail!("without TLS it listens on loopback only, and not on {address}: sledger setup makes a certificate and a key")
            });
        }
        _ => bail!("TLS needs both certificate and key"),
    };
    let about = |file: &Path| format!("cannot read {}", file.display());
    let chain =
        CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect).with_context(|| about(certificate))?;
    let key = PrivateKeyDer::from_pem_file(key).with_context(|| about(key))?;
    let builder = rustls::ServerConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    let mut config = builder
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .context("the certificate and key")?;
    // Each command is a new process, and has nowhere to keep one.
    config.send_tls13_tickets = 0;
    Ok(Some(Arc::new(config).into()))
}

pub fn bind_tcp(address: SocketAddr) -> Result<TcpListener> {
    let bind = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(WAITING_CONNECTIONS)
    };
    bind().with_context(|| format!("cannot listen on {address}"))
}

/// Anyone may connect, since the kernel tells who they are.
pub fn bind_unix(path: &Path) -> Result<UnixListener> {
    let bind = || {
        if path.symlink_metadata().is_ok_and(|there| there.file_type().is_socket()) {
            ensure!(std::os::unix::net::UnixStream::connect(path).is_err(), "another server is using it");
            fs::remove_file(path)?;
        }
        let listener = UnixListener::bind(path)?;
        fs::set_permissions(path, Permissions::from_mode(0o666))?;
        Ok(listener)
    };
    bind().with_context(|| format!("cannot listen on {}", path.display()))
}

pub async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin, peer: Peer, router: Router) {
    let peer = Arc::new(peer);
    let service = hyper::service::service_fn(move |mut request: hyper::Request<hyper::body::Incoming>| {
        request.extensions_mut().insert(Arc::clone(&peer));
        router.clone().call(request)
    });
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(LARGEST_HEAD);
    // A client that goes away is no fault of ours.
    let _ = http.serve_connection(TokioIo::new(stream), service).await;
}

/// Accepting fails while no file can be opened.
pub async fn pause() {
    tokio::time::sleep(Duration::from_millis(100)).await;
}

pub async fn serve_tcp(listener: TcpListener, tls: Option<TlsAcceptor>, router: Router) {
    let seats = Seats::default();
    loop {
        let Ok((stream, address)) = listener.accept().await else {
            pause().await;
            continue;
        };
        let (peer, tls, router) = (Peer::new(address.ip().to_string(), None), tls.clone(), router.clone());
        let Some(seat) = seats.take(&peer.source, MOST_CONNECTIONS) else { continue };
        tokio::spawn(async move {
            let _ = stream.set_nodelay(true);
            match tls {
                None => converse(stream, peer, router).await,
                Some(tls) => {
                    if let Ok(Ok(stream)) = tokio::time::timeout(PATIENCE, tls.accept(stream)).await {
                        converse(stream, peer, router).await;
                    }
                }
            }
            drop(seat);
        });
    }
}

pub async fn serve_unix(listener: UnixListener, router: Router) {
    let seats = Seats::default();
    loop {
        let Ok((uid, stream)) = listener.accept().await.and_then(|(stream, _)| Ok((stream.peer_cred()?.uid(), stream)))
        else {
            pause().await;
            continue;
        };
        let (peer, router) = (Peer::new(format!("uid {uid}"), Some(uid)), router.clone());
        let Some(seat) = seats.take(&peer.source, MOST_CONNECTIONS) else { continue };
        tokio::spawn(async move {
            converse(stream, peer, router).await;
            drop(seat);
        });
    }
}
