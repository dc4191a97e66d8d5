//! Blocking calls that send from and receive into the caller's slices, with no copy.
//!
//! The machine owns its buffers, so a slice is lent to it as a shared buffer and taken back before
//! the call returns.

#![expect(unsafe_code, reason = "the machine holds a slice for less than the slice's lifetime")]

use std::ptr::NonNull;
use std::time::Duration;

use accelwire_core::ompi::endpoint::{Request, Status};
use accelwire_core::ompi::{Envelope, Pattern};
use bytemuck::Pod;

use super::{Endpoint, Error};

/// `T` is `u8`, another plain number, or a type of your own that derives `bytemuck::Pod`. Values
/// travel in this host's byte order, as they do in Open MPI.
impl Endpoint {
    /// As [`send`](Self::send), from a slice. After a timeout the send goes on from a copy.
    #[doc(alias = "MPI_Send")]
    pub fn send_slice<T: Pod>(
        &mut self,
        to: Envelope,
        values: &[T],
        timeout: Option<Duration>,
    ) -> Result<(), Error> {
        let bytes = Readable(NonNull::from(bytemuck::cast_slice::<T, u8>(values)));
        let request = self.driver.start().send_shared(to, bytes);
        Loan { endpoint: self, request }.endpoint.wait(request, timeout).map(drop)
    }

    /// Receives one message into the front of `values`. [`Status::count`] says how many came.
    ///
    /// After a timeout the message is left for the next receive, even if some of it had arrived.
    #[doc(alias = "MPI_Recv")]
    pub fn receive_into<T: Pod>(
        &mut self,
        pattern: Pattern,
        values: &mut [T],
        timeout: Option<Duration>,
    ) -> Result<Status, Error> {
        let bytes = Writable(NonNull::from(bytemuck::cast_slice_mut::<T, u8>(values)));
        let request = self.driver.start().receive_shared(pattern, bytes);
        let loan = Loan { endpoint: self, request };
        Ok(loan.endpoint.wait_or_abandon(request, timeout)?.1)
    }

    /// Receives one message of any length up to
    /// [`max_resized_bytes`](accelwire_core::ompi::endpoint::Config::max_resized_bytes).
    ///
    /// After a timeout the message is left for the next receive, even if some of it had arrived.
    pub fn receive_vec<T: Pod>(
        &mut self,
        pattern: Pattern,
        timeout: Option<Duration>,
    ) -> Result<(Vec<T>, Status), Error> {
        let deadline = self.driver.clock.after(timeout);
        let status = self.probe(pattern, timeout)?;
        let timeout = deadline.map(|deadline| self.driver.clock.until(deadline));
        let count = Error::check_count::<T>(status)?;
        let allowed = status.len <= self.max_resized_bytes;
        let Some(mut values) = allowed.then(|| bytemuck::try_zeroed_vec(count).ok()).flatten()
        else {
            // The machine drops such a message, and says why.
            let (bytes, status) = self.receive_resized(status.envelope.into(), vec![], timeout)?;
            return Ok((bytemuck::pod_collect_to_vec(&bytes), status));
        };
        let status = self.receive_into(status.envelope.into(), &mut values, timeout)?;
        Ok((values, status))
    }
}

/// Takes a slice back from the machine when the call ends, also by a panic.
struct Loan<'a> {
    endpoint: &'a mut Endpoint,
    request: Request,
}

impl Drop for Loan<'_> {
    #[inline]
    fn drop(&mut self) {
        self.endpoint.driver.machine.release_shared(self.request);
    }
}

/// A `&[u8]` without its lifetime. It exists only during a [`Loan`].
struct Readable(NonNull<[u8]>);

/// A `&mut [u8]` without its lifetime. It exists only during a [`Loan`].
struct Writable(NonNull<[u8]>);

// SAFETY: it stands for a `&[u8]`, which is `Send`.
unsafe impl Send for Readable {}
// SAFETY: it stands for a `&mut [u8]`, which is `Send`.
unsafe impl Send for Writable {}
// SAFETY: a shared reference to it gives no access.
unsafe impl Sync for Writable {}

impl AsRef<[u8]> for Readable {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the call that borrowed the slice has not returned. The machine drops this value
        // when the request ends or at `release_shared`, whichever is first.
        unsafe { self.0.as_ref() }
    }
}

impl AsMut<[u8]> for Writable {
    fn as_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `Readable`, and that call does not touch the slice meanwhile.
        unsafe { self.0.as_mut() }
    }
}
