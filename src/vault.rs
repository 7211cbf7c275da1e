//! Encrypts the secrets that Hangar stores, so that its database holds none in the clear.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};
use hmac::{Hmac, Mac};
use serde::{Deserialize, Serialize};
use sha2::Sha256;

use crate::error::{Code, OrProblem, Result};
use crate::files;
use crate::secret::{Secret, Secrets};

const KEY_VARIABLE: &str = "HANGAR_SECRET_KEY";
const SHORTEST_KEY: usize = 32;
const NONCE_BYTES: usize = 24;

/// A secret as it may be stored: its nonce and ciphertext, in base64.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Sealed(String);

/// Its key, and whatever it seals or opens, is masked from then on.
#[derive(Clone)]
pub struct Vault {
    key: Secret,
    secrets: Secrets,
}

impl Vault {
    /// Takes the key from the environment, or else from the file, which it makes if need be.
    pub fn load(key_file: &Path, secrets: Secrets) -> Result<Self> {
        if Secret::from_env(KEY_VARIABLE).is_none() && !key_file.exists() {
            files::replace_private_file(key_file, Secret::generate("").expose().as_bytes())?;
        }
        Self::read(key_file, secrets)
    }

    /// Makes no file. Where there is no key, the vault opens nothing.
    pub fn peek(key_file: &Path) -> Result<Self> {
        match Secret::from_env(KEY_VARIABLE).is_some() || key_file.exists() {
            true => Self::read(key_file, Secrets::default()),
            false => Ok(Self { key: Secret::generate(""), secrets: Secrets::default() }),
        }
    }

    fn read(key_file: &Path, secrets: Secrets) -> Result<Self> {
        if let Some(key) = Secret::from_env(KEY_VARIABLE) {
            return Self::with_key(key, KEY_VARIABLE, secrets);
        }
        let source = key_file.display().to_string();
        let text = files::read_text(key_file).or_problem(Code::StorageFailed, format_args!("cannot read {source}"))?;
        Self::with_key(Secret::new(text.trim()), &source, secrets)
    }

    fn with_key(key: Secret, source: &str, secrets: Secrets) -> Result<Self> {
        if key.expose().len() < SHORTEST_KEY {
            let problem =
                Code::ConfigInvalid.because(format!("the key in {source} is under {SHORTEST_KEY} characters"));
            return Err(problem.hint("Make one with `openssl rand -hex 32`."));
        }
        secrets.add(&key);
        Ok(Self { key, secrets })
    }

    /// `purpose` names the secret, as in "the auth profile work". It opens for that purpose only, so a value that is
    /// copied to another row is useless.
    ///
    /// The nonce is a keyed hash of both. Equal secrets therefore seal alike, and can be compared where they are stored.
    pub fn seal(&self, purpose: &str, secret: &Secret) -> Sealed {
        self.secrets.add(secret);
        let hash = self.derive(&["nonce", purpose, secret.expose()]);
        let nonce: &[u8; NONCE_BYTES] = hash.first_chunk().expect("a hash is longer than a nonce");
        let payload = Payload { msg: secret.expose().as_bytes(), aad: purpose.as_bytes() };
        let ciphertext = self.cipher().encrypt(nonce.into(), payload).expect("a secret is under 256 GiB");
        Sealed(BASE64_STANDARD.encode([nonce, &ciphertext[..]].concat()))
    }

    pub fn open(&self, purpose: &str, sealed: &Sealed) -> Result<Secret> {
        let decrypt = || {
            let bytes = BASE64_STANDARD.decode(&sealed.0).ok()?;
            let (nonce, msg) = bytes.split_first_chunk::<NONCE_BYTES>()?;
            String::from_utf8(self.cipher().decrypt(nonce.into(), Payload { msg, aad: purpose.as_bytes() }).ok()?).ok()
        };
        let wrong = || Code::SecretKeyWrong.because(format!("{purpose} was encrypted with another key, or is damaged"));
        decrypt().map(Secret::new).inspect(|secret| self.secrets.add(secret)).ok_or_else(wrong)
    }

    fn cipher(&self) -> XChaCha20Poly1305 {
        XChaCha20Poly1305::new(&self.derive(&["cipher"]).into())
    }

    fn derive(&self, parts: &[&str]) -> [u8; 32] {
        let mut mac = Hmac::<Sha256>::new_from_slice(self.key.expose().as_bytes()).expect("HMAC takes any key");
        for part in parts {
            mac.update(&(part.len() as u64).to_be_bytes());
            mac.update(part.as_bytes());
        }
        mac.finalize().into_bytes().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn vault(letter: &str) -> Vault {
        Vault::with_key(Secret::new(letter.repeat(SHORTEST_KEY)), "a test", Secrets::default()).unwrap()
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_secret_opens_only_whole_with_its_key_and_purpose(text in ".{0,40}", cut in 0..50_usize) {
            let sealed = vault("a").seal("one", &Secret::new(&text));
            assert_eq!(vault("a").open("one", &sealed).unwrap().expose(), text);
            let damaged = Sealed(sealed.0[..cut].into());
            for (key, purpose, sealed) in [("b", "one", &sealed), ("a", "two", &sealed), ("a", "one", &damaged)] {
                assert_eq!(vault(key).open(purpose, sealed).unwrap_err().code, Code::SecretKeyWrong);
            }
        }
    }

    #[test]
    fn different_secrets_and_purposes_never_share_a_nonce() {
        let nonce = |purpose, text| vault("a").seal(purpose, &Secret::new(text)).0[..32].to_owned();
        assert_ne!(nonce("ab", "c"), nonce("a", "bc"));
        assert_ne!(nonce("a", "b"), nonce("a", "c"));
    }
}
