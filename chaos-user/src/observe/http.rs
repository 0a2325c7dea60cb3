//! pgchaos's HTTP client: one request on each connection.

use std::net::IpAddr;
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::body::Incoming;
use hyper::http::request::Builder;
use hyper::{Request, Response, StatusCode, Uri, header};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin + 'static {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Stream for T {}

/// The host's own authorities come first, since an internal service may well use a private one.
static ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    if roots.is_empty() {
        roots.roots = webpki_roots::TLS_SERVER_ROOTS.into();
    }
    roots.into()
});

/// Sends a request that has no body.
pub async fn send(stream: impl Stream, request: Builder) -> Result<Response<Incoming>> {
    let request = request.header(header::USER_AGENT, "pgchaos");
    let (mut sender, connection) = hyper::client::conn::http1::Builder::new()
        .title_case_headers(true)
        .handshake(TokioIo::new(stream))
        .await?;
    tokio::spawn(connection.with_upgrades());
    Ok(sender.send_request(request.body(String::new())?).await?)
}

/// What a GET is answered with. One to this host's loopback never goes through a proxy.
pub async fn status(uri: &Uri, proxies: &Matcher) -> Result<StatusCode> {
    let (host, port) = host_and_port(uri)?;
    let stream: Box<dyn Stream> = match proxies.intercept(uri).filter(|_| !is_loopback(host)) {
        None => Box::new(TcpStream::connect((host, port)).await?),
        Some(proxy) => {
            let address = format!("{}:{port}", uri.host().unwrap_or(host));
            let mut request = Request::connect(&address).header(header::HOST, &address);
            if let Some(login) = proxy.basic_auth() {
                request = request.header(header::PROXY_AUTHORIZATION, login);
            }
            let stream = TcpStream::connect(host_and_port(proxy.uri())?).await?;
            let answer = send(with_tls(proxy.uri(), stream).await?, request).await?;
            let status = answer.status();
            ensure!(status.is_success(), "the proxy answered {status}");
            Box::new(TokioIo::new(hyper::upgrade::on(answer).await?))
        }
    };
    let authority = uri.authority().map_or("", |it| it.as_str());
    let (login, address) = authority.rsplit_once('@').unwrap_or(("", authority));
    let query = uri.query().map(|query| format!("?{query}"));
    let mut request = Request::get(uri.path().to_owned() + &query.unwrap_or_default())
        .header(header::HOST, address)
        .header(header::ACCEPT, "*/*");
    if !login.is_empty() {
        let (user, password) = login.split_once(':').unwrap_or((login, ""));
        let login = BASE64_STANDARD.encode(format!("{user}:{password}"));
        request = request.header(header::AUTHORIZATION, format!("Basic {login}"));
    }
    Ok(send(with_tls(uri, stream).await?, request).await?.status())
}

fn is_https(uri: &Uri) -> bool {
    uri.scheme_str() == Some("https")
}

fn host_and_port(uri: &Uri) -> Result<(&str, u16)> {
    let host = uri.host().context("the URL names no host")?;
    let usual = if is_https(uri) { 443 } else { 80 };
    let port = uri.port_u16().unwrap_or(usual);
    Ok((host.trim_matches(['[', ']']), port))
}

/// Adds TLS if the scheme asks for it.
async fn with_tls(uri: &Uri, stream: impl Stream) -> Result<Box<dyn Stream>> {
    if !is_https(uri) {
        return Ok(Box::new(stream));
    }
    // Reading the authorities takes too long for the run's loop.
    let roots = tokio::task::spawn_blocking(|| ROOTS.clone()).await?;
    let config = ClientConfig::builder_with_provider(super::tls_provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    let name = host_and_port(uri)?.0.to_owned().try_into()?;
    let connector = TlsConnector::from(Arc::new(config));
    Ok(Box::new(connector.connect(name, stream).await?))
}

fn is_loopback(host: &str) -> bool {
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
        Err(_) => (host.rsplit('.').next()).is_some_and(|it| it.eq_ignore_ascii_case("localhost")),
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};

    use super::*;

    #[tokio::test]
    async fn a_get_is_tunnelled_through_the_proxy_with_both_logins() {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = format!("http://p:q@{}", listener.local_addr().unwrap());
        let server = std::thread::spawn(move || {
            let (stream, _) = listener.accept().unwrap();
            ["200 OK", "204 No Content"].map(|status| {
                let lines = BufReader::new(&stream).lines().map(Result::unwrap);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                write!(&stream, "HTTP/1.1 {status}\r\n\r\n").unwrap();
                head.join("|")
            })
        });
        let uri = "http://a:b@app.invalid?x=1".parse().unwrap();
        let status = status(&uri, &Matcher::builder().all(proxy).build()).await;
        assert_eq!(status.unwrap(), 204);
        let [connect, get] = server.join().unwrap();
        assert!(connect.starts_with("CONNECT app.invalid:80 "), "{connect}");
        assert!(connect.contains("|Proxy-Authorization: Basic cDpx"));
        let start = "GET /?x=1 HTTP/1.1|Host: app.invalid|";
        assert!(get.starts_with(start), "{get}");
        assert!(get.contains("|Authorization: Basic YTpi"));
    }

    #[test]
    fn loopback_is_known_in_each_spelling() {
        let loopback = ["localhost", "a.localhost", "127.0.0.2", "[::1]"];
        assert_eq!(loopback.map(is_loopback), [true; 4]);
        let others = ["localhost.example.com", "192.0.2.1"];
        assert_eq!(others.map(is_loopback), [false; 2]);
    }
}
