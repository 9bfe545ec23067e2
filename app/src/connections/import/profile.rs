//! The profiles of a file, and the layer that one of them gives.

use geass_model::manifest::Import;
use serde_json::Value;

use super::document::{Document, unusable};
use super::layer::Layer;
use super::place;
use crate::Result;

impl Document<'_> {
    fn has_profiles(&self) -> bool {
        self.profile.is_some() || !self.kind.profiles.is_empty()
    }

    /// Each profile under each of its names. A table with nothing that the manifest knows is none.
    fn profiles(&self, import: &Import) -> Vec<(String, &Value)> {
        if let Some(name) = &self.profile {
            return vec![(name.clone(), &self.tree)];
        }
        let places = self.kind.profiles.iter();
        let mut all = Vec::from_iter(places.flat_map(|at| place::profiles(&self.tree, at)));
        let default =
            self.kind.default_profile_at.as_ref().and_then(|at| place::find(&self.tree, at));
        if let Some((name, table)) = import.default_profile.clone().zip(default) {
            all.retain(|(other, _)| *other != name);
            all.insert(0, (name, table));
        }
        all.retain(|(_, table)| Layer::of_file(self, vec![table], None).is_relevant(import));
        all
    }

    /// The first name of each profile.
    pub fn profile_names(&self, import: &Import) -> Vec<String> {
        let all = self.profiles(import);
        all.iter().filter_map(|(_, table)| first_name(&all, table)).map(str::to_owned).collect()
    }

    pub fn has_profile(&self, import: &Import, name: &str) -> bool {
        self.profiles(import).iter().any(|(own, _)| own == name)
    }

    pub fn active_profile(&self) -> Option<String> {
        place::name_of(&self.tree, self.kind.active_profile_at.as_ref()?)
    }

    /// Whether it holds anything that the manifest knows, in any profile.
    pub fn is_relevant(&self, import: &Import) -> bool {
        if self.has_profiles() {
            return !self.profiles(import).is_empty();
        }
        matches!(self.layer(import, None, |_| None), Ok(Some(layer)) if layer.is_relevant(import))
    }

    /// `earlier` gives the fields that are known so far.
    pub fn layer(
        &self,
        import: &Import,
        profile: Option<&str>,
        earlier: impl FnMut(&str) -> Option<String>,
    ) -> Result<Option<Layer<'_>>> {
        let shared = (self.kind.shared_at.as_ref())
            .map(|at| at.fill(earlier).and_then(|at| place::find(&self.tree, &at)));
        if !self.has_profiles() {
            let table = shared.unwrap_or(Some(&self.tree));
            return Ok(table.map(|table| Layer::of_file(self, vec![table], None)));
        }
        let all = self.profiles(import);
        let mut named = all.iter().filter(|(name, _)| Some(name.as_str()) == profile);
        let Some((name, table)) = named.next() else { return Ok(None) };
        if named.any(|(_, other)| !std::ptr::eq(*other, *table)) {
            let why = format!("several profiles are called {name:?}; give one's id, or rename one");
            return Err(unusable(&self.path, why));
        }
        let tables = [*table].into_iter().chain(shared.flatten()).collect();
        Ok(Some(Layer::of_file(self, tables, first_name(&all, table))))
    }
}

fn first_name<'a>(all: &'a [(String, &Value)], table: &Value) -> Option<&'a str> {
    all.iter().find(|(_, other)| std::ptr::eq(*other, table)).map(|(name, _)| name.as_str())
}
