//! The `filter` parameter of Compute Engine's listings.

use serde_json::Value;

/// Terms that must all hold; each is a list of alternatives joined by `OR`.
pub struct Filter(Vec<Vec<Comparison>>);

struct Comparison {
    field: String,
    operator: &'static str,
    value: String,
}

impl Filter {
    /// Nothing if the expression is malformed or mixes the `=` and `eq` styles.
    pub fn parse(text: &str) -> Option<Self> {
        let mut words = words(text)?.into_iter().peekable();
        let mut terms: Vec<Vec<Comparison>> = Vec::new();
        while words.peek().is_some() {
            let joiner = words.next_if(|word| word == "AND" || word == "OR");
            let (field, operator, value) = (words.next()?, words.next()?, words.next()?);
            let operator = ["=", "!=", ":", "eq", "ne"].into_iter().find(|o| *o == operator)?;
            let comparison = Comparison { field, operator, value };
            match joiner.as_deref() {
                Some("OR") => terms.last_mut()?.push(comparison),
                _ => terms.push(vec![comparison]),
            }
        }
        let uses = |regex: bool| terms.iter().flatten().any(|term| term.is_regex() == regex);
        (!(uses(true) && uses(false))).then_some(Self(terms))
    }

    pub fn passes(&self, resource: &Value) -> bool {
        self.0.iter().all(|either| either.iter().any(|term| term.holds(resource)))
    }
}

impl Comparison {
    fn is_regex(&self) -> bool {
        matches!(self.operator, "eq" | "ne")
    }

    fn holds(&self, resource: &Value) -> bool {
        let found = self.field.split('.').try_fold(resource, |value, name| value.get(name));
        let found = found.map(|value| value.as_str().map_or(value.to_string(), String::from));
        let equal = found.is_some_and(|found| match self.operator {
            ":" => self.value == "*" || found.contains(&self.value),
            _ if self.is_regex() => regex_lite::Regex::new(&format!("^(?:{})$", self.value))
                .is_ok_and(|regex| regex.is_match(&found)),
            _ => found == self.value,
        });
        equal != matches!(self.operator, "!=" | "ne")
    }
}

/// Splits into names, operators and unquoted values. Parentheses only set terms apart.
fn words(text: &str) -> Option<Vec<String>> {
    let (mut words, mut depth) = (Vec::new(), 0_usize);
    let mut characters = text.chars().peekable();
    while let Some(first) = characters.next() {
        match first {
            ' ' => {}
            '(' => depth += 1,
            ')' => depth = depth.checked_sub(1)?,
            '=' | ':' => words.push(first.to_string()),
            '!' => words.push(format!("!{}", characters.next()?)),
            '"' | '\'' => {
                let mut word = String::new();
                loop {
                    match characters.next()? {
                        '\\' if characters.peek() == Some(&first) => word.push(characters.next()?),
                        quote if quote == first => break,
                        other => word.push(other),
                    }
                }
                words.push(word);
            }
            _ => {
                let rest = std::iter::from_fn(|| characters.next_if(|c| !" ()=:!".contains(*c)));
                words.push(std::iter::once(first).chain(rest).collect());
            }
        }
    }
    (depth == 0).then_some(words)
}
