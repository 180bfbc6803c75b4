//! Takes credentials out of text that an agent wrote, before it goes into an error or a log.

use std::{fmt, sync::LazyLock};

use regex_lite::Regex;

use super::Environment;

const MARK: &str = "[REDACTED]";
/// Shorter values are too likely to be ordinary words.
const SHORTEST_SECRET: usize = 8;
const SECRET_NAMES: [&str; 6] = ["KEY", "TOKEN", "SECRET", "PASSWORD", "CREDENTIAL", "AUTHORIZATION"];

/// An API key, or the value of an authorization header. Group 1 is what stays.
static SHAPES: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r#"(?i)(authorization["']?\s*[:=]\s*["']?(?:bearer|basic)\s+)[\w.+/=-]{8,}|\bsk-[\w-]{8,}"#).ok()
});

pub(crate) fn suggests_secret(name: &str) -> bool {
    SECRET_NAMES.iter().any(|word| name.to_ascii_uppercase().contains(word))
}

/// Knows the secrets of one session.
#[derive(Clone, Default)]
pub(crate) struct Redactor {
    secrets: Vec<String>,
}

impl Redactor {
    /// Takes as secret every variable whose name suggests one.
    pub(crate) fn for_environment(env: &Environment) -> Self {
        let mut redactor = Self::default();
        for (_, value) in env.iter().filter(|(name, _)| suggests_secret(&name.to_string_lossy())) {
            redactor.add(&value.to_string_lossy());
        }
        redactor
    }

    /// Adds a secret.
    pub(crate) fn add(&mut self, secret: &str) {
        if secret.len() >= SHORTEST_SECRET {
            self.secrets.push(secret.to_owned());
        }
    }

    /// Adds what is known to be a secret, however short.
    pub(crate) fn conceal(&mut self, secret: String) {
        self.secrets.extend(Some(secret).filter(|secret| !secret.is_empty()));
    }

    /// The text without the known secrets, and without anything shaped like a credential.
    pub(crate) fn redact(&self, text: &str) -> String {
        let text = self.secrets.iter().fold(text.to_owned(), |text, secret| text.replace(secret, MARK));
        SHAPES.iter().fold(text, |text, shapes| shapes.replace_all(&text, format!("${{1}}{MARK}")).into_owned())
    }
}

impl fmt::Debug for Redactor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Redactor(..)")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_go_and_prose_stays() {
        let env = Environment::from_iter([("MY_TOKEN", "hunter2hunter2"), ("LANG", "en_GB.UTF-8"), ("A_KEY", "on")]);
        let text = "hunter2hunter2 en_GB.UTF-8 on sk-ant-12345678 task-notification \
                    Authorization: Bearer abc.def.ghi basic authentication";
        assert_eq!(
            Redactor::for_environment(&env).redact(text),
            "[REDACTED] en_GB.UTF-8 on [REDACTED] task-notification Authorization: Bearer [REDACTED] basic authentication"
        );
    }
}
