//! Holding an export to its own list.

use std::path::Path;

use macp_core::receipt::TrustedKeys;

use super::{Evidence, ExportCheck};
use crate::evidence::audit::reader::files_in;
use crate::evidence::export::{ACCESS, LOGS, Listed, MANIFEST, Manifest, RECEIPTS};
use crate::evidence::receipt::jws;
use crate::wire::{self, json};

pub struct Trust {
    pub are_its_own_keys: bool,
    pub accepts_gaps: bool,
}

impl Evidence {
    /// Adds the receipts of the export in `root`. The error says why its list cannot be read.
    pub fn add_export(
        &mut self,
        root: &Path,
        keys: Option<&TrustedKeys>,
        Trust { are_its_own_keys, accepts_gaps }: Trust,
    ) -> Result<(), String> {
        let at = |why: &dyn std::fmt::Display| format!("{}: {why}", root.join(MANIFEST).display());
        let document = json::read_file(&root.join(MANIFEST)).map_err(|why| at(&why))?;
        if document["format"] != wire::EXPORT_FORMAT {
            return Err(at(&format!(
                "its format is {}, and this release reads {}",
                document["format"],
                wire::EXPORT_FORMAT
            )));
        }
        if are_its_own_keys {
            self.unchecked.push("the keys came with the export, so whoever could change it could sign it: pass --keys from a source that you trust".to_owned());
        }
        let signed = keys.and_then(|keys| jws::holds(&document, keys));
        match (signed, document.get("attestations")) {
            (Some(true), _) => {}
            (Some(false), _) => self.faults.push(at(&"it was changed after it was signed")),
            (None, Some(_)) => self.faults.push(at(&"it is not signed by any of the keys")),
            (None, None) if !are_its_own_keys && !accepts_gaps => self.faults.push(at(&"no gateway has signed it, so logs may have been left out; --partial accepts that")),
            (None, None) => self.unchecked.push(at(&"no gateway has signed it, so a log that was left out together with its receipts would pass")),
        }
        let manifest: Manifest = serde_json::from_value(document).map_err(|why| at(&why))?;

        let mut unlisted =
            [LOGS, ACCESS].map(|it| files_in(&root.join(it), "jsonl").unwrap_or_default()).concat();
        for file in &manifest.files {
            let path =
                file.place_in(root).ok_or_else(|| at(&"it names a file outside the export"))?;
            let why = match Listed::of(&file.folder, &path, u64::MAX) {
                Ok(found) if found.sha256 == file.sha256 => None,
                Ok(_) => Some("it is not as it was exported".to_owned()),
                Err(error) => Some(error.to_string()),
            };
            self.faults.extend(why.map(|why| format!("{}: {why}", path.display())));
            unlisted.retain(|other| *other != path);
        }
        self.faults.extend(
            unlisted.iter().map(|it| format!("{}: it is no part of the export", it.display())),
        );
        self.add_files(&root.join(RECEIPTS), keys).map_err(|why| why.to_string())?;
        let missing = manifest.receipts.difference(&self.receipted);
        self.faults
            .extend(missing.map(|id| format!("the export has no sound receipt of session {id}")));

        let Manifest { since_unix_ms, until_unix_ms, files, earlier, .. } = manifest;
        self.earlier = earlier;
        let (files, receipts, signed) = (files.len(), self.receipted.len(), signed == Some(true));
        self.export = Some(ExportCheck { since_unix_ms, until_unix_ms, files, receipts, signed });
        Ok(())
    }
}
