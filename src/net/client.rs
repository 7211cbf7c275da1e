//! An HTTP client that connects only to addresses which the guard has checked, at every redirect.

use std::error::Error;
use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use bytes::Bytes;
use hyper_util::client::proxy::matcher::Matcher;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, LOCATION, RETRY_AFTER, USER_AGENT};
use reqwest::{Client, Method, Response, StatusCode, redirect};
use tokio::sync::OnceCell;
use url::Url;

use super::Reach;
use crate::config::{Remote, is_loopback};
use crate::error::{Code, OrProblem, Problem, Result, root_cause};
use crate::files::off_thread;
use crate::secret::Secret;
use crate::signature::SigningKey;

pub const MOST_REDIRECTS: usize = 5;

/// `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`, read as reqwest reads them.
static OPERATOR_PROXY: LazyLock<Matcher> = LazyLock::new(Matcher::from_env);

pub struct Outbound {
    pub method: Method,
    pub url: Url,
    /// Applies to the URL's own origin. Any other must be public.
    pub reach: Reach,
    pub headers: HeaderMap,
    /// Headers for the URL's own origin alone.
    pub credentials: HeaderMap,
    pub body: Bytes,
}

impl From<Remote<'_>> for Reach {
    fn from(remote: Remote) -> Self {
        if remote.allow_private_network { Self::Private } else { Self::Public }
    }
}

impl Outbound {
    /// A request with no body or credentials, which names Hangar.
    pub fn new(method: Method, url: Url, reach: Reach) -> Self {
        let (headers, credentials, body) = Default::default();
        Self { method, url, reach, headers, credentials, body }
            .with(USER_AGENT, concat!("hangar/", env!("CARGO_PKG_VERSION")))
    }

    pub fn with(mut self, name: HeaderName, value: &'static str) -> Self {
        self.headers.insert(name, HeaderValue::from_static(value));
        self
    }

    pub fn json(self, body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..self }.with(CONTENT_TYPE, "application/json")
    }

    /// A POST of JSON, signed now in the Standard Webhooks form.
    pub fn signed(remote: Remote, secret: &Secret, id: &str, body: String) -> Result<Self, String> {
        let mut credentials = remote.header_map()?;
        for (name, value) in SigningKey::new(secret)?.headers(id, jiff::Timestamp::now(), body.as_bytes()) {
            credentials.insert(name, value.try_into().expect("ids, digits and base64 are header text"));
        }
        Ok(Self { credentials, ..Self::new(Method::POST, remote.url.clone(), remote.into()).json(body) })
    }

    /// What belonged to the first origin is lost for good, even if a later redirect leads back to it.
    fn redirect(&mut self, next: Url) {
        if next.origin() != self.url.origin() {
            self.reach = Reach::Public;
            self.credentials.clear();
        }
        self.url = next;
    }
}

/// Keeps connections open. Each kind of path has a pool of its own, so that none borrows a laxer one's connection.
#[derive(Clone, Default)]
pub struct GuardedClient(Arc<[OnceCell<Client>; 4]>);

#[derive(Clone, Copy)]
enum Path {
    Public,
    PrivateTls,
    PrivatePlain,
    OperatorProxy,
}

impl GuardedClient {
    /// Fails with `ADDRESS_REFUSED` or `HOST_UNREACHABLE`. Any status is a response.
    pub async fn send(&self, mut request: Outbound) -> Result<Response> {
        for _ in 0..=MOST_REDIRECTS {
            let response = self.send_once(&request).await?;
            let Some(next) = redirection(&request.method, &response) else { return Ok(response) };
            request.redirect(next);
        }
        Err(Code::HostUnreachable.because(format!("more than {MOST_REDIRECTS} redirects")))
    }

    /// As [`Self::send`], for a caller that judges each [`redirection`] itself.
    pub async fn send_once(&self, request: &Outbound) -> Result<Response> {
        let client = self.client_for(&request.url, request.reach).await?;
        let hop = client
            .request(request.method.clone(), request.url.clone())
            .headers(request.headers.clone())
            .headers(request.credentials.clone())
            .body(request.body.clone());
        hop.send().await.map_err(|error| explain(&error, &request.url))
    }

    /// For a library that makes its own requests, to this URL alone. The client follows no redirect.
    pub async fn client_for(&self, url: &Url, reach: Reach) -> Result<&Client> {
        reach.check_url(url)?;
        let path = match (reach, url.scheme()) {
            _ if uses_operator_proxy(url) => Path::OperatorProxy,
            (Reach::Public, _) => Path::Public,
            (Reach::Private, "https") => Path::PrivateTls,
            (Reach::Private, _) => Path::PrivatePlain,
        };
        // The proxy resolves the name, and may be the only one that can. What this machine can see is still checked.
        if let (Path::OperatorProxy, Some(name)) = (path, url.domain())
            && let Err(refusal @ Problem { code: Code::AddressRefused, .. }) = resolve(name, reach).await
        {
            return Err(refusal);
        }
        self.0[path as usize].get_or_try_init(|| off_thread(move || build(path))).await
    }
}

fn build(path: Path) -> Result<Client> {
    let builder = Client::builder().redirect(redirect::Policy::none()).connect_timeout(Duration::from_secs(10));
    let builder = match path {
        Path::Public => builder.no_proxy().dns_resolver(Reach::Public),
        Path::PrivateTls => builder.no_proxy().dns_resolver(Reach::Private),
        // Loading the CA bundle costs time and memory that plain HTTP has no use for.
        Path::PrivatePlain => builder.no_proxy().dns_resolver(Reach::Private).tls_certs_only([]),
        Path::OperatorProxy => builder,
    };
    builder.build().or_problem(Code::ConfigInvalid, "cannot set up HTTPS")
}

fn uses_operator_proxy(url: &Url) -> bool {
    !is_loopback(url)
        && url.origin().ascii_serialization().parse().is_ok_and(|origin| OPERATOR_PROXY.intercept(&origin).is_some())
}

/// Reads a body until it ends or is longer than `limit`.
pub async fn body_past(limit: usize, mut response: Response) -> Result<Vec<u8>, String> {
    let mut body = Vec::new();
    let broken = |error: reqwest::Error| format!("the answer broke off: {}", root_cause(&error.without_url()));
    while body.len() <= limit
        && let Some(chunk) = response.chunk().await.map_err(broken)?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// `Retry-After`, in seconds or as a date.
pub fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    let seconds = text.parse().ok().or_else(|| {
        let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()?;
        Some(date.duration_since(jiff::Timestamp::now()).as_secs_f64().max(0.0))
    });
    Duration::try_from_secs_f64(seconds?).ok()
}

/// Where to go next. A redirect that would turn a POST into a GET is left for the caller to see.
pub fn redirection(method: &Method, response: &Response) -> Option<Url> {
    let keeps_method = matches!(response.status(), StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
    if !(keeps_method || method == Method::GET && response.status().is_redirection()) {
        return None;
    }
    response.url().join(response.headers().get(LOCATION)?.to_str().ok()?).ok()
}

async fn resolve(name: &str, reach: Reach) -> Result<Vec<SocketAddr>> {
    let found = tokio::net::lookup_host((name, 0))
        .await
        .or_problem(Code::HostUnreachable, format_args!("cannot resolve {name}"))?;
    found.map(|address| reach.check_address(address.ip()).map(|()| address)).collect()
}

/// The connection goes to the very addresses that were checked, so a name cannot change its answer in between.
impl Resolve for Reach {
    fn resolve(&self, name: Name) -> Resolving {
        let reach = *self;
        Box::pin(async move { Ok(Box::new(resolve(name.as_str(), reach).await?.into_iter()) as Addrs) })
    }
}

fn explain(error: &(dyn Error + 'static), url: &Url) -> Problem {
    let cause = root_cause(error);
    let unreachable = || Code::HostUnreachable.because(format!("{}: {cause}", url.origin().ascii_serialization()));
    cause.downcast_ref::<Problem>().cloned().unwrap_or_else(unreachable)
}

#[cfg(test)]
mod tests {
    use reqwest::header::AUTHORIZATION;

    use super::*;

    #[test]
    fn credentials_and_private_reach_end_at_the_first_other_origin() {
        let home = "https://home.test/v1";
        for elsewhere in ["https://other.test/", "https://home.test:444/", "http://home.test/", "https://a.home.test/"]
        {
            let mut request = Outbound::new(Method::GET, home.parse().unwrap(), Reach::Private);
            request.credentials.insert(AUTHORIZATION, "key".parse().unwrap());
            let after = ["https://home.test:443/moved", elsewhere, home].map(|next| {
                request.redirect(next.parse().unwrap());
                (request.reach, request.credentials.len())
            });
            assert_eq!(after, [(Reach::Private, 1), (Reach::Public, 0), (Reach::Public, 0)], "{elsewhere}");
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_wait_is_the_one_that_was_asked_for(text in crate::mutated(["7", "0.5", "1e400", "-1", "Sun, 06 Nov 1994 08:49:37 GMT"]), seconds: u32) {
            let wait = |text: &str| retry_after(&HeaderMap::from_iter([(RETRY_AFTER, text.parse().ok()?)]));
            assert_eq!(wait(&seconds.to_string()), Some(Duration::from_secs(seconds.into())));
            assert!(!text.contains(" 1994 ") || wait(&text).is_none_or(|wait| wait.is_zero()));
            assert!(wait(&text).is_none() || text.contains(|c: char| c.is_ascii_digit()));
        }
    }
}
