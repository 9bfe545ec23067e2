//! The RSA key that the Google and Oracle simulations accept.
//!
//! It was made with `openssl genpkey` for this purpose, is public, and opens no real account.

use ring::signature::{RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};

/// The private half, in PKCS#8.
pub const PRIVATE_PEM: &str = include_str!("simulation-only-key.pem");
/// The public half, as a PKCS#1 `RSAPublicKey`.
pub const PUBLIC_DER: &[u8] = include_bytes!("simulation-only-public.der");
/// The MD5 of the public half's `SubjectPublicKeyInfo`, by which Oracle names a key.
pub const FINGERPRINT: &str = "53:98:68:a4:c4:c8:94:54:d2:64:55:67:87:71:29:ac";

pub(super) fn verifies(public_der: &[u8], message: &str, signature: &[u8]) -> bool {
    UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, public_der)
        .verify(message.as_bytes(), signature)
        .is_ok()
}
