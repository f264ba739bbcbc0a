//! Keys with scopes, and the tokens that they sign for one user's pages.
//!
//! A key is the seed of an Ed25519 pair. Only its hash and the public half are stored, so whoever
//! reads the topic or a backup can neither use it nor sign with it.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use ring::digest::{SHA256, digest};
use ring::signature::{ED25519, Ed25519KeyPair, KeyPair, UnparsedPublicKey};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::name::check_name;
use crate::ApiError;
use crate::api::{Caller, Scope};
use crate::clock::{now_ms, shown};

const KEY_PREFIX: &str = "gk_";
const TOKEN_PREFIX: &str = "gt.";
const MAX_TOKEN_SECONDS: i64 = 30 * 86_400;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Key {
    hash: String,
    public_key: String,
    scopes: Vec<Scope>,
    created_ms: i64,
}

impl Key {
    pub fn describe(&self, name: &str) -> Value {
        json!({ "name": name, "scopes": self.scopes, "created": shown(self.created_ms) })
    }
}

#[derive(Default)]
pub(crate) struct Keys(pub BTreeMap<String, Key>);

impl Keys {
    /// What to store of a new key, and its secret.
    pub fn create(&self, name: &str, mut scopes: Vec<Scope>) -> Result<(Key, String), ApiError> {
        check_name("a key", name)?;
        if self.0.contains_key(name) {
            let cause =
                format_args!("there is a key called {name}; revoke it, or take another name");
            return Err(ApiError::new(409, cause));
        }
        scopes.sort_unstable();
        scopes.dedup();
        let mut seed = [0; 32];
        getrandom::fill(&mut seed).map_err(ApiError::unavailable)?;
        let secret = KEY_PREFIX.to_owned() + &BASE64.encode(seed);
        let public_key = BASE64.encode(pair_of(&secret).expect("it is a seed").public_key());
        Ok((Key { hash: hash(&secret), public_key, scopes, created_ms: now_ms() }, secret))
    }

    pub fn check_known(&self, name: &str) -> Result<(), ApiError> {
        let unknown = || ApiError::not_found(format_args!("there is no key called {name:?}"));
        self.0.get(name).map(drop).ok_or_else(unknown)
    }

    pub fn describe(&self) -> Vec<Value> {
        self.0.iter().map(|(name, key)| key.describe(name)).collect()
    }

    /// Each key's name, scopes and time.
    pub fn rows(&self) -> impl Iterator<Item = Vec<String>> {
        self.0.iter().map(|(name, key)| {
            let scopes = Vec::from_iter(key.scopes.iter().map(|scope| scope.name()));
            vec![name.clone(), scopes.join(","), shown(key.created_ms)]
        })
    }

    /// Whether `bearer` starts like a key or a page's token. It may still be invalid.
    pub fn has_known_prefix(bearer: &str) -> bool {
        [KEY_PREFIX, TOKEN_PREFIX].iter().any(|prefix| bearer.starts_with(prefix))
    }

    /// Whoever has this key or token, if it is valid.
    pub fn caller(&self, bearer: &str) -> Option<Caller> {
        let Some(token) = bearer.strip_prefix(TOKEN_PREFIX) else {
            let hash = hash(bearer);
            let (name, Key { scopes, .. }) = self.0.iter().find(|(_, key)| key.hash == hash)?;
            let (name, secret, scopes) = (name.clone(), bearer.to_owned(), scopes.clone());
            return Some(Caller::Key { name, secret, scopes });
        };
        let (signed, signature) = token.rsplit_once('.')?;
        let [name, expires, user] =
            <[&str; 3]>::try_from(Vec::from_iter(signed.split('.'))).ok()?;
        let is_valid = expires.parse::<i64>().ok()? > now_ms() / 1000;
        let key = self.0.get(name).filter(|_| is_valid)?;
        let public_key = UnparsedPublicKey::new(&ED25519, BASE64.decode(&key.public_key).ok()?);
        public_key.verify(signed.as_bytes(), &BASE64.decode(signature).ok()?).ok()?;
        let user = String::from_utf8(BASE64.decode(user).ok()?).ok()?;
        Some(Caller::Page { user, scopes: key.scopes.clone() })
    }
}

/// A token of the key with this name and secret, which is good for one user for so many seconds.
pub(crate) fn sign(name: &str, secret: &str, user: &str, seconds: i64) -> Result<String, ApiError> {
    if !(1..=MAX_TOKEN_SECONDS).contains(&seconds) {
        return Err(ApiError::bad_request(format_args!(
            "seconds must be from 1 to {MAX_TOKEN_SECONDS}"
        )));
    }
    let pair = pair_of(secret).ok_or_else(|| ApiError::bad_request("that is no key"))?;
    let signed = format!("{name}.{}.{}", now_ms() / 1000 + seconds, BASE64.encode(user));
    Ok(format!("{TOKEN_PREFIX}{signed}.{}", BASE64.encode(pair.sign(signed.as_bytes()))))
}

fn pair_of(secret: &str) -> Option<Ed25519KeyPair> {
    Ed25519KeyPair::from_seed_unchecked(&BASE64.decode(secret.strip_prefix(KEY_PREFIX)?).ok()?).ok()
}

/// A key is 256 random bits, so it needs no salt and no slow hash.
fn hash(secret: &str) -> String {
    BASE64.encode(digest(&SHA256, secret.as_bytes()))
}
