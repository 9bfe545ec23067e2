use serde::Serialize;
use serde_json::Value;

use super::{Bill, Labels, Packet, Request, Response, World};

/// Makes an account with no machines. The time is not known yet: date things `LONG_AGO`.
pub type Constructor = fn(&mut World) -> Box<dyn Cloud>;

/// A control's result. The error is a sentence for the caller.
pub type Outcome<T = ()> = Result<T, String>;

/// Whose firewall a control means.
#[derive(Clone, Copy)]
pub enum Subject<'a> {
    /// The machine of the node with this name.
    Node(&'a str),
    /// The control plane's firewall, as `info` names it.
    Target(&'a str),
}

/// The answer to `inspect`.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Inspection {
    pub running: bool,
    pub region: String,
    pub size: String,
    pub arch: String,
    pub image_arch: String,
    pub image: String,
    pub spot: bool,
    pub labels: Option<Labels>,
    pub user_data: String,
    #[serde(rename = "publicIPv4")]
    pub public_ipv4: Option<String>,
    #[serde(rename = "privateIPv4")]
    pub private_ipv4: Option<String>,
    pub settings: Labels,
    /// Given where the driver chooses the boot disk's size.
    pub disk_gb: Option<u64>,
}

/// The controls that act on any cloud's machines alike.
pub trait AnyFleet {
    fn make_busy(&mut self, world: &World, name: &str, until: u64) -> Outcome;

    /// Has the node's machine go at the next `sweep`.
    fn reclaim(&mut self, world: &World, name: &str) -> Outcome;

    fn make_foreign(&mut self, world: &mut World, name: &str) -> Outcome;
}

/// One vendor's API. The controls that only set a switch land in `World::switches`, which `api`
/// must honour; the others are the methods here.
pub trait Cloud: Send {
    /// The object of `/_sim/info`, without `version` and `controls`.
    fn info(&self, world: &World) -> Value;

    /// Those of `controls::ALL` that it does not answer. Most clouds issue no tokens.
    fn missing_controls(&self) -> &'static [&'static str] {
        &["expire-tokens"]
    }

    /// The controls beyond `controls::ALL` that it answers, since its vendor has that behaviour.
    fn extra_controls(&self) -> &'static [&'static str] {
        &[]
    }

    /// The vendor's error for a missing thing that is no machine, where that has a code of its own.
    fn other_not_found(&self) -> Option<Response> {
        None
    }

    /// The unusual states of an account that `quirk` can switch on.
    fn quirks(&self) -> &'static [&'static str] {
        &[]
    }

    /// Whether this public host name is one of the cloud's.
    fn serves(&self, host: &str) -> bool;

    fn fleet(&mut self) -> &mut dyn AnyFleet;

    /// Finishes whatever has come due by `world.now`. Runs before every request and control.
    fn settle(&mut self, world: &mut World);

    /// Answers an API request, authentication and token endpoints included.
    fn api(&mut self, world: &mut World, request: &Request) -> Response;

    fn billing(&self, world: &World) -> Vec<Bill>;

    /// The ids of the firewalls that are not foreign, and of what serves them, such as tags.
    fn firewall_ids(&self, _world: &World) -> Option<Vec<String>> {
        None
    }

    fn inspect(&self, world: &World, name: &str) -> Outcome<Inspection>;

    fn reclaim(&mut self, world: &mut World, name: &str) -> Outcome {
        self.fleet().reclaim(world, name)
    }

    /// The cloud gives notice that it is taking the node's spot machine, and takes it afterwards.
    fn interrupt(&mut self, _world: &mut World, _name: &str) -> Outcome {
        Err("this cloud's API gives no notice".into())
    }

    fn plant(&mut self, world: &mut World, cluster: &str, name: &str, count: usize) -> Outcome;

    fn disown(&mut self, world: &mut World, name: &str) -> Outcome {
        self.fleet().make_foreign(world, name)
    }

    /// A person attaches disks and addresses of their own to the node's machine.
    fn attach(&mut self, _world: &mut World, _name: &str) -> Outcome {
        Err("nothing can be attached at this cloud".into())
    }

    /// Puts the user's firewall one machine short of its limit.
    fn crowd_firewall(&mut self, _world: &mut World) -> Outcome {
        Err("this cloud's firewalls hold any number of machines".into())
    }

    fn plant_rule(&mut self, _world: &mut World, _subject: Subject) -> Outcome {
        Err("this cloud has no firewall".into())
    }

    fn probe(&self, _world: &World, _subject: Subject, _packet: &Packet) -> Outcome<bool> {
        Err("this cloud has no firewall".into())
    }

    /// Adds one running machine with these labels, as if a driver had made it long ago.
    fn populate(&mut self, _world: &mut World, _name: &str, _labels: Labels) -> Outcome {
        Err("this cloud cannot be populated".into())
    }
}

impl<'a> Subject<'a> {
    /// The node's name, at a cloud with no control plane firewall.
    pub fn node(self) -> Outcome<&'a str> {
        match self {
            Subject::Node(name) => Ok(name),
            Subject::Target(_) => Err("this cloud has no control plane firewall".into()),
        }
    }
}
