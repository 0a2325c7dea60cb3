//! Warnings and diagnostics, on standard error.

use tracing::{Event, Level, Subscriber};
use tracing_subscriber::EnvFilter;
use tracing_subscriber::fmt::FmtContext;
use tracing_subscriber::fmt::format::{FormatEvent, FormatFields, Writer};
use tracing_subscriber::registry::LookupSpan;

use crate::report::Stderr;

/// `PGCHAOS_LOG` takes the filters of `RUST_LOG`, which is left to the agents.
pub fn start() {
    let filter = EnvFilter::try_from_env("PGCHAOS_LOG")
        .unwrap_or_else(|_| EnvFilter::new("warn,aya=error,aya_obj=error"));
    let logger = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_ansi(false);
    logger.with_writer(|| Stderr).event_format(Labelled).init();
}

/// `warning: …`, as the errors are written.
struct Labelled;

impl<S, N> FormatEvent<S, N> for Labelled
where
    S: Subscriber + for<'span> LookupSpan<'span>,
    N: for<'writer> FormatFields<'writer> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> std::fmt::Result {
        match *event.metadata().level() {
            Level::WARN => write!(writer, "warning: ")?,
            level => write!(writer, "{}: ", level.as_str().to_lowercase())?,
        }
        context.format_fields(writer.by_ref(), event)?;
        writeln!(writer)
    }
}
