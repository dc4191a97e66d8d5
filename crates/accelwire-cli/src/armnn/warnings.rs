//! Puts into words what a recording lacks. `record`, `report` and `compare` all say the same.

use accelwire_core::armnn::timeline::{Loss, Stats, Timeline};

const USE_PRELOAD: &str = "`accelwire armnn record --preload` prevents that";

/// One line for each thing that is wrong with a finished timeline.
pub fn of(timeline: &Timeline) -> Vec<String> {
    let Stats { inferences, networks, missing_guids, .. } = timeline.stats();
    let Stats { unfinished, dropped_incomplete, undescribed_workloads, .. } = timeline.stats();
    let mut warnings = Vec::new();
    match (inferences, networks) {
        (0, 0) => warnings.push("it holds no inference, and no network was loaded".into()),
        (0, _) => warnings.push(format!(
            "it holds no inference: a network began to load, and never ran. If the load failed, \
             Arm NN may have run out of send buffers; {USE_PRELOAD}"
        )),
        _ => {}
    }
    match timeline.loss() {
        Some(Loss::FullSocket) => warnings.push(format!(
            "the device dropped packets ({missing_guids} GUIDs are missing), so inferences are \
             lost. Arm NN does that when its host reads too slowly; {USE_PRELOAD}"
        )),
        Some(Loss::NoSendBuffers) => warnings.push(format!(
            "Arm NN ran out of send buffers ({missing_guids} GUIDs are missing), so some of the \
             application's calls threw BufferExhaustion; {USE_PRELOAD}"
        )),
        Some(_) => warnings.push(format!(
            "{missing_guids} GUIDs are missing. That is harmless if the process has a second \
             runtime. If not, Arm NN ran out of send buffers and threw, or dropped packets at a \
             full socket; {USE_PRELOAD}"
        )),
        None if unfinished > 0 => warnings.push(format!(
            "{unfinished} of its inferences never ended: the application stopped or threw, as it \
             does when Arm NN runs out of send buffers"
        )),
        None => {}
    }
    if dropped_incomplete > 0 {
        warnings.push(format!(
            "{dropped_incomplete} timeline records were left out, since those that they refer to \
             are missing"
        ));
    }
    if undescribed_workloads > 0 {
        warnings.push(format!(
            "{undescribed_workloads} layer executions have no name, since their network was loaded \
             before profiling began or its description is lost; {USE_PRELOAD}"
        ));
    }
    warnings
}
