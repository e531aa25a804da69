//! `CONNECT`, to the hosts that the owner has listed and to no others.

use std::time::Duration;

use hyper::body::Incoming;
use hyper::{Request, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::runtime::Handle;

use super::Gateway;
use super::server::{Reply, error, json_reply};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);

impl Gateway {
    pub fn failed_to_reach(&self, host: &str) -> bool {
        self.unreached.lock().contains(host)
    }

    pub fn unreached_host(&self) -> Option<String> {
        self.unreached.lock().first().cloned()
    }

    pub(super) async fn tunnel(&self, request: Request<Incoming>, place: impl Send + 'static) -> Reply {
        let (host, port) =
            (request.uri().host().unwrap_or_default().to_lowercase(), request.uri().port_u16().unwrap_or(443));
        if !self.hosts.iter().any(|pattern| covers(pattern, &host, port)) {
            return error(StatusCode::FORBIDDEN, &format!("{host}:{port} is not in gateway.hosts"));
        }
        let Ok(Ok(mut far)) = tokio::time::timeout(CONNECT_TIMEOUT, TcpStream::connect((host.as_str(), port))).await
        else {
            self.unreached.lock().insert(host.clone());
            return error(StatusCode::BAD_GATEWAY, &format!("{host}:{port} cannot be reached"));
        };
        self.unreached.lock().remove(&host);
        self.spawn(&Handle::current(), async move {
            let _place = place;
            if let Ok(near) = hyper::upgrade::on(request).await {
                _ = tokio::io::copy_bidirectional(&mut TokioIo::new(near), &mut far).await;
            }
        });
        json_reply(StatusCode::OK, Vec::new())
    }
}

/// `example.org`, `*.example.org` or either with `:port`. The port is 443 unless given.
fn parse(pattern: &str) -> Option<(String, u16)> {
    let (host, port) =
        pattern.split_once(':').map_or(Some((pattern, 443)), |(host, port)| Some((host, port.parse().ok()?)))?;
    let name = host.strip_prefix("*.").unwrap_or(host);
    let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '.' || c == '-');
    is_name.then(|| (host.to_lowercase(), port))
}

pub fn is_host_pattern(pattern: &str) -> bool {
    parse(pattern).is_some()
}

fn covers(pattern: &str, host: &str, port: u16) -> bool {
    parse(pattern).is_some_and(|(name, listed)| {
        listed == port && name.strip_prefix('*').map_or(name == host, |end| host.ends_with(end))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_covers_its_own_hosts_and_port_only() {
        assert!(covers("Example.org", "example.org", 443) && covers("*.example.org:8443", "a.b.example.org", 8443));
        for (pattern, host, port) in [
            ("example.org", "example.org", 80),
            ("example.org", "a.example.org", 443),
            ("*.example.org", "badexample.org", 443),
        ] {
            assert!(!covers(pattern, host, port), "{pattern} covers {host}:{port}");
        }
        assert_eq!(["*", "https://example.org", "example.org/x", ""].map(is_host_pattern), [false; 4]);
    }
}
