//! Which proxy a download goes through.

use std::net::IpAddr;

use ureq::{Proxy, http::Uri};

use super::InstallError;
use crate::env::Environment;

/// The variable for the URL's own scheme comes first, as it does for curl and npm.
const FOR_HTTPS: [&str; 6] = ["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY", "http_proxy", "HTTP_PROXY"];
const FOR_HTTP: [&str; 6] = ["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY", "https_proxy", "HTTPS_PROXY"];
const EXEMPTIONS: [&str; 2] = ["no_proxy", "NO_PROXY"];

/// A proxy that is named and cannot be understood is an error, since going round it is not what the user wants.
pub(super) fn for_url(url: &Uri, env: &Environment) -> Result<Option<Proxy>, InstallError> {
    let names = if url.scheme_str() == Some("https") { FOR_HTTPS } else { FOR_HTTP };
    let Some((name, address)) = names.into_iter().find_map(|name| Some((name, env.get(name)?))) else {
        return Ok(None);
    };
    if is_loopback(url) {
        return Ok(None);
    }
    let exempt = EXEMPTIONS.into_iter().find_map(|name| env.get(name)).unwrap_or_default();
    let proxy = build(&address.to_string_lossy(), &exempt.to_string_lossy());
    proxy.map(Some).map_err(|error| InstallError::unreadable(name, error))
}

/// Only ureq's builder takes exemptions, and only its parser takes an address.
fn build(address: &str, exempt: &str) -> Result<Proxy, ureq::Error> {
    let parsed = Proxy::new(address)?;
    let mut builder = Proxy::builder(parsed.protocol()).host(parsed.host()).port(parsed.port());
    if let Some(username) = parsed.username() {
        builder = builder.username(username);
    }
    if let Some(password) = parsed.password() {
        builder = builder.password(password);
    }
    for hosts in exempt.split(',') {
        builder = builder.no_proxy(hosts.trim());
    }
    builder.build()
}

fn is_loopback(url: &Uri) -> bool {
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(url: &str, variables: &[(&str, &str)]) -> Option<String> {
        let url = url.parse().unwrap();
        let proxy = for_url(&url, &variables.iter().copied().collect()).unwrap()?;
        (!proxy.is_no_proxy(&url)).then(|| proxy.uri().to_string().to_lowercase())
    }

    #[test]
    fn the_schemes_own_variable_wins() {
        let all = [("all_proxy", "socks5://any:1"), ("HTTPS_PROXY", "me:p%40ss@secure:2"), ("http_proxy", "plain:3")];
        assert_eq!(chosen("https://a.invalid", &all).unwrap(), "http://me:p%40ss@secure:2/");
        assert_eq!(chosen("http://a.invalid", &all).unwrap(), "http://plain:3/");
        assert_eq!(chosen("https://a.invalid", &all[..1]).unwrap(), "socks5://any:1/");
    }

    #[test]
    fn exempt_hosts_and_loopback_are_reached_directly() {
        let variables = [("https_proxy", "secure:2"), ("NO_PROXY", "other, .inside.invalid")];
        assert_eq!(chosen("https://a.inside.invalid", &variables), None);
        assert_eq!(chosen("https://[::1]", &variables), None);
        assert!(chosen("https://outside.invalid", &variables).is_some());
    }

    #[test]
    fn an_address_that_makes_no_sense_is_refused_by_its_name() {
        let env = Environment::from_iter([("https_proxy", "gopher://me:secret@host")]);
        let error = for_url(&Uri::from_static("https://a.invalid"), &env).unwrap_err().to_string();
        assert!(error.contains("https_proxy") && !error.contains("secret"), "{error}");
    }
}
