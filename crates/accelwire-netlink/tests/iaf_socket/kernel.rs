//! The running kernel's `nlctrl`, which every Linux has and anyone may read.

use accelwire_core::netlink::client::{self, Config, Error::*, Event, Request};
use accelwire_core::netlink::wire::control::{self, GET_FAMILY};
use accelwire_core::netlink::wire::{Writer, write_attributes};
use accelwire_netlink::{Client, Error, Socket, families};
use accelwire_testkit::iaf::{generic, messages};
use nix::sys::socket::{setsockopt, sockopt};

use crate::emulated::TIMEOUT;

fn open(family: &str) -> Client {
    let mut config = Config::default();
    config.request_timeout = TIMEOUT;
    Client::new(Socket::kernel().unwrap(), client::Client::new(family, config)).unwrap()
}

fn attributes(write: impl FnOnce(&mut Writer<'_>)) -> Vec<u8> {
    let mut buf = Vec::new();
    write_attributes(&mut buf, write).unwrap();
    buf
}

fn by_id() -> Vec<u8> {
    attributes(|w| w.u16(control::FAMILY_ID, control::ID))
}

fn query() -> Request {
    Request::query(GET_FAMILY, 1).reply_bytes(256)
}

fn results(client: &mut Client) -> Vec<Result<(), client::Error>> {
    let result = |event| match event {
        Event::Done { result, .. } => result,
        other => panic!("{other:?}"),
    };
    std::iter::from_fn(|| client.next_event(None).unwrap()).map(result).collect()
}

#[test]
fn each_family_of_the_dump_resolves_to_the_same_description() -> Result<(), Error> {
    let families = families()?;
    let controller = families.iter().find(|family| family.name == "nlctrl").unwrap();
    assert_eq!((controller.id, controller.groups[0].name.as_str()), (16, "notify"));
    let mut client = open(control::NAME);
    for family in &families {
        let mut buf = attributes(|w| w.text(control::FAMILY_NAME, &family.name));
        client.call(Request::query(GET_FAMILY, 1), &mut buf)?;
        assert_eq!(control::Family::decode(generic(&buf).attributes()).as_ref(), Ok(family));
    }
    assert_eq!(client.family(), Some(controller));
    Ok(())
}

#[test]
fn a_missing_family_is_told_apart_from_a_familys_own_enoent() {
    let missing = open("accelwire_none").call(query(), &mut Vec::new());
    assert!(matches!(missing, Err(Error::Netlink { source: NoFamily, .. })));
    let unknown = open(control::NAME).call(query(), &mut attributes(|w| w.u16(1, 1000)));
    assert!(matches!(unknown, Err(Error::Netlink { source: Refused { errno: 2, .. }, .. })));
}

#[test]
fn an_extended_error_explains_itself_and_points_at_the_attribute() -> Result<(), Error> {
    let mut client = open(control::NAME);
    let mut buf = attributes(|w| {
        w.text(control::FAMILY_NAME, "nlctrl");
        w.u8(control::FAMILY_ID, 16);
    });
    let error = client.call(query(), &mut buf).unwrap_err();
    assert!(
        matches!(
            error,
            Error::Netlink { source: Refused { text: Some(_), offset: Some(12), .. }, .. }
        ),
        "{error:?}"
    );
    assert_eq!(buf.len(), 20, "the request comes back");
    client.call(query(), &mut by_id())
}

#[test]
fn an_acknowledged_request_leaves_nothing_behind() -> Result<(), Error> {
    let mut client = open(control::NAME);
    for _ in 0..3 {
        let mut buf = by_id();
        client.call(Request::action(GET_FAMILY, 1), &mut buf)?;
        assert_eq!(messages(&buf).len(), 1);
    }
    assert_eq!(client.stats().dropped_stale, 0);
    Ok(())
}

#[test]
fn thousands_of_requests_and_dumps_are_pipelined_without_an_overrun() -> Result<(), Error> {
    let mut client = open(control::NAME);
    for n in 0..3000 {
        match n % 1000 {
            500 | 501 => client.submit(Request::dump(GET_FAMILY, 1), Vec::new()),
            _ => client.submit(query(), by_id()),
        };
    }
    // A call in between keeps the others' events for later.
    client.call(query(), &mut by_id())?;
    assert_eq!(results(&mut client), vec![Ok(()); 3000]);
    assert_eq!((client.stats().overruns, client.stats().lookups), (0, 1));
    Ok(())
}

#[test]
fn a_real_overrun_loses_only_the_replies_that_did_not_fit() -> Result<(), Error> {
    let socket = Socket::kernel()?;
    let same_socket = std::os::fd::AsFd::as_fd(&socket).try_clone_to_owned()?;
    let machine = client::Client::new(control::NAME, Config::default());
    let mut client = Client::new(socket, machine)?;
    setsockopt(&same_socket, sockopt::RcvBuf, &4096).unwrap();
    (0..50).for_each(|_| _ = client.submit(query(), by_id()));
    let results = results(&mut client);
    let delivered = results.iter().take_while(|result| result.is_ok()).count();
    assert!((1..50).contains(&delivered));
    assert_eq!(results[delivered..], vec![Err(Lost); 50 - delivered]);
    assert!(client.stats().overruns >= 1);
    client.call(query(), &mut by_id())
}

#[test]
fn a_request_allocates_nothing() {
    let (mut client, request, mut buf) = (open(control::NAME), by_id(), Vec::new());
    let mut call = || {
        buf.clone_from(&request);
        client.call(query(), &mut buf).unwrap();
    };
    call();
    assert_eq!(allocation_counter::measure(|| (0..100).for_each(|_| call())).count_total, 0);
}

#[test]
fn a_subscriber_still_gets_replies_and_an_unknown_group_lists_the_known() -> Result<(), Error> {
    let mut client = open(control::NAME);
    let error = client.subscribe("nothing").unwrap_err();
    assert!(error.to_string().ends_with("it has notify"), "{error}");
    client.subscribe("notify")?;
    client.call(query(), &mut by_id())?;
    client.call(Request::dump(GET_FAMILY, 1), &mut Vec::new())?;
    client.unsubscribe("notify");
    while client.next_event(None)?.is_some() {}
    assert_eq!(client.next_wake().timeout, None);
    Ok(())
}

/// The core has no C library to ask, so it has a table.
#[test]
fn each_errno_has_the_name_that_the_system_gives_it() {
    let texts = (1..=133).map(|errno| (errno, client::Error::refused(errno, None).to_string()));
    let named = Vec::from_iter(texts.filter(|(_, text)| !text.contains("unknown error")));
    for (errno, text) in &named {
        let expected = format!("({:?}, errno {errno})", nix::errno::Errno::from_raw(*errno));
        assert!(text.contains(&expected), "{text}");
    }
    assert!(named.len() > 80);
}

#[test]
fn results_that_nobody_collects_have_a_limit() -> Result<(), Error> {
    let mut config = Config::default();
    config.max_requests = 5;
    let mut client = Client::new(Socket::kernel()?, client::Client::new(control::NAME, config))?;
    for _ in 0..5 {
        client.submit(query(), by_id());
        client.call(query(), &mut by_id())?;
    }
    let refused = client.call(query(), &mut by_id()).unwrap_err();
    assert!(refused.to_string().contains("uncollected"), "{refused}");
    assert_eq!(results(&mut client), vec![Ok(()); 5]);
    client.call(query(), &mut by_id())
}
