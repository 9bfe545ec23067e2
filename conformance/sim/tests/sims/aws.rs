use serde_json::json;

use crate::account::{Reply, text};
use crate::signer::{Signer, form};

fn query(aws: &Signer, host: &str, pairs: &[(&str, &str)]) -> Reply {
    let request = http::Request::post(format!("https://{host}.amazonaws.com/"))
        .header("content-type", "application/x-www-form-urlencoded");
    aws.deliver(aws.sign(request.body(form(pairs).into()).unwrap()))
}

fn ec2(aws: &Signer, action: &str, pairs: &[(&str, &str)]) -> Reply {
    query(
        aws,
        "ec2.eu-north-1",
        &[&[("Action", action), ("Version", "2016-11-15")], pairs].concat(),
    )
}

fn identity(aws: &Signer) -> Reply {
    query(aws, "sts.eu-north-1", &[("Action", "GetCallerIdentity"), ("Version", "2011-06-15")])
}

fn elements(reply: Reply, name: &str) -> Vec<String> {
    let body = text(&reply.is(200));
    body.split(&format!("<{name}>"))
        .skip(1)
        .map(|rest| rest.split('<').next().unwrap().into())
        .collect()
}

/// Of two equal parameters the later wins.
fn launch(aws: &Signer, changes: &[(&str, &str)]) -> Reply {
    let image = text(&aws.info["image"]);
    let pairs = [
        ("ImageId", &*image),
        ("InstanceType", "t3.medium"),
        ("MinCount", "1"),
        ("MaxCount", "1"),
        ("ClientToken", "t1"),
        ("TagSpecification.1.ResourceType", "instance"),
        ("TagSpecification.1.Tag.1.Key", "geass-managed"),
        ("TagSpecification.1.Tag.1.Value", "true"),
        ("TagSpecification.1.Tag.2.Key", "geass-node"),
        ("TagSpecification.1.Tag.2.Value", "n1"),
    ];
    ec2(aws, "RunInstances", &[&pairs, changes].concat())
}

#[test]
fn a_signature_needs_the_secret_the_session_token_and_a_good_clock() {
    let mut aws = Signer::new("aws");
    assert_eq!(elements(identity(&aws), "Account"), ["123456789012"]);
    query(&aws, "ec2.ap-east-1", &[]).refused(401, "AuthFailure");
    aws.skew = -1000;
    identity(&aws).refused(403, "Signature expired");
    ec2(&aws, "DescribeInstances", &[]).refused(401, "AuthFailure");
    aws.skew = 0;
    aws.credentials["secretAccessKey"] = json!("wrong");
    identity(&aws).refused(403, "SignatureDoesNotMatch");
    aws.credentials = aws.info["temporaryCredentials"].clone();
    identity(&aws).is(200);
    aws.credentials["sessionToken"].take();
    identity(&aws).refused(403, "InvalidClientTokenId");
}

#[test]
fn a_client_token_repeats_one_launch_and_then_turns_against_the_caller() {
    let aws = Signer::new("aws");
    let id = elements(launch(&aws, &[]), "instanceId");
    assert_eq!(elements(launch(&aws, &[]), "instanceId"), id);
    launch(&aws, &[("InstanceType", "m6i.large")]).refused(400, "IdempotentParameterMismatch");
    let by_id = [("InstanceId.1", &*id[0])];
    ec2(&aws, "DescribeInstances", &by_id).refused(400, "InvalidInstanceID.NotFound");
    aws.wait(40);
    assert_eq!(elements(ec2(&aws, "DescribeInstances", &by_id), "name"), ["running"]);
    ec2(&aws, "TerminateInstances", &by_id).is(200);
    aws.wait(60);
    assert_eq!(elements(ec2(&aws, "DescribeInstances", &[]), "name"), ["terminated"]);
    launch(&aws, &[]).refused(400, "IdempotentInstanceTerminated");
    assert!(aws.billing().is_empty());

    aws.control("stock-out", json!({"on": true}));
    launch(&aws, &[("ClientToken", "t2")]).refused(500, "InsufficientInstanceCapacity");
    launch(&aws, &[("ClientToken", "t2"), ("InstanceType", "m6i.large")]).refused(400, "Mismatch");
}

#[test]
fn a_launch_is_checked_and_its_careless_defaults_are_hazards() {
    let aws = Signer::new("aws");
    launch(&aws, &[("DryRun", "true")]).refused(412, "DryRunOperation");
    launch(&aws, &[("TagSpecification.1.Tag.1.Value", "no")]).refused(403, "UnauthorizedOperation");
    launch(&aws, &[("InstanceType", "t4g.medium")]).refused(400, "architecture");
    launch(
        &aws,
        &[("InstanceType", "trn1.2xlarge"), ("CreditSpecification.CpuCredits", "standard")],
    )
    .refused(400, "NotSupported");
    launch(&aws, &[("Filter.0.Name", "x")]).refused(400, "UnknownParameter");
    launch(&aws, &[]).refused(503, "RequestLimitExceeded");
    aws.wait(1);
    assert!(aws.billing().is_empty() && aws.ledger("hazards").is_empty());

    let keep = [
        ("BlockDeviceMapping.1.DeviceName", "/dev/xvda"),
        ("BlockDeviceMapping.1.Ebs.DeleteOnTermination", "false"),
    ];
    launch(&aws, &keep).is(200);
    assert!(aws.has_hazard("IMDSv1") && aws.has_hazard("unlimited credits"));
    aws.control("reclaim", json!({"name": "n1"}));
    assert_eq!(aws.billing(), ["disk "]);
}

#[test]
fn a_late_failure_leaves_only_its_reason() {
    let aws = Signer::new("aws");
    aws.control("fail-late", json!({}));
    launch(&aws, &[]).is(200);
    aws.wait(60);
    ec2(&aws, "DescribeInstances", &[]).refused(200, "Server.InsufficientInstanceCapacity");
    assert!(aws.billing().is_empty());
}

fn create_group(aws: &Signer, name: &str) -> Reply {
    let group = [
        ("GroupName", name),
        ("GroupDescription", "nodes"),
        ("TagSpecification.1.ResourceType", "security-group"),
        ("TagSpecification.1.Tag.1.Key", "geass-managed"),
        ("TagSpecification.1.Tag.1.Value", "true"),
    ];
    ec2(aws, "CreateSecurityGroup", &group)
}

#[test]
fn a_group_that_a_rule_names_stands_for_private_addresses_and_cannot_be_deleted() {
    let aws = Signer::new("aws");
    let [web, all] = ["web", "all"].map(|it| elements(create_group(&aws, it), "groupId").remove(0));
    aws.wait(2);
    let authorize = |port: u16| {
        let port = port.to_string();
        let pairs = [
            ("GroupId", &*web),
            ("IpPermissions.1.IpProtocol", "tcp"),
            ("IpPermissions.1.FromPort", &port),
            ("IpPermissions.1.ToPort", &port),
            ("IpPermissions.1.Groups.1.GroupId", &all),
        ];
        aws.wait(1);
        ec2(&aws, "AuthorizeSecurityGroupIngress", &pairs)
    };
    (1..=60).for_each(|port| drop(authorize(port).is(200)));
    authorize(61).refused(400, "RulesPerSecurityGroupLimitExceeded");
    launch(&aws, &[("SecurityGroupId.1", &web), ("SecurityGroupId.2", &all)]).is(200);
    assert_eq!([60, 61].map(|port| aws.passes_from_itself(port)), [[true, false], [false; 2]]);

    let delete = |id: &str| ec2(&aws, "DeleteSecurityGroup", &[("GroupId", id)]);
    delete(&web).refused(400, "DependencyViolation");
    aws.control("reclaim", json!({"name": "n1"}));
    delete(&all).refused(400, "DependencyViolation");
    delete(&web).is(200);
    delete(&all).is(200);
    assert!(aws.ledger("firewalls").is_empty());
}

#[test]
fn groups_lag_and_keep_canonical_ranges() {
    let aws = Signer::new("aws");
    let id = elements(create_group(&aws, "geass-c1"), "groupId").remove(0);
    create_group(&aws, "geass-c1").refused(400, "InvalidGroup.Duplicate");
    let rule = |action: &str, group: &str, range: &str| {
        let pairs = [
            ("GroupId", group),
            ("IpPermissions.1.IpProtocol", "tcp"),
            ("IpPermissions.1.FromPort", "22"),
            ("IpPermissions.1.ToPort", "22"),
            ("IpPermissions.1.IpRanges.1.CidrIp", range),
        ];
        ec2(&aws, &format!("{action}SecurityGroupIngress"), &pairs)
    };
    rule("Authorize", &id, "100.68.0.18/18").refused(400, "InvalidGroup.NotFound");
    aws.wait(2);
    rule("Authorize", &id, "100.68.0.18/18").is(200);
    rule("Authorize", &id, "100.68.0.0/18").refused(400, "InvalidPermission.Duplicate");
    ec2(&aws, "DescribeSecurityGroups", &[]).refused(200, "100.68.0.0/18");
    rule("Revoke", &id, "192.0.2.0/24").refused(200, "unknownIpPermissionSet");
    let control_plane = text(&aws.info["controlPlaneFirewall"]["target"]);
    rule("Revoke", &control_plane, "192.0.2.0/24").refused(400, "InvalidPermission.NotFound");
    launch(&aws, &[("SecurityGroupId.1", &id)]).is(200);
    assert!(aws.passes("inbound", 22, "100.68.1.1") && !aws.passes("inbound", 22, "192.0.2.1"));
}

#[test]
fn listings_are_paged_and_filtered() {
    let aws = Signer::new("aws");
    aws.control("populate", json!({"cluster": "c1", "count": 4}));
    let token = elements(ec2(&aws, "DescribeInstances", &[("MaxResults", "1000")]), "nextToken");
    assert!(
        elements(ec2(&aws, "DescribeInstances", &[("NextToken", &token[0])]), "instanceId")
            .is_empty()
    );
    assert_eq!(elements(ec2(&aws, "DescribeInstanceTypes", &[]), "instanceType").len(), 5);
    assert_eq!(elements(ec2(&aws, "DescribeSubnets", &[]), "subnetId").len(), 6);
    let ubuntu = [
        ("Owner.1", "099720109477"),
        ("Filter.1.Name", "name"),
        ("Filter.1.Value.1", "*24.04-amd??-server-*"),
    ];
    assert_eq!(elements(ec2(&aws, "DescribeImages", &ubuntu), "imageId").len(), 3);
}

#[test]
fn spot_without_its_role_is_an_auth_failure_of_its_own() {
    let aws = Signer::new("aws");
    aws.control("quirk", json!({"name": "no-spot-role"}));
    launch(&aws, &[("InstanceMarketOptions.MarketType", "spot")]).refused(403, "ServiceLinkedRole");
    launch(&aws, &[("ClientToken", "t2")]).is(200);
}
