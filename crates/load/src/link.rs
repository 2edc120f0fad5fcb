//! One node's connection. The agent's own client blocks and cannot choose its address, so thousands cannot share it.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use minicbor::bytes::ByteVec;
use rustls::pki_types::CertificateDer;
use sledger_model::{NodeStatus, encode};
use sledger_protocol::{Acknowledgement, SMALL_BODY, Shipment, route};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpSocket, TcpStream};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::jobs::{name_of, now};

// As the agent has them.
const PATIENCE: Duration = Duration::from_secs(30);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(16);

pub struct Route {
    port: u16,
    tls: TlsConnector,
    token: String,
}

impl Route {
    pub fn new(port: u16, certificate: CertificateDer<'static>, token: String) -> Result<Self> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(certificate)?;
        let builder = rustls::ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        let config = builder.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth();
        Ok(Self { port, tls: Arc::new(config).into(), token })
    }
}

type Stream = BufReader<TlsStream<TcpStream>>;

pub struct Link {
    route: Arc<Route>,
    node: u32,
    stream: Option<Stream>,
    /// Attempts that were refused or got no answer.
    pub failures: usize,
}

async fn read_answer(stream: &mut Stream, expected: &str) -> Result<Vec<u8>> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        ensure!(stream.read_line(&mut head).await? > 0, "the server hung up");
    }
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    stream.read_exact(&mut body).await?;
    ensure!(head.split(' ').nth(1) == Some(expected), "the server refused: {}", String::from_utf8_lossy(&body));
    Ok(body)
}

impl Link {
    pub fn new(route: &Arc<Route>, node: u32) -> Self {
        Self { route: Arc::clone(route), node, stream: None, failures: 0 }
    }

    /// From an address of its own, since the server limits the connections of each.
    async fn connect(&self) -> Result<Stream> {
        let (socket, server) = (TcpSocket::new_v4()?, IpAddr::from(Ipv4Addr::LOCALHOST));
        socket.bind((Ipv4Addr::from_bits(0x7f01_0000 + self.node % (1 << 22)), 0).into())?;
        let stream = socket.connect((server, self.route.port).into()).await?;
        stream.set_nodelay(true)?;
        Ok(BufReader::with_capacity(512, self.route.tls.connect(server.into(), stream).await?))
    }

    async fn post(&mut self, body: &[u8]) -> Result<Acknowledgement> {
        let mut stream = match self.stream.take() {
            Some(stream) => stream,
            None => self.connect().await?,
        };
        let is_large = body.len() > SMALL_BODY;
        let mut request = format!(
            "POST {} HTTP/1.1\r\nhost: 127.0.0.1\r\nauthorization: Bearer {}\r\ncontent-type: application/cbor\r\n\
             content-length: {}\r\n{}\r\n",
            route::SHIPMENTS,
            self.route.token,
            body.len(),
            if is_large { "expect: 100-continue\r\n" } else { "" },
        )
        .into_bytes();
        if is_large {
            stream.write_all(&std::mem::take(&mut request)).await?;
            stream.flush().await?;
            read_answer(&mut stream, "100").await?;
        }
        request.extend(body);
        stream.write_all(&request).await?;
        stream.flush().await?;
        drop(request);
        let answer = minicbor::decode(&read_answer(&mut stream, "200").await?)?;
        self.stream = Some(stream);
        Ok(answer)
    }

    /// Tries until the server has it, as an agent does. The caller sets the deadline.
    pub async fn ship(&mut self, lasting: Vec<ByteVec>, live: Option<ByteVec>) -> Acknowledgement {
        let status = NodeStatus {
            node: name_of(self.node),
            version: env!("CARGO_PKG_VERSION").into(),
            methods: ["cgroup-v2", "taskstats", "proc-events"].map(Into::into).into(),
            steps: 4,
            ..NodeStatus::default()
        };
        let (mut shipment, mut retry) = (Shipment { status, lasting, live, ..Shipment::default() }, FIRST_RETRY);
        loop {
            shipment.sent = now();
            match tokio::time::timeout(PATIENCE, self.post(&encode(&shipment))).await.context("no answer").flatten() {
                Ok(answer) => return answer,
                Err(error) if self.node.is_multiple_of(1000) && self.failures == 0 => eprintln!("{error}"),
                Err(_) => {}
            }
            self.failures += 1;
            tokio::time::sleep(retry.mul_f64(0.5 + f64::from(now().uptime.0 as u8) / 512.0)).await;
            retry = LONGEST_RETRY.min(retry * 2);
        }
    }
}
