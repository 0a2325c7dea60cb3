//! TLS for the agents that are built on tokio-postgres.

use std::env;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio_postgres_rustls::MakeRustlsConnect;

/// Trusts the certificate that `SERVER_CERTIFICATE` names.
pub fn tls_connector() -> MakeRustlsConnect {
    let mut roots = RootCertStore::empty();
    if let Some(path) = env::var_os("SERVER_CERTIFICATE") {
        roots
            .add(CertificateDer::from_pem_file(path).unwrap())
            .unwrap();
    }
    #[expect(
        deprecated,
        reason = "a test on loopback needs no post-quantum key exchange"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let config =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    MakeRustlsConnect::new(
        config
            .unwrap()
            .with_root_certificates(roots)
            .with_no_client_auth(),
    )
}
