//! Asks the cloud for a node's machine, so that no crash or lost reply makes two.

use std::time::Duration;

use geass_model::cloud_init::{FirstBoot, HostKey};
use geass_model::{Attempt, CreateRequest, Created, Error, ErrorKind, Machine, Name};
use geass_resources::{AddressType, CloudSpec, GeassCluster, NodePhase, Problem};
use tokio::sync::Mutex;

use super::keys::stored_request;
use super::{Halt, Pass, Step};
use crate::cloud::Cloud;
use crate::cluster::control_plane_networks;

/// Clouds throttle quick retries into a stock-out.
const RETRY_FOR_ROOM: Duration = Duration::from_secs(60);

pub(super) fn problem_of(kind: ErrorKind) -> Option<Problem> {
    match kind {
        ErrorKind::Capacity => Some(Problem::Capacity),
        ErrorKind::Quota => Some(Problem::Quota),
        _ => None,
    }
}

impl Pass<'_> {
    pub(super) async fn create(&mut self, spec: &CloudSpec) -> Step<Machine> {
        let (operator, connection) = (self.operator, &spec.connection_ref);
        let secret = operator.secret(&self.host_key_secret()).await?;
        let record = self.status.cloud.as_ref();
        let unsettled = record.is_some_and(|it| it.attempt.may_have_machine());
        let stored = secret.as_ref().and_then(stored_request);

        // While a machine of this attempt may exist, only the very same request may be sent.
        if unsettled {
            let cloud = operator.cloud(connection).map_err(|why| self.hold(why))?;
            let request = stored.ok_or_else(|| {
                let name = self.host_key_secret();
                Halt::Fail(format!("Secret {name}, with the machine's host key, is missing"))
            })?;
            return self.send(&cloud, &request).await;
        }

        let cloud = operator.cloud_to_create(connection).map_err(|why| self.hold(why))?;
        let cluster = self.ready_cluster().await?;
        self.check_name_is_free()?;
        self.check_firewall_can_open(&cluster)?;
        let (login, host_key) = (self.login_key().await?, self.key_pair_or_new(secret.as_ref())?);
        let mut request =
            self.request(&cloud, &cluster, spec).map_err(|it| Halt::Fail(it.message))?;
        let mut boot = FirstBoot::new(request.name.clone());
        boot.authorized_keys = vec![login.public];
        boot.host_key = Some(HostKey::new(&host_key.private, &host_key.public));
        request.user_data = boot.render(&cloud.connection.manifest().user_data);
        request.authorized_keys = boot.authorized_keys;

        let fresh = self.new_record(&request);
        let record = self.status.cloud.get_or_insert(fresh.clone());
        if record.written && (record.region != fresh.region || record.cluster != fresh.cluster) {
            // A refused try may have left a part behind, which must go before that place is forgotten.
            record.releasing = true;
            return Err(self.wait("clearing what was left in the earlier region"));
        }
        (record.region, record.size, record.cluster) = (fresh.region, fresh.size, fresh.cluster);
        if self.status.phase != NodePhase::Creating {
            self.enter(NodePhase::Creating, "creating the machine");
        }
        // The status comes first: a Secret without one is read as a restored backup.
        self.save().await?;
        if stored.as_ref() != Some(&request) {
            self.store_request(secret.as_ref(), &host_key, &request).await?;
        }
        self.send(&cloud, &request).await
    }

    /// With its region and settings fixed, so that a later default cannot change a repeat.
    fn request(
        &self,
        cloud: &Cloud,
        cluster: &GeassCluster,
        spec: &CloudSpec,
    ) -> geass_model::Result<CreateRequest> {
        let identity: Name = cluster.spec.identity.as_deref().unwrap_or_default().parse()?;
        let mut request = CreateRequest::new(self.name.parse()?, identity, &spec.size);
        request.pool = self.node.pool().map(str::parse).transpose()?;
        request.region.clone_from(&spec.region);
        request.image.clone_from(&spec.image);
        request.settings.clone_from(&spec.settings);
        request.spot = spec.spot;
        request.private_address = spec.address_type == AddressType::Private;
        request.multi_site = cluster.spec.network.multi_site;
        request.control_plane_cidrs = control_plane_networks(&self.operator.view());
        cloud.connection.manifest().check_create(&request, cloud.connection.default_region())
    }

    async fn send(&mut self, cloud: &Cloud, request: &CreateRequest) -> Step<Machine> {
        let record = self.record()?;
        let (mut attempt, had_written) = (record.attempt.clone(), record.written);
        let was_unsettled = attempt.may_have_machine();
        let answer = {
            let pass = &Mutex::new(&mut *self);
            let save = |attempt| async move { pass.lock().await.save_attempt(attempt).await };
            cloud.call("create", cloud.connection.create(request, &mut attempt, save)).await
        };
        let record = self.record()?;
        record.attempt = attempt;
        record.written =
            had_written || was_unsettled || !answer.as_ref().is_err_and(|it| !it.may_have_written);
        match answer {
            Ok(created) => self.accept(created).await,
            Err(error) => Err(self.refused(&error)),
        }
    }

    async fn save_attempt(&mut self, attempt: Attempt) -> geass_model::Result<()> {
        if let Some(record) = &mut self.status.cloud {
            // A refusal ends an attempt. If the operator dies now, nothing else shows that it wrote.
            record.written |= record.attempt.key != attempt.key;
            record.attempt = attempt;
        }
        self.save().await.map_err(|error| {
            Error::new(ErrorKind::Unavailable, format!("cannot record the attempt: {error}"))
        })
    }

    async fn accept(&mut self, Created { machine, adopted, .. }: Created) -> Step<Machine> {
        let now = self.operator.now();
        let is_new = self.record()?.instance_id.as_ref() != Some(&machine.id);
        if is_new && !adopted && self.status.install_started {
            // A restored node's machine was gone, and this one is not the node that the backup knew.
            self.forget_kubernetes_node().await?;
        }
        let record = self.record()?;
        if is_new {
            record.instance_id = Some(machine.id.clone());
            record.accepted_at = Some(now);
        }
        record.incomplete = machine.incomplete;
        self.status.problem = None;
        self.save().await?;
        if is_new {
            let how = if adopted { "found" } else { "created" };
            self.operator
                .note(&self.node, "Machine", &format!("{how} machine {}", machine.id))
                .await;
        }
        Ok(machine)
    }

    fn refused(&mut self, error: &Error) -> Halt {
        let message = format!("creating the machine: {error}");
        match problem_of(error.kind) {
            Some(problem) => self.wait_for_room(problem, message),
            None if error.kind.is_temporary() || error.kind == ErrorKind::DriverFault => {
                Halt::Wait(message, self.poll().max(error.retry_after.unwrap_or_default()))
            }
            None => Halt::Fail(message),
        }
    }

    pub(super) fn wait_for_room(&mut self, problem: Problem, message: String) -> Halt {
        self.status.problem = Some(problem);
        self.status.problem_since.get_or_insert(self.operator.now());
        Halt::Wait(format!("{problem:?}: {message}"), self.operator.scaled(RETRY_FOR_ROOM))
    }
}
