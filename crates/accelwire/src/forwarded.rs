//! The calls of a blocking [`Member`] that name a peer.
//!
//! `DerefMut` gives it all of its endpoint's methods, but borrows it before their arguments are
//! worked out. An argument such as `Rank(rank.size() - 1)` needs a method of the member's own.

use std::time::Duration;

use crate::ompi::{
    Element, Endpoint, Envelope, Error, Member, Pattern, RecvBuf, Request, SendBuf, Status,
};

macro_rules! forward {
    ($($name:ident[$($generics:tt)*]($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        #[doc = concat!("See [`Endpoint::", stringify!($name), "`].")]
        #[inline]
        #[must_use = "it holds the request, or the failure"]
        pub fn $name<$($generics)*>(&mut self, $($argument: $type),*) -> $result {
            Endpoint::$name(&mut self.endpoint, $($argument),*)
        }
    )*};
}

type Timeout = Option<Duration>;

impl Member {
    forward! {
        send[T: 'static](to: Envelope, buf: impl Into<SendBuf<T>>, timeout: Timeout)
            -> Result<Vec<T>, Error>;
        send_synchronous[T: 'static](to: Envelope, buf: impl Into<SendBuf<T>>, timeout: Timeout)
            -> Result<Vec<T>, Error>;
        send_shared[](to: Envelope, buf: impl AsRef<[u8]> + Send + 'static, timeout: Timeout)
            -> Result<(), Error>;
        send_slice[T: Element](to: Envelope, values: &[T], timeout: Timeout) -> Result<(), Error>;
        send_receive[S, R: 'static](
            to: Envelope, send: impl Into<SendBuf<S>>,
            pattern: Pattern, receive: impl Into<RecvBuf<R>>, timeout: Timeout
        ) -> Result<(Vec<R>, Status), Error>;

        receive[T: 'static](pattern: Pattern, buf: impl Into<RecvBuf<T>>, timeout: Timeout)
            -> Result<(Vec<T>, Status), Error>;
        receive_resized[](pattern: Pattern, buf: Vec<u8>, timeout: Timeout)
            -> Result<(Vec<u8>, Status), Error>;
        receive_vec[T: Element](pattern: Pattern, timeout: Timeout)
            -> Result<(Vec<T>, Status), Error>;
        receive_into[T: Element](pattern: Pattern, values: &mut [T], timeout: Timeout)
            -> Result<Status, Error>;

        probe[](pattern: Pattern, timeout: Timeout) -> Result<Status, Error>;
        try_probe[](pattern: Pattern) -> Result<Option<Status>, Error>;
        matched_probe[](pattern: Pattern, timeout: Timeout) -> Result<(Request, Status), Error>;

        start_send[T](to: Envelope, buf: impl Into<SendBuf<T>>) -> Request;
        start_send_synchronous[T](to: Envelope, buf: impl Into<SendBuf<T>>) -> Request;
        start_send_shared[](to: Envelope, buf: impl AsRef<[u8]> + Send + 'static) -> Request;
        start_receive[T](pattern: Pattern, buf: impl Into<RecvBuf<T>>) -> Request;
        start_receive_resized[](pattern: Pattern, buf: Vec<u8>) -> Request;
        start_probe[](pattern: Pattern) -> Request;
    }
}
