//! TLS 1.3 between processes that share a key, with no certificates to manage.
//!
//! Every process derives the same Ed25519 key pair. Both ends of a connection present it as a raw
//! public key (RFC 7250), and accept no other. It only signs: each connection's traffic keys come
//! from a fresh key exchange, so a secret that leaks later opens no recording.

use std::net::Ipv4Addr;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{AlwaysResolvesClientRawPublicKeys, Resumption};
use rustls::crypto::{WebPkiSupportedAlgorithms, ring, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, SubjectPublicKeyInfoDer, UnixTime};
use rustls::server::AlwaysResolvesServerRawPublicKeys;
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::sign::CertifiedKey;
use rustls::version::TLS13;
use rustls::{
    CertificateError, ClientConfig, ClientConnection, DigitallySignedStruct, DistinguishedName,
    Error, PeerIncompatible, ServerConfig, ServerConnection, SignatureScheme,
};

/// What precedes the 32 bytes of an Ed25519 private key in PKCS #8 (RFC 8410).
const PKCS8_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

/// The settings of both ends of a connection.
#[derive(Clone, Debug)]
pub(crate) struct Tls {
    client: Arc<ClientConfig>,
    pub server: Arc<ServerConfig>,
}

impl Tls {
    pub fn new(shared_key: &[u8; 32]) -> Self {
        let key = key_pair(shared_key);
        Self::build(key.cert[0].clone(), key).expect("ring has TLS 1.3")
    }

    fn build(trusted: CertificateDer<'static>, own: CertifiedKey) -> Result<Self, Error> {
        #[expect(deprecated, reason = "the other provider needs more than a C compiler to build")]
        let (provider, own) = (Arc::new(ring::default_provider()), Arc::new(own));
        let algorithms = provider.signature_verification_algorithms;
        let verifier = Arc::new(PinnedKey { trusted, algorithms });
        let mut client = ClientConfig::builder_with_provider(Arc::clone(&provider))
            .with_protocol_versions(&[&TLS13])?
            .dangerous()
            .with_custom_certificate_verifier(verifier.clone())
            .with_client_cert_resolver(Arc::new(AlwaysResolvesClientRawPublicKeys::new(
                own.clone(),
            )));
        let mut server = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&TLS13])?
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(Arc::new(AlwaysResolvesServerRawPublicKeys::new(own)));
        (client.resumption, server.send_tls13_tickets) = (Resumption::disabled(), 0);
        Ok(Self { client: Arc::new(client), server: Arc::new(server) })
    }

    pub(super) fn dialler(&self) -> Result<rustls::Connection, Error> {
        // The key identifies the peer, so no name is sent or checked.
        let unnamed = ServerName::from(Ipv4Addr::UNSPECIFIED);
        ClientConnection::new(Arc::clone(&self.client), unnamed).map(Into::into)
    }

    pub(super) fn listener(&self) -> Result<rustls::Connection, Error> {
        ServerConnection::new(Arc::clone(&self.server)).map(Into::into)
    }
}

fn key_pair(shared_key: &[u8; 32]) -> CertifiedKey {
    let seed = blake3::derive_key("gemsbok cluster tls key", shared_key);
    let private = ring::sign::any_eddsa_type(&[PKCS8_PREFIX, &seed].concat().into());
    let private = private.expect("any 32 bytes are an Ed25519 key");
    let public = private.public_key().expect("an Ed25519 key has a public half").to_vec();
    CertifiedKey::new(vec![public.into()], private)
}

/// Accepts a peer that signs the handshake with the one trusted key.
#[derive(Debug)]
struct PinnedKey {
    trusted: CertificateDer<'static>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl PinnedKey {
    fn check_key(&self, presented: &CertificateDer<'_>) -> Result<(), Error> {
        let unknown = CertificateError::UnknownIssuer.into();
        (*presented == self.trusted).then_some(()).ok_or(unknown)
    }

    fn check_signature(&self, message: &[u8], signature: &DigitallySignedStruct) -> Signed {
        let key = SubjectPublicKeyInfoDer::from(&self.trusted[..]);
        verify_tls13_signature_with_raw_key(message, &key, signature, &self.algorithms)
    }
}

type Signed = Result<HandshakeSignatureValid, Error>;

/// The methods that the verifiers of servers and of clients have in common.
macro_rules! signature_checks {
    () => {
        fn verify_tls12_signature(
            &self,
            _message: &[u8],
            _key: &CertificateDer<'_>,
            _signature: &DigitallySignedStruct,
        ) -> Signed {
            Err(PeerIncompatible::Tls12NotOffered.into())
        }

        fn verify_tls13_signature(
            &self,
            message: &[u8],
            _key: &CertificateDer<'_>,
            signature: &DigitallySignedStruct,
        ) -> Signed {
            self.check_signature(message, signature)
        }

        fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
            vec![SignatureScheme::ED25519]
        }

        fn requires_raw_public_keys(&self) -> bool {
            true
        }
    };
}

impl ServerCertVerifier for PinnedKey {
    fn verify_server_cert(
        &self,
        key: &CertificateDer<'_>,
        _chain: &[CertificateDer<'_>],
        _name: &ServerName<'_>,
        _ocsp: &[u8],
        _now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        self.check_key(key).map(|()| ServerCertVerified::assertion())
    }

    signature_checks!();
}

impl ClientCertVerifier for PinnedKey {
    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        key: &CertificateDer<'_>,
        _chain: &[CertificateDer<'_>],
        _now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.check_key(key).map(|()| ClientCertVerified::assertion())
    }

    signature_checks!();
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs a handshake in memory, and returns the first error of either end.
    fn shake(dialler: &Tls, listener: &Tls) -> Result<(), Error> {
        let (mut from, mut to) = (dialler.dialler()?, listener.listener()?);
        while from.is_handshaking() || to.is_handshaking() {
            let mut flight = Vec::new();
            from.write_tls(&mut flight).unwrap();
            to.read_tls(&mut &flight[..]).unwrap();
            to.process_new_packets()?;
            (from, to) = (to, from);
        }
        Ok(())
    }

    #[test]
    fn each_end_refuses_a_peer_without_the_private_key() {
        let (member, public) = (Tls::new(&[1; 32]), key_pair(&[1; 32]).cert);
        assert_eq!(shake(&member, &Tls::new(&[1; 32])), Ok(()));
        // These trust the member, so only the member can be the one that refuses.
        let other_key = key_pair(&[2; 32]);
        let copied_public_key = CertifiedKey::new(public.clone(), Arc::clone(&other_key.key));
        for (key, cause) in [
            (other_key, CertificateError::UnknownIssuer),
            (copied_public_key, CertificateError::BadSignature),
        ] {
            let outsider = Tls::build(public[0].clone(), key).unwrap();
            assert_eq!(shake(&outsider, &member), Err(cause.clone().into()));
            assert_eq!(shake(&member, &outsider), Err(cause.into()));
        }
    }
}
