//! The one reader of PEM, for keys and certificates.

pub use pem::Pem;

/// Why a text gave no private key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyError {
    /// A block is cut off or is not base64.
    Damaged,
    /// The key has a passphrase.
    Encrypted,
    /// There is only a public key.
    Public,
    /// There is no key.
    Missing,
}

/// Every block, whatever text is around it, or `None` if one is damaged. The parser's own error is
/// dropped because it can quote the key.
pub fn blocks(text: &str) -> Option<Vec<Pem>> {
    // Pasting leaves indents, blank lines and `\n` escapes. A blank line may only end the headers.
    let lines = text.split(['\r', '\n']).flat_map(|line| line.split("\\n")).map(str::trim);
    let lines = lines.filter(|line| !line.is_empty() && !line.starts_with('#'));
    let text: String = lines
        .flat_map(|line| [line, if line.starts_with("DEK-Info:") { "\n\n" } else { "\n" }])
        .collect();
    // The parser passes over a block that has no end.
    pem::parse_many(&text).ok().filter(|all| all.len() == text.matches("-----BEGIN ").count())
}

/// The first private key, if it has no passphrase that its PEM framing shows.
pub fn private_key(text: &str) -> Result<Pem, KeyError> {
    let blocks = blocks(text).ok_or(KeyError::Damaged)?;
    let find = |kind: &str| blocks.iter().find(|block| block.tag().ends_with(kind));
    match find("PRIVATE KEY") {
        Some(key) if key.tag().starts_with("ENCRYPTED") => Err(KeyError::Encrypted),
        Some(key) if key.headers().get("DEK-Info").is_some() => Err(KeyError::Encrypted),
        Some(key) => Ok(key.clone()),
        None if find("PUBLIC KEY").is_some() => Err(KeyError::Public),
        None => Err(KeyError::Missing),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BLOCK: &str = "-----BEGIN A-----\nAQID\nBAUG\n-----END A-----\n";

    #[test]
    fn blocks_are_read_however_they_were_saved_or_pasted() {
        for line_end in ["\n", "\r\n", "\r", "\n\n", " \n\t", " ", "\\n"] {
            let block = BLOCK.replace('\n', line_end);
            let text = format!("\u{feff}{block}\n# -----BEGIN OLD-----\nnote\n\u{feff}{block}");
            let expected = vec![Pem::new("A", [1, 2, 3, 4, 5, 6]); 2];
            assert_eq!(blocks(&text), Some(expected), "{line_end:?}");
        }
    }

    #[test]
    fn a_block_that_is_cut_off_is_not_passed_over() {
        let cut_off = &BLOCK[..25];
        assert_eq!(blocks(&format!("{BLOCK}{cut_off}")), None);
        assert_eq!(blocks(&format!("{cut_off}\n{BLOCK}")), None);
    }
}
