/* Open MPI's side of ../collectives.rs. Each order is "TEST COUNT", and its answer the seconds per call. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#define LARGE ((1 << 20) / 8)

static double large[LARGE];

static void call(const char *test) {
    double small = 1;
    if (!strcmp(test, "barrier")) MPI_Barrier(MPI_COMM_WORLD);
    else if (!strcmp(test, "small")) MPI_Allreduce(MPI_IN_PLACE, &small, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    else if (!strcmp(test, "allreduce")) MPI_Allreduce(MPI_IN_PLACE, large, LARGE, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    else MPI_Bcast(large, LARGE, MPI_DOUBLE, 0, MPI_COMM_WORLD);
}

int main(int argc, char **argv) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    char test[32];
    int rank, count;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    strncpy(address.sun_path, argv[1], sizeof address.sun_path - 1);
    FILE *control = fdopen(socket(AF_UNIX, SOCK_STREAM, 0), "r");
    if (connect(fileno(control), (struct sockaddr *)&address, sizeof address)) return 1;

    while (fscanf(control, "%31s %d", test, &count) == 2) {
        for (int i = 0; i < LARGE; i++) large[i] = 1;
        MPI_Barrier(MPI_COMM_WORLD);
        const double start = MPI_Wtime();
        for (int i = 0; i < count; i++) call(test);
        MPI_Barrier(MPI_COMM_WORLD);
        dprintf(fileno(control), "%d %.12f\n", rank, (MPI_Wtime() - start) / count);
    }
    return MPI_Finalize();
}
