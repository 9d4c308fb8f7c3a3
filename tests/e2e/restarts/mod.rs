//! There is no database: the queue and the records are all that a new process has.

mod kills;
mod record;
mod shutdown;

use stack::prelude::*;

use crate::worker::{Worker, record_of};

async fn proxied_stack() -> Stack {
    let builder = Stack::builder().cluster_api(V1Beta2).proxied();
    builder.start().await
}

async fn until_stored_as_drained(stack: &Stack, worker: &Worker) {
    let is_drained = |node: &Object| record_of(node)["evacuation"]["result"]["ending"] == "drained";
    let nodes = stack.nodes();
    nodes.until(worker.name(), "is recorded as drained", is_drained).await;
}
