//! MPI's sends and receives.

use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use accelwire_core::ompi::endpoint::{self, Cause};
use accelwire_core::ompi::{Envelope, Name, Pattern, Rank, Tag};
use accelwire_socket::ompi as blocking;
use accelwire_tokio::ompi::{Config, Endpoint, Error};
use futures_util::StreamExt;

use crate::{cancel_after, eventually, soon};

fn blocking_pair(config: Config) -> [blocking::Endpoint; 2] {
    let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let addresses = Vec::from_iter(listeners.iter().map(|l| vec![l.local_addr().unwrap()]));
    let mut names = (0..).map(|n| Name { job: 1, rank: Rank(n) });
    listeners.map(|listener| {
        let name = names.next().unwrap();
        blocking::Endpoint::new(name, vec![listener], addresses.clone(), config.clone()).unwrap()
    })
}

pub(crate) fn pair(config: Config) -> [Endpoint; 2] {
    blocking_pair(config).map(|rank| Endpoint::from_blocking(rank).unwrap())
}

fn to(rank: u32, tag: i32) -> Envelope {
    Envelope::new(Rank(rank), Tag(tag))
}

/// Eager and rendezvous sizes in turn, each filled with its number.
fn numbered(n: usize) -> Vec<u8> {
    vec![n as u8; [8, 1000, 300_000, 0, 3_000_000][n % 5]]
}

#[tokio::test]
async fn a_flood_through_shared_memory_stays_in_order_and_lets_other_tasks_run() {
    let mut hosts = blocking::shm::Host::for_threads(2, &Default::default()).unwrap();
    let [sender, receiver] = blocking_pair(Config::default()).map(|mut rank| {
        rank.share_memory(hosts.remove(0)).unwrap();
        Endpoint::from_blocking(rank).unwrap()
    });
    let watcher = receiver.clone();
    let receiving = tokio::spawn(async move {
        for n in 0..5000 {
            assert_eq!(receiver.receive_vec::<u32>(to(0, 1).into()).await.unwrap().0, [n]);
        }
    });
    for n in 0..5000_u32 {
        sender.send_slice(to(1, 1), &[n]).await.unwrap();
        // The segment has room for these, so only the sender's own yielding lets the other run.
        assert!(n != 900 || watcher.stats().messages_received > 0);
    }
    soon(receiving).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn many_tasks_share_each_rank() {
    let [first, second] = pair(Config::default());
    let ping = |rank: Endpoint, tag| async move {
        for n in 0..20 {
            rank.send(to(1, tag), numbered(n)).await.unwrap();
            let (echo, _) = rank.receive_resized(to(1, tag).into(), vec![]).await.unwrap();
            assert!(echo == numbered(n));
        }
    };
    let tasks = Vec::from_iter((0..8).map(|tag| tokio::spawn(ping(first.clone(), tag))));
    let echo = tokio::spawn(async move {
        let mut messages = second.messages(Pattern::ANY);
        while let Some(Ok((buf, status))) = messages.next().await {
            second.send(status.envelope, buf).await.unwrap();
        }
        assert!(messages.next().await.is_none());
    });
    for task in tasks {
        soon(task).await.unwrap();
    }
    drop(first);
    soon(echo).await.unwrap();
}

#[tokio::test]
async fn dropped_sends_and_receives_lose_and_repeat_nothing() {
    let [sender, receiver] = pair(Config::default());
    for n in 0..60 {
        let (send_polls, receive_polls) = (1 + n % 3, n % 4);
        let send = cancel_after(send_polls, sender.send(to(1, 0), numbered(n)));
        let receive = async {
            let mut stream = receiver.messages(Pattern::ANY);
            match n % 3 {
                0 => receiver.receive(Pattern::ANY, vec![0; numbered(n).len()]).await,
                1 => receiver.receive_vec::<u8>(Pattern::ANY).await,
                _ => stream.next().await.unwrap(),
            }
        };
        let (_, first_try) = tokio::join!(send, cancel_after(receive_polls, receive));
        let (buf, _) = match first_try {
            Some(received) => received.unwrap(),
            None => soon(receiver.receive_resized(Pattern::ANY, vec![])).await.unwrap(),
        };
        assert!(buf == numbered(n), "message {n}");
    }
    assert!(cancel_after(5, receiver.probe(Pattern::ANY)).await.is_none());
}

#[tokio::test]
async fn a_message_of_other_values_stays() {
    let [sender, receiver] = pair(Config::default());
    soon(sender.send_slice(to(1, 0), &[1_u16, 2, 3])).await.unwrap();
    let uneven = soon(receiver.receive_vec::<u32>(Pattern::ANY)).await;
    assert!(matches!(
        uneven,
        Err(Error::Failed { error: endpoint::Error::Uneven { size: 4, .. }, .. })
    ));
    assert_eq!(soon(receiver.receive_vec::<u16>(Pattern::ANY)).await.unwrap().0, [1, 2, 3]);
}

#[tokio::test]
async fn a_rank_that_does_not_receive_holds_its_sender_back() {
    let mut config = Config::default();
    config.endpoint.max_unexpected_bytes = 1 << 20;
    let [sender, receiver] = pair(config);
    let sends = Vec::from_iter((0..2000).map(|_| sender.start_send(to(1, 0), vec![0; 60_000])));
    eventually(|| receiver.timeout_error().to_string().contains("from rank 0 is paused")).await;
    assert!(sender.timeout_error().to_string().contains("rank 1 is not reading"));
    assert_eq!(soon(receiver.messages(Pattern::ANY).take(2000).count()).await, 2000);
    for send in sends {
        soon(send).await.unwrap();
    }
}

#[tokio::test]
async fn a_dropped_rank_finishes_its_sends_and_says_goodbye() {
    let [sender, receiver] = pair(Config::default());
    let frame: Arc<[u8]> = vec![7; 5_000_000].into();
    drop(sender.start_send_shared(to(1, 0), frame.clone()));
    assert!(cancel_after(3, sender.close()).await.is_none());
    drop(sender);
    assert!(soon(receiver.receive_vec::<u8>(Pattern::ANY)).await.unwrap().0 == *frame);
    let Err(Error::Failed { error, .. }) = soon(receiver.receive(to(0, 0).into(), vec![])).await
    else {
        panic!()
    };
    assert!(matches!(error, endpoint::Error::Peer { cause: Cause::Closed, .. }));
    eventually(|| Arc::strong_count(&frame) == 1).await;
}

#[tokio::test]
async fn an_abort_ends_other_tasks_waits_and_later_requests() {
    let [rank, _peer] = pair(Config::default());
    let waiting = tokio::spawn(rank.start_receive(Pattern::ANY, vec![1; 3]));
    tokio::task::yield_now().await;
    rank.abort();
    let Err(Error::Failed { buf, .. }) = soon(waiting).await.unwrap() else { panic!() };
    assert_eq!(buf, [1; 3]);
    assert!(matches!(soon(rank.send(to(1, 0), buf)).await, Err(Error::Failed { .. })));
}

#[test]
fn the_end_of_main_still_delivers_what_was_queued() {
    let [sender, mut receiver] = blocking_pair(Config::default());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        drop(Endpoint::from_blocking(sender).unwrap().start_send(to(1, 0), vec![7]));
    });
    let ending = std::thread::spawn(|| drop(runtime));
    let received = receiver.receive_vec::<u8>(Pattern::ANY, Some(Duration::from_secs(60)));
    assert_eq!(received.unwrap().0, [7]);
    ending.join().unwrap();
}

#[tokio::test]
async fn a_close_tells_of_a_failed_send_and_frees_the_port() {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let rank = Endpoint::bind(Rank(0), &[address], Config::default()).unwrap();
    drop(rank.start_send(to(7, 0), vec![1]));
    assert!(matches!(soon(rank.close()).await, Err(Error::Undelivered { .. })));
    TcpListener::bind(address).unwrap();
}

#[tokio::test]
async fn a_shared_buffer_may_call_the_handle_when_it_is_dropped() {
    struct Guard(Endpoint);
    impl AsRef<[u8]> for Guard {
        fn as_ref(&self) -> &[u8] {
            b"first"
        }
    }
    impl Drop for Guard {
        fn drop(&mut self) {
            drop(self.0.start_send(to(1, 0), b"second".to_vec()));
        }
    }
    let [sender, receiver] = pair(Config::default());
    soon(sender.send_shared(to(1, 0), Guard(sender.clone()))).await.unwrap();
    let (matched, _) = soon(receiver.matched_probe(Pattern::ANY)).await.unwrap();
    assert_eq!(soon(receiver.receive_vec::<u8>(Pattern::ANY)).await.unwrap().0, b"second");
    assert_eq!(soon(receiver.receive_matched(matched, vec![0; 5])).await.unwrap().0, b"first");
}

#[tokio::test]
async fn a_message_wakes_only_the_task_that_it_is_for() {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    let [sender, receiver] = pair(Config::default());
    let polls = Arc::new(AtomicUsize::new(0));
    for tag in 1..=500 {
        let (receiver, polls, pattern) = (receiver.clone(), polls.clone(), to(0, tag).into());
        let mut waiting = Box::pin(async move {
            tokio::join!(receiver.receive_vec::<u8>(pattern), receiver.probe(pattern))
        });
        tokio::spawn(std::future::poll_fn(move |cx| {
            polls.fetch_add(1, Relaxed);
            waiting.as_mut().poll(cx)
        }));
    }
    for _ in 0..200 {
        soon(sender.send(to(1, 0), vec![1])).await.unwrap();
        soon(receiver.receive_vec::<u8>(to(0, 0).into())).await.unwrap();
    }
    assert!(polls.load(Relaxed) < 10_000, "{polls:?}");
}

#[tokio::test]
async fn a_wait_for_all_that_is_dropped_takes_nothing() {
    let [us, peer] = pair(Config::default());
    let receive = |tag| us.start_receive(Pattern::new(Rank(1), Tag(tag)), vec![0]);
    let mut requests = vec![receive(1), receive(2), us.start_send(to(1, 3), vec![3])];
    peer.send(to(0, 1), vec![1]).await.unwrap();
    let early = tokio::time::timeout(Duration::from_millis(50), us.wait_all(&mut requests));
    assert!(early.await.is_err());
    peer.send(to(0, 2), vec![2]).await.unwrap();
    let all = soon(us.wait_all(&mut requests)).await.unwrap();
    assert!(all.iter().map(|done| done.buf[0]).eq([1, 2, 3]) && requests.is_empty());

    // Dropping the list leaves a message that has come for the next receive.
    requests.extend([receive(4), receive(5)]);
    peer.send(to(0, 4), vec![4]).await.unwrap();
    let early = tokio::time::timeout(Duration::from_millis(50), us.wait_all(&mut requests));
    assert!(early.await.is_err());
    requests.clear();
    requests.extend([receive(4), us.start_send(to(9, 0), vec![0])]);
    let Err(Error::Several { results, .. }) = soon(us.wait_all(&mut requests)).await else {
        panic!("there is no rank 9")
    };
    assert!(matches!(&results[..], [Ok(done), Err(_)] if done.buf == [4]), "{results:?}");
}
