//! Places in a parsed file: keys separated by `/`, where `KEY=VALUE` is an item of a list.

use serde_json::Value;

pub const PROFILE: &str = "{profile}";

/// Vendors' tools take most keys in any letter case.
pub fn find<'a>(tree: &'a Value, place: &str) -> Option<&'a Value> {
    place.split('/').filter(|step| !step.is_empty()).try_fold(tree, |node, step| match node {
        Value::Object(table) => table.get(step).or_else(|| {
            table.iter().find(|(key, _)| key.eq_ignore_ascii_case(step)).map(|(_, value)| value)
        }),
        Value::Array(items) => {
            let (key, wanted) = step.split_once('=')?;
            items.iter().find(|item| name_of(item, key).as_deref() == Some(wanted))
        }
        _ => None,
    })
}

/// Whatever is at a place whose last step holds `{profile}`, under the name that fills it.
pub fn profiles<'a>(tree: &'a Value, place: &str) -> Vec<(String, &'a Value)> {
    let (parent, last) = place.rsplit_once('/').unwrap_or(("", place));
    let named: Option<Vec<_>> = match find(tree, parent) {
        Some(Value::Object(table)) => {
            Some(table.iter().filter_map(|(key, it)| Some((profile_in(last, key)?, it))).collect())
        }
        Some(Value::Array(items)) => last.split_once('=').map(|(key, pattern)| {
            let name = |item| profile_in(pattern, &name_of(item, key)?);
            items.iter().filter_map(|item| Some((name(item)?, item))).collect()
        }),
        _ => None,
    };
    named.unwrap_or_default()
}

/// What stands for `{profile}` in `text`.
pub fn profile_in(pattern: &str, text: &str) -> Option<String> {
    let (before, after) = pattern.split_once(PROFILE)?;
    let name = text.strip_prefix(before)?.strip_suffix(after)?.trim();
    (!name.is_empty()).then(|| name.to_owned())
}

/// The text of a name, which YAML may have read as a number.
pub fn name_of(tree: &Value, place: &str) -> Option<String> {
    match find(tree, place)? {
        Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
        value @ (Value::Bool(_) | Value::Number(_)) => Some(value.to_string()),
        _ => None,
    }
}
