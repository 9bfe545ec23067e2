//! AWS's XML as JSON, so that serde can read it by path.

use geass_sdk::prelude::*;
use roxmltree::{Document, Node};

/// EC2's own replies stay under twenty.
const MAX_DEPTH: usize = 64;

/// The name of the root element, and its content.
pub fn parse(reply: &Response) -> Option<(String, Value)> {
    let text = reply.text().ok().filter(|text| is_shallow(text))?;
    let document = Document::parse(text.trim_start()).ok()?;
    let root = document.root_element();
    Some((root.tag_name().name().to_owned(), content(root).unwrap_or_else(|| json!({}))))
}

/// The parser recurses, so deep nesting would exhaust the stack.
fn is_shallow(mut text: &str) -> bool {
    const NOT_ELEMENTS: [(&str, &str); 3] = [("!--", "-->"), ("![CDATA[", "]]>"), ("?", "?>")];
    let mut depth = 0_usize;
    while let Some((_, rest)) = text.split_once('<') {
        let other =
            NOT_ELEMENTS.iter().find_map(|(start, end)| Some((rest.strip_prefix(start)?, *end)));
        let (inside, end) = other.unwrap_or((rest, ">"));
        let Some((tag, after)) = inside.split_once(end) else { return false };
        text = after;
        if other.is_some() {
            continue;
        }
        match tag.as_bytes() {
            [b'/', ..] => depth = depth.saturating_sub(1),
            // After `b="/>`, the tag goes on.
            [.., b'/'] if has_closed_quotes(tag) => {}
            _ => depth += 1,
        }
        if depth > MAX_DEPTH {
            return false;
        }
    }
    true
}

fn has_closed_quotes(tag: &str) -> bool {
    let step = |open: Option<char>, c| match (open, c) {
        (None, '"' | '\'') => Some(c),
        _ => open.filter(|quote| *quote != c),
    };
    tag.chars().fold(None, step).is_none()
}

/// A run of `<item>` is a list. An empty element is left out, since EC2 writes an empty set either way.
fn content(node: Node) -> Option<Value> {
    let children = node.children().filter(Node::is_element);
    match children.clone().next() {
        None => node.text().map(str::trim).filter(|text| !text.is_empty()).map(Value::from),
        Some(first) if first.tag_name().name() == "item" => {
            Some(children.filter_map(content).collect())
        }
        Some(_) => {
            Some(children.filter_map(|it| Some((it.tag_name().name(), content(it)?))).collect())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sets_are_lists_and_nested_names_stay_apart() {
        let xml = "<R xmlns='x'><ip>a&amp;b</ip><none/><blank>\n</blank><set><item><ip>c</ip></item></set></R>";
        let expected = json!({ "ip": "a&b", "set": [{ "ip": "c" }] });
        assert_eq!(parse(&Response::new(200, xml)), Some(("R".into(), expected)));
        assert_eq!(parse(&Response::new(200, "<R><set><item>")), None);
    }

    #[test]
    fn deep_nesting_is_no_reply() {
        for open in ["<a>", "<a b='/>'>", "<a><!-- </a> -->", "<a><?b ></a> ?>"] {
            let xml = open.repeat(100_000) + &"</a>".repeat(100_000);
            assert_eq!(parse(&Response::new(200, xml)), None, "{open}");
        }
        let deepest = "<a>".repeat(MAX_DEPTH) + &"</a>".repeat(MAX_DEPTH);
        assert!(
            parse(&Response::new(200, format!("<?xml version=\"1.0\"?><!-- <a> -->{deepest}")))
                .is_some()
        );
    }
}
