//! Calls to a server. They block, and start no runtime.

use std::io::{self, Read};
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use minicbor::{Decode, Encode};
use sledger_model::{Query, Search, encode};
use ureq::http::{StatusCode, Uri};
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};
use ureq::{Agent, BodyReader};

use crate::unix::Socket;
use crate::{DEFAULT_PORT, SMALL_BODY, WARNING_HEADER, frame, munge, route};

/// Where Debian and Red Hat keep the certificates that the system trusts.
const SYSTEM_CERTIFICATES: [&str; 2] = ["/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt"];
const TIME_TO_CONNECT: Duration = Duration::from_secs(10);

/// Each page of memory that is touched costs a small query time.
const BUFFER: usize = 32 << 10;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the server's address {0:?} is none of HOST[:PORT], https://HOST[:PORT], http://127.0.0.1[:PORT] and /PATH/TO/SOCKET"
    )]
    Address(String),
    #[error("cannot use the certificate {}: {cause}", .file.display())]
    Certificate { file: PathBuf, cause: String },
    #[error("cannot prove to the server who you are ({0}): start munged, or set SLEDGER_TOKEN")]
    NoCredential(#[from] munge::Error),
    #[error("no answer from the server at {address}: {cause}")]
    Unreachable { address: String, cause: String },
    #[error("the server refused: {message}")]
    Refused { status: u16, message: String },
    #[error("the server's answer was cut off: {0}")]
    CutOff(String),
    #[error("the server's answer makes no sense to this sledger: {0}")]
    Garbled(#[from] minicbor::decode::Error),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::CutOff(error.to_string())
    }
}

/// Where a server is, and what to trust and to show there.
#[derive(Clone, Default)]
pub struct Endpoint {
    pub address: String,
    /// The server's own, or an authority's. With none, the system's.
    pub certificate: Option<PathBuf>,
    pub token: Option<String>,
}

pub struct Client {
    agent: Agent,
    address: String,
    base: String,
    uses_munge: bool,
    /// The server takes a munge credential again on the connection that brought it.
    authorization: Option<String>,
    /// From the last answer.
    pub warning: Option<String>,
}

fn trust(certificate: Option<&Path>) -> Result<TlsConfig, Error> {
    let of_system = || SYSTEM_CERTIFICATES.into_iter().map(Path::new).find(|file| file.exists());
    let file = certificate.or_else(of_system).unwrap_or(Path::new(SYSTEM_CERTIFICATES[0]));
    let bad = |cause: String| Error::Certificate { file: file.to_owned(), cause };
    let text = std::fs::read(file).map_err(|error| bad(error.to_string()))?;
    let roots: Vec<_> = parse_pem(&text)
        .filter_map(|item| if let Ok(PemItem::Certificate(root)) = item { Some(root) } else { None })
        .collect();
    if roots.is_empty() {
        return Err(bad("it holds no certificate in PEM".to_owned()));
    }
    let mut provider = rustls::crypto::aws_lc_rs::default_provider();
    // A key is made in advance for the first classical group too. X25519's is part of the hybrid's, and so costs nothing.
    provider.kx_groups.sort_by_key(|group| group.name() == rustls::NamedGroup::secp384r1);
    Ok(TlsConfig::builder()
        .root_certs(RootCerts::new_with_certs(&roots))
        .unversioned_rustls_crypto_provider(Arc::new(provider))
        .build())
}

/// Without TLS, a credential may go no further than this machine.
fn base_of(address: &str) -> Option<String> {
    let uri: Uri = if address.contains("://") { address.parse() } else { format!("https://{address}").parse() }.ok()?;
    let (scheme, host) = (uri.scheme_str()?, uri.host()?);
    let is_loopback =
        host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    let is_plain_address = !host.is_empty() && !address.contains(['@', '?']);
    (is_plain_address && (scheme == "https" || (scheme == "http" && is_loopback))).then(|| {
        format!("{scheme}://{host}:{}{}", uri.port_u16().unwrap_or(DEFAULT_PORT), uri.path().trim_end_matches('/'))
    })
}

impl Client {
    /// It connects when it is first used. `patience` is for an answer to begin.
    pub fn new(Endpoint { address, certificate, token }: Endpoint, patience: Duration) -> Result<Self, Error> {
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .max_redirects(0)
            .input_buffer_size(BUFFER)
            .output_buffer_size(BUFFER)
            .timeout_connect(Some(TIME_TO_CONNECT))
            .timeout_send_body(Some(patience))
            .timeout_recv_response(Some(patience));
        let is_socket = address.starts_with(['/', '.']);
        let (agent, base) = if is_socket {
            let socket = Socket(address.clone().into());
            (Agent::with_parts(config.build(), socket.clone(), socket), "http://localhost".to_owned())
        } else {
            let base = base_of(&address).ok_or_else(|| Error::Address(address.clone()))?;
            let config =
                if base.starts_with("https") { config.tls_config(trust(certificate.as_deref())?) } else { config };
            (config.build().into(), base)
        };
        let authorization = token.map(|token| format!("Bearer {}", token.trim()));
        Ok(Self {
            agent,
            address,
            base,
            uses_munge: !is_socket && authorization.is_none(),
            authorization,
            warning: None,
        })
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    /// With no body, it is a GET.
    fn call(&mut self, route: &str, body: Option<&[u8]>) -> Result<BodyReader<'static>, Error> {
        let is_fresh = self.authorization.is_none();
        if self.uses_munge && is_fresh {
            self.authorization = Some(format!("Munge {}", munge::encode()?));
        }
        let mut request = ureq::http::Request::builder().uri(format!("{}{route}", self.base));
        if let Some(authorization) = &self.authorization {
            request = request.header("authorization", authorization);
        }
        if body.is_some_and(|body| body.len() > SMALL_BODY) {
            request = request.header("expect", "100-continue");
        }
        let send = || match body {
            Some(body) => self.agent.run(request.method("POST").header("content-type", "application/cbor").body(body)?),
            None => self.agent.run(request.body(())?),
        };
        let response =
            send().map_err(|error| Error::Unreachable { address: self.address.clone(), cause: error.to_string() })?;
        let status = response.status();
        self.warning =
            response.headers().get(WARNING_HEADER).map(|text| String::from_utf8_lossy(text.as_bytes()).into());
        let mut answer = response.into_body();
        if status.is_success() {
            return Ok(answer.into_reader());
        }
        let message = answer.read_to_string().ok().filter(|message| !message.is_empty()).unwrap_or(status.to_string());
        if self.uses_munge && status == StatusCode::UNAUTHORIZED {
            self.authorization = None;
            if !is_fresh {
                return self.call(route, body);
            }
        }
        Err(Error::Refused { status: status.as_u16(), message: message.trim_end().to_owned() })
    }

    pub fn post_bytes<A: for<'a> Decode<'a, ()>>(&mut self, route: &str, body: &[u8]) -> Result<A, Error> {
        let mut answer = Vec::new();
        self.call(route, Some(body))?.read_to_end(&mut answer)?;
        Ok(minicbor::decode(&answer)?)
    }

    pub fn post<A: for<'a> Decode<'a, ()>>(&mut self, route: &str, body: &impl Encode<()>) -> Result<A, Error> {
        self.post_bytes(route, &encode(body))
    }

    pub fn get(&mut self, route: &str) -> Result<impl Read + use<>, Error> {
        self.call(route, None)
    }

    pub fn pages(&mut self, query: &Query) -> Result<Pages, Error> {
        Ok(Pages(Some(self.call(route::PAGES, Some(&encode(query)))?)))
    }

    pub fn digests(&mut self, search: &Search) -> Result<Pages, Error> {
        Ok(Pages(Some(self.call(route::DIGESTS, Some(&encode(search)))?)))
    }
}

/// The bytes of each page, as they arrive.
pub struct Pages(Option<BodyReader<'static>>);

impl Iterator for Pages {
    type Item = Result<Vec<u8>, Error>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut body = self.0.take()?;
        let read = || {
            let mut header = [0; frame::HEADER];
            body.read_exact(&mut header)?;
            let [kind, length @ ..] = header;
            let mut content = vec![0; u32::from_be_bytes(length) as usize];
            body.read_exact(&mut content)?;
            match kind {
                frame::PAGE => self.0 = Some(body),
                // Only a connection that was read to its end is used again.
                frame::END => return Ok(body.read(&mut [0]).map(|_| None)?),
                _ => return Err(Error::CutOff(String::from_utf8_lossy(&content).into())),
            }
            Ok(Some(content))
        };
        read().transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_stays_on_this_machine() {
        assert_eq!(base_of("acct").as_deref(), Some("https://acct:6821"));
        assert_eq!(
            base_of("https://acct.example.org:443/sledger/").as_deref(),
            Some("https://acct.example.org:443/sledger")
        );
        assert_eq!(base_of("http://[::1]:7").as_deref(), Some("http://[::1]:7"));
        for bad in ["http://acct", "http://127.0.0.1.example.org", "http://127.0.0.1@acct", "ftp://acct", "", "a b"] {
            assert_eq!(base_of(bad), None, "{bad}");
        }
    }
}
