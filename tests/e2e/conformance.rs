//! The suite passes our binary, and fails implementations that are broken on purpose.

mod differential;

use serde_json::Value;

use crate::support::*;

fn judge(world: &World, options: &[&str], command: &[&str]) -> Ran {
    world.run(&[&["conformance"], options, &["--"], command].concat())
}

fn failures(report: &Value) -> Vec<&Value> {
    report["cases"].as_array().unwrap().iter().filter(|case| case["passed"] != true).collect()
}

#[test]
fn we_pass_both_tiers_and_leave_nothing_behind() {
    let mut world = World::new();
    let scratch = world.path("tmp");
    std::fs::create_dir(&scratch).unwrap();
    world.set("TMPDIR", scratch.display());
    // None of the user's settings may reach the implementation.
    world.set("MACP_RUNTIME_TARGET", "not a target");
    world.set("MACP_DEFAULT_TTL_MS", "never");

    let ran = judge(&world, &["--json", "--timeout", "120", "--junit", "junit.xml"], &[BIN]);
    let report: Value = serde_json::from_str(&ran.stdout).expect(&ran.stderr);
    assert_eq!(failures(&report), Vec::<&Value>::new());
    assert_eq!((ran.code, report["failed"].as_u64()), (0, Some(0)));
    assert!(report["passed"].as_u64().unwrap() >= 60);
    assert!(report["extended"]["passed"].as_u64().unwrap() >= 20);

    let junit = std::fs::read_to_string(world.path("junit.xml")).unwrap();
    assert_eq!(junit.matches("<testcase ").count(), report["cases"].as_array().unwrap().len());
    assert_eq!(std::fs::read_dir(scratch).unwrap().count(), 0);
    assert!(!world.path("home").exists());
}

#[test]
fn a_suite_that_cannot_run_exits_2() {
    let world = World::new();
    assert_has(&judge(&world, &["--filter", "nothing*"], &[BIN]).failure(2), "no case matches");
    assert_has(&judge(&world, &[], &["./no-such-twin"]).failure(2), "no-such-twin");
    let unwritable = ["--filter", "surface/handshake", "--junit", "no/folder.xml"];
    assert_has(&judge(&world, &unwritable, &[BIN]).failure(2), "cannot write");
}

/// Each is a shell script in which `$0` is our binary, and `$@` what the suite adds.
#[cfg(unix)]
mod broken {
    use super::*;

    /// Rewrites output a line at a time, since `sed` would buffer it.
    fn editing_output(edit: &str) -> String {
        format!(
            r#""$0" "$@" | while IFS= read -r line; do printf '%s\n' "$line" | sed '{edit}'; done"#
        )
    }

    /// Why the one case that `filter` names fails.
    fn caught(script: &str, filter: &str, timeout: &str) -> Value {
        let options = ["--json", "--filter", filter, "--timeout", timeout];
        let ran = judge(&World::new(), &options, &["sh", "-c", script, BIN]);
        assert_eq!(ran.code, 1, "{ran:?}");
        let report: Value = serde_json::from_str(&ran.stdout).unwrap();
        assert_eq!((report["passed"].as_u64(), report["failed"].as_u64()), (Some(0), Some(1)));
        failures(&report)[0]["failure"].clone()
    }

    #[test]
    fn a_wrapper_that_changes_nothing_passes() {
        let script = editing_output("s/nothing of the kind//");
        let options = ["--filter", "gate/quorum/*ed", "--timeout", "120"];
        let said = judge(&World::new(), &options, &["sh", "-c", &script, BIN]).success();
        assert_has(&said, "Contract: 5 passed, 0 failed");
    }

    #[test]
    fn a_gate_that_forwards_everything() {
        let failure = caught(r#"shift 4; exec "$@""#, "gate/quorum/denied", "120");
        assert_eq!(failure["expected"], "the call to be held");
    }

    #[test]
    fn a_gate_with_a_wrong_commitment_hash() {
        let script = editing_output("s/sha256:[0-9a-f]\\{8\\}/sha256:00000000/");
        let failure = caught(&script, "gate/decision/approved", "120");
        assert_has(failure["at"].as_str().unwrap(), COMMITMENT);
        assert_has(failure["actual"].as_str().unwrap(), "sha256:00000000");
    }

    #[test]
    fn a_gate_with_a_wrong_context_id() {
        let script = r#"sed s/notes/other/ "$3" >"$3.new" && mv "$3.new" "$3" && exec "$0" "$@""#;
        assert_eq!(caught(script, "context_id/keys-sorted", "120")["at"], "/context_id");
    }

    #[test]
    fn a_gate_with_a_wrong_refusal_text() {
        let (world, script) = (World::new(), editing_output("s/denied by/refused by/"));
        let options = ["--filter", "gate/quorum/denied", "--timeout", "120", "--junit", "out.xml"];
        let said = judge(&world, &options, &["sh", "-c", &script, BIN]).failure(1);
        assert_has(&said, "FAILED gate/quorum/denied");
        assert_has(&said, "expected    \"POLICY_DENIED: tool call one denied by session");
        assert_has(&said, "actual      \"POLICY_DENIED: tool call one refused by session");
        assert_has(&std::fs::read_to_string(world.path("out.xml")).unwrap(), "<failure");
    }

    #[test]
    fn a_gate_that_leaks_its_token() {
        let script = r#"policy=$3; shift 4
            exec "$0" gate --policy "$policy" --upstream env MACP_AUTH_TOKEN="$MACP_AUTH_TOKEN" "$@""#;
        let failure = caught(script, "config/token-is-withheld*", "120");
        assert_eq!(failure["actual"], "\"token-of-gate\"");
    }

    #[test]
    fn a_server_with_a_wrong_schema() {
        let failure = caught(&editing_output("s/\"ABSTAIN\"/\"PASS\"/"), "surface/vote", "120");
        assert_eq!(failure["at"], "/vote/inputSchema/properties/vote/enum");
    }

    #[test]
    fn a_banner_on_stdout() {
        let failure = caught(r#"echo Welcome; exec "$0" "$@""#, "surface/handshake", "120");
        assert_eq!(failure["actual"], "Welcome");
    }

    #[test]
    fn a_crash_or_a_hang() {
        let failure = caught("echo out of luck >&2; exit 3", "surface/handshake", "120");
        assert_eq!(failure["stderr"], "out of luck");
        for case in ["surface/handshake", "config/refused/ttl-zero"] {
            assert_eq!(caught("exec sleep 600", case, "1")["actual"], "nothing within 1 s");
        }
    }

    #[test]
    fn the_extended_tier_fails_nobody() {
        let options = ["--json", "--filter", "extended/gate/forged*", "--timeout", "120"];
        let command = ["sh", "-c", r#"shift 4; exec "$@""#, BIN];
        let report = judge(&World::new(), &options, &command).json();
        assert_eq!(report["extended"]["failed"], 1);
        assert_eq!(report["failed"], 0);
    }
}
