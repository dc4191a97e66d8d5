//! The netlink and Xe Link clients.

use std::sync::Arc;
use std::time::Duration;

use accelwire_core::iaf::client::Call;
use accelwire_core::iaf::device::{Emulator, Topology};
use accelwire_core::netlink::client::Request;
use accelwire_core::netlink::wire::{Generic, Message, control, write_attributes};
use accelwire_netlink::{Server, Socket};
use accelwire_tokio::netlink::{Client, Error, Fabric};

use crate::{cancel_after, soon};

/// An emulator that runs until the second value is dropped.
fn emulator() -> (u32, Arc<()>) {
    let emulator = Emulator::new(Topology::mesh(4), Default::default());
    let mut server = Server::new(Socket::bind_usersock(0).unwrap(), emulator);
    let (port_id, running) = (server.port_id(), Arc::new(()));
    let wanted = Arc::downgrade(&running);
    std::thread::spawn(move || {
        while wanted.strong_count() > 0 {
            server.next_event(Some(Duration::from_millis(10))).unwrap();
        }
    });
    (port_id, running)
}

fn ask_for_nlctrl() -> (Request, Vec<u8>) {
    let mut buf = Vec::new();
    write_attributes(&mut buf, |w| w.u16(control::FAMILY_ID, 16)).unwrap();
    (Request::query(control::GET_FAMILY, 1), buf)
}

fn name_in(mut reply: &[u8]) -> &str {
    let reply = Generic::decode(Message::decode(&mut reply).unwrap().payload).unwrap();
    reply.attributes().require(control::FAMILY_NAME).unwrap().text().unwrap()
}

#[tokio::test(flavor = "multi_thread")]
async fn many_tasks_ask_the_kernel_at_once() {
    let client = Client::open(control::NAME).unwrap();
    let ask = |client: Client| async move {
        for _ in 0..100 {
            let (request, mut buf) = ask_for_nlctrl();
            client.call(request, &mut buf).await.unwrap();
            assert_eq!(name_in(&buf), "nlctrl");
        }
    };
    for task in [(); 16].map(|()| tokio::spawn(ask(client.clone()))) {
        soon(task).await.unwrap();
    }
}

#[tokio::test]
async fn a_dropped_call_leaves_its_buffer_and_the_client_as_they_were() {
    let (port_id, _running) = emulator();
    for polls in 0..4 {
        let machine =
            accelwire_core::netlink::client::Client::new(control::NAME, Default::default());
        let client = Client::new(Socket::connect_usersock(port_id).unwrap(), machine).unwrap();
        let (request, mut buf) = (Request::query(control::GET_FAMILY, 1), Vec::new());
        write_attributes(&mut buf, |w| w.text(control::FAMILY_NAME, "iaf_ze")).unwrap();
        let asked = buf.clone();
        match cancel_after(polls, client.call(request, &mut buf)).await {
            Some(result) => result.unwrap(),
            None => {
                assert_eq!(buf, asked);
                soon(client.call(request, &mut buf)).await.unwrap();
            }
        }
        assert_eq!(name_in(&buf), "iaf_ze");
    }
}

#[tokio::test]
async fn a_subscription_stands_or_names_the_groups_that_there_are() {
    let client = Client::open(control::NAME).unwrap();
    for polls in 0..3 {
        cancel_after(polls, client.subscribe("notify")).await.transpose().unwrap();
        assert!(cancel_after(polls, client.next_event()).await.is_none());
    }
    soon(client.subscribe("notify")).await.unwrap();
    let error = soon(client.subscribe("gossip")).await.unwrap_err();
    assert!(error.to_string().contains("notify"), "{error}");
}

#[tokio::test]
async fn a_dropped_change_is_not_left_half_done() {
    let (port_id, _running) = emulator();
    let observer = Fabric::open_usersock(port_id).unwrap();
    let ports = soon(observer.list_ports(None)).await.unwrap().ports;
    assert_eq!(ports.len(), 64);
    for (polls, port) in (1..4).zip(&ports) {
        let fabric = Fabric::open_usersock(port_id).unwrap();
        cancel_after(polls, fabric.call(Call::take_down(port.id))).await.transpose().unwrap();
        drop(fabric);
        soon(async { while observer.call(Call::is_enabled(port.id)).await.unwrap() {} }).await;
    }
}

#[test]
fn a_handle_that_outlives_its_runtime_says_so() {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let client = runtime().block_on(async { Client::open(control::NAME).unwrap() });
    let Err(Error::Io { source, .. }) = runtime().block_on(client.next_event()) else { panic!() };
    assert!(source.to_string().contains("runtime has shut down"));
}

#[test]
fn a_change_is_finished_when_the_runtime_ends() {
    let (port_id, _running) = emulator();
    let mut observer = accelwire_netlink::Fabric::open_usersock(port_id).unwrap();
    let port = observer.list_ports(None).unwrap().ports[0].id;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        let fabric = Fabric::open_usersock(port_id).unwrap();
        assert!(cancel_after(1, fabric.call(Call::take_down(port))).await.is_none());
    });
    drop(runtime);
    let report = observer.port_report(port).unwrap();
    assert!(!report.enabled && !report.condition.barred, "{report:?}");
}
