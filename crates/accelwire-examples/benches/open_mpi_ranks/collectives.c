/* Open MPI's side of benches/collectives.rs. Each order is "TEST BYTES REPEATS", and its answer the seconds per call. */
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

#define WORLD MPI_COMM_WORLD
#define TEST(name, call) if (!strcmp(test, name)) { for (int i = 0; i < repeats; i++) { call; } return; }
#define STARTED(name, call, ...) TEST(name, call(__VA_ARGS__, &request); MPI_Wait(&request, MPI_STATUS_IGNORE))

/* Room for a MiB of doubles, each with a second part. */
static double in[1 << 18], out[1 << 18];
static MPI_Op commutative, ordered;
static MPI_Group everyone;

static void add(void *a, void *b, int *count, MPI_Datatype *type) {
    const double *restrict left = a;
    double *restrict right = b;
    for (int i = 0, n = *count; i < n; i++) right[i] += left[i];
    (void)type;
}

/* `count` is the total of the shares, where there are any. */
static void run(const char *test, int count, int repeats, int size) {
    const int share = (count + size - 1) / size;
    const MPI_Datatype t = MPI_DOUBLE;
    int counts[size];
    MPI_Request request;
    MPI_Comm made;
    for (int i = 0; i < size; i++) counts[i] = share;
    TEST("barrier", MPI_Barrier(WORLD))
    TEST("create", MPI_Comm_create(WORLD, everyone, &made); MPI_Comm_free(&made))
    TEST("split_type", MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &made); MPI_Comm_free(&made))
    TEST("allreduce", MPI_Allreduce(MPI_IN_PLACE, out, count, t, MPI_SUM, WORLD))
    TEST("bcast", MPI_Bcast(out, count, t, 0, WORLD))
    TEST("scan", MPI_Scan(MPI_IN_PLACE, out, count, t, MPI_SUM, WORLD))
    TEST("exscan", MPI_Exscan(in, out, count, t, MPI_SUM, WORLD))
    TEST("reduce_scatter", MPI_Reduce_scatter(in, out, counts, t, MPI_SUM, WORLD))
    TEST("reduce_scatter_block", MPI_Reduce_scatter_block(in, out, share, t, MPI_SUM, WORLD))
    TEST("alltoall_in_place", MPI_Alltoall(MPI_IN_PLACE, share, t, out, share, t, WORLD))
    TEST("allreduce_minloc", MPI_Allreduce(MPI_IN_PLACE, out, count, MPI_DOUBLE_INT, MPI_MINLOC, WORLD))
    TEST("allreduce_complex", MPI_Allreduce(MPI_IN_PLACE, out, count, MPI_C_DOUBLE_COMPLEX, MPI_SUM, WORLD))
    TEST("allreduce_user", MPI_Allreduce(MPI_IN_PLACE, out, count, t, commutative, WORLD))
    TEST("allreduce_ordered", MPI_Allreduce(MPI_IN_PLACE, out, count, t, ordered, WORLD))
    STARTED("ibarrier", MPI_Ibarrier, WORLD)
    STARTED("ibcast", MPI_Ibcast, out, count, t, 0, WORLD)
    STARTED("ireduce", MPI_Ireduce, in, out, count, t, MPI_SUM, 0, WORLD)
    STARTED("iallreduce", MPI_Iallreduce, in, out, count, t, MPI_SUM, WORLD)
    STARTED("igather", MPI_Igather, in, share, t, out, share, t, 0, WORLD)
    STARTED("iscatter", MPI_Iscatter, in, share, t, out, share, t, 0, WORLD)
    STARTED("iallgather", MPI_Iallgather, in, share, t, out, share, t, WORLD)
    STARTED("ialltoall", MPI_Ialltoall, in, share, t, out, share, t, WORLD)
    STARTED("iscan", MPI_Iscan, MPI_IN_PLACE, out, count, t, MPI_SUM, WORLD)
    STARTED("iexscan", MPI_Iexscan, in, out, count, t, MPI_SUM, WORLD)
    STARTED("ireduce_scatter_block", MPI_Ireduce_scatter_block, in, out, share, t, MPI_SUM, WORLD)
    MPI_Abort(WORLD, 2);
}

int main(int argc, char **argv) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    char test[32];
    int rank, size, bytes, repeats;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    MPI_Comm_group(WORLD, &everyone);
    MPI_Op_create(add, 1, &commutative);
    MPI_Op_create(add, 0, &ordered);
    strncpy(address.sun_path, argv[1], sizeof address.sun_path - 1);
    FILE *control = fdopen(socket(AF_UNIX, SOCK_STREAM, 0), "r");
    if (connect(fileno(control), (struct sockaddr *)&address, sizeof address)) return 1;

    while (fscanf(control, "%31s %d %d", test, &bytes, &repeats) == 3) {
        /* Untouched pages would all be one page of zeros, which is always in the cache. */
        memset(in, 0, 2 * bytes), memset(out, 0, 2 * bytes);
        MPI_Barrier(WORLD);
        const double start = MPI_Wtime();
        run(test, bytes / 8, repeats, size);
        MPI_Barrier(WORLD);
        dprintf(fileno(control), "%d %.12f\n", rank, (MPI_Wtime() - start) / repeats);
    }
    return MPI_Finalize();
}
