//! The client for each kind of store.

use std::error::Error;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use object_store::local::LocalFileSystem;
use object_store::{ClientConfigKey, ObjectStore, RetryConfig};
use tokio::runtime::{Builder, Runtime};
use url::Url;

/// How long a store may send nothing.
const SILENCE: &str = "30s";
/// The client cannot see an upload advance, so each part of one gets this long for its answer.
const UPLOAD_SILENCE: &str = "10m";
/// The client's limit on a whole request cannot be turned off through its options.
const NEVER: &str = "365d";

/// Drives the requests of all stores.
pub(super) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime =
        Builder::new_multi_thread().worker_threads(1).thread_name("storage").enable_all().build();
    runtime.expect("the system allows one more thread")
});

/// The clients of one store.
#[derive(Clone)]
pub(super) struct Clients {
    pub usual: Arc<dyn ObjectStore>,
    /// For requests with a large body.
    pub upload: Arc<dyn ObjectStore>,
}

impl Clients {
    pub fn new(url: &Url, options: &[(String, String)]) -> Result<Self, Box<dyn Error>> {
        let usual = client(url, options, SILENCE)?;
        let upload = match url.scheme() {
            "file" | "hdfs" => usual.clone(),
            _ => client(url, options, UPLOAD_SILENCE)?,
        };
        Ok(Self { usual, upload })
    }
}

fn client(
    url: &Url,
    options: &[(String, String)],
    silence: &str,
) -> Result<Arc<dyn ObjectStore>, Box<dyn Error>> {
    // The default goes on for three minutes, which would hide an outage from the status.
    let retry = RetryConfig { retry_timeout: Duration::from_secs(20), ..RetryConfig::default() };
    macro_rules! remote {
        ($builder:ty) => {{
            crate::tls::install_cryptography();
            let mut builder = <$builder>::from_env().with_url(url.as_str()).with_retry(retry);
            let limits =
                [(ClientConfigKey::Timeout, NEVER), (ClientConfigKey::ReadTimeout, silence)];
            for (key, value) in limits {
                builder = builder.with_config(key.as_ref().parse()?, value);
            }
            for (key, value) in options {
                builder = builder.with_config(key.parse()?, value);
            }
            Arc::new(builder.build()?)
        }};
    }
    Ok(match url.scheme() {
        "file" => Arc::new(LocalFileSystem::new().with_fsync(true)),
        "s3" | "s3a" => remote!(object_store::aws::AmazonS3Builder),
        "gs" => remote!(object_store::gcp::GoogleCloudStorageBuilder),
        #[cfg(feature = "hdfs")]
        "hdfs" => {
            let builder = hdfs_native_object_store::HdfsObjectStoreBuilder::new();
            let builder = builder.with_url(&url[..url::Position::BeforePath]);
            let builder = builder.with_config(options.iter().cloned());
            Arc::new(builder.with_io_runtime(RUNTIME.handle().clone()).build()?)
        }
        #[cfg(not(feature = "hdfs"))]
        "hdfs" => return Err("this build lacks HDFS; install with `--features hdfs`".into()),
        "az" | "abfs" | "abfss" => remote!(object_store::azure::MicrosoftAzureBuilder),
        other => {
            return Err(format!(
                "{other}: is not a known scheme; use a path, file:, s3:, gs:, az: or hdfs:"
            )
            .into());
        }
    })
}
