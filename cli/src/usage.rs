//! Reports a command line that cannot be parsed.

use std::ffi::OsString;
use std::process::ExitCode;

use clap::error::{ContextKind, ContextValue, ErrorKind};
use geass_app::Error;

use crate::output::{Format, Output};

pub fn report(mut error: clap::Error, arguments: &[OsString]) -> ExitCode {
    if !error.use_stderr() {
        let _ = error.print();
        return ExitCode::SUCCESS;
    }
    let arguments: Vec<_> = arguments.iter().map(|word| word.to_string_lossy()).collect();
    if arguments.iter().any(|word| word == "connections" || word.starts_with("--credential")) {
        hide_stray_value(&mut error);
    }
    if asks_for_json(&arguments) {
        let text = error.render().to_string();
        let message = text.trim().trim_start_matches("error: ");
        return Output::new(Format::Json).fail(&Error::usage(message));
    }
    let _ = error.print();
    ExitCode::from(2)
}

/// In `--credential token SECRET`, the word that the parser does not expect is the secret.
fn hide_stray_value(error: &mut clap::Error) {
    let is_flag = |word: &str| {
        word.starts_with("--") && word.chars().all(|c| c == '-' || c.is_ascii_lowercase())
    };
    if error.kind() == ErrorKind::UnknownArgument
        && let Some(ContextValue::String(word)) = error.get(ContextKind::InvalidArg)
        && !is_flag(word)
    {
        let hidden = "(not shown: it may be a secret)".to_owned();
        error.insert(ContextKind::InvalidArg, ContextValue::String(hidden));
        let tip = "write a credential as one word, KEY=VALUE".into();
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![tip]));
    }
}

/// The parser stops at the first fault, so it may not have come to `--output`.
fn asks_for_json(arguments: &[impl AsRef<str>]) -> bool {
    let mut words = arguments.iter().map(AsRef::as_ref);
    while let Some(word) = words.next() {
        let short = || word.strip_prefix('-')?.trim_start_matches('v').strip_prefix('o');
        let value = match word.strip_prefix("--output").or_else(short) {
            Some("") => words.next().unwrap_or_default(),
            Some(attached) => attached.trim_start_matches('='),
            None => continue,
        };
        if value.eq_ignore_ascii_case("json") {
            return true;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_the_output_flag_is_seen() {
        let asks = |line: &str| asks_for_json(&line.split(' ').collect::<Vec<_>>());
        for line in
            ["-o json", "-ojson", "-o=JSON", "x --output json", "--output=json", "-vvo json"]
        {
            assert!(asks(line), "{line}");
        }
        for line in ["json", "-o table json", "-o", "--pool json"] {
            assert!(!asks(line), "{line}");
        }
    }
}
