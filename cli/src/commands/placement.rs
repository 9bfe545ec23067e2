//! The flags that say where a node is and what it is for.

use std::collections::BTreeSet;

use geass_app::{Error, Result};
use geass_model::Name;
use geass_resources::{Placement, Tag};

use crate::output::joined;

const MAX_LENGTH: usize = 40;
const MAX_TAGS: usize = 16;

#[derive(Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Placement")]
pub struct PlacementFlags {
    /// The label topology.kubernetes.io/region; "" takes it out
    #[arg(long, value_name = "NAME", value_parser = word_or_nothing)]
    placement_region: Option<String>,
    /// The label topology.kubernetes.io/zone; "" takes it out
    #[arg(long, value_name = "NAME", value_parser = word_or_nothing)]
    placement_zone: Option<String>,
    /// A tag: the label tag.geass.dev/NAME; may be repeated
    #[arg(long, value_name = "NAME", value_parser = word, value_delimiter = ',')]
    tag: Vec<String>,
    /// A tag with a taint, so that only pods which ask for it run there
    #[arg(long, value_name = "NAME", value_parser = word, value_delimiter = ',')]
    reserved_tag: Vec<String>,
    /// A reserved tag that marks a compliance boundary
    #[arg(long, value_name = "NAME", value_parser = word, value_delimiter = ',')]
    compliance_tag: Vec<String>,
    /// A tag to take off
    #[arg(long, value_name = "NAME", value_parser = word, value_delimiter = ',')]
    remove_tag: Vec<String>,
}

fn word(text: &str) -> Result<String, String> {
    let name = text.trim().parse::<Name>().ok().filter(|name| name.as_str().len() <= MAX_LENGTH);
    name.map(String::from).ok_or_else(|| {
        format!("use 1 to {MAX_LENGTH} lower-case letters, digits and hyphens, with no hyphen at either end")
    })
}

fn word_or_nothing(text: &str) -> Result<String, String> {
    if text.trim().is_empty() { Ok(String::new()) } else { word(text) }
}

impl PlacementFlags {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// With no flag, a placement that is left out stays left out: its labels are managed by hand.
    pub fn apply(&self, placement: &mut Option<Placement>) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let Placement { region, zone, tags } = placement.get_or_insert_default();
        for (field, given) in [(region, &self.placement_region), (zone, &self.placement_zone)] {
            if let Some(given) = given {
                *field = Some(given.clone()).filter(|text| !text.is_empty());
            }
        }
        let added = [&self.tag, &self.reserved_tag, &self.compliance_tag].into_iter().flatten();
        for name in added.collect::<BTreeSet<_>>() {
            if self.remove_tag.contains(name) {
                return Err(Error::usage(format!("the tag {name} is both given and removed")));
            }
            let compliance = self.compliance_tag.contains(name);
            let reserved = compliance || self.reserved_tag.contains(name);
            let new = Tag { name: name.clone(), reserved, compliance };
            match tags.iter_mut().find(|tag| tag.name == *name) {
                Some(old) if old.compliance && !compliance => {
                    return Err(Error::conflict(format!(
                        "{name} is a compliance tag; to open that boundary, first take it off \
                         with --remove-tag {name}"
                    )));
                }
                Some(old) => *old = new,
                None => tags.push(new),
            }
        }
        tags.retain(|tag| !self.remove_tag.contains(&tag.name));
        if tags.len() > MAX_TAGS {
            return Err(Error::invalid(format!("a node can have at most {MAX_TAGS} tags")));
        }
        Ok(())
    }
}

pub fn describe(placement: &Placement) -> String {
    let places = [("region", &placement.region), ("zone", &placement.zone)];
    let places =
        places.into_iter().filter_map(|(what, it)| Some(format!("{what} {}", it.as_ref()?)));
    joined(places.chain(placement.tags.iter().map(|tag| format!("tag {}", describe_tag(tag)))))
}

pub fn describe_tag(tag: &Tag) -> String {
    match tag {
        Tag { name, compliance: true, .. } => format!("{name} (compliance)"),
        Tag { name, reserved: true, .. } => format!("{name} (reserved)"),
        Tag { name, .. } => name.clone(),
    }
}
