/* Open MPI's side of benches/shared_memory.rs. Each order is "TEST BYTES COUNT", and its answer the
 * seconds per call. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#define WORLD MPI_COMM_WORLD
#define WINDOW 64

static double values[(1 << 20) / 8];
static int me, bytes;

static void pass(int sender, int tag) {
    if (sender == me) MPI_Send(values, bytes, MPI_BYTE, me ^ 1, tag, WORLD);
    else MPI_Recv(values, bytes, MPI_BYTE, me ^ 1, tag, WORLD, MPI_STATUS_IGNORE);
}

static void trip(void) {
    for (int sender = 0; sender < 2 && me < 2; sender++) pass(sender, 0);
}

static void posted(void) {
    MPI_Request requests[WINDOW];
    for (int i = 0; i < WINDOW; i++) {
        if (me == 0) MPI_Isend(&values[i], 8, MPI_BYTE, 1, 1, WORLD, &requests[i]);
        else MPI_Irecv(&values[i], 8, MPI_BYTE, 0, 1, WORLD, &requests[i]);
    }
    MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
    pass(1, 1);
}

static void barrier(void) { MPI_Barrier(WORLD); }

static void allreduce(void) { MPI_Allreduce(MPI_IN_PLACE, values, bytes / 8, MPI_DOUBLE, MPI_SUM, WORLD); }

int main(int argc, char **argv) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    char test[32];
    int count;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &me);
    snprintf(address.sun_path, sizeof address.sun_path, "%s", argv[1]);
    FILE *control = fdopen(socket(AF_UNIX, SOCK_STREAM, 0), "r");
    if (connect(fileno(control), (struct sockaddr *)&address, sizeof address)) return 1;

    while (fscanf(control, "%31s %d %d", test, &bytes, &count) == 3) {
        void (*call)(void) = test[0] == 't' ? trip : test[0] == 'p' ? posted : test[0] == 'b' ? barrier : allreduce;
        memset(values, 0, bytes);
        call();
        const double start = MPI_Wtime();
        for (int i = 0; i < count; i++) call();
        dprintf(fileno(control), "%d %.12f\n", me, (MPI_Wtime() - start) / count);
    }
    return MPI_Finalize();
}
