//! Collectives and communicators. A random script runs twice, with real ranks only and with ours in
//! some places, and every rank's results must have the same bits.

use std::fs;

use accelwire_testkit::ompi::mpirun::OpenMpi;
use accelwire_testkit::process::Running;
use fastrand::Rng;

use crate::job::{Cluster, Program, example};

const BASIC: &str = "--mca coll basic,libnbc,self";
const NO_HAN: &str = "--mca coll ^han";

/// The calls that move values. From `gather` on, a rank may hold a share for each rank.
const CALLS: [&str; 19] = [
    "bcast",
    "reduce",
    "allreduce",
    "allreduce_in_place",
    "scan",
    "exscan",
    "shift",
    "gather",
    "scatter",
    "allgather",
    "alltoall",
    "gatherv",
    "scatterv",
    "allgatherv",
    "alltoallv",
    "alltoall_in_place",
    "alltoallv_in_place",
    "reduce_scatter",
    "reduce_scatter_block",
];

const MAKERS: [&str; 5] = ["dup", "split", "split_type", "create", "cart"];

const NUMBERS: &[&str] = &["sum", "sum", "prod", "min", "max"];

/// Each type with its reductions. `struct` has none.
const TYPES: [(&str, &[&str]); 10] = [
    ("u8", NUMBERS),
    ("i32", NUMBERS),
    ("i64", NUMBERS),
    ("f32", NUMBERS),
    ("f64", NUMBERS),
    ("i32", &["blend", "skew"]),
    ("i64", &["blend", "skew"]),
    ("c64", &["sum"]),
    ("i32i", &["minloc", "maxloc"]),
    ("f64i", &["minloc", "maxloc"]),
];

const MOST_ELEMENTS: usize = 200_000;

/// The calls in turn, `rounds` times over, with random arguments, on random communicators.
///
/// With `any_root` unset, gathers and scatters keep to root 0, where `han` cannot misplace shares.
fn random_script(rng: &mut Rng, size: usize, rounds: usize, any_root: bool) -> String {
    let (mut script, mut depth) = (String::new(), 0);
    for round in 0..rounds {
        for (index, call) in CALLS.into_iter().enumerate() {
            // The first round and the last stay with the world, so that its size is well covered.
            let stays = round == 0 || round == rounds - 1;
            let other = match rng.u8(..12) {
                0 => rng.choice(["barrier", "ibarrier", "wait"]).unwrap(),
                1 | 2 if !stays && depth < 3 => rng.choice(MAKERS).unwrap(),
                choice if depth > 0 && (stays || choice < 6) => "free",
                _ => "",
            };
            if !other.is_empty() {
                depth += i32::from(MAKERS.contains(&other)) - i32::from(other == "free");
                script += &format!("{other} u8 {} 0 sum\n", rng.u8(1..=3));
            }
            // The algorithm changes with the order of magnitude. The limit keeps the test quick.
            let most = if index < 7 { MOST_ELEMENTS } else { MOST_ELEMENTS * 4 / (size * size) };
            let count = match rng.u8(..12) {
                _ if round == 0 && index < 3 => most,
                0 => 0,
                _ => (most as f64).powf(rng.f64()) as usize,
            };
            let (mut element, ops) = rng.choice(TYPES).unwrap();
            if !call.contains("reduce") && !call.contains("scan") && rng.u8(..6) == 0 {
                element = "struct";
            }
            // Beside an empty share, upstream's `MPI_Ialltoallv` in place overwrites what it is sending.
            let can_start = round > 0 && !matches!(call, "shift" | "alltoallv_in_place");
            let prefix = if can_start && rng.u8(..5) < 2 { "i" } else { "" };
            let is_fixed = !any_root && matches!(call, "gather" | "scatter");
            let (root, op) =
                (if is_fixed { 0 } else { rng.usize(..size) }, rng.choice(ops).unwrap());
            script += &format!("{prefix}{call} {element} {count} {root} {op}\n");
        }
    }
    script
}

/// `size` ranks, spread evenly over `hosts`. About a third are ours, and never none or all.
fn random_layout(rng: &mut Rng, size: usize, hosts: usize, round_robin: bool) -> String {
    let ours = size.div_ceil(3);
    let mut kinds: Vec<_> = (0..size).map(|rank| if rank < ours { 'r' } else { 'c' }).collect();
    rng.shuffle(&mut kinds);
    if round_robin {
        return kinds.chunks(hosts).map(spaced).collect::<Vec<_>>().join("/");
    }
    let on_host = |host| kinds[host * size / hosts..(host + 1) * size / hosts].iter().collect();
    (0..hosts).map(on_host).collect::<Vec<String>>().join(" ")
}

fn spaced(kinds: &[char]) -> String {
    kinds.iter().map(char::to_string).collect::<Vec<_>>().join(" ")
}

/// The C program and ours, following `script` and writing to the files `out`.
fn programs(cluster: &Cluster, script: &str, out: &str) -> [Program; 2] {
    fs::write(cluster.path("script"), script).unwrap();
    let paths = ["script", out].map(|name| cluster.path(name).to_str().unwrap().to_owned());
    let arguments = [paths[0].as_str(), &paths[1]];
    [cluster.c("scripted_rank", &arguments), example("scripted_rank", &arguments)]
}

fn compare(cluster: &Cluster, options: &str, layout: &str, script: &str) {
    println!("{layout:?} with {options:?}");
    let size = layout.matches(['c', 'r']).count();
    let results = |layout: &str, out: &str| {
        let [c, rust] = programs(cluster, script, out);
        cluster.run(options, layout, &c, &rust);
        let read = |rank| fs::read_to_string(cluster.path(&format!("{out}.{rank}"))).unwrap();
        (0..size).map(read).collect::<Vec<_>>()
    };
    let (real, mixed) = (results(&layout.replace('r', "c"), "real"), results(layout, "mixed"));
    for (rank, (real, mixed)) in real.iter().zip(&mixed).enumerate() {
        assert!(!real.is_empty() && real.lines().count() == mixed.lines().count(), "{mixed}");
        for (real, mixed) in real.lines().zip(mixed.lines()) {
            let step = script.lines().nth(real.split(' ').next().unwrap().parse().unwrap());
            assert_eq!(real, mixed, "rank {rank} differs in {step:?} of:\n{script}");
        }
    }
}

/// An odd seed places the ranks round robin.
fn compare_random(cluster: &Cluster, options: &str, size: usize, hosts: usize, seed: u64) {
    let (rng, round_robin) = (&mut Rng::with_seed(seed), seed % 2 == 1 && hosts > 1);
    let layout = random_layout(rng, size, hosts, round_robin);
    compare(cluster, options, &layout, &random_script(rng, size, 4, !round_robin));
}

#[test]
#[ignore = "needs Open MPI"]
fn with_the_default_algorithms() {
    for cluster in Cluster::each(3) {
        for (size, hosts) in
            [(2, 1), (2, 2), (3, 3), (4, 1), (5, 2), (8, 2), (11, 1), (12, 3), (16, 2), (19, 3)]
        {
            let seed = (size * 10 + hosts) as u64 + u64::from(cluster.is_v5);
            compare_random(&cluster, "", size, hosts, seed);
        }
    }
}

#[test]
#[ignore = "needs Open MPI"]
fn with_the_basic_component() {
    for cluster in Cluster::each(2) {
        for (size, hosts) in [(2, 2), (4, 1), (7, 2)] {
            compare_random(&cluster, BASIC, size, hosts, size as u64 + u64::from(cluster.is_v5));
        }
        // 5.0 keeps `han` here, which then steps aside for `basic`.
        compare_random(&cluster, "--mca coll ^tuned", 2, 2, 1);
    }
}

/// Its tags and its alltoallv differ from 5.0.11's. Without `coll/cuda`, `han` surveys less often.
#[test]
#[ignore = "needs Open MPI"]
fn with_an_older_5_0() {
    let cluster = Cluster::of(OpenMpi::installed("5.0.7"), 3);
    compare_random(&cluster, "", 6, 3, 2);
    compare_random(&cluster, "--mca coll ^cuda", 5, 2, 4);
}

#[test]
#[ignore = "needs Open MPI"]
fn han_is_followed_for_any_root_except_where_it_misplaces_shares() {
    let cluster = Cluster::of(OpenMpi::v5(), 2);
    let script = |root| format!("gather i32 3 {root} sum\nscatter f64i 3 {root} sum\n");
    compare(&cluster, "", "c r/r c/c c", &(0..6).map(script).collect::<String>());
    let [c, rust] = programs(&cluster, &script(2), "refused");
    cluster.refuse("", "c rc/c", [&c, &rust], &["misplaces", NO_HAN]);
}

/// A soak: `SCRIPT_SEEDS=0..100` runs that many more jobs of each release.
#[test]
#[ignore = "needs Open MPI"]
fn with_any_seed() {
    let seeds = std::env::var("SCRIPT_SEEDS").unwrap_or("4..5".into());
    let (first, end) = seeds.split_once("..").expect("SCRIPT_SEEDS is FIRST..END");
    for cluster in Cluster::each(3) {
        for seed in first.parse::<u64>().unwrap()..end.parse().unwrap() {
            let (rng, size) = (&mut Rng::with_seed(!seed), 2 + seed as usize % 18);
            let hosts = rng.usize(1..=size.min(3));
            let options = if rng.u8(..4) == 0 { BASIC } else { "" };
            compare_random(&cluster, options, size, hosts, seed);
        }
    }
}

#[test]
#[ignore = "needs Open MPI"]
fn under_the_sites_settings() {
    for cluster in Cluster::each(2) {
        let options = "--mca op ^avx --mca coll_han_priority 0 --mca coll_tuned_bcast_algorithm 3 \
                       --mca btl_tcp_max_send_size 16384 --mca btl_tcp_eager_limit 4096 \
                       --mca btl_tcp_rndv_eager_limit 4096";
        compare_random(&cluster, options, 4, 2, 7);
    }
}

#[test]
#[ignore = "needs Open MPI"]
fn other_algorithms_are_refused_by_the_first_collective() {
    const FORCED: &str = "--mca coll_tuned_use_dynamic_rules 1 --mca coll_tuned_bcast_algorithm 3";
    for cluster in Cluster::each(2) {
        let cases = [
            (FORCED, "c r", ["coll_tuned_bcast_algorithm", "--mca coll_tuned_use_dynamic_rules 0"]),
            ("--mca coll_adapt_priority 100", "c r", ["\"100\"", "--mca coll_adapt_priority 0"]),
        ];
        for (options, layout, words) in cases {
            compare(&cluster, options, layout, "shift i32 9 0 sum\n");
            let [c, rust] = programs(&cluster, "bcast i32 9 0 sum\n", "refused");
            cluster.refuse(options, layout, [&c, &rust], &words);
        }
    }
}

#[test]
#[ignore = "needs Open MPI"]
fn a_collective_that_echo_rank_never_calls_is_logged() {
    for cluster in Cluster::each(1) {
        let [c, _] = programs(&cluster, "allreduce i32 9 0 sum\n", "out");
        let rust = ["sh".into(), "-c".into(), "exec \"$0\" 2>&1".into()];
        let rust = [&rust[..], &example("echo_rank", &[])].concat();
        let mut job = Running::start(&mut cluster.command("", "cr", &c, &rust));
        let line = job.line().expect("echo_rank says something");
        assert!(line.contains("MPI_Allreduce") && line.contains("rank 0"), "{line}");
    }
}
