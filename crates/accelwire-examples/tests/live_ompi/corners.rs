//! What the scripts leave out: every type and reduction, NaNs and signed zeros, ranks with no
//! colour, and a context id that is refused. `open_mpi/corners.c` does the same.

use std::{env, fs};

use accelwire::ompi::collective::Element;
use accelwire::ompi::{self, Context, Member, Op, Rank};

use crate::job::{Cluster, is_a_rank, this_test};

const COUNTS: [u32; 5] = [1, 3, 37, 600, 4099];
const OPS: [Op; 10] = {
    use Op::*;
    [Min, Max, Sum, Product, BitAnd, BitOr, BitXor, LogicalAnd, LogicalOr, LogicalXor]
};

struct Corners {
    member: Member,
    step: u32,
    results: Vec<u8>,
    /// Says which call each byte of `results` is from.
    index: String,
}

#[test]
#[ignore = "needs Open MPI"]
fn no_bit_changes() {
    if is_a_rank() {
        return act_as_a_rank();
    }
    for cluster in Cluster::each(1) {
        let (c, rust) = (cluster.c("corners", &[]), this_test("corners::no_bit_changes"));
        for (options, layouts) in [
            ("", &["rcr", "crc"][..]),
            ("", &["rcrrc", "crccr"]),
            ("--mca op ^avx --mca coll basic,libnbc,self", &["rrc"]),
        ] {
            let results = |layout: &str| -> Vec<_> {
                cluster.run(options, layout, &c, &rust);
                let read = |rank| fs::read(cluster.path(&format!("corners.{rank}"))).unwrap();
                (0..layout.len()).map(read).collect()
            };
            let expected = results(&"c".repeat(layouts[0].len()));
            for layout in layouts {
                let (got, rank) = (results(layout), layout.find('r').unwrap());
                if let Some(at) = got[rank].iter().zip(&expected[rank]).position(|(a, b)| a != b) {
                    let index = fs::read_to_string(cluster.path(&format!("index.{rank}"))).unwrap();
                    let starts_before =
                        |line: &&str| line[..10].trim().parse::<usize>().unwrap() <= at;
                    panic!(
                        "{layout} {options}: byte {at}, in {:?}",
                        index.lines().rfind(starts_before)
                    );
                }
                assert!(got == expected, "{layout} {options}");
            }
        }
    }
}

fn act_as_a_rank() {
    let member = ompi::join().unwrap();
    let mut rank = Corners { member, step: 0, results: Vec::new(), index: String::new() };
    let awkward = |bits: u64| [0.0, -0.0, f64::NAN, 0.0, -0.0, 1.5, -2.25][(bits % 7) as usize];
    rank.reduce_all(|bits| bits as u8);
    rank.reduce_all(|bits| bits as i8);
    rank.reduce_all(|bits| bits as u16);
    rank.reduce_all(|bits| bits as i16);
    rank.reduce_all(|bits| bits as u32);
    rank.reduce_all(|bits| bits as i32);
    rank.reduce_all(|bits| bits);
    rank.reduce_all(|bits| bits as i64);
    rank.reduce_all(|bits| awkward(bits) as f32);
    rank.reduce_all(awkward);

    let Corners { mut member, mut results, index, .. } = rank;
    let n = member.rank().0;
    let first = member.world().dup().unwrap();
    let odd = member.world().split((n % 2 == 1).then_some(0), 0).unwrap();
    member.free(first).unwrap();
    let even = member.world().split((n % 2 == 0).then_some(0), 0).unwrap();
    let last = member.world().dup().unwrap();
    assert_eq!(last.context(), Context(5));
    for communicator in [odd, even, Some(last)].into_iter().flatten() {
        let mut sum = n as i32;
        member.on(communicator).allreduce(&mut sum, Op::Sum).unwrap();
        results.extend(sum.to_ne_bytes());
    }

    let home = env::var("HOME").unwrap();
    fs::write(format!("{home}/corners.{n}"), results).unwrap();
    fs::write(format!("{home}/index.{n}"), index).unwrap();
    member.finalize().unwrap();
}

impl Corners {
    fn reduce_all<T: Element + bytemuck::Pod>(&mut self, make: impl Fn(u64) -> T) {
        for op in OPS.into_iter().filter(|op| op.combiner::<T>(false).is_some()) {
            for count in COUNTS {
                let mut for_root: Vec<T> = (0..count).map(|i| make(self.bits(i))).collect();
                let (mut world, mut for_all) = (self.member.world(), for_root.clone());
                let (root, name) = (Rank(self.step % world.size()), std::any::type_name::<T>());
                world.allreduce(&mut for_all, op).unwrap();
                world.reduce(&mut for_root, op, root).unwrap();
                self.index += &format!("{:10} {op:?} of {count} {name}\n", self.results.len());
                self.results.extend(bytemuck::cast_slice::<T, u8>(&for_all));
                if world.rank() == root {
                    self.results.extend(bytemuck::cast_slice::<T, u8>(&for_root));
                }
                self.step += 1;
            }
        }
    }

    /// A quarter are 0, and the others fill all 64 bits.
    fn bits(&self, i: u32) -> u64 {
        const MIXER: u64 = 0x9e37_79b9_7f4a_7c15;
        let x = u64::from(self.member.rank().0 * 7919 + i * 104_729 + self.step * 31 + 1)
            .wrapping_mul(MIXER);
        if (x ^ x >> 29).is_multiple_of(4) { 0 } else { (x ^ x >> 29).wrapping_mul(MIXER) }
    }
}
