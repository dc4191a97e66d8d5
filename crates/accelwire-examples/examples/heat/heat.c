/* The same program as main.rs, for Open MPI: mpicc -O2 -o heat_c heat.c -lm */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>

#define ROWS 8
#define COLUMNS 32
#define TOLERANCE 0.01

static double band[ROWS + 2][COLUMNS], old[ROWS + 2][COLUMNS];

static void exchange(int neighbour, int edge, int halo) {
    MPI_Sendrecv(band[edge], COLUMNS, MPI_DOUBLE, neighbour, 0, band[halo], COLUMNS, MPI_DOUBLE,
                 neighbour, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static double relax(void) {
    double change = 0;
    memcpy(old, band, sizeof band);
    for (int i = 1; i <= ROWS; i++)
        for (int j = 1; j < COLUMNS - 1; j++) {
            band[i][j] = (old[i - 1][j] + old[i + 1][j] + old[i][j - 1] + old[i][j + 1]) / 4;
            change += fabs(band[i][j] - old[i][j]);
        }
    return change;
}

int main(int argc, char **argv) {
    int rank, size, steps = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank == 0)
        for (int j = 0; j < COLUMNS; j++) band[0][j] = 100;

    double residual = INFINITY;
    for (; residual > TOLERANCE; steps++) {
        if (rank > 0) exchange(rank - 1, 1, 0);
        if (rank + 1 < size) exchange(rank + 1, ROWS, ROWS + 1);
        residual = relax();
        MPI_Allreduce(MPI_IN_PLACE, &residual, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }

    double ours[ROWS], middle_column[ROWS * size];
    for (int i = 0; i < ROWS; i++) ours[i] = band[i + 1][COLUMNS / 2];
    MPI_Gather(ours, ROWS, MPI_DOUBLE, middle_column, ROWS, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    if (rank == 0)
        printf("%d steps, residual %.20f, centre %.17f\n", steps, residual, middle_column[ROWS * size / 2]);
    return MPI_Finalize();
}
