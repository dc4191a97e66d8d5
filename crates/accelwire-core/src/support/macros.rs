//! Macros for the code that every machine would otherwise repeat.

/// Inside `impl Driven`, writes the named methods as calls of the machine's own.
///
/// `forward!(poll, write_buf)` passes the channel on. `forward!(one_socket: poll, write_buf)` is
/// for `Channel = ()`, where the machine's own methods take none. There, `read_done_from` writes a
/// `read_done` that calls `self.read_done(n, source)`.
macro_rules! forward {
    (one_socket: $($method:ident),+) => { $($crate::support::forward!(@ $method _c);)+ };
    ($($method:ident),+) => { $($crate::support::forward!(@ $method channel channel);)+ };

    (@ poll $($unused:ident)+) => {
        #[inline]
        fn poll(&mut self, now: $crate::Time) -> Self::Step { self.poll(now) }
    };
    (@ resume $($unused:ident)+) => {
        #[inline]
        fn resume(&mut self, now: $crate::Time) { self.resume(now) }
    };
    (@ write_to $($unused:ident)+) => {
        #[inline]
        fn write_to(&self) -> Option<core::net::SocketAddrV4> { self.write_to() }
    };
    (@ read_buf $c:ident $($pass:ident)?) => {
        #[inline]
        fn read_buf(&mut self, $c: Self::Channel) -> Option<&mut [u8]> { self.read_buf($($pass)?) }
    };
    (@ read_done $c:ident $($pass:ident)?) => {
        #[inline]
        #[track_caller]
        fn read_done(&mut self, $c: Self::Source, n: usize) { self.read_done($($pass,)? n) }
    };
    (@ read_done_from $unused:ident) => {
        #[inline]
        #[track_caller]
        fn read_done(&mut self, source: Self::Source, n: usize) { self.read_done(n, source) }
    };
    (@ write_buf $c:ident $($pass:ident)?) => {
        #[inline]
        fn write_buf(&self, $c: Self::Channel) -> &[u8] { self.write_buf($($pass)?) }
    };
    (@ write_bufs $c:ident $($pass:ident)?) => {
        #[inline]
        fn write_bufs<'a>(&'a self, $c: Self::Channel, bufs: &mut [&'a [u8]]) -> usize {
            self.write_bufs($($pass,)? bufs)
        }
    };
    (@ write_done $c:ident $($pass:ident)?) => {
        #[inline]
        #[track_caller]
        fn write_done(&mut self, $c: Self::Channel, n: usize) { self.write_done($($pass,)? n) }
    };
    (@ failed $c:ident $($pass:ident)?) => {
        fn failed(&mut self, $c: Self::Channel, failure: $crate::Failure) {
            self.failed($($pass,)? failure)
        }
    };
}

/// Writes constructors for `#[non_exhaustive]` types, as the feature `test-util` has.
///
/// `constructors!(Event: sent => Sent { id: Id } lost => Lost { id: Id })` gives one for each
/// variant named, and `constructors!(Link { port: PortId })` gives a struct its `new`.
macro_rules! constructors {
    ($type:ty: $($name:ident => $variant:ident { $($field:ident: $kind:ty),* $(,)? })+) => {
        impl $type {$(
            #[doc = concat!("Makes [`Self::", stringify!($variant), "`].")]
            pub fn $name($($field: $kind),*) -> Self {
                Self::$variant { $($field),* }
            }
        )+}
    };
    ($type:ty { $($field:ident: $kind:ty),* $(,)? }) => {
        impl $type {
            /// With each field as given.
            pub fn new($($field: $kind),*) -> Self {
                Self { $($field),* }
            }
        }
    };
}

pub(crate) use constructors;
pub(crate) use forward;
