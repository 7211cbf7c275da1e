//! Every error code, with its HTTP status, title and general hint. `docs/errors.md` is generated from it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub struct Entry {
    pub status: u16,
    pub title: &'static str,
    pub hint: &'static str,
}

macro_rules! catalogue {
    ($($code:ident $status:literal $title:literal $hint:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display, strum::VariantArray)]
        #[serde(rename_all = "SCREAMING_SNAKE_CASE")]
        #[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
        pub enum Code { $($code),* }

        impl Code {
            pub fn entry(self) -> Entry {
                match self { $(Self::$code => Entry { status: $status, title: $title, hint: $hint }),* }
            }
        }
    };
}

catalogue! {
    // Requests
    InvalidRequest 400 "Invalid request" "Correct the request; /docs/ describes every call.";
    Unauthorized 401 "Not signed in" "Send `Authorization: Bearer TOKEN`. The owner's token is HANGAR_TOKEN, or the file `token` in the state folder.";
    Forbidden 403 "Not allowed" "Ask an administrator for a role with that scope.";
    NotFound 404 "Not found" "Check the path and its ids.";
    MethodNotAllowed 405 "Method not allowed" "Use one of the methods in the Allow header.";
    IdempotencyConflict 409 "Idempotency key reused" "Repeat the first body, or use a new key.";
    NameTaken 409 "Name taken" "Choose another name.";
    PayloadTooLarge 413 "Too large" "Send less, or raise the limit in the configuration.";
    RateLimited 429 "Too many requests" "Wait as long as Retry-After says, or have the operator raise the limit under `limits`.";
    QueueFull 429 "Too many queued turns" "Wait for a turn to end, cancel one, or raise `limits.queuedTurns`.";
    Overloaded 503 "Overloaded" "Try again in a moment.";
    OutcomeUnknown 503 "Outcome unknown" "Repeat the request; with the same Idempotency-Key it cannot happen twice.";
    Starting 503 "Starting" "Try again in a moment.";
    ShuttingDown 503 "Shutting down" "Try again once Hangar has restarted.";

    // Sessions and turns
    AgentUnknown 422 "Unknown agent" "Name an agent from `agents.entries`, or leave `agent` out for `main`.";
    WorkspaceRefused 422 "Workspace refused" "Choose an existing folder that holds neither Hangar's state nor its configuration.";
    UnpublishedChanges 409 "The workspace holds work" "Copy the work out first, or add `?force=true` to discard it.";
    TurnInterrupted 503 "Turn interrupted" "Send another turn: the conversation goes on from what was stored.";
    TurnSilent 504 "Turn went silent" "Send the prompt again. For a slow model, raise `limits.silenceSeconds`.";
    BudgetSpent 402 "Budget spent" "Wait for the budget's next period, or raise it under `budgets`. GET /v1/usage shows what was used.";
    CommandNotStarted 500 "Command not started" "Check that bash is installed and that the workspace exists.";
    SandboxUnavailable 503 "Sandbox unavailable" "Check that the engine of `sandbox.backend` is installed and running, and has `sandbox.image`. `hangar doctor` tries both.";
    SandboxStale 409 "Sandbox out of date" "Run `hangar sandbox recreate --agent ID`.";
    SandboxesBusy 503 "Too many sandboxes" "Try again when a command has ended, or raise `limits.sandboxes`.";

    // Checkouts
    RepositoryNotAllowed 403 "Repository not allowed" "Ask an administrator to list it in the agent's `repositories`.";
    RepositoryEmpty 422 "Repository is empty" "Push a first commit: a pull request needs a base.";
    BaseMissing 422 "No such base branch" "Open a session with a `base` that the repository has.";
    NoCheckout 409 "The session has no repository" "Open a session with `repository`.";
    CheckoutUnusable 409 "The checkout cannot be used" "The files are kept. Put right what the detail names, and try again.";
    HistoryUnrelated 409 "Unrelated history" "Run `sync` and apply the edits on top of the base, or use a new session.";
    BranchDiverged 409 "The published branch has other commits" "Run `sync` and apply the edits on the published head, or use a new session and pull request.";
    SecretInChange 422 "The change holds a secret" "Take it out of the files and out of any unpublished commit (`git reset --soft` drops commits and keeps the files), and publish again.";
    LfsMissing 422 "Git LFS is not installed" "Install git-lfs where Hangar runs, restart Hangar, and publish again.";
    WorkflowChangeForbidden 403 "Workflow change forbidden" "Restore those files, or ask a maintainer to publish.";
    WorkflowScopeMissing 403 "The token may not change workflows" "Connect the account again with the `workflow` scope, or restore the workflow files.";
    PushRejected 422 "GitHub rejected the push" "The work is kept. See the detail for the rule that it broke, and publish again.";
    GitUnreachable 502 "Git cannot reach the repository" "Try again in a moment.";
    GitFailed 500 "Git failed" "Check that git 2.36 or later is installed, and the state folder's disk.";

    // Tools, approvals and questions
    AlreadySettled 409 "Already settled" "Read it again to see how it ended.";
    AnswerUnusable 422 "Unusable answer" "Answer with a choice's number or label, or abort the turn.";
    ToolLoop 422 "The model was looping" "Read the transcript for what was in its way, and send a prompt that gets round it.";

    // Workers
    WorkerProfileUnknown 422 "Unknown worker profile" "Name a profile from `workers.profiles`.";
    WorkerNotStarted 502 "The worker did not start" "Check the profile's launcher, and that the worker can reach `workers.gatewayUrl`.";
    WorkerRefused 401 "Worker refused" "A worker's credential works once. The gateway starts another worker when it needs one.";
    WorkerLost 502 "The worker was lost" "The workspace is as it was last accepted. Send another turn, which gets a new worker.";
    WorkerFailed 502 "The worker could not do it" "Put right what the detail names, and try again.";
    WorkerChangesRefused 422 "The worker's changes were refused" "Nothing was applied, and the worker keeps them until it is idle. In another turn, remove what the detail names or add it to .gitignore.";
    WorkerBusy 409 "The worker has the files" "Try again when the turn has ended.";

    // The runtime
    CopilotSdkMissing 503 "No Copilot runtime" "Run `hangar runtime install`, or set HANGAR_RUNTIME_PATH.";
    CopilotProtocolMismatch 503 "Unsupported Copilot runtime" "Run `hangar runtime install`, and unset HANGAR_RUNTIME_PATH and `runtime.path`.";
    RuntimeInstallFailed 500 "Runtime not installed" "Check that `npm` is installed and reaches its registry, then run `hangar runtime install`.";
    RuntimeCrashed 502 "The runtime stopped" "Send another turn: it resumes the conversation on a new process.";
    RuntimeError 502 "The runtime reported an error" "Try again. If it repeats, look for the turn's id in the log.";

    // Models
    ModelUnknown 422 "Unknown model" "Write a model as `provider/id`, with `github-copilot` or a provider from `models.providers`. A running server knows only the `--model-url` that it was started with.";
    CopilotAuthMissing 422 "No Copilot credential" "Start Hangar with a token of an account that has Copilot: COPILOT_GITHUB_TOKEN=$(gh auth token). Or name a model server of your own: `--model-url http://127.0.0.1:11434 --model NAME`.";
    CopilotTokenClassic 422 "Classic token" "Copilot does not take `ghp_` tokens. Use a fine-grained token with the Copilot Requests permission, or COPILOT_GITHUB_TOKEN=$(gh auth token).";
    CopilotTokenRefused 502 "GitHub refused the token" "It has expired or was revoked. Replace it, for example with COPILOT_GITHUB_TOKEN=$(gh auth token).";
    CopilotNoSubscription 502 "No Copilot subscription" "Check the account at https://github.com/settings/copilot. Its organization must allow Copilot CLI, and a fine-grained token needs the Copilot Requests permission.";
    CopilotQuotaExhausted 502 "Copilot quota exhausted" "Wait for the quota to renew, raise the account's budget, or use another model or account.";
    CopilotRateLimited 502 "Copilot rate limit" "Try again later, or use another model.";
    AddressRefused 422 "Address refused" "Use a public HTTPS address.";
    HostUnreachable 502 "Host cannot be reached" "Check the address, and try again.";
    ProviderUnauthorized 502 "The provider refused the key" "Check the provider's `apiKey`.";
    ProviderUnreachable 502 "The provider cannot be reached" "Check the provider's `baseUrl`, and that its server is running.";
    ProviderLimited 502 "The provider's limit is reached" "Try again later, or check the account's limits and credit.";
    ProviderError 502 "The provider failed" "Check the provider's `baseUrl` and the model's id, or try again later.";

    // GitHub
    GithubCredentialMissing 422 "No GitHub credential" "Run `hangar github connect`.";
    GithubIdentityUnavailable 409 "The GitHub identity is unavailable" "Connect it again with `hangar github connect`, or remove it with `hangar github disconnect`.";
    GithubReconnectRequired 409 "The GitHub connection has ended" "Connect it again with `hangar github connect`.";
    GithubSignInUnavailable 422 "Cannot sign in to GitHub" "Register an OAuth app at https://github.com/settings/applications/new with the device flow enabled, and set `gateway.github.oauthClientId`. Or use a personal access token: `hangar github connect --with-token`.";
    GithubSignInFailed 422 "The GitHub sign-in failed" "Connect again, and enter the new code at GitHub.";
    GithubUnauthorized 422 "GitHub refused the token" "Use a token that has not expired or been revoked.";
    GithubRateLimited 429 "GitHub's rate limit is reached" "Try again after the wait.";
    GithubRefused 502 "GitHub refused the request" "Check the account's permissions and the token's scopes.";
    GithubUnreachable 502 "GitHub cannot be reached" "Try again. If it lasts, check the network and `gateway.github`.";
    RepositoryMissing 422 "No such repository" "Check the name, and that the GitHub account can see the repository.";
    RepositoryForbidden 403 "GitHub forbids it" "Give the GitHub account access to the repository, or connect one that has it.";
    RepositoryArchived 422 "Archived repository" "Unarchive it on GitHub, or work on a fork.";

    // Publishing
    PublishingUnavailable 422 "Nothing to publish from" "Open a session with `repository`, or on an agent whose workspace is a clone of a GitHub repository.";
    PublicationCancelled 409 "Publication cancelled" "The work is still in the checkout. Publish it again.";
    ConfirmationNeeded 409 "The publication needs confirmation" "Its requester lets it go on with POST /v1/publications/ID/confirm, or ends it with /cancel.";
    DraftsUnsupported 422 "No draft pull requests" "The branch is pushed. Hangar opens only drafts, so open the pull request on GitHub.";
    PublicationChanged 409 "Changed since it was inspected" "Inspect the session's latest publication, and use its `requestId` and `headCommit`.";
    LandingRefused 409 "The pull request was not changed" "Inspect it: it may have a conflict, or lack a check or a review that the repository requires.";
    FollowUpsSpent 429 "The session has had all its automatic follow-ups" "Prompt the session yourself, or raise `webhooks.github.maxFollowUps`.";

    // The service
    ConfigInvalid 500 "Invalid configuration" "Correct the setting; docs/configuration.md lists every key.";
    StateLocked 500 "State folder in use" "Stop the other Hangar, or choose another --state-dir.";
    SecretKeyWrong 500 "Wrong secret key" "Start Hangar with the HANGAR_SECRET_KEY, or the state folder's `secret-key`, that it had before. Or store the credential again.";
    DatabaseTooNew 500 "Database from a newer Hangar" "Run the newer version, or choose another --state-dir.";
    DatabaseDamaged 500 "Damaged database" "Stop Hangar and keep a copy of the state folder. Then restore a backup into a new one, or try the `sqlite3` shell's `.recover`.";
    BackupUnusable 422 "Unusable backup" "Nothing was restored. Use a whole file that `hangar backup` made.";
    TargetTaken 409 "Would overwrite" "Choose a place that is not in use.";
    ListenFailed 500 "Cannot listen" "Free the address, or choose another with --listen.";
    ServerUnreachable 503 "Hangar cannot be reached" "Check HANGAR_URL, and that `hangar serve` is running.";
    StorageFull 507 "Storage is full" "Free space on the state folder's disk, or raise `limits.databaseBytes`. What was acknowledged is safe.";
    StorageFailed 500 "Storage failed" "Check the state folder's disk and permissions.";
    Internal 500 "Internal error" "This is a fault in Hangar. Please report it, with the log.";
}
