//! `github_publish`: asks for a draft pull request, and lets a full writer's turn inspect and land one.

use std::rc::Rc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Call, Clearance, Effect, Group, Remember, Tool, ToolError, ToolResult, ToolSpec, TurnContext, arguments};
use crate::error::Result;
use crate::records::{
    Inspection, Landing, LandingAction, MergeMethod, NewPublication, Publication, PublicationId, PublishAs,
    PullRequestText, SessionId, Synced,
};

const DRAFTING: &str = "`publish` proposes the workspace's changes as a draft pull request, or updates the session's open \
    one. It happens after this turn completes: Hangar commits and pushes, so finish the work and do neither yourself. The \
    result goes to the transcript and starts no turn, unless you give `followUp`. A draft is not a landing: nothing is \
    merged. `sync` fetches the base and the published branch into origin/*. `edit` changes the pull request's text.";
const LANDING: &str = "`inspect` reads the published pull request's head, checks and reviews. `ready`, `merge` and `close` \
    need the inspected `requestId` and `expectedHeadCommit`; use them only when the person asked for that.";

/// What the tool needs from the turn that runs it.
#[async_trait(?Send)]
pub trait Publishing {
    async fn offer(&self) -> Offer;
    async fn request(&self, request: NewPublication, follow_up: Option<String>) -> Result<Publication>;
    async fn sync(&self) -> Result<Synced>;
    /// The last publication that reached a pull request: this session's, or that of a child which it started.
    async fn published(&self, child: Option<SessionId>) -> Result<Publication>;
    async fn edit(&self, id: PublicationId, text: PullRequestText) -> Result<()>;
    async fn inspect(&self, id: PublicationId) -> Result<Inspection>;
    async fn land(&self, id: PublicationId, action: LandingAction, how: Landing) -> Result<Inspection>;
}

/// The actions that a turn is shown.
#[derive(Clone, Copy)]
pub struct Offer {
    pub drafting: bool,
    pub landing: bool,
}

pub struct GithubPublish {
    spec: ToolSpec,
    offer: Offer,
    host: Rc<dyn Publishing>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Arguments {
    action: Option<String>,
    title: Option<String>,
    body: Option<String>,
    follow_up: Option<String>,
    request_id: Option<PublicationId>,
    expected_head_commit: Option<String>,
    merge_method: Option<MergeMethod>,
    publishing_session_key: Option<SessionId>,
}

impl Offer {
    fn actions(self) -> Vec<&'static str> {
        let drafting = ["publish", "sync", "edit"].into_iter().filter(|_| self.drafting);
        drafting.chain(["inspect", "ready", "merge", "close"].into_iter().filter(|_| self.landing)).collect()
    }
}

impl GithubPublish {
    pub async fn offered(host: Rc<dyn Publishing>) -> Option<Rc<dyn Tool>> {
        let offer = Some(host.offer().await).filter(|offer| offer.drafting || offer.landing)?;
        let (mut description, mut properties) =
            (Vec::new(), json!({ "action": { "type": "string", "enum": offer.actions() } }));
        let text = |description: &str| json!({ "type": "string", "description": description });
        if offer.drafting {
            description.push(DRAFTING);
            properties["title"] = text("Of the commit and the pull request");
            properties["body"] = text("Markdown");
            properties["followUp"] = text("A prompt that you are sent with the result, to go on from there");
        }
        if offer.landing {
            description.push(LANDING);
            properties["requestId"] = text("From `inspect`");
            properties["expectedHeadCommit"] = text("The `headCommit` from `inspect`");
            properties["mergeMethod"] = json!({ "type": "string", "enum": ["merge", "squash", "rebase"] });
            properties["publishingSessionKey"] = text("A child session's id, to act on its pull request");
        }
        let parameters = json!({ "type": "object", "required": ["action"], "properties": properties });
        let spec = ToolSpec::new("github_publish", Group::Github, Effect::Acts, &description.join(" "), parameters);
        Some(Rc::new(Self { spec, offer, host }))
    }

    fn read(&self, value: &Value) -> Result<(String, Arguments), ToolError> {
        let mut given: Arguments = arguments(value)?;
        let (action, offered) = (given.action.take().unwrap_or_else(|| "publish".into()), self.offer.actions());
        if !offered.contains(&action.as_str()) {
            return Err(format!("This turn has no action {action:?}. It has: {}.", offered.join(", ")).into());
        }
        // Some models fill every field that a schema lists.
        given.publishing_session_key.take_if(|key| key.as_str().is_empty());
        if given.publishing_session_key.is_some() && ["publish", "sync", "edit"].contains(&action.as_str()) {
            return Err(format!("`{action}` acts only on this session. Leave `publishingSessionKey` out.").into());
        }
        Ok((action, given))
    }

    async fn landing(&self, action: LandingAction, given: Arguments) -> Result<(Publication, Landing), ToolError> {
        let (Some(id), Some(expected_head_commit)) = (given.request_id, given.expected_head_commit) else {
            return Err(format!("`{action}` needs `requestId` and `expectedHeadCommit`. Call `inspect` first.").into());
        };
        let merge_method = given.merge_method.filter(|_| action == LandingAction::Merge);
        if action == LandingAction::Merge && merge_method.is_none() {
            return Err("`merge` needs a `mergeMethod`: merge, squash or rebase.".into());
        }
        let publication = self.host.published(given.publishing_session_key).await?;
        if publication.id != id {
            return Err("That is not the session's latest publication. Call `inspect` again.".into());
        }
        Ok((publication, Landing { expected_head_commit, merge_method }))
    }
}

#[async_trait(?Send)]
impl Tool for GithubPublish {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn clearance(&self, turn: &TurnContext, value: &Value) -> Result<Clearance, ToolError> {
        let (action, given) = self.read(value)?;
        let Some(action) = action.parse().ok().filter(|_| turn.config.approves_landing(&turn.session.agent)) else {
            return Ok(Clearance::Granted);
        };
        let (Publication { title, result, .. }, _) = self.landing(action, given).await?;
        let url = result.pull_request.map(|pull_request| pull_request.url).unwrap_or_default();
        Ok(Clearance::Ask {
            reason: format!("The agent asks for `{action}` on {url}, {title:?}."),
            remember: Remember::Nothing,
        })
    }

    async fn run(&self, _: &Call<'_>, value: Value) -> ToolResult {
        let (action, given) = self.read(&value)?;
        if let Ok(action) = action.parse() {
            let (publication, how) = self.landing(action, given).await?;
            return Ok(json!(self.host.land(publication.id, action, how).await?).to_string().into());
        }
        let Arguments { title, body, follow_up, publishing_session_key: child, .. } = given;
        Ok(match action.as_str() {
            "sync" => json!(self.host.sync().await?).to_string(),
            "inspect" => json!(self.host.inspect(self.host.published(child).await?.id).await?).to_string(),
            "edit" => {
                self.host.edit(self.host.published(None).await?.id, PullRequestText { title, body }).await?;
                "The pull request's text is changed.".into()
            }
            _ => {
                let title = title.ok_or("`publish` needs a `title`.")?;
                let request = NewPublication { title, body, account: PublishAs::Shared };
                let id = self.host.request(request, follow_up).await?.id;
                format!("Recorded as {id}. Nothing is published until this turn completes, so do not wait for it or say that it is done.")
            }
        }
        .into())
    }
}
