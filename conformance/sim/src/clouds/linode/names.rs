//! The rules for a label (Linode's word for a name) and for tags.

use crate::framework::{Fields, Invalid, Labels, labels_from_tags};

const TAG_LIMIT: usize = 50;

pub fn check_label(label: &str, limit: usize) -> Result<(), Invalid> {
    let refuse = |problem: &str| Err(Invalid::new("label", problem));
    if !(3..=limit).contains(&label.len()) {
        refuse(&format!("Length must be 3-{limit} characters"))
    } else if !label.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) {
        refuse("Label may only contain letters, numbers, dashes, underscores and periods")
    } else if !label.starts_with(char::is_alphabetic) || !label.ends_with(char::is_alphanumeric) {
        refuse("Label must begin with a letter and end with a letter or number")
    } else if ["--", "__", ".."].iter().any(|pair| label.contains(pair)) {
        refuse("Label may not have two dashes, underscores or periods in a row")
    } else {
        Ok(())
    }
}

/// Shortens a name to a label's limit by cutting out its middle.
pub fn fit(name: &str, limit: usize) -> String {
    let excess = name.chars().count().saturating_sub(limit);
    let kept =
        name.chars().enumerate().filter(|(at, _)| !(limit / 2..limit / 2 + excess).contains(at));
    kept.map(|(_, c)| c).collect::<String>().replace("--", "-")
}

pub fn read_tags(body: &Fields) -> Result<Option<Vec<String>>, Invalid> {
    let tags: Option<Vec<String>> = body.optional("tags")?;
    let fitting = tags.iter().flatten().all(|tag| (3..=TAG_LIMIT).contains(&tag.chars().count()));
    Invalid::unless(fitting, "tags", "Length must be 3-50 characters")?;
    Ok(tags)
}

/// Each label is `key=value`, or `key.1=part`, `key.2=part` and so on when that is too long.
pub fn tags(labels: &Labels) -> Vec<String> {
    let mut tags = Vec::new();
    for (key, value) in labels {
        let value: Vec<char> = value.chars().collect();
        if key.len() + 1 + value.len() <= TAG_LIMIT {
            tags.push(format!("{key}={}", String::from_iter(value)));
            continue;
        }
        let parts = value.chunks(TAG_LIMIT.saturating_sub(key.len() + 3).max(1));
        tags.extend(
            parts
                .zip(1..)
                .map(|(part, number)| format!("{key}.{number}={}", String::from_iter(part))),
        );
    }
    tags
}

/// The inverse of `tags`. A split label has at least two parts.
pub fn labels(tags: &[String]) -> Labels {
    let mut labels = labels_from_tags(tags, '=');
    let stems = labels.keys().filter_map(|key| key.strip_suffix(".1"));
    let split: Vec<String> =
        stems.filter(|stem| labels.contains_key(&format!("{stem}.2"))).map(Into::into).collect();
    for key in split {
        let value = (1..).map_while(|number| labels.remove(&format!("{key}.{number}"))).collect();
        labels.insert(key, value);
    }
    labels
}
