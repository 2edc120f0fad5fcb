//! `sslmode` and its files, as in libpq, except that a host other than this one is verified unless the URL says not to.

use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::Config;
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;
use x509_cert::der::Decode;
use x509_cert::ext::pkix::SubjectAltName;

use super::url::{Host, Url};

type Certificates = Vec<CertificateDer<'static>>;

#[derive(Debug)]
struct Verifier {
    /// With none, the connection is only encrypted.
    trusted: Option<Certificates>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

/// libpq goes by the common name of a certificate that has no other.
fn has_common_name(certificate: &[u8], name: &str) -> bool {
    x509_cert::Certificate::from_der(certificate).map(|parsed| parsed.tbs_certificate).is_ok_and(|parsed| {
        matches!(parsed.get::<SubjectAltName>(), Ok(None))
            && parsed.subject.0.iter().any(|part| part.to_string().eq_ignore_ascii_case(&format!("CN={name}")))
    })
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        between: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(trusted) = &self.trusted else { return Ok(ServerCertVerified::assertion()) };
        let (parsed, mut roots) = (ParsedCertificate::try_from(own)?, RootCertStore::empty());
        roots.add_parsable_certificates(trusted.iter().cloned());
        match verify_server_cert_signed_by_trust_anchor(&parsed, &roots, between, now, self.algorithms.all) {
            // OpenSSL marks a self-signed certificate as an authority's. webpki refuses that, after checking its dates.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(_))) if trusted.contains(own) => {}
            verified => verified?,
        }
        if self.checks_name && !has_common_name(own, &name.to_str()) {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, own, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, own, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn unusable(file: &Path, cause: impl std::fmt::Display) -> String {
    format!("cannot use {}: {cause}", file.display())
}

fn certificates(file: &Path) -> Result<Certificates, String> {
    let all: Certificates =
        CertificateDer::pem_file_iter(file).and_then(Iterator::collect).map_err(|error| unusable(file, error))?;
    if all.is_empty() { Err(unusable(file, "it holds no certificate in PEM")) } else { Ok(all) }
}

fn trusted(url: &Url, mode: &str) -> Result<Option<Certificates>, String> {
    let file = url.file("sslrootcert", ".postgresql/root.crt");
    match (file.as_ref().filter(|file| *file != "system"), mode) {
        (_, "disable") => Ok(None),
        (Some(file), _) => certificates(file).map(Some),
        (None, "verify-full") => Ok(Some(rustls_native_certs::load_native_certs().certs)),
        // Anyone can get a certificate for some name from one of the system's authorities.
        (None, _) if file.is_some() => Err("sslrootcert=system needs sslmode=verify-full".to_owned()),
        (None, "verify-ca") => Err("sslmode=verify-ca needs sslrootcert, or ~/.postgresql/root.crt".to_owned()),
        (None, _) => Ok(None),
    }
}

pub fn configure(url: &Url, host: &Host, config: &mut Config) -> Result<MakeRustlsConnect, String> {
    let default = if host.is_loopback() && url.get("sslrootcert").is_none() { "prefer" } else { "verify-full" };
    let mode = if host.is_socket() { "disable" } else { url.get("sslmode").unwrap_or(default) };
    config.ssl_mode(match mode {
        "disable" => SslMode::Disable,
        "allow" | "prefer" => SslMode::Prefer,
        "require" | "verify-ca" | "verify-full" => SslMode::Require,
        _ => return Err("sslmode must be disable, allow, prefer, require, verify-ca or verify-full".to_owned()),
    });
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let algorithms = provider.signature_verification_algorithms;
    let verifier = Verifier { trusted: trusted(url, mode)?, checks_name: mode == "verify-full", algorithms };
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder =
        builder.map_err(|error| error.to_string())?.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
    let Some(own) = url.file("sslcert", ".postgresql/postgresql.crt").filter(|_| mode != "disable") else {
        return Ok(MakeRustlsConnect::new(builder.with_no_client_auth()));
    };
    let key_file = url.file("sslkey", ".postgresql/postgresql.key").ok_or_else(|| unusable(&own, "it needs sslkey"))?;
    let key = PrivateKeyDer::from_pem_file(&key_file).map_err(|error| unusable(&key_file, error))?;
    builder
        .with_client_auth_cert(certificates(&own)?, key)
        .map(MakeRustlsConnect::new)
        .map_err(|error| unusable(&own, error))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_host_may_go_without_tls_unless_the_url_says_so() {
        let mode = |text| {
            let (url, mut config) = (Url::parse(text).unwrap(), Config::new());
            configure(&url, &url.hosts[0], &mut config).map(|_| config.get_ssl_mode()).unwrap()
        };
        assert_eq!(["db/x", "127.0.0.1.db/x", "[::2]/x"].map(mode), [SslMode::Require; 3]);
        assert_eq!(["localhost/x", "[::1]/x", "db/x?sslmode=prefer"].map(mode), [SslMode::Prefer; 3]);
        assert_eq!(["%2Frun/x?sslmode=require", "db/x?sslmode=disable"].map(mode), [SslMode::Disable; 2]);
    }
}
