//! The shape of every source's dataflow: each worker computes its share, and all get the whole.
//!
//! ```text
//! share ─► kernel ═all-gather═► table
//! ```

use std::any::Any;
use std::sync::Arc;

use bytemuck::Pod;
use operators::collectives::{AllGather, Collectives};
use operators::team::Team;
use operators::timely::dataflow::operators::ToStream;

use crate::array::{Array, Rows, RowsBuilder, Words};

/// Joins what `kernel` makes on each worker, in worker order. A process holds one copy.
pub(crate) fn gather<T: Pod>(
    team: &mut Team,
    name: &str,
    kernel: impl FnOnce() -> Vec<T> + 'static,
) -> Array<T> {
    Array::new(gather_words(team, name, Box::new(|| bytemuck::cast_vec(kernel()))))
}

/// Not generic, so that timely's operators are compiled once.
fn gather_words(team: &mut Team, name: &str, kernel: Box<dyn FnOnce() -> Vec<u32>>) -> Words {
    let pending = team.launch(name, |scope| {
        let kernels = [kernel].to_stream(scope).container::<Vec<_>>();
        kernels.kernel(name, |_, kernel| kernel()).all_gather()
    });
    Arc::new(team.wait(pending))
}

/// Joins the workers' consecutive rows.
pub(crate) fn gather_rows<T: Pod>(team: &mut Team, name: &str, own: RowsBuilder<T>) -> Rows<T> {
    let RowsBuilder { lengths, values } = own;
    Rows::new(&gather(team, name, || lengths), gather(team, name, || values))
}

/// Runs `kernel` on each worker, as an operator that profiles show.
pub(crate) fn run<T: 'static>(
    team: &mut Team,
    name: &str,
    kernel: impl FnOnce() -> T + 'static,
) -> T {
    *run_any(team, name, Box::new(|| Box::new(kernel()))).downcast().expect("the kernel made it")
}

fn run_any(team: &mut Team, name: &str, kernel: Box<dyn FnOnce() -> Box<dyn Any>>) -> Box<dyn Any> {
    let pending = team.launch(name, |scope| {
        [kernel].to_stream(scope).container::<Vec<_>>().kernel(name, |_, kernel| kernel())
    });
    team.wait(pending)
}
