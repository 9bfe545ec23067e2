//! A real reply is about somebody else's machine. A patch copies an id or labels into it from the
//! reply that the simulation gave to the same request.

use geass_host::transport::Response;
use roxmltree::{Document, Node};
use serde_json::Value;

/// `place` is a path in the body, with `*` for each item, or else a header's name. False if either
/// reply has no such place.
pub(super) fn apply(place: &str, own: &Response, real: &mut Response) -> bool {
    let Some(path) = place.strip_prefix('/') else {
        let Some(value) = own.header(place) else { return false };
        real.headers.retain(|(name, _)| name != place);
        real.headers.push((place.into(), value.into()));
        return true;
    };
    let path: Vec<&str> = path.split('/').collect();
    let patched = json(&path, &own.body, &real.body).or_else(|| xml(&path, &own.body, &real.body));
    patched.map(|body| real.body = body.into_bytes()).is_some()
}

fn json(path: &[&str], own: &[u8], real: &[u8]) -> Option<String> {
    let (own, mut real) = (serde_json::from_slice(own).ok()?, serde_json::from_slice(real).ok()?);
    copy(path, &own, &mut real).then(|| real.to_string())
}

fn copy(path: &[&str], own: &Value, real: &mut Value) -> bool {
    let Some((&step, rest)) = path.split_first() else {
        real.clone_from(own);
        return true;
    };
    match (real, own) {
        // The simulation has one machine, whose marks go to whichever items are named.
        (Value::Array(items), Value::Array(own)) => {
            let named =
                items.iter_mut().zip(0..).filter(|(_, n)| step == "*" || step.parse() == Ok(*n));
            let copied = named.filter_map(|(item, _)| copy(rest, own.first()?, item).then_some(()));
            copied.count() > 0
        }
        (Value::Object(members), Value::Object(own)) if step == "*" => {
            let copied = members.values_mut().map(|it| own.values().any(|own| copy(rest, own, it)));
            copied.filter(|copied| *copied).count() > 0
        }
        (Value::Object(members), Value::Object(own)) => {
            let Some(own) = own.get(step) else { return false };
            if rest.is_empty() {
                members.insert(step.into(), Value::Null);
            }
            members.get_mut(step).is_some_and(|member| copy(rest, own, member))
        }
        _ => false,
    }
}

fn xml(path: &[&str], own: &[u8], real: &[u8]) -> Option<String> {
    let (own, real) = (str::from_utf8(own).ok()?, str::from_utf8(real).ok()?);
    let (own_tree, real_tree) = (Document::parse(own).ok()?, Document::parse(real).ok()?);
    let element = own.get(select(own_tree.root_element(), path).first()?.range())?;
    let (last, parents) = path.split_last()?;
    let mut patched = real.to_owned();
    // From the end, so that the earlier ranges stay true.
    for parent in select(real_tree.root_element(), parents).into_iter().rev() {
        let end = parent.last_child()?.range().end;
        let range = select(parent, &[last]).first().map_or(end..end, Node::range);
        patched.replace_range(range, element);
    }
    (patched != real).then_some(patched)
}

fn select<'a, 'text>(root: Node<'a, 'text>, path: &[&str]) -> Vec<Node<'a, 'text>> {
    path.iter().fold(vec![root], |found, step| {
        let children = found.iter().flat_map(Node::children).filter(Node::is_element);
        children.filter(|child| *step == "*" || child.tag_name().name() == *step).collect()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn patched(place: &str, own: &str, real: &str) -> Option<String> {
        let reply = |body: &str| Response::new(200, Vec::new(), body.into());
        let mut real = reply(real);
        apply(place, &reply(own), &mut real).then(|| String::from_utf8(real.body).unwrap())
    }

    #[test]
    fn only_the_named_place_changes() {
        let (own, real) = (r#"{"a":[{"id":1,"t":"x"}]}"#, r#"{"a":[{"id":2},{"id":3,"t":0}]}"#);
        let all = r#"{"a":[{"id":2,"t":"x"},{"id":3,"t":"x"}]}"#;
        assert_eq!(patched("/a/*/t", own, real).unwrap(), all);
        assert_eq!(patched("/a/1/t", own, real).unwrap(), r#"{"a":[{"id":2},{"id":3,"t":"x"}]}"#);
        assert_eq!(patched("/b/*/t", own, real), None);
    }

    #[test]
    fn an_element_is_replaced_or_added() {
        let own = "<R><i><n>1</n><t>x</t></i></R>";
        let real = "<R><i><n>2</n></i><i><t/><n>3</n></i></R>";
        let all = "<R><i><n>2</n><t>x</t></i><i><t>x</t><n>3</n></i></R>";
        assert_eq!(patched("/*/t", own, real).unwrap(), all);
    }
}
