//! The other files that a scenario names. Each is read once, however many points use it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::document::Node;
use crate::error::Result;
use crate::input::trace;
use crate::model::Trace;
use crate::units::Time;

#[derive(Clone, Debug, Default)]
pub(super) struct Files {
    /// None if no file may be read.
    folder: Option<PathBuf>,
    /// From `[files]`: where a name is really to be found.
    aliases: BTreeMap<String, String>,
    used: BTreeMap<String, PathBuf>,
    traces: BTreeMap<String, Arc<Trace>>,
    samples: BTreeMap<String, Arc<[Time]>>,
}

impl Files {
    pub(super) fn beside(folder: &Path) -> Files {
        Files { folder: Some(folder.into()), ..Files::default() }
    }

    pub(super) fn read_aliases(&mut self, document: &Node) -> Result<()> {
        for entry in document.get("files").map_or(&[][..], Node::entries) {
            self.aliases.insert(entry.key.clone(), entry.text()?);
        }
        Ok(())
    }

    fn locate(&mut self, node: &Node) -> Result<(String, PathBuf)> {
        let name = node.text()?;
        let Some(folder) = &self.folder else {
            return Err(
                node.error("files cannot be read from here", "save the scenario and use `retrysim run`")
            );
        };
        let target = self.aliases.get(&name).unwrap_or(&name);
        let path = [target.clone(), target.replace('\\', "/")].map(|target| folder.join(target));
        let Some(path) = path.iter().find(|path| path.is_file()) else {
            return Err(node.error(
                format!("there is no file {}", path[0].display()),
                "paths are relative to the scenario",
            ));
        };
        self.used.insert(name.clone(), path.clone());
        Ok((name, path.clone()))
    }

    pub(super) fn trace(&mut self, node: &Node) -> Result<Arc<Trace>> {
        let (name, path) = self.locate(node)?;
        if !self.traces.contains_key(&name) {
            self.traces.insert(name.clone(), trace::read_trace(&path)?.into());
        }
        Ok(self.traces[&name].clone())
    }

    /// Sorted.
    pub(super) fn samples(&mut self, node: &Node) -> Result<Arc<[Time]>> {
        let (name, path) = self.locate(node)?;
        if !self.samples.contains_key(&name) {
            let mut samples = trace::read_samples(&path)?;
            samples.sort_unstable();
            self.samples.insert(name.clone(), samples.into());
        }
        Ok(self.samples[&name].clone())
    }

    /// For each file used: its name in the scenario, a safe name for its copy, and its path.
    pub(super) fn copies(&self) -> Vec<(String, String, PathBuf)> {
        let copy = |((name, path), number): ((&String, &PathBuf), usize)| {
            let last = name.rsplit(['/', '\\']).next().unwrap_or_default();
            let safe: String =
                last.chars().filter(|c| c.is_ascii_alphanumeric() || "._-".contains(*c)).take(80).collect();
            (name.clone(), format!("input-{number}-{safe}"), path.clone())
        };
        self.used.iter().zip(1..).map(copy).collect()
    }
}
