//! Misusing a session or a grant does not compile. Each `.stderr` file pins the reason.

#[test]
fn misuse_does_not_compile() {
    trybuild::TestCases::new().compile_fail("tests/misuse/*.rs");
}
