use std::io::{BufRead, BufReader};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use geass_host::transport::{HttpTransport, Request, Response, Transport};
use serde_json::Value;
use tokio::runtime::Runtime;

use crate::user::{Ran, User, finish, text};

pub struct Demo {
    child: Child,
    /// Its first line.
    pub info: Value,
    pub url: String,
    pub user: User,
    runtime: Runtime,
}

impl Demo {
    pub fn start() -> Self {
        let user = User::new();
        let log = std::fs::File::create(user.home().join("demo.log")).unwrap();
        let mut child = user.command("demo --dashboard -o json").stderr(log).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let info: Value = serde_json::from_str(&line).unwrap_or_else(|_| {
            panic!("{:?}", std::fs::read_to_string(user.home().join("demo.log")))
        });
        Self { url: text(&info["url"]), child, info, user, runtime: Runtime::new().unwrap() }
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.user.home().join("demo.log")).unwrap()
    }

    pub fn token(&self, role: &str) -> String {
        text(&self.info["tokens"][role])
    }

    /// `line` is a method and a path.
    pub fn http(&self, line: &str, headers: &[(&str, &str)], body: &str) -> Response {
        let (method, path) = line.split_once(' ').unwrap();
        let mut request = Request::new(method, &format!("{}{path}", self.url));
        request
            .headers
            .extend(headers.iter().map(|(name, value)| (name.to_string(), value.to_string())));
        (request.body, request.max_reply_bytes, request.addresses) =
            (body.into(), 1 << 24, Some(Vec::new()));
        self.runtime.block_on(HttpTransport::new(None).unwrap().send(&request)).unwrap()
    }

    /// The path is below `/api/v1`. An empty token is none.
    pub fn call(&self, token: &str, line: &str, body: &Value) -> (u16, Value) {
        let bearer = format!("Bearer {token}");
        let headers =
            Vec::from_iter((!token.is_empty()).then_some(("authorization", bearer.as_str())));
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let response = self.http(&line.replacen(' ', " /api/v1", 1), &headers, &body);
        (response.status, serde_json::from_slice(&response.body).unwrap())
    }

    /// The data of what an admin must be able to do.
    #[track_caller]
    pub fn ok(&self, line: &str, body: Value) -> Value {
        let (status, mut reply) = self.call(&self.token("admin"), line, &body);
        assert_eq!(status, 200, "{line}: {reply}");
        reply["data"].take()
    }

    pub fn get(&self, path: &str) -> Value {
        self.ok(&format!("GET {path}"), Value::Null)
    }

    /// What an admin must be refused, with that status and those words.
    #[track_caller]
    pub fn refuses(&self, line: &str, body: Value, status: u16, words: &str) -> Value {
        let (got, mut reply) = self.call(&self.token("admin"), line, &body);
        assert!(
            got == status && text(&reply["error"]["message"]).contains(words),
            "{line}: {got} {reply}"
        );
        reply["error"].take()
    }

    #[track_caller]
    pub fn until(&self, path: &str, holds: impl Fn(&Value) -> bool) -> Value {
        let deadline = Instant::now() + Duration::from_secs(180);
        loop {
            let data = self.get(path);
            if holds(&data) {
                return data;
            }
            assert!(Instant::now() < deadline, "{path}: {data}\n{}", self.log());
            std::thread::sleep(Duration::from_millis(250));
        }
    }

    /// A command with that role's token.
    pub fn run_as(&self, role: &str, line: &str) -> Ran {
        let mut command = self.user.command(line);
        finish(
            command
                .env("GEASS_URL", &self.url)
                .env("GEASS_TOKEN", self.token(role))
                .spawn()
                .unwrap(),
        )
    }

    /// One of the programs that `make test` installs.
    pub fn tool(&self, name: &str) -> Option<Command> {
        let Some(folder) = std::env::var_os("GEASS_WEB_TOOLS") else {
            println!("skipped: GEASS_WEB_TOOLS is not set; `make test` installs {name}");
            return None;
        };
        let mut command = Command::new(std::path::Path::new(&folder).join(name));
        command.env_clear().env("HOME", self.user.home()).current_dir(self.user.home());
        Some(command)
    }
}

impl Drop for Demo {
    fn drop(&mut self) {
        drop((self.child.kill(), self.child.wait()));
    }
}
