//! A rank that follows a script of MPI calls, and writes a checksum of each result.
//!
//!     mpirun -np 3 ./scripted_rank_c SCRIPT OUT : -np 1 ./scripted_rank SCRIPT OUT
//!
//! It does what `tests/open_mpi/scripted_rank.c` does, so it can take any place in a job of that
//! program and no file changes. Rank `n` writes lines of `STEP HASH` to the file `OUT.n`.
//!
//! Each line of the script is `CALL TYPE COUNT ROOT OP`, such as `allreduce f64 1000 0 sum`. The C
//! program's first comment lists the calls, types and operations.

use std::io::Write;
use std::{env, fs};

use accelwire::ompi::collective::Call;
use accelwire::ompi::{
    self, Communicator, Complex, Element, Endpoint, Grid, Located, Op, Rank, RecvBuf, SendBuf, Tag,
};
use anyhow::{Context, Result, bail, ensure};

/// The calls that make a communicator the current one, until `free` returns to its parent.
const MAKERS: [&str; 5] = ["dup", "split", "split_type", "create", "cart"];

/// One line of the script.
#[derive(Clone, Copy)]
struct Step<'a> {
    number: usize,
    call: &'a str,
    element: &'a str,
    count: usize,
    root: u32,
    op: &'a str,
}

/// C's `struct { double value; int32_t index; }`.
#[derive(Clone, Copy)]
struct Padded {
    value: f64,
    index: i32,
}
ompi::element!(Padded { value, index });

/// Waits for a call, if it was only started, and gives the hash of its result.
type Outcome = Box<dyn FnOnce(&mut Endpoint) -> Result<u32>>;

/// The current communicator and its ancestors. `None` is one that we are not in.
type Stack = Vec<Option<Communicator>>;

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
    let mut write = |rank: &mut Endpoint, last: Option<(usize, Outcome)>| -> Result<()> {
        let Some((number, outcome)) = last else { return Ok(()) };
        let hash = outcome(rank).with_context(|| format!("at the end of step {number}"))?;
        Ok(writeln!(results, "{number} {hash:08x}")?)
    };
    let (mut stack, mut last) = (vec![Some(rank.world().communicator())], None);
    for (number, words) in words.chunks(5).enumerate() {
        let context = || format!("in step {number}, {:?}", words.join(" "));
        let step = Step::parse(number, words).with_context(context)?;
        let Some(on) = *stack.last().expect("the world is never freed") else {
            if MAKERS.contains(&step.call) {
                stack.push(None);
            }
            stack.pop_if(|_| step.call == "free");
            continue;
        };
        write(&mut rank, last.take_if(|_| step.call == "free"))?;
        let outcome = step.run(&mut rank, on, &mut stack).with_context(context)?;
        write(&mut rank, last.replace((number, outcome)))?;
        write(&mut rank, last.take_if(|_| !step.call.starts_with('i')))?;
    }
    write(&mut rank, last)?;
    Ok(rank.finalize()?)
}

impl<'a> Step<'a> {
    fn parse(number: usize, words: &[&'a str]) -> Result<Self> {
        let &[call, element, count, root, op] = words else {
            bail!("expected CALL TYPE COUNT ROOT OP")
        };
        Ok(Self { number, call, element, count: count.parse()?, root: root.parse()?, op })
    }

    fn run(self, endpoint: &mut Endpoint, on: Communicator, stack: &mut Stack) -> Result<Outcome> {
        let Self { number, call, count, .. } = self;
        let key = -(on.rank().0 as i32);
        ensure!(count > 0 || !matches!(call, "split" | "create"), "COUNT is a divisor");
        match call {
            "wait" => {}
            "dup" => stack.push(Some(endpoint.on(on).dup()?)),
            "split" => {
                let colour = (on.rank().0 as usize + number) % count;
                stack.push(endpoint.on(on).split(Some(colour as u32), key)?);
            }
            "split_type" => {
                stack.push(endpoint.on(on).split_by_host(Some(key * (count % 2) as i32))?)
            }
            "create" => {
                let all = endpoint.on(on).group()?;
                let kept =
                    all.members().enumerate().filter(|(rank, _)| (rank + number) % count > 0);
                let group = kept.rev().map(|(_, member)| member).collect();
                stack.push(endpoint.on(on).create(&group)?);
            }
            "free" => {
                endpoint.free(on)?;
                stack.pop();
            }
            _ => return self.transfer_any(endpoint, on, stack),
        }
        Ok(done::<u8>(&[]))
    }

    fn transfer_any(
        self,
        rank: &mut Endpoint,
        on: Communicator,
        stack: &mut Stack,
    ) -> Result<Outcome> {
        let (real, small) =
            (|x: i32| f64::from(x - 500) / 7.0, |x: i32| f64::from(x % 4 - 2) / 7.0);
        let place = (rank, on, stack);
        match self.element {
            "u8" => self.transfer(place, |x| (x % 251) as u8),
            "i32" => self.transfer(place, |x| x - 500),
            "i64" => self.transfer(place, |x| i64::from(x - 500)),
            "f32" => self.transfer(place, |x| (x - 500) as f32 / 7.0),
            "c64" => self.transfer(place, |x| Complex::new(real(x), f64::from(x - 300) / 11.0)),
            "i32i" => self.transfer(place, |index| Located { value: index % 4 - 2, index }),
            "f64i" => self.transfer(place, |index| Located { value: small(index), index }),
            "struct" => self.transfer(place, |index| Padded { value: small(index), index }),
            _ => self.transfer(place, real),
        }
    }

    /// Runs or starts a step that moves values. `element` makes one out of a number below 1,009.
    fn transfer<T: Element>(
        self,
        (endpoint, on, stack): (&mut Endpoint, Communicator, &mut Stack),
        element: impl Fn(i32) -> T,
    ) -> Result<Outcome> {
        let (Self { number, count, .. }, op) = (self, self.op());
        let form = self.call.strip_prefix('i').unwrap_or(self.call);
        let name = form.strip_suffix("_in_place").unwrap_or(form);
        let (rank, size) = (on.rank().0 as usize, on.size() as usize);
        let (root, tag) = (Rank(self.root % on.size()), Tag(number.try_into()?));
        // The `v` forms and reduce_scatter give each rank 0, 1 or 2 times COUNT elements.
        let turn = number + if name == "alltoallv" { rank } else { 0 };
        let counts = &(0..size).map(|each| count * ((each + turn) % 3)).collect::<Vec<_>>()[..];
        let len = match name {
            "barrier" => 0,
            "scatter" | "alltoall" | "reduce_scatter_block" => count * size,
            "gatherv" | "allgatherv" => counts[rank],
            "scatterv" | "alltoallv" | "reduce_scatter" => counts.iter().sum(),
            _ => count,
        };
        let first = endpoint.name().rank.0 as usize * 7919 + number * 31;
        let mut values: Vec<T> =
            (0..len).map(|i| element(((first + i * 104_729) % 1009) as i32)).collect();

        let call = match name {
            "barrier" => Call::Barrier,
            "bcast" => Call::Bcast { root },
            "reduce" => Call::Reduce { op, root },
            "allreduce" => Call::Allreduce { op },
            "gather" => Call::Gather { root },
            "scatter" => Call::Scatter { count, root },
            "allgather" => Call::Allgather,
            "alltoall" => Call::Alltoall,
            "gatherv" => Call::Gatherv { counts, root },
            "scatterv" => Call::Scatterv { counts, count: counts[rank], root },
            "allgatherv" => Call::Allgatherv { counts },
            "alltoallv" => Call::Alltoallv { send_counts: counts, receive_counts: counts },
            "scan" => Call::Scan { op },
            "exscan" => Call::Exscan { op },
            "reduce_scatter" => Call::ReduceScatter { counts, op },
            "reduce_scatter_block" => Call::ReduceScatterBlock { op },
            // To the next rank and from any, with the step as the tag.
            "shift" => {
                let next = Rank(((rank + 1) % size) as u32);
                return Ok(done(&pass(endpoint, (on, tag), (None, next), values)?));
            }
            "cart" => {
                let grid = Grid::new(on.size(), &vec![0; count], &vec![true; count])?;
                let cart = endpoint.on(on).cart(&grid)?.context("the grid has every rank")?;
                stack.push(Some(cart));
                for (dimension, value) in values.iter_mut().enumerate() {
                    let (from, to) = grid.shift(cart.rank(), dimension, 1);
                    *value = pass(endpoint, (cart, tag), (Some(from), to), vec![*value])?[0];
                }
                return Ok(done(&values));
            }
            _ => bail!("there is no such call"),
        };
        let has_result = match name {
            "reduce" | "gather" | "gatherv" => on.rank() == root,
            _ => name != "exscan" || rank > 0,
        };
        let hash = move |values: &[T]| fnv1a(if has_result { values } else { &[] });
        if form == self.call {
            endpoint
                .on(on)
                .run(if name == form { call.into() } else { call.in_place() }, &mut values)?;
            return Ok(Box::new(move |_| Ok(hash(&values))));
        }
        let call = if name == form { call.non_blocking() } else { call.non_blocking().in_place() };
        let request = endpoint.start_collective(on, call, values.into());
        Ok(Box::new(move |endpoint| Ok(hash(&endpoint.wait(request, None)?.into_vec()))))
    }

    fn op(self) -> Op {
        macro_rules! weigh {
            ($integer:ty, $weight:literal) => {
                &|a: $integer, b: $integer| {
                    a.wrapping_mul(3).wrapping_add(b.wrapping_mul($weight)).wrapping_add(1)
                }
            };
        }
        match (self.op, self.element) {
            ("sum", _) => Op::Sum,
            ("prod", _) => Op::Product,
            ("min", _) => Op::Min,
            ("minloc", _) => Op::MinLoc,
            ("maxloc", _) => Op::MaxLoc,
            ("blend", "i32") => Op::commutative(weigh!(i32, 3)),
            ("blend", _) => Op::commutative(weigh!(i64, 3)),
            ("skew", "i32") => Op::in_rank_order(weigh!(i32, 5)),
            ("skew", _) => Op::in_rank_order(weigh!(i64, 5)),
            _ => Op::Max,
        }
    }
}

/// Sends values to one rank, and gives those that come from another.
fn pass<T: Element>(
    endpoint: &mut Endpoint,
    (on, tag): (Communicator, Tag),
    (from, to): (Option<Rank>, Rank),
    values: Vec<T>,
) -> Result<Vec<T>> {
    let send = endpoint.start_send(on.envelope(to, tag), SendBuf::values(values));
    let (values, _) =
        endpoint.receive(on.pattern(from, Some(tag)), RecvBuf::resizing(vec![]), None)?;
    endpoint.wait(send, None)?;
    Ok(values)
}

fn done<T: Element>(result: &[T]) -> Outcome {
    let hash = fnv1a(result);
    Box::new(move |_| Ok(hash))
}

/// Of the values as they travel, with no padding.
fn fnv1a<T: Element>(values: &[T]) -> u32 {
    let (mut hash, mut bytes) = (2_166_136_261_u32, vec![0; T::SIZE]);
    for value in values {
        value.pack(&mut bytes);
        for &byte in &bytes {
            hash = (hash ^ u32::from(byte)).wrapping_mul(16_777_619);
        }
    }
    hash
}
