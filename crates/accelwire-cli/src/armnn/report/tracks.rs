//! A recording as a trace: nested spans on each thread, and a track for each counter.

use std::path::Path;

use accelwire_core::armnn::timeline::Inference;
use accelwire_core::armnn::wire::Metadata;
use anyhow::Result;
use serde_json::{Value, json};

use crate::trace::{Trace, microseconds};

pub struct Tracks {
    trace: Trace,
    pid: u32,
}

impl Tracks {
    /// The caller has checked that `path` is no input.
    pub fn create(path: &Path) -> Result<Self> {
        Ok(Self { trace: Trace::create(path, &[])?, pid: 0 })
    }

    pub fn process(&mut self, metadata: &Metadata) -> Result<()> {
        self.pid = metadata.pid;
        self.trace.event(&json!({
            "ph": "M", "name": "process_name", "pid": self.pid,
            "args": { "name": metadata.process_name },
        }))
    }

    pub fn inference(&mut self, inference: &Inference) -> Result<()> {
        let Inference { thread_id, start_ns, duration_ns, .. } = *inference;
        let network = json!({ "network": inference.network.map(|guid| guid.0) });
        self.span("inference", thread_id, start_ns, duration_ns, network)?;
        inference.workloads.iter().try_for_each(|workload| {
            let name = workload.layer.as_deref().unwrap_or("(undescribed)");
            let backend = json!({ "backend": workload.backend.as_deref() });
            self.span(name, thread_id, workload.start_ns, workload.duration_ns, backend)
        })
    }

    pub fn sample(&mut self, name: &str, timestamp_ns: u64, value: f64) -> Result<()> {
        self.trace.event(&json!({
            "ph": "C", "name": name, "pid": self.pid, "ts": microseconds(timestamp_ns),
            "args": { "value": value },
        }))
    }

    pub fn finish(self) -> Result<()> {
        self.trace.finish()
    }

    /// A span with no end becomes an instant, or all that follows would nest under it.
    fn span(
        &mut self,
        name: &str,
        thread_id: u64,
        start_ns: u64,
        duration_ns: Option<u64>,
        details: Value,
    ) -> Result<()> {
        let mut event = json!({
            "ph": "i", "name": name, "pid": self.pid, "tid": thread_id,
            "ts": microseconds(start_ns), "args": details,
        });
        if let Some(duration_ns) = duration_ns {
            (event["ph"], event["dur"]) = ("X".into(), microseconds(duration_ns).into());
        }
        self.trace.event(&event)
    }
}
