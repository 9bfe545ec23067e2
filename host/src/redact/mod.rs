//! Keeps secrets from drivers, and secrets and user data from logs, errors and recordings.

mod body;
mod private;
mod secrets;

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

pub(crate) use self::body::body;
pub(crate) use self::private::Private;
pub(crate) use self::secrets::{Held, Secrets};
use crate::transport::REDACTED;

const MAX_MESSAGE_BYTES: usize = 2000;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// One line of bounded length, with nothing secret in it and nothing that a terminal would obey.
pub(crate) fn message(text: &str, secrets: &Secrets, private: &Private) -> String {
    // Cut generously first, so that the final cut cannot split a secret that was not yet found.
    let text = text.get(..text.floor_char_boundary(16 * MAX_MESSAGE_BYTES)).unwrap_or_default();
    one_line(&masked(text, secrets, private))
}

/// Each line that is not blank, as a [`message`]. The text is searched whole, since a line of the
/// user data may be too short to be recognised alone.
pub(crate) fn lines(text: &str, secrets: &Secrets, private: &Private) -> Vec<String> {
    masked(text, secrets, private).lines().map(one_line).filter(|line| !line.is_empty()).collect()
}

fn masked(text: &str, secrets: &Secrets, private: &Private) -> String {
    let mut found = secrets.find(text.as_bytes(), true);
    found.extend(private.find(text.as_bytes()));
    String::from_utf8_lossy(&mask(text.as_bytes(), found)).into_owned()
}

fn one_line(masked: &str) -> String {
    let (shown, rest) = masked.split_at(masked.floor_char_boundary(MAX_MESSAGE_BYTES));
    let line = shown.replace(char::is_control, " ");
    format!("{}{}", line.trim(), if rest.is_empty() { "" } else { "..." })
}

/// The ways in which a server might write `value` back.
fn spellings(value: &str) -> Vec<String> {
    let json = serde_json::Value::from(value).to_string();
    let json = json.get(1..json.len() - 1).unwrap_or_default();
    let percent = |text: &str| utf8_percent_encode(text, RESERVED).to_string();
    let mut spellings = vec![
        value.to_owned(),
        json.to_owned(),
        json.replace('/', "\\/"),
        json.replace('&', "\\u0026").replace('<', "\\u003c").replace('>', "\\u003e"),
        value.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"),
        percent(value),
        form_urlencoded::byte_serialize(value.as_bytes()).collect(),
    ];
    // Inside longer base64, a value is spelled in one of three ways, by where it starts.
    for skipped in 0..3 {
        let groups = value.as_bytes().get(skipped..).unwrap_or_default().as_chunks::<3>().0;
        let encoded = STANDARD_NO_PAD.encode(groups.as_flattened());
        if encoded.len() >= 8 {
            spellings.extend([percent(&encoded), encoded]);
        }
    }
    spellings.sort();
    spellings.dedup();
    spellings
}

/// `bytes` with each run of ranges replaced by one mark.
fn mask(bytes: &[u8], mut ranges: Vec<Range<usize>>) -> Vec<u8> {
    ranges.sort_by_key(|range| range.start);
    let mut masked = Vec::with_capacity(bytes.len());
    let mut copied = None;
    for range in ranges {
        if copied.is_none_or(|end| range.start > end) {
            masked.extend(bytes.get(copied.unwrap_or(0)..range.start).unwrap_or_default());
            masked.extend(REDACTED.as_bytes());
        }
        copied = copied.max(Some(range.end));
    }
    masked.extend(bytes.get(copied.unwrap_or(0)..).unwrap_or_default());
    masked
}

#[cfg(test)]
mod tests {
    use base64::engine::general_purpose::STANDARD;
    use geass_model::CreateRequest;

    use super::*;

    const KEY_LINE: &str = "b3BlbnNzaC1rZXktdjEAAAAABG5vbmUAAAAEbm9uZQAAAAAAAAABAAAAMwAAAAtz";

    fn private() -> (Private, String) {
        let name = "a-rather-long-name-for-a-machine";
        let mut request = CreateRequest::new(name.parse().unwrap(), "c".parse().unwrap(), "s");
        request.user_data = format!("#cloud-config\nhostname: {name}\nkey: |\n  {KEY_LINE}\n");
        let mut private = Private::default();
        private.hide_user_data(&request);
        (private, request.user_data)
    }

    #[test]
    fn a_secret_is_found_however_it_is_written() {
        let secrets = Secrets::default();
        secrets.add("se/cret&\"to ken+1234");
        for prefix in ["", "a", "ab"] {
            let encoded = STANDARD.encode(format!("{prefix}se/cret&\"to ken+1234"));
            assert!(message(&encoded, &secrets, &Private::default()).contains(REDACTED));
        }
        for text in [r#"se\/cret&\"to ken+1234"#, "se%2Fcret%26%22to+ken%2B1234"] {
            assert_eq!(
                message(&format!("<{text}>"), &secrets, &Private::default()),
                "<[redacted]>"
            );
        }
    }

    #[test]
    fn a_short_secret_is_hidden_only_as_a_whole_word() {
        let secrets = Secrets::default();
        secrets.add("token");
        let shown = message("Bearer token: token_readonly", &secrets, &Private::default());
        assert_eq!(shown, "Bearer [redacted]: token_readonly");
    }

    #[test]
    fn a_cut_off_echo_of_user_data_is_hidden_and_the_name_is_not() {
        let (private, user_data) = private();
        let hide = |text: &str| message(text, &Secrets::default(), &private);
        assert_eq!(hide(&format!("bad <{}>", &KEY_LINE[..40])), "bad <[redacted]>");
        assert_eq!(
            hide(&format!("bad <{}>", &STANDARD.encode(&user_data)[70..130])),
            "bad <[redacted]>"
        );
        assert_eq!(
            hide("no a-rather-long-name-for-a-machine"),
            "no a-rather-long-name-for-a-machine"
        );
    }

    #[test]
    fn a_message_is_one_short_line() {
        let shown = message(&"é\u{1b}[2J\n".repeat(9000), &Secrets::default(), &Private::default());
        assert!(shown.len() <= MAX_MESSAGE_BYTES + 3 && !shown.contains(char::is_control));
    }

    #[test]
    fn recorded_bodies_keep_their_shape_without_what_is_private() {
        let fields = ["root_password".to_owned()];
        let clean = |text: &str| {
            String::from_utf8(body(
                text.as_bytes(),
                &fields,
                &Secrets::default(),
                &Private::default(),
            ))
            .unwrap()
        };
        assert_eq!(
            clean(
                r##"{"a":[{"root_password":"x"},{"root_password":null}],"v":"#cloud-config\n"}"##
            ),
            r#"{"a":[{"root_password":"[redacted]"},{"root_password":null}],"v":"[redacted]"}"#
        );
        let form = format!("Action=Run&UserData={}", STANDARD.encode("#cloud-config\nabcd"));
        assert_eq!(clean(&form), "Action=Run&UserData=%5Bredacted%5D");
        assert_eq!(
            clean("<a><root_password>x</root_password></a>"),
            "<a><root_password>[redacted]</root_password></a>"
        );
        assert_eq!(clean("#cloud-config\nkey: x"), REDACTED);
    }
}
