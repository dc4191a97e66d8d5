//! The part of libfabric's ABI that the example needs. Most of its calls are inline functions that
//! go through these tables. A struct that only libfabric allocates ends after the last field used.

#![allow(dead_code, reason = "fields that are not used keep the others in place")]

use std::ffi::{c_char, c_int, c_void};

use nix::libc::iovec;

/// 1.9, the oldest that the SDK uses.
pub const API_VERSION: u32 = 1 << 16 | 9;
pub const MSG: u64 = 1 << 1;
pub const RECV: u64 = 1 << 10;
pub const SEND: u64 = 1 << 11;
pub const SOURCE: u64 = 1 << 57;
pub const ADDR_UNSPEC: u64 = u64::MAX;
pub const ENABLE: c_int = 6;
pub const EP_RDM: c_int = 3;
pub const AV_TABLE: c_int = 2;
pub const CQ_FORMAT_MSG: c_int = 2;

pub type Context = *mut c_void;
type Unused = *const c_void;

pub type DupInfo = unsafe extern "C" fn(*const Info) -> *mut Info;
pub type FreeInfo = unsafe extern "C" fn(*mut Info);
pub type GetInfo = unsafe extern "C" fn(
    u32,
    *const c_char,
    *const c_char,
    u64,
    *const Info,
    *mut *mut Info,
) -> c_int;
pub type OpenFabric = unsafe extern "C" fn(*mut FabricAttr, *mut *mut Fabric, Context) -> c_int;

#[repr(C)]
pub struct Info {
    next: Unused,
    pub caps: u64,
    mode: u64,
    addr_format: u32,
    address_lengths: [usize; 2],
    addresses_handle_tx_and_rx: [Unused; 5],
    /// Its first field is the endpoint's type.
    pub ep_attr: *mut c_int,
    domain_attr: Unused,
    pub fabric_attr: *mut FabricAttr,
}

#[repr(C)]
pub struct FabricAttr {
    fabric_and_name: [Unused; 2],
    pub prov_name: *const c_char,
}

#[repr(C)]
#[derive(Default)]
pub struct AvAttr {
    pub kind: c_int,
    pub rx_ctx_bits: c_int,
    pub count_to_map_addr: [usize; 4],
    pub flags: u64,
}

#[repr(C)]
#[derive(Default)]
pub struct CqAttr {
    pub size: usize,
    pub flags: u64,
    pub format: c_int,
    pub waiting: [c_int; 3],
    pub wait_set: usize,
}

#[repr(C)]
#[derive(Default)]
pub struct Completion {
    pub context: usize,
    flags: u64,
    pub length: usize,
}

/// What every object starts with.
#[repr(C)]
pub struct Fid {
    class: usize,
    context: Context,
    pub ops: &'static FidOps,
}

#[repr(C)]
pub struct FidOps {
    size: usize,
    pub close: unsafe extern "C" fn(*mut Fid) -> c_int,
    pub bind: unsafe extern "C" fn(*mut Fid, *mut Fid, u64) -> c_int,
    pub control: unsafe extern "C" fn(*mut Fid, c_int, Context) -> c_int,
}

/// An object, and its own tables.
#[repr(C)]
pub struct Object<Tables> {
    pub fid: Fid,
    pub own: Tables,
}

/// A table of which only the first function is used.
#[repr(C)]
pub struct First<Function> {
    size: usize,
    pub call: Function,
}

type Open<Parent, Attr, Child> =
    unsafe extern "C" fn(*mut Parent, *mut Attr, *mut *mut Child, Context) -> c_int;
type Insert = unsafe extern "C" fn(*mut Fid, *const u8, usize, *mut u64, u64, Context) -> c_int;
type Read = unsafe extern "C" fn(*mut Fid, *mut Completion, usize) -> isize;
type Register = unsafe extern "C" fn(
    *mut Fid,
    *const u8,
    usize,
    u64,
    u64,
    u64,
    u64,
    *mut *mut Region,
    Context,
) -> c_int;

pub type Fabric = Object<&'static First<Open<Fid, Info, Domain>>>;
pub type Domain = Object<DomainTables>;
pub type AddressVector = Object<&'static First<Insert>>;
pub type Queue = Object<&'static First<Read>>;
pub type Endpoint = Object<EndpointTables>;
/// Its own part is the descriptor that transfers have to name.
pub type Region = Object<Context>;

#[repr(C)]
pub struct DomainTables {
    pub ops: &'static DomainOps,
    pub register: &'static First<Register>,
}

#[repr(C)]
pub struct DomainOps {
    size: usize,
    pub av_open: Open<Fid, AvAttr, AddressVector>,
    pub cq_open: Open<Fid, CqAttr, Queue>,
    pub endpoint: Open<Fid, Info, Endpoint>,
}

#[repr(C)]
pub struct EndpointTables {
    ops: Unused,
    pub cm: &'static CmOps,
    pub msg: &'static MsgOps,
}

#[repr(C)]
pub struct CmOps {
    size: usize,
    setname: Unused,
    pub getname: unsafe extern "C" fn(*mut Fid, *mut u8, *mut usize) -> c_int,
}

#[repr(C)]
pub struct MsgOps {
    size: usize,
    pub recv: unsafe extern "C" fn(*mut Fid, *mut u8, usize, Context, u64, usize) -> isize,
    recvv_recvmsg_and_send: [Unused; 3],
    pub sendv:
        unsafe extern "C" fn(*mut Fid, *const iovec, *mut Context, usize, u64, usize) -> isize,
}
