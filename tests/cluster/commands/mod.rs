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

use geass_test_cluster::test;

use crate::user::User;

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
