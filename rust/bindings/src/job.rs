//! Runs the engine without the GIL, on behalf of a `lexmill._job.Job`.

use lexmill::runtime::Progress;
use pyo3::intern;
use pyo3::prelude::*;

use crate::error::{Result, carried};

pub fn run<T: Send>(
    job: &Bound<PyAny>,
    work: impl FnOnce(&lexmill::Job) -> lexmill::Result<T> + Send,
) -> Result<T> {
    let py = job.py();
    let threads = job.getattr(intern!(py, "threads"))?.extract()?;
    let job = job.as_unbound();
    let watch = |Progress { stage, unit, done, total }| {
        Python::attach(|py| {
            py.check_signals()?;
            job.call_method1(py, "report", (stage, unit, done, total)).map(drop)
        })
        .map_err(carried)
    };
    Ok(py.detach(|| work(&lexmill::Job::new(threads).watched_by(&watch)))?)
}
