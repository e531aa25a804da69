mod literals;
mod search;

use super::Space;

fn scan(path: &str, source: impl AsRef<[u8]>) -> Space {
    Space::scan(vec![(path.into(), source.as_ref().into())]).unwrap()
}
