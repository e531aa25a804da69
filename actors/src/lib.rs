//! Ascender's decisions. Everything that touches a disk, a process or a socket is behind [`ports`].
//!
//! Each actor is a pure core that reads the [`model::State`] and answers with events to commit and effects to
//! run. Because a core looks at what is still to be done, not at what just happened, a restart after a panic and a
//! resume after `kill -9` take the same path as ordinary work.

pub mod model;
pub mod ports;

mod actor;
mod agora;
mod inbox;
mod journal;
mod observer;
mod owner;
mod portfolio;
mod repository;
mod router;
#[cfg(test)]
mod simulation;
mod supervisor;
mod verifier;

pub use journal::Journal;
pub use observer::outcomes;
pub use owner::{Autonomy, agenda, evolution, needs};
pub use portfolio::standings;
pub use router::{judging, room};
pub use supervisor::Supervisor;
pub use verifier::{obstacle, regression, replay, unmeasurable};
