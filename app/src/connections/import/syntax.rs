//! Parses a vendor's file into one kind of tree. A parser's own message can quote the file, so an
//! error here gives at most a line.

use std::collections::{BTreeMap, BTreeSet};

use geass_model::clean_text;
use geass_model::manifest::{FileFormat, ImportFile};
use serde_json::{Map, Value};

/// The error is the reason, without the path.
pub fn parse(kind: &ImportFile, text: &str) -> Result<Value, String> {
    let invalid = |line: Option<usize>| {
        let line = line.map(|line| format!(" (line {line})")).unwrap_or_default();
        // It comes with text copied from a web page, and cannot be seen.
        let hint = if text.contains('\u{a0}') { ": it has a no-break space" } else { "" };
        format!("it is not valid {}{line}{hint}", kind.format)
    };
    let tree: Value = match kind.format {
        FileFormat::Text => return Ok(text.into()),
        FileFormat::Ini => ini(text)?,
        FileFormat::Csv => csv(kind, text)?,
        FileFormat::Json => serde_json::from_str(text).map_err(|it| invalid(Some(it.line())))?,
        FileFormat::Toml => toml::from_str(text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start));
            invalid(before.map(|before| before.split('\n').count()))
        })?,
        FileFormat::Yaml => serde_saphyr::from_str(text)
            .map_err(|error| invalid(error.location().and_then(|at| at.line().try_into().ok())))?,
        _ => return Err(invalid(None)),
    };
    if tree.is_object() || tree.is_array() || tree.is_null() {
        Ok(tree)
    } else {
        Err(invalid(None))
    }
}

fn ini(text: &str) -> Result<Value, String> {
    // The parser would merge them, and so mix two logins.
    let mut seen = BTreeSet::new();
    for (number, line) in (1..).zip(text.lines()) {
        let section = line.trim().strip_prefix('[').and_then(|rest| rest.rsplit_once(']'));
        if section.is_some_and(|(name, _)| !seen.insert(name.trim())) {
            return Err(format!("line {number} repeats a section; remove one of the two"));
        }
    }
    let mut parser = configparser::ini::Ini::new_cs();
    parser.set_default_section("");
    parser.set_multiline(true);
    parser.set_inline_comment_symbols(Some(&[]));
    let sections = (parser.read(text.to_owned()))
        .map_err(|_| "it is not valid INI: a section has no ], or a value has no key")?;
    let tables = sections.into_iter().map(|(name, keys)| {
        let keys = keys.into_iter().filter_map(|(key, value)| Some((key, ini_value(&value?))));
        (name, Value::Object(keys.collect()))
    });
    Ok(Value::Object(BTreeMap::from_iter(tables).into_iter().collect()))
}

/// Without its quotes, or a comment after a blank. A secret may hold a `#` or a `;`.
fn ini_value(value: &str) -> Value {
    let quoted = ['"', '\''].into_iter().find_map(|it| value.strip_prefix(it)?.rsplit_once(it));
    let comment = [" #", " ;", "\t#", "\t;"].into_iter().filter_map(|mark| value.find(mark)).min();
    quoted.map_or(&value[..comment.unwrap_or(value.len())], |(inner, _)| inner).into()
}

/// The one row under the header, which is the first row with a column that the manifest maps.
fn csv(kind: &ImportFile, text: &str) -> Result<Value, String> {
    let is_mapped = |cell: &String| {
        kind.keys.values().flatten().any(|column| column.eq_ignore_ascii_case(cell))
    };
    // Spreadsheets save with any of these.
    for delimiter in *b",;\t" {
        let mut reader = csv::ReaderBuilder::new();
        reader.delimiter(delimiter).has_headers(false).flexible(true);
        let rows: Result<Vec<_>, _> = reader.from_reader(text.as_bytes()).into_records().collect();
        let mut rows = (rows.map_err(|_| "it is not valid CSV")?.into_iter())
            .map(|row| Vec::from_iter(row.iter().map(clean_text)))
            .filter(|row| row.iter().any(|cell| !cell.is_empty()));
        let Some(header) = rows.find(|row| row.iter().any(is_mapped)) else { continue };
        return match (rows.next(), rows.next()) {
            (Some(row), None) => {
                Ok(Map::from_iter(header.into_iter().zip(row.into_iter().map(Value::from))).into())
            }
            (None, _) => Err("it has no row under its header".into()),
            _ => Err("it has several rows under its header; keep only the one to use".into()),
        };
    }
    Ok(Value::Null)
}

/// The values that a `.env` file gives to any of `names`. Its other lines may be anything.
pub fn dotenv<'a>(
    text: &str,
    names: impl Iterator<Item = &'a str>,
) -> Result<Map<String, Value>, String> {
    const DOLLAR: &str = "\u{e000}";
    let read = |text: &str| {
        Vec::from_iter(dotenvy::from_read_iter(format!("{text}\n").as_bytes()).flatten())
    };
    // Tools disagree on what an unquoted $ means, so a value must be the same either way.
    let masked = text.replace('$', DOLLAR).replace(&format!("\\{DOLLAR}"), "\\$");
    let (literal, expanded) = (read(&masked), read(text));
    let mut values = Map::new();
    for name in names {
        let of = |pairs: &[(String, String)]| {
            let own = pairs.iter().filter(|(key, _)| key == name);
            Vec::from_iter(own.map(|(_, value)| value.replace(DOLLAR, "$")))
        };
        let keys = text.lines().filter_map(|line| Some(line.split_once('=')?.0.trim()));
        let lines = keys.filter(|key| key.strip_prefix("export").unwrap_or(key).trim() == name);
        let mut found = of(&literal);
        if found.len() < lines.count() {
            return Err(format!(
                "the line of {name} cannot be read; put its value in quotes, and close any quote above it"
            ));
        }
        if found != of(&expanded) {
            return Err(format!("{name} has a $ in it; write the value out, in single quotes"));
        }
        values.extend(found.pop().map(|value| (name.to_owned(), value.into())));
    }
    Ok(values)
}
