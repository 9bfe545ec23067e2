//! The commands that talk to Kubernetes. A control plane is dear, so scenarios share one.

mod connections;
mod doctor;
mod dry_runs;
mod helm;
mod nodes;
mod pools;
mod removals;
mod set_up;
mod sources;
mod uninstall;
mod with_operator;

use geass_test_cluster::{Geass, Kind, SERVER_URL, TestCluster, join_token, test};
use serde_json::{Value, json};

use crate::support::{assert_has, geass};

struct User<'a> {
    cluster: &'a TestCluster,
    geass: Geass,
}

impl<'a> User<'a> {
    fn new(cluster: &'a TestCluster) -> Self {
        Self { cluster, geass: geass(cluster) }
    }

    #[track_caller]
    fn ok(&self, line: &str) -> String {
        self.geass.run(line).ok()
    }

    /// What a command that must succeed says on standard error.
    #[track_caller]
    fn notes(&self, line: &str) -> String {
        let ran = self.geass.run(line);
        assert_eq!(ran.code, Some(0), "{ran:?}");
        ran.err
    }

    #[track_caller]
    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{line} -o json"))).unwrap()
    }

    /// The message of a command that must fail with that kind, and with `words` in it.
    #[track_caller]
    fn fails(&self, line: &str, kind: &str, words: &str) -> String {
        let ran = self.geass.run(&format!("{line} -o json"));
        assert_eq!(ran.code, Some(if kind == "usage" { 2 } else { 1 }), "{line}: {ran:?}");
        let error = &serde_json::from_str::<Value>(&ran.out).unwrap()["error"];
        let message = error["message"].as_str().unwrap();
        assert_eq!(error["kind"], kind, "{line}: {message}");
        assert_has(message, words);
        message.to_owned()
    }

    fn init(&self) -> Value {
        self.cluster.write("token", &format!("\u{feff}{}\r\n", join_token()));
        self.json(&format!("operator init --server-url {SERVER_URL} --token-file token"))
    }

    /// The flags that add a connection to that simulation.
    fn connection_flags(&self, cloud: &geass_test_cluster::Cloud) -> String {
        let (info, provider, url) = (cloud.info(), &cloud.provider, &cloud.url);
        let region = info["region"].as_str().unwrap();
        let mut flags = format!("--provider {provider} --endpoint {url} --region {region}");
        for (key, value) in info["credentials"].as_object().unwrap() {
            self.cluster.write(&format!("{provider}-{key}"), value.as_str().unwrap());
            flags += &format!(" --credential-file {key}={provider}-{key}");
        }
        flags
    }

    #[track_caller]
    fn object(&self, kind: Kind, name: &str) -> Value {
        self.cluster.api.get(kind, name).unwrap_or_else(|| panic!("there is no {name}"))
    }

    #[track_caller]
    fn secret(&self, name: &str, key: &str) -> String {
        use base64::Engine;
        let secret = self.object(geass_test_cluster::kind::SECRET, name);
        let bytes =
            base64::engine::general_purpose::STANDARD.decode(secret["data"][key].as_str().unwrap());
        String::from_utf8(bytes.unwrap()).unwrap()
    }

    /// Writes a status, as the operator would.
    fn set_status(&self, kind: Kind, name: &str, status: Value) {
        self.cluster.api.patch(kind, &format!("{name}/status"), json!({"status": status}));
    }
}

#[test]
fn commands_check_their_input_and_write_what_was_asked() {
    test(|cluster| {
        let (user, cloud) = (User::new(cluster), cluster.cloud("hetzner"));
        set_up::a_cluster_that_cannot_be_used_says_why(&user);
        set_up::init_can_be_repeated(&user);
        set_up::a_user_without_rights_is_told(&user);
        connections::a_connection_is_kept_when_no_operator_answers(&user, &cloud);
        connections::the_store_follows_the_flags_and_the_saved_default(&user, &cloud);
        connections::an_update_keeps_what_it_was_not_given(&user, &cloud);
        connections::a_vendors_file_reaches_the_secret(&user, &cloud);
        connections::approval_and_confirmation_need_consent(&user);
        pools::every_flag_reaches_its_field(&user);
        pools::a_wrong_pool_is_refused_with_the_cure(&user);
        sources::every_flag_reaches_its_field(&user);
        pools::options_are_checked_set_and_taken_out(&user);
        pools::an_inventory_comes_from_files(&user);
        pools::show_tells_the_status_and_the_reasons(&user);
        nodes::add_checks_before_it_writes(&user);
        nodes::tag_changes_only_what_is_given(&user);
        nodes::logs_cannot_act_on_the_terminal(&user);
        dry_runs::nothing_is_written(&user, &cloud);
        dry_runs::the_server_checks_it_too(&user);
        removals::an_update_asks_only_if_it_makes_nodes_go(&user);
        removals::consent_is_to_that_very_set_of_nodes(&user);
        removals::a_removal_tells_the_operator_who_asked(&user);
        pools::show_finds_a_volume_copy_on_the_last_page(&user);
        connections::one_in_use_is_not_removed(&user);
    });
}
