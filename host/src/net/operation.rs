/// A call of the driver interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operation {
    Verify,
    Sizes,
    Prices,
    Regions,
    Images,
    Interruptions,
    Create,
    Get,
    List,
    Delete,
    OpenControlPlane,
    CloseControlPlane,
    ApplyFirewall,
    RemoveFirewall,
}

impl Operation {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Verify => "verify",
            Self::Sizes => "sizes",
            Self::Prices => "prices",
            Self::Regions => "regions",
            Self::Images => "images",
            Self::Interruptions => "interruptions",
            Self::Create => "create",
            Self::Get => "get",
            Self::List => "list",
            Self::Delete => "delete",
            Self::OpenControlPlane => "open",
            Self::CloseControlPlane => "close",
            Self::ApplyFirewall => "apply-firewall",
            Self::RemoveFirewall => "remove-firewall",
        }
    }

    pub(crate) fn may_write(self) -> bool {
        matches!(
            self,
            Self::Create
                | Self::Delete
                | Self::OpenControlPlane
                | Self::CloseControlPlane
                | Self::ApplyFirewall
                | Self::RemoveFirewall
        )
    }
}
