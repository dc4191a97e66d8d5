/* An ordinary MPI program that checks what echo_rank returns.
 *
 *     echo_client SMALL_MESSAGES ECHO_RANK...
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define LONGEST (24 << 20)
#define WINDOW 500

enum mode { STANDARD, SYNCHRONOUS, STRIDED_SEND, STRIDED_RECEIVE, MODES };

static int me, checked;
static unsigned char *out, *in;

static void check(int ok, const char *what, int length, int mode) {
    if (!ok) {
        fprintf(stderr, "rank %d: wrong %s for %d bytes in mode %d\n", me, what, length, mode);
        MPI_Abort(WORLD, 1);
    }
}

static void round_trip(int echo, int length, enum mode mode) {
    const int tag = 1 + length % 30000 + (int)mode;
    const int out_step = mode == STRIDED_SEND ? 2 : 1, in_step = mode == STRIDED_RECEIVE ? 2 : 1;
    /* Strided data is blocks with gaps as long as themselves. */
    const int block = length > 0 && length % 64 == 0 ? 64 : 1, blocks = length / block;
    MPI_Datatype strided;
    MPI_Status status;
    int count;

    MPI_Type_vector(blocks, block, 2 * block, MPI_BYTE, &strided);
    MPI_Type_commit(&strided);
    memset(in, 0, (size_t)(unsigned)length * in_step);
    if (mode == STRIDED_SEND) MPI_Send(out, 1, strided, echo, tag, WORLD);
    else if (mode == SYNCHRONOUS) MPI_Ssend(out, length, MPI_BYTE, echo, tag, WORLD);
    else MPI_Send(out, length, MPI_BYTE, echo, tag, WORLD);

    MPI_Probe(echo, MPI_ANY_TAG, WORLD, &status);
    MPI_Get_count(&status, MPI_BYTE, &count);
    check(status.MPI_TAG == tag && count == length, "envelope", length, mode);
    if (mode == STRIDED_RECEIVE) MPI_Recv(in, 1, strided, echo, tag, WORLD, &status);
    else MPI_Recv(in, length, MPI_BYTE, echo, tag, WORLD, &status);
    for (int i = 0; i < blocks; i++) {
        const int at = i * block;
        check(!memcmp(in + at * in_step, out + at * out_step, block), "data", length, mode);
    }
    MPI_Type_free(&strided);
    checked++;
}

/* Sends a window of messages before receiving any. They must come back in order. */
static void burst(int echo, int first, int count, int length) {
    MPI_Request requests[WINDOW];
    MPI_Status status;
    for (int i = 0; i < count; i++)
        MPI_Isend(out + first + i, length, MPI_BYTE, echo, 1 + first + i, WORLD, &requests[i]);
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; i < count; i++, checked++) {
        MPI_Recv(in, length, MPI_BYTE, echo, MPI_ANY_TAG, WORLD, &status);
        check(status.MPI_TAG == 1 + first + i, "order", length, STANDARD);
        check(!memcmp(in, out + first + i, length), "data", length, STANDARD);
    }
}

int main(int argc, char **argv) {
    /* Both sides of each release's eager limit and of the fragment size. */
    static const int lengths[] = {0,     1,      8,      4096,   65456,   65457,  65480,
                                  65481, 131040, 131041, 196609, 1 << 20, LONGEST};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &me);
    out = malloc(2 * LONGEST);
    in = malloc(2 * LONGEST);
    for (unsigned i = 0; i < 2 * LONGEST; i++) out[i] = (i + me) * 2654435761u >> 24;

    for (int argument = 2; argument < argc; argument++) {
        const int echo = atoi(argv[argument]);
        for (size_t i = 0; i < sizeof lengths / sizeof *lengths; i++)
            for (enum mode mode = STANDARD; mode < MODES; mode++) round_trip(echo, lengths[i], mode);
        burst(echo, 0, 8, 300000);
        for (int sent = 0; sent < atoi(argv[1]); sent += WINDOW) burst(echo, sent, WINDOW, 8);
        MPI_Send(NULL, 0, MPI_BYTE, echo, 0, WORLD);
    }
    printf("checked %d\n", checked);
    MPI_Finalize();
    return 0;
}
