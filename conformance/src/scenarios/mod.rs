//! The scenarios. None names a cloud: each goes by the manifest and by what the simulation offers.

mod absence;
mod endurance;
mod errors;
mod field;
mod firewall_removal;
pub(crate) mod firewall_rules;
pub(crate) mod firewalls;
mod lag;
mod life;
mod logging;
mod offers;
mod options;
mod ownership;
mod pages;

use std::pin::Pin;

pub(crate) use self::firewalls::expect_guarded;
use crate::harness::Harness;
use crate::verdict::Verdict;

type Script = for<'a> fn(&'a Harness) -> Pin<Box<dyn Future<Output = Verdict> + 'a>>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Replay {
    /// Recorded whenever recording is on.
    Main,
    /// It could be replayed, and is recorded where it was asked for by name, or ran at a real cloud.
    Possible,
    /// It runs calls side by side, injects faults, or looks inside the simulation.
    Never,
}

pub(crate) struct Scenario {
    pub name: &'static str,
    pub rule: &'static str,
    pub replay: Replay,
    pub script: Script,
}

macro_rules! scenarios {
    ($($name:literal, $replay:ident, $script:path, $rule:literal;)*) => {
        &[$(Scenario { name: $name, rule: $rule, replay: Replay::$replay, script: |harness| Box::pin($script(harness)) }),*]
    };
}

pub(crate) const ALL: &[Scenario] = scenarios! {
    "verify", Main, life::verify, "verify names the account, and changes nothing.";
    "sizes", Main, life::sizes, "sizes lists each size once, with processors, memory and, where the manifest says so, a price.";
    "offers", Possible, offers::offers, "The offers are the sizes of `sizes`, once for each way to buy, and a spot offer costs no more than its size.";
    "offered-sizes", Never, offers::unusual_sizes, "A size that is offered with GPUs, or as retiring, can be made.";
    "listed-regions", Never, offers::regions, "Each region that is listed as available has sizes, and takes a machine.";
    "listed-images", Never, offers::images, "Each listed image can be made into a machine of its architecture.";
    "prices-denied", Never, offers::prices_denied, "A price list that is refused loses only prices, with a warning.";
    "interruption", Never, offers::interruption, "A spot machine that the cloud is taking back is reported, and neither its neighbour nor its name's next machine.";
    "life-cycle", Main, life::life_cycle, "A machine is made once, runs, is found by get and list, and is gone when delete says so.";
    "first-request-wins", Possible, life::first_request_wins, "A second attempt at a name adopts the first one's machine, and says so.";
    "name-reuse", Possible, life::name_reuse, "Once its machine is gone, a name makes a new machine.";
    "early-delete", Possible, life::early_delete, "A machine deleted as soon as it is accepted leaves nothing billing.";
    "unknown-ids", Possible, life::unknown_ids, "An id that names no machine is gone or invalid, and stays text in a URL.";
    "unknown-size", Possible, life::unknown_size, "A size that does not exist is refused, and nothing is made.";
    "regions", Possible, life::regions, "An id is enough to find a machine in any region, and list covers every region given.";
    "twenty-side-by-side", Never, life::side_by_side, "Twenty creates at once make twenty machines, each behind the right rules.";
    "one-name-side-by-side", Never, life::one_name_side_by_side, "Several creates of one name at once make one machine.";
    "labels", Possible, ownership::labels, "A machine carries Geass's labels and the user's, whole.";
    "pools", Possible, ownership::pools, "list by pool gives that pool's machines and no others.";
    "odd-names", Possible, ownership::odd_names, "Every valid name works: the shortest, the longest, and those that start alike.";
    "other-cluster", Possible, ownership::other_cluster, "Another cluster's machine is never listed, adopted or deleted.";
    "every-cluster", Never, ownership::every_cluster, "Asked for every cluster, list gives all that Geass made, and nothing else.";
    "unlabelled-machine", Never, ownership::unlabelled, "A machine without the cluster's labels is never listed, adopted or deleted.";
    "attached-things", Never, ownership::attached_things, "A disk or an address that a person attached outlives the machine.";
    "as-the-cloud-holds-it", Never, options::as_held, "The cloud gets the user data and labels unchanged, and the driver reports what the cloud holds.";
    "disk-size", Never, options::disk_size, "A machine boots from the whole disk of its size, or from at least 20 GB where the size has none.";
    "spot", Never, options::spot, "spot makes a spot machine where the manifest says so, and is ignored elsewhere.";
    "reclaimed", Never, options::reclaimed, "A machine that the cloud takes away is not reported as running, and what is left of it can be deleted.";
    "arm64", Never, options::arm64, "An Arm size gets an Arm image.";
    "image", Never, options::image, "A named image is used.";
    "private-address", Never, options::private_address, "A machine that is asked for a private address reports it.";
    "provider-id", Possible, options::provider_id, "create, get and list give a machine the same provider id, and no two machines share one.";
    "settings", Never, options::settings, "Each setting of the manifest takes effect at the cloud.";
    "unusual-accounts", Never, options::unusual_accounts, "In an unusual account, a machine works or is refused for good, with a reason.";
    "firewall-rules", Never, firewalls::rules, "Only the control plane reaches SSH and the kubelet, and the machine's own connections work.";
    "firewall-pod-replies", Never, firewalls::pod_replies, "A pod's connection gets its answers, whichever source port it was given.";
    "firewall-without-control-plane", Never, firewalls::without_control_plane, "With no control plane address, SSH alone is open to anywhere.";
    "firewall-kept-equal", Never, firewalls::kept_equal, "Geass's rules follow what the cluster needs, and others' rules stay.";
    "firewalls-independent", Never, firewall_rules::independent, "Making or changing one firewall never changes another, however alike their names.";
    "firewall-ranges", Never, firewall_rules::ranges, "A firewall lets in exactly its ports and networks, and with no rule nothing.";
    "firewall-apply", Never, firewall_rules::apply, "apply makes Geass's rules exact, keeps a person's, and writes nothing when nothing differs.";
    "firewall-create-only-adds", Never, firewall_rules::create_only_adds, "A create with outdated rules removes none.";
    "firewall-limits", Never, firewall_rules::limits, "As many rules as the manifest says fit beside a person's, and can all be swapped while SSH stays open.";
    "firewall-private-network", Never, firewall_rules::private_network, "A stranger on the private network is refused if, and only if, the manifest says `filters_private`.";
    "firewall-members", Never, firewall_rules::members, "A rule for the cluster lets in the private address of each of its machines, and of no other.";
    "firewall-shared", Never, firewall_rules::shared, "The firewall of machines whose request named none can be changed and removed.";
    "firewall-remove", Never, firewall_removal::remove, "remove waits for the firewall's machines, leaves nothing behind, and touches no other cluster's.";
    "firewall-remove-keeps-rule", Never, firewall_removal::with_a_persons_rule, "remove ends, and a person's rule outlives it.";
    "firewall-remove-during-create", Never, firewall_removal::during_a_create, "A machine that is made while its firewall is being removed runs behind that firewall.";
    "named-firewall", Never, firewalls::named, "A firewall that the user names is used and never changed.";
    "full-firewall", Never, firewalls::full, "A machine for which the user's firewall has no room is refused before it is made.";
    "control-plane-firewall", Never, firewalls::control_plane, "Each machine's access to the control plane opens and closes alone, and others' rules stay.";
    "error-credentials", Main, errors::credentials, "Refused credentials are `credentials` in every call.";
    "error-permission", Possible, errors::permission, "Credentials that may only read are `permission` in a write.";
    "error-quota", Main, errors::quota, "An account at its limit is `quota`, at once or as the machine's failure.";
    "error-capacity", Possible, errors::capacity, "A stock-out is `capacity`, and a fallback size then works under the same name.";
    "error-throttled", Possible, errors::throttled, "Throttling is `throttled`, with a wait.";
    "lost-create-reply", Never, field::lost_create_reply, "When the answer to a create is lost, the repeat finds the machine, without a run of refusals.";
    "not-visible-yet", Possible, field::not_visible_yet, "A machine that reads do not show yet is not gone, and is not made twice.";
    "late-labels", Never, lag::late_labels, "A new machine whose labels do not show yet is pending: not somebody else's, and not made twice.";
    "repeat-by-id", Never, lag::repeat_by_id, "A repeated create that is given the machine's id finishes it, however long lists lag.";
    "throttled-halfway", Never, field::throttled_halfway, "Under throttling, callers are told how long to wait, and no machine is lost.";
    "never-started", Possible, field::never_started, "A machine that fails after it was accepted gives the cloud's reason.";
    "undo-refused", Never, field::undo_refused, "A refused create reports the refusal, and what it left stays findable.";
    "disk-outlives-machine", Never, field::disk_outlives_machine, "While anything of a machine bills, get and list show it, wherever a delete was cut off.";
    "busy-on-delete", Possible, field::busy_on_delete, "Deleting a busy machine is in progress: neither gone nor a lasting failure.";
    "many-pages", Never, field::many_pages, "list and the look-up before a create reach the last page, and a failed page is an error.";
    "unreachable-is-not-gone", Never, field::unreachable_is_not_gone, "Only the cloud's own statement means that a machine is gone.";
    "foreign-not-found", Never, absence::foreign_not_found, "A 404 that is not in the cloud's own words for a missing machine never means gone.";
    "other-not-found", Never, absence::other_not_found, "The cloud's error for some other missing thing never means that the machine is gone.";
    "being-deleted", Never, absence::being_deleted, "While a machine is being deleted, get and delete do not fail for good.";
    "second-machine-of-an-attempt", Never, absence::second_machine_of_an_attempt, "A repeated create whose first machine was taken away does not hide what that one left.";
    "stock-out-or-server-fault", Never, field::stock_out_or_server_fault, "A stock-out is not retried in a tight loop, and any other 500 is temporary.";
    "idle-allowance", Never, endurance::idle_allowance, "An idle pass costs no request for each machine, and leaves the allowance mostly unused.";
    "token-expiry", Never, endurance::token_expiry, "A token is renewed unnoticed, and not for every call.";
    "foreign-things", Never, field::foreign_things, "Being unused or similarly named never proves ownership.";
    "reply-never-ends", Never, field::reply_never_ends, "A call that gets no reply ends and counts as possibly done, while others go on.";
    "secrets-in-the-log", Never, logging::secrets_in_the_log, "No secret is shown when logging is at its most verbose and the cloud repeats each request.";
};

pub(crate) fn named(name: &str) -> Option<&'static Scenario> {
    ALL.iter().find(|scenario| scenario.name == name)
}
