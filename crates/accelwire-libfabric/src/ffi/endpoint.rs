//! One reliable-datagram endpoint, with a fabric, domain and completion queue of its own.

use std::ffi::{CStr, c_int};
use std::mem::ManuallyDrop;
use std::os::fd::{BorrowedFd, RawFd};
use std::ptr::null_mut;

use accelwire_core::cdi::wire::Gid;
use nix::libc::iovec;

use super::abi::{self, Pointer, fid};
use super::slots::Slots;
use super::{CallError, Info, Library};

/// How many completions one read takes.
const BATCH: usize = 64;

/// Makes an EFA sender retry for ever while its receiver has no buffer posted.
const RETRY_FOR_EVER: usize = 7;

#[derive(Clone, Copy, Debug)]
pub(crate) struct EndpointOptions {
    /// How many transfers may be open.
    pub(crate) slot_count: usize,
    /// The room that each has.
    pub(crate) buffer_bytes: usize,
    /// Whether to ask for a descriptor to sleep on.
    pub(crate) wait_fd: bool,
    /// Whether to set `FI_OPT_EFA_RNR_RETRY`.
    pub(crate) efa_retry: bool,
}

/// Transfers go through numbered slots of memory that is registered once. A method that is given a
/// slot panics if that has been posted and has not completed.
#[derive(Debug)]
pub(crate) struct Endpoint {
    library: &'static Library,
    /// Everything to close, in the order of opening.
    objects: Vec<*mut fid>,
    fabric: *mut abi::fid_fabric,
    addresses: *mut abi::fid_av,
    queue: *mut abi::fid_cq,
    endpoint: *mut abi::fid_ep,
    descriptor: Pointer,
    wait_fd: Option<RawFd>,
    peer: u64,
    slots: ManuallyDrop<Slots>,
    info: Info,
}

// SAFETY: `FI_THREAD_DOMAIN` allows any thread, one at a time, and the domain is this value's own.
unsafe impl Send for Endpoint {}
// SAFETY: no method that takes `&self` calls libfabric or follows a pointer.
unsafe impl Sync for Endpoint {}

impl Endpoint {
    pub(crate) fn open(
        library: &'static Library,
        info: Info,
        options: EndpointOptions,
    ) -> Result<Self, CallError> {
        let slots = Slots::new(options.slot_count, options.buffer_bytes)
            .ok_or_else(|| library.error("allocating message buffers", abi::FI_ENOMEM))?;
        let mut this = Self {
            library,
            objects: Vec::new(),
            fabric: null_mut(),
            addresses: null_mut(),
            queue: null_mut(),
            endpoint: null_mut(),
            descriptor: null_mut(),
            wait_fd: None,
            peer: abi::FI_ADDR_UNSPEC,
            slots: ManuallyDrop::new(slots),
            info,
        };
        this.open_objects(options).map(|()| this)
    }

    fn open_objects(&mut self, options: EndpointOptions) -> Result<(), CallError> {
        let (library, info, none) = (self.library, self.info.first, null_mut());
        let (memory, length) = self.slots.region();
        // `tcp;ofi_rxm` cannot be enabled with its queue bound one way only.
        let both_ways = abi::FI_SEND | abi::FI_RECV;
        let mut table =
            abi::fi_av_attr { r#type: abi::FI_AV_TABLE, count: 1, ..Default::default() };
        // SAFETY: `info` came from `fi_getinfo`, each object is used only after the call that
        // opened it has succeeded, and the memory outlives them all.
        unsafe {
            self.fabric =
                self.keep("fi_fabric", |out| (library.fabric)((*info).fabric_attr, out, none))?;
            let fabric = self.fabric;
            let domain = self.keep("fi_domain", |out| {
                ((*(*fabric).ops).domain)(fabric.cast(), info, out, none)
            })?;
            let (ops, register) = (&*(*domain).ops, (*(*domain).mr).reg);
            let region = self.keep("fi_mr_reg (see `ulimit -l`)", |out| {
                register(domain.cast(), memory, length, both_ways, 0, 0, 0, out, none)
            })?;
            self.descriptor = (*region).mem_desc;
            if !(options.wait_fd && self.open_waitable_queue(domain, options.slot_count)) {
                self.open_queue(domain, options.slot_count, abi::FI_WAIT_NONE)?;
            }
            self.addresses =
                self.keep("fi_av_open", |out| (ops.av_open)(domain.cast(), &mut table, out, none))?;
            self.endpoint =
                self.keep("fi_endpoint", |out| (ops.endpoint)(domain.cast(), info, out, none))?;

            let (ops, endpoint) = (&*(*self.endpoint).fid.ops, self.endpoint.cast());
            if options.efa_retry {
                let (level, name) = (abi::FI_OPT_ENDPOINT, abi::FI_OPT_EFA_RNR_RETRY);
                let value = std::ptr::from_ref(&RETRY_FOR_EVER).cast();
                let setopt = (*(*self.endpoint).ops).setopt;
                // Releases 1.10 to 1.13 and some cards lack the option.
                match -setopt(endpoint, level, name, value, size_of::<usize>()) {
                    abi::FI_ENOPROTOOPT | abi::FI_ENOSYS => {}
                    code => library.check("fi_setopt", -code)?,
                }
            }
            library.check("fi_ep_bind", (ops.bind)(endpoint, self.addresses.cast(), 0))?;
            library.check("fi_ep_bind", (ops.bind)(endpoint, self.queue.cast(), both_ways))?;
            library.check("fi_enable", (ops.control)(endpoint, abi::FI_ENABLE, none))
        }
    }

    /// Opens an object, and has it closed at the end.
    ///
    /// # Safety
    ///
    /// If `open` succeeds, it has to have stored a libfabric object.
    unsafe fn keep<T>(
        &mut self,
        call: &'static str,
        open: impl FnOnce(*mut *mut T) -> c_int,
    ) -> Result<*mut T, CallError> {
        let mut object = null_mut();
        self.library.check(call, open(&mut object))?;
        self.objects.push(object.cast());
        Ok(object)
    }

    /// # Safety
    ///
    /// `domain` has to be open.
    unsafe fn open_queue(
        &mut self,
        domain: *mut abi::fid_domain,
        slot_count: usize,
        wait_obj: c_int,
    ) -> Result<(), CallError> {
        let (size, format) = (2 * slot_count, abi::FI_CQ_FORMAT_MSG);
        let mut attr = abi::fi_cq_attr { size, format, wait_obj, ..Default::default() };
        // SAFETY: the domain is open.
        self.queue = unsafe {
            let open = (*(*domain).ops).cq_open;
            self.keep("fi_cq_open", |out| open(domain.cast(), &mut attr, out, null_mut()))?
        };
        Ok(())
    }

    /// Opens the queue only if it has a descriptor. Some providers refuse that at the second step.
    ///
    /// # Safety
    ///
    /// `domain` has to be open.
    unsafe fn open_waitable_queue(&mut self, domain: *mut abi::fid_domain, slots: usize) -> bool {
        let mut fd: RawFd = -1;
        // SAFETY: the queue is used only if it opened, and `FI_GETWAIT` stores one descriptor.
        unsafe {
            if self.open_queue(domain, slots, abi::FI_WAIT_FD).is_err() {
                return false;
            }
            let (ops, queue) = (&*(*self.queue).fid.ops, self.queue.cast());
            if (ops.control)(queue, abi::FI_GETWAIT, (&raw mut fd).cast()) == 0 && fd >= 0 {
                self.wait_fd = Some(fd);
            } else {
                self.objects.pop();
                (ops.close)(queue);
            }
        }
        self.wait_fd.is_some()
    }

    /// Our own address.
    pub(crate) fn gid(&mut self) -> Result<Gid, CallError> {
        let mut gid = Gid::default();
        let mut length = gid.0.len();
        // SAFETY: the endpoint is open, and `length` is the room in `gid`.
        let status = unsafe {
            ((*(*self.endpoint).cm).getname)(self.endpoint.cast(), gid.0.as_mut_ptr(), &mut length)
        };
        self.library.check("fi_getname", status).map(|()| gid)
    }

    /// Says where sends go.
    pub(crate) fn set_peer(&mut self, gid: Gid) -> Result<(), CallError> {
        // The peer's bytes say how long an address they are, so leave aligned room for any kind.
        let mut address = [0_u64; 32];
        // SAFETY: the GID fits, and the address vector is open.
        let inserted = unsafe {
            let bytes = address.as_mut_ptr().cast::<u8>();
            bytes.copy_from_nonoverlapping(gid.0.as_ptr(), gid.0.len());
            let insert = (*(*self.addresses).ops).insert;
            insert(self.addresses.cast(), bytes, 1, &mut self.peer, 0, null_mut())
        };
        if inserted == 1 { Ok(()) } else { Err(self.library.error("fi_av_insert", abi::FI_EINVAL)) }
    }

    /// A slot's buffer, to fill before a send or to read after a receive.
    pub(crate) fn buffer(&mut self, slot: usize) -> &mut [u8] {
        self.slots.buffer(slot)
    }

    /// Sends the first `length` bytes of a slot. It gives `false` for `FI_EAGAIN`: read completions
    /// and try again. `more` says that another send follows at once.
    pub(crate) fn send(
        &mut self,
        slot: usize,
        length: usize,
        more: bool,
    ) -> Result<bool, CallError> {
        assert!(length <= self.slots.buffer_bytes && self.peer != abi::FI_ADDR_UNSPEC);
        self.post(slot, length, true, if more { abi::FI_MORE } else { 0 })
    }

    /// Offers a slot for a message. It gives `false` for `FI_EAGAIN`.
    pub(crate) fn receive(&mut self, slot: usize) -> Result<bool, CallError> {
        self.post(slot, self.slots.buffer_bytes, false, 0)
    }

    fn post(
        &mut self,
        slot: usize,
        length: usize,
        send: bool,
        flags: u64,
    ) -> Result<bool, CallError> {
        let (context, buffer) = self.slots.lend(slot);
        let message = abi::fi_msg {
            msg_iov: &iovec { iov_base: buffer.cast(), iov_len: length },
            desc: &mut self.descriptor,
            iov_count: 1,
            addr: if send { self.peer } else { abi::FI_ADDR_UNSPEC },
            context: context.cast(),
            data: 0,
        };
        // SAFETY: the slot is registered, is the provider's from now on, and outlives the endpoint.
        // A call that fails has kept nothing of it.
        let status = unsafe {
            let ops = &*(*self.endpoint).msg;
            let call = if send { ops.sendmsg } else { ops.recvmsg };
            let status = call(self.endpoint.cast(), &message, flags) as c_int;
            if status < 0 {
                self.slots.take_back(context.addr());
            }
            status
        };
        if status == -abi::FI_EAGAIN {
            return Ok(false);
        }
        self.library.check(if send { "fi_sendmsg" } else { "fi_recvmsg" }, status).map(|()| true)
    }

    /// Drives the provider, and appends the slot and length of transfers that have finished.
    pub(crate) fn read_completions(
        &mut self,
        done: &mut Vec<(usize, usize)>,
    ) -> Result<(), CallError> {
        let mut entries = [abi::fi_cq_msg_entry::default(); BATCH];
        // SAFETY: the queue is open, and has entries of this format.
        let count = unsafe {
            ((*(*self.queue).ops).read)(self.queue.cast(), entries.as_mut_ptr(), BATCH) as c_int
        };
        match -count {
            abi::FI_EAGAIN | abi::FI_EINTR => return Ok(()),
            abi::FI_EAVAIL => return Err(self.read_error()),
            _ => self.library.check("fi_cq_read", count)?,
        }
        for entry in &entries[..count as usize] {
            // SAFETY: a completion says that the provider is done with its slot.
            let slot = unsafe { self.slots.take_back(entry.op_context) };
            done.extend(slot.map(|slot| (slot, entry.len.min(self.slots.buffer_bytes))));
        }
        Ok(())
    }

    fn read_error(&mut self) -> CallError {
        let mut entry = abi::fi_cq_err_entry { err: abi::FI_EAVAIL, ..Default::default() };
        let mut room = [0; 256];
        // SAFETY: the queue is open, and the entry is larger than any release's. `strerror` gives
        // null or a C string, which may lie in `room`, whose last byte it is not offered.
        let cause = unsafe {
            let (ops, queue) = (&*(*self.queue).ops, self.queue.cast());
            let has_cause = (ops.readerr)(queue, &mut entry, 0) > 0 && entry.prov_errno != 0;
            let (code, data, length) = (entry.prov_errno, entry.err_data, room.len() - 1);
            let text =
                has_cause.then(|| (ops.strerror)(queue, code, data, room.as_mut_ptr(), length));
            text.filter(|text| !text.is_null()).map(|it| CStr::from_ptr(it).to_string_lossy())
        };
        let mut error = self.library.error("a transfer", entry.err.saturating_abs());
        cause.inspect(|cause| error.text += &format!(" ({cause})"));
        error
    }

    /// What to sleep on after [`may_sleep`](Self::may_sleep), if the provider has anything.
    pub(crate) fn wait_fd(&self) -> Option<BorrowedFd<'_>> {
        // SAFETY: the queue owns the descriptor, and is open for as long as `self` is.
        self.wait_fd.map(|fd| unsafe { BorrowedFd::borrow_raw(fd) })
    }

    /// Whether the descriptor will signal the next completion (`fi_trywait`). If not, read again.
    pub(crate) fn may_sleep(&mut self) -> bool {
        let mut queue = self.queue.cast();
        // SAFETY: both are open, and the queue has a wait object.
        self.wait_fd.is_some()
            && unsafe { ((*(*self.fabric).ops).trywait)(self.fabric.cast(), &mut queue, 1) == 0 }
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        for &object in self.objects.iter().rev() {
            // SAFETY: each is closed once, and only after all those that need it.
            let status = unsafe { ((*(*object).ops).close)(object) };
            if let Err(error) = self.library.check("fi_close", status) {
                // The provider may go on using the object, those below it, and the memory.
                return log::warn!("{error}; its buffers stay allocated");
            }
        }
        // SAFETY: nothing of libfabric's is left that could use the memory, and neither do we.
        unsafe { ManuallyDrop::drop(&mut self.slots) }
    }
}
