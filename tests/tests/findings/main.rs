//! What the checks find, and what they leave alone.

mod blame;
mod blind_spots;
mod calls;
mod compared;
mod evidence;
mod late_evidence;
mod lost_evidence;
mod no_false_alarm;
mod reconnects;
mod script;
mod seeded;
mod stopped_agent;
mod trial;
mod unseen_work;
