//! AWS's XML as JSON, so that serde can read it by path.

use geass_sdk::prelude::*;
use roxmltree::{Document, Node};

/// The name of the root element, and its content.
pub fn parse(reply: &Response) -> Option<(String, Value)> {
    let document = Document::parse(reply.text().ok()?.trim_start()).ok()?;
    let root = document.root_element();
    Some((root.tag_name().name().to_owned(), content(root).unwrap_or_else(|| json!({}))))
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
}
