//! MPI programs, and what each rank sends and receives for them, from the plans.

use accelwire_core::ompi::Rank;
use accelwire_core::ompi::collective::{Action, Call, Caller, Config, Op, Plan};

pub const ALLREDUCE: Call<'static> = Call::Allreduce { op: Op::Sum };

/// The first non-blocking tag of 5.0.0 to 5.0.10.
const FIRST_NON_BLOCKING_TAG: i32 = -33;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Communicator {
    World,
    Copy,
    /// The even ranks, and the odd ones.
    Half,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Statement {
    /// With so many four-byte values for each rank. A root is taken modulo the size.
    Collective(Communicator, Call<'static>, usize),
    /// A non-blocking allreduce and its wait, as in `MPI_Comm_dup`.
    Agree,
    /// `MPI_Sendrecv` to the right and then to the left, of so many bytes, with this tag to the right.
    Halo(usize, i32),
    /// Every other rank sends to rank 0.
    Report,
    /// A rank that gets here makes no more MPI calls.
    Sleep,
}

/// The peer is a world rank.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    Send {
        to: u32,
        context: u16,
        tag: i32,
        len: usize,
        comm_rank: u32,
    },
    Receive {
        from: u32,
        context: u16,
        tag: i32,
        len: usize,
    },
    Wait,
    Sleep,
    /// What follows is the statement with this index.
    Begin(usize),
}

/// One rank's steps so far.
pub struct Script<'a> {
    rank: u32,
    /// By rank.
    hosts: &'a [u8],
    has_han: bool,
    /// The context of each non-blocking collective.
    non_blocking: Vec<u16>,
    pub steps: Vec<Step>,
}

impl<'a> Script<'a> {
    pub fn new(rank: u32, hosts: &'a [u8], has_han: bool, program: &[(usize, Statement)]) -> Self {
        let mut script = Self { rank, hosts, has_han, non_blocking: Vec::new(), steps: Vec::new() };
        for &(index, statement) in program {
            script.steps.push(Step::Begin(index));
            script.statement(statement);
        }
        script
    }

    fn statement(&mut self, statement: Statement) {
        let (rank, size) = (self.rank, self.hosts.len() as u32);
        let world = Vec::from_iter(0..size);
        let send = |to, tag, len| Step::Send { to, context: 0, tag, len, comm_rank: rank };
        let receive = |from, tag, len| Step::Receive { from, context: 0, tag, len };
        match statement {
            Statement::Collective(Communicator::World, call, count) => {
                self.call(0, &world, call, count)
            }
            Statement::Collective(Communicator::Copy, call, count) => {
                self.call(3, &world, call, count)
            }
            Statement::Collective(Communicator::Half, call, count) => {
                self.call(4, &Vec::from_iter((rank % 2..size).step_by(2)), call, count);
            }
            Statement::Agree => self.non_blocking_allreduce(0, &world, 1),
            Statement::Halo(len, tag) => {
                let (right, left) = ((rank + 1) % size, (rank + size - 1) % size);
                self.steps.extend([receive(left, 1, len), send(right, tag, len), Step::Wait]);
                self.steps.extend([receive(right, 2, len), send(left, 2, len), Step::Wait]);
            }
            Statement::Report if rank > 0 => self.steps.extend([send(0, 3, 8), Step::Wait]),
            Statement::Report => {
                self.steps.extend((1..size).flat_map(|from| [receive(from, 3, 8), Step::Wait]))
            }
            Statement::Sleep => self.steps.push(Step::Sleep),
        }
    }

    /// As `han` does, if it is on: a call on each host, and one among their leaders.
    fn call(&mut self, context: u16, members: &[u32], call: Call<'_>, count: usize) {
        let host = |rank: u32| self.hosts[rank as usize];
        let on_host_of = |rank| {
            Vec::from_iter(members.iter().copied().filter(|&other| host(other) == host(rank)))
        };
        let leaders =
            Vec::from_iter(members.iter().copied().filter(|&rank| on_host_of(rank)[0] == rank));
        let (local, root) = (on_host_of(self.rank), Rank(0));
        let (low, up) = (10 + 2 * context, 11 + 2 * context);
        match call {
            _ if !self.has_han || leaders.len() == 1 || leaders.len() == members.len() => {
                self.plan(context, members, call, count)
            }
            Call::Barrier => {
                for (context, members) in [(low, &local), (up, &leaders), (low, &local)] {
                    self.plan(context, members, call, count);
                }
            }
            ALLREDUCE => {
                self.plan(low, &local, Call::Reduce { op: Op::Sum, root }, count);
                self.non_blocking_allreduce(up, &leaders, count);
                self.plan(low, &local, Call::Bcast { root }, count);
            }
            _ => self.plan(context, members, call, count),
        }
    }

    fn plan(&mut self, context: u16, members: &[u32], mut call: Call<'_>, mut count: usize) {
        let Some(own) = members.iter().position(|&rank| rank == self.rank) else { return };
        let (comm_rank, size) = (own as u32, members.len() as u32);
        if let Call::Bcast { root }
        | Call::Reduce { root, .. }
        | Call::Gather { root }
        | Call::Scatter { root, .. } = &mut call
        {
            root.0 %= size;
        }
        if matches!(call, Call::Alltoall | Call::Scatter { .. }) {
            count *= members.len();
        }
        let plan =
            Plan::new(call, Caller::new(Rank(comm_rank), size, count, 4), &Config::default())
                .unwrap();
        let world = |peer: Rank| members[peer.0 as usize];
        self.steps.extend(plan.actions().iter().filter_map(|action| match *action {
            Action::Send { peer, tag, from, .. } => {
                Some(Step::Send { to: world(peer), context, tag: tag.0, len: from.len, comm_rank })
            }
            Action::Receive { peer, tag, into, .. } => {
                Some(Step::Receive { from: world(peer), context, tag: tag.0, len: into.len })
            }
            Action::Wait => Some(Step::Wait),
            _ => None,
        }));
    }

    /// Up a binomial tree and down again.
    fn non_blocking_allreduce(&mut self, context: u16, members: &[u32], count: usize) {
        let Some(own) = members.iter().position(|&rank| rank == self.rank) else { return };
        let earlier = self.non_blocking.iter().filter(|&&other| other == context).count();
        let (tag, len) = (FIRST_NON_BLOCKING_TAG - earlier as i32, 4 * count);
        self.non_blocking.push(context);
        let send = |to: usize| {
            [Step::Send { to: members[to], context, tag, len, comm_rank: own as u32 }, Step::Wait]
        };
        let receive =
            |from: usize| [Step::Receive { from: members[from], context, tag, len }, Step::Wait];
        let children = || (1..members.len()).filter(|child| child & (child - 1) == own);
        self.steps.extend(children().flat_map(receive));
        if own > 0 {
            self.steps.extend([send(own & (own - 1)), receive(own & (own - 1))].concat());
        }
        self.steps.extend(children().flat_map(send));
    }
}
