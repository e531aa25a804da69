//! Mutual TLS 1.3 with raw Ed25519 public keys (RFC 7250): no certificates, no authorities, no resumption.

use std::sync::Arc;

use ed25519_dalek::VerifyingKey;
use ed25519_dalek::pkcs8::{DecodePublicKey, EncodePrivateKey, EncodePublicKey};
use quinn::crypto::rustls::{HandshakeData, QuicClientConfig, QuicServerConfig};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{AlwaysResolvesClientRawPublicKeys, Resumption};
use rustls::crypto::{CryptoProvider, ring, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::server::{AlwaysResolvesServerRawPublicKeys, NoServerSessionStorage};
use rustls::sign::CertifiedKey;
use rustls::version::TLS13;
use rustls::{CertificateError, DigitallySignedStruct, DistinguishedName, PeerIncompatible, SignatureScheme};

use crate::{Error, Identity, PublicKey, Result};

/// Both sides offer this after their own version. A failed negotiation would not say what the listener speaks, nor
/// prove who said so; this one succeeds, and carries nothing but the listener's version. It must never change.
const MISMATCH: &[u8] = b"ascender/mismatch";

/// What one side presents: its key and its protocol version.
#[derive(Debug)]
pub(crate) struct Credentials {
    provider: Arc<CryptoProvider>,
    key: Arc<CertifiedKey>,
    pub version: u32,
}

impl Credentials {
    pub fn new(identity: &Identity, version: u32) -> Result<Self> {
        let public = identity.signing_key().verifying_key().to_public_key_der().map_err(Error::setup)?;
        let private = identity.signing_key().to_pkcs8_der().map_err(Error::setup)?;
        let signer = ring::sign::any_eddsa_type(&private.as_bytes().into()).map_err(Error::setup)?;
        let key = Arc::new(CertifiedKey::new(vec![public.into_vec().into()], signer));
        #[allow(deprecated, reason = "ring has no post-quantum key exchange, but it is the program's one provider")]
        let provider = Arc::new(ring::default_provider());
        Ok(Self { provider, key, version })
    }

    pub fn server(&self) -> Result<QuicServerConfig> {
        let mut config = rustls::ServerConfig::builder_with_provider(self.provider.clone())
            .with_protocol_versions(&[&TLS13])
            .map_err(Error::setup)?
            .with_client_cert_verifier(Arc::new(Verifier { provider: self.provider.clone(), pin: None }))
            .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(self.key.clone())));
        config.alpn_protocols = self.protocols();
        // A resumed session would skip the verifier.
        config.send_tls13_tickets = 0;
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.try_into().map_err(Error::setup)
    }

    pub fn client(&self, server: PublicKey) -> Result<QuicClientConfig> {
        let mut config = rustls::ClientConfig::builder_with_provider(self.provider.clone())
            .with_protocol_versions(&[&TLS13])
            .map_err(Error::setup)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Verifier { provider: self.provider.clone(), pin: Some(server) }))
            .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(self.key.clone())));
        config.alpn_protocols = self.protocols();
        config.resumption = Resumption::disabled();
        config.enable_sni = false;
        config.try_into().map_err(Error::setup)
    }

    fn protocols(&self) -> Vec<Vec<u8>> {
        vec![format!("ascender/{}", self.version).into_bytes(), MISMATCH.to_vec()]
    }

    /// Presents `other`'s public key without holding its private half.
    #[cfg(test)]
    pub fn posing_as(mut self, other: &Self) -> Self {
        self.key = Arc::new(CertifiedKey::new(other.key.cert.clone(), self.key.key.clone()));
        self
    }
}

pub(crate) fn peer(connection: &quinn::Connection) -> Option<PublicKey> {
    parse(connection.peer_identity()?.downcast::<Vec<CertificateDer>>().ok()?.first()?)
}

pub(crate) fn versions_agree(connection: &quinn::Connection) -> bool {
    let handshake = connection.handshake_data().and_then(|data| data.downcast::<HandshakeData>().ok());
    handshake.and_then(|data| data.protocol).is_some_and(|protocol| protocol != MISMATCH)
}

fn parse(presented: &[u8]) -> Option<PublicKey> {
    PublicKey::from_bytes(VerifyingKey::from_public_key_der(presented).ok()?.as_bytes()).ok()
}

/// Makes the peer prove the key that it presents, which must be `pin` if there is one.
#[derive(Debug)]
struct Verifier {
    provider: Arc<CryptoProvider>,
    pin: Option<PublicKey>,
}

type Verdict<T> = Result<T, rustls::Error>;

impl Verifier {
    fn key(&self, presented: &CertificateDer, chain: &[CertificateDer]) -> Verdict<()> {
        match parse(presented) {
            Some(key) if chain.is_empty() && self.pin.is_none_or(|pin| pin == key) => Ok(()),
            _ => Err(CertificateError::ApplicationVerificationFailure.into()),
        }
    }

    fn signature(
        &self,
        message: &[u8],
        key: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Verdict<HandshakeSignatureValid> {
        let algorithms = &self.provider.signature_verification_algorithms;
        verify_tls13_signature_with_raw_key(message, &key.as_ref().into(), signature, algorithms)
            .map_err(|_| CertificateError::ApplicationVerificationFailure.into())
    }
}

/// The methods that rustls's two verifier traits have in common.
macro_rules! raw_ed25519_only {
    () => {
        fn verify_tls12_signature(
            &self,
            _: &[u8],
            _: &CertificateDer,
            _: &DigitallySignedStruct,
        ) -> Verdict<HandshakeSignatureValid> {
            Err(PeerIncompatible::Tls13RequiredForQuic.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            key: &CertificateDer,
            signature: &DigitallySignedStruct,
        ) -> Verdict<HandshakeSignatureValid> {
            self.signature(message, key, signature)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for Verifier {
    raw_ed25519_only!();

    fn verify_server_cert(
        &self,
        key: &CertificateDer,
        chain: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Verdict<ServerCertVerified> {
        self.key(key, chain).map(|()| ServerCertVerified::assertion())
    }
}

impl ClientCertVerifier for Verifier {
    raw_ed25519_only!();

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        key: &CertificateDer,
        chain: &[CertificateDer],
        _: UnixTime,
    ) -> Verdict<ClientCertVerified> {
        self.key(key, chain).map(|()| ClientCertVerified::assertion())
    }
}
