//! The built binary, driven over stdio against the real runtime. One test binary keeps builds short.
#![cfg(feature = "embedded")]

mod support;

mod demo;
