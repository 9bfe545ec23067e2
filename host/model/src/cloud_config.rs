//! Checks a user's cloud-config. cloud-init skips or misreads a faulty one without telling anybody,
//! on a machine that already bills.

use std::collections::BTreeMap;

use regex_lite::Regex;
use serde::de::IgnoredAny;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy};

use crate::{Error, Result};

const MERGE_KEYS: [&str; 2] = ["merge_how", "merge_type"];

/// Line numbers count `lines_before` too. The parser's messages can quote a password, so none is shown.
pub(crate) fn check(yaml: &str, lines_before: usize) -> Result<()> {
    let at = |line: usize, why: &str| Error::invalid(format!("line {} {why}", lines_before + line));
    if let Some(line) = misplaced_no_break_space(yaml) {
        return Err(at(line, "has a no-break space where YAML needs a space; replace it"));
    }
    let keys = top_level_keys(yaml).map_err(|line| {
        at(line, "is not valid cloud-config YAML; check quotes, indents, tabs and no-break spaces")
    })?;
    refuse_merge_keys(|key| keys.contains_key(key))
}

pub(crate) fn has_key(yaml: &str, key: &str) -> bool {
    top_level_keys(yaml).is_ok_and(|keys| keys.contains_key(key))
}

/// The error is the line that cannot be parsed.
fn top_level_keys(yaml: &str) -> std::result::Result<BTreeMap<String, IgnoredAny>, usize> {
    // As lenient as cloud-init's parser.
    let options = serde_saphyr::options! {
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        ignore_binary_tag_for_string: true,
        non_finite_float_policy: NonFiniteFloatPolicy::PassThrough,
        budget: serde_saphyr::budget! { enforce_alias_anchor_ratio: false },
    };
    serde_saphyr::from_str_with_options(yaml, options)
        .map(Option::unwrap_or_default)
        .map_err(|error| error.location().map_or(1, |location| location.line() as usize))
}

pub(crate) fn check_template(template: &str) -> Result<()> {
    refuse_merge_keys(|key| template_has_key(template, key))
}

/// A Jinja template is YAML only once the machine has rendered it, so it can only be searched.
pub(crate) fn template_has_key(template: &str, key: &str) -> bool {
    Regex::new(&format!(r#"(?m)^["']?{key}["']?\s*:"#)).is_ok_and(|it| it.is_match(template))
}

fn refuse_merge_keys(is_set: impl Fn(&str) -> bool) -> Result<()> {
    MERGE_KEYS.into_iter().find(|key| is_set(key)).map_or(Ok(()), |key| {
        Err(Error::invalid(format!(
            "its {key} could replace Geass's login; take it out, as Geass adds your lists to its own"
        )))
    })
}

/// Text copied from a web page has them. To YAML they are letters, so an indent, a dash or a colon
/// becomes part of an unquoted value.
fn misplaced_no_break_space(yaml: &str) -> Option<usize> {
    Parser::new_from_str(yaml).map_while(Result::ok).find_map(|(event, span)| {
        let Event::Scalar(text, ScalarStyle::Plain, ..) = event else { return None };
        let (before, _) = text.split_once('\u{a0}')?;
        let after_key = before.ends_with(':') && !before.contains(' ');
        let after_indent = matches!(before.rsplit(' ').next(), Some("" | "-"));
        (after_key || after_indent).then(|| span.start.line())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_cloud_init_reads_is_accepted() {
        for yaml in [
            "",
            "a: 1\na: 2",
            "a: &x {b: .inf, 0644: yes, ~: ~}\nc: {<<: *x}\n7: *x",
            "write_files:\n- content: !!binary |\n    H4sIAA==\n  path: /a",
            "a: [b,\nc]\nd: \"e\nf\"",
            "a: |\n  merge_how: x\n  \tb\nc: {merge_type: x}",
            "---\na: b\n...\n",
            "runcmd:\n- echo a: b\n- [sh, -c, 'x']\n- {a: b}: c\n- 99999999999999999999999999999999999999999",
        ] {
            assert_eq!(check(&format!("#cloud-config\n{yaml}"), 0), Ok(()), "{yaml}");
        }
    }

    #[test]
    fn what_cloud_init_would_skip_is_refused() {
        for yaml in ["- a", "text", "a: 'b", "a: b\n c: d", "a: *b", "a: b\n---\nc: d"] {
            assert!(check(yaml, 0).unwrap_err().message.contains("not valid"), "{yaml}");
        }
    }

    #[test]
    fn a_merge_key_is_found_however_it_is_written() {
        for yaml in
            ["{merge_how: x}", "  merge_type: x", "? merge_how\n: x", "<<: {\"merge\\x5fhow\": x}"]
        {
            assert!(check(yaml, 0).unwrap_err().message.contains("login"), "{yaml}");
        }
    }

    #[test]
    fn a_template_need_not_be_yaml_and_may_not_set_a_merge_key() {
        let template = "## template: jinja\n#cloud-config\n{% if a %}\nb: {{ c }}\n{% endif %}\n";
        assert_eq!(check_template(&format!("{template}# merge_how: x")), Ok(()));
        assert!(check_template(&format!("{template}'merge_how' : x")).is_err());
    }
}
