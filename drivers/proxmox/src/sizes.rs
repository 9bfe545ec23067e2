//! Proxmox has no sizes, so one is written as its processors and memory: `2vcpu-4gb`.
//!
//! Nor does it check that a node has room. When memory runs out, the kernel kills somebody's VM.

use std::fmt;

use geass_sdk::prelude::*;

use crate::cluster::{Guest, Node};

const VCPUS: [u32; 11] = [1, 2, 4, 6, 8, 12, 16, 24, 32, 48, 64];
const GIB_PER_VCPU: [u32; 4] = [1, 2, 4, 8];
/// For Proxmox itself.
const RESERVED_GIB: u64 = 1;

#[derive(Clone, Copy)]
pub struct Shape {
    pub vcpus: u32,
    gib: u32,
}

impl Shape {
    pub fn parse(size: &str) -> Result<Self> {
        let shape = size.strip_suffix("gb").and_then(|it| it.split_once("vcpu-"));
        let shape = shape.and_then(|(vcpus, gib)| {
            Some(Self { vcpus: vcpus.parse().ok()?, gib: gib.parse().ok()? })
        });
        shape.filter(|it| it.vcpus > 0 && it.gib > 0 && it.to_string() == size).ok_or_else(|| {
            Error::invalid(format!(
                "{size:?} is no size; write processors and GiB of memory as in 2vcpu-4gb"
            ))
        })
    }

    pub fn memory_mib(self) -> u64 {
        u64::from(self.gib) << 10
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}vcpu-{}gb", self.vcpus, self.gib)
    }
}

/// What a node has for machines.
pub struct Room {
    node: String,
    vcpus: u32,
    total_mib: u64,
    free_mib: u64,
}

impl Room {
    /// Geass's machines count in full from their first moment, and other guests with what they use.
    pub fn of(node: &Node, guests: &[Guest]) -> Result<Self> {
        let name = &node.name;
        let (Some(vcpus), Some(bytes)) = (node.maxcpu, node.maxmem.filter(|_| node.is_online()))
        else {
            return Err(match node.is_online() {
                true => Error::new(
                    ErrorKind::Permission,
                    format!("the token lacks Sys.Audit on /nodes/{name}"),
                ),
                false => Error::unavailable(format!("the node {name} is {}", node.status)),
            });
        };
        let used = guests.iter().filter(|guest| guest.node == *name).map(|guest| {
            let shape = guest.id().and_then(|_| Shape::parse(guest.tags().size()).ok());
            shape.map_or(guest.mem >> 20, Shape::memory_mib)
        });
        let total_mib = (bytes >> 20).saturating_sub(RESERVED_GIB << 10);
        Ok(Self {
            node: name.clone(),
            vcpus,
            total_mib,
            free_mib: used.fold(total_mib, u64::saturating_sub),
        })
    }

    fn could_hold(&self, shape: Shape) -> bool {
        shape.vcpus <= self.vcpus && shape.memory_mib() <= self.total_mib
    }

    pub fn require(&self, shape: Shape) -> Result<()> {
        let Self { node, vcpus, total_mib, free_mib } = self;
        if !self.could_hold(shape) {
            return Err(Error::invalid(format!(
                "{shape} is larger than the node {node}, which has {vcpus} processors and {total_mib} MiB for machines"
            )));
        }
        if shape.memory_mib() > *free_mib {
            let words = format!(
                "the node {node} has {free_mib} MiB of memory left, too little for {shape}"
            );
            return Err(Error::new(ErrorKind::Capacity, words));
        }
        Ok(())
    }

    pub fn sizes(&self) -> Vec<Size> {
        let shapes = VCPUS
            .into_iter()
            .flat_map(|vcpus| GIB_PER_VCPU.map(|each| Shape { vcpus, gib: vcpus * each }));
        let size = |shape: Shape| {
            Size::new(shape.to_string(), shape.vcpus, shape.memory_mib())
                .dedicated_cpu(false)
                .available(shape.memory_mib() <= self.free_mib)
        };
        shapes.filter(|shape| self.could_hold(*shape)).map(size).collect()
    }
}
