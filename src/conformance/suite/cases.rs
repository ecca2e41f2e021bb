//! Reads the case files, and unrolls their tables and routines.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::pattern;
use super::variables::{CaseError, Variables};

const SETUP: &str = include_str!("../../../contract/conformance/setup.json");
const FILES: [&str; 7] = [
    include_str!("../../../contract/conformance/server.json"),
    include_str!("../../../contract/conformance/verify.json"),
    include_str!("../../../contract/conformance/config.json"),
    include_str!("../../../contract/conformance/policy.json"),
    include_str!("../../../contract/conformance/gate.json"),
    include_str!("../../../contract/conformance/differences.json"),
    include_str!("../../../contract/conformance/relay.json"),
];

pub type Fields = Map<String, Value>;

#[derive(Clone, Copy, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    /// What every twin must do.
    Contract,
    /// What only this implementation promises.
    Extended,
}

pub struct Suite {
    pub cases: Vec<Case>,
    /// The runtime policies that a rule can bind.
    pub governance: Vec<Value>,
}

pub struct Case {
    pub name: String,
    pub tier: Tier,
    pub process: Process,
    pub variables: Variables,
    pub steps: Vec<Fields>,
}

/// How the implementation is started.
#[derive(Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Process {
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// Makes it a gate. A string is the file's exact text.
    pub policy: Option<Value>,
    pub upstream_args: Vec<String>,
    pub skip_handshake: bool,
    pub compacting_runtime: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Setup {
    #[serde(rename = "let")]
    variables: Fields,
    processes: Fields,
    governance: Vec<Value>,
    routines: BTreeMap<String, Vec<Fields>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    tier: Tier,
    process: Value,
    cases: Vec<Table>,
}

/// One case for each row.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    name: Value,
    each: Option<Value>,
    #[serde(rename = "where")]
    only: Option<Value>,
    #[serde(rename = "let", default)]
    defaults: Fields,
    process: Option<Value>,
    steps: Vec<Fields>,
}

impl Suite {
    pub fn load(suite_program: &Path) -> Result<Self, CaseError> {
        let setup: Setup = serde_json::from_str(SETUP)?;
        let mut shared = Variables::default();
        shared.set("suite", suite_program.to_string_lossy());
        shared.extend(setup.variables.clone());
        let mut cases = Vec::new();
        for text in FILES {
            let file: File = serde_json::from_str(text)?;
            for table in &file.cases {
                let unrolled = table.unroll(&file, &setup, shared.clone());
                cases
                    .extend(unrolled.map_err(|why| CaseError::In(table.name.clone(), why.into()))?);
            }
        }
        Ok(Self { cases, governance: setup.governance })
    }
}

impl Table {
    fn unroll(
        &self,
        file: &File,
        setup: &Setup,
        mut base: Variables,
    ) -> Result<Vec<Case>, CaseError> {
        base.extend(self.defaults.clone());
        let mut rows: Vec<Value> = read(base.expand(self.each.as_ref().unwrap_or(&json!([{}])))?)?;
        rows.retain(|row| self.only.iter().all(|only| pattern::check(only, row).is_ok()));
        if rows.is_empty() {
            return Err(CaseError::NoRows);
        }
        let process = match self.process.as_ref().unwrap_or(&file.process) {
            Value::String(name) => {
                setup.processes.get(name).ok_or_else(|| CaseError::NoProcess(name.clone()))?
            }
            inline => inline,
        };
        let case = |row: Value| {
            let mut variables = base.clone();
            variables.set("row", row.clone());
            variables.extend(read(row)?);
            Ok(Case {
                name: read(variables.expand(&self.name)?)?,
                tier: file.tier,
                process: read(variables.expand(process)?)?,
                steps: setup.inline(&self.steps),
                variables,
            })
        };
        rows.into_iter().map(case).collect()
    }
}

impl Setup {
    /// A step that names a routine becomes a `let` of its other keys, and the routine's steps.
    fn inline(&self, steps: &[Fields]) -> Vec<Fields> {
        let expand = |step: &Fields| {
            let mut step = step.clone();
            let routine = step.get("do").and_then(|name| self.routines.get(name.as_str()?));
            if routine.is_some() {
                step.insert("do".to_owned(), "let".into());
            }
            std::iter::once(step).chain(routine.into_iter().flat_map(|steps| self.inline(steps)))
        };
        steps.iter().flat_map(expand).collect()
    }
}

pub fn read<T: serde::de::DeserializeOwned>(value: Value) -> Result<T, CaseError> {
    Ok(serde_json::from_value(value)?)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn every_case_has_its_own_name_and_expects_something() {
        let mut names = HashSet::new();
        for case in Suite::load(Path::new("macp-mcp")).unwrap().cases {
            assert!(case.steps.iter().any(|step| step.contains_key("expect")), "{}", case.name);
            assert_eq!(case.name.starts_with("extended/"), case.tier == Tier::Extended);
            assert!(names.insert(case.name.clone()), "{}", case.name);
        }
    }

    #[test]
    fn every_file_in_the_folder_is_embedded() {
        let folder = std::fs::read_dir(crate::testing::project_file("contract/conformance"));
        assert_eq!(folder.unwrap().count(), FILES.len() + 1);
    }
}
