//! A request changes only the fields that it gives, and an empty text takes one out.

use geass_model::clean_text;

pub fn unless_empty(text: &str) -> Option<String> {
    Some(clean_text(text)).filter(|text| !text.is_empty())
}

pub fn set_text(field: &mut Option<String>, given: &Option<String>) {
    if let Some(given) = given {
        *field = unless_empty(given);
    }
}
