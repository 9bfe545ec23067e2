//! Errors, and the references that requests and replies are full of.

use serde_json::{Value, json};

use crate::framework::{Fields, Invalid, Response, json_reply};

pub type Reply = Result<Response, Error>;

/// A status and a text. There are no codes.
pub struct Error(u16, String);

impl Error {
    pub fn new(status: u16, text: impl Into<String>) -> Error {
        Error(status, text.into())
    }

    /// The real text is unknown, so this one does not say what is missing.
    pub fn not_found() -> Error {
        Error::new(404, "Not Found")
    }

    pub fn into_response(self) -> Response {
        json_reply(self.0, &json!({"message": self.1}))
    }
}

impl From<Invalid> for Error {
    fn from(invalid: Invalid) -> Error {
        Error(400, format!("Invalid value in {} - {}", invalid.field, invalid.problem))
    }
}

pub fn uuid(id: &str) -> Result<&str, Error> {
    let is_hex = |part: &str| part.bytes().all(|byte| byte.is_ascii_hexdigit());
    if id.split('-').all(is_hex) && id.split('-').map(str::len).eq([8, 4, 4, 4, 12]) {
        return Ok(id);
    }
    Err(Error::new(400, format!("Invalid value `{id}` at 'id': should be a UUID")))
}

/// The id in a member of the form `{"id": ...}`.
pub fn read_reference<'a>(body: &Fields<'a>, name: &str) -> Result<&'a str, Error> {
    uuid(body.required::<Fields>(name)?.only("id")?.required("id")?)
}

pub fn references<'a>(ids: impl IntoIterator<Item = &'a String>) -> Value {
    ids.into_iter().map(|id| json!({"id": id})).collect()
}

/// A name or a description.
pub fn read_text<'a>(body: &Fields<'a>, name: &str) -> Result<&'a str, Invalid> {
    let text: &str = body.or_default(name)?;
    Invalid::unless(text.chars().count() <= 255, name, "should be at most 255 characters")?;
    Ok(text)
}
