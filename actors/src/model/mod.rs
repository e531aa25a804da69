//! The vocabulary: what is recorded, and the state that the record adds up to.

mod call;
mod change;
mod command;
mod event;
mod fault;
mod fold;
mod goal;
mod ids;
mod measurement;
mod question;
mod report;
mod route;
mod rules;
mod run;
mod spend;
mod state;
pub mod text;

pub use call::*;
pub use change::*;
pub use command::*;
pub use event::*;
pub use fault::*;
pub use fold::*;
pub use goal::*;
pub use ids::*;
pub use measurement::*;
pub use question::*;
pub use report::*;
pub use route::*;
pub use rules::*;
pub use run::*;
pub use spend::*;
pub use state::*;
