/* A three-rank job for the live tests of `accelwire mpi inspect`.
 *
 *     hang          rank 1 sends 1 MiB with tag 42 to rank 2, which waits for tag 43
 *     hang clean    the same with the right tag, so that the job ends
 */
#include <mpi.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LARGE = 1 << 20, WINDOW = 8, STUCK_TAG = 42, LAST_TAG = 99 };

static unsigned char out[WINDOW][LARGE], in[LARGE];

/* Each rank sends the next one a window of large messages, the nth filled with the byte n. They
 * all land in one buffer, as in the usual bandwidth benchmarks. */
static void ring(int rank, int ranks) {
    MPI_Request requests[2 * WINDOW];
    for (int n = 0; n < WINDOW; n++) {
        memset(out[n], n, LARGE);
        MPI_Irecv(in, LARGE, MPI_BYTE, (rank + ranks - 1) % ranks, n, MPI_COMM_WORLD, &requests[n]);
        MPI_Isend(out[n], LARGE, MPI_BYTE, (rank + 1) % ranks, n, MPI_COMM_WORLD,
                  &requests[WINDOW + n]);
    }
    for (int n = 0; n < 2 * WINDOW; n++) MPI_Wait(&requests[n], MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
    int rank, ranks, clean = argc > 1 && !strcmp(argv[1], "clean");
    alarm(120); /* A rank must not spin for ever if its test is killed. */
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    ring(rank, ranks);
    MPI_Barrier(MPI_COMM_WORLD);

    if (rank == 1) {
        MPI_Request request;
        MPI_Isend(out[0], LARGE, MPI_BYTE, 2, STUCK_TAG, MPI_COMM_WORLD, &request);
        /* The test stops the capture when it sees this one. */
        if (!clean) MPI_Send(NULL, 0, MPI_BYTE, 2, LAST_TAG, MPI_COMM_WORLD);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else if (rank == 2) {
        MPI_Recv(in, LARGE, MPI_BYTE, 1, clean ? STUCK_TAG : STUCK_TAG + 1, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1) MPI_Send(NULL, 0, MPI_BYTE, 2, LAST_TAG, MPI_COMM_WORLD);
    if (rank == 2) MPI_Recv(NULL, 0, MPI_BYTE, 1, LAST_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Finalize();
    return EXIT_SUCCESS;
}
