//! End-to-end tests. Each starts the real `warren` binary on free ports, in a directory of its own.
//!
//! They form one test program so that they are linked once.

mod support;

mod access;
mod alarms;
mod backlogs;
mod configuration;
mod connections;
mod consumers;
mod ctl;
mod damage;
mod dead_letters;
mod differential;
mod durability;
mod frames;
mod full_disk;
mod http;
mod kill_loop;
mod links;
mod logging;
mod perf;
mod poison;
mod policies;
mod proxy;
mod publishers;
mod queues;
#[cfg(target_os = "linux")]
mod refused_uring;
mod routing;
mod scheduling;
mod startup;
mod store_tool;
mod tls;
