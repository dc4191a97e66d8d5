//! Generic netlink: the byte formats, and the client against a scripted kernel.

mod dumps;
mod failures;
mod requests;
mod script;
mod wire;
