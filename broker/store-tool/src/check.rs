//! `warren store check`: verifies a stopped store, and repairs it on request.

use crate::Outcome;
use crate::stopped::StoppedStore;
use indicatif::ProgressBar;
use std::io::{self, Write};
use std::process::ExitCode;
use warren_storage::Options;
use warren_storage::disk::Disk;
use warren_storage::inspect::{self, Report};

#[derive(Debug, clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    store: StoppedStore,
    /// Keep damaged bytes aside, rewrite their files without them, and rebuild the indexes
    #[arg(long)]
    repair: bool,
}

pub fn run(arguments: &Arguments) -> Outcome<ExitCode> {
    let disk = arguments.store.open()?;
    let out = &mut io::stdout().lock();
    let mut report = check(&*disk, out)?;
    if arguments.repair && !report.is_sound() {
        writeln!(out, "repairing")?;
        inspect::repair(disk.clone(), Options::default(), &report)?;
        report = check(&*disk, out)?;
    }
    if report.is_sound() {
        writeln!(out, "the store is sound")?;
        return Ok(ExitCode::SUCCESS);
    }
    let advice = match arguments.repair {
        true => "the repair did not finish: is the disk full or failing?",
        false => "a broker starts on it all the same, and --repair mends it now",
    };
    writeln!(out, "the store is not sound; {advice}")?;
    Ok(ExitCode::FAILURE)
}

fn check(disk: &dyn Disk, out: &mut impl Write) -> Outcome<Report> {
    let bar = ProgressBar::no_length();
    let report = inspect::check(disk, |done, files| {
        bar.set_length(files);
        bar.set_position(done);
    })?;
    bar.finish_and_clear();

    let messages: u64 = report.queues.iter().map(|queue| queue.messages).sum();
    let (queues, definitions) = (report.queues.len(), report.definitions);
    let stop = if report.stopped_cleanly {
        "a clean stop"
    } else {
        "a crash"
    };
    writeln!(
        out,
        "log: {} bytes in {} files, ending in {stop}",
        report.log_bytes, report.files
    )?;
    writeln!(
        out,
        "holds: {messages} messages in {queues} queues, and {definitions} definitions"
    )?;
    if report.torn_tail {
        writeln!(
            out,
            "torn tail: the last write was never confirmed, and the next start drops it"
        )?;
    }
    for damage in &report.damage {
        let (path, offset, length) = (
            damage.path.display(),
            damage.offset_bytes,
            damage.length_bytes,
        );
        match length {
            0 => writeln!(
                out,
                "damage: the log ends early, in {path} at offset {offset}"
            )?,
            _ => writeln!(out, "damage: {path} at offset {offset} for {length} bytes")?,
        }
        for queue in report
            .queues
            .iter()
            .filter(|queue| damage.queues.contains(&queue.id))
        {
            writeln!(
                out,
                "  in queue {}: {}",
                queue.id,
                queue.metadata.escape_ascii()
            )?;
        }
    }
    for queue in report.queues.iter().filter(|queue| queue.lost_messages > 0) {
        let (lost, metadata) = (queue.lost_messages, queue.metadata.escape_ascii());
        writeln!(
            out,
            "lost: {lost} messages of queue {}: {metadata}",
            queue.id
        )?;
    }
    if report.unanchored > 0 {
        writeln!(
            out,
            "lost: the records of {} queues and definitions; a repair restores those that the checkpoint has",
            report.unanchored
        )?;
    }
    for path in &report.damaged_indexes {
        writeln!(
            out,
            "damaged index: {}, which the log can replace",
            path.display()
        )?;
    }
    for path in &report.returned_files {
        let path = path.display();
        writeln!(
            out,
            "unused: {path} was missing at an earlier start, and is only kept"
        )?;
    }
    if !report.has_checkpoint {
        writeln!(out, "indexes: none yet, so the next start builds them")?;
    } else if let Some(reason) = &report.rebuild_reason {
        writeln!(out, "indexes: to be rebuilt from the log, because {reason}")?;
    }
    Ok(report)
}
