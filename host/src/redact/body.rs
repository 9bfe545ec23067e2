//! Bodies for a recording or a log. They keep their form, so that a driver can read them again.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use memchr::memmem;
use serde_json::Value;

use super::{Private, Secrets, mask};
use crate::transport::REDACTED;

/// A listing may hold the user data of machines that this call knows nothing of.
const USER_DATA_STARTS: [&[u8]; 3] = [b"#cloud-config", b"#!/", b"Content-Type: multipart/"];

struct Cleaner<'a> {
    fields: &'a [String],
    secrets: &'a Secrets,
    private: &'a Private,
}

pub(crate) fn body(
    body: &[u8],
    fields: &[String],
    secrets: &Secrets,
    private: &Private,
) -> Vec<u8> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    let cleaner = Cleaner { fields, secrets, private };
    if let Ok(mut json @ (Value::Object(_) | Value::Array(_))) = serde_json::from_slice(body) {
        cleaner.json("", &mut json);
        return json.to_string().into_bytes();
    }
    if matches!(body.trim_ascii_start().first(), Some(b'{' | b'[')) {
        return cleaner.text("", &mask(body, cleaner.strings_of_broken_json(body)));
    }
    if let Some(file) = uploaded_file(body) {
        return cleaner.text("", &mask(body, vec![file]));
    }
    let is_form =
        body.contains(&b'=') && body.iter().all(|byte| byte.is_ascii_graphic() && *byte != b'<');
    if is_form && !cleaner.is_user_data(body) {
        let pairs = form_urlencoded::parse(body).map(|(key, value)| {
            let value = cleaner.text(&key, value.as_bytes());
            (key, String::from_utf8_lossy(&value).into_owned())
        });
        return form_urlencoded::Serializer::new(String::new())
            .extend_pairs(pairs)
            .finish()
            .into_bytes();
    }
    cleaner.text("", &mask(body, cleaner.xml_elements(body)))
}

/// All of a multipart body after the headers of its first file. A file can hold user data in a form
/// that no search finds, such as a disk image.
fn uploaded_file(body: &[u8]) -> Option<std::ops::Range<usize>> {
    let header = memmem::find(body, b"filename=").filter(|_| body.starts_with(b"--"))?;
    let blank_line = memmem::find(body.get(header..)?, b"\r\n\r\n");
    Some(blank_line.map_or(header, |at| header + at + 4)..body.len())
}

impl Cleaner<'_> {
    fn json(&self, key: &str, value: &mut Value) {
        match value {
            Value::String(text) => {
                *text = String::from_utf8_lossy(&self.text(key, text.as_bytes())).into_owned()
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.json(key, item)),
            Value::Object(members) => {
                members.iter_mut().for_each(|(key, item)| self.json(key, item))
            }
            _ => {}
        }
    }

    fn text(&self, key: &str, text: &[u8]) -> Vec<u8> {
        let sensitive =
            self.fields.iter().any(|field| field == key) || key.ends_with("refresh_token");
        if (sensitive && !text.is_empty()) || self.is_user_data(text) {
            return REDACTED.into();
        }
        let mut found = self.secrets.find(text, false);
        found.extend(self.private.find(text));
        mask(text, found)
    }

    fn is_user_data(&self, text: &[u8]) -> bool {
        let plain = |bytes: &[u8]| {
            self.private.is_user_data(bytes)
                || USER_DATA_STARTS.iter().any(|start| bytes.starts_with(start))
                || memmem::find(bytes, b"PRIVATE KEY-----").is_some()
        };
        plain(text) || (text.len() >= 16 && STANDARD.decode(text).is_ok_and(|bytes| plain(&bytes)))
    }

    /// A reply that was cut off holds the same secrets as a whole one, the last perhaps in part.
    fn strings_of_broken_json(&self, body: &[u8]) -> Vec<std::ops::Range<usize>> {
        let (mut strings, mut start, mut escaped) = (Vec::new(), None, false);
        for (at, byte) in body.iter().enumerate() {
            if *byte == b'"' && !escaped {
                match start.take() {
                    Some(start) => strings.push(start..at),
                    None => start = Some(at + 1),
                }
            }
            escaped = *byte == b'\\' && !escaped;
        }
        strings.extend(start.map(|start| start..body.len()));
        let mut previous: &[u8] = &[];
        strings.retain(|range| {
            let text = body.get(range.clone()).unwrap_or_default();
            let key = std::mem::replace(&mut previous, text);
            let whole_base64 = text.get(..text.len() / 4 * 4).unwrap_or_default();
            !text.is_empty()
                && (self.fields.iter().any(|field| field.as_bytes() == key)
                    || key.ends_with(b"_token")
                    || self.is_user_data(text)
                    || self.is_user_data(whole_base64))
        });
        strings
    }

    fn xml_elements(&self, body: &[u8]) -> Vec<std::ops::Range<usize>> {
        let mut found = Vec::new();
        for field in self.fields {
            let (open, close) = (format!("<{field}>"), format!("</{field}>"));
            for start in memmem::find_iter(body, &open).map(|at| at + open.len()) {
                let rest = body.get(start..).unwrap_or_default();
                found.push(
                    start..start + memmem::find(rest, close.as_bytes()).unwrap_or(rest.len()),
                );
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_uploaded_file_is_hidden_whatever_it_holds() {
        let head = "--b\r\nContent-Disposition: form-data; name=\"f\"; filename=\"a.iso\"\r\n\r\n";
        let whole = format!("{head}\0h\0u\0s\0h\r\n--b--\r\n");
        let shown = body(whole.as_bytes(), &[], &Secrets::default(), &Private::default());
        assert_eq!(String::from_utf8(shown).unwrap(), format!("{head}{REDACTED}"));
    }

    #[test]
    fn json_that_is_cut_off_anywhere_shows_no_user_data() {
        let (plain, fields) = ("#cloud-config\n\"key\": hush", ["password".to_owned()]);
        let encoded = STANDARD.encode(plain);
        let whole =
            serde_json::json!([{ "a": plain, "b": encoded, "password": "hush" }]).to_string();
        for end in 0..whole.len() {
            let cut = &whole.as_bytes()[..end];
            let shown = body(cut, &fields, &Secrets::default(), &Private::default());
            let shown = String::from_utf8(shown).unwrap();
            assert!(!shown.contains("hus") && !shown.contains(&encoded[20..28]), "{shown}");
        }
    }
}
