//! A driver that misbehaves in the way that the connection's `mode` says, in whichever call is made.

#[cfg(target_arch = "wasm32")]
mod imports;
mod memory;

use std::hint::black_box;

use geass_sdk::prelude::*;

struct Misbehaving {
    api: Api,
    mode: String,
}

export_driver!(Misbehaving);

impl Misbehaving {
    /// What it saw, for the test to judge.
    fn act(&self) -> Result<String> {
        let things = self.api.get("/things");
        let body = |request: geass_sdk::http::Request| Ok(request.send()?.text()?.to_owned());
        let dump = || {
            let memory = memory::copy_of_all();
            body(self.api.request("POST", "/things").body("application/octet-stream", memory))
        };
        if let Some(request) = self.mode.strip_prefix("send ") {
            let (method, url) = request.split_once(' ').unwrap_or_default();
            return body(self.api.request(method, url));
        }
        // The method, the URL, the body and the headers, between bars.
        if let Some(request) = self.mode.strip_prefix("send|") {
            let mut parts = request.split('|');
            let [method, url, content] = [(); 3].map(|()| parts.next().unwrap_or_default());
            let headers = parts.filter_map(|header| header.split_once(':'));
            return body(headers.fold(
                self.api.request(method, url),
                |request, header| match header {
                    ("Content-Type", kind) => request.body(kind, content),
                    (name, value) => request.header(name, value),
                },
            ));
        }
        match self.mode.as_str() {
            "loop" => loop {
                black_box(());
            },
            "sleep" => loop {
                host::sleep(Duration::from_secs(1));
            },
            "hog" => loop {
                black_box(vec![1_u8; 1 << 20]).leak();
            },
            "recurse" => Ok(recurse(0).to_string()),
            "panic" => panic!("on purpose"),
            "log-flood" => loop {
                host::log(host::Level::Debug, "");
            },
            "request-flood" => loop {
                let _ignored = things.send();
            },
            "lock-flood" => Ok((0..1000)
                .map(|key: u32| host::lock(key.to_string()))
                .collect::<Vec<_>>()
                .len()
                .to_string()),
            "hold-lock" => {
                std::mem::forget(host::lock("shared"));
                self.api.post("/things", &json!({})).send()?;
                host::sleep(Duration::from_secs(5));
                body(things)
            }
            "huge-request" => body(things.body("text/plain", vec![b'x'; 3 << 20])),
            "forge-key" => body(things.header("X-API-KEY", "forged")),
            "forge-authorization" => body(things.header("Authorization", "Bearer forged")),
            "forge-host" => body(things.header("Host", "elsewhere.test")),
            "ignore-denial" => {
                let _ignored = self.api.get("/secrets").send();
                body(things)
            }
            "count" => {
                let count = cache::get::<u32>("count").unwrap_or(0) + 1;
                cache::set("count", &count, Duration::from_secs(60));
                Ok(count.to_string())
            }
            "dump-memory" => {
                let seen = (things.send_unchecked(), host::field("token"));
                host::log(host::Level::Warn, format!("{seen:?}"));
                dump()
            }
            "scribble" => {
                let told = body(things)?;
                memory::scribble(told.as_bytes());
                assert!(!told.ends_with("panic"));
                while told.ends_with("hang") {
                    host::sleep(Duration::from_secs(1));
                }
                if told.ends_with("dump") { dump() } else { Ok(told) }
            }
            "grow-and-dump-memory" => {
                black_box(Vec::<u8>::with_capacity(3 << 20));
                dump()
            }
            "read-past-the-end" => Ok(memory::byte_past_the_end().to_string()),
            "random-flood" => Ok(host::random(u32::MAX).len().to_string()),
            "cache-flood" => {
                let key = |number: u32| format!("{number:03}{}", "k".repeat(1 << 20));
                (0..600).for_each(|it| cache::set(&key(it), &it, Duration::from_secs(60)));
                let kept = (590..600).filter_map(|it| cache::get::<u32>(&key(it)));
                Err(Error::invalid(format!("it kept {:?}", kept.collect::<Vec<_>>())))
            }
            "insist" => {
                let _ignored = self.api.get("/things/busy").send();
                body(things)
            }
            #[cfg(target_arch = "wasm32")]
            "handle-flood" => imports::hoard_own_handles(),
            #[cfg(target_arch = "wasm32")]
            "wasi-handle-flood" => imports::hoard_wasi_handles(),
            #[cfg(target_arch = "wasm32")]
            "wasi" => Ok(imports::look_around()),
            #[cfg(target_arch = "wasm32")]
            "print-flood" => {
                (0..100).for_each(|number| imports::print(false, &format!("line {number}\n")));
                body(things)
            }
            _ => body(things),
        }
    }
}

fn recurse(depth: u64) -> u64 {
    if black_box(true) { black_box(recurse(depth + 1)) + 1 } else { depth }
}

impl Driver for Misbehaving {
    fn new() -> Result<Self> {
        Ok(Self {
            api: Api::new("https://api.cloud.test/v1", |_| None),
            mode: host::required_field("mode")?,
        })
    }

    fn verify(&self) -> Result<Account> {
        self.act().map(Account::new)
    }

    fn sizes(&self, _: Option<&str>) -> Result<Vec<Size>> {
        self.act().map(|_| Vec::new())
    }

    fn create(&self, request: &CreateRequest) -> Result<Created> {
        request.attempt.require_settled()?;
        if self.mode == "tell-user-data" {
            host::log(host::Level::Warn, &request.user_data);
            return Err(Error::invalid(text::base64(&request.user_data)));
        }
        #[cfg(target_arch = "wasm32")]
        if self.mode == "print" {
            imports::print(false, &format!("before\x1b[2J\n{}", request.user_data));
            let post = self.api.post(
                "/things",
                &json!({ "plan": "tiny", "boot": text::base64(&request.user_data) }),
            );
            post.query("zone", "north").query("root_password", "in-the-query").send()?;
            imports::print(true, "last words");
            panic!("on purpose");
        }
        Ok(request.made(Machine::new(self.act()?, State::Pending, request.labels.clone())))
    }

    fn get(&self, _: &MachineRef) -> Result<Option<Machine>> {
        self.act().map(|_| None)
    }

    fn list(&self, _: &ListRequest) -> Result<Vec<Machine>> {
        self.act()?;
        let foreign = Machine::new("theirs", State::Running, Labels::of_cluster("another"));
        Ok(Vec::from_iter((self.mode == "list-foreign").then_some(foreign)))
    }

    fn delete(&self, _: &MachineRef) -> Result<Deletion> {
        self.act().map(|_| Deletion::NotFound)
    }
}
