//! MPI's collectives and communicators.

use std::time::Duration;

use accelwire_core::ompi::Rank;
use accelwire_core::ompi::collective::{Call, Op};
use accelwire_tokio::ompi::{Collectives, Config, Error};

use crate::ompi::pair;
use crate::{cancel_after, soon};

async fn each_call(world: Collectives) -> Result<(), Error> {
    let (n, counts) = (world.rank().0, [0, 2]);
    let (mut large, mut small) = (vec![n + 1; 300_000], [n, 5]);
    world.allreduce(&mut large, Op::Sum).await?;
    world.reduce(&mut small, Op::Sum, Rank(1)).await?;
    world.bcast(&mut small[..], Rank(1)).await?;
    assert!(large == vec![3; 300_000] && small == [1, 10]);
    let mut values = vec![n + 5];
    world.gather(&mut values, Rank(0)).await?;
    world.scatter(&mut values, 1, Rank(0)).await?;
    world.allgather(&mut values).await?;
    world.alltoall(&mut values).await?;
    assert_eq!(values, [n + 5; 2]);
    let ours = counts[n as usize];
    world.alltoallv(&mut values, &counts, &[ours; 2]).await?;
    assert_eq!(values, [&[][..], &[5, 5, 6, 6]][n as usize]);
    values = values.into_iter().step_by(2).collect();
    world.gatherv(&mut values, &counts, Rank(0)).await?;
    world.scatterv(&mut values, &counts, ours, Rank(0)).await?;
    world.allgatherv(&mut values, &counts).await?;
    assert_eq!(values, [5, 6]);
    world.scan(&mut values, Op::Sum).await?;
    world.reduce_scatter_block(&mut values, Op::Sum).await?;
    assert_eq!(values, [15 + 3 * n]);
    let barrier = world.start(Call::Barrier.non_blocking(), Default::default());
    let first = world.group().unwrap().members().take(1).collect();
    assert_eq!(world.create(&first).await?.map(|made| made.size()), [Some(1), None][n as usize]);
    barrier.await?;
    world.barrier().await
}

#[tokio::test(flavor = "multi_thread")]
async fn tasks_run_every_collective_side_by_side_in_communicators_of_their_own() {
    let ranks = pair(Config::default()).map(|rank| {
        tokio::spawn(async move {
            let world = rank.world();
            let reversed = world.split(Some(0), -(world.rank().0 as i32)).await?.unwrap();
            assert_eq!(reversed.rank().0, 1 - world.rank().0);
            let communicators = [reversed, world.dup().await?, world.communicator()];
            for task in communicators.map(|each| tokio::spawn(each_call(rank.on(each)))) {
                task.await.unwrap()?;
            }
            rank.on(reversed).free().unwrap();
            rank.close().await
        })
    });
    for rank in ranks {
        soon(rank).await.unwrap().unwrap();
    }
}

#[tokio::test]
async fn a_future_dropped_at_any_point_leaves_the_ranks_in_step() {
    let [ours, theirs] = pair(Config::default()).map(|rank| rank.world());
    for polls in 1..8 {
        let (mut lost, mut kept) = (vec![1_u32; 200_000], vec![2_u32; 200_000]);
        let hasty = async {
            let ended = cancel_after(polls, ours.allreduce(&mut lost, Op::Sum)).await;
            assert!(lost == if ended.is_some() { vec![3; 200_000] } else { vec![] });
            if ended.is_none() {
                let refusal = ours.allreduce(&mut 1, Op::Sum).await.unwrap_err().to_string();
                assert!(refusal.contains("`resume` it"), "{refusal}");
                ours.resume(&mut lost).await.unwrap();
                assert!(lost == vec![3; 200_000]);
            }
            cancel_after(polls, ours.dup()).await;
            ours.abandon();
        };
        let patient = async {
            theirs.allreduce(&mut kept, Op::Sum).await.unwrap();
            theirs.dup().await.unwrap();
        };
        soon(async { tokio::join!(hasty, patient) }).await;
        assert!(kept == vec![3; 200_000]);
        let [mut a, mut b] = [polls as u8, 100];
        let sums = async {
            tokio::try_join!(ours.allreduce(&mut a, Op::Sum), theirs.allreduce(&mut b, Op::Sum))
        };
        soon(sums).await.unwrap();
        assert_eq!([a, b], [100 + polls as u8; 2]);
    }
}

#[tokio::test]
async fn a_started_collective_outlives_a_timeout_that_names_it() {
    let [ours, theirs] = pair(Config::default());
    let mut sum = ours.world().start(Call::Allreduce { op: Op::Sum }, vec![1].into());
    assert!(tokio::time::timeout(Duration::from_millis(10), &mut sum).await.is_err());
    let error = ours.timeout_error().to_string();
    assert!(error.contains("MPI_Allreduce waits for rank 1"), "{error}");
    soon(theirs.world().allreduce(&mut 2, Op::Sum)).await.unwrap();
    assert_eq!(soon(sum).await.unwrap().values.into_vec(), Some(vec![3]));
}

#[tokio::test]
async fn a_death_is_named_and_the_vector_comes_back() {
    let [ours, theirs] = pair(Config::default());
    let worlds = [ours.world(), theirs.world()];
    soon(async { tokio::try_join!(worlds[0].barrier(), worlds[1].barrier()) }).await.unwrap();
    theirs.abort();
    let mut values = vec![1.5; 10];
    let error = soon(worlds[0].allreduce(&mut values, Op::Max)).await.unwrap_err();
    assert!(matches!(error, Error::Collective { error, .. } if error.peer() == Some(Rank(1))));
    assert_eq!(values.len(), 10);
}
