//! Signs outbound HTTP calls in the Standard Webhooks form.

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use sha2::Sha256;

use crate::secret::{SHORTEST_SECRET, Secret};

pub struct SigningKey(Hmac<Sha256>);

impl SigningKey {
    /// Reads a secret as the standard's libraries do: base64, after an optional `whsec_`.
    pub fn new(secret: &Secret) -> Result<Self, &'static str> {
        let key = BASE64_STANDARD.decode(secret.expose().trim_start_matches("whsec_")).ok();
        key.filter(|key| key.len() >= SHORTEST_SECRET)
            .and_then(|key| Hmac::new_from_slice(&key).ok())
            .map(Self)
            .ok_or("a signing secret is 16 bytes or more in base64; `openssl rand -base64 32` makes one")
    }

    pub fn headers(&self, id: &str, at: Timestamp, body: &[u8]) -> [(&'static str, String); 3] {
        let seconds = at.as_second();
        let signature = self.0.clone().chain_update(format!("{id}.{seconds}.")).chain_update(body).finalize();
        [
            ("webhook-id", id.into()),
            ("webhook-timestamp", seconds.to_string()),
            ("webhook-signature", format!("v1,{}", BASE64_STANDARD.encode(signature.into_bytes()))),
        ]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_standards_own_example_is_signed_alike() {
        let key = SigningKey::new(&Secret::new("whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw")).unwrap();
        let at = Timestamp::from_second(1_614_265_330).unwrap();
        let [.., (_, signature)] = key.headers("msg_p5jXN8AQM9LWM0D4loKWxJek", at, br#"{"test": 2432232314}"#);
        assert_eq!(signature, "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=");
    }
}
