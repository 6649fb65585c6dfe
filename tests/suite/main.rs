//! Tests of the real binary, with scripted agents. One test binary keeps builds quick.

mod bad_input;
mod inbox;
mod lifecycle;
mod redirect;
mod support;
