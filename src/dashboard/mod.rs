//! `ascender dashboard`: the page, and the few commands that it may give, on loopback and behind a token.

pub mod page;

use std::convert::Infallible;
use std::env;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use ascender_actors::model::{Code, Digest, Fault, Result};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HOST, HeaderName, HeaderValue, ORIGIN};
use hyper::http::uri::Authority;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use crate::client::Client;
use crate::node::reply::Line;
use crate::node::{Console, interruption, runtime};

const TOKEN: &str = "ASCENDER_DASHBOARD_TOKEN";
const SHORTEST_TOKEN: usize = 16;
/// An operator may give each of these, and none spends or waits.
const COMMANDS: [&str; 17] = [
    "vitals",
    "report status",
    "run list",
    "run show",
    "change list",
    "goal list",
    "goal forecast",
    "goal history",
    "metric history",
    "executor status --no-probe",
    "peer list",
    "portfolio agora-show",
    "add-goal",
    "goal prioritize",
    "goal pin",
    "goal cancel",
    "goal resume",
];
const LARGEST_REQUEST: usize = 512 << 10;
const CONNECTIONS: usize = 256;
const COMMANDS_AT_ONCE: usize = 4;
const PATIENCE: Duration = Duration::from_secs(10);
const HEADERS: [(&str, &str); 5] = [
    ("cache-control", "no-store"),
    ("content-security-policy", "frame-ancestors 'none'"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

struct Server {
    client: Client,
    /// Comparing digests says nothing about the token.
    token: Digest,
    busy: Semaphore,
}

type Refusal = (StatusCode, String);

pub fn serve(port: u16, client: Client, console: &dyn Console) -> Result<()> {
    let token = token()?;
    // A wrong folder or an unknown remote is said here, and not by an empty page.
    client.json("report status")?;
    let (stop, runtime) = (interruption()?, runtime()?);
    let bound =
        runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, port))).and_then(|it| Ok((it.local_addr()?, it)));
    let (address, listener) = bound.map_err(|error| {
        Fault::new(Code::Usage, format!("the port {port} cannot be used: {error}"), "choose another with --port")
    })?;
    let url = format!("http://{address}/?token={token}");
    console.event(0, &json!(Line::Address { url: &url, token: &token }), &url);
    console.notice("open that address, and keep it to yourself; Ctrl-C stops the dashboard, and nothing else");

    let server = Arc::new(Server { client, token: Digest::of(token), busy: Semaphore::new(COMMANDS_AT_ONCE) });
    runtime.block_on(stop.run_until_cancelled(server.accept(listener)));
    runtime.shutdown_background();
    Ok(())
}

fn token() -> Result<String> {
    let is_plain = |token: &str| {
        token.len() >= SHORTEST_TOKEN && token.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    match env::var(TOKEN).ok().filter(|token| !token.is_empty()) {
        Some(token) if is_plain(&token) => Ok(token),
        Some(_) => Err(Fault::new(
            Code::Usage,
            format!("{TOKEN} must be at least {SHORTEST_TOKEN} letters, digits, dashes, dots or underscores"),
            "unset it, to get a random one",
        )),
        None => {
            let mut random = [0; 16];
            getrandom::fill(&mut random).map(|()| hex::encode(random)).map_err(Fault::internal)
        }
    }
}

impl Server {
    async fn accept(self: Arc<Self>, listener: TcpListener) {
        let room = Arc::new(Semaphore::new(CONNECTIONS));
        while let Ok(place) = room.clone().acquire_owned().await {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let me = self.clone();
            let answer = service_fn(move |request| me.clone().respond(request));
            let connection = http1::Builder::new()
                .timer(TokioTimer::new())
                .header_read_timeout(PATIENCE)
                .serve_connection(TokioIo::new(stream), answer);
            tokio::spawn(async { (connection.await, drop(place)) });
        }
    }

    async fn respond(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Full<Bytes>>, Infallible> {
        let (status, kind, body) = match self.answer(request).await {
            Ok((kind, body)) => (StatusCode::OK, kind, body),
            Err((status, why)) => (status, "text/plain; charset=utf-8", why + "\n"),
        };
        let mut response = Response::new(Full::from(body));
        *response.status_mut() = status;
        let headers = HEADERS
            .map(|(name, value)| (HeaderName::from_static(name), value))
            .into_iter()
            .chain([(CONTENT_TYPE, kind)]);
        response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
        Ok(response)
    }

    async fn answer(&self, request: Request<Incoming>) -> Result<(&'static str, String), Refusal> {
        self.admit(&request)?;
        match (request.method(), request.uri().path()) {
            (&Method::GET, "/") => Ok(("text/html; charset=utf-8", page::live())),
            (&Method::GET, "/metrics") => {
                let reply = self.carry(|client| client.ask::<Value>("vitals --prometheus")).await?;
                let reply = reply.map_err(|fault| (StatusCode::SERVICE_UNAVAILABLE, fault.message))?;
                Ok(("text/plain; version=0.0.4; charset=utf-8", reply["text"].as_str().unwrap_or_default().into()))
            }
            (&Method::POST, "/command") => {
                let body =
                    tokio::time::timeout(PATIENCE, Limited::new(request.into_body(), LARGEST_REQUEST).collect()).await;
                let args: Option<Vec<String>> =
                    body.ok().and_then(|body| serde_json::from_slice(&body.ok()?.to_bytes()).ok());
                let args = args.ok_or((
                    StatusCode::BAD_REQUEST,
                    "send a command's words as a JSON array, of up to 512 KiB".into(),
                ))?;
                let starts_with = |known: &&str| known.split(' ').eq(args.iter().take(known.split(' ').count()));
                if !COMMANDS.iter().any(starts_with) {
                    return Err((StatusCode::FORBIDDEN, "the dashboard cannot give that command".into()));
                }
                Ok(("application/json", self.carry(|client| client.send(args)).await?))
            }
            _ => Err((StatusCode::NOT_FOUND, "there is nothing here".into())),
        }
    }

    /// The host's name stops a page that has pointed its own at loopback. Its port may differ, behind a forward.
    fn admit(&self, request: &Request<Incoming>) -> Result<(), Refusal> {
        let header = |name| request.headers().get(name).map(|value: &HeaderValue| value.to_str().unwrap_or_default());
        let host = header(HOST).and_then(|host| host.parse::<Authority>().ok());
        let host = host
            .filter(|host| ["127.0.0.1", "localhost", "[::1]"].contains(&host.host()) && !host.as_str().contains('@'));
        if host.is_none_or(|host| header(ORIGIN).is_some_and(|origin| origin != format!("http://{host}"))) {
            return Err((StatusCode::FORBIDDEN, "the dashboard answers only its own page, on loopback".into()));
        }
        let in_query = || {
            request
                .uri()
                .query()
                .filter(|_| request.method() == Method::GET)?
                .split('&')
                .find_map(|it| it.strip_prefix("token="))
        };
        let bearer = header(AUTHORIZATION).and_then(|value| value.split_once(' '));
        let token = bearer.filter(|it| it.0.eq_ignore_ascii_case("bearer")).map(|it| it.1).or_else(in_query);
        let unknown = || (StatusCode::UNAUTHORIZED, "use the whole address that `ascender dashboard` printed".into());
        token.filter(|token| Digest::of(token) == self.token).map(drop).ok_or_else(unknown)
    }

    async fn carry<T: Send + 'static>(&self, ask: impl FnOnce(Client) -> T + Send + 'static) -> Result<T, Refusal> {
        let (_turn, client) = (self.busy.acquire().await, self.client.clone());
        tokio::task::spawn_blocking(|| ask(client))
            .await
            .map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
    }
}
