use crate::{Error, Result};

/// Reads a text file as editors and shells really save it: UTF-8 or, with a byte order mark,
/// UTF-16. The mark is dropped, and every line ends in `\n`.
pub fn decode_text(bytes: &[u8]) -> Result<String> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed || text.contains('\0') {
        return Err(Error::invalid("it is not text; save it as UTF-8"));
    }
    Ok(unix_lines(&text))
}

/// A value without the byte order mark, Windows line ends and outer blanks that it picks up on the
/// way through a file or a clipboard.
pub fn clean_text(text: &str) -> String {
    unix_lines(text).trim_matches(|c: char| c.is_whitespace() || c == '\u{200b}').to_owned()
}

fn unix_lines(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n")
}

/// Somebody's input for a message: escaped, and cut if it is long.
pub(crate) fn quoted(text: &str) -> String {
    let shown: String = text.chars().take(80).collect();
    if shown.len() < text.len() { format!("{shown:?}...") } else { format!("{shown:?}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_the_same_however_it_was_saved() {
        let saved: [&[u8]; 5] = [
            b"abc",
            b"\xef\xbb\xbfabc\r\n",
            b"abc \t\n\n",
            b"\xff\xfea\0b\0c\0\r\0\n\0",
            b"\xfe\xff\0a\0b\0c",
        ];
        for bytes in saved {
            assert_eq!(clean_text(&decode_text(bytes).unwrap()), "abc");
        }
    }

    #[test]
    fn binary_is_refused() {
        for bytes in [&b"\xff\xfea"[..], b"a\0b\0", b"\xc3"] {
            assert!(decode_text(bytes).is_err());
        }
    }
}
