//! What all TLS clients and servers of a process share.

/// Chooses the cryptography that every TLS client and server of this process uses.
#[expect(deprecated, reason = "the other provider needs more than a C compiler to build")]
pub(crate) fn install_cryptography() {
    _ = rustls::crypto::ring::default_provider().install_default();
}
