//! Who may ask: Digest authentication (RFC 7616, SHA-256 or MD5) and bearer tokens.

use std::collections::{BTreeMap, HashSet};

use md5::{Digest, Md5};
use parking_lot::Mutex;

use super::Settings;
use crate::clock::now_ms;

const REALM: &str = "Oryx";
const NONCE_LIFETIME_S: i64 = 60;

pub(super) struct Guard {
    user: Option<(String, String)>,
    token: Option<String>,
    algorithms: Vec<String>,
    /// Signs nonces, so that any replica knows one, and none is remembered until it is used.
    key: [u8; 32],
    /// By the second of their nonce, the responses that were accepted. None is accepted twice.
    used: Mutex<BTreeMap<i64, HashSet<String>>>,
}

impl Guard {
    pub fn new(settings: &Settings) -> Self {
        Self {
            user: settings.user.clone(),
            token: settings.token.clone(),
            algorithms: settings.digest_algorithms.clone(),
            key: settings.nonce_key,
            used: Mutex::default(),
        }
    }

    pub fn is_open(&self) -> bool {
        self.user.is_none() && self.token.is_none()
    }

    /// A refusal holds the challenges to send. `target` is the request's path and query.
    pub fn check(
        &self,
        method: &str,
        target: &str,
        authorization: &str,
    ) -> Result<(), Vec<String>> {
        let (scheme, credentials) = authorization.split_once(' ').unwrap_or_default();
        let issued = match scheme.to_ascii_lowercase().as_str() {
            _ if self.is_open() => return Ok(()),
            "bearer"
                if self.token.as_ref().is_some_and(|token| same(token, credentials.trim())) =>
            {
                return Ok(());
            }
            "digest" => self.verify(method, target, &parameters(credentials)),
            _ => None,
        };
        let oldest = now_ms() / 1000 - NONCE_LIFETIME_S;
        if let Some((second, response)) = issued.clone().filter(|(second, _)| *second >= oldest) {
            let mut used = self.used.lock();
            *used = used.split_off(&oldest);
            if used.entry(second).or_default().insert(response) {
                return Ok(());
            }
        }
        let nonce = self.nonce(now_ms() / 1000, getrandom::u64().unwrap_or_default());
        let stale = if issued.is_some() { ", stale=true" } else { "" };
        let digests = self.algorithms.iter().map(|algorithm| {
            format!(r#"Digest realm="{REALM}", qop="auth", algorithm={algorithm}, nonce="{nonce}"{stale}"#)
        });
        let bearer = self.token.iter().map(|_| format!(r#"Bearer realm="{REALM}""#));
        // Python's `requests` reads all challenges as one, so Digest stands alone where it is set.
        Err(if self.user.is_some() { digests.collect() } else { bearer.collect() })
    }

    fn nonce(&self, second: i64, salt: u64) -> String {
        let signed = format!("{second}.{salt}");
        format!("{signed}.{}", blake3::keyed_hash(&self.key, signed.as_bytes()))
    }

    /// If the password is right: the second of the nonce, which is 0 for a foreign one, and the response.
    fn verify(
        &self,
        method: &str,
        target: &str,
        given: &BTreeMap<String, String>,
    ) -> Option<(i64, String)> {
        let (name, password) = self.user.as_ref()?;
        let [user, nonce, uri, count, client_nonce, response] =
            ["username", "nonce", "uri", "nc", "cnonce", "response"].map(|key| given.get(key));
        let chosen = given.get("algorithm").map_or("MD5", String::as_str);
        let chosen = self.algorithms.iter().find(|it| it.eq_ignore_ascii_case(chosen))?;
        let hash = if chosen == "MD5" { md5 } else { sha256 };
        let (nonce, secret) = (nonce?, hash(&[name, REALM, password]));
        let due = hash(&[&secret, nonce, count?, client_nonce?, "auth", &hash(&[method, target])]);
        if !(same(&due, response?) && user? == name && uri? == target) {
            return None;
        }
        let mut parts = nonce.split('.');
        let parts = parts.next()?.parse().ok().zip(parts.next().and_then(|salt| salt.parse().ok()));
        let own = parts.filter(|&(second, salt)| same(&self.nonce(second, salt), nonce));
        Some((own.map_or(0, |(second, _)| second), due))
    }
}

/// Compares in constant time.
fn same(a: &str, b: &str) -> bool {
    blake3::hash(a.as_bytes()) == blake3::hash(b.as_bytes())
}

fn md5(parts: &[&str]) -> String {
    hex(&Md5::digest(parts.join(":")))
}

fn sha256(parts: &[&str]) -> String {
    hex(ring::digest::digest(&ring::digest::SHA256, parts.join(":").as_bytes()).as_ref())
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Reads `name=value, name="quoted \" value"`.
fn parameters(text: &str) -> BTreeMap<String, String> {
    let (mut found, mut rest) = (BTreeMap::new(), text.chars().peekable());
    while rest.peek().is_some() {
        let name: String = rest.by_ref().take_while(|&c| c != '=').collect();
        let end = if rest.next_if_eq(&'"').is_some() { '"' } else { ',' };
        let mut value = String::new();
        while let Some(c) = rest.next().filter(|&c| c != end) {
            value.extend(if c == '\\' { rest.next() } else { Some(c) });
        }
        found.insert(name.trim_matches([' ', ',', '\t']).to_ascii_lowercase(), value);
    }
    found
}

#[cfg(test)]
mod tests {
    use operators::random::Random;

    use super::*;

    fn guard() -> Guard {
        Guard {
            user: Some(("ana".into(), "pw".into())),
            token: Some("t".into()),
            algorithms: vec!["MD5".into()],
            key: [1; 32],
            used: Mutex::default(),
        }
    }

    fn header(nonce: &str, password: &str, count: &str) -> String {
        let response = md5(&[
            &md5(&["ana", REALM, password]),
            nonce,
            count,
            "c",
            "auth",
            &md5(&["GET", "/a,b"]),
        ]);
        format!(
            r#"Digest username="ana", uri="/a,b", nonce="{nonce}", nc={count}, cnonce="c", response="{response}""#
        )
    }

    #[test]
    fn a_response_is_good_once_for_its_own_request_while_the_nonce_lasts() {
        let guard = guard();
        let check = |target, header: String| {
            guard.check("GET", target, &header).map_err(|it| it[0].contains("stale"))
        };
        let (fresh, old) = (guard.nonce(now_ms() / 1000, 1), guard.nonce(1, 1));
        assert_eq!(check("/a,b", header(&fresh, "pw", "01")), Ok(()));
        assert_eq!(check("/a,b", header(&fresh, "pw", "01")), Err(true));
        assert_eq!(check("/other", header(&fresh, "pw", "02")), Err(false));
        assert_eq!(check("/a,b", header(&fresh, "guess", "02")), Err(false));
        assert_eq!(check("/a,b", header(&old, "pw", "02")), Err(true));
        assert_eq!(
            [check("/", "Bearer t".into()), check("/", "Bearer u".into())],
            [Ok(()), Err(false)]
        );
    }

    #[test]
    fn no_mutation_of_a_wrong_header_passes_or_panics() {
        let (guard, mut random) = (guard(), Random::new(1));
        let wrong: Vec<char> =
            header(&guard.nonce(now_ms() / 1000, 1), "guess", "01").chars().collect();
        for _ in 0..2_000 {
            let mut mutant = wrong.clone();
            (0..4).for_each(|_| {
                mutant[random.below(wrong.len())] = ['"', '\\', ',', '=', ' ', 'é'][random.below(6)]
            });
            assert!(guard.check("GET", "/a,b", &String::from_iter(mutant)).is_err());
        }
    }
}
