//! Elements other than numbers, in collectives and in messages.

use accelwire_core::ompi::collective::{
    Call, Element, Error, Located, Op, Strided, Values, Verbatim, element,
};
use accelwire_core::ompi::endpoint::{self, Event};
use accelwire_core::ompi::{Envelope, Pattern, Rank, RecvBuf, SendBuf, Tag};

use crate::job::{job, made, run_all};

#[derive(Clone, Copy, Debug, PartialEq)]
struct Sample {
    mass: f64,
    id: i32,
}
element!(Sample { mass, id });

#[derive(Clone, Copy, Debug, PartialEq)]
struct Nest(bool, [Sample; 2], [[u16; 2]; 3], Located<f32>);
element!(Nest { 0, 1[2], 2, 3 });

fn sample(n: usize) -> Sample {
    Sample { mass: n as f64 + 0.5, id: -(n as i32) }
}

fn gathers<T: Element + PartialEq + std::fmt::Debug>(value: impl Fn(usize) -> T) {
    let ends = run_all(&mut job(3), |n, rank| {
        rank.collective(rank.world(), Call::Allgather, vec![value(n)].into())
    });
    for (values, result) in ends {
        assert_eq!(
            (values.into_vec(), result),
            (Some((0..3).map(&value).collect::<Vec<T>>()), Ok(None))
        );
    }
}

#[test]
fn any_element_can_be_gathered() {
    gathers(|n| n == 1);
    gathers(|n| n);
    gathers(|n| [n as f32; 37]);
    gathers(sample);
    gathers(|n| Nest(n > 0, [n, 9].map(sample), [[n as u16; 2]; 3], Located::default()));
}

#[test]
fn a_struct_is_packed_without_its_padding() {
    let mut bytes = [0; 12];
    sample(2).pack(&mut bytes);
    assert_eq!(bytes[..], [&2.5_f64.to_ne_bytes()[..], &(-2_i32).to_ne_bytes()].concat());
    assert_eq!((Sample::SIZE, Nest::SIZE), (12, 1 + 24 + 12 + 8));
}

#[test]
#[expect(unsafe_code, reason = "bytemuck's derive is not a dependency")]
fn a_pod_struct_is_no_element_until_its_user_says_how_it_travels() {
    #[derive(Clone, Copy, Debug, PartialEq)]
    #[repr(C)]
    struct Padded(f64, i32, u32);
    #[derive(Clone, Copy, Debug, PartialEq)]
    #[repr(transparent)]
    struct Declared(Padded);
    impl Verbatim for Declared {}
    macro_rules! pod {
        ($($name:ty),*) => {$(
            // SAFETY: it has only numbers, and no gaps between them.
            unsafe impl bytemuck::Zeroable for $name {}
            // SAFETY: the same.
            unsafe impl bytemuck::Pod for $name {}
        )*};
    }
    pod!(Padded, Declared);

    // The inherent constant hides the trait's, where its bound holds.
    struct Is<T>(T);
    trait Otherwise {
        const ELEMENT: bool = false;
    }
    impl<T> Otherwise for Is<T> {}
    impl<T: Element> Is<T> {
        const ELEMENT: bool = true;
    }
    assert_eq!(
        [Is::<Padded>::ELEMENT, Is::<[Padded; 2]>::ELEMENT, Is::<[Declared; 2]>::ELEMENT],
        [false, false, true]
    );
    assert!(Declared::SIZE == 16 && Declared::plain().is_some());
    gathers(|n| Declared(Padded(0.5, -1, n as u32)));
}

#[test]
fn the_users_reduction_takes_the_users_struct() {
    let op = Op::in_rank_order(&|a: Sample, b: Sample| Sample { mass: a.mass + b.mass, ..a });
    let ends = run_all(&mut job(3), |n, rank| {
        rank.collective(rank.world(), Call::Allreduce { op }, vec![sample(n + 1); 2].into())
    });
    assert!(ends.iter().all(|end| end.0 == vec![Sample { mass: 7.5, id: -1 }; 2].into()));
}

#[test]
fn bytes_that_are_no_value_fail_the_call_and_leave_the_values() {
    let ends = run_all(&mut job(2), |n, rank| {
        let values = if n == 0 { vec![2_u8].into() } else { vec![true].into() };
        rank.collective(rank.world(), Call::Bcast { root: Rank(0) }, values)
    });
    assert!(matches!(ends[1].1, Err(Error::InvalidValue { element: "bool", .. })));
    assert_eq!(ends[1].0, vec![true].into());
}

/// What a receive ends with, after a rank has sent to itself.
fn passed<S, R>(
    sent: impl Into<SendBuf<S>>,
    buf: RecvBuf<R>,
) -> (Values, Result<endpoint::Status, endpoint::Error>) {
    let rank = &mut job(1).ranks[0];
    let request = rank.endpoint.receive(Pattern::ANY, buf);
    rank.endpoint.send(Envelope::new(Rank(0), Tag(0)), sent);
    rank.run();
    let event = rank.events.drain(..).find(|event| event.request() == Some(request));
    let Some(Event::Received { values, result, .. }) = event else { panic!("{event:?}") };
    (values, result)
}

#[test]
fn four_structs_are_48_bytes_and_arrive_as_four() {
    let samples = Vec::from_iter((0..4).map(sample));
    let (values, status) =
        passed(SendBuf::values(samples.clone()), RecvBuf::<Sample>::resizing(vec![]));
    assert_eq!((status.unwrap().len, status.unwrap().count::<Sample>()), (48, Some(4)));
    assert_eq!(values.into_vec(), Some(samples));
    let (values, _) = passed(SendBuf::values(vec![sample(1)]), RecvBuf::values(vec![sample(9); 2]));
    assert_eq!(values.into_vec(), Some(vec![sample(1), sample(9)]));
}

#[test]
fn a_message_that_is_not_of_the_type_is_an_error() {
    let (_, cut) = passed(vec![0; 16], RecvBuf::values(vec![sample(0); 2]));
    let (_, out_of_range) = passed(vec![1, 2], RecvBuf::<bool>::resizing(vec![]));
    for result in [cut, out_of_range] {
        assert!(matches!(result, Err(endpoint::Error::InvalidValue { .. })), "{result:?}");
    }
}

#[test]
fn only_the_runs_of_strided_values_travel() {
    let matrix: Vec<i32> = (0..12).collect();
    let (values, _) = passed(Strided::new(&matrix[2..], 2, 4), RecvBuf::<i32>::resizing(vec![]));
    assert_eq!(values.into_vec(), Some(vec![2, 3, 6, 7, 10, 11]));
}

#[test]
fn the_null_rank_takes_and_gives_nothing_at_once() {
    let mut job = job(2);
    let on = made(run_all(&mut job, |_, rank| rank.dup(rank.world())))[0];
    let (rank, nobody) = (&mut job.ranks[0], on.pattern(Some(Rank::NULL), None));
    let send = rank.endpoint.send(on.envelope(Rank::NULL, Tag(1)), vec![7; 100_000]);
    assert_eq!(rank.sent(send).unwrap().1, Ok(()));
    let receive = rank.endpoint.receive(nobody, vec![9]);
    let (buf, status) = rank.received(receive).unwrap();
    assert_eq!((buf, status.unwrap().len, status.unwrap().envelope.rank), (vec![9], 0, Rank::NULL));
    assert_eq!(rank.endpoint.probe(nobody), status.map(Some));
    let abandoned =
        rank.endpoint.receive(rank.endpoint.world().pattern(Some(Rank::NULL), None), vec![9]);
    rank.endpoint.abandon(abandoned);
    assert_eq!(rank.endpoint.probe(Pattern::ANY), Ok(None));
    rank.endpoint.shutdown();
    assert_eq!(rank.endpoint.stats().dropped_unreceived_messages, 0);
}
