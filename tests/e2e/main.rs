//! The built binary, driven over stdio against the real runtime. One test binary keeps builds short.
#![cfg(feature = "embedded")]

#[cfg_attr(not(unix), allow(dead_code, reason = "the tests for Unix use the rest"))]
mod support;

#[cfg(unix)]
mod adopt;
mod approvals;
mod audit;
mod bypass;
mod configuration;
mod conformance;
mod demo;
#[cfg(target_os = "linux")]
mod desktop;
mod docs;
mod embedded;
mod faults;
mod formats;
mod gate;
mod inbox;
mod limits;
#[cfg(target_os = "linux")]
mod memory;
mod notifications;
mod permits;
mod pins;
mod policy_tools;
mod policy_v2;
mod receipts;
mod released;
mod reload;
mod remote;
mod rounds;
#[cfg(unix)]
mod serve;
mod server;
mod several_servers;
mod signing;
#[cfg(target_os = "linux")]
mod slow_disk;
#[cfg(target_os = "linux")]
mod storage;
mod teams;
mod terminal;
mod transparency;
mod truth;
mod waiting;
