//! Tool calls, and what one can wait for: an approval, an answer or a child session.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{AgentId, RuleId, SessionId, TurnId, UserId, WaitId};
use crate::error::{Code, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct ToolCall {
    pub call_id: String,
    pub tool: String,
    pub arguments: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CallOutcome {
    Succeeded,
    Failed,
    /// It was launched, and its turn ended before its result was stored.
    Unknown,
}

/// An approval or a question. It is stored, so it outlasts a restart.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Wait {
    pub id: WaitId,
    pub session_id: SessionId,
    pub turn_id: TurnId,
    pub status: WaitStatus,
    /// Frozen: an approval runs exactly this.
    #[serde(flatten)]
    pub call: ToolCall,
    #[serde(flatten)]
    pub request: WaitRequest,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decision: Option<Decision>,
    /// The answer, or why it was denied or cancelled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub response: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub settled_by: Option<UserId>,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub expires_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum WaitRequest {
    Approval {
        /// Why the call needs consent.
        reason: String,
    },
    Question(Question),
    Child {
        child: TurnRef,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct TurnRef {
    pub session_id: SessionId,
    pub turn_id: TurnId,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum WaitKind {
    Approval,
    Question,
    Child,
}

impl WaitRequest {
    pub fn kind(&self) -> WaitKind {
        match self {
            Self::Approval { .. } => WaitKind::Approval,
            Self::Question(_) => WaitKind::Question,
            Self::Child { .. } => WaitKind::Child,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum WaitStatus {
    Pending,
    Allowed,
    Denied,
    Answered,
    Cancelled,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct WaitingOn {
    pub kind: WaitKind,
    pub id: WaitId,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, ToSchema, strum::EnumString, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Decision {
    AllowOnce,
    AllowAlways,
    Deny,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Question {
    pub question: String,
    pub choices: Vec<String>,
    pub allow_freeform: bool,
}

impl Question {
    /// What a person's reply means. A label wins over a number, since labels can be numbers.
    pub fn interpret(&self, reply: &str) -> Result<String> {
        let (word, choices) = (reply.trim().to_lowercase(), &self.choices);
        let exactly = choices.iter().find(|choice| choice.trim() == reply.trim());
        let by_label = || choices.iter().find(|choice| choice.trim().to_lowercase() == word);
        let by_number = || choices.get(word.parse::<usize>().ok()?.checked_sub(1)?);
        match exactly.or_else(by_label).or_else(by_number) {
            Some(choice) => Ok(choice.clone()),
            None if self.allow_freeform && !word.is_empty() => Ok(reply.into()),
            None if choices.is_empty() => {
                Err(Code::AnswerUnusable.because("the answer is empty").hint("Answer in words."))
            }
            None => {
                Err(Code::AnswerUnusable.because(format!("the choices are {}", self.numbered_choices().join("; "))))
            }
        }
    }

    pub fn numbered_choices(&self) -> Vec<String> {
        self.choices.iter().zip(1..).map(|(choice, number)| format!("{number}. {choice}")).collect()
    }
}

/// What a standing consent covers. Every part must match.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RuleScope {
    pub tool: String,
    /// The exact command, or the host.
    pub subject: String,
    pub agent: AgentId,
    /// The folder worked in. Null for private workspaces.
    pub repository: Option<String>,
    pub launcher: Option<String>,
    pub role: String,
}

/// The rule that allowing a call can make.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProposedRule {
    pub scope: RuleScope,
    /// Even `allow-once` covers the rest of the session.
    pub lasts_the_session: bool,
}

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Rule {
    pub id: RuleId,
    #[serde(flatten)]
    pub scope: RuleScope,
    /// Set where the rule ends with a session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<SessionId>,
    pub created_by: UserId,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_is_a_label_a_number_or_free_text_where_that_is_allowed() {
        let question = |allow_freeform| Question {
            question: String::new(),
            choices: ["Öl", "öl", "1"].map(Into::into).into(),
            allow_freeform,
        };
        let cases = [
            ("ÖL", Some("Öl")),
            ("öl", Some("öl")),
            (" 2\r\n", Some("öl")),
            ("1", Some("1")),
            ("0", None),
            ("4", None),
            ("", None),
        ];
        for (reply, meaning) in cases {
            assert_eq!(question(false).interpret(reply).ok().as_deref(), meaning, "{reply:?}");
        }
        assert_eq!(question(true).interpret("4 of them"), Ok("4 of them".into()));
        assert_eq!(question(true).interpret(" ").unwrap_err().detail, "the choices are 1. Öl; 2. öl; 3. 1");
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_closed_question_takes_each_of_its_choices_and_nothing_else(
            choices in proptest::collection::vec("[a-cA-CéÉ][ a1]{0,2}", 1..4),
            reply in crate::mutated(["1", " 2 ", "a", "É", "0", "18446744073709551616"]),
        ) {
            let question = Question { question: String::new(), choices: choices.clone(), allow_freeform: false };
            for (choice, number) in choices.iter().zip(1..) {
                assert_eq!(&question.interpret(&format!(" {number}\r\n")).unwrap(), choice);
                assert_eq!(question.interpret(&choice.to_uppercase()).unwrap().trim().to_lowercase(), choice.trim().to_lowercase());
            }
            match question.interpret(&reply) {
                Ok(answer) => assert!(choices.contains(&answer)),
                Err(problem) => assert!(choices.iter().all(|choice| problem.detail.contains(choice))),
            }
        }
    }
}
