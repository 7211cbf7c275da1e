//! The client for one GitHub host. It makes one attempt, and sends a token nowhere but to that token's own host.

use std::time::Duration;

use jiff::Timestamp;
use reqwest::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Method, Response, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use crate::config::{GithubEndpoints, GithubHost};
use crate::error::{Code, Problem};
use crate::net::{GuardedClient, MOST_REDIRECTS, Outbound, Reach, body_past, redirection};
use crate::secret::Secret;

const TIMEOUT: Duration = Duration::from_secs(30);
const MOST_BYTES: usize = 16 << 20;
/// Later versions drop fields of a pull request.
const API_VERSION: &str = "2022-11-28";
/// What GitHub asks for when it names no wait.
const USUAL_WAIT: u64 = 60;
const LONGEST_WAIT: u64 = 3600;

#[derive(Clone, Debug)]
pub struct Token {
    pub host: GithubHost,
    pub secret: Secret,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    RateLimited {
        wait: Duration,
    },
    Unauthorized,
    /// Also what the token may not see.
    NotFound,
    /// Asking again will not help.
    Refused {
        status: u16,
        body: Value,
    },
    /// No usable answer came, so a write may or may not have happened.
    Transport(String),
}

impl From<Fault> for Problem {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::RateLimited { wait } => {
                let problem =
                    Code::GithubRateLimited.because(format!("GitHub asks for a wait of {} s", wait.as_secs()));
                Problem { retry_after: wait.as_secs().try_into().ok(), ..problem }
            }
            Fault::Unauthorized => Code::GithubUnauthorized.because("GitHub does not accept the token"),
            Fault::NotFound => Code::NotFound.because("GitHub has no such thing, or hides it from this account"),
            Fault::Refused { status, body } => {
                let message = body["message"].as_str().unwrap_or("no reason given");
                Code::GithubRefused.because(format!("GitHub answered {status}: {message:.300}"))
            }
            Fault::Transport(cause) => Code::GithubUnreachable.because(cause),
        }
    }
}

pub struct Reply {
    pub headers: HeaderMap,
    body: Vec<u8>,
}

impl Reply {
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Fault> {
        // serde's own message would quote the reply, which may hold a token.
        serde_json::from_slice(&self.body).map_err(|_| Fault::Transport("the reply is not what GitHub sends".into()))
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    fn judge(self, status: StatusCode) -> Result<Self, Fault> {
        if status.is_success() {
            return Ok(self);
        }
        let body: Value = self.json().unwrap_or_default();
        let number = |name| self.header(name)?.parse::<u64>().ok();
        let until_reset = number("x-ratelimit-reset")
            .filter(|_| number("x-ratelimit-remaining") == Some(0))
            .map(|reset| reset.saturating_sub(Timestamp::now().as_second().unsigned_abs()));
        let wait = number("retry-after").or(until_reset);
        let says_so = body["message"].as_str().is_some_and(|message| message.to_lowercase().contains("rate limit"));
        Err(match status.as_u16() {
            status @ (403 | 429) if status == 429 || wait.is_some() || says_so => {
                Fault::RateLimited { wait: Duration::from_secs(wait.unwrap_or(USUAL_WAIT).clamp(1, LONGEST_WAIT)) }
            }
            401 => Fault::Unauthorized,
            404 => Fault::NotFound,
            408 | 500.. => Fault::Transport(format!("GitHub answered {status}")),
            status => Fault::Refused { status, body },
        })
    }
}

/// It costs nothing until its first request.
#[derive(Clone)]
pub struct Api {
    client: GuardedClient,
    host: GithubHost,
    web: String,
    rest: String,
}

impl Api {
    pub fn new(client: GuardedClient, host: GithubHost, endpoints: &GithubEndpoints) -> Self {
        let name = host.as_str();
        let base =
            |given: &Option<Url>, own| given.as_ref().map_or(own, |url| url.as_str().trim_end_matches('/').into());
        let rest = if host.is_server() { format!("https://{name}/api/v3") } else { format!("https://api.{name}") };
        Self { client, web: base(&endpoints.web, format!("https://{name}")), rest: base(&endpoints.api, rest), host }
    }

    pub fn host(&self) -> &GithubHost {
        &self.host
    }

    pub fn web_url(&self, path: &str) -> String {
        format!("{}{path}", self.web)
    }

    pub async fn get<T: DeserializeOwned>(&self, token: Option<&Token>, path: &str) -> Result<T, Fault> {
        self.send(token, Method::GET, path, None).await?.json()
    }

    /// `path` starts with `/`, or is a whole URL that this host gave, as in a `Link` header.
    pub async fn send(
        &self,
        token: Option<&Token>,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Reply, Fault> {
        let url = if path.starts_with('/') { format!("{}{path}", self.rest) } else { path.into() };
        let mut request = request(&self.rest, method, &url, "application/vnd.github+json")?;
        request.headers.insert("x-github-api-version", HeaderValue::from_static(API_VERSION));
        if let Some(token) = token {
            request.credentials.insert(AUTHORIZATION, self.authorization(token)?);
        }
        if let Some(body) = body {
            request = request.json(body.to_string());
        }
        self.exchange(request).await
    }

    /// GraphQL reports its errors inside a successful reply.
    pub async fn graphql(&self, token: &Token, body: &Value) -> Result<Reply, Fault> {
        let url = format!("{}/graphql", self.rest.strip_suffix("/v3").unwrap_or(&self.rest));
        self.send(Some(token), Method::POST, &url, Some(body)).await
    }

    /// Posts to the web host, where the OAuth endpoints are.
    pub(super) async fn post_form(&self, path: &str, fields: &[(&str, &str)]) -> Result<Reply, Fault> {
        let mut request = request(&self.web, Method::POST, &self.web_url(path), "application/json")?;
        request.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"));
        request.body = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish().into();
        self.exchange(request).await
    }

    fn authorization(&self, token: &Token) -> Result<HeaderValue, Fault> {
        let value = HeaderValue::try_from(format!("Bearer {}", token.secret.expose())).ok();
        let mut value = value.filter(|_| token.host == self.host).ok_or(Fault::Unauthorized)?;
        value.set_sensitive(true);
        Ok(value)
    }

    async fn exchange(&self, mut request: Outbound) -> Result<Reply, Fault> {
        let follow = async {
            for _ in 0..=MOST_REDIRECTS {
                let sent = self.client.send_once(&request).await;
                let response = sent.map_err(|problem| Fault::Transport(problem.detail))?;
                // A body can hold a token too, so a redirect elsewhere is not followed at all.
                match redirection(&request.method, &response).filter(|next| next.origin() == request.url.origin()) {
                    Some(next) => request.url = next,
                    None => return read(response).await,
                }
            }
            Err(Fault::Transport(format!("more than {MOST_REDIRECTS} redirects")))
        };
        let late = |_| Fault::Transport(format!("GitHub did not answer in {} s", TIMEOUT.as_secs()));
        tokio::time::timeout(TIMEOUT, follow).await.map_err(late)?
    }
}

fn request(base: &str, method: Method, url: &str, accept: &'static str) -> Result<Outbound, Fault> {
    let url = Url::parse(url).ok().filter(|url| Url::parse(base).is_ok_and(|base| base.origin() == url.origin()));
    // The operator chose the host, and an enterprise's own is often private.
    Ok(Outbound::new(method, url.ok_or(Fault::NotFound)?, Reach::Private).with(ACCEPT, accept))
}

async fn read(mut response: Response) -> Result<Reply, Fault> {
    let (status, headers) = (response.status(), std::mem::take(response.headers_mut()));
    let body = body_past(MOST_BYTES, response).await.map_err(Fault::Transport)?;
    if body.len() > MOST_BYTES {
        return Err(Fault::Transport(format!("the reply is over {MOST_BYTES} bytes")));
    }
    Reply { headers, body }.judge(status)
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::net::TcpListener;

    use reqwest::header::HeaderName;

    use super::*;

    fn api(host: &str) -> Api {
        Api::new(GuardedClient::default(), host.to_owned().try_into().unwrap(), &GithubEndpoints::default())
    }

    #[test]
    fn each_kind_of_host_has_its_own_urls_and_tokens() {
        let bases = ["GitHub.com", "acme.ghe.com", "git.acme.test:8443"].map(|host| api(host).rest);
        assert_eq!(bases, ["https://api.github.com", "https://api.acme.ghe.com", "https://git.acme.test:8443/api/v3"]);
        let token = Token { host: GithubHost::default(), secret: Secret::new("gho_x") };
        assert!(api("github.com").authorization(&token).is_ok());
        assert_eq!(api("acme.ghe.com").authorization(&token), Err(Fault::Unauthorized));
        assert!(request("https://api.github.com", Method::GET, "https://api.github.com.a.test/user", "").is_err());
    }

    #[tokio::test]
    async fn a_redirect_is_followed_only_within_the_origin() {
        let [home, other] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [home_url, other_url] = [&home, &other].map(|at| format!("http://{}", at.local_addr().unwrap()));
        let server = std::thread::spawn(move || {
            ["/moved", &other_url].map(|next| {
                let (mut stream, _) = home.accept().unwrap();
                let lines = BufReader::new(&stream).lines().map(Result::unwrap);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                write!(stream, "HTTP/1.1 307 Moved\r\nlocation: {next}\r\nconnection: close\r\n\r\n").unwrap();
                head.contains(&"authorization: Bearer gho_x".into())
            })
        });
        let endpoints = GithubEndpoints { web: None, api: home_url.parse().ok() };
        let api = Api::new(GuardedClient::default(), GithubHost::default(), &endpoints);
        let token = Token { host: GithubHost::default(), secret: Secret::new("gho_x") };
        assert_eq!(
            api.get::<Value>(Some(&token), "/user").await,
            Err(Fault::Refused { status: 307, body: Value::Null })
        );
        assert_eq!(server.join().unwrap(), [true, true]);
        other.set_nonblocking(true).unwrap();
        assert!(other.accept().is_err());
    }

    #[test]
    fn a_rate_limit_is_told_from_a_refusal() {
        let judge = |status: u16, headers: &[(&'static str, &str)], message: &str| {
            let headers = headers.iter().map(|(name, value)| (HeaderName::from_static(name), value.parse().unwrap()));
            let body = serde_json::json!({ "message": message }).to_string().into();
            match (Reply { headers: headers.collect(), body }).judge(status.try_into().unwrap()) {
                Err(Fault::RateLimited { wait }) => Some(wait.as_secs()),
                _ => None,
            }
        };
        let far = ("x-ratelimit-reset", "99999999999");
        assert_eq!(judge(403, &[("retry-after", "7")], ""), Some(7));
        assert_eq!(judge(403, &[("x-ratelimit-remaining", "0"), far], ""), Some(LONGEST_WAIT));
        assert_eq!(judge(403, &[], "You have exceeded a secondary rate limit"), Some(USUAL_WAIT));
        assert_eq!(judge(429, &[], ""), Some(USUAL_WAIT));
        assert_eq!(judge(403, &[("x-ratelimit-remaining", "9"), far], "Resource not accessible"), None);
    }
}
