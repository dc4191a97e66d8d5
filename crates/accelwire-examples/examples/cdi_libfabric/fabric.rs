//! One libfabric endpoint with its registered memory, behind a safe interface.

#![allow(unsafe_code, reason = "this is the boundary with a C library")]

use std::ffi::CString;
use std::net::Ipv4Addr;
use std::ops::Range;
use std::ptr::{self, null, null_mut};

use accelwire_core::cdi::wire::Gid;
use anyhow::{Result, ensure};
use libloading::Library;
use nix::libc::{EAGAIN, iovec};

use crate::abi;

/// How many transfers may be under way, and the room of each.
const SLOTS: usize = 128;
const SLOT_SIZE: usize = 8961;
const DATA_START: usize = SLOTS * SLOT_SIZE;

pub fn load() -> Result<Library> {
    // SAFETY: libfabric's initialisers ask nothing of the process.
    Ok(unsafe { Library::new("libfabric.so.1") }?)
}

pub struct Fabric<'library> {
    /// In the order of opening.
    objects: Vec<*mut abi::Fid>,
    endpoint: *mut abi::Endpoint,
    addresses: *mut abi::AddressVector,
    queue: *mut abi::Queue,
    /// The slots, and then the data to send. The provider's threads use it, so it is not a `Box`.
    memory: *mut [u8],
    descriptor: abi::Context,
    free_slots: Vec<usize>,
    peer: u64,
    library: &'library Library,
}

impl<'library> Fabric<'library> {
    /// Opens an endpoint on `ip`, and registers its slots and a copy of `data`.
    pub fn open(library: &'library Library, ip: Ipv4Addr, data: &[u8]) -> Result<Self> {
        let mut fabric = Self {
            objects: Vec::new(),
            endpoint: null_mut(),
            addresses: null_mut(),
            queue: null_mut(),
            memory: Box::into_raw([&vec![0; DATA_START], data].concat().into_boxed_slice()),
            descriptor: null_mut(),
            free_slots: (0..SLOTS).collect(),
            peer: abi::ADDR_UNSPEC,
            library,
        };
        let (node, mut info) = (CString::new(ip.to_string())?, null_mut());
        // SAFETY: the symbols have the types of rdma/fabric.h. Our own string is taken out of the
        // hints before libfabric frees them, and `info` is used only if it was found.
        unsafe {
            let free = library.get::<abi::FreeInfo>("fi_freeinfo")?;
            let get = library.get::<abi::GetInfo>("fi_getinfo")?;
            let hints = library.get::<abi::DupInfo>("fi_dupinfo")?(null());
            ensure!(!hints.is_null(), "libfabric is out of memory");
            (*hints).caps = abi::MSG;
            *(*hints).ep_attr = abi::EP_RDM;
            (*(*hints).fabric_attr).prov_name = c"sockets".as_ptr();
            let found = get(abi::API_VERSION, node.as_ptr(), null(), abi::SOURCE, hints, &mut info);
            (*(*hints).fabric_attr).prov_name = null();
            free(hints);
            check("fi_getinfo", found)?;
            let opened = fabric.open_objects(info);
            free(info);
            opened.map(|()| fabric)
        }
    }

    /// # Safety
    ///
    /// `info` has to come from `fi_getinfo`.
    unsafe fn open_objects(&mut self, info: *mut abi::Info) -> Result<()> {
        let (mut fabric, mut domain, mut region) = (null_mut(), null_mut(), null_mut());
        let mut av = abi::AvAttr { kind: abi::AV_TABLE, ..Default::default() };
        let mut cq = abi::CqAttr { size: SLOTS, format: abi::CQ_FORMAT_MSG, ..Default::default() };
        let (both_ways, none) = (abi::SEND | abi::RECV, null_mut());
        // SAFETY: each object is used only after the call that opened it has succeeded.
        unsafe {
            let open = self.library.get::<abi::OpenFabric>("fi_fabric")?;
            check("fi_fabric", open((*info).fabric_attr, &mut fabric, none))?;
            self.objects.push(fabric.cast());
            check("fi_domain", ((*fabric).own.call)(fabric.cast(), info, &mut domain, none))?;
            self.objects.push(domain.cast());

            let (ops, register, domain) =
                ((*domain).own.ops, (*domain).own.register.call, domain.cast());
            let (start, length) = (self.memory.cast(), self.memory.len());
            check(
                "fi_mr_reg",
                register(domain, start, length, both_ways, 0, 0, 0, &mut region, none),
            )?;
            self.objects.push(region.cast());
            self.descriptor = (*region).own;
            check("fi_av_open", (ops.av_open)(domain, &mut av, &mut self.addresses, none))?;
            self.objects.push(self.addresses.cast());
            check("fi_cq_open", (ops.cq_open)(domain, &mut cq, &mut self.queue, none))?;
            self.objects.push(self.queue.cast());
            check("fi_endpoint", (ops.endpoint)(domain, info, &mut self.endpoint, none))?;
            self.objects.push(self.endpoint.cast());

            let (ops, endpoint) = ((*self.endpoint).fid.ops, self.endpoint.cast());
            check("fi_ep_bind", (ops.bind)(endpoint, self.addresses.cast(), 0))?;
            check("fi_ep_bind", (ops.bind)(endpoint, self.queue.cast(), both_ways))?;
            check("fi_enable", (ops.control)(endpoint, abi::ENABLE, none))
        }
    }

    pub fn gid(&self) -> Result<Gid> {
        let (mut gid, mut length) = (Gid::default(), size_of::<Gid>());
        // SAFETY: the endpoint is open, and `length` is the size of `gid`.
        let status = unsafe {
            ((*self.endpoint).own.cm.getname)(self.endpoint.cast(), gid.0.as_mut_ptr(), &mut length)
        };
        check("fi_getname", status).map(|()| gid)
    }

    pub fn set_peer(&mut self, gid: &Gid) -> Result<()> {
        let (addresses, peer) = (self.addresses, &mut self.peer);
        // SAFETY: the address vector is open, and no address is longer than a GID.
        let count = unsafe {
            ((*addresses).own.call)(addresses.cast(), gid.0.as_ptr(), 1, peer, 0, null_mut())
        };
        ensure!(count == 1, "libfabric refuses the peer's address");
        Ok(())
    }

    pub fn has_room(&self) -> bool {
        !self.free_slots.is_empty()
    }

    pub fn is_idle(&self) -> bool {
        self.free_slots.len() == SLOTS
    }

    /// Sends a copy of `head`, followed by `range` of the registered data, which is not copied.
    pub fn send(&mut self, head: &[u8], range: Range<usize>) -> Result<()> {
        assert!(head.len() <= SLOT_SIZE && range.start <= range.end);
        assert!(range.end <= self.memory.len() - DATA_START);
        let slot = self.free_slots.pop().expect("the caller has seen that there is room");
        let part = |start, iov_len| iovec { iov_base: self.at(start).cast(), iov_len };
        let parts =
            [part(slot * SLOT_SIZE, head.len()), part(DATA_START + range.start, range.len())];
        let (mut descriptors, count) = ([self.descriptor; 2], if range.is_empty() { 1 } else { 2 });
        // SAFETY: the slot is free, both parts lie in the registered memory, and that outlives
        // the endpoint.
        let status = unsafe {
            ptr::copy_nonoverlapping(head.as_ptr(), self.at(slot * SLOT_SIZE), head.len());
            let (sendv, endpoint) = ((*self.endpoint).own.msg.sendv, self.endpoint.cast());
            sendv(endpoint, parts.as_ptr(), descriptors.as_mut_ptr(), count, self.peer, slot)
        };
        check("fi_sendv", status as i32)
    }

    /// Offers every free slot for a message.
    pub fn post_receives(&mut self) -> Result<()> {
        while let Some(slot) = self.free_slots.pop() {
            let (endpoint, room) = (self.endpoint, self.at(slot * SLOT_SIZE));
            // SAFETY: the slot is free, and the memory outlives the endpoint.
            let status = unsafe {
                let recv = (*endpoint).own.msg.recv;
                recv(endpoint.cast(), room, SLOT_SIZE, self.descriptor, abi::ADDR_UNSPEC, slot)
            };
            check("fi_recv", status as i32)?;
        }
        Ok(())
    }

    /// Frees the slot of one finished transfer, and lends the message if it was a receive.
    pub fn next_completion(&mut self) -> Result<Option<&[u8]>> {
        let mut done = abi::Completion::default();
        // SAFETY: the queue is open, and has entries of this format.
        let status = unsafe { ((*self.queue).own.call)(self.queue.cast(), &mut done, 1) } as i32;
        if status == -EAGAIN {
            return Ok(None);
        }
        check("fi_cq_read", status)?;
        self.free_slots.push(done.context);
        let (start, length) = (self.at(done.context * SLOT_SIZE), done.length.min(SLOT_SIZE));
        // SAFETY: the provider is done with this slot, and it cannot be used again while it is lent.
        Ok(Some(unsafe { std::slice::from_raw_parts(start, length) }))
    }

    fn at(&self, offset: usize) -> *mut u8 {
        self.memory.cast::<u8>().wrapping_add(offset)
    }
}

impl Drop for Fabric<'_> {
    fn drop(&mut self) {
        // SAFETY: each object is closed once, before those that it needs, and the memory last.
        unsafe {
            for &object in self.objects.iter().rev() {
                ((*object).ops.close)(object);
            }
            drop(Box::from_raw(self.memory));
        }
    }
}

fn check(call: &str, status: i32) -> Result<()> {
    ensure!(status >= 0, "{call} failed with libfabric error {}", -status);
    Ok(())
}
