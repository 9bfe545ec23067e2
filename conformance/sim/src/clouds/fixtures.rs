//! Small things that the catalogues of several clouds need.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::framework::Labels;

/// 32 hexadecimal digits that depend on the parts alone: an id for what every account has.
pub fn stable_hex(parts: &[&str]) -> String {
    let bytes = parts.iter().flat_map(|part| part.bytes().chain([0]));
    let hash = bytes.fold(0x6c62_272e_07bb_0142_62b8_2175_6295_c58d_u128, |hash, byte| {
        (hash ^ u128::from(byte)).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835)
    });
    format!("{hash:032x}")
}

pub fn stable_uuid(parts: &[&str]) -> String {
    let hex = stable_hex(parts);
    format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
}

pub fn architecture(arm: bool) -> String {
    if arm { "arm64" } else { "amd64" }.to_owned()
}

pub fn decode_user_data(encoded: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&STANDARD.decode(encoded).ok()?).into_owned())
}

/// The settings that have a value, for `inspect`.
pub fn settings<const N: usize>(all: [(&str, Option<String>); N]) -> Labels {
    all.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
}
