//! A rank that follows a script of MPI calls, and writes a checksum of each result.
//!
//!     mpirun -np 3 ./scripted_rank_c SCRIPT OUT : -np 1 ./scripted_rank SCRIPT OUT
//!
//! It does what `tests/open_mpi/scripted_rank.c` does, so it can take any place in a job of that
//! program and no file changes. Rank `n` writes lines of `STEP HASH` to the file `OUT.n`.
//!
//! Each line of the script is `CALL TYPE COUNT ROOT OP`, such as `allreduce f64 1000 0 sum`.
//! `dup` and `split` make their new communicator the current one, and `free` returns to its parent.

use std::io::Write;
use std::{env, fs};

use accelwire::ompi::collective::Element;
use accelwire::ompi::{self, Communicator, Endpoint, Op, Rank, Tag};
use anyhow::{Context, Result, bail, ensure};

/// One line of the script.
struct Step<'a> {
    number: usize,
    call: &'a str,
    count: usize,
    root: u32,
    op: Op,
}

fn main() -> Result<()> {
    env_logger::init_from_env(env_logger::Env::new().default_filter_or("warn"));
    let [_, script, out] = &env::args().collect::<Vec<_>>()[..] else {
        bail!("usage: scripted_rank SCRIPT OUT");
    };
    let script = fs::read_to_string(script).with_context(|| format!("cannot read {script}"))?;
    let words: Vec<_> = script.trim_start_matches('\u{feff}').split_whitespace().collect();

    let mut rank = ompi::join()?;
    let path = format!("{out}.{}", rank.rank());
    let mut results = fs::File::create(&path).with_context(|| format!("cannot create {path}"))?;
    let mut communicators = vec![rank.world().communicator()];
    for (number, words) in words.chunks(5).enumerate() {
        let hash = run(&mut rank, &mut communicators, number, words)
            .with_context(|| format!("in step {number}, {:?}", words.join(" ")))?;
        writeln!(results, "{number} {hash:08x}")?;
    }
    Ok(rank.finalize()?)
}

/// Runs one step on the last of `communicators`, and gives the hash of its result.
fn run(
    endpoint: &mut Endpoint,
    communicators: &mut Vec<Communicator>,
    number: usize,
    words: &[&str],
) -> Result<u32> {
    let &[call, element, count, root, op] = words else {
        bail!("expected CALL TYPE COUNT ROOT OP")
    };
    let op = match op {
        "sum" => Op::Sum,
        "prod" => Op::Product,
        "min" => Op::Min,
        _ => Op::Max,
    };
    let step = Step { number, call, count: count.parse()?, root: root.parse()?, op };
    let on = *communicators.last().expect("the world is never freed");
    match call {
        "barrier" => endpoint.on(on).barrier()?,
        "dup" => communicators.push(endpoint.on(on).dup()?),
        "split" => {
            ensure!(step.count > 0, "COUNT is the number of colours");
            let rank = on.rank().0;
            let colour = (rank as usize + number) % step.count;
            communicators.extend(endpoint.on(on).split(Some(colour as u32), -(rank as i32))?);
        }
        "free" => {
            endpoint.free(on)?;
            communicators.pop();
        }
        _ => {
            return match element {
                "u8" => transfer(endpoint, on, &step, |x| (x % 251) as u8),
                "i32" => transfer(endpoint, on, &step, |x| x - 500),
                "i64" => transfer(endpoint, on, &step, |x| i64::from(x - 500)),
                "f32" => transfer(endpoint, on, &step, |x| (x - 500) as f32 / 7.0),
                _ => transfer(endpoint, on, &step, |x| f64::from(x - 500) / 7.0),
            };
        }
    }
    Ok(fnv1a(&[]))
}

/// Runs a step that moves values. `element` makes one out of a number below 1,009.
fn transfer<T: Element>(
    endpoint: &mut Endpoint,
    on: Communicator,
    step: &Step<'_>,
    element: fn(i32) -> T,
) -> Result<u32> {
    let &Step { number, call, count, op, .. } = step;
    let (rank, size, root) =
        (on.rank().0 as usize, on.size() as usize, Rank(step.root % on.size()));
    // The `v` forms give each rank 0, 1 or 2 times COUNT elements.
    let turn = number + if call == "alltoallv" { rank } else { 0 };
    let counts: Vec<_> = (0..size).map(|each| count * ((each + turn) % 3)).collect();
    let len = match call {
        "scatter" | "alltoall" => count * size,
        "gatherv" | "allgatherv" => counts[rank],
        "scatterv" | "alltoallv" => counts.iter().sum(),
        _ => count,
    };
    let first = endpoint.name().rank.0 as usize * 7919 + number * 31;
    let mut values: Vec<T> =
        (0..len).map(|i| element(((first + i * 104_729) % 1009) as i32)).collect();

    let mut group = endpoint.on(on);
    match call {
        "bcast" => group.bcast(&mut values, root)?,
        "reduce" => group.reduce(&mut values, op, root)?,
        "allreduce" => group.allreduce(&mut values, op)?,
        "gather" => group.gather(&mut values, root)?,
        "scatter" => group.scatter(&mut values, count, root)?,
        "allgather" => group.allgather(&mut values)?,
        "alltoall" => group.alltoall(&mut values)?,
        "gatherv" => group.gatherv(&mut values, &counts, root)?,
        "scatterv" => group.scatterv(&mut values, &counts, counts[rank], root)?,
        "allgatherv" => group.allgatherv(&mut values, &counts)?,
        "alltoallv" => group.alltoallv(&mut values, &counts, &counts)?,
        // To the next rank and from any, with the step as the tag.
        "shift" => {
            let (next, tag) = (Rank(((rank + 1) % size) as u32), Tag(number.try_into()?));
            let bytes = bytemuck::cast_slice(&values).to_vec();
            let send = endpoint.start_send(on.envelope(next, tag), bytes);
            endpoint.receive_into(on.pattern(None, Some(tag)), &mut values, None)?;
            endpoint.wait(send, None)?;
        }
        _ => bail!("there is no such call"),
    }
    if matches!(call, "reduce" | "gather" | "gatherv") && on.rank() != root {
        values.clear();
    }
    Ok(fnv1a(bytemuck::cast_slice(&values)))
}

fn fnv1a(bytes: &[u8]) -> u32 {
    bytes
        .iter()
        .fold(2_166_136_261, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(16_777_619))
}
