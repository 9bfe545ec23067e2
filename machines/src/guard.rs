//! Credentials of another project find no machine. Taken at their word, every machine would be
//! called gone or made again there, and would go on billing where nothing can see it.

use geass_model::{ErrorKind, MachineRef, Result, State};

use crate::cloud::Cloud;
use crate::delete::find;
use crate::record::{Place, Record};

/// The check is repeated while it fails, and must not use up the allowance.
const MOST_TRIES: usize = 20;

/// Whether new credentials see one of the recorded machines, or none is recorded. Give the likeliest
/// first.
pub async fn sees_recorded_machines(
    cloud: &impl Cloud,
    records: &[(Place, Record)],
) -> Result<bool> {
    let mut recorded: Vec<_> = records.iter().filter(|(_, it)| it.may_have_machine()).collect();
    recorded.sort_by_key(|(_, record)| record.machine.is_none());
    for (place, record) in recorded.iter().take(MOST_TRIES) {
        let seen = match record.id() {
            // Without its age, or a machine that is not found could be answered as pending.
            Some(id) => (cloud.get(&MachineRef::new(id, place.cluster.clone())).await)
                .map(|machine| machine.state != State::Gone),
            None => find(cloud, place).await.map(|found| !found.is_empty()),
        };
        match seen {
            Ok(true) => return Ok(true),
            Err(error) if error.kind.is_temporary() || error.kind == ErrorKind::Credentials => {
                return Err(error);
            }
            Ok(false) | Err(_) => {}
        }
    }
    Ok(recorded.is_empty())
}
