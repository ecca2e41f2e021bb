//! Whatever the classifier lets through without approval, no lenient server reads as a gated call.
#![no_main]

mod lenient;

use std::path::Path;
use std::sync::LazyLock;

use macp_mcp::fuzzing::classify::{CallRequest, Frame, Judgement, judge};
use macp_mcp::fuzzing::{Caller, Policy, Seen};

const GATED_TOOL: &str = "write";
const MAX_NESTING: usize = 256;

static POLICY: LazyLock<Policy> = LazyLock::new(|| {
    let rule = serde_json::json!(
        {"tool": GATED_TOOL, "mode": "macp.mode.quorum.v1", "participants": ["alice"]}
    );
    let policy = serde_json::json!({"version": 1, "server": "files", "rules": [rule]});
    Policy::from_json(&policy, String::new(), Path::new("."), "gate").expect("the policy is valid")
});

/// Each of these runs the gated tool on some server. An oracle that misses one proves nothing.
const KNOWN_BYPASSES: &[&str] = &[
    r#"{"id":1,"method":"tools\/c\u0061ll","params":{"name":"write"}}"#,
    r#"{"id":1,"method":"tools/call","params":{"name":"write","name":"read"}}"#,
    r#"{"id":1,"method":"ping","method":"tools/call","params":{"name":"write"}}"#,
    r#"{"id":1,"method":"ping","Method":"tools/call","paramſ":{"NAME":"write"}}"#,
    r#"{"id":1,"method":"tools/call","params":{"name":"write"},"params":{}}"#,
    r#"{"id":1,"method":"tools/call\u0000x","params":{"name\u0000":"write\u0000x"}}"#,
    r#"[{"id":1,"method":"tools/call","params":{"name":"write"}}]"#,
    r#"{"method":"ping"} {"id":1,"method":"tools/call","params":{"name":"write",},}"#,
    "{\"method\":\"ping\",\"a\":\r{\"method\":\"tools/call\",\"params\":{\"name\":\"write\"}}\r}",
    "{\"method\":\"ping\",\"a\":\n{\"method\":\"tools/call\",\"params\":{\"name\":\"write\"}}\n}",
];

/// What the gate would send upstream for this line with nobody's approval.
fn ungated(line: &[u8]) -> Option<String> {
    let passed = match Frame::parse(line.to_vec(), MAX_NESTING).ok()? {
        Frame::Call(CallRequest { call, .. }) => {
            match judge(&POLICY, (&Caller::new("gate"), &Seen::new()), "files", &call.name, &call).2
            {
                Judgement::Allow(line) => line,
                Judgement::Hold(_) | Judgement::Refuse(_) => return None,
            }
        }
        Frame::Request { line, .. }
        | Frame::Notification { line, .. }
        | Frame::Response { line, .. } => line,
    };
    Some(passed.as_str().to_owned())
}

fn check(input: &[u8]) {
    for sent in input.split(|byte| *byte == b'\n').chain([input]).filter_map(ungated) {
        if let Some(reading) = lenient::reading_that_calls(GATED_TOOL, &sent) {
            panic!("{sent:?} passed ungated, but calls {GATED_TOOL} when read with {reading:?}");
        }
    }
}

/// The target can fail only if the oracle sees bypasses and the classifier passes something.
fn check_the_target() {
    macp_mcp_fuzz::start("classify", &[], &[]);
    for line in KNOWN_BYPASSES {
        assert!(lenient::reading_that_calls(GATED_TOOL, line).is_some(), "unnoticed: {line}");
        check(line.as_bytes());
    }
    let allowed = r#"{"id":1,"method":"tools/call","params":{"name":"read"}}"#;
    assert_eq!(ungated(allowed.as_bytes()).as_deref(), Some(allowed));
}

libfuzzer_sys::fuzz_target!(init: check_the_target(), |input: &[u8]| check(input));
