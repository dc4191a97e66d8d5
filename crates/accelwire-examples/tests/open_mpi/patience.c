/* Rank 0 of programs that are correct, but need rank 1 to be patient. patience.rs is rank 1.
 *
 *     patience CASE FOLDER
 *
 * Files in FOLDER order the two ranks' steps without an MPI call.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define LARGE (1 << 20)

static unsigned char buf[LARGE];

static void check(int is_right) {
    if (!is_right) MPI_Abort(WORLD, 99);
}

static void create(const char *name) { fclose(fopen(name, "w")); }

/* The pause lets rank 1 get into the call that follows its file. */
static void await_file(const char *name) {
    while (access(name, F_OK)) usleep(10000);
    usleep(300000);
}

/* The barrier's message comes behind all the others. */
static void send_many_then_barrier(int count, int len) {
    MPI_Request *sends = calloc(count, sizeof *sends);
    for (int i = 0; i < count; i++) MPI_Isend(buf, len, MPI_BYTE, 1, i, WORLD, &sends[i]);
    MPI_Barrier(WORLD);
    MPI_Waitall(count, sends, MPI_STATUSES_IGNORE);
    free(sends);
}

static void receive(int len) {
    MPI_Status status;
    int count;
    MPI_Recv(buf, LARGE, MPI_BYTE, 1, 0, WORLD, &status);
    MPI_Get_count(&status, MPI_BYTE, &count);
    check(count == len && buf[0] == 7 && buf[len - 1] == 7);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    const char *name = argv[1];
    check(!chdir(argv[2]));
    if (!strcmp(name, "large_backlog")) send_many_then_barrier(2100, 32 << 10);
    if (!strcmp(name, "small_backlog")) send_many_then_barrier(300000, 16);
    if (!strcmp(name, "late_sender")) {
        await_file("finalizing");
        /* More than the budget, in messages that need no receive on any transport. */
        for (int i = 0; i < 25000; i++) MPI_Send(buf, 3000, MPI_BYTE, 1, 0, WORLD);
    }
    if (!strcmp(name, "last_probe")) receive(8);
    if (!strcmp(name, "late_receiver")) {
        await_file("finalizing");
        receive(LARGE);
    }
    if (!strcmp(name, "first_send")) {
        MPI_Barrier(WORLD);
        receive(8);
        create("received");
    }
    if (!strcmp(name, "dropped_collective")) {
        int sum = 1;
        await_file("finalizing");
        MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, WORLD);
        check(sum == 42);
    }
    if (!strcmp(name, "abort")) receive(8);
    create("finalizing");
    MPI_Finalize();
    puts("finished");
    return 0;
}
