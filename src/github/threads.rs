//! The calls behind an errand: who may write, what a review or a check says, and commenting on an issue or pull request.

use reqwest::Method;
use serde_json::{Value, json};

use super::Fault;
use super::pulls::Pulls;
use crate::error::{Code, Result};
use crate::records::GithubAccount;

impl Pulls<'_> {
    /// GitHub is asked by login, and a login can pass to someone else, so the answer must be about the same account.
    pub async fn is_writable_by(&self, account: &GithubAccount) -> Result<bool> {
        let login: String = url::form_urlencoded::byte_serialize(account.login.as_bytes()).collect();
        let path = self.path(&format!("collaborators/{login}/permission"));
        let access: Value = match self.api.get(Some(self.token), &path).await {
            Err(Fault::NotFound) => return Ok(false),
            access => access?,
        };
        // `maintain` is given as `write`, and a custom role as its base.
        Ok(access["user"]["id"] == account.id && matches!(access["permission"].as_str(), Some("admin" | "write")))
    }

    pub async fn review_comments(&self, number: u64, review: u64) -> Result<Vec<Value>> {
        self.fields_of(&format!("pulls/{number}/reviews/{review}/comments"), &["path", "line", "diff_hunk", "body"])
            .await
    }

    pub async fn annotations(&self, check_run: u64) -> Result<Vec<Value>> {
        self.fields_of(&format!("check-runs/{check_run}/annotations"), &["path", "start_line", "title", "message"])
            .await
    }

    pub async fn has_comment(&self, number: u64, holding: &str) -> Result<bool> {
        let comments = self.list(&format!("issues/{number}/comments"), "").await?;
        let comments = comments.ok_or_else(|| Code::GithubRefused.because("the account may not read the comments"))?;
        Ok(comments.iter().any(|comment| comment["body"].as_str().is_some_and(|body| body.contains(holding))))
    }

    pub async fn comment(&self, number: u64, body: &str) -> Result<()> {
        let path = format!("issues/{number}/comments");
        Ok(self.write(Method::POST, &path, &json!({ "body": body })).await.map(drop::<Value>)?)
    }

    /// Empty where the token may not read the list.
    async fn fields_of(&self, path: &str, fields: &[&str]) -> Result<Vec<Value>> {
        let pick = |item: Value| fields.iter().filter_map(|field| Some((*field, item.get(field)?.clone()))).collect();
        Ok(self.list(path, "").await?.into_iter().flatten().map(pick).collect())
    }
}
