//! libpq's `sslmode`, `sslrootcert`, `sslcert` and `sslkey`, on rustls.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature,
    verify_tls13_signature_with_raw_key,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
};
use tokio_postgres_rustls::MakeRustlsConnect;
use x509_cert::der::{Decode, Encode};

use super::settings::Settings;

#[expect(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but is far lighter to build than aws-lc"
)]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

pub fn mode(settings: &Settings) -> &str {
    let default = match settings.dsn.get("sslrootcert") {
        // Anyone can get a certificate from the system's authorities, so only the name proves much.
        Some("system") => "verify-full",
        _ => "prefer",
    };
    settings.dsn.get("sslmode").unwrap_or(default)
}

pub fn connector(settings: &Settings, mode: &str) -> Result<MakeRustlsConnect> {
    let provider = provider();
    let verifier = Verifier {
        trusted: trusted(settings, mode)?,
        checks_name: mode == "verify-full",
        algorithms: provider.signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));

    let mut config = match settings.file("sslcert", ".postgresql/postgresql.crt") {
        Some(certificate) if mode != "disable" => {
            let key = settings.file("sslkey", ".postgresql/postgresql.key");
            let key = key.context("there is a client certificate, but no sslkey")?;
            let key = PrivateKeyDer::from_pem_file(&key)
                .with_context(|| format!("cannot read {} as an unencrypted key", key.display()))?;
            builder.with_client_auth_cert(certificates(&certificate)?, key)?
        }
        _ => builder.with_no_client_auth(),
    };
    // Postgres 17 insists on this for direct negotiation.
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(MakeRustlsConnect::new(config))
}

/// `None` when the mode asks for encryption alone.
fn trusted(settings: &Settings, mode: &str) -> Result<Option<Vec<CertificateDer<'static>>>> {
    let must_verify = mode.starts_with("verify");
    match settings.file("sslrootcert", ".postgresql/root.crt") {
        _ if matches!(mode, "disable" | "no-verify") => Ok(None),
        Some(path) if path == Path::new("system") => {
            ensure!(
                mode == "verify-full",
                "sslrootcert=system needs sslmode=verify-full"
            );
            Ok(Some(rustls_native_certs::load_native_certs().certs))
        }
        // As in libpq, a root certificate that is there is used in the weaker modes too.
        Some(path) if must_verify || path.exists() => certificates(&path).map(Some),
        None if must_verify => bail!(
            "sslmode={mode} needs a root certificate; name its file in sslrootcert, or say \
             sslrootcert=system"
        ),
        _ => Ok(None),
    }
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let shown = path.display();
    let found: Vec<_> = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .with_context(|| format!("cannot read the certificates in {shown}"))?;
    ensure!(!found.is_empty(), "{shown} holds no PEM certificate");
    Ok(found)
}

#[derive(Debug)]
struct Verifier {
    trusted: Option<Vec<CertificateDer<'static>>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(trusted) = &self.trusted {
            let parsed = ParsedCertificate::try_from(presented)?;
            // A self-signed certificate given as its own root is common, and webpki has no chain
            // for it.
            if !trusted.contains(presented) {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(trusted.iter().cloned());
                let algorithms = self.algorithms.all;
                verify_server_cert_signed_by_trust_anchor(
                    &parsed,
                    &roots,
                    intermediates,
                    now,
                    algorithms,
                )?;
            }
            if self.checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        // webpki reads only X.509 version 3, and the recipe in the Postgres manual can give version 1.
        let key = x509_cert::Certificate::from_der(certificate)
            .and_then(|parsed| parsed.tbs_certificate.subject_public_key_info.to_der())
            .or(Err(CertificateError::BadEncoding))?;
        verify_tls13_signature_with_raw_key(message, &key.into(), signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
