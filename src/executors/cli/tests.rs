//! Both parsers, against what the real programs printed.

use std::fs;

use ascender_actors::model::Refusal;

use super::{Ending, Transcript, claude, codex};

/// Every recording of one program, as `name: ending, tokens, tool calls`.
fn heard(program: &str, hear: impl Fn(&mut Transcript, &serde_json::Value)) -> Vec<String> {
    let folder = format!("{}/tests/recordings/{program}", env!("CARGO_MANIFEST_DIR"));
    let describe = |file: fs::DirEntry| {
        let mut transcript = Transcript::default();
        fs::read_to_string(file.path())
            .unwrap()
            .lines()
            .for_each(|line| hear(&mut transcript, &serde_json::from_str(line).unwrap()));
        let ending = match transcript.ending {
            None => "none".into(),
            Some(Ending::Done) => format!("done {:?}", transcript.answer),
            Some(Ending::Wait(Refusal::UsageLimit { reset, .. })) => {
                reset.map_or("limit".into(), |reset| format!("limit until {reset}"))
            }
            Some(Ending::Wait(_)) => "busy".into(),
            Some(Ending::Broken(..)) => "broken".into(),
            Some(Ending::Failed(_)) => "failed".into(),
        };
        let tokens = transcript.tokens.map_or("?".into(), |tokens| tokens.total().to_string());
        format!("{}: {ending}, {tokens}, {}", file.path().file_stem().unwrap().display(), transcript.calls.len())
    };
    let mut all: Vec<_> = fs::read_dir(folder).unwrap().flatten().map(describe).collect();
    all.sort();
    all
}

#[test]
fn codex_recordings() {
    let now = "2027-01-02T15:00:00Z".parse().unwrap();
    let expected = [
        "auth_401: broken, ?, 0",
        "context_too_long: failed, ?, 0",
        "fail_after_edit: limit, ?, 1",
        "no_credit: broken, ?, 0",
        "no_key: broken, ?, 0",
        "overloaded_503: busy, ?, 0",
        "overloaded_529: busy, ?, 0",
        "rate_limit_429: busy, ?, 0",
        "rate_limit_429_retry_after: busy, ?, 0",
        "rate_limit_in_stream: busy, ?, 0",
        r#"read_only_edit_denied: done "Done.", 2100, 0"#,
        r#"retry_then_success: done "second try", 1050, 0"#,
        "server_500: busy, ?, 0",
        "sigterm: none, ?, 0",
        "stall_bounded: busy, ?, 0",
        "stream_cut: busy, ?, 0",
        "stream_ends_early: busy, ?, 0",
        r#"structured_output: done "{\"verdict\":\"pass\",\"summary\":\"add is fixed\"}", 1050, 0"#,
        r#"structured_output_invalid: done "not json", 1050, 0"#,
        r#"success_command: done "Fixed add.", 2100, 1"#,
        r#"success_edit: done "Fixed add.", 2100, 1"#,
        "unreachable_bounded: busy, ?, 0",
        "usage_limit: limit until 2027-01-02T18:00:00Z, ?, 0",
        "usage_limit_weekly: limit until 2027-01-05T18:00:00Z, ?, 0",
    ];
    assert_eq!(heard("codex", |transcript, event| codex::hear(transcript, event, now)), expected);
}

#[test]
fn claude_recordings() {
    let expected = [
        "auth_401: broken, 0, 0",
        "auth_401_oauth: broken, 0, 0",
        "bad_request_model_fallback: failed, 0, 0",
        "context_too_long: failed, 0, 0",
        "fail_after_edit: failed, 1150, 1",
        "max_budget: failed, 1150, 2",
        "max_turns: failed, 1150, 1",
        "no_credit: broken, 0, 0",
        "not_logged_in: broken, 0, 0",
        "overloaded_529: busy, 0, 0",
        "rate_limit_429: busy, 0, 0",
        "rate_limit_429_retry_after: busy, 0, 0",
        r#"read_only_edit_denied: done "Done.", 3450, 2"#,
        r#"retry_then_success: done "second try", 2251, 0"#,
        "server_500: busy, 0, 0",
        "sigterm: none, ?, 0",
        "stream_cut: busy, 12111, 0",
        "stream_ends_early: busy, 4404, 0",
        r#"structured_output: done "{\"verdict\":\"pass\",\"summary\":\"add is fixed\"}", 1150, 1"#,
        "structured_output_invalid: failed, 4600, 5",
        r#"structured_output_missing: done "not json", 2300, 0"#,
        r#"success_edit: done "Fixed add.", 3450, 2"#,
        "unreachable: busy, 0, 0",
        "usage_limit: limit until 2027-01-02T18:00:00Z, 0, 0",
        "usage_limit_api_key_mode: busy, 0, 0",
    ];
    assert_eq!(heard("claude", claude::hear), expected);
}
