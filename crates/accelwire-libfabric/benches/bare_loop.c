/* The least that libfabric needs to move messages: no CDI, no copies, and both ends spin.
 *
 *   bare_loop PROVIDER manual|auto WINDOW MESSAGE_BYTES COUNT
 *
 * A child sends COUNT messages to its parent, which prints the bytes a second that it received. */

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define CHECK(call)                                                    \
    do {                                                               \
        long status = (call);                                          \
        if (status < 0) {                                              \
            fprintf(stderr, "%s: %s\n", #call, fi_strerror(-status));  \
            exit(1);                                                   \
        }                                                              \
    } while (0)

enum { BATCH = 64, WARM_UP = 1000, DEADLINE_SECONDS = 3 };

static struct fid_av *addresses;
static struct fid_cq *queue;
static struct fid_ep *endpoint;

static void open_endpoint(const char *provider, int manual)
{
    struct fi_info *hints = fi_allocinfo(), *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fi_av_attr table = {.type = FI_AV_TABLE, .count = 1};
    struct fi_cq_attr entries = {.size = 1024, .format = FI_CQ_FORMAT_MSG};

    hints->caps = FI_MSG;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->data_progress = manual ? FI_PROGRESS_MANUAL : FI_PROGRESS_AUTO;
    hints->fabric_attr->prov_name = strdup(provider);
    CHECK(fi_getinfo(FI_VERSION(1, 9), "127.0.0.1", NULL, FI_SOURCE, hints, &info));
    CHECK(fi_fabric(info->fabric_attr, &fabric, NULL));
    CHECK(fi_domain(fabric, info, &domain, NULL));
    CHECK(fi_av_open(domain, &table, &addresses, NULL));
    CHECK(fi_cq_open(domain, &entries, &queue, NULL));
    CHECK(fi_endpoint(domain, info, &endpoint, NULL));
    CHECK(fi_ep_bind(endpoint, &addresses->fid, 0));
    CHECK(fi_ep_bind(endpoint, &queue->fid, FI_SEND | FI_RECV));
    CHECK(fi_enable(endpoint));
}

static long read_completions(struct fi_cq_msg_entry *entries)
{
    long count = fi_cq_read(queue, entries, BATCH);
    if (count == -FI_EAGAIN) {
        /* It costs little, and saves a time slice if both ends share a core. */
        sched_yield();
        return 0;
    }
    CHECK(count);
    return count;
}

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

static void transmit(const char *name, long window, size_t size, long count)
{
    struct fi_cq_msg_entry entries[BATCH];
    char *message = calloc(1, size);
    long sent = 0, completed = 0;
    fi_addr_t peer;

    CHECK(fi_av_insert(addresses, name, 1, &peer, 0, NULL));
    while (completed < count) {
        while (sent < count && sent - completed < window) {
            long result = fi_send(endpoint, message, size, NULL, peer, NULL);
            if (result == -FI_EAGAIN)
                break;
            CHECK(result);
            sent++;
        }
        completed += read_completions(entries);
    }
}

static void receive(long buffer_count, size_t size, long count)
{
    struct fi_cq_msg_entry entries[BATCH];
    char *buffers = calloc(buffer_count, size);
    long received = 0;
    double start = 0;

    for (char *buffer = buffers; buffer < buffers + buffer_count * size; buffer += size)
        CHECK(fi_recv(endpoint, buffer, size, NULL, FI_ADDR_UNSPEC, buffer));
    while (received < count) {
        for (long i = 0, done = read_completions(entries); i < done; i++) {
            void *buffer = entries[i].op_context;
            CHECK(fi_recv(endpoint, buffer, size, NULL, FI_ADDR_UNSPEC, buffer));
            if (++received == WARM_UP)
                start = seconds();
        }
    }
    printf("%.0f\n", (count - WARM_UP) * size / (seconds() - start));
    /* The last acknowledgements go out only while the queue is read. */
    while (waitpid(-1, NULL, WNOHANG) == 0)
        fi_cq_read(queue, entries, BATCH);
}

int main(int argc, char **argv)
{
    char name[32] = {0};
    size_t name_length = sizeof name;
    int channel[2];

    if (argc != 6 || pipe(channel) != 0)
        return 2;
    size_t size = atol(argv[4]);
    long count = WARM_UP + atol(argv[5]);
    pid_t child = fork();
    CHECK(child);
    open_endpoint(argv[1], strcmp(argv[2], "manual") == 0);
    /* `sockets` can hang for good. */
    alarm(DEADLINE_SECONDS);
    if (child == 0) {
        CHECK(read(channel[0], name, sizeof name));
        transmit(name, atol(argv[3]), size, count);
    } else {
        CHECK(fi_getname(&endpoint->fid, name, &name_length));
        CHECK(write(channel[1], name, sizeof name));
        receive(2 * atol(argv[3]), size, count);
    }
    fflush(stdout);
    _exit(0);
}
