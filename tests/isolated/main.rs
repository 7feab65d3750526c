//! The three runtimes in worker processes: the same tests as in process, and the faults that only
//! isolation survives.

#[macro_use]
#[path = "../runtimes/subject.rs"]
#[expect(dead_code, reason = "the other program uses all of it")]
mod subject;
#[path = "../endurance/affinity.rs"]
mod affinity;
#[path = "../runtimes/behaviour.rs"]
mod behaviour;
#[path = "../runtimes/forests.rs"]
mod forests;
#[path = "../endurance/forking.rs"]
mod forking;
#[path = "../runtimes/state.rs"]
mod state;
#[path = "../runtimes/weights.rs"]
mod weights;

mod faults;
mod killing;
mod lifetime;
mod memory;
mod placement;
mod programs;
mod watching;
