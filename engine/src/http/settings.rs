//! The settings under `oryx.serving.api`, TLS among them.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use p12_keystore::{KeyStore, KeyStoreEntry, Pkcs12ImportPolicy};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::formats::Unpacker;
use crate::storage::{Register, StorageError, Store};
use crate::{Config, ConfigError};

const JKS_MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];

pub(crate) const OPEN_SERVER: &str = "keys count only on a server with credentials, and this one \
    answers anybody; set oryx.serving.api.bearer-token";

type Identity = (Vec<CertificateDer<'static>>, PrivateKeyDer<'static>);

#[derive(Clone)]
pub(crate) struct Settings {
    pub read_only: bool,
    pub(super) host: String,
    pub(super) port: u16,
    pub(super) tls: Option<Arc<ServerConfig>>,
    /// The user's name and password.
    pub(super) user: Option<(String, String)>,
    pub(super) token: Option<String>,
    /// In the order in which they are offered.
    pub(super) digest_algorithms: Vec<String>,
    pub(super) nonce_key: [u8; 32],
    /// Whether `/health` and `/ready` need no credentials.
    pub(super) has_open_probes: bool,
    /// Empty, or with a slash only in front.
    pub(super) context_path: String,
    pub(super) allowed_hosts: Vec<String>,
    /// As browsers write them.
    pub(super) allowed_origins: Vec<String>,
    pub(super) max_body_bytes: u64,
    pub(super) max_unpacked_bytes: u64,
    pub(super) unpacker: Unpacker,
    pub(super) max_connections: usize,
    pub(super) idle_timeout: Duration,
}

fn key(name: &str) -> String {
    format!("serving.api.{name}")
}

/// Two settings of which one alone would leave the server open, or lock everyone out.
fn pair(
    config: &Config,
    first: &str,
    second: &str,
) -> Result<Option<(String, String)>, ConfigError> {
    let given =
        |name| config.optional::<String>(&key(name)).map(|it| it.filter(|text| !text.is_empty()));
    match (given(first)?, given(second)?) {
        (Some(_), None) => {
            Err(config.invalid(&key(first), format_args!("needs oryx.{} too", key(second))))
        }
        (None, Some(_)) => {
            Err(config.invalid(&key(second), format_args!("needs oryx.{} too", key(first))))
        }
        (first, second) => Ok(first.zip(second)),
    }
}

impl Settings {
    pub fn read(config: &Config) -> Result<Self, ConfigError> {
        let positive = |name| config.checked::<u64>(&key(name), "must be above 0", |it| *it > 0);
        let tls = tls(config)?;
        let context_path = config.optional::<String>(&key("context-path"))?.unwrap_or_default();
        let segments = context_path.split('/').filter(|segment| !segment.is_empty());
        let token = config.optional::<String>(&key("bearer-token"))?;
        if token.as_deref() == Some("") {
            return Err(config.invalid(&key("bearer-token"), "must not be empty"));
        }
        let digest_algorithms = config.list(&key("digest-algorithms")).unwrap_or_default();
        let is_known = |name: &String| name == "MD5" || name == "SHA-256";
        if digest_algorithms.is_empty() || !digest_algorithms.iter().all(is_known) {
            return Err(config.invalid(&key("digest-algorithms"), "must list MD5, SHA-256 or both"));
        }
        let mut nonce_key = [0; 32];
        getrandom::fill(&mut nonce_key).expect("the system has a source of randomness");
        Ok(Self {
            digest_algorithms,
            nonce_key,
            has_open_probes: config.flag(&key("open-probes"))?,
            read_only: config.flag(&key("read-only"))?,
            host: config.get(&key("host"))?,
            port: config.get(&key(if tls.is_some() { "secure-port" } else { "port" }))?,
            user: pair(config, "user-name", "password")?,
            context_path: segments
                .map(|segment| format!("/{}", crate::path_segment(segment)))
                .collect(),
            allowed_hosts: config.list(&key("allowed-hosts")).unwrap_or_default(),
            allowed_origins: allowed_origins(config)?,
            max_body_bytes: positive("max-body-bytes")?,
            unpacker: Unpacker::new(config, Default::default())?,
            max_unpacked_bytes: positive("max-unpacked-bytes")?,
            max_connections: positive("max-connections")?.min(1 << 20) as usize,
            idle_timeout: Duration::from_secs(positive("idle-timeout-sec")?.min(1 << 24)),
            tls,
            token,
        })
    }

    /// Whether it asks for no credentials.
    pub fn is_open(&self) -> bool {
        self.user.is_none() && self.token.is_none()
    }

    /// Takes the key that the first replica left in `store`. One made from the password would let
    /// anybody guess that offline, from a nonce.
    pub fn share_nonces(&mut self, store: &Store) {
        #[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
        struct Shared {
            key: Option<[u8; 32]>,
        }
        if self.user.is_none() {
            return;
        }
        let register = Register::<Shared>::new(store.folder("nonces"));
        let offer = |shared: &mut Shared| {
            shared.key.get_or_insert(self.nonce_key);
            Ok::<_, StorageError>(())
        };
        match register
            .read()
            .and_then(|it| if it.key.is_some() { Ok(it) } else { register.update(offer) })
        {
            Ok(shared) => self.nonce_key = shared.key.unwrap_or(self.nonce_key),
            Err(error) => tracing::warn!("Digest nonces are valid on this replica only: {error}"),
        }
    }
}

fn allowed_origins(config: &Config) -> Result<Vec<String>, ConfigError> {
    let origin = |given: String| {
        let is_origin = |url: &url::Url| {
            matches!(url.scheme(), "http" | "https")
                && url.path() == "/"
                && !given.contains(['*', '?', '#', '@'])
        };
        let url = given.parse().ok().filter(is_origin).ok_or_else(|| {
            let rule = format_args!(
                "must name each origin, as in \"https://shop.example\", not {given:?}"
            );
            config.invalid(&key("allowed-origins"), rule)
        })?;
        Ok(url.origin().ascii_serialization())
    };
    config.list(&key("allowed-origins")).into_iter().flatten().map(origin).collect()
}

fn tls(config: &Config) -> Result<Option<Arc<ServerConfig>>, ConfigError> {
    let (name, (chain, private_key)) = match (
        pair(config, "certificate-file", "key-file")?,
        config.optional(&key("keystore-file"))?,
    ) {
        (None, None)
            if config.is_given(&key("keystore-password"))
                && config.optional::<String>(&key("keystore-password"))?.is_some() =>
        {
            return Err(config
                .invalid(&key("keystore-password"), "needs oryx.serving.api.keystore-file too"));
        }
        (None, None) => return Ok(None),
        (Some(_), Some(_)) => {
            return Err(
                config.invalid(&key("keystore-file"), "cannot be set with a PEM certificate")
            );
        }
        (Some((certificate, private_key)), None) => {
            ("key-file", from_pem(config, &certificate, &private_key)?)
        }
        (None, Some(keystore)) => ("keystore-file", from_keystore(config, keystore)?),
    };
    crate::tls::install_cryptography();
    #[expect(deprecated, reason = "it takes the provider that was just installed")]
    let server = ServerConfig::builder().with_no_client_auth().with_single_cert(chain, private_key);
    let mut server = server
        .map_err(|error| config.invalid(&key(name), format_args!("cannot be used: {error}")))?;
    server.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Some(Arc::new(server)))
}

fn from_pem(
    config: &Config,
    certificate: &str,
    private_key: &str,
) -> Result<Identity, ConfigError> {
    let unreadable = |name, error| {
        config.invalid(&key(name), format_args!("is not a PEM file that can be read: {error}"))
    };
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
    Ok((
        chain.map_err(|error| unreadable("certificate-file", error))?,
        PrivateKeyDer::from_pem_file(private_key).map_err(|error| unreadable("key-file", error))?,
    ))
}

fn from_keystore(config: &Config, path: PathBuf) -> Result<Identity, ConfigError> {
    let refuse = |rule: &dyn std::fmt::Display| config.invalid(&key("keystore-file"), rule);
    let bytes =
        std::fs::read(&path).map_err(|error| refuse(&format_args!("cannot be read: {error}")))?;
    if bytes.starts_with(&JKS_MAGIC) {
        let quoted = path.to_string_lossy().replace('\'', r"'\''");
        return Err(refuse(&format_args!(
            "is a JKS file; convert it with: keytool -importkeystore -srckeystore '{quoted}' \
             -destkeystore keystore.p12 -deststoretype PKCS12"
        )));
    }
    let password = config.optional::<String>(&key("keystore-password"))?.unwrap_or_default();
    let store =
        KeyStore::from_pkcs12(&bytes, &password, Pkcs12ImportPolicy::Strict).map_err(|error| {
            refuse(&format_args!("cannot be opened as PKCS#12 with keystore-password: {error}"))
        })?;
    let entry = match config.optional::<String>(&key("key-alias"))?.map(|alias| store.entry(&alias))
    {
        None => store.private_key_chain().map(|(_, entry)| entry),
        Some(Some(KeyStoreEntry::PrivateKeyChain(entry))) => Some(entry),
        Some(_) => {
            return Err(config.invalid(&key("key-alias"), "names no private key in the keystore"));
        }
    };
    let entry = entry.ok_or_else(|| refuse(&"holds no private key with a certificate"))?;
    let chain = entry.certs().iter().map(|certificate| certificate.as_der().to_vec().into());
    Ok((chain.collect(), PrivateKeyDer::Pkcs8(entry.key().as_der().to_vec().into())))
}
