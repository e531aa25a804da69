//! Finds what must not leave this machine in a text.

use std::cmp::Reverse;
use std::net::IpAddr;
use std::path::PathBuf;

use ascender_actors::model::text::headline;
use serde_json::Value;

use crate::checks::guards::holds_secret;

/// A shorter value is in too many texts by chance.
const SHORTEST_SECRET: usize = 8;
const LONGEST_WORD: usize = 12;
pub const WITHHELD: &str = "[withheld]";

#[derive(Default)]
pub struct Scrubber {
    secrets: Vec<String>,
    /// Each with its stand-in, the longest first.
    places: Vec<(String, &'static str)>,
    /// As texts quote them, each with its stand-in.
    names: Vec<(String, String)>,
}

impl Scrubber {
    /// A value such as `production` is a secret only where its `name` says so.
    pub fn add_secret(&mut self, name: &str, value: &str) {
        let name = name.to_lowercase();
        let is_telling = ["pass", "pwd", "secret", "key", "token", "auth", "cred"].iter().any(|it| name.contains(it));
        let is_word = value.len() <= LONGEST_WORD && value.bytes().all(|byte| byte.is_ascii_lowercase());
        if value.len() >= SHORTEST_SECRET && (is_telling || !is_word && value.parse::<IpAddr>().is_err()) {
            self.secrets.push(value.into());
        }
    }

    /// The values in a file such as `.env`, `.netrc`, `credentials.json` or a PEM key.
    pub fn add_secret_file(&mut self, content: &[u8]) {
        for line in String::from_utf8_lossy(content).lines().map(str::trim).filter(|it| !it.starts_with(['#', '-'])) {
            let line = line.split(" #").next().unwrap_or(line).trim_end_matches('=');
            let (name, values) = line.split_once(['=', ':']).unwrap_or(("", line));
            let is_quote = |c: char| "\"',".contains(c);
            for phrase in values.split(is_quote).map(str::trim) {
                self.add_secret(name, phrase);
            }
            // With no name before it, each word is named by the one before, as in `.netrc`.
            let words: Vec<_> = line.split_whitespace().filter(|_| name.is_empty()).collect();
            words.windows(2).for_each(|pair| self.add_secret(pair[0], pair[1]));
        }
    }

    /// Under its own name, and that which it links to.
    pub fn add_place(&mut self, path: PathBuf, stand_in: &'static str) {
        for path in path.canonicalize().into_iter().chain([path]) {
            let place = path.to_string_lossy().trim_end_matches('/').to_owned();
            self.places.extend(place.starts_with('/').then_some((place, stand_in)));
        }
        self.places.sort_by_key(|(place, _)| Reverse(place.len()));
    }

    /// Verdicts and prompts quote a gate's name, whole or cut short.
    pub fn rename(&mut self, name: &str, stand_in: &str) {
        let spellings = [name.into(), headline(name, 80), headline(name, 200)];
        self.names.extend(spellings.map(|name| (format!("`{name}`"), format!("`{stand_in}`"))));
    }

    fn is_secret(&self, text: &str) -> bool {
        holds_secret(text) || self.secrets.iter().any(|secret| text.contains(secret))
    }

    /// For what cannot be rewritten.
    pub fn is_private(&self, text: &str) -> bool {
        self.is_secret(text) || self.places.iter().any(|(place, _)| !is_common(place) && text.contains(place))
    }

    /// `None` if it holds a secret.
    pub fn clean(&self, text: &str) -> Option<String> {
        let renamed = self.names.iter().fold(text.to_owned(), |text, (name, stand_in)| text.replace(name, stand_in));
        let moved = || self.places.iter().fold(renamed, |text, (place, stand_in)| relocate(&text, place, stand_in));
        (!self.is_secret(text)).then(moved)
    }

    pub fn clean_all(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.clean(text).unwrap_or(WITHHELD.into()),
            Value::Array(items) => items.iter_mut().for_each(|item| self.clean_all(item)),
            Value::Object(fields) => fields.values_mut().for_each(|field| self.clean_all(field)),
            _ => {}
        }
    }
}

/// A place as short as `/root` or `/app` tells nothing, and is in many texts by chance.
fn is_common(place: &str) -> bool {
    place.matches('/').count() < 2
}

fn relocate(text: &str, place: &str, stand_in: &str) -> String {
    let is_in_name = |c: char| c.is_alphanumeric() || "._-".contains(c);
    let (mut moved, mut copied) = (String::new(), 0);
    for (at, _) in text.match_indices(place) {
        let end = at + place.len();
        if !is_common(place) || !(text[..at].ends_with(is_in_name) || text[end..].starts_with(is_in_name)) {
            moved.extend([&text[copied..at], stand_in]);
            copied = end;
        }
    }
    moved + &text[copied..]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_place_is_replaced_only_as_a_whole_path() {
        let mut scrubber = Scrubber::default();
        scrubber.add_place("/app".into(), "$REPOSITORY");
        scrubber.add_place("/home/ada/".into(), "$HOME");
        assert_eq!(
            scrubber.clean("/app/x tests/app.sh ./app /apple -I/home/ada/c").unwrap(),
            "$REPOSITORY/x tests/app.sh ./app /apple -I$HOME/c"
        );
        assert!(scrubber.is_private("/home/ada") && !scrubber.is_private("WORKDIR /app"));
    }

    #[test]
    fn values_are_found_in_each_kind_of_secret_file_and_plain_words_are_not() {
        let mut scrubber = Scrubber::default();
        scrubber.add_secret_file(
            b"NODE_ENV=production\r\nHOST=127.0.0.1\nexport A='first-Value' # why\nPASSWORD=swordfish\n\
              \"client\": \"second-Value\",\nmachine example login me password opensesame\nQUJDREVGR0hJSg==\n",
        );
        for secret in ["first-Value", "swordfish", "second-Value", "opensesame", "QUJDREVGR0hJSg"] {
            assert_eq!(scrubber.clean(&format!("a {secret} b")), None, "{secret}");
        }
        assert!(!scrubber.is_private("in production, the password goes to 127.0.0.1"));
    }
}
