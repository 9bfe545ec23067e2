//! The Query protocol's flat parameters (`Filter.1.Value.2`), and EC2's filters.

use std::collections::BTreeMap;

use super::error::{Answer, Fault};

/// The parameters of a request, or those of one structure inside it.
#[derive(Clone, Default, PartialEq)]
pub struct Params(BTreeMap<String, String>);

impl Params {
    pub fn parse(form: &[u8]) -> Self {
        Self(form_urlencoded::parse(form).into_owned().collect())
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn require(&self, name: &str) -> Answer<&str> {
        self.get(name).filter(|value| !value.is_empty()).ok_or_else(|| {
            Fault::bad("MissingParameter", format!("The request must contain the parameter {name}"))
        })
    }

    /// A number or a boolean.
    pub fn typed<T: std::str::FromStr>(&self, name: &str) -> Answer<Option<T>> {
        let parse = |value: &str| value.parse().map_err(|_| Fault::value(name, value));
        self.get(name).map(parse).transpose()
    }

    pub fn one_of(&self, name: &str, allowed: &[&str]) -> Answer<Option<&str>> {
        match self.get(name) {
            Some(value) if !allowed.contains(&value) => Err(Fault::value(name, value)),
            value => Ok(value),
        }
    }

    pub fn strings(&self, name: &str) -> Vec<&str> {
        (1..).map_while(|index| self.get(&format!("{name}.{index}"))).collect()
    }

    pub fn structures(&self, name: &str) -> Vec<Params> {
        let member = |index: usize| {
            let prefix = format!("{name}.{index}.");
            let inside = self.0.iter().filter_map(|(key, value)| {
                Some((key.strip_prefix(&prefix)?.to_owned(), value.clone()))
            });
            Some(Params(inside.collect())).filter(|member| !member.0.is_empty())
        };
        (1..).map_while(member).collect()
    }

    /// Refuses what is not in `known`: names apart by spaces, with `N` for an index from 1.
    pub fn only(&self, known: &str) -> Answer<()> {
        for name in self.0.keys() {
            let is_index = |part: &str| part.parse::<u16>().is_ok_and(|index| index > 0);
            let parts: Vec<&str> =
                name.split('.').map(|part| if is_index(part) { "N" } else { part }).collect();
            let shape = parts.join(".");
            if !known.split_whitespace().chain(["Action", "Version", "DryRun"]).any(|k| k == shape)
            {
                let message = format!("The parameter {name} is not recognized");
                return Err(Fault::bad("UnknownParameter", message));
            }
        }
        Ok(())
    }

    /// The request's filters. `known` names those of the action; `tag:` stands for every tag.
    pub fn filters(&self, known: &str) -> Answer<Filters> {
        let read = |filter: &Params| {
            let name = filter.require("Name")?;
            let family = if name.starts_with("tag:") { "tag:" } else { name };
            if !known.split_whitespace().any(|known| known == family) {
                let message = format!("The filter '{name}' is invalid");
                return Err(Fault::bad("InvalidParameterValue", message));
            }
            filter.require("Value.1")?;
            Ok((name.to_owned(), filter.strings("Value").into_iter().map(String::from).collect()))
        };
        self.structures("Filter").iter().map(read).collect::<Answer<_>>().map(Filters)
    }
}

pub struct Filters(Vec<(String, Vec<String>)>);

impl Filters {
    /// Whether every filter has a value that fits one of those that `field` gives for its name.
    pub fn pass(
        &self,
        tags: &BTreeMap<String, String>,
        field: impl Fn(&str) -> Vec<String>,
    ) -> bool {
        self.0.iter().all(|(name, patterns)| {
            let values = match name.strip_prefix("tag:") {
                Some(key) => tags.get(key).cloned().into_iter().collect(),
                None if name == "tag-key" => tags.keys().cloned().collect(),
                None => field(name),
            };
            patterns.iter().any(|pattern| values.iter().any(|value| fits(pattern, value)))
        })
    }
}

/// `*` is any run of characters and `?` is any one, unless a backslash comes before them.
fn fits(pattern: &str, text: &str) -> bool {
    if !pattern.contains(['*', '?', '\\']) {
        return pattern == text;
    }
    let text: Vec<char> = text.chars().collect();
    // Every length of text that the pattern so far can account for, in rising order.
    let mut ends = vec![0];
    let mut symbols = pattern.chars();
    while let Some(symbol) = symbols.next() {
        let wanted = match symbol {
            '*' => {
                ends = ends.first().map_or_else(Vec::new, |&end| (end..=text.len()).collect());
                continue;
            }
            '?' => None,
            '\\' => symbols.next().or(Some('\\')),
            literal => Some(literal),
        };
        ends.retain(|&end| text.get(end).is_some_and(|&next| wanted.is_none_or(|w| w == next)));
        ends.iter_mut().for_each(|end| *end += 1);
    }
    ends.last() == Some(&text.len())
}
