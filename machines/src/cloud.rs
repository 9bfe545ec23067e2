use geass_host::Connection;
use geass_model::{Deletion, ListRequest, Machine, MachineRef, Result};

/// The way to a cloud. A caller that counts, shares or checks its calls overrides the defaults.
#[expect(async_fn_in_trait, reason = "every caller knows its own type, and so whether it is Send")]
pub trait Cloud {
    fn connection(&self) -> Connection;

    /// Every call passes through here.
    async fn call<T>(
        &self,
        _operation: &'static str,
        call: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        call.await
    }

    async fn get(&self, machine: &MachineRef) -> Result<Machine> {
        self.call("get", self.connection().get(machine)).await
    }

    /// A listing that began after this call did.
    async fn list(&self, request: &ListRequest) -> Result<Vec<Machine>> {
        self.call("list", self.connection().list(request)).await
    }

    async fn delete(&self, machine: &MachineRef) -> Result<Deletion> {
        self.call("delete", self.connection().delete(machine)).await
    }
}

impl Cloud for Connection {
    fn connection(&self) -> Connection {
        self.clone()
    }
}
