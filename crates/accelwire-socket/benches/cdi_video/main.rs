//! Video over CDI's built-in framing, on loopback with default settings: flat out beside the best
//! that plain TCP does on the same frames, and paced as a camera would send it.
//!
//! An argument runs one part: `flat`, `paced` or `highest`.

mod ours;
mod tcp;

use std::cell::RefCell;
use std::time::Duration;

use accelwire_core::cdi::media::{Rate, Video};
use accelwire_testkit::ratio::{Samples, Target, figure, report, rounds};
use nix::time::ClockId;

/// What one flat-out round sends.
const ROUND_BYTES: usize = 200_000_000;

/// The cost of sending some frames.
#[derive(Clone, Copy, Debug)]
struct Cost {
    elapsed: Duration,
    sender_cpu: Duration,
    receiver_cpu: Duration,
}

fn main() {
    let part = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let runs = |name| part.as_ref().is_none_or(|part| part == name);
    if runs("flat") {
        flat_out("1080p", video(1920, 1080, 60), 0.9);
        flat_out("2160p", video(3840, 2160, 60), 0.95);
    }
    if runs("paced") {
        paced_1080p60();
    }
    if runs("highest") {
        highest_2160p_rate();
    }
}

/// In 4:2:2 at 10 bits.
fn video(width: u16, height: u16, rate: u32) -> Video {
    Video::new(width, height, Rate::new(rate, 1).unwrap())
}

fn thread_cpu() -> Duration {
    ClockId::CLOCK_THREAD_CPUTIME_ID.now().unwrap().into()
}

fn flat_out(name: &str, video: Video, least_rate: f64) {
    let size = video.frame_bytes() as usize;
    let count = ROUND_BYTES / size;
    let mut ours = ours::Pair::new(video);
    let mut plain = tcp::pairs(size, count);
    // Every tuning is in every round, since which is fastest changes with the host's other load.
    let costs = &[const { RefCell::new(Vec::new()) }; 7];
    let record = |contender: usize, cost: Cost| {
        costs[contender].borrow_mut().push(cost);
        count as f64 / cost.elapsed.as_secs_f64()
    };
    let mut numbers = 1..;
    let [a, b, c, d, e, f] = &mut plain.each_mut().map(|pair| {
        let contender = numbers.next().unwrap();
        move || record(contender, pair.send(count))
    });
    let rates = rounds(15, [&mut || record(0, ours.flat_out(count)), a, b, c, d, e, f]);
    let best = (1..7).max_by(|&a, &b| rates[a].median().total_cmp(&rates[b].median())).unwrap();
    println!("plain TCP is fastest with {:?}", plain[best - 1].tuning);
    let shown = [0, best, 1];
    let rates = shown.map(|n| Samples(rates[n].0.clone()));
    let costs = shown.map(|n| costs[n].borrow());
    let cpu = |time: fn(&Cost) -> Duration| {
        let per_gigabyte = |cost| time(cost).as_secs_f64() * 1e9 / (size * count) as f64;
        costs.each_ref().map(|costs| Samples(costs.iter().map(per_gigabyte).collect()))
    };
    for (what, [ours, best, untuned], unit, [to_best, to_untuned]) in [
        ("rate", rates, "frames/s", [Target::AtLeast(least_rate), Target::None]),
        ("sender's CPU", cpu(|cost| cost.sender_cpu), "s/GB", [Target::None, Target::AtMost(1.2)]),
        (
            "receiver's CPU",
            cpu(|cost| cost.receiver_cpu),
            "s/GB",
            [Target::AtMost(1.25), Target::None],
        ),
    ] {
        report(&format!("{name} {what}, ours : TCP at its best"), &ours, &best, unit, to_best);
        report(&format!("{name} {what}, ours : untuned TCP"), &ours, &untuned, unit, to_untuned);
    }
}

fn paced_1080p60() {
    let play = ours::Pair::new(video(1920, 1080, 60)).play(20 * 60);
    figure("1080p60 for 20 s, frames lost", play.lost as f64, Target::AtMost(0.0));
    figure("1080p60, frames later than one frame time", play.late as f64, Target::AtMost(0.0));
    describe("1080p60", &play);
}

/// A rate holds if for two seconds no frame is lost or later than one frame time.
fn highest_2160p_rate() {
    let holding = [240, 200, 150, 120, 100, 60, 50, 30, 24].into_iter().find_map(|rate| {
        let play = ours::Pair::new(video(3840, 2160, rate)).play(2 * rate as usize);
        (play.lost + play.late == 0).then_some((rate, play))
    });
    let rate = holding.as_ref().map_or(0, |(rate, _)| *rate);
    figure("frames/s, the highest 2160p rate that holds", rate.into(), Target::None);
    holding.inspect(|(rate, play)| describe(&format!("2160p{rate}"), play));
}

fn describe(name: &str, play: &ours::Play) {
    let ms = |rank: usize| play.delays.get(rank).map_or(f64::NAN, |it| it.as_secs_f64() * 1e3);
    let (median, worst) = (ms(play.delays.len() / 2), ms(play.delays.len().saturating_sub(1)));
    figure(
        &format!("{name}, ms from due to delivered: median (worst {worst:.2})"),
        median,
        Target::None,
    );
    for (end, cpu) in [("sender", play.cost.sender_cpu), ("receiver", play.cost.receiver_cpu)] {
        let percent = 100.0 * cpu.div_duration_f64(play.cost.elapsed);
        figure(&format!("{name}, % of a core for the {end}"), percent, Target::None);
    }
}
