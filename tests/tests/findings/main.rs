//! What the checks find, and what they leave alone.

mod evidence;
mod no_false_alarm;
mod reconnects;
mod seeded;
mod trial;
