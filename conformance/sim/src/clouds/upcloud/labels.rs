//! Labels, which travel as lists of keys and values.

use serde_json::{Value, json};

use super::api::unwrap_list;
use crate::framework::{Fields, Invalid, Labels, Request};

fn read(pairs: Vec<Fields>) -> Result<Labels, Invalid> {
    let read = |pair: &Fields| {
        let (key, value): (String, String) = (pair.required("key")?, pair.required("value")?);
        let printable = key.chars().all(|c| (' '..='~').contains(&c));
        let valid = (2..=32).contains(&key.len())
            && printable
            && !key.starts_with('_')
            && value.chars().count() <= 255;
        Invalid::unless(
            valid,
            "label",
            "needs a key of 2 to 32 printable characters and a value of at most 255",
        )?;
        Ok((key, value))
    };
    pairs.iter().map(read).collect()
}

/// A server's labels, which are wrapped.
pub fn read_wrapped(body: &Fields) -> Result<Labels, Invalid> {
    read(unwrap_list(body, "labels", "label", "key value")?)
}

/// A storage's labels, which are a bare list.
pub fn read_bare(body: &Fields) -> Result<Labels, Invalid> {
    read(body.objects("labels", "key value")?)
}

pub fn show(labels: &Labels) -> Vec<Value> {
    labels.iter().map(|(key, value)| json!({"key": key, "value": value})).collect()
}

/// Whether every `label` filter of the request holds. Letter case is ignored, since the vendor
/// promises nothing stricter.
pub fn are_asked_for(request: &Request, labels: &Labels) -> bool {
    request.params("label").into_iter().all(|filter| {
        let (key, value) =
            filter.split_once('=').map_or((filter, None), |(key, value)| (key, Some(value)));
        labels.iter().any(|(own_key, own)| {
            own_key.eq_ignore_ascii_case(key) && value.is_none_or(|it| own.eq_ignore_ascii_case(it))
        })
    })
}
