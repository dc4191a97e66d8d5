//! The part of libfabric's ABI that we use, under its own names.
//!
//! Most of its calls are inline C functions that go through these tables. A struct that only
//! libfabric allocates ends here after the last field that we use. `layout_test` compares all of
//! this with the installed headers.

#![allow(non_camel_case_types, reason = "these are the names to search the manual for")]

use std::ffi::{c_char, c_int, c_void};

use nix::libc::iovec;

/// The release that this was written for, which is also the oldest that the SDK ships.
pub(super) const API_VERSION: u32 = 1 << 16 | 9;

macro_rules! constants {
    ($($name:ident: $type:ty = $value:expr;)*) => {
        $(pub(super) const $name: $type = $value;)*
        #[cfg(test)]
        pub(super) const CONSTANTS: &[(&str, i64)] = &[$((stringify!($name), $name as i64)),*];
    };
}

constants! {
    FI_MSG: u64 = 1 << 1;
    FI_RECV: u64 = 1 << 10;
    FI_SEND: u64 = 1 << 11;
    FI_MORE: u64 = 1 << 18;
    FI_CONTEXT2: u64 = 1 << 52;
    FI_SOURCE: u64 = 1 << 57;
    FI_MSG_PREFIX: u64 = 1 << 58;
    FI_CONTEXT: u64 = 1 << 59;
    FI_ADDR_UNSPEC: u64 = u64::MAX;
    FI_ORDER_NONE: u64 = 0;
    FI_MR_LOCAL: c_int = 1 << 2;
    FI_MR_VIRT_ADDR: c_int = 1 << 4;
    FI_MR_ALLOCATED: c_int = 1 << 5;
    FI_MR_PROV_KEY: c_int = 1 << 6;
    FI_SOCKADDR_IN: u32 = 2;
    FI_EP_RDM: c_int = 3;
    FI_THREAD_DOMAIN: c_int = 3;
    FI_PROGRESS_MANUAL: c_int = 2;
    FI_RM_ENABLED: c_int = 2;
    FI_AV_TABLE: c_int = 2;
    FI_CQ_FORMAT_MSG: c_int = 2;
    FI_WAIT_NONE: c_int = 0;
    FI_WAIT_FD: c_int = 3;
    FI_GETWAIT: c_int = 5;
    FI_ENABLE: c_int = 6;
    FI_OPT_ENDPOINT: c_int = 0;
    FI_OPT_EFA_RNR_RETRY: c_int = -(0xefa << 16);
    FI_EAGAIN: c_int = nix::libc::EAGAIN;
    FI_EINTR: c_int = nix::libc::EINTR;
    FI_EINVAL: c_int = nix::libc::EINVAL;
    FI_ENOMEM: c_int = nix::libc::ENOMEM;
    FI_ENOPROTOOPT: c_int = nix::libc::ENOPROTOOPT;
    FI_ENOSYS: c_int = nix::libc::ENOSYS;
    FI_EAVAIL: c_int = 259;
    FI_ETRUNC: c_int = 265;
}

/// The size of `struct fi_context2`, the room that a provider may ask for in each operation.
pub(super) const CONTEXT_BYTES: usize = 64;

pub(super) type Pointer = *mut c_void;

pub(super) type fi_version = unsafe extern "C" fn() -> u32;
pub(super) type fi_strerror = unsafe extern "C" fn(c_int) -> *const c_char;
pub(super) type fi_dupinfo = unsafe extern "C" fn(*const fi_info) -> *mut fi_info;
pub(super) type fi_freeinfo = unsafe extern "C" fn(*mut fi_info);
pub(super) type fi_getinfo = unsafe extern "C" fn(
    u32,
    *const c_char,
    *const c_char,
    u64,
    *const fi_info,
    *mut *mut fi_info,
) -> c_int;
pub(super) type fi_fabric =
    unsafe extern "C" fn(*mut fi_fabric_attr, *mut *mut fid_fabric, Pointer) -> c_int;

type Open<Attr, Child> =
    unsafe extern "C" fn(*mut fid, *mut Attr, *mut *mut Child, Pointer) -> c_int;
type Register = unsafe extern "C" fn(
    *mut fid,
    *const u8,
    usize,
    u64,
    u64,
    u64,
    u64,
    *mut *mut fid_mr,
    Pointer,
) -> c_int;

/// Declares C structs. A field whose name starts with `_` only holds the place of those we skip.
macro_rules! structs {
    ($($(#[$meta:meta])* $name:ident { $($field:ident: $type:ty,)* })*) => {
        $(
            #[repr(C)]
            $(#[$meta])*
            pub(super) struct $name { $(pub(super) $field: $type,)* }
        )*
        /// Each field's struct, name, offset and size.
        #[cfg(test)]
        pub(super) const FIELDS: &[(&str, &str, usize, usize)] = &[$($(
            (stringify!($name), stringify!($field), std::mem::offset_of!($name, $field), size_of::<$type>()),
        )*)*];
    };
}

structs! {
    fi_info {
        next: *mut fi_info,
        caps: u64,
        mode: u64,
        addr_format: u32,
        _addresses_and_handle: [usize; 5],
        tx_attr: *mut fi_tx_attr,
        rx_attr: *mut fi_rx_attr,
        ep_attr: *mut fi_ep_attr,
        domain_attr: *mut fi_domain_attr,
        fabric_attr: *mut fi_fabric_attr,
        nic: *mut fid_nic,
    }
    fi_tx_attr {
        _caps_mode_and_flags: [u64; 3],
        msg_order: u64,
        _comp_order: u64,
        _inject_size: usize,
        size: usize,
    }
    fi_rx_attr {
        _caps_mode_and_flags: [u64; 3],
        msg_order: u64,
        _comp_order: u64,
        _total_buffered_recv: usize,
        size: usize,
    }
    fi_ep_attr {
        r#type: c_int,
        _protocol: [u32; 2],
        max_msg_size: usize,
        msg_prefix_size: usize,
    }
    fi_domain_attr {
        _domain_and_name: [usize; 2],
        threading: c_int,
        _control_progress: c_int,
        data_progress: c_int,
        resource_mgmt: c_int,
        _av_type: c_int,
        mr_mode: c_int,
    }
    fi_fabric_attr {
        _fabric_and_name: [usize; 2],
        prov_name: *const c_char,
    }
    fid_nic {
        fid: fid,
        _device_and_bus: [usize; 2],
        link_attr: *mut fi_link_attr,
    }
    fi_link_attr {
        _address: usize,
        mtu: usize,
    }

    #[derive(Default)]
    fi_av_attr {
        r#type: c_int,
        _rx_ctx_bits: c_int,
        count: usize,
        _ep_per_node_name_and_map: [usize; 3],
        _flags: u64,
    }
    #[derive(Default)]
    fi_cq_attr {
        size: usize,
        _flags: u64,
        format: c_int,
        wait_obj: c_int,
        _vector_and_condition: [c_int; 2],
        _wait_set: usize,
    }
    fi_msg {
        msg_iov: *const iovec,
        desc: *mut Pointer,
        iov_count: usize,
        addr: u64,
        context: Pointer,
        data: u64,
    }
    #[derive(Clone, Copy, Default)]
    fi_cq_msg_entry {
        op_context: usize,
        _flags: u64,
        len: usize,
    }
    #[derive(Default)]
    fi_cq_err_entry {
        _context: usize,
        _flags: u64,
        _len_and_buf: [usize; 2],
        _data_and_tag: [u64; 2],
        _olen: usize,
        err: c_int,
        prov_errno: c_int,
        err_data: usize,
        _room_for_the_rest_and_for_later_releases: [u64; 16],
    }

    fid {
        _class_and_context: [usize; 2],
        ops: *const fi_ops,
    }
    fid_fabric {
        fid: fid,
        ops: *const fi_ops_fabric,
    }
    fid_domain {
        fid: fid,
        ops: *const fi_ops_domain,
        mr: *const fi_ops_mr,
    }
    fid_mr {
        fid: fid,
        mem_desc: Pointer,
    }
    fid_av {
        fid: fid,
        ops: *const fi_ops_av,
    }
    fid_cq {
        fid: fid,
        ops: *const fi_ops_cq,
    }
    fid_ep {
        fid: fid,
        ops: *const fi_ops_ep,
        cm: *const fi_ops_cm,
        msg: *const fi_ops_msg,
    }

    fi_ops {
        _size: usize,
        close: unsafe extern "C" fn(*mut fid) -> c_int,
        bind: unsafe extern "C" fn(*mut fid, *mut fid, u64) -> c_int,
        control: unsafe extern "C" fn(*mut fid, c_int, Pointer) -> c_int,
    }
    fi_ops_fabric {
        _size: usize,
        domain: Open<fi_info, fid_domain>,
        _passive_ep_eq_and_wait: [usize; 3],
        trywait: unsafe extern "C" fn(*mut fid, *mut *mut fid, c_int) -> c_int,
    }
    fi_ops_domain {
        _size: usize,
        av_open: Open<fi_av_attr, fid_av>,
        cq_open: Open<fi_cq_attr, fid_cq>,
        endpoint: Open<fi_info, fid_ep>,
    }
    fi_ops_mr {
        _size: usize,
        reg: Register,
    }
    fi_ops_av {
        _size: usize,
        insert: unsafe extern "C" fn(*mut fid, *const u8, usize, *mut u64, u64, Pointer) -> c_int,
    }
    fi_ops_cq {
        _size: usize,
        read: unsafe extern "C" fn(*mut fid, *mut fi_cq_msg_entry, usize) -> isize,
        _readfrom: usize,
        readerr: unsafe extern "C" fn(*mut fid, *mut fi_cq_err_entry, u64) -> isize,
        _sread_sreadfrom_and_signal: [usize; 3],
        strerror: unsafe extern "C" fn(*mut fid, c_int, usize, *mut c_char, usize) -> *const c_char,
    }
    fi_ops_ep {
        _size_cancel_and_getopt: [usize; 3],
        setopt: unsafe extern "C" fn(*mut fid, c_int, c_int, *const c_void, usize) -> c_int,
    }
    fi_ops_cm {
        _size_and_setname: [usize; 2],
        getname: unsafe extern "C" fn(*mut fid, *mut u8, *mut usize) -> c_int,
    }
    fi_ops_msg {
        _size_recv_and_recvv: [usize; 3],
        recvmsg: unsafe extern "C" fn(*mut fid, *const fi_msg, u64) -> isize,
        _send_and_sendv: [usize; 2],
        sendmsg: unsafe extern "C" fn(*mut fid, *const fi_msg, u64) -> isize,
    }
}
