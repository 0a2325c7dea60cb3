//! Docker and Compose, on a real engine. The tests share it, and one project, so they run in turn.

mod bridge;
mod commits;
mod engine;
mod example;
mod finding;
mod following;
mod killed;
mod lab;
mod published;
