//! Generic netlink: the byte formats, and the client against a scripted kernel.

mod driving;
mod dumps;
mod failures;
mod notifications;
mod requests;
mod script;
mod values;
mod wire;
