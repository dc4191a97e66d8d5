//! The model test of CDI's core: any bytes are a program for three transmitters and a receiver on a
//! virtual clock, and a [`Ledger`] checks what they promise.
//!
//! - Each send ends once, in order, with its buffer.
//! - What is confirmed is delivered, whole and once.
//! - In a *calm* program, which has no fault, every send on a connection is confirmed, also across
//!   a shutdown, a pause or a wait for room.
//! - The receiver's memory stays within its limit.
//! - When the faults end, every transmitter gets a payload through, and every shutdown ends.

mod world;

use std::time::Duration;

use self::world::{Kind, World};
pub use super::ledger::Ledger;
use super::short_probe;

const MAX_PAYLOAD: usize = 40_000;

/// Two large payloads do not fit together.
const MAX_TOTAL: usize = 60_000;

const DAY: Duration = Duration::from_secs(86_400);

/// Runs a program, and gives how many payloads it delivered. It panics if a rule is broken.
pub fn run(program: &[u8]) -> usize {
    let Some((&mode, actions)) = program.split_first() else { return 0 };
    let mut config = short_probe();
    config.payload.max_message_bytes = 2000;
    let mut limited = config.clone();
    limited.payload.max_payload_bytes = MAX_PAYLOAD;
    limited.payload.max_total_buffered_bytes = MAX_TOTAL;
    let kind = if mode & 1 == 0 { Kind::Tcp { vectored: mode & 2 == 0 } } else { Kind::Messages };
    let is_calm = mode & 12 == 0;
    let mut world = World::new(kind, config, limited, is_calm);
    world.run(Duration::from_millis(50));

    for &[action, argument] in actions.as_chunks().0.iter().take(48) {
        let (tx, amount) = (usize::from(action >> 5) % world::SENDERS, usize::from(argument));
        let time = Duration::from_millis(argument.into());
        match action % 32 {
            0..=4 => world.send(tx, amount * MAX_PAYLOAD / 255),
            5..=6 => (0..world::SENDERS).for_each(|tx| world.send(tx, MAX_PAYLOAD - amount)),
            7..=8 => world.send(tx, amount),
            9..=12 => (0..argument % 8).for_each(|_| _ = world.tick()),
            13..=14 => world.run(time),
            15..=16 => world.pause(argument % 2 == 0),
            17 => world.shut_down_tx(tx),
            18 => world.restart_closed(),
            _ if is_calm => _ = world.tick(),
            19 => world.send(tx, MAX_PAYLOAD + 1 + amount),
            20..=21 => world.shut_down_rx(Duration::MAX),
            22 => world.shut_down_rx(time),
            23 => world.abort_tx(tx),
            24 => world.abort_rx(),
            25 => world.kill_tx(tx, argument % 2 == 0),
            26 => world.kill_rx(argument % 2 == 0),
            27 => world.lose_datagrams(argument % 8),
            28 => world.freeze(amount % (world::SENDERS + 1), argument >= 128),
            29 => world.jump(DAY * u32::from(argument % 4)),
            30 => world.run(time * 120),
            // An end leaves just as a payload has been confirmed.
            _ => {
                world.pause(argument & 4 == 0);
                world.send(tx, amount);
                world.tick();
                match argument % 4 {
                    0 => world.shut_down_rx(Duration::MAX),
                    1 => world.shut_down_tx(tx),
                    _ => {
                        world.run(Duration::from_millis(5));
                        world.kill_tx(tx, true);
                    }
                }
                world.run(time * 120);
            }
        }
    }

    world.heal();
    world.run(Duration::from_secs(50));
    world.restart_closed();
    world.run(Duration::from_secs(25));
    world.expect_calm();
    (0..world::SENDERS).for_each(|tx| world.send(tx, MAX_PAYLOAD));
    (0..world::SENDERS).for_each(|tx| world.shut_down_tx(tx));
    world.run(Duration::from_secs(1));
    world.shut_down_rx(Duration::MAX);
    world.run(Duration::from_secs(25));
    world.finish()
}
