//! The `X-Filter` header.

use serde_json::Value;

use crate::framework::{Invalid, Request};

pub enum Filter {
    All(Vec<Filter>),
    Any(Vec<Filter>),
    Equals(String, Value),
    Contains(String, String),
}

fn refuse(problem: impl Into<String>) -> Invalid {
    Invalid::new("X-Filter", problem)
}

impl Filter {
    /// The request's filter, which may name only `keys`, separated by spaces.
    pub fn of(request: &Request, keys: &str) -> Result<Filter, Invalid> {
        let text = request.headers.get("x-filter").map_or(&b"{}"[..], |value| value.as_bytes());
        Filter::read(&serde_json::from_slice(text).map_err(|_| refuse("Invalid JSON"))?, keys)
    }

    fn read(filter: &Value, keys: &str) -> Result<Filter, Invalid> {
        let members = filter.as_object().ok_or_else(|| refuse("Must be an object"))?;
        let nested =
            |list: &[Value]| list.iter().map(|it| Filter::read(it, keys)).collect::<Result<_, _>>();
        let terms = members.iter().map(|(key, value)| match (key.as_str(), value) {
            ("+order_by" | "+order", _) => Ok(Filter::All(Vec::new())),
            ("+and", Value::Array(list)) => nested(list).map(Filter::All),
            ("+or", Value::Array(list)) => nested(list).map(Filter::Any),
            _ if !keys.split_whitespace().any(|known| known == key) => {
                Err(refuse(format!("Cannot filter on {key}")))
            }
            (_, Value::Object(_) | Value::Array(_)) => match value["+contains"].as_str() {
                Some(part) => Ok(Filter::Contains(key.clone(), part.to_lowercase())),
                None => Err(refuse(format!("Invalid value for {key}"))),
            },
            _ => Ok(Filter::Equals(key.clone(), value.clone())),
        });
        terms.collect::<Result<_, _>>().map(Filter::All)
    }

    /// Text is compared without letter case, since the vendor promises nothing stricter.
    pub fn matches(&self, thing: &Value) -> bool {
        let values = |key: &str| {
            thing[key].as_array().map_or(std::slice::from_ref(&thing[key]), Vec::as_slice).iter()
        };
        match self {
            Filter::All(filters) => filters.iter().all(|filter| filter.matches(thing)),
            Filter::Any(filters) => filters.iter().any(|filter| filter.matches(thing)),
            Filter::Equals(key, Value::String(text)) => {
                values(key).filter_map(Value::as_str).any(|value| value.eq_ignore_ascii_case(text))
            }
            Filter::Equals(key, wanted) => values(key).any(|value| value == wanted),
            Filter::Contains(key, part) => values(key)
                .filter_map(Value::as_str)
                .any(|value| value.to_lowercase().contains(part)),
        }
    }
}
