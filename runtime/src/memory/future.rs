//! Downloads that do not block the thread that asks for them.

use std::thread;

use super::{Tensor, View};
use crate::element::Element;
use crate::{Error, Result};

impl<T: Element> View<'_, T> {
    /// Does [`View::to_vec`] without blocking, on any device and under any executor.
    ///
    /// It gives the elements as they are after the calls so far, whatever is done to them before it is awaited.
    pub fn to_vec_async(&self) -> impl Future<Output = Result<Vec<T>>> + Send + use<T> {
        let (sender, elements) = async_channel::bounded(1);
        let start = || {
            self.device().refuse_in_capture("download")?;
            let copy = self.to_tensor()?;
            // wgpu finishes a download only while some thread polls it.
            let download = move || _ = sender.send_blocking(copy.to_vec());
            thread::Builder::new()
                .name("kernsmith-download".to_owned())
                .spawn(download)
                .map_err(Error::no_thread)
        };
        let started = start();
        async move {
            started?;
            elements.recv().await.map_err(Error::no_thread)?
        }
    }
}

impl<T: Element> Tensor<T> {
    /// See [`View::to_vec_async`].
    pub fn to_vec_async(&self) -> impl Future<Output = Result<Vec<T>>> + Send + use<T> {
        self.view().to_vec_async()
    }
}
