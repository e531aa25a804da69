mod call;
mod command;
mod fault;
mod report;
mod rules;
pub use {call::*, command::*, fault::*, report::*, rules::*};
