//! The server's side of SCRAM-SHA-256 (RFC 5802 and 7677), from a stored verifier.

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::{digest, hmac};
use sluicedb_catalog::Verifier;

use crate::fault::{Fault, Result};

pub(crate) const MECHANISM: &str = "SCRAM-SHA-256";

/// An exchange that waits for the client's proof.
pub(crate) struct Challenge {
    verifier: Verifier,
    /// How the client's last message has to start.
    expected: String,
    /// The messages so far, as they are signed.
    transcript: String,
}

pub(super) fn sign(key: &[u8], text: &[u8]) -> hmac::Tag {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), text)
}

fn malformed() -> Fault {
    Fault::protocol("malformed SCRAM message")
}

impl Challenge {
    /// Takes the client's first message, and gives the answer to it.
    pub(super) fn new(verifier: Verifier, first: &[u8], own_nonce: &str) -> Result<(Self, String)> {
        let first = str::from_utf8(first).map_err(|_| malformed())?;
        // Neither binds a channel, which was not offered.
        let header = first.get(..3).filter(|own| matches!(*own, "n,," | "y,,"));
        let (header, bare) = first.split_at(header.ok_or_else(malformed)?.len());
        let mut fields = bare.split(',');
        let user = fields.next().filter(|own| own.starts_with("n="));
        let nonce = user
            .and(fields.next())
            .and_then(|own| own.strip_prefix("r="));
        let nonce = format!("{}{own_nonce}", nonce.ok_or_else(malformed)?);
        let salt = BASE64_STANDARD.encode(&verifier.salt);
        let answer = format!("r={nonce},s={salt},i={}", verifier.iterations);
        let challenge = Self {
            verifier,
            expected: format!("c={},r={nonce}", BASE64_STANDARD.encode(header)),
            transcript: format!("{bare},{answer}"),
        };
        Ok((challenge, answer))
    }

    /// Takes the client's last message. If the proof is right, gives the server's own.
    pub(super) fn verify(&self, last: &[u8]) -> Result<Option<String>> {
        let last = str::from_utf8(last).map_err(|_| malformed())?;
        let (signed, proof) = last.rsplit_once(",p=").ok_or_else(malformed)?;
        let mut key = BASE64_STANDARD.decode(proof).map_err(|_| malformed())?;
        if signed != self.expected || key.len() != self.verifier.stored_key.len() {
            return Err(malformed());
        }
        let transcript = format!("{},{signed}", self.transcript);
        let mask = sign(&self.verifier.stored_key, transcript.as_bytes());
        (key.iter_mut().zip(mask.as_ref())).for_each(|(byte, mask)| *byte ^= mask);
        // Signing with both keys compares them in constant time.
        let offered = digest::digest(&digest::SHA256, &key);
        let offered = hmac::Key::new(hmac::HMAC_SHA256, offered.as_ref());
        let is_right = hmac::verify(&offered, transcript.as_bytes(), mask.as_ref()).is_ok();
        let signature = sign(&self.verifier.server_key, transcript.as_bytes());
        Ok(is_right.then(|| format!("v={}", BASE64_STANDARD.encode(signature))))
    }
}

#[cfg(test)]
mod tests {
    use sluicedb_catalog::{Password, Secret};

    use super::*;

    const NONCE: &str = "rOprNGfwEbeRWgbNEkqO%hvYDpWUa2RaTCAfuxFIlj)hNlF$k0";

    /// The example of RFC 7677.
    fn challenge(first: &str) -> Result<(Challenge, String)> {
        let salt = BASE64_STANDARD.decode("W22ZaJ0SNY7soEsUEjb6gQ==").unwrap();
        let (mut salted, rounds) = ([0; 32], 4096.try_into().unwrap());
        ring::pbkdf2::derive(
            ring::pbkdf2::PBKDF2_HMAC_SHA256,
            rounds,
            &salt,
            b"pencil",
            &mut salted,
        );
        let stored = digest::digest(&digest::SHA256, sign(&salted, b"Client Key").as_ref());
        let verifier = Secret(format!(
            "SCRAM-SHA-256$4096:W22ZaJ0SNY7soEsUEjb6gQ==${}:{}",
            BASE64_STANDARD.encode(stored),
            BASE64_STANDARD.encode(sign(&salted, b"Server Key")),
        ));
        Challenge::new(
            Password { verifier }.parts().unwrap(),
            first.as_bytes(),
            &NONCE[20..],
        )
    }

    #[test]
    fn follows_the_example_of_the_standard() {
        let (challenge, answer) = challenge("n,,n=user,r=rOprNGfwEbeRWgbNEkqO").unwrap();
        assert_eq!(
            answer,
            format!("r={NONCE},s=W22ZaJ0SNY7soEsUEjb6gQ==,i=4096")
        );
        let last = format!("c=biws,r={NONCE},p=dHzbZapWIk4jUhN+Ute9ytag9zjfMHgsqmmiz7AndVQ=");
        let verdict = |last: &str| challenge.verify(last.as_bytes());
        let signature = "v=6rriTRBi23WpRR/wtup+mMhUZUn/dB5nLTJRsjl95G4=";
        assert_eq!(verdict(&last).unwrap().unwrap(), signature);
        assert_eq!(verdict(&last.replace("p=d", "p=e")).unwrap(), None);
        assert!(verdict(&last.replace("r=rO", "r=rA")).is_err());
        assert!(verdict(&last.replace("biws", "eSws")).is_err());
    }

    #[test]
    fn refuses_what_was_not_offered() {
        for first in [
            "",
            "n,,",
            "n,,r=a",
            "p=tls-server-end-point,,n=,r=a",
            "n,a=x,n=,r=a",
            "nä",
        ] {
            assert!(challenge(first).is_err(), "{first}");
        }
    }
}
