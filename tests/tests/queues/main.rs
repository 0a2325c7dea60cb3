//! Five real job queues, run from `examples/queues`, and `pgchaos init`.

mod example;
mod faults;
mod init;
mod presets;
