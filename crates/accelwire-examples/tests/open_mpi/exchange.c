/* Every rank sends three synchronous messages to every rank, and checks those that it gets.
 *
 *     exchange send|receive
 *
 * With "receive" it first waits for a message, so that the other end is the one to dial.
 */
#include <mpi.h>
#include <stdio.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define LONGEST (1 << 20)
#define MOST_RANKS 8

static unsigned char out[LONGEST], in[LONGEST];

int main(int argc, char **argv) {
    static const int lengths[] = {0, 1000, LONGEST};
    MPI_Request sends[3 * MOST_RANKS];
    int me, size, count = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &me);
    MPI_Comm_size(WORLD, &size);
    for (int i = 0; i < LONGEST; i++) out[i] = i % 251 + me;
    if (!strcmp(argv[1], "receive")) MPI_Probe(MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);

    for (int n = 0; n < 3; n++)
        for (int rank = 0; rank < size; rank++)
            MPI_Issend(out, lengths[n], MPI_BYTE, rank, lengths[n], WORLD, &sends[count++]);
    for (int n = 0; n < 3; n++)
        for (int rank = 0; rank < size; rank++) {
            MPI_Recv(in, lengths[n], MPI_BYTE, rank, lengths[n], WORLD, MPI_STATUS_IGNORE);
            for (int i = 0; i < lengths[n]; i++)
                if (in[i] != (unsigned char)(i % 251 + rank)) MPI_Abort(WORLD, 1);
        }
    MPI_Waitall(count, sends, MPI_STATUSES_IGNORE);
    puts("exchanged");
    MPI_Finalize();
    return 0;
}
