//! The README's first program: a rank that adds its number to those of the others.
//!
//! `mpirun -np 3 target/debug/examples/allreduce`

use accelwire::ompi::{self, Op};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut rank = ompi::join()?;
    let mut total = f64::from(rank.rank().0);
    rank.world().allreduce(&mut total, Op::Sum)?;
    println!("the ranks add up to {total}");
    Ok(rank.finalize()?)
}
