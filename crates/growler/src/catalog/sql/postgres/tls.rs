//! TLS for the SQL catalog's connection to PostgreSQL: when to encrypt, and which server
//! certificates to accept.

use std::sync::Arc;

use growler_format::{Error, ErrorKind, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::io::failure::WithKind;

/// Builds the TLS settings from libpq's `sslmode` and `sslrootcert`. Unlike libpq, this verifies
/// the server's certificate in every mode that uses TLS. `identity` has the files of the client's
/// own certificate and key.
pub(super) fn connector(
    mode: Option<&str>,
    root_file: Option<&str>,
    identity: Option<(&str, &str)>,
) -> Result<(SslMode, MakeRustlsConnect)> {
    let ssl_mode = match mode {
        None if root_file == Some("system") => SslMode::Require,
        None | Some("allow" | "prefer") => SslMode::Prefer,
        Some("disable") => SslMode::Disable,
        Some("require" | "verify-ca" | "verify-full") => SslMode::Require,
        Some(_) => {
            return Err(Error::invalid(
                "sslmode and PGSSLMODE must be disable, allow, prefer, require, verify-ca or \
                 verify-full",
            ));
        }
    };
    let root_file = root_file.filter(|file| *file != "system");
    let trusted = match root_file {
        _ if ssl_mode == SslMode::Disable => Vec::new(),
        Some(file) => read_certificates("sslrootcert", file)?,
        None => rustls_native_certs::load_native_certs().certs,
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trusted.iter().cloned());
    let provider = aws_lc_rs::default_provider();
    let verifier = Verifier {
        roots,
        trusted,
        // `verify-ca` skips the host name check, but only if the user gave a root certificate file.
        // Anyone can get a certificate signed by one of the system's roots, so with those roots the
        // host name must be checked too.
        checks_name: mode != Some("verify-ca") || root_file.is_none(),
        algorithms: provider.signature_verification_algorithms,
    };
    let config = ClientConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()
        .or_kind(ErrorKind::Io)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match identity.filter(|_| ssl_mode != SslMode::Disable) {
        Some((certificate, key)) => {
            // Discard the parser's error, because it can quote the private key.
            let unreadable = "sslkey must be a file with an unencrypted private key in PEM format";
            let key = PrivateKeyDer::from_pem_file(key)
                .map_err(|_| Error::invalid(unreadable).in_file(key))?;
            config
                .with_client_auth_cert(read_certificates("sslcert", certificate)?, key)
                .or_invalid()?
        }
        None => config.with_no_client_auth(),
    };
    // With `sslnegotiation=direct`, the server requires the ALPN protocol `postgresql`.
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok((ssl_mode, MakeRustlsConnect::new(config)))
}

fn read_certificates(setting: &str, file: &str) -> Result<Vec<CertificateDer<'static>>> {
    let pem = std::fs::read(file).map_err(|error| {
        Error::invalid(format!("{setting} cannot be read: {error}")).in_file(file)
    })?;
    let certificates: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&pem).collect();
    (certificates.ok().filter(|found| !found.is_empty())).ok_or_else(|| {
        Error::invalid(format!("{setting} must hold certificates in PEM format")).in_file(file)
    })
}

/// Returns an error that says how to fix the settings, if `error` is a TLS failure.
pub(super) fn explain(error: &tokio_postgres::Error) -> Option<Error> {
    let cause = std::error::Error::source(error)?.downcast_ref::<std::io::Error>()?.get_ref()?;
    let cause = cause.downcast_ref::<rustls::Error>()?;
    let message = format!(
        "PostgreSQL offers TLS, but the server could not be verified ({cause}); give \
         sslrootcert=FILE with the certificate of its authority, with sslmode=verify-ca if its \
         own is for another host name, or sslmode=disable to connect in plain text"
    );
    Some(Error::new(ErrorKind::Io, message))
}

#[derive(Debug)]
struct Verifier {
    roots: RootCertStore,
    /// The certificates that `roots` was made from.
    trusted: Vec<CertificateDer<'static>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let parsed = ParsedCertificate::try_from(own)?;
        match verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &self.roots,
            intermediates,
            now,
            self.algorithms.all,
        ) {
            // Accept a server certificate that is itself on the trusted list. OpenSSL marks
            // self-signed certificates as authorities, and rustls returns this error when a server
            // presents an authority's certificate. An expired certificate is still refused, because
            // rustls checks the dates first.
            Err(rustls::Error::InvalidCertificate(CertificateError::Other(_)))
                if self.trusted.iter().any(|trusted| trusted == own) => {}
            chain => chain?,
        }
        if self.checks_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
