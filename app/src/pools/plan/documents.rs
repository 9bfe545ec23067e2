//! The objects in a file of YAML or JSON, with its lists taken apart.

use serde_json::Value;

pub(super) const MAX_VALUES: usize = 4_000_000;
const MAX_DEPTH: usize = 64;

pub fn objects(text: &str) -> Result<Vec<Value>, String> {
    let mut objects = Vec::new();
    for (document, number) in parse(text)?.into_iter().zip(1..) {
        unpack(document, None, &mut objects).map_err(|why| format!("document {number}: {why}"))?;
    }
    Ok(objects)
}

fn parse(text: &str) -> Result<Vec<Value>, String> {
    if !text.trim_start().starts_with(['{', '[']) {
        return yaml(text);
    }
    if text.bytes().filter(|byte| b",[{".contains(byte)).count() > MAX_VALUES {
        return Err(format!("it is over the limit of {MAX_VALUES} values; split it"));
    }
    // One parser cannot do: a stream of JSON values is not YAML, and YAML may begin with a bracket.
    let json: Result<_, _> = serde_json::Deserializer::from_str(text).into_iter().collect();
    json.or_else(|error| yaml(text).map_err(|_| format!("it is not valid JSON: {error}")))
}

fn yaml(text: &str) -> Result<Vec<Value>, String> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_nodes: MAX_VALUES,
            max_events: 2 * MAX_VALUES,
            max_documents: MAX_VALUES,
            max_depth: MAX_DEPTH,
            enforce_alias_anchor_ratio: false,
        },
        with_snippet: false,
    };
    serde_saphyr::from_str_multiple_with_options(text, options)
        .map_err(|error| format!("it is not YAML that can be read: {error}"))
}

/// The items of a `PodList`, as the API server sends it, have no kind of their own.
fn unpack(mut value: Value, implied: Option<&str>, objects: &mut Vec<Value>) -> Result<(), String> {
    let stated = value.get("kind").and_then(Value::as_str);
    let kind = stated.or(implied).map(str::to_owned).filter(|kind| !kind.is_empty());
    let of_items = kind.as_deref().and_then(|kind| kind.strip_suffix("List"));
    match (&mut value, of_items, &kind) {
        (Value::Null, ..) => Ok(()),
        (Value::Array(items), ..) => {
            std::mem::take(items).into_iter().try_for_each(|item| unpack(item, implied, objects))
        }
        (Value::Object(list), Some(of_items), _) => {
            unpack(list.remove("items").unwrap_or_default(), Some(of_items), objects)
        }
        (Value::Object(object), None, Some(kind)) => {
            object.insert("kind".to_owned(), kind.as_str().into());
            objects.push(value);
            Ok(())
        }
        _ => {
            Err("it is not a Kubernetes object: each needs a kind, such as `kind: Pod`".to_owned())
        }
    }
}
