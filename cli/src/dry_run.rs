//! `--dry-run`: the flag, and what it prints.

use clap::{Arg, ArgAction, ArgMatches};
use geass_app::changes::{Action, Change, Preview};
use serde_json::Value;

use crate::consent;
use crate::output::printable;

const FLAG: &str = "dry-run";
pub const NOTHING_CHANGED: &str = "This was a dry run: nothing was changed.";

pub fn flag() -> Arg {
    let flag = Arg::new(FLAG).long(FLAG).action(ArgAction::SetTrue).help_heading(None);
    flag.help("Do the checks and show what would change, but change nothing")
}

pub fn is_given(matches: &ArgMatches) -> bool {
    match matches.subcommand() {
        Some((_, inner)) => is_given(inner),
        None => matches!(matches.try_get_one(FLAG), Ok(Some(true))),
    }
}

pub fn describe(preview: &Preview) -> String {
    let mut lines = Vec::new();
    for Change { action, kind, name, fields } in &preview.changes {
        let verb = match action {
            Action::Create => "create",
            Action::Update => "update",
            Action::Delete => "delete",
        };
        lines.push(printable(&format!("Would {verb} the {kind} {name}")));
        let fields = fields.as_object().into_iter().flatten();
        fields.for_each(|(key, value)| list_fields(key, value, &mut lines));
    }
    if lines.is_empty() {
        lines.push("There is nothing to do.".to_owned());
    }
    if let Some((details, question)) = preview.effect.as_ref().map(consent::describe) {
        lines.extend(details);
        lines.push(format!("Would ask: {question}"));
    }
    lines.push(NOTHING_CHANGED.to_owned());
    lines.join("\n")
}

fn list_fields(path: &str, value: &Value, lines: &mut Vec<String>) {
    match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(key, it)| list_fields(&format!("{path}.{key}"), it, lines));
        }
        _ => lines.push(printable(&format!("  {path}: {value}"))),
    }
}
