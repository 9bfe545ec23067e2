//! Geass's names and labels, within Linode's rules for labels and tags.

use geass_sdk::prelude::*;

const TAG_LIMIT: usize = 50;
/// Leaves room for the longest value in nine parts.
const KEY_LIMIT: usize = 40;

/// `name` where Linode takes it: 3 bytes or more, a letter first, and no two hyphens in a row. Any
/// other gets a hash, so that two names never share a label.
pub fn label(name: &str, limit: usize) -> String {
    if name.len() >= 3 && name.starts_with(char::is_alphabetic) && !name.contains("--") {
        return text::shorten(name, limit);
    }
    let words: Vec<&str> = name.split('-').filter(|word| !word.is_empty()).collect();
    let start = if name.starts_with(char::is_alphabetic) { "" } else { "n" };
    text::shorten(&format!("{start}{}-{}", words.join("-"), text::hash(name, 8)), limit)
}

/// `key=value`, or `key.1=part`, `key.2=part` where that is too long.
fn tags_of(key: &str, value: &str) -> Vec<String> {
    let whole = format!("{key}={value}");
    if whole.len() <= TAG_LIMIT {
        return vec![whole];
    }
    let parts = value.as_bytes().chunks(TAG_LIMIT - key.len() - ".1=".len());
    parts.zip(1..).map(|(part, n)| format!("{key}.{n}={}", String::from_utf8_lossy(part))).collect()
}

/// A tag that everything with this label of Geass's has.
pub fn first_tag(key: &str, value: &str) -> String {
    tags_of(key, value).into_iter().next().unwrap_or_default()
}

pub fn to_tags(labels: &Labels) -> Vec<String> {
    let fitted = labels.with_keys_fitted(1..=KEY_LIMIT);
    fitted.iter().flat_map(|(key, value)| tags_of(key, value)).collect()
}

pub fn from_tags(tags: &[String]) -> Labels {
    let parts = Labels::from_tags(tags, '=');
    let joined = parts.iter().filter_map(|(key, value)| match key.strip_suffix(".1") {
        Some(key) => Some((key, (1..).map_while(|n| parts.get(&format!("{key}.{n}"))).collect())),
        None => (!key.contains('.')).then(|| (key, value.to_owned())),
    });
    joined.collect::<Labels>().with_keys_restored()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_of_every_length_come_back_from_tags_in_any_order() {
        let digits = "0123456789".repeat(7);
        for (key, value) in (1..=63).flat_map(|key| (1..=63).map(move |value| (key, value))) {
            let labels: Labels = [("k".repeat(key), &digits[..value])].into_iter().collect();
            let mut tags = to_tags(&labels);
            assert!(tags.iter().all(|tag| (3..=TAG_LIMIT).contains(&tag.len())), "{tags:?}");
            tags.reverse();
            assert_eq!(from_tags(&tags), labels);
        }
    }

    #[test]
    fn cleaned_names_keep_to_the_rules_and_stay_apart() {
        assert_eq!(label("web-1", 64), "web-1");
        assert_ne!(label("web--1", 64), label("web---1", 64));
        for name in ["a", "7", "1st", "a--1", &format!("{}--b", "a".repeat(60))] {
            let label = label(name, 32);
            assert!((3..=32).contains(&label.len()) && !label.contains("--"), "{label}");
            assert!(label.starts_with(char::is_alphabetic), "{label}");
        }
    }
}
