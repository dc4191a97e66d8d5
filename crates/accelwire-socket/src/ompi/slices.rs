//! Blocking calls that send from, receive into and work in the caller's slices, with no copy.
//!
//! The machine owns its buffers, so a slice is lent to it as a shared buffer and taken back before
//! the call returns.

#![expect(unsafe_code, reason = "the machine holds a slice for less than the slice's lifetime")]

use std::mem;
use std::ptr::NonNull;
use std::time::Duration;

use accelwire_core::ompi::collective::{Buffer, Element, Form, Strided, Values};
use accelwire_core::ompi::endpoint::{self, Request, Status};
use accelwire_core::ompi::{Communicator, Envelope, Pattern, RecvBuf, SendBuf};

use super::{Done, Endpoint, Error};

/// `T` is any [`Element`]. Those that need packing go through a copy.
impl Endpoint {
    /// As [`send`](Self::send), from a slice. After a timeout the send goes on from a copy.
    #[doc(alias = "MPI_Send")]
    pub fn send_slice<T: Element>(
        &mut self,
        to: Envelope,
        values: &[T],
        timeout: Option<Duration>,
    ) -> Result<(), Error> {
        let Some(plain) = T::plain() else {
            return self.send(to, SendBuf::values(values.to_vec()), timeout).map(drop);
        };
        if self.driver.send_now(to, (plain.bytes)(values)) {
            return Ok(());
        }
        let mut loan = Loan::new(self, endpoint::Endpoint::release_shared);
        let bytes = Readable(NonNull::from((plain.bytes)(values)));
        let request = loan.endpoint.driver.command().send_shared(to, bytes);
        loan.wait(request, timeout).map(drop)
    }

    /// As [`receive`](Self::receive), into the front of a slice. [`Status::count`] says how many
    /// values came.
    #[doc(alias = "MPI_Recv")]
    pub fn receive_into<T: Element>(
        &mut self,
        pattern: Pattern,
        values: &mut [T],
        timeout: Option<Duration>,
    ) -> Result<Status, Error> {
        let Some(plain) = T::plain() else {
            let all = values.len().max(1);
            return self.receive_strided(pattern, Strided::new_mut(values, all, all), timeout);
        };
        let bytes = (plain.bytes_mut)(values);
        if let Some(status) = self.driver.receive_now(pattern, |len| bytes.get_mut(..len), timeout)
        {
            return Ok(status);
        }
        let mut loan = Loan::new(self, |machine, request| _ = machine.abandon(request));
        let buf = RecvBuf::shared(Writable(NonNull::from((plain.bytes_mut)(values))));
        let request = loan.endpoint.driver.receive(pattern, buf);
        Ok(loan.wait(request, timeout)?.status.expect("it is a receive"))
    }

    /// As [`receive_into`](Self::receive_into), into parts of a slice, such as a matrix's column.
    pub fn receive_strided<T: Element>(
        &mut self,
        pattern: Pattern,
        mut values: Strided<&mut [T]>,
        timeout: Option<Duration>,
    ) -> Result<Status, Error> {
        let buf = RecvBuf::values(values.lend(&mut Vec::new()));
        let (received, status) = self.receive(pattern, buf, timeout)?;
        values.fill(&received);
        Ok(status)
    }

    /// Runs a collective in `values` themselves, with no timeout.
    pub(super) fn collective_in<T: Element>(
        &mut self,
        communicator: Communicator,
        form: Form<'_>,
        values: &mut [T],
    ) -> Result<Option<Communicator>, Error> {
        let mut loan = Loan::new(self, endpoint::Endpoint::release_shared);
        // SAFETY: the `Loan` takes it from the machine, or it is in the result, from which it is
        // dropped below. Until then this call does not touch `values`.
        let lent = Values::shared(unsafe { NonNull::from(&mut *values).as_mut() });
        let request = loan.endpoint.driver.command().collective(communicator, form, lent);
        let mut ended = loan.wait(request, None);
        drop(loan);
        if let Ok(Done { values: result, .. }) | Err(Error::Collective { values: result, .. }) =
            &mut ended
            && let Some(copy) = mem::take(result).into_vec()
        {
            values.restore(copy, &mut Vec::new());
        }
        ended.map(|done| done.communicator)
    }
}

/// Takes a slice back from the machine when the call ends, also by a panic. It is made before the
/// slice is lent.
struct Loan<'a> {
    endpoint: &'a mut Endpoint,
    /// `None` until the wait has returned.
    request: Option<Request>,
    take_back: fn(&mut endpoint::Endpoint, Request),
}

impl<'a> Loan<'a> {
    #[inline]
    fn new(endpoint: &'a mut Endpoint, take_back: fn(&mut endpoint::Endpoint, Request)) -> Self {
        Self { endpoint, request: None, take_back }
    }

    #[inline]
    fn wait(&mut self, request: Request, timeout: Option<Duration>) -> Result<Done, Error> {
        let result = self.endpoint.wait_or_interrupt(request, timeout);
        self.request = Some(request);
        result
    }
}

impl Drop for Loan<'_> {
    #[inline]
    fn drop(&mut self) {
        match self.request {
            Some(request) => (self.take_back)(&mut self.endpoint.driver.machine, request),
            // After a panic, the machine may have the slice anywhere.
            None => drop(self.endpoint.driver.take_machine()),
        }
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
        // when the request ends or the `Loan` takes it back, whichever is first.
        unsafe { self.0.as_ref() }
    }
}

impl AsMut<[u8]> for Writable {
    fn as_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `Readable`, and that call does not touch the slice meanwhile.
        unsafe { self.0.as_mut() }
    }
}
