//! The tests that go through the public API and the command. They are one binary, which links the engine once.

mod advice;
mod command;
mod deploy;
mod dynamic;
mod engine;
mod files;
mod forks;
mod interfaces;
mod limits;
mod net;
mod options;
mod own_layers;
mod reading;
mod recorded;
mod rewrite;
mod support;
mod targets;
mod training_files;
mod variants;
mod verify;
