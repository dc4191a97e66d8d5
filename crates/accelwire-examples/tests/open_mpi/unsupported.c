// Makes a window, opens a file or spawns a process, with all ranks of the job.
#include <mpi.h>
#include <string.h>

int main(int argc, char **argv) {
    MPI_Comm parent, children;
    MPI_File file;
    MPI_Win window;
    int memory = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL) {
        MPI_Comm_disconnect(&parent);
    } else if (strcmp(argv[1], "window") == 0) {
        MPI_Win_create(&memory, sizeof memory, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
        MPI_Win_free(&window);
    } else if (strcmp(argv[1], "file") == 0) {
        MPI_File_open(MPI_COMM_WORLD, argv[0], MPI_MODE_RDONLY, MPI_INFO_NULL, &file);
        MPI_File_close(&file);
    } else {
        MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &children,
                       MPI_ERRCODES_IGNORE);
        MPI_Comm_disconnect(&children);
    }
    MPI_Finalize();
}
