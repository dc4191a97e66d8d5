// Stands in for libfabric.so.1 with an `efa` provider, between endpoints of one process and one
// thread. It behaves as the release in STAND_IN_RELEASE does, where releases differ:
//
//   up to 1.9     no message prefix
//   1.10 to 1.13  no FI_OPT_EFA_RNR_RETRY
//   before 1.22   a zero-copy receive counts the prefix in its length; no other receive does
//   1.22 to 2.5   a zero-copy receiver aborts at an SDK's packet, which every packet is taken for
//
// Like the card, it reorders messages and enforces registration. STAND_IN_FAULT may be `blocked`,
// for a security group that drops everything, or `close`, for an endpoint that cannot be closed.

#include <assert.h>
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum { MTU = 8928, PREFIX = 176, QUEUE = 256, ENDPOINTS = 64, UNRESPONSIVE = 15 };

struct transfer {
  char *bytes;
  size_t length;
  void *context;
};

struct queue {
  struct fid_cq fid;
  struct fi_cq_msg_entry entries[2 * QUEUE];
  size_t count;
  struct endpoint *endpoint;
};

struct endpoint {
  struct fid_ep fid;
  struct queue *queue;
  size_t index, prefix, peer;
  bool zero_copy;
  struct transfer sends[QUEUE], receives[QUEUE];
  size_t send_count, receive_count;
};

struct region {
  struct fid_mr fid;
  const char *start;
  size_t length;
};

static struct endpoint *endpoints[ENDPOINTS];
static size_t endpoint_count;

static bool has_fault(const char *name) {
  const char *fault = getenv("STAND_IN_FAULT");
  return fault && strcmp(fault, name) == 0;
}

uint32_t fi_version(void) {
  char *rest;
  unsigned long major = strtoul(getenv("STAND_IN_RELEASE"), &rest, 10);
  return FI_VERSION(major, strtoul(rest + 1, NULL, 10));
}

static bool is_from(unsigned major, unsigned minor) {
  return fi_version() >= FI_VERSION(major, minor);
}

const char *fi_strerror(int code) { return strerror(code); }

struct fi_info *fi_dupinfo(const struct fi_info *info) {
  assert(!info);
  struct all {
    struct fi_info info;
    struct fi_tx_attr tx;
    struct fi_rx_attr rx;
    struct fi_ep_attr ep;
    struct fi_domain_attr domain;
    struct fi_fabric_attr fabric;
  } *all = calloc(1, sizeof *all);
  all->info = (struct fi_info){.tx_attr = &all->tx,
                               .rx_attr = &all->rx,
                               .ep_attr = &all->ep,
                               .domain_attr = &all->domain,
                               .fabric_attr = &all->fabric};
  return &all->info;
}

void fi_freeinfo(struct fi_info *info) { free(info); }

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
               const struct fi_info *hints, struct fi_info **out) {
  static struct fi_link_attr link = {.mtu = MTU};
  static struct fid_nic nic = {.link_attr = &link};
  const char *name = hints->fabric_attr->prov_name;
  if (version > fi_version()) return -FI_ENOSYS;
  if ((name && strcmp(name, "efa") != 0) || node || service || flags) return -FI_ENODATA;
  struct fi_info *info = *out = fi_dupinfo(NULL);
  info->nic = &nic;
  info->fabric_attr->prov_name = "efa";
  info->tx_attr->size = info->rx_attr->size = QUEUE;
  info->tx_attr->msg_order = info->rx_attr->msg_order = FI_ORDER_SAS;
  info->ep_attr->max_msg_size = SIZE_MAX;
  if (is_from(1, 10) && hints->mode & FI_MSG_PREFIX) {
    info->mode = FI_MSG_PREFIX;
    info->ep_attr->msg_prefix_size = PREFIX;
  }
  return 0;
}

static int close_object(struct fid *fid) {
  if (fid->fclass == FI_CLASS_EP) {
    if (has_fault("close")) return -FI_EBUSY;
    endpoints[((struct endpoint *)fid)->index] = NULL;
  }
  free(fid);
  return 0;
}

// An endpoint that is still open still owns its buffers.
__attribute__((destructor)) static void use_posted_buffers(void) {
  for (size_t e = 0; e < endpoint_count; e++)
    for (size_t r = 0; endpoints[e] && r < endpoints[e]->receive_count; r++)
      memset(endpoints[e]->receives[r].bytes, 1, endpoints[e]->receives[r].length);
}

static int bind_object(struct fid *fid, struct fid *other, uint64_t flags) {
  if (other->fclass == FI_CLASS_CQ && flags) {
    ((struct endpoint *)fid)->queue = (struct queue *)other;
    ((struct queue *)other)->endpoint = (struct endpoint *)fid;
  }
  return 0;
}

static int control(struct fid *fid, int command, void *argument) {
  return fid->fclass == FI_CLASS_EP && command == FI_ENABLE && !argument ? 0 : -FI_ENOSYS;
}

static void *new_object(size_t size, size_t class) {
  static struct fi_ops ops = {.close = close_object, .bind = bind_object, .control = control};
  struct fid *fid = calloc(1, size);
  *fid = (struct fid){.fclass = class, .ops = &ops};
  return fid;
}

static void complete(struct endpoint *endpoint, void *context, size_t length) {
  struct queue *queue = endpoint->queue;
  assert(queue->count < 2 * QUEUE);
  queue->entries[queue->count++] = (struct fi_cq_msg_entry){.op_context = context, .len = length};
}

// The newest send goes first. The prefix is never on the wire.
static void deliver(struct endpoint *from) {
  struct endpoint *to = endpoints[from->peer];
  while (to && from->send_count && to->receive_count) {
    struct transfer send = from->sends[--from->send_count];
    struct transfer receive = to->receives[--to->receive_count];
    size_t length = send.length - from->prefix;
    if (to->zero_copy && is_from(1, 22) && !is_from(2, 6)) abort();
    assert(receive.length >= MTU && to->prefix + length <= receive.length);
    memcpy(receive.bytes + to->prefix, send.bytes + from->prefix, length);
    complete(to, receive.context, length + (to->zero_copy && !is_from(1, 22) ? to->prefix : 0));
    complete(from, send.context, 0);
  }
}

static ssize_t read_queue(struct fid_cq *fid, void *out, size_t count) {
  struct queue *queue = (struct queue *)fid;
  if (has_fault("blocked") && queue->endpoint->send_count) return -FI_EAVAIL;
  deliver(queue->endpoint);
  if (!queue->count) return -FI_EAGAIN;
  count = count < queue->count ? count : queue->count;
  memcpy(out, queue->entries, count * sizeof *queue->entries);
  queue->count -= count;
  memmove(queue->entries, queue->entries + count, queue->count * sizeof *queue->entries);
  return (ssize_t)count;
}

static ssize_t read_error(struct fid_cq *, struct fi_cq_err_entry *entry, uint64_t) {
  *entry = (struct fi_cq_err_entry){.err = FI_EIO, .prov_errno = UNRESPONSIVE};
  return 1;
}

static const char *explain(struct fid_cq *, int code, const void *, char *, size_t) {
  return code == UNRESPONSIVE ? "the remote is unresponsive" : NULL;
}

static ssize_t post(struct transfer *list, size_t *count, const struct fi_msg *message) {
  const struct region *region = message->desc[0];
  char *bytes = message->msg_iov->iov_base;
  size_t length = message->msg_iov->iov_len;
  assert(bytes >= region->start && bytes + length <= region->start + region->length);
  if (*count == QUEUE) return -FI_EAGAIN;
  list[(*count)++] = (struct transfer){bytes, length, message->context};
  return 0;
}

static ssize_t send_message(struct fid_ep *fid, const struct fi_msg *message, uint64_t) {
  struct endpoint *endpoint = (struct endpoint *)fid;
  assert(message->msg_iov->iov_len <= MTU - (endpoint->prefix ? PREFIX : 64));
  endpoint->peer = message->addr;
  return post(endpoint->sends, &endpoint->send_count, message);
}

static ssize_t receive_message(struct fid_ep *fid, const struct fi_msg *message, uint64_t) {
  struct endpoint *endpoint = (struct endpoint *)fid;
  return post(endpoint->receives, &endpoint->receive_count, message);
}

static int set_option(fid_t, int, int, const void *, size_t) {
  return is_from(1, 14) ? 0 : is_from(1, 12) ? -FI_ENOSYS : -FI_ENOPROTOOPT;
}

// A link-local device GID, and the queue pair's number.
static int get_name(fid_t fid, void *out, size_t *length) {
  unsigned char name[32] = {0xfe, 0x80, [16] = ((struct endpoint *)fid)->index};
  memcpy(out, name, *length = sizeof name);
  return 0;
}

static int open_endpoint(struct fid_domain *, struct fi_info *info, struct fid_ep **out, void *) {
  static struct fi_ops_ep ops = {.setopt = set_option};
  static struct fi_ops_cm cm = {.getname = get_name};
  static struct fi_ops_msg msg = {.sendmsg = send_message, .recvmsg = receive_message};
  if (endpoint_count == ENDPOINTS) return -FI_ENOMEM;
  struct endpoint *endpoint = new_object(sizeof *endpoint, FI_CLASS_EP);
  endpoint->fid.ops = &ops;
  endpoint->fid.cm = &cm;
  endpoint->fid.msg = &msg;
  endpoint->prefix = info->ep_attr->msg_prefix_size;
  endpoint->zero_copy =
      endpoint->prefix && !info->rx_attr->msg_order && info->ep_attr->max_msg_size <= MTU - PREFIX;
  endpoints[endpoint->index = endpoint_count++] = endpoint;
  *out = &endpoint->fid;
  return 0;
}

static int open_queue(struct fid_domain *, struct fi_cq_attr *attr, struct fid_cq **out, void *) {
  static struct fi_ops_cq ops = {.read = read_queue, .readerr = read_error, .strerror = explain};
  if (attr->wait_obj != FI_WAIT_NONE) return -FI_ENOSYS;
  *out = new_object(sizeof(struct queue), FI_CLASS_CQ);
  (*out)->ops = &ops;
  return 0;
}

static int insert(struct fid_av *, const void *name, size_t, fi_addr_t *out, uint64_t, void *) {
  *out = ((const unsigned char *)name)[16];
  return *(const unsigned char *)name == 0xfe;
}

static int open_addresses(struct fid_domain *, struct fi_av_attr *, struct fid_av **out, void *) {
  static struct fi_ops_av ops = {.insert = insert};
  *out = new_object(sizeof **out, FI_CLASS_AV);
  (*out)->ops = &ops;
  return 0;
}

static int open_region(struct fid *, const void *start, size_t length, uint64_t, uint64_t, uint64_t,
                       uint64_t, struct fid_mr **out, void *) {
  struct region *region = new_object(sizeof *region, FI_CLASS_MR);
  region->fid.mem_desc = region;
  region->start = start;
  region->length = length;
  *out = &region->fid;
  return 0;
}

static int open_domain(struct fid_fabric *, struct fi_info *, struct fid_domain **out, void *) {
  static struct fi_ops_domain ops = {
      .av_open = open_addresses, .cq_open = open_queue, .endpoint = open_endpoint};
  static struct fi_ops_mr mr = {.reg = open_region};
  *out = new_object(sizeof **out, FI_CLASS_DOMAIN);
  (*out)->ops = &ops;
  (*out)->mr = &mr;
  return 0;
}

int fi_fabric(struct fi_fabric_attr *, struct fid_fabric **out, void *) {
  static struct fi_ops_fabric ops = {.domain = open_domain};
  *out = new_object(sizeof **out, FI_CLASS_FABRIC);
  (*out)->ops = &ops;
  return 0;
}
