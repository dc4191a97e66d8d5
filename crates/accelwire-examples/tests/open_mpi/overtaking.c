/* Rank 0 allows overtaking, after which Open MPI stops numbering its messages, and has rank 1 echo some.
 *
 *     overtaking MESSAGES_BEFORE_THE_HINT
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

#define WORLD MPI_COMM_WORLD
#define LONGEST 100000

static int out[LONGEST], in[LONGEST];

static void round_trips(int count) {
    for (int n = 0; n < count; n++) {
        const int length = n % 10 == 9 ? LONGEST : 1;
        out[length - 1] = n + 1;
        MPI_Send(out, length, MPI_INT, 1, 1, WORLD);
        MPI_Recv(in, length, MPI_INT, 1, 1, WORLD, MPI_STATUS_IGNORE);
        if (in[length - 1] != n + 1) MPI_Abort(WORLD, 1);
    }
}

int main(int argc, char **argv) {
    MPI_Info hint;
    MPI_Init(&argc, &argv);
    round_trips(atoi(argv[1]));
    MPI_Info_create(&hint);
    MPI_Info_set(hint, "mpi_assert_allow_overtaking", "true");
    MPI_Comm_set_info(WORLD, hint);
    MPI_Info_free(&hint);
    round_trips(100);
    MPI_Send(NULL, 0, MPI_BYTE, 1, 0, WORLD);
    puts("echoed");
    return MPI_Finalize();
}
