use std::fmt::Write;

use super::markup::escape;
use super::matrix::Grid;
use super::{Check, Outcome, Report, Step};

impl Report {
    /// One page with no script and no outside file: checks by drivers, each opening onto its requests.
    pub fn html(&self) -> String {
        let Grid { drivers, rows } = self.grid();
        let (mut body, mut panels) = (String::new(), String::new());
        let mut layer = None;
        for (first, cells) in rows {
            if layer.replace(first.layer) != Some(first.layer) {
                let span = drivers.len() + 1;
                let _ = writeln!(
                    body,
                    r#"<tr><th scope="rowgroup" colspan="{span}">{}</th></tr>"#,
                    first.layer
                );
            }
            let _ = write!(
                body,
                r#"<tr><th scope="row" title="{}">{}</th>"#,
                escape(&first.rule),
                escape(&first.name)
            );
            for cell in cells {
                body += &cell.map_or("<td></td>".into(), |check| {
                    format!("<td>{}</td>", link(check, &check.outcome.to_string()))
                });
                panels.extend(cell.map(panel));
            }
            body += "</tr>\n";
        }
        let heads: String = drivers
            .iter()
            .map(|driver| format!(r#"<th scope="col">{}</th>"#, escape(driver)))
            .collect();
        let failures = self.with_outcome(Outcome::Failed).map(|check| {
            link(check, &format!("&nbsp;{} {}&nbsp;", escape(&check.driver), escape(&check.name)))
        });
        format!(
            r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Geass conformance: {summary}</title>
<style>
{style}</style>
<h1>Geass conformance</h1>
<p>{summary}. Seed {seed}. Choose a result to see its rule and requests. A skipped check proves nothing.</p>
<p>{failures}</p>
<table>
<thead><tr><th></th>{heads}</tr></thead>
<tbody>
{body}</tbody>
</table>
{panels}</html>
"#,
            summary = self.summary(),
            style = include_str!("page.css"),
            seed = self.seed,
            failures = failures.collect::<Vec<_>>().join(" "),
        )
    }
}

fn anchor(check: &Check) -> String {
    escape(&format!("{}.{}", check.driver, check.name))
}

fn link(check: &Check, markup: &str) -> String {
    format!(r##"<a class="{}" href="#{}">{markup}</a>"##, check.outcome, anchor(check))
}

fn panel(check: &Check) -> String {
    let shown = match (check.steps.first(), check.steps.last()) {
        (Some(first), Some(last)) => {
            Some(format!("{} to {} of {}", first.number, last.number, check.requests))
        }
        _ => None,
    };
    let remark = Some(check.remark()).filter(|remark| !remark.is_empty());
    let facts = [
        ("Rule", Some(&check.rule)),
        (if check.outcome == Outcome::Skipped { "Why" } else { "Covered" }, remark.as_ref()),
        ("Expected", check.expected.as_ref()),
        ("Happened", check.happened.as_ref()),
        ("Repeat", check.repeat.as_ref()),
        ("Requests", shown.as_ref()),
    ];
    let facts = facts
        .into_iter()
        .filter_map(|(label, text)| Some(format!("<dt>{label}</dt><dd>{}</dd>", escape(text?))));
    format!(
        // A fragment that names nothing closes the panel and keeps the page where it is.
        "<section id=\"{}\"><a class=\"close\" href=\"#-\">Close</a><h2>{} {}<span class=\"{3}\">{3}</span></h2>\n<dl>{4}</dl><ol>\n{5}</ol></section>\n",
        anchor(check),
        escape(&check.driver),
        escape(&check.name),
        check.outcome,
        facts.collect::<String>(),
        check.steps.iter().map(item).collect::<String>(),
    )
}

fn item(step: &Step) -> String {
    let fault =
        step.fault.as_ref().map(|fault| format!(" <mark>injected: {}</mark>", escape(fault)));
    let line = format!(
        "{}: {} <b>{}</b>{}",
        escape(&step.call),
        escape(&step.request),
        escape(&step.answer),
        fault.unwrap_or_default()
    );
    let bodies = [("Sent", &step.request_body), ("Received", &step.reply_body)]
        .into_iter()
        .filter(|(_, body)| !body.is_empty());
    let bodies: String =
        bodies.map(|(label, body)| format!("<pre><b>{label}</b> {}</pre>", escape(body))).collect();
    let content = if bodies.is_empty() {
        line
    } else {
        format!("<details><summary>{line}</summary>{bodies}</details>")
    };
    format!("<li value=\"{}\">{content}</li>\n", step.number)
}
