//! What a machine runs at first boot: one login, its own host key, and no other secret.
//!
//! ```
//! use geass_model::cloud_init::FirstBoot;
//!
//! let mut boot = FirstBoot::new("web-1".parse()?);
//! boot.authorized_keys.push("ssh-ed25519 AAAA... me@laptop".into());
//! assert!(boot.render(&Default::default()).starts_with("#cloud-config\n"));
//! # Ok::<(), geass_model::Error>(())
//! ```

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::manifest::{UserData, UserDataForm};
use crate::{Error, Name, Result, cloud_config};

/// The one login of a machine. It has passwordless sudo.
pub const USER: &str = "geass";

const SUDO: &str = "ALL=(ALL) NOPASSWD:ALL";
const HOST_KEY_FILE: &str = "/etc/ssh/ssh_host_ed25519_key";
/// cloud-init gives these to the image's default user, and makes that user only if `users` lists it.
const DEFAULT_USERS_KEYS: &str = "ssh_authorized_keys";
const BOUNDARY: &str = "geass-part";
/// The user's lists are added to ours, and where both set one value, ours stays.
const MERGE: &str = "list(append)+dict(no_replace,recurse_list)+str()";

/// A machine's Ed25519 host key, in OpenSSH's formats.
#[derive(Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct HostKey {
    /// The `OPENSSH PRIVATE KEY` block. `Debug` leaves it out.
    pub private: String,
    /// `ssh-ed25519 AAAA...`
    pub public: String,
}

impl HostKey {
    /// A key of those two halves.
    pub fn new(private: impl Into<String>, public: impl Into<String>) -> Self {
        Self { private: private.into(), public: public.into() }
    }
}

impl fmt::Debug for HostKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HostKey").field("public", &self.public).finish_non_exhaustive()
    }
}

/// What makes a new machine reachable and recognisable.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FirstBoot {
    /// What the machine calls itself.
    pub hostname: Name,
    /// The OpenSSH public keys that may log in as [`USER`].
    pub authorized_keys: Vec<String>,
    /// Its only host key. With `None`, the machine makes its own, which nobody can pin.
    pub host_key: Option<HostKey>,
}

impl FirstBoot {
    /// No keys yet.
    pub fn new(hostname: Name) -> Self {
        Self { hostname, authorized_keys: Vec::new(), host_key: None }
    }

    /// The user data, in the form that the cloud takes. The same input gives the same text. Get
    /// `cloud` from [`Manifest::user_data_for`](crate::Manifest::user_data_for).
    pub fn render(&self, cloud: &UserData) -> String {
        match cloud.form {
            UserDataForm::CloudConfig => self.cloud_config(cloud, false),
            UserDataForm::Shell => self.script(cloud),
        }
    }

    /// The same with the user's `own` cloud-config or script, which takes effect after Geass's part.
    pub fn render_with(&self, cloud: &UserData, own: &str) -> Result<String> {
        let whole = own;
        let own = own.trim_start();
        // YAML tools put a document marker first, where cloud-init looks for its own line.
        let own = own.strip_prefix("---\n").map_or(own, str::trim_start);
        let kind = Kind::of(own)?;
        let needs_default_user = match kind {
            Kind::CloudConfig => {
                cloud_config::check(own, whole.lines().count() - own.lines().count())?;
                cloud_config::has_key(own, DEFAULT_USERS_KEYS)
            }
            Kind::Template => {
                cloud_config::check_template(own)?;
                cloud_config::template_has_key(own, DEFAULT_USERS_KEYS)
            }
            Kind::Script | Kind::Other => false,
        };
        match (cloud.form, kind) {
            (UserDataForm::CloudConfig, _) => {
                let ours = self.cloud_config(cloud, needs_default_user);
                Ok(multipart((Kind::CloudConfig, &ours), (kind, own)))
            }
            (UserDataForm::Shell, Kind::Script) => Ok(then_run(&self.script(cloud), own)),
            (UserDataForm::Shell, _) => Err(Error::invalid(
                "this cloud runs user data as a script; give one that starts with #!",
            )),
        }
    }

    fn cloud_config(&self, cloud: &UserData, with_default_user: bool) -> String {
        let commands = &cloud.first_boot;
        let mut lines = vec![
            "#cloud-config".to_owned(),
            format!("hostname: {}", yaml_quote(self.hostname.as_str())),
            "ssh_pwauth: false".to_owned(),
            "users:".to_owned(),
            format!("- name: {USER}"),
            "  shell: /bin/bash".to_owned(),
            "  lock_passwd: true".to_owned(),
            format!("  sudo: {}", yaml_quote(SUDO)),
        ];
        if !self.authorized_keys.is_empty() {
            lines.push("  ssh_authorized_keys:".to_owned());
            lines.extend(self.authorized_keys.iter().map(|key| format!("  - {}", yaml_quote(key))));
        }
        if with_default_user {
            lines.push("- default".to_owned());
        }
        if let Some(key) = &self.host_key {
            lines.extend([
                "ssh_deletekeys: true".to_owned(),
                "ssh_genkeytypes: [ed25519]".to_owned(),
                "ssh_keys:".to_owned(),
                format!("  ed25519_private: {}", yaml_quote(&ended(&key.private))),
                format!("  ed25519_public: {}", yaml_quote(&key.public)),
            ]);
        }
        if !cloud.append_files.is_empty() {
            lines.push("write_files:".to_owned());
        }
        for (path, text) in &cloud.append_files {
            lines.extend([
                format!("- path: {}", yaml_quote(path)),
                format!("  content: {}", yaml_quote(text)),
                "  append: true".to_owned(),
            ]);
        }
        if !commands.is_empty() {
            lines.push("runcmd:".to_owned());
            lines.extend(commands.iter().map(|command| format!("- {}", yaml_quote(command))));
        }
        lines.join("\n") + "\n"
    }

    /// It has no `set -e`: as under cloud-init, one failed step must not cost the login.
    fn script(&self, cloud: &UserData) -> String {
        let commands = &cloud.first_boot;
        let (name, home) = (shell_quote(self.hostname.as_str()), format!("/home/{USER}"));
        let mut sshd = "PasswordAuthentication no\nKbdInteractiveAuthentication no\n".to_owned();
        let mut lines = vec![
            "#!/bin/sh".to_owned(),
            "umask 022".to_owned(),
            format!("echo {name} >/etc/hostname"),
            format!("hostname {name}"),
            format!("id {USER} >/dev/null 2>&1 || useradd -m -s /bin/bash -p '*' {USER}"),
            format!("mkdir -p /etc/sudoers.d /etc/ssh/sshd_config.d {home}/.ssh"),
            write_file(&format!("/etc/sudoers.d/{USER}"), &format!("{USER} {SUDO}")),
            write_file(&format!("{home}/.ssh/authorized_keys"), &self.authorized_keys.join("\n")),
            format!("chmod 700 {home}/.ssh"),
            format!("chown -R {USER}: {home}/.ssh"),
        ];
        lines.extend(cloud.append_files.iter().map(|(path, text)| {
            let (path, text) = (shell_quote(path), shell_quote(text));
            format!("mkdir -p \"$(dirname {path})\" && printf %s {text} >>{path}")
        }));
        if let Some(key) = &self.host_key {
            sshd += &format!("HostKey {HOST_KEY_FILE}\n");
            lines.extend([
                "rm -f /etc/ssh/ssh_host_*key*".to_owned(),
                write_file(HOST_KEY_FILE, &key.private),
                write_file(&format!("{HOST_KEY_FILE}.pub"), &key.public),
            ]);
        }
        lines.push(write_file("/etc/ssh/sshd_config.d/00-geass.conf", &sshd));
        lines.push("systemctl restart ssh || systemctl restart sshd".to_owned());
        lines.extend(commands.iter().map(|command| format!("sh -c {}", shell_quote(command))));
        lines.join("\n") + "\n"
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    CloudConfig,
    Template,
    Script,
    /// cloud-init tells what it is by its first line.
    Other,
}

impl Kind {
    fn of(text: &str) -> Result<Self> {
        let first_line = text.lines().next().unwrap_or_default().trim_end().to_ascii_lowercase();
        match first_line.as_str() {
            line if line.starts_with("#!") => Ok(Self::Script),
            "#cloud-config" => Ok(Self::CloudConfig),
            "## template: jinja" => Ok(Self::Template),
            _ => Err(Error::invalid(
                "its first line must be #cloud-config, or #! and the script's interpreter",
            )),
        }
    }
}

fn mime_part(kind: Kind, name: &str, body: &str) -> String {
    let content_type = match kind {
        Kind::CloudConfig => "text/cloud-config",
        Kind::Template => "text/jinja2",
        Kind::Script => "text/x-shellscript",
        Kind::Other => "text/plain",
    };
    let head = format!(
        "--{BOUNDARY}\nContent-Type: {content_type}; charset=\"utf-8\"\n\
         Content-Disposition: attachment; filename=\"{name}\"\nMerge-Type: {MERGE}\n"
    );
    let body = ended(body);
    // cloud-init mangles other than ASCII in a part that is not encoded.
    if body.is_ascii() && !body.contains(BOUNDARY) {
        return format!("{head}\n{body}\n");
    }
    let lines: Vec<_> = body.as_bytes().chunks(57).map(|chunk| STANDARD.encode(chunk)).collect();
    format!("{head}Content-Transfer-Encoding: base64\n\n{}\n", lines.join("\n"))
}

fn ended(text: &str) -> String {
    if text.ends_with('\n') { text.to_owned() } else { format!("{text}\n") }
}

/// A command that writes a file which only its owner can read.
fn write_file(path: &str, text: &str) -> String {
    format!("(umask 077; printf %s {} >{path})", shell_quote(&ended(text)))
}

/// `text` as one word of a POSIX shell command. A repeated create is compared with the stored
/// request, which holds this output, so it must not change; `shlex` quotes differently.
#[doc(hidden)]
pub fn shell_quote(text: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-./:=@,+".contains(c);
    if !text.is_empty() && text.chars().all(plain) {
        return text.to_owned();
    }
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Somebody else's whole user data, with the commands that the cloud's images need run before it.
/// Where the cloud needs none, it is unchanged.
pub fn with_first_boot_commands(cloud: &UserData, theirs: &str) -> Result<String> {
    let script = format!("#!/bin/sh\n{}\n", cloud.first_boot.join("\n"));
    match cloud.form {
        UserDataForm::Shell if !theirs.is_empty() && !theirs.starts_with("#!") => Err(
            Error::invalid("this cloud runs user data as a script; give one that starts with #!"),
        ),
        _ if cloud.first_boot.is_empty() => Ok(theirs.to_owned()),
        _ if theirs.trim().is_empty() => Ok(script),
        UserDataForm::Shell => Ok(then_run(&script, theirs)),
        UserDataForm::CloudConfig if is_mime(theirs) => Ok(nest(&script, theirs.trim_start())),
        UserDataForm::CloudConfig => {
            let theirs = theirs.trim_start();
            Ok(multipart(
                (Kind::Script, &script),
                (Kind::of(theirs).unwrap_or(Kind::Other), theirs),
            ))
        }
    }
}

fn is_mime(text: &str) -> bool {
    let mut headers = text.trim_start().lines().take_while(|line| !line.is_empty());
    headers.any(|line| line.to_ascii_lowercase().starts_with("mime-version:"))
}

/// Our script, and then a whole MIME document as the second part.
fn nest(script: &str, document: &str) -> String {
    let mut boundary = "geass-outer".to_owned();
    while document.contains(&boundary) || script.contains(&boundary) {
        boundary = boundary.repeat(2);
    }
    format!(
        "Content-Type: multipart/mixed; boundary=\"{boundary}\"\nMIME-Version: 1.0\n\n\
         --{boundary}\nContent-Type: text/x-shellscript; charset=\"utf-8\"\n\
         Content-Disposition: attachment; filename=\"00-geass\"\n\n{script}\n\
         --{boundary}\n{}\n--{boundary}--\n",
        ended(document),
    )
}

fn multipart(ours: (Kind, &str), theirs: (Kind, &str)) -> String {
    format!(
        "Content-Type: multipart/mixed; boundary=\"{BOUNDARY}\"\nMIME-Version: 1.0\n\n\
         {}{}--{BOUNDARY}--\n",
        mime_part(ours.0, "geass", ours.1),
        mime_part(theirs.0, "user", theirs.1),
    )
}

fn then_run(ours: &str, theirs: &str) -> String {
    format!(
        "{ours}{}\nchmod 700 /root/geass-user-data\nexec /root/geass-user-data\n",
        write_file("/root/geass-user-data", theirs),
    )
}

/// A double-quoted YAML scalar in ASCII. JSON's would not do: YAML has no surrogate pairs.
fn yaml_quote(text: &str) -> String {
    let escaped = text.chars().map(|c| match c {
        '"' | '\\' => format!("\\{c}"),
        '\n' => "\\n".to_owned(),
        ' '..='~' => c.to_string(),
        _ => format!("\\U{:08x}", u32::from(c)),
    });
    format!("\"{}\"", escaped.collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    const AWKWARD: &str = "it's \"$(id)\" `id` \\ %s\nusers: [é]";

    fn boot() -> FirstBoot {
        let mut boot = FirstBoot::new("007".parse().unwrap());
        boot.authorized_keys.push("ssh-ed25519 USER me: #1".into());
        boot.host_key = Some(HostKey::new("BEGIN\nSECRET\nEND", "ssh-ed25519 HOST"));
        boot
    }

    fn cloud(form: UserDataForm) -> UserData {
        UserData { form, first_boot: vec!["ufw allow 10250/tcp".into()], ..UserData::default() }
    }

    #[test]
    fn the_cloud_config_holds_the_login_the_host_key_and_the_commands() {
        let expected = r#"#cloud-config
hostname: "007"
ssh_pwauth: false
users:
- name: geass
  shell: /bin/bash
  lock_passwd: true
  sudo: "ALL=(ALL) NOPASSWD:ALL"
  ssh_authorized_keys:
  - "ssh-ed25519 USER me: #1"
ssh_deletekeys: true
ssh_genkeytypes: [ed25519]
ssh_keys:
  ed25519_private: "BEGIN\nSECRET\nEND\n"
  ed25519_public: "ssh-ed25519 HOST"
runcmd:
- "ufw allow 10250/tcp"
"#;
        assert_eq!(boot().render(&cloud(UserDataForm::CloudConfig)), expected);
        assert!(!format!("{:?}", boot()).contains("SECRET"));
    }

    #[test]
    fn a_clouds_files_are_appended_to_in_both_forms() {
        for (form, expected) in [
            (
                UserDataForm::CloudConfig,
                "write_files:\n- path: \"/a b\"\n  content: \"c\\n\"\n  append: true\n",
            ),
            (UserDataForm::Shell, "printf %s 'c\n' >>'/a b'\n"),
        ] {
            let append_files = [("/a b".to_owned(), "c\n".to_owned())].into();
            let user_data = boot().render(&UserData { append_files, ..cloud(form) });
            assert!(user_data.contains(expected), "{user_data}");
        }
    }

    #[test]
    fn text_stays_text_in_yaml() {
        assert_eq!(yaml_quote(AWKWARD), r#""it's \"$(id)\" `id` \\ %s\nusers: [\U000000e9]""#);
    }

    #[cfg(unix)]
    #[test]
    fn text_stays_text_in_a_shell() {
        let sh = |args: &[&str]| std::process::Command::new("sh").args(args).output().unwrap();
        for text in [AWKWARD, "", "~", "a b", "*"] {
            let printed = sh(&["-c", &format!("printf '<%s>' {}", shell_quote(text))]).stdout;
            assert_eq!(String::from_utf8(printed).unwrap(), format!("<{text}>"));
        }
        let own = format!("#!/bin/sh\n{AWKWARD}");
        let script = boot().render_with(&cloud(UserDataForm::Shell), &own).unwrap();
        assert!(sh(&["-n", "-c", &script]).status.success());
        let steps = ["useradd", "USER", "SECRET", "PasswordAuthentication no", "ufw", "`id`"];
        assert!(steps.map(|step| script.find(step).unwrap()).is_sorted());
    }

    #[test]
    fn a_script_is_quoted_as_stored_requests_have_it() {
        let mut cloud = cloud(UserDataForm::Shell);
        cloud.first_boot = vec!["a=b,c".into()];
        let script = boot().render_with(&cloud, "#!/bin/sh\nsed 's/^a\\b//'").unwrap();
        let expected = r"sh -c a=b,c
(umask 077; printf %s '#!/bin/sh
sed '\''s/^a\b//'\''
' >/root/geass-user-data)";
        assert!(script.contains(expected), "{script}");
    }

    #[test]
    fn a_mistake_has_its_line_in_the_users_file_and_is_not_quoted() {
        let own = "\n---\n#cloud-config\na: b\npassword: hunter2: x\n";
        let error = boot().render_with(&cloud(UserDataForm::CloudConfig), own).unwrap_err();
        assert!(
            error.message.starts_with("line 5 ") && !error.message.contains("hunter2"),
            "{error}"
        );
    }

    #[test]
    fn the_users_part_follows_ours_and_cannot_end_the_document() {
        let cloud = cloud(UserDataForm::CloudConfig);
        let plain = boot().render_with(&cloud, "\n#cloud-config\npackages: [git]").unwrap();
        assert!(plain.contains(&boot().render(&cloud)));
        assert!(plain.ends_with(&format!(
            "Merge-Type: {MERGE}\n\n#cloud-config\npackages: [git]\n\n--{BOUNDARY}--\n"
        )));
        for own in ["#!/bin/sh\n--geass-part--\n", "#!/bin/sh\n# é\n"] {
            let document = boot().render_with(&cloud, own).unwrap();
            assert!(document.contains(&STANDARD.encode(own)));
            assert_eq!(document.matches("--geass-part").count(), 3);
        }
    }

    #[test]
    fn the_default_user_is_made_only_for_keys_that_are_meant_for_it() {
        for (own, is_made) in [
            ("#cloud-config\nssh_authorized_keys: [a]", true),
            ("#cloud-config\n{ssh_authorized_keys: [a]}", true),
            ("## template: jinja\n#cloud-config\nssh_authorized_keys: {{ a }}", true),
            ("#cloud-config\nusers:\n- name: b\n  ssh_authorized_keys: [a]", false),
            ("#!/bin/sh\nssh_authorized_keys: a", false),
        ] {
            let document = boot().render_with(&cloud(UserDataForm::CloudConfig), own).unwrap();
            assert_eq!(document.contains("me: #1\"\n- default\nssh_deletekeys"), is_made, "{own}");
        }
    }

    #[test]
    fn user_data_that_would_be_ignored_or_cost_the_login_is_refused() {
        for own in ["", "packages: [git]", "#cloud-config-archive", "#cloud-config\nmerge_how: x"] {
            assert!(boot().render_with(&cloud(UserDataForm::CloudConfig), own).is_err(), "{own}");
        }
        assert!(boot().render_with(&cloud(UserDataForm::Shell), "#cloud-config\n").is_err());
    }

    #[test]
    fn a_document_marker_is_dropped_and_a_false_space_is_found() {
        let render = |own: &str| boot().render_with(&cloud(UserDataForm::CloudConfig), own);
        assert_eq!(
            render("---\n#cloud-config\na: b").unwrap(),
            render("#cloud-config\na: b").unwrap()
        );
        for line in ["\tb: c", "  \u{a0}b: c", "- b:\u{a0}c", "-\u{a0}b"] {
            let error = render(&format!("#cloud-config\na:\n{line}")).unwrap_err();
            assert!(error.message.starts_with("line 3 "), "{error}");
            assert!(render(&format!("#cloud-config\na: |\n  all:\n  {line}\nd: e\u{a0}f")).is_ok());
        }
    }
}
