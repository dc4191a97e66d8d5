/* Open MPI's side of the benchmark. rank.rs is ours, and does the same.
 *
 * Each rank sleeps on a Unix socket until it is told "TEST COUNT", and answers with one figure.
 */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define LARGE (1 << 20)
#define SMALL_WINDOW 64
#define LARGE_WINDOW 8
#define MATCHES 20

static int me, size, other;
static char *buffer;

static void send_small(int to, int tag) { MPI_Send(buffer, 8, MPI_BYTE, to, tag, WORLD); }

static void receive_small(int from, int tag) {
    MPI_Recv(buffer, 8, MPI_BYTE, from, tag, WORLD, MPI_STATUS_IGNORE);
}

static void round_trip(void) {
    if (me % 2 == 0) send_small(other, 0);
    receive_small(other, 0);
    if (me % 2 == 1) send_small(other, 0);
}

static double latency(int count) {
    const double start = MPI_Wtime();
    for (int i = 0; i < count; i++) round_trip();
    return (MPI_Wtime() - start) / count / 2;
}

/* Seconds for a step in which every rank sends to the next. */
static double shift(int count) {
    const double start = MPI_Wtime();
    for (int i = 0; i < count; i++) {
        send_small((me + 1) % size, 2);
        receive_small((me + size - 1) % size, 2);
    }
    return (MPI_Wtime() - start) / count;
}

/* Seconds for each hop of one message that goes round all the ranks. */
static double token(int count) {
    const double start = MPI_Wtime();
    for (int i = 0; i < count; i++) {
        if (me == 0) send_small(1, 2);
        receive_small((me + size - 1) % size, 2);
        if (me != 0) send_small((me + 1) % size, 2);
    }
    return (MPI_Wtime() - start) / count / size;
}

/* The share of a core that rank 0 uses while it waits for a message. */
static double idle(int milliseconds) {
    const clock_t start = clock();
    if (me == 1) usleep(milliseconds * 1000);
    round_trip();
    return (double)(clock() - start) / CLOCKS_PER_SEC / (milliseconds * 1e-3);
}

/* Messages per second. The receiver answers each window. */
static double windows(int count, int window, int length) {
    MPI_Request requests[SMALL_WINDOW];
    const double start = MPI_Wtime();
    for (int done = 0; done < count; done += window) {
        for (int i = 0; i < window; i++) {
            char *at = buffer + i * length;
            if (me == 0) MPI_Isend(at, length, MPI_BYTE, other, 1, WORLD, &requests[i]);
            else MPI_Irecv(at, length, MPI_BYTE, other, 1, WORLD, &requests[i]);
        }
        MPI_Waitall(window, requests, MPI_STATUSES_IGNORE);
        if (me == 0) receive_small(other, 0);
        else send_small(other, 0);
    }
    return count / (MPI_Wtime() - start);
}

static double one_at_a_time(int count) {
    const double start = MPI_Wtime();
    for (int i = 0; i < count; i++) {
        if (me == 0) send_small(other, 1);
        else receive_small(other, 1);
    }
    round_trip();
    return count / (MPI_Wtime() - start);
}

/* Seconds for a message to ourselves to find the last of `count` receives. */
static double deepest(int count) {
    static int posted;
    MPI_Request request;
    if (me == 1) return 0;
    for (; posted < count - 1; posted++) {
        const int source = posted % 2 ? MPI_ANY_SOURCE : me;
        MPI_Irecv(buffer, 8, MPI_BYTE, source, 10 + posted, WORLD, &request);
        MPI_Request_free(&request);
    }
    const double start = MPI_Wtime();
    for (int i = 0; i < MATCHES; i++) {
        MPI_Irecv(buffer + 8, 8, MPI_BYTE, me, 1, WORLD, &request);
        send_small(me, 1);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    }
    return (MPI_Wtime() - start) / MATCHES;
}

static double resident_bytes(void) {
    long size, pages;
    FILE *statm = fopen("/proc/self/statm", "r");
    if (!statm || fscanf(statm, "%ld %ld", &size, &pages) != 2) MPI_Abort(WORLD, 1);
    fclose(statm);
    return (double)pages * sysconf(_SC_PAGESIZE);
}

/* Rank 0's bytes for each message that it has not received. */
static double unexpected(int count) {
    const double before = resident_bytes();
    if (me == 1)
        for (int i = 0; i < count; i++) send_small(other, 10 + i);
    round_trip();
    const double after = resident_bytes();
    if (me == 0)
        for (int i = 0; i < count; i++) receive_small(other, 10 + i);
    return (after - before) / count;
}

int main(int argc, char **argv) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    char test[32];
    int count;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &me);
    MPI_Comm_size(WORLD, &size);
    other = me ^ 1;
    buffer = memset(malloc(LARGE_WINDOW * LARGE), 1, LARGE_WINDOW * LARGE);

    const int control = socket(AF_UNIX, SOCK_STREAM, 0);
    snprintf(address.sun_path, sizeof address.sun_path, "%s", argv[argc - 1]);
    if (connect(control, (struct sockaddr *)&address, sizeof address)) MPI_Abort(WORLD, 1);
    FILE *orders = fdopen(control, "r");
    while (fscanf(orders, "%31s %d", test, &count) == 2) {
        double figure;
        round_trip();
        if (!strcmp(test, "latency")) figure = latency(count);
        else if (!strcmp(test, "shift")) figure = shift(count);
        else if (!strcmp(test, "token")) figure = token(count);
        else if (!strcmp(test, "idle")) figure = idle(count);
        else if (!strcmp(test, "posted")) figure = windows(count, SMALL_WINDOW, 8);
        else if (!strcmp(test, "large")) figure = windows(count, LARGE_WINDOW, LARGE);
        else if (!strcmp(test, "blocking")) figure = one_at_a_time(count);
        else if (!strcmp(test, "deepest")) figure = deepest(count);
        else figure = unexpected(count);
        dprintf(control, "%d %.12f\n", me, figure);
    }
    /* This tells an echo_rank that we are done. */
    if (argc > 2) MPI_Send(buffer, 0, MPI_BYTE, other, 0, WORLD);
    MPI_Finalize();
    return 0;
}
