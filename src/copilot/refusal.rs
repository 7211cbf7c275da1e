//! Names the cause when Copilot's service, or the runtime itself, refuses.
//!
//! The runtime gives a failed model call a status of its own. When it fails to fetch the account or its models, the
//! status is only in the message.

use super::auth::Auth;
use crate::error::{Code, Problem};

/// What comes just before such a status.
const STATUS_MARKS: [&str; 2] = ["Copilot user info: ", r#""kind":"http","status":"#];

/// Leaves alone whatever is not a refusal that it knows.
pub fn explain(problem: Problem, status: Option<u16>, auth: &Auth) -> Problem {
    let who = match auth {
        _ if problem.code != Code::RuntimeError => return problem,
        _ if problem.detail.contains("Output token limit")
            && problem.detail.contains("exceeds the advertised maximum") =>
        {
            let hint = "Raise `maxTokens`, on the agent or the model. A Claude model needs 1025 or more, to think.";
            return Code::InvalidRequest.because(problem.detail).hint(hint);
        }
        Auth::Offline => return problem,
        Auth::LoggedInUser => "the logged-in user".into(),
        Auth::Token { profile_id, .. } => format!("the token {profile_id}"),
    };
    let message = problem.detail.trim_start_matches("Execution failed: ");
    let after = |mark| message.split_once(mark)?.1.get(..3)?.parse().ok();
    let has_no_account = after(STATUS_MARKS[0]) == Some(404);
    // What follows is the whole response, headers and all.
    let said = message.split(", {").next().unwrap_or(message);
    let is_about = |subject, verdict| message.contains(subject) && message.contains(verdict);
    match status.or_else(|| STATUS_MARKS.into_iter().find_map(after)) {
        Some(401) => Code::CopilotTokenRefused.because(format!("GitHub refused {who}")),
        Some(402) => Code::CopilotQuotaExhausted.because(format!("{who} has no quota left: {said}")),
        Some(429) => Code::CopilotRateLimited.because(format!("Copilot is limiting {who}: {said}")),
        status if status == Some(403) || has_no_account => {
            Code::CopilotNoSubscription.because(format!("Copilot gives {who} no access"))
        }
        _ if is_about("Reasoning effort", "not supported") => {
            Code::InvalidRequest.because(said).hint("Choose another `reasoningEffort`, or leave it out.")
        }
        _ if is_about("Model \"", "is not available")
            || is_about("Auto ", "is unavailable")
            || is_about("requested model", "not supported") =>
        {
            Code::ModelUnknown.because(said).hint("`GET /v1/providers` lists the models that this account can use.")
        }
        _ => problem,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_status_is_found_in_any_message_and_the_response_is_not_shown(
            message in crate::mutated([r#"Execution failed: Copilot user info: 404é"#, r#""kind":"http","status":429"#]),
        ) {
            let explained = |text: String| explain(Code::RuntimeError.because(text), None, &Auth::LoggedInUser);
            let problem = explained(format!("{message}, {{headers}}"));
            assert!(problem.code == Code::RuntimeError || !problem.detail.contains("headers"));
            assert_eq!(explained(format!("Copilot user info: 401{message}")).code, Code::CopilotTokenRefused);
        }
    }
}
