//! What every step of a plan may look up.

use crate::cluster::{Evictions, Snapshot};
use crate::money::Converter;

pub(crate) struct Facts<'a> {
    pub snapshot: &'a Snapshot<'a>,
    pub evictions: Evictions<'a>,
    pub money: Converter,
}
