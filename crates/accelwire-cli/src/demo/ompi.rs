//! Not written yet.

pub fn run(output: &mut crate::output::Output) -> anyhow::Result<()> {
    output.text("not written yet")
}
