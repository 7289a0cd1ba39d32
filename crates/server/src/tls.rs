use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WantsServerCert;
use rustls::{ConfigBuilder, ServerConfig};

/// The message names the file, and never quotes it.
pub(crate) fn load(certificate: &Path, key: &Path) -> Result<Arc<ServerConfig>, String> {
    let read = |path: &Path| {
        std::fs::read(path).map_err(|cause| format!("cannot read {}: {cause}", path.display()))
    };
    let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(certificate)?).collect();
    let chain = (chain.ok().filter(|own| !own.is_empty()))
        .ok_or_else(|| format!("{} holds no certificate in PEM form", certificate.display()))?;
    let private = PrivateKeyDer::from_pem_slice(&read(key)?)
        .map_err(|_| format!("{} holds no unencrypted key in PEM form", key.display()))?;
    let config = builder().and_then(|own| own.with_single_cert(chain, private));
    config.map(Arc::new).map_err(|cause| {
        let (certificate, key) = (certificate.display(), key.display());
        format!("cannot use {certificate} with the key in {key}: {cause}")
    })
}

pub(crate) fn builder() -> Result<ConfigBuilder<ServerConfig, WantsServerCert>, rustls::Error> {
    #[allow(
        deprecated,
        reason = "the other provider needs more than a C compiler to build"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let builder =
        ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    builder.map(|own| own.with_no_client_auth())
}
