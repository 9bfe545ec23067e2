//! Small changes to good input, which reach deeper than random bytes do.

use fastrand::Rng;
use serde_json::{Value, json};

const PIECES: [&str; 44] = [
    "",
    " ",
    "\n",
    "\r\n",
    "\t",
    "\0",
    "\u{feff}",
    "é",
    "İ",
    "ß",
    "🦀",
    "\u{202e}",
    "/",
    "//",
    ".",
    "..",
    "/../",
    "\\",
    "%",
    "%2F",
    "%2e",
    "?",
    "#",
    "&",
    "=",
    "*",
    "!",
    "@",
    ":",
    ",",
    "-",
    "_",
    "\"",
    "{",
    "}",
    "[",
    "]",
    "<",
    ">",
    "0",
    "-1",
    "1e999",
    "4294967296",
    "18446744073709551616",
];

pub fn pick<'a, T>(rng: &mut Rng, choices: &'a [T]) -> &'a T {
    &choices[rng.usize(..choices.len())]
}

/// One to three changes. The result may not be UTF-8.
pub fn bytes(rng: &mut Rng, good: &[u8]) -> Vec<u8> {
    let mut bytes = good.to_vec();
    for _ in 0..rng.u8(1..=3) {
        let start = rng.usize(..=bytes.len());
        let span = start..bytes.len().min(start + rng.usize(..12));
        let with = match rng.u8(..10) {
            0 => vec![rng.u8(..)],
            1 => Vec::new(),
            2 => bytes[span.clone()].repeat(rng.usize(2..200)),
            3 => bytes[span.clone()].to_ascii_uppercase(),
            4 => {
                good.iter().skip(rng.usize(..=good.len())).take(rng.usize(..40)).copied().collect()
            }
            5 | 6 => [pick(rng, &PIECES).as_bytes(), &bytes[span.clone()]].concat(),
            _ => pick(rng, &PIECES).as_bytes().to_vec(),
        };
        bytes.splice(span, with);
    }
    bytes
}

pub fn text(rng: &mut Rng, good: &str) -> String {
    String::from_utf8_lossy(&bytes(rng, good.as_bytes())).into_owned()
}

/// The pointer of every value in a document.
pub fn pointers(value: &Value) -> Vec<String> {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(map) => {
            map.iter().map(|(key, it)| (key.replace('~', "~0").replace('/', "~1"), it)).collect()
        }
        Value::Array(items) => {
            items.iter().enumerate().map(|(n, it)| (n.to_string(), it)).collect()
        }
        _ => Vec::new(),
    };
    let below = children.into_iter().flat_map(|(key, child)| {
        pointers(child).into_iter().map(move |rest| format!("/{key}{rest}"))
    });
    std::iter::once(String::new()).chain(below).collect()
}

/// Changes or removes one value, anywhere; the document stays JSON. Gives the value's pointer.
pub fn json(rng: &mut Rng, document: &mut Value) -> String {
    let pointer = pick(rng, &pointers(document)).clone();
    if let Some((parent, key)) = pointer.rsplit_once('/').filter(|_| rng.u8(..5) == 0)
        && let Some(Value::Object(parent)) = document.pointer_mut(parent)
        && parent.remove(key).is_some()
    {
        return pointer;
    }
    let value = document.pointer_mut(&pointer).unwrap();
    *value = match (&*value, rng.bool()) {
        (Value::String(old), true) => json!(text(rng, old)),
        (Value::Array(old), true) => old.iter().chain(old).cloned().collect(),
        (Value::Number(_), true) => {
            let numbers = [json!(0), json!(-1), json!(u32::MAX), json!(u64::MAX), json!(1e308)];
            pick(rng, &numbers).clone()
        }
        _ => {
            let others =
                [json!(null), json!(""), json!("é"), json!(7), json!(true), json!([]), json!({})];
            pick(rng, &others).clone()
        }
    };
    pointer
}

/// Changes the text of one XML element that has no children. Gives the element's name.
pub fn xml_leaf(rng: &mut Rng, document: &mut String) -> Option<String> {
    let leaves = regex_lite::Regex::new("<([A-Za-z]+)>([^<]*)</").unwrap();
    let found: Vec<_> = leaves.captures_iter(document).collect();
    let leaf = rng.choice(&found)?;
    let (name, span) = (leaf[1].to_owned(), leaf.get(2)?.range());
    let new = if rng.bool() { text(rng, &leaf[2]) } else { (*pick(rng, &PIECES)).to_owned() };
    document.replace_range(span, &new);
    Some(name)
}
