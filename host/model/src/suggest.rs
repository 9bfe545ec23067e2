use crate::Error;
use crate::text::quoted;

const MOST_LISTED: usize = 40;

/// The error for a `what` (a provider, a setting) called `given` that is not among `known`. It names
/// the nearest valid one.
pub fn unknown_name<'a>(
    what: &str,
    given: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Error {
    let known: Vec<&str> = known.into_iter().collect();
    let lower: String = given.chars().take(80).flat_map(char::to_lowercase).collect();
    let likeness = |name: &str| {
        let name = name.to_lowercase();
        let holds_it = name.contains(&lower) || lower.contains(&name);
        strsim::normalized_damerau_levenshtein(&lower, &name) + if holds_it { 0.3 } else { 0.0 }
    };
    let mut nearest = known.clone();
    nearest.sort_by(|a, b| likeness(b).total_cmp(&likeness(a)));
    let cure = match nearest.as_slice() {
        [] => "there are none".to_owned(),
        [only] => format!("did you mean {only:?}?"),
        [first, ..] if known.len() <= MOST_LISTED => {
            format!("did you mean {first:?}? (one of: {})", known.join(", "))
        }
        [first, rest @ ..] => {
            format!("did you mean {first:?}? (also near: {})", rest[..4].join(", "))
        }
    };
    Error::invalid(format!("unknown {what} {}; {cure}", quoted(given)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_name_is_offered() {
        let known = ["aws", "azure", "digitalocean", "hetzner", "oci", "ovhcloud"];
        for (given, nearest) in [("hetzer", "hetzner"), ("OVH", "ovhcloud"), ("asw", "aws")] {
            let message = unknown_name("provider", given, known).message;
            assert!(message.contains(&format!("did you mean {nearest:?}")), "{message}");
        }
    }
}
