//! Damaged replies into every driver. An error is fine; a trap, a hang or a false `gone` is not.

use std::sync::{Arc, Mutex};

use fastrand::Rng;
use geass_host::Driver;
use geass_host::ReadPrices;
use geass_host::transport::{Request, Response};
use geass_model::{Deletion, ErrorKind, ListRequest, MachineRef, Result, State};
use geass_sim::GATEWAY_BODIES;
use serde_json::{Value, json};

use crate::cloud::{A_WHILE, Cloud};
use crate::{Findings, HOST, built_in, driver_ids, mutate, seeds};

const STATUSES: [u16; 13] = [200, 202, 204, 206, 301, 304, 400, 403, 404, 409, 410, 429, 503];

/// What was done to a reply.
#[derive(Clone, Default)]
struct Damage {
    story: String,
    /// The reply is still one that the cloud could send, so a driver may believe it.
    is_credible: bool,
    /// It is the cloud's very word for "gone".
    is_conclusive: bool,
}

fn damage(rng: &mut Rng, request: &Request, reply: &mut Response) -> Damage {
    let (mut is_credible, mut is_conclusive, old_status) = (false, false, reply.status);
    let what = match rng.u8(..12) {
        0 => {
            reply.body.truncate(rng.usize(..=reply.body.len()));
            format!("cut to {} bytes", reply.body.len())
        }
        1 | 2 => {
            let body = *mutate::pick(rng, &GATEWAY_BODIES);
            reply.body = body.into();
            format!("the body {body}")
        }
        3 => {
            let body = *mutate::pick(rng, &GATEWAY_BODIES);
            (reply.status, reply.body) = (*mutate::pick(rng, &STATUSES), body.into());
            // By the webhook's contract, a 404 is all that says "gone".
            is_conclusive = reply.status == 404 && request.addresses.is_some();
            format!("{} with the body {body}", reply.status)
        }
        4 => {
            let (open, close) =
                *mutate::pick(rng, &[("[", "]"), ("<a>", "</a>"), ("{\"a\":", "}")]);
            reply.body = (open.repeat(5000) + &close.repeat(5000)).into();
            format!("nested {open}")
        }
        5 => {
            let count = reply.headers.len().max(1);
            let Some((name, value)) = reply.headers.get_mut(rng.usize(..count)) else {
                return Damage::default();
            };
            *value = mutate::text(rng, value);
            format!("the header {name}: {value:?}")
        }
        6 => {
            is_credible = true;
            reply.body = mutate::bytes(rng, &reply.body);
            "some bytes".to_owned()
        }
        _ => {
            is_credible = true;
            change_one_value(rng, &mut reply.body)
        }
    };
    Damage {
        story: format!("{request:?} ({old_status}) got {what}"),
        is_credible: is_credible || is_conclusive,
        is_conclusive,
    }
}

fn change_one_value(rng: &mut Rng, body: &mut Vec<u8>) -> String {
    if let Ok(mut document) = serde_json::from_slice::<Value>(body) {
        let pointer = mutate::json(rng, &mut document);
        *body = document.to_string().into();
        return format!(
            "{pointer} = {:.80}",
            document.pointer(&pointer).map_or("nothing".into(), Value::to_string)
        );
    }
    let mut document = String::from_utf8_lossy(body).into_owned();
    let element = mutate::xml_leaf(rng, &mut document);
    *body = document.into();
    format!("the element {element:?}")
}

struct Case<'a> {
    cloud: Cloud,
    rng: Rng,
    seed: u64,
    findings: &'a mut Findings,
}

impl Case<'_> {
    /// Damages one of the call's first `requests` replies, and sometimes every later one alike.
    async fn damaged<T>(
        &mut self,
        name: &str,
        requests: u32,
        call: impl AsyncFnOnce(&Cloud) -> Result<T>,
    ) -> (Result<T>, Damage) {
        let (mut to_pass, lasting) = (self.rng.u32(..requests), self.rng.u8(..4) == 0);
        let (dice, done) = (self.rng.fork(), Arc::new(Mutex::new(None::<Damage>)));
        let record = Arc::clone(&done);
        let tamper = move |request: &Request, reply: &mut Response| {
            let mut done = record.lock().unwrap();
            if to_pass > 0 {
                to_pass -= 1;
            } else if done.is_none() || lasting {
                let new = damage(&mut dice.clone(), request, reply);
                let all = done.get_or_insert_default();
                all.is_credible |= new.is_credible;
                all.is_conclusive |= new.is_conclusive;
                if all.story.len() < 1000 {
                    all.story += &format!("{}; ", new.story);
                }
            }
        };
        let outcome = self.cloud.tampered(tamper, call(&self.cloud)).await;
        let done = done.lock().unwrap().take().unwrap_or_default();
        // The host also refuses, as a fault, a machine whose label was damaged. That is no trap.
        if let Err(error) = &outcome
            && !error.message.contains("lacks the label")
            && error.kind == ErrorKind::DriverFault
        {
            self.report(
                &format!("{name}: {:.60}", error.message),
                &format!("{}{error}", done.story),
            );
        }
        // A wait that the reply asked for must not spare the next call.
        tokio::time::sleep(A_WHILE * 10).await;
        (outcome, done)
    }

    fn report(&mut self, kind: &str, story: &str) {
        let driver = &self.cloud.connection.manifest().id;
        self.findings.add(format!("{driver} {kind}"), self.seed, story);
    }

    /// The first reply about a machine that runs is never believed when it is merely credible.
    async fn get(&mut self, machine: &MachineRef, requests: u32) {
        let (got, damage) =
            self.damaged("get", requests, async |it| it.connection.get(machine).await).await;
        let believable = damage.is_conclusive || (damage.is_credible && requests > 1);
        if got.is_ok_and(|it| it.state == State::Gone)
            && !believable
            && !self.cloud.billing().is_empty()
        {
            self.report("get: a false gone", &damage.story);
        }
    }

    async fn live(&mut self) {
        let machine = self.cloud.launch("web").await;
        let listing = ListRequest::new(machine.cluster.clone());
        for _ in 0..6 {
            self.get(&machine, 1).await;
        }
        self.get(&machine, 3).await;
        for _ in 0..3 {
            let _ = self.damaged("list", 3, async |it| it.connection.list(&listing).await).await;
        }
        let _ = self.damaged("verify", 3, async |it| it.connection.verify().await).await;
        let _ = self.damaged("sizes", 3, async |it| it.connection.sizes(None).await).await;
        self.offers(&machine).await;

        if self.rng.bool() {
            // What outlives its server is found in other ways.
            self.end_server(&machine).await;
        }
        for _ in 0..4 {
            let before = self.cloud.billing();
            let delete = async |it: &Cloud| it.connection.delete(&machine).await;
            let (deleted, damage) = self.damaged("delete", 4, delete).await;
            let left = self.cloud.billing();
            if deleted == Ok(Deletion::Gone) && !damage.is_credible && !left.is_empty() {
                self.report(
                    "delete: a false gone",
                    &format!("{}{before:?} then {left:?}", damage.story),
                );
            }
            self.get(&machine, 3).await;
        }
        for name in ["a", "b", "c"] {
            let create = async |it: &Cloud| it.create(name, &mut it.connection.new_attempt()).await;
            let _ = self.damaged("create", 10, create).await;
        }
    }

    async fn offers(&mut self, machine: &MachineRef) {
        let priced = async |it: &Cloud| it.connection.offers(None, ReadPrices::Always).await;
        let (offers, damage) = self.damaged("offers", 10, priced).await;
        // The host makes a warning of every failure of a price list, a trap included.
        let is_trap = |warning: &&String| {
            ["crashed", "panicked", "(limit `"].iter().any(|it| warning.contains(it))
        };
        if let Some(trap) = offers.unwrap_or_default().warnings.iter().find(is_trap) {
            self.report("prices: a trap", &format!("{}{trap}", damage.story));
        }
        let _ = self.damaged("regions", 2, async |it| it.connection.regions().await).await;
        let _ = self.damaged("images", 2, async |it| it.connection.images(None).await).await;
        let notices =
            async |it: &Cloud| it.connection.interruptions(std::slice::from_ref(machine)).await;
        let _ = self.damaged("interruptions", 1, notices).await;
    }

    /// Takes a delete as far as its first write.
    async fn end_server(&self, machine: &MachineRef) {
        let mut written = false;
        let cut_off = move |request: &Request, reply: &mut Response| {
            written |= request.access == geass_model::manifest::Access::Write;
            if written {
                (reply.status, reply.body) = (500, Vec::new());
            }
        };
        let _ = self.cloud.tampered(cut_off, self.cloud.connection.delete(machine)).await;
        tokio::time::sleep(A_WHILE).await;
    }
}

async fn one_life(driver: &Driver, seed: u64, findings: &mut Findings) {
    Case { cloud: Cloud::new(driver), rng: Rng::with_seed(seed), seed, findings }.live().await;
}

#[tokio::test(start_paused = true)]
async fn fuzz_damaged_replies_end_in_no_trap_hang_or_false_gone() {
    let mut findings = Findings::default();
    for id in driver_ids() {
        let driver = HOST.load(&built_in(id)).unwrap();
        for seed in seeds(12) {
            one_life(&driver, seed, &mut findings).await;
        }
    }
    findings.assert_none();
}

#[tokio::test(start_paused = true)]
async fn numbered_pages_that_are_empty_and_never_end_are_an_error() {
    for (id, member, endless) in [
        ("linode", "pages", json!(u32::MAX)),
        ("digitalocean", "links", json!({"pages": {"next": "more"}})),
    ] {
        let cloud = Cloud::new(&HOST.load(&built_in(id)).unwrap());
        let promise_more = move |_: &Request, reply: &mut Response| {
            let mut page: Value = serde_json::from_slice(&reply.body).unwrap();
            page[member] = endless.clone();
            reply.body = page.to_string().into();
        };
        let listing = ListRequest::new("prod".parse().unwrap());
        let error =
            cloud.tampered(promise_more, cloud.connection.list(&listing)).await.unwrap_err();
        assert!(error.message.contains("is empty, and is not its last"), "{id}: {error:?}");
    }
}
