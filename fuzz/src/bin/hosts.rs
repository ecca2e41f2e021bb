//! A host's file is read as JSON is, and putting a gate before one entry changes nothing else.
#![no_main]

use macp_mcp::fuzzing::{Document, HostFile, Syntax, json};
use macp_mcp_fuzz::{files_in, scratch_file, target, utf8};
use serde_json::Value;

fn json_as_written(input: &[u8]) -> Option<()> {
    let text = utf8(input)?;
    let document = Document::parse(text, Syntax::Json).ok();
    assert!(document.as_ref().is_none_or(|document| document.text() == text));
    let strict = json::parse(text).ok().filter(Value::is_object)?;
    assert_eq!(json::canonical(&document?.value()), json::canonical(&strict));
    Some(())
}

fn without(mut value: Value, path: &[&str]) -> Value {
    *path.iter().fold(&mut value, |value, key| &mut value[key]) = Value::Null;
    value
}

fn wrapping(input: &[u8], syntax: Syntax, name: &str) -> Option<()> {
    let mut document = Document::parse(utf8(input)?, syntax).ok()?;
    // Such a reference would be filled in from this machine's files.
    let before = Some(document.value()).filter(|it| !it.to_string().contains("{file:"))?;
    let file = HostFile::read(&scratch_file(name, input)).ok()?;
    let entry = file.entries.get(input.len().checked_rem(file.entries.len())?)?;
    drop((entry.env(), entry.timeout_ms(), entry.foreign_key(), entry.wrapped(), entry.folder()));
    (entry.unfitness().is_none() && entry.gate().is_none()).then_some(())?;

    let form = if entry.remote.is_some() {
        &["--remote", "s"][..]
    } else {
        &["--server", "s", "--upstream"]
    };
    let gate = ["macp-mcp", "gate", "--policy", "gate.json"].iter().chain(form);
    entry.wrap(&mut document, &gate.map(|word| word.to_string()).collect::<Vec<_>>());
    let (text, place) = (document.text(), entry.place.at(&[]));
    let after =
        Document::parse(&text, syntax).unwrap_or_else(|why| panic!("{why}:\n{text}")).value();
    assert_eq!(without(after, &place), without(before, &place), "{text}");

    let again = HostFile::read(&scratch_file(name, text.as_bytes())).unwrap();
    // The keys that a gate does without may have been all that told the host.
    let wrapped = again.entry_at(&entry.place).filter(|_| again.host == file.host)?;
    assert_eq!(wrapped.wrapped(), Some("s"), "{text}");
    assert_eq!(wrapped.server_words().unwrap(), entry.server_words().unwrap_or_default(), "{text}");
    Some(())
}

fn wrapping_json(input: &[u8]) -> Option<()> {
    wrapping(input, Syntax::Json, "servers.json")
}

fn wrapping_toml(input: &[u8]) -> Option<()> {
    wrapping(input, Syntax::Toml, "servers.toml")
}

fn borrowed() -> Vec<Vec<u8>> {
    let with_url =
        |file: Vec<u8>| utf8(&file).unwrap().replace("REMOTE_URL", "https://a.example/mcp").into();
    files_in("tests/fixtures/hosts").into_iter().map(with_url).collect()
}

target!(checks: [json_as_written, wrapping_json, wrapping_toml], borrowed: borrowed());
