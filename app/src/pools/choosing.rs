//! A change to where a pool buys and to what its machines must be.

use geass_model::Arch;
use geass_resources::{CloudSpec, PoolSpec, Requirements, Source};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::edit::unless_empty;
use crate::machine_spec::MachineEdit;
use crate::{Error, Result};

/// A bound of 0 and an empty list take a requirement out; `maxGpus: 0` means no GPU.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct RequirementsEdit {
    /// First takes all of them out.
    pub clear: bool,
    pub min_vcpus: Option<u32>,
    pub max_vcpus: Option<u32>,
    /// In GiB.
    pub min_memory: Option<f64>,
    pub max_memory: Option<f64>,
    pub arch: Option<Vec<Arch>>,
    pub min_gpus: Option<u32>,
    pub max_gpus: Option<u32>,
    pub gpu_models: Option<Vec<String>>,
    pub dedicated_cpu: Option<bool>,
    pub sizes: Option<Vec<String>>,
    pub exclude_sizes: Option<Vec<String>>,
    pub spot_only: Option<bool>,
}

fn bound<T: Copy + Default + PartialEq>(field: &mut Option<T>, given: Option<T>) {
    *field = given.or(*field).filter(|it| *it != T::default());
}

pub(super) fn words(field: &mut Vec<String>, given: Option<&Vec<String>>) {
    if let Some(given) = given {
        *field = given.iter().filter_map(|word| unless_empty(word)).collect();
    }
}

impl RequirementsEdit {
    pub(super) fn apply(&self, to: &mut Requirements) {
        if self.clear {
            *to = Requirements::default();
        }
        bound(&mut to.min_vcpus, self.min_vcpus);
        bound(&mut to.max_vcpus, self.max_vcpus);
        bound(&mut to.min_memory_gib, self.min_memory);
        bound(&mut to.max_memory_gib, self.max_memory);
        bound(&mut to.min_gpus, self.min_gpus);
        to.max_gpus = self.max_gpus.or(to.max_gpus);
        to.arch = self.arch.clone().unwrap_or(std::mem::take(&mut to.arch));
        to.dedicated_cpu = self.dedicated_cpu.or(to.dedicated_cpu);
        to.spot_only = self.spot_only.unwrap_or(to.spot_only);
        words(&mut to.gpu_models, self.gpu_models.as_ref());
        words(&mut to.sizes, self.sizes.as_ref());
        words(&mut to.exclude_sizes, self.exclude_sizes.as_ref());
    }
}

/// A connection that the pool had keeps its image and its settings, and its regions unless some are given.
pub(super) fn set_sources(spec: &mut PoolSpec, given: &[Source]) {
    let own = spec.connection_ref.take().map(|connection_ref| Source {
        connection_ref,
        regions: spec.region.take().into_iter().chain(spec.fallback_regions.drain(..)).collect(),
        image: spec.image.take(),
        address_type: None,
        settings: std::mem::take(&mut spec.settings),
    });
    if own.is_some() {
        (spec.size, spec.fallback_sizes) = Default::default();
    }
    let earlier = Vec::from_iter(spec.sources.drain(..).chain(own));
    let merge = |new: &Source| {
        let old = earlier.iter().find(|it| it.connection_ref == new.connection_ref).unwrap_or(new);
        Source {
            connection_ref: new.connection_ref.clone(),
            regions: if new.regions.is_empty() { old } else { new }.regions.clone(),
            image: new.image.clone().or(old.image.clone()),
            address_type: new.address_type.or(old.address_type),
            settings: if new.settings.is_empty() { old } else { new }.settings.clone(),
        }
    };
    spec.sources = given.iter().map(merge).collect();
}

/// Applies what belongs to one source: that of `connection`, or the only one. Gives the rest.
pub(super) fn edit_source(spec: &mut PoolSpec, edit: &MachineEdit) -> Result<MachineEdit> {
    let mut rest = edit.clone();
    let own = MachineEdit {
        connection: rest.connection.take(),
        region: rest.region.take(),
        image: rest.image.take(),
        address_type: rest.address_type.take_if(|_| edit.connection.is_some()),
        settings: std::mem::take(&mut rest.settings),
        ..MachineEdit::default()
    };
    if own == MachineEdit::default() {
        return Ok(rest);
    }
    let is_meant = |it: &&mut Source| {
        own.connection.as_ref().is_none_or(|name| name.as_str() == it.connection_ref)
    };
    let [source] = &mut Vec::from_iter(spec.sources.iter_mut().filter(is_meant))[..] else {
        let message = "name one of the pool's sources with `connection`, for its region, image and \
                       settings; `sources` changes the list, and `connection` with `size` ends it";
        return Err(Error::usage(message).fields(&["connection", "sources", "size"]));
    };
    let mut machine = CloudSpec {
        image: source.image.take(),
        settings: std::mem::take(&mut source.settings),
        ..CloudSpec::default()
    };
    own.apply(&mut machine);
    (source.image, source.settings) = (machine.image, machine.settings);
    source.address_type = own.address_type.or(source.address_type);
    if own.region.is_some() {
        source.regions = machine.region.into_iter().collect();
    }
    Ok(rest)
}
