// open_locally LIBRARY ARGUMENTS...: runs a library's `main`, having loaded it as Python loads a
// module and TensorFlow Lite a delegate. Arm NN's symbols then stay out of the global scope.
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    void *library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    int (*run)(int, char **) = library ? dlsym(library, "main") : NULL;
    if (run) return run(argc - 1, argv + 1);
    fprintf(stderr, "%s\n", dlerror());
    return 2;
}
