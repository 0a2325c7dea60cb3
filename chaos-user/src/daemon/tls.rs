//! The daemon's certificate.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::ServerConfig;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

use crate::experiment::Refusal;
use crate::observe::tls_provider;

/// Both files are PEM.
pub struct Identity {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Identity {
    pub(super) fn acceptor(&self) -> Result<TlsAcceptor, Refusal> {
        let unreadable = |what: &str, path: &Path, error: pem::Error| {
            let path = path.display();
            Refusal(format!("cannot read a PEM {what} in {path}: {error}"))
        };
        let chain = CertificateDer::pem_file_iter(&self.certificate)
            .and_then(Iterator::collect::<Result<Vec<_>, _>>)
            .and_then(|chain| match chain.is_empty() {
                true => Err(pem::Error::NoItemsFound),
                false => Ok(chain),
            })
            .map_err(|error| unreadable("certificate", &self.certificate, error))?;
        let key = PrivateKeyDer::from_pem_file(&self.key)
            .map_err(|error| unreadable("key", &self.key, error))?;
        let config = ServerConfig::builder_with_provider(tls_provider())
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|error| Refusal(format!("cannot use --tls-cert with --tls-key: {error}")))?;
        Ok(TlsAcceptor::from(Arc::new(config)))
    }
}
