//! The manual's commands, policies and links. `tests/peers/readme.test.js` follows the README for real.

use std::path::PathBuf;

use serde_json::Value;

use crate::support::*;

fn pages() -> Vec<(PathBuf, String)> {
    let docs = std::fs::read_dir(project_file("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .chain([project_file("README.md")]);
    pages.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

/// The first group of each match of `pattern`, with its page.
fn find(pattern: &str) -> Vec<(PathBuf, String)> {
    let pattern = regex::Regex::new(pattern).unwrap();
    let in_page = |(path, text): (PathBuf, String)| {
        pattern
            .captures_iter(&text)
            .map(|found| (path.clone(), found[1].to_owned()))
            .collect::<Vec<_>>()
    };
    pages().into_iter().flat_map(in_page).collect()
}

#[test]
fn every_command_is_one_that_the_binary_takes() {
    let (world, commands) = (World::new(), find(r"(?m)(?:^|`)macp-mcp ([a-z][^`\n]*)"));
    assert!(commands.len() > 30);
    for (page, line) in commands {
        // Arguments are checked in order, so any mistake comes before the help.
        let mut words = shlex::split(&line).unwrap();
        let own = words
            .iter()
            .position(|word| word == "--upstream" || word == "--")
            .unwrap_or(words.len());
        words.insert(own, "--help".into());
        let ran = Ran::of(world.command(&[]).args(words));
        assert_eq!(ran.code, 0, "{page:?}: {line}\n{}", ran.stderr);
    }
}

#[test]
fn every_json_block_parses_and_every_policy_loads_and_fits_its_schema() {
    let world = World::new();
    let example = project_file("examples/payments.json");
    let blocks = find(r"(?s)```json\n(.*?)```")
        .into_iter()
        .chain([(example.clone(), std::fs::read_to_string(example).unwrap())]);
    let mut policies = 0;
    for (page, text) in blocks {
        let block: Value =
            serde_json::from_str(&text).unwrap_or_else(|error| panic!("{page:?}: {error}"));
        if block.get("rules").is_some() {
            let schema = std::fs::read(project_file(&format!(
                "contract/gate/policy-v{}.schema.json",
                block["version"]
            )))
            .unwrap();
            jsonschema::validate(&serde_json::from_slice(&schema).unwrap(), &block).unwrap();
            world.write("gate.json", text);
            world.run(&["explain", "--policy", "gate.json", "tool"]).success();
            policies += 1;
        }
    }
    assert!(policies >= 3);
}

#[test]
fn every_link_leads_to_a_file_and_its_heading() {
    let links = find(r"\]\(([^):]+)\)");
    assert!(links.len() > 30);
    for (page, link) in links {
        let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
        let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
        let slug = |line: &str| {
            line.trim_start_matches(['#', ' '])
                .to_lowercase()
                .replace(' ', "-")
                .replace(['\'', '`'], "")
        };
        let has_heading = || {
            std::fs::read_to_string(&target)
                .unwrap()
                .lines()
                .any(|line| line.starts_with('#') && slug(line) == anchor)
        };
        assert!(target.exists() && (anchor.is_empty() || has_heading()), "{page:?}: {link}");
    }
}
