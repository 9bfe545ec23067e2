//! Makes what a server printed fit to be shown.

use secrecy::{ExposeSecret, SecretString};

const HIDDEN: &str = "[redacted]";

/// The last `limit` bytes of `output`, without `secrets`, join tokens, private keys or control characters.
pub fn shown_end(output: &str, secrets: &[SecretString], limit: usize) -> String {
    let text = redact(output, secrets);
    let text = text.trim();
    let end = text.get(text.ceil_char_boundary(text.len().saturating_sub(limit))..).unwrap_or(text);
    match end.split_once('\n') {
        Some((_, whole_lines)) if end.len() < text.len() => whole_lines.to_owned(),
        _ => end.to_owned(),
    }
}

fn redact(output: &str, secrets: &[SecretString]) -> String {
    let mut text = output.replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "");
    for whole in secrets.iter().map(|secret| secret.expose_secret().trim()) {
        // The password after the last colon joins a node too, and K3s may print it alone; kubeadm
        // prints a bootstrap token's two halves apart.
        let parts = [
            Some(whole),
            whole.rsplit(':').next(),
            whole.rsplit('.').next().filter(|it| it.len() >= 16),
        ];
        for secret in parts.into_iter().flatten().filter(|secret| !secret.is_empty()) {
            text = text.replace(secret, HIDDEN);
        }
    }
    without_private_keys(&without_k3s_tokens(&text))
}

/// Whatever has the form `K10<hash>::<credentials>`, such as a token that has since been rotated.
fn without_k3s_tokens(text: &str) -> String {
    let mut kept = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once("K10") {
        kept += before;
        match after.trim_start_matches(|c: char| c.is_ascii_hexdigit()).strip_prefix("::") {
            Some(secret) => {
                kept += HIDDEN;
                rest = secret.trim_start_matches(|c: char| !c.is_whitespace() && c != '"');
            }
            None => {
                kept += "K10";
                rest = after;
            }
        }
    }
    kept + rest
}

/// A key whose BEGIN or END was cut off takes all the text on that side with it.
fn without_private_keys(text: &str) -> String {
    let mut kept = String::new();
    let (mut rest, mut inside) = (text, false);
    while let Some((before, after)) = rest.split_once("-----") {
        let marker = after.split_once("-----").filter(|(label, _)| label.ends_with("PRIVATE KEY"));
        match marker {
            Some((label, after)) if label.starts_with("BEGIN ") => {
                if !inside {
                    kept.extend([before, HIDDEN]);
                }
                (rest, inside) = (after, true);
            }
            Some((label, after)) if label.starts_with("END ") => {
                if !inside {
                    HIDDEN.clone_into(&mut kept);
                }
                (rest, inside) = (after, false);
            }
            _ => {
                if !inside {
                    kept.extend([before, "-"]);
                }
                rest = rest.get(before.len() + 1..).unwrap_or_default();
            }
        }
    }
    if inside { kept } else { kept + rest }
}

#[cfg(test)]
mod tests {
    use geass_host::SystemRandom;

    use super::*;
    use crate::ssh::KeyPair;

    #[test]
    fn a_token_is_hidden_whole_in_part_and_by_its_form() {
        let log = "a K10ab::server:hunter2 b hunter2 c \"K10cd::server:older\" K10 d\u{1b}\r\n";
        assert_eq!(
            shown_end(log, &["K10ab::server:hunter2\n".into()], 100),
            "a [redacted] b [redacted] c \"[redacted]\" K10 d"
        );
        assert_eq!(shown_end("plain ------- text", &["".into()], 100), "plain ------- text");
    }

    #[test]
    fn no_cut_shows_part_of_a_secret() {
        let key = KeyPair::generate(&SystemRandom).unwrap().private;
        let log = format!("é--{key}ZZZZZZZZ {}é", key.replace('\n', "\\n"));
        assert_eq!(shown_end(&log, &[], 999), "é--[redacted]\nZZZZZZZZ [redacted]\\né");
        let lines: Vec<_> = key.lines().filter(|line| line.len() > 60).collect();
        for cut in (0..log.len()).filter(|cut| log.is_char_boundary(*cut)) {
            let (head, tail) = log.split_at(cut);
            for (text, limit) in [(head, 999), (tail, 999), (&log, cut)] {
                let shown = shown_end(text, &["ZZZZZZZZ".into()], limit);
                assert!(shown.len() <= limit && !lines.iter().any(|line| shown.contains(line)));
            }
            assert!(!shown_end(&log, &["ZZZZZZZZ".into()], cut).contains('Z'));
        }
    }
}
