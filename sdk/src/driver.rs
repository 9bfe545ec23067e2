use crate::firewall::Removal;
use crate::offers::{Image, Interruption, PriceList, Region};
use crate::{
    AccessRequest, Account, CreateRequest, Created, Deletion, Error, FirewallRequest, ListRequest,
    Machine, MachineRef, Result, Size,
};

/// One cloud. Every call gets a fresh instance; what should last goes in the [`cache`](crate::cache).
pub trait Driver: Sized {
    /// Sets the driver up from the connection's [fields](crate::host::field).
    fn new() -> Result<Self>;

    /// Asks whether the cloud accepts the credentials. It only reads.
    fn verify(&self) -> Result<Account>;

    /// The sizes sold in `region`, in any order. It only reads. With `[offers]` in the manifest,
    /// their GPUs, spot offers and other details are reported too.
    fn sizes(&self, region: Option<&str>) -> Result<Vec<Size>>;

    /// Makes the machine unless it exists, and returns once the cloud has accepted.
    ///
    /// Look for it before all else, and answer with [`CreateRequest::found`] if it is there. Where
    /// the cloud has no unique names, call [`Attempt::require_settled`](crate::Attempt::require_settled)
    /// before any write. Label whatever could outlive the machine before the step that could strand it.
    fn create(&self, request: &CreateRequest) -> Result<Created>;

    /// The machine, or `None` if the cloud itself says that there is none and nothing is left of it.
    /// Pass it through [`MachineRef::claim`]. It only reads.
    fn get(&self, machine: &MachineRef) -> Result<Option<Machine>>;

    /// Every machine that [`ListRequest::wants`], from every page. A disk or an address that outlived
    /// its machine appears as that machine, terminating. It only reads.
    fn list(&self, request: &ListRequest) -> Result<Vec<Machine>>;

    /// Takes the next step towards nothing of the machine billing. [Claim](MachineRef::claim) it first.
    fn delete(&self, machine: &MachineRef) -> Result<Deletion>;

    /// The cloud's regions, in any order. It only reads, and needs `[offers]` in the manifest.
    fn regions(&self) -> Result<Vec<Region>> {
        Err(Error::invalid("this driver does not list regions"))
    }

    /// The cloud's own Linux images in `region`, in any order. It only reads, and needs `[offers]`
    /// in the manifest.
    fn images(&self, _region: Option<&str>) -> Result<Vec<Image>> {
        Err(Error::invalid("this driver does not list images"))
    }

    /// The prices in `region`, at a cloud where they are slow to read or need a permission of their
    /// own. The host caches them, and joins them to the [sizes](Self::sizes). An error loses only
    /// prices, so [advise](Error::with_advice) the cure. It needs `price_list_seconds` in the manifest.
    fn prices(&self, _region: Option<&str>) -> Result<PriceList> {
        Err(Error::invalid("this driver has no price list"))
    }

    /// Which of these spot machines the cloud is taking back, or has taken. It is polled, so ask for
    /// many machines at once. It only reads, and needs `interruptions` in the manifest.
    fn interruptions(&self, _machines: &[MachineRef]) -> Result<Vec<Interruption>> {
        Err(Error::invalid("this driver does not report interruptions"))
    }

    /// Makes Geass's rules in the firewall exactly the request's, and leaves a person's. A missing
    /// firewall is success, and is not made. It needs `[firewall]` in the manifest.
    fn apply_firewall(&self, _request: &FirewallRequest) -> Result<()> {
        Err(Error::invalid("this driver cannot change firewalls"))
    }

    /// Deletes the firewall, if it is this cluster's, no machine is behind it and it holds no
    /// person's rule. It needs `[firewall]` in the manifest.
    fn remove_firewall(&self, _request: &FirewallRequest) -> Result<Removal> {
        Err(Error::invalid("this driver cannot remove firewalls"))
    }

    /// Lets a machine through the control plane's firewall. It needs the ability
    /// `control-plane-firewall`.
    fn open_control_plane(&self, _request: &AccessRequest) -> Result<()> {
        Err(Error::invalid("this driver cannot change the control plane's firewall"))
    }

    /// Takes back what [`open_control_plane`](Self::open_control_plane) allowed.
    fn close_control_plane(&self, _request: &AccessRequest) -> Result<()> {
        Err(Error::invalid("this driver cannot change the control plane's firewall"))
    }
}
