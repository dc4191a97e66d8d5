/* What scripted_rank.c leaves out: every type and reduction, NaNs and signed zeros, ranks with no
 * colour, and a context id that is refused. live_ompi/corners.rs does the same.
 *
 * Rank n writes the bytes of each result, one result after another, to $HOME/corners.n. */
#include <math.h>
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define LENGTH(array) (int)(sizeof(array) / sizeof *(array))
#define WORLD MPI_COMM_WORLD
#define MOST 4099

static const int counts[] = {1, 3, 37, 600, MOST};
static int rank, size, step;
static FILE *results;

/* A quarter are 0, and the others fill all 64 bits. */
static uint64_t bits(int i) {
    const uint64_t x = (rank * 7919u + i * 104729u + step * 31u + 1) * 0x9e3779b97f4a7c15u;
    return (x ^ x >> 29) % 4 ? (x ^ x >> 29) * 0x9e3779b97f4a7c15u : 0;
}

static double awkward(int i) {
    const double choices[] = {0.0, -0.0, NAN, 0.0, -0.0, 1.5, -2.25};
    return choices[bits(i) % LENGTH(choices)];
}

static void reduce(const void *in, int count, MPI_Datatype type, int width, MPI_Op op) {
    static uint64_t out[MOST];
    MPI_Allreduce(in, out, count, type, op, WORLD);
    fwrite(out, width, count, results);
    MPI_Reduce(in, out, count, type, op, step % size, WORLD);
    if (rank == step % size) fwrite(out, width, count, results);
    step++;
}

#define REDUCE_ALL(T, type, op_count, make)                     \
    for (int op = 0; op < op_count; op++)                       \
        for (int n = 0; n < LENGTH(counts); n++) {              \
            static T in[MOST];                                  \
            for (int i = 0; i < counts[n]; i++) in[i] = make(i); \
            reduce(in, counts[n], type, sizeof(T), ops[op]);    \
        }

static MPI_Comm split_off(int parity) {
    MPI_Comm made;
    MPI_Comm_split(WORLD, rank % 2 == parity ? 0 : MPI_UNDEFINED, 0, &made);
    return made;
}

static void sum_ranks(MPI_Comm comm) {
    int sum;
    if (comm == MPI_COMM_NULL) return;
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm);
    fwrite(&sum, sizeof sum, 1, results);
}

int main(int argc, char **argv) {
    const MPI_Op ops[] = {MPI_MIN, MPI_MAX, MPI_SUM, MPI_PROD, MPI_BAND, MPI_BOR, MPI_BXOR, MPI_LAND, MPI_LOR, MPI_LXOR};
    char path[4096];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    snprintf(path, sizeof path, "%s/corners.%d", getenv("HOME"), rank);
    results = fopen(path, "w");

    REDUCE_ALL(uint8_t, MPI_UINT8_T, 10, bits)
    REDUCE_ALL(int8_t, MPI_INT8_T, 10, bits)
    REDUCE_ALL(uint16_t, MPI_UINT16_T, 10, bits)
    REDUCE_ALL(int16_t, MPI_INT16_T, 10, bits)
    REDUCE_ALL(uint32_t, MPI_UINT32_T, 10, bits)
    REDUCE_ALL(int32_t, MPI_INT32_T, 10, bits)
    REDUCE_ALL(uint64_t, MPI_UINT64_T, 10, bits)
    REDUCE_ALL(int64_t, MPI_INT64_T, 10, bits)
    REDUCE_ALL(float, MPI_FLOAT, 4, awkward)
    REDUCE_ALL(double, MPI_DOUBLE, 4, awkward)

    /* The even ranks end with id 3 and the odd ones with 4, so the odd refuse the last dup's first choice. */
    MPI_Comm first, last;
    MPI_Comm_dup(WORLD, &first);
    const MPI_Comm odd = split_off(1);
    MPI_Comm_free(&first);
    const MPI_Comm even = split_off(0);
    MPI_Comm_dup(WORLD, &last);
    sum_ranks(odd);
    sum_ranks(even);
    sum_ranks(last);

    fclose(results);
    return MPI_Finalize();
}
