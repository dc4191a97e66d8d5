/* Jobs that hang as users' jobs do, and some that do not.
 *
 *     faults CASE CULPRIT BYTES [CALL [OTHER_CALL]]
 *
 * Each rank prints "ready" when it comes to the step that may hang.
 */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define IS(text, name) (!strcmp(text, name))

enum { BUFFER_LEN = 32 << 20 };

static const char *const CALLS[] = {"barrier", "bcast",   "reduce",    "allreduce",
                                    "gather",  "scatter", "allgather", "alltoall"};
static char out[BUFFER_LEN], in[BUFFER_LEN];
static int rank, size, culprit, bytes;

static void ready(void) {
    puts("ready");
    fflush(stdout);
}

static void collective(const char *call, int len, int root, MPI_Comm comm) {
    const int n = len / 4;
    if (IS(call, "barrier")) MPI_Barrier(comm);
    if (IS(call, "bcast")) MPI_Bcast(out, n, MPI_INT, root, comm);
    if (IS(call, "reduce")) MPI_Reduce(out, in, n, MPI_INT, MPI_SUM, root, comm);
    if (IS(call, "allreduce")) MPI_Allreduce(out, in, n, MPI_INT, MPI_SUM, comm);
    if (IS(call, "gather")) MPI_Gather(out, n, MPI_INT, in, n, MPI_INT, root, comm);
    if (IS(call, "scatter")) MPI_Scatter(out, n, MPI_INT, in, n, MPI_INT, root, comm);
    if (IS(call, "allgather")) MPI_Allgather(out, n, MPI_INT, in, n, MPI_INT, comm);
    if (IS(call, "alltoall")) MPI_Alltoall(out, n, MPI_INT, in, n, MPI_INT, comm);
}

static void ring(void) {
    MPI_Sendrecv(out, bytes, MPI_BYTE, (rank + 1) % size, 5, in, bytes, MPI_BYTE,
                 (rank + size - 1) % size, 5, WORLD, MPI_STATUS_IGNORE);
}

/* Every collective at several sizes and roots, on the world and on halves that reuse a context. */
static void healthy(void) {
    for (int round = 0; round < 3; round++) {
        MPI_Comm half;
        MPI_Comm_split(WORLD, round == 1 ? rank < size / 2 : rank % 2, -rank, &half);
        for (size_t i = 0; i < sizeof CALLS / sizeof *CALLS; i++) {
            collective(CALLS[i], round == 0 ? 4 : round == 1 ? 200 : bytes, round % size, WORLD);
            collective(CALLS[i], 64, 0, half);
        }
        MPI_Scan(out, in, 1, MPI_INT, MPI_SUM, WORLD);
        ring();
        MPI_Comm_free(&half);
    }
}

static void one_sided(void) {
    MPI_Win window;
    const int next = (rank + 1) % size;
    MPI_Win_create(in, BUFFER_LEN, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Win_fence(0, window);
    MPI_Put(out, bytes, MPI_BYTE, next, 0, bytes, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    MPI_Get(out, bytes, MPI_BYTE, next, 0, bytes, MPI_BYTE, window);
    MPI_Win_fence(0, window);
    MPI_Accumulate(out, 1, MPI_INT, next, 0, 1, MPI_INT, MPI_SUM, window);
    MPI_Win_fence(0, window);
    MPI_Win_free(&window);
    ring();
}

/* These begin on a job that has no connection yet. */
static int run_from_cold(const char *name, const char *call) {
    const int other = culprit == 0;
    if (IS(name, "ring")) {
        ready();
        for (int i = 0; i < 3; i++) ring();
        MPI_Barrier(WORLD);
    } else if (IS(name, "one-way")) {
        ready();
        if (rank == other) MPI_Ssend(out, bytes, MPI_BYTE, culprit, 5, WORLD);
        if (rank == culprit) MPI_Recv(in, bytes, MPI_BYTE, other, 5, WORLD, MPI_STATUS_IGNORE);
    } else if (IS(name, "asleep")) {
        ready();
        if (rank == culprit) pause();
        collective(call, bytes, 0, WORLD);
    } else {
        return 0;
    }
    return 1;
}

static void run(const char *name, const char *call, const char *other_call) {
    const int guilty = rank == culprit, other = culprit == 0;
    MPI_Comm comm = WORLD;
    if (IS(name, "skip-in-half")) MPI_Comm_split(WORLD, rank % 2, rank, &comm);
    for (int i = 0; i < 3; i++) {
        collective("allreduce", 4, 0, WORLD);
        MPI_Barrier(WORLD);
    }
    ready();
    if (IS(name, "healthy")) healthy();
    if (IS(name, "one-sided")) one_sided();
    if ((IS(name, "skip") || IS(name, "skip-in-half")) && !guilty) collective(call, bytes, 0, comm);
    if (IS(name, "mismatch")) collective(guilty ? other_call : call, bytes, culprit, WORLD);
    if (IS(name, "send-send") && (guilty || rank == other))
        MPI_Send(out, bytes, MPI_BYTE, guilty ? other : culprit, 7, WORLD);
    if (IS(name, "send-ring")) MPI_Send(out, bytes, MPI_BYTE, (rank + 1) % size, 7, WORLD);
    if (IS(name, "wrong-tag") && rank == other) MPI_Send(out, bytes, MPI_BYTE, culprit, 7, WORLD);
    if (IS(name, "wrong-tag") && guilty)
        MPI_Recv(in, bytes, MPI_BYTE, other, 8, WORLD, MPI_STATUS_IGNORE);
    if (IS(name, "killed") || IS(name, "stopped") || IS(name, "slow"))
        for (int i = 0; i < 8; i++) {
            if (guilty && IS(name, "slow")) usleep(150000);
            /* On Ctrl-C, mpirun first sends SIGCONT. */
            while (guilty && i == 5 && !IS(name, "slow")) raise(IS(name, "killed") ? SIGKILL : SIGSTOP);
            if (IS(call, "ring")) ring();
            else collective(call, bytes, 0, WORLD);
        }
    while (IS(name, "busy")) {
        usleep(20000);
        ring();
        collective(call, bytes, 0, WORLD);
    }
    if (IS(name, "flood")) {
        if (rank == other) MPI_Send(out, 1, MPI_BYTE, culprit, 6, WORLD);
        if (guilty) MPI_Recv(in, 1, MPI_BYTE, other, 6, WORLD, MPI_STATUS_IGNORE), pause();
        usleep(300000);
        for (int i = 0; rank == other && i < 4000; i++)
            MPI_Send(out, bytes, MPI_BYTE, culprit, 7, WORLD);
    }
}

int main(int argc, char **argv) {
    if (argc < 4) return EXIT_FAILURE;
    const char *call = argc > 4 ? argv[4] : "allreduce", *other_call = argc > 5 ? argv[5] : "bcast";
    culprit = atoi(argv[2]);
    bytes = atoi(argv[3]);
    alarm(200); /* A rank must not spin for ever if its test is killed. */
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    if (!run_from_cold(argv[1], call)) run(argv[1], call, other_call);
    return MPI_Finalize();
}
