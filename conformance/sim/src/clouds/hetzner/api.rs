//! Errors, pages and labels.

use serde_json::{Value, json};

use crate::framework::{
    Fields, Invalid, Labels, Page, Request, Response, WithHeader, World, json_reply,
};

const PAGE_CAP: usize = 4;

pub type Reply = Result<Response, Error>;

pub struct Error {
    pub status: u16,
    pub code: &'static str,
    pub message: String,
    pub details: Value,
}

impl Error {
    pub fn new(status: u16, code: &'static str, message: impl Into<String>) -> Error {
        Error { status, code, message: message.into(), details: Value::Null }
    }

    pub fn not_found(kind: &str) -> Error {
        Error::new(404, "not_found", format!("{kind} not found"))
    }

    pub fn not_unique(field: &str, message: &str) -> Error {
        Error::new(409, "uniqueness_error", message).with(json!({"fields": [{"name": field}]}))
    }

    pub fn with(self, details: Value) -> Error {
        Error { details, ..self }
    }
}

impl From<Invalid> for Error {
    fn from(Invalid { field, problem }: Invalid) -> Error {
        if field.is_empty() {
            return Error::new(400, "json_error", problem);
        }
        Error::new(422, "invalid_input", format!("invalid input in field '{field}'"))
            .with(json!({"fields": [{"name": field, "messages": [problem]}]}))
    }
}

/// One page of a list that takes the query parameters `filters`.
pub fn listing<T>(
    world: &World,
    request: &Request,
    (key, filters): (&str, &str),
    all: impl IntoIterator<Item = T>,
    show: impl FnMut(T) -> Value,
) -> Reply {
    request.only_params(&format!("page per_page sort {filters}"))?;
    let size = world.page_size(request.number_param("per_page")?.unwrap_or(25).min(50), PAGE_CAP);
    let mut all: Vec<T> = all.into_iter().collect();
    if request.param("sort").is_some_and(|sort| sort.ends_with(":desc")) {
        all.reverse();
    }
    let page = Page::numbered(all, request.number_param("page")?.unwrap_or(1), size).map(show);
    let pagination = json!({
        "page": page.number(), "per_page": page.size,
        "previous_page": (page.number() > 1).then(|| page.number() - 1),
        "next_page": page.next_number(), "last_page": page.last_number(),
        "total_entries": page.total,
    });
    let response = json_reply(200, &json!({key: page.items, "meta": {"pagination": pagination}}));
    let Some(next) = page.next_number() else { return Ok(response) };
    let url =
        format!("https://api.hetzner.cloud{}?{}", request.path, request.query_with("page", next));
    Ok(response.with_header("link", format!("<{url}>; rel=\"next\"")))
}

fn is_label_value(text: &str) -> bool {
    text.len() <= 63
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        && text.trim_matches(['-', '_', '.']) == text
}

fn is_label_key(key: &str) -> bool {
    let name = match key.split_once('/') {
        Some((prefix, name)) if crate::framework::is_hostname(prefix) => name,
        _ => key,
    };
    !name.is_empty() && is_label_value(name) && !key.starts_with("hetzner.cloud/")
}

pub fn read_labels(body: &Fields) -> Result<Option<Labels>, Invalid> {
    let labels: Option<Labels> = body.optional("labels")?;
    let valid =
        labels.iter().flatten().all(|(key, value)| is_label_key(key) && is_label_value(value));
    Invalid::unless(valid, "labels", "labels contain an invalid key or value")?;
    Ok(labels)
}

/// A label selector: every term must hold.
#[derive(Default)]
pub struct Selector(Vec<Term>);

struct Term {
    key: String,
    value: Option<String>,
    negated: bool,
}

impl Selector {
    pub fn of(request: &Request) -> Result<Selector, Invalid> {
        Selector::parse(request.param("label_selector").unwrap_or_default())
    }

    pub fn parse(text: &str) -> Result<Selector, Invalid> {
        let terms = text.split(',').map(str::trim).filter(|term| !term.is_empty()).map(|term| {
            let operators = ["!=", "==", "="];
            let split = operators.iter().find_map(|op| Some((term.split_once(op)?, *op == "!=")));
            let (key, value, negated) = match split {
                Some(((key, value), negated)) => (key, Some(value), negated),
                None => (term.strip_prefix('!').unwrap_or(term), None, term.starts_with('!')),
            };
            let valid = is_label_key(key) && value.is_none_or(is_label_value);
            Invalid::unless(valid, "label_selector", "invalid label selector")?;
            Ok(Term { key: key.to_owned(), value: value.map(str::to_owned), negated })
        });
        terms.collect::<Result<_, _>>().map(Selector)
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        self.0.iter().all(|Term { key, value, negated }| {
            let found = labels.get(key);
            found.is_some_and(|found| value.as_ref().is_none_or(|value| value == found)) != *negated
        })
    }
}
