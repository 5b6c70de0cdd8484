//! A job's state in words, the same for results, notices and people.

use bytesize::ByteSize;

use super::{Exit, Job, log, record::Cause};
use crate::text;

const LARGEST_INLINE: usize = 8 << 10;
const SHORT_TAIL: usize = 2 << 10;

/// The status, and the output so far or its tail.
pub fn full(job: &Job) -> String {
    format!("{}\n{}", status(job), output(job))
}

/// The output so far, or its tail.
pub fn output(job: &Job) -> String {
    let output = match log::tail(&job.log()) {
        Err(error) => format!("(the log cannot be read: {error})"),
        Ok(tail) if tail.whole && tail.text.trim().is_empty() => "(no output)".into(),
        Ok(tail) if tail.whole && tail.text.len() <= LARGEST_INLINE => tail.text,
        Ok(tail) => format!(
            "The output is {} ({} bytes). Search it with check's `pattern`, or grep the log. It ends:\n{}",
            ByteSize(tail.size),
            tail.size,
            text::tail(&tail.text, SHORT_TAIL)
        ),
    };
    output.trim_end().to_owned()
}

/// Name, id, state and duration on the first line, then the log's path and any remarks.
pub fn status(job: &Job) -> String {
    describe(job, job.exit().as_ref())
}

/// The status of a job whose ending, should it come this instant, is for a notice to tell.
pub fn running(job: &Job) -> String {
    describe(job, None)
}

fn describe(job: &Job, exit: Option<&Exit>) -> String {
    let elapsed = text::duration(job.elapsed());
    let state = match exit {
        None => format!("is running, for {elapsed} so far"),
        Some(exit) => format!("{} after {elapsed}", ending(job, exit)),
    };
    let mut lines = vec![format!("{} {state}", label(job)), format!("Log: {}", job.log().display())];
    lines.extend(exit.into_iter().flat_map(warnings));
    lines.join("\n")
}

pub fn label(job: &Job) -> String {
    format!("Job \"{}\" ({})", job.record.name, job.record.id)
}

fn ending(job: &Job, exit: &Exit) -> String {
    let how = match (exit.code, &exit.signal) {
        (Some(code), _) => format!(" with code {code}"),
        (None, Some(signal)) => format!(" on signal {signal}"),
        (None, None) => String::new(),
    };
    let limit = |name, limit: Option<_>| {
        format!("timed-out (its {name} of {} fired){how}", text::duration(limit.unwrap_or_default()))
    };
    match &exit.cause {
        Cause::Exited => format!("exited{how}"),
        Cause::Killed => format!("was killed{how}"),
        Cause::Timeout => limit("timeout", job.record.timeout),
        Cause::IdleTimeout => limit("idleTimeout", job.record.idle_timeout),
        Cause::WorkerDied => "is worker-dead".into(),
        Cause::NotStarted(error) => format!("could not start ({error})"),
    }
}

fn warnings(exit: &Exit) -> impl Iterator<Item = String> {
    let unknown =
        "Its worker died, so the outcome is unknown: the command may have started, or even finished.";
    [
        (exit.cause == Cause::WorkerDied).then(|| unknown.to_owned()),
        (exit.leftovers > 0)
            .then(|| format!("It left processes running ({}); they were ended.", exit.leftovers)),
        (exit.dropped > 0).then(|| {
            format!(
                "The log reached its size limit, or the disk was full: it keeps the start and the latest part, and lacks {}.",
                ByteSize(exit.dropped)
            )
        }),
    ]
    .into_iter()
    .flatten()
}
