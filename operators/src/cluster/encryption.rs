//! Whether the processes of a team encrypt their traffic.

use std::net::ToSocketAddrs;

use super::{ClusterError, TeamConfig};

/// Whether all connections between processes use TLS 1.3, with both ends authenticated by
/// [`TeamConfig::secret`]. Processes that differ in this refuse each other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Encryption {
    /// On, unless all hosts are loopback addresses.
    #[default]
    Auto,
    /// On, also on loopback.
    On,
    /// Off, as on a network that encrypts by itself. Peers still prove that they know the secret.
    Off,
}

impl Encryption {
    /// Decides for a team of several processes, and checks that it has the secret that it needs.
    pub(super) fn is_on(self, config: &TeamConfig) -> Result<bool, ClusterError> {
        let remote = config.hosts.iter().find(|host| !is_loopback(host));
        match (&config.secret, remote, self) {
            (None, Some(host), _) => Err(ClusterError::NeedsSecret { host: host.clone() }),
            (None, None, Self::On) => Err(ClusterError::EncryptionNeedsSecret),
            (_, _, Self::Auto) => Ok(remote.is_some()),
            _ => Ok(self == Self::On),
        }
    }
}

fn is_loopback(host: &str) -> bool {
    host.to_socket_addrs().is_ok_and(|mut all| all.all(|address| address.ip().is_loopback()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn by_default_one_host_off_loopback_turns_it_on() {
        for (other, expected) in
            [("[::1]:2102", [false, true, false]), ("192.0.2.1:2101", [true, true, false])]
        {
            let hosts = vec!["127.0.0.1:2101".into(), other.into()];
            let config = TeamConfig { hosts, secret: Some("s".into()), ..TeamConfig::threads(1) };
            let choices = [Encryption::default(), Encryption::On, Encryption::Off];
            assert_eq!(choices.map(|it| it.is_on(&config).unwrap()), expected, "{other}");
        }
    }
}
