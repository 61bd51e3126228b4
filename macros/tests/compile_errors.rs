//! What rustc says about ops. After a change of wording, `TRYBUILD=overwrite` rewrites the expected messages.

#[test]
fn mistakes_are_errors_on_the_offending_token() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
