//! What a call, a pinned tool, a time, a place or a log is known by.
#![no_main]

use std::path::Path;

use macp_mcp::fuzzing::audit::parts::Part;
use macp_mcp::fuzzing::pins::{Fit, Pins};
use macp_mcp::fuzzing::{Place, call_of_preimage, clock, json, parse_url};
use macp_mcp_fuzz::{target, tree, utf8};

const PINNED: &str = r#"{"annotations":{"readOnlyHint":true},"description":"Reads.","inputSchema":{"properties":{"description":{"title":"It","type":"string"}},"type":"object"},"name":"read"}"#;

/// An approver is shown a call only if these very bytes are its canonical form.
fn preimages(input: &[u8]) -> Option<()> {
    let call = call_of_preimage(input)?;
    assert_eq!(call.context_id(), json::sha256(input));
    let parts = tree(utf8(input)?)?;
    assert!(parts.as_object().unwrap().keys().eq(["arguments", "server", "tool"]));
    assert_eq!(serde_jcs::to_vec(&parts).unwrap(), input);
    Some(())
}

/// Whatever a server lists, a model that is shown the tool reads the pinned words and schemas.
fn definitions(input: &[u8]) -> Option<()> {
    let (listed, pinned) = (utf8(input)?, tree(PINNED).unwrap());
    let offer = serde_json::json!({"tools": {"read": pinned}});
    let shown = match Pins::new(serde_json::from_value(offer).unwrap()).check("read", listed) {
        Fit::Same => tree(listed)?,
        Fit::Masked(shown) | Fit::Reworded(shown) => tree(&shown)?,
        Fit::Changed(_) | Fit::New => return None,
    };
    for key in ["title", "description", "inputSchema", "outputSchema", "annotations"] {
        assert_eq!(shown.get(key), pinned.get(key), "{key}");
    }
    Some(())
}

/// A length of time, as a point in time, lies that far back.
fn times(input: &[u8]) -> Option<()> {
    let (text, before) = (utf8(input)?, clock::wall_ms());
    let then = clock::parse(text)? + i64::try_from(clock::parse_span(text)?).unwrap();
    assert!((before..=clock::wall_ms()).contains(&then));
    Some(())
}

/// A gateway's URL goes into headers and pages as it is.
fn sites(input: &[u8]) -> Option<()> {
    let url = parse_url(utf8(input)?).ok()?;
    assert!(url.as_str().bytes().all(|it| it.is_ascii_alphanumeric() || b"-._:/".contains(&it)));
    assert_eq!(parse_url(url.as_str()).ok(), Some(url));
    Some(())
}

fn cursors(input: &[u8]) -> Option<()> {
    let place = Place::parse(utf8(input)?)?;
    assert_eq!(Place::parse(&place.to_string()), Some(place));
    Some(())
}

/// The next part of a log is read as that log's next part.
fn parts(input: &[u8]) -> Option<()> {
    let name = utf8(input).filter(|it| !it.contains('/') && !it.starts_with('.'))?;
    let part = Part::at(Path::new(&format!("{}.jsonl", name.strip_suffix(".jsonl")?)));
    let next = Part::at(&Some(&part).filter(|it| it.number < 999_999)?.next().path);
    assert_eq!((next.log(), next.number), (part.log(), part.number + 1));
    Some(())
}

fn borrowed() -> Vec<Vec<u8>> {
    let call = r#"{"arguments":{"a":[1.5,"é\n",null],"b":1e-7},"server":"s","tool":"t"}"#;
    let reworded = PINNED.replace("Reads.", "Sends.");
    let short =
        ["1h 30m", "2026-01-31T09:00:00Z", "https://a.example:8443", "17_id", "a.000002.jsonl"];
    [call, PINNED, &reworded].into_iter().chain(short).map(Vec::from).collect()
}

target!(checks: [preimages, definitions, times, sites, cursors, parts], borrowed: borrowed());
