//! The typed collectives, with a thread for each rank.

use std::thread;

use accelwire_core::ompi::collective::{Call, Located, Op, Strided, element};
use accelwire_core::ompi::{Grid, Pattern, Rank, Tag};
use accelwire_socket::ompi::{Config, Endpoint, Error};

use crate::{BRIEFLY, PATIENCE, job, listener, pair};

fn on_each_rank<const N: usize>(work: impl Fn(u32, &mut Endpoint) -> Result<(), Error> + Sync) {
    let ranks = job([(); N].map(|()| listener()), &Config::default());
    thread::scope(|scope| {
        for (n, mut endpoint) in (0..).zip(ranks) {
            let work = &work;
            scope.spawn(move || {
                work(n, &mut endpoint).and_then(|()| endpoint.close(PATIENCE)).unwrap()
            });
        }
    });
}

#[test]
fn reductions_and_broadcasts_take_vectors_slices_arrays_and_numbers() {
    on_each_rank::<3>(|n, endpoint| {
        let mut world = endpoint.world().timeout(PATIENCE);
        let (mut vector, mut array, mut number) =
            (vec![f64::from(n); 200_000], [n, 1, 1 << n], n as i8);
        world.allreduce(&mut vector, Op::Sum)?;
        world.bcast(&mut array[..1], Rank(2))?;
        world.allreduce(&mut array, Op::BitOr)?;
        world.reduce(&mut number, Op::Max, Rank(1))?;
        assert!(vector == vec![3.0; 200_000]);
        assert_eq!((array, number), ([2, 1, 7], [0, 2, 2][n as usize]));
        world.barrier()
    });
}

#[test]
fn scans_and_reduce_scatters_give_each_rank_its_own_part() {
    on_each_rank::<3>(|n, endpoint| {
        let (mut world, ours) = (endpoint.world().timeout(PATIENCE), n as usize);
        let (mut up_to, mut below) = (ours + 1, [n + 1]);
        world.scan(&mut up_to, Op::Sum)?;
        world.exscan(&mut below, Op::in_rank_order(&|a: u32, b| 10 * a + b))?;
        assert_eq!((up_to, below), ([1, 3, 6][ours], [[1], [1], [12]][ours]));
        let (mut uneven, mut even) = (vec![1, 2, 3], vec![1, 2, 3]);
        world.reduce_scatter(&mut uneven, &[2, 0, 1], Op::Sum)?;
        world.reduce_scatter_block(&mut even, Op::Product)?;
        assert_eq!((&uneven[..], even), ([&[3, 6][..], &[], &[9]][ours], vec![(n + 1).pow(3)]));
        let mut least = Located { value: f64::from(n % 2), index: -(n as i32) };
        world.run(Call::Allreduce { op: Op::MinLoc }.non_blocking(), &mut least)?;
        assert_eq!(least, Located { value: 0.0, index: -2 });
        Ok(())
    });
}

#[test]
fn columns_of_structs_pass_along_a_grid_that_has_edges() {
    #[derive(Clone, Copy, Debug, PartialEq)]
    struct Cell(f64, u32);
    element!(Cell { 0, 1 });

    on_each_rank::<4>(|n, endpoint| {
        let grid = Grid::new(3, &[0], &[false]).unwrap();
        let Some(line) = endpoint.world().timeout(PATIENCE).cart(&grid)? else {
            assert_eq!(n, 3);
            return Ok(());
        };
        let (left, right) = grid.shift(line.rank(), 0, 1);
        let (to, from) = (line.envelope(right, Tag(0)), line.pattern(Some(left), None));
        let mut matrix = [0.0, 1.0, 2.0, 3.0].map(|value| Cell(value, n));
        endpoint.send(to, Strided::new(&matrix[1..], 1, 2), PATIENCE)?;
        endpoint.receive_strided(from, Strided::new_mut(&mut matrix, 1, 2), PATIENCE)?;
        let column = if n == 0 {
            [Cell(0.0, 0), Cell(2.0, 0)]
        } else {
            [1.0, 3.0].map(|value| Cell(value, n - 1))
        };
        assert_eq!(matrix, [column[0], Cell(1.0, n), column[1], Cell(3.0, n)]);

        endpoint.on(line).bcast(&mut Strided::new_mut(&mut matrix[1..], 1, 2), Rank(2))?;
        assert_eq!(matrix, [column[0], Cell(1.0, 2), column[1], Cell(3.0, 2)]);
        endpoint.send_slice(to, &matrix[1..2], PATIENCE)?;
        let count = endpoint.receive_into(from, &mut matrix, PATIENCE)?.count::<Cell>();
        assert_eq!(
            (count, matrix[0]),
            if n == 0 { (Some(0), column[0]) } else { (Some(1), Cell(1.0, 2)) }
        );
        Ok(())
    });
}

#[test]
fn each_gather_and_scatter_replaces_the_values() {
    on_each_rank::<3>(|n, endpoint| {
        let (mut world, counts, ours) = (endpoint.world().timeout(PATIENCE), [1, 0, 2], n as usize);
        let mut values = vec![n];
        world.gather(&mut values, Rank(1))?;
        assert_eq!(values, if n == 1 { vec![0, 1, 2] } else { vec![n] });
        values.reverse();
        world.scatter(&mut values, 1, Rank(1))?;
        world.allgather(&mut values)?;
        assert_eq!(values, [2, 1, 0]);
        world.alltoall(&mut values)?;
        assert_eq!(values, [2 - n; 3]);
        world.alltoallv(&mut values, &counts, &[counts[ours]; 3])?;
        assert_eq!(values, [&[2, 1, 0][..], &[], &[2, 2, 1, 1, 0, 0]][ours]);
        world.scatterv(&mut values, &counts, counts[ours], Rank(0))?;
        let mut share = values.clone();
        world.allgatherv(&mut values, &counts)?;
        world.gatherv(&mut share, &counts, Rank(1))?;
        assert!(values == [2, 1, 0] && (n != 1 || share == values));
        Ok(())
    });
}

#[test]
fn a_split_has_its_own_ranks_in_collectives_and_messages() {
    on_each_rank::<4>(|n, endpoint| {
        let half = endpoint.world().timeout(PATIENCE).split(Some(n % 2), -(n as i32))?.unwrap();
        let copy = endpoint.on(half).timeout(PATIENCE).dup()?;
        endpoint.free(half).unwrap();
        let mut members = vec![n];
        endpoint.on(copy).timeout(PATIENCE).allgather(&mut members)?;
        assert_eq!(members, [n % 2 + 2, n % 2]);
        let other = Rank(1 - copy.rank().0);
        endpoint.send_slice(copy.envelope(other, Tag(0)), &[n], PATIENCE)?;
        let (got, status) = endpoint.receive_vec::<u32>(copy.pattern(None, None), PATIENCE)?;
        assert_eq!((got, status.envelope.rank), (vec![n ^ 2], other));
        Ok(())
    });
}

#[test]
fn a_warm_collective_allocates_nothing() {
    on_each_rank::<4>(|_, endpoint| {
        let (mut large, mut shares) = (vec![0.0_f64; 1 << 15], vec![0_u8; 400]);
        let mut round = || {
            let mut world = endpoint.world().timeout(PATIENCE);
            world.barrier().unwrap();
            world.allreduce(&mut 1.0_f64, Op::Sum).unwrap();
            world.allreduce(&mut [1_i32; 8], Op::Max).unwrap();
            world.allreduce(&mut large, Op::Sum).unwrap();
            world.bcast(&mut large, Rank(1)).unwrap();
            world.alltoall(&mut shares).unwrap();
        };
        // A queue grows whenever chance brings more early messages together than before.
        let counts: Vec<_> =
            (0..60).map(|_| allocation_counter::measure(&mut round).count_total).collect();
        let clean_rounds = counts.iter().filter(|&&count| count == 0).count();
        assert!(clean_rounds >= 30, "{counts:?}");
        Ok(())
    });
}

#[test]
fn a_timeout_names_the_collective_and_the_rank_and_the_result_still_comes() {
    let [mut ours, mut theirs] = pair(&Config::default());
    let error = ours.world().timeout(BRIEFLY).allreduce(&mut vec![1], Op::Sum).unwrap_err();
    let expected = "timed out: MPI_Allreduce waits for rank 1; rank 1 has not answered our dial";
    assert_eq!(error.to_string(), expected);
    let Error::TimedOut { request: Some(request), .. } = error else { panic!("{error}") };
    thread::scope(|scope| {
        scope.spawn(|| theirs.world().timeout(PATIENCE).allreduce(&mut 2, Op::Sum).unwrap());
        assert_eq!(ours.wait(request, PATIENCE).unwrap().values.into_vec(), Some(vec![3]));
    });
}

#[test]
fn any_timeout_names_a_collective_that_we_have_not_called() {
    let [mut ours, mut theirs] = pair(&Config::default());
    let world = theirs.world().communicator();
    let bcast = theirs.start_collective(world, Call::Bcast { root: Rank(1) }, vec![0_u8].into());
    thread::scope(|scope| {
        scope.spawn(|| theirs.wait(bcast, PATIENCE).unwrap());
        ours.probe(Pattern::new(Rank(1), Tag(-17)), PATIENCE).unwrap();
    });
    let error = ours.receive(Pattern::ANY, Vec::new(), BRIEFLY).unwrap_err().to_string();
    assert!(error.contains("rank 1 has sent a message of MPI_Bcast"), "{error}");
}

#[test]
fn a_death_is_named_and_the_vector_comes_back() {
    let [mut ours, mut theirs] = pair(&Config::default());
    thread::scope(|scope| {
        scope.spawn(move || theirs.world().timeout(PATIENCE).barrier().unwrap());
        ours.world().timeout(PATIENCE).barrier().unwrap();
    });
    let mut values = vec![1_u64; 100_000];
    let error = ours.world().timeout(PATIENCE).allreduce(&mut values, Op::Sum).unwrap_err();
    assert!(error.to_string().starts_with("MPI_Allreduce failed: rank 1 has gone"), "{error}");
    assert_eq!(values.len(), 100_000);
}
