//! Drives the real binary, with a cleared environment and a scratch HOME.
//!
//! Tests that need more than Rust and git are marked `#[ignore]`, with what they need. `.ci/run` runs those too.

mod support;

mod agents;
mod agora;
mod backups;
mod bad_input;
mod bench;
mod brokers;
mod browser;
mod bundles;
mod by_hand;
mod changes;
mod commands;
mod crashes;
mod discovery;
mod endpoint;
mod evolution;
mod false_progress;
mod following;
mod freezing;
mod gateway;
mod generations;
mod hard_goals;
mod launcher;
mod lifecycle;
mod logins;
mod mcp;
mod measuring;
mod membership;
mod money;
mod outcomes;
mod partition;
mod racing;
mod records;
mod recovery;
mod remote;
mod reports;
mod residuals;
mod rogue;
mod rogue_owner;
mod roles;
mod routing;
mod sandbox;
mod schemas;
mod searching;
mod sources;
mod steering;
mod tasks;
mod tool_loop;
mod toolchains;
mod updates;
mod users_work;
mod vitals;
