// What the console reads from the server, and the few types that its modules share.

type Child = Node | string | false | null | undefined | Child[];
type Attributes = Record<string, string | number | boolean | null | undefined | ((event: never) => void)>;
type TagOf<Spec> = Spec extends `${infer Tag}.${string}` ? Tag : Spec;
type ElementOf<Spec> = HTMLElementTagNameMap[TagOf<Spec> & keyof HTMLElementTagNameMap];
type Tone = "good" | "bad" | "warn" | "busy" | "done" | "plain";

/** What a page is given. `signal` aborts when the reader leaves it. */
type Visit = { me: Me; signal: AbortSignal; query: URLSearchParams };

declare var trustedTypes:
  | { createPolicy(name: string, rules: { createHTML(html: string): string }): { createHTML(html: string): string } }
  | undefined;

type Problem = { code?: string; status?: number; title: string; detail: string; hint?: string };
type Page<Item> = { items: Item[]; next: string | null };

type Me = {
  id: string;
  name: string;
  role: string;
  agents: { id: string; model: string }[];
  github: { url: string; hasApp: boolean };
  attachmentBytes: number;
  may: Record<"see" | "read" | "write" | "writeAnywhere" | "monitor" | "administer", boolean>;
};

type Session = {
  id: string;
  agent: string;
  label: string | null;
  status: string | null;
  activeAt: string;
  parent?: { sessionId: string };
  workspace: { kind: string; repository?: string; branch?: string; base?: string };
};

type SessionView = {
  session: Session;
  usage: Usage | null;
  queued: { id: string; prompt: string }[];
  publication: Publication | null;
  published: Publication | null;
  may: Record<"write" | "publish" | "publishPersonally" | "land", boolean>;
};

type Usage = { inputTokens: number; outputTokens: number; costUsd: number; premiumRequests: number };
type SearchHit = { sessionId: string; seq: number; role: string; excerpt: string };
type Offer = { id: string; models: { id: string }[]; error?: Problem };
type Arguments = Record<string, unknown>;

type Entry = {
  seq: number;
  kind: string;
  at: string;
  data: EventData | null;
  role: "user" | "assistant" | "tool" | null;
  turnId: string | null;
  callId: string | null;
  content: string | null;
  html: string | null;
  clipped: boolean;
  sender: string | null;
  attachments: { name: string; bytes: number }[];
};

/** The fields of every kind of event, of which each has a few. */
type EventData = Partial<
  Pick<Wait, "tool" | "arguments" | "question" | "response"> &
    Pick<Publication, "title" | "pullRequest" | "error"> &
    Record<"turnId" | "callId" | "status" | "outcome" | "reason" | "text" | "role" | "content", string> & {
      usage: Usage;
      success: boolean;
      tokensRemoved: number;
    }
>;

type Wait = {
  id: string;
  sessionId: string;
  kind: "approval" | "question";
  tool: string;
  arguments: Arguments;
  createdAt: string;
  expiresAt: string | null;
  reason?: string;
  question?: string;
  choices?: string[];
  allowFreeform?: boolean;
  response?: string;
};
type InboxItem = { wait: Wait; label: string | null; maySettle: boolean };

type ChangedFile = { path: string; status: "added" | "modified" | "deleted" };
type Changes = { snapshot: string; total: number; files: ChangedFile[]; next: string | null };

type Publication = {
  id: string;
  status: string;
  step?: string;
  title: string;
  account: "shared" | "personal";
  requestedBy: string;
  login?: string;
  pullRequest?: { number: number; url: string };
  error?: Problem;
};

type Inspection = {
  state: string;
  draft: boolean;
  headCommit: string;
  mergeable: boolean | null;
  checks: { name: string; state: string }[] | null;
  reviews: { login: string; state: string }[] | null;
};

type Identity = {
  state: string;
  source: "agent" | "system" | "native" | "personal";
  host: string;
  kind: "oauth" | "token" | "environment" | "gh" | null;
  profileId: string | null;
  login: string | null;
  expiresAt: string | null;
  refreshable: boolean;
  scopes: string[];
  author: { name: string; email: string } | null;
  problem: Problem | null;
};
type GithubStatus = { effective: Identity } & Record<"system" | "agent" | "personal", Identity | null>;
type ConnectionTarget = { scope: "system" | "agent" | "personal"; agent?: string };
type SignIn = { id: string; status: string; userCode?: string; verificationUri?: string; error?: Problem };
type Preview = { state: string; title: string; author: string | null; comments: number; updatedAt: string };

type Actor = {
  id: number;
  name: string;
  label?: string;
  state: string;
  mailboxDepth: number;
  messages: number;
  restarts: number;
  lastFailure?: { at: string; message: string };
  children: Actor[];
};
