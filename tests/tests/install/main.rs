//! What comes with the program, and the stated limits. The package is tested in `guest_systemd`.

mod limits;
mod manual;
mod messages;
mod schema;
mod tutorial;
