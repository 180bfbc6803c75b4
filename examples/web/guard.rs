//! Who may talk to the server. Whoever can, can run commands as the user.

use actix_web::{
    Error,
    dev::RequestHead,
    error::{ErrorForbidden, ErrorUnauthorized},
    http::header::{self, HeaderName},
    middleware::DefaultHeaders,
};
use subtle::ConstantTimeEq;
use uuid::Uuid;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types markdown";

#[derive(Clone)]
pub struct Guard {
    port: u16,
    token: String,
}

impl Guard {
    pub fn new(port: u16) -> Self {
        Self { port, token: Uuid::new_v4().simple().to_string() }
    }

    /// The token is in the fragment, which a browser puts in no request and no `Referer`.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/#{}", self.port, self.token)
    }

    /// A foreign `Host` is a name rebound to loopback, and a foreign `Origin` is another site's script.
    pub fn check_site(&self, request: &RequestHead) -> Result<(), Error> {
        let own = ["127.0.0.1", "localhost"].map(|name| format!("{name}:{}", self.port));
        let host = request.headers.get(header::HOST);
        let host = own.iter().find(|own| host.is_some_and(|host| host == *own));
        let host = host.ok_or_else(|| ErrorForbidden("foreign Host"))?;
        match request.headers.get(header::ORIGIN) {
            Some(origin) if *origin != format!("http://{host}") => Err(ErrorForbidden("foreign Origin")),
            _ => Ok(()),
        }
    }

    /// A header, not a cookie: every other port of this host would be sent a cookie too.
    pub fn check_token(&self, request: &RequestHead) -> Result<(), Error> {
        let after = |name: HeaderName, prefix: &[u8]| request.headers.get(name)?.as_bytes().strip_prefix(prefix);
        // The list of subprotocols is the only header that a page can set on a WebSocket.
        let given = after(header::AUTHORIZATION, b"Bearer ")
            .or_else(|| after(header::SEC_WEBSOCKET_PROTOCOL, b"bearer, "))
            .unwrap_or_default();
        bool::from(given.ct_eq(self.token.as_bytes())).then_some(()).ok_or_else(|| {
            ErrorUnauthorized("The token is missing or wrong. Open the address that the server printed.")
        })
    }
}

pub fn headers() -> DefaultHeaders {
    DefaultHeaders::new()
        .add((header::CONTENT_SECURITY_POLICY, POLICY))
        .add((header::REFERRER_POLICY, "no-referrer"))
        .add((header::X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .add((header::CACHE_CONTROL, "no-store"))
}
