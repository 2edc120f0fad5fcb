/* Loads whose true cost is known by construction. Build: cc -O1 -static -o known-load known-load.c
 *   cpu S            burn S seconds of CPU
 *   mem MIB MS       touch MIB of private memory, hold it MS milliseconds
 *   shared MIB N MS  N processes all touch the same MIB of shared memory, and hold it MS milliseconds
 *   file MIB PATH    write MIB to PATH with little memory of its own, then wait two seconds
 *   mapped MIB PATH  map a file of MIB that is all holes, read it, and hold it three seconds
 *   forked MIB N OWN N processes share MIB that was touched before they forked, and each touches OWN MiB more
 *   orphan S         burn S seconds of CPU in a grandchild that nobody in the job waits for
 *   unreaped N S     N children burn S seconds each while their parent ignores SIGCHLD
 *   forks N SPINS    N times, count to SPINS and fork a child that ends at once; print the microseconds that it took
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void burn(double seconds) {
    struct timespec used;
    do {
        for (volatile int i = 0; i < 20000; i++) {}
        clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    } while (used.tv_sec + used.tv_nsec / 1e9 < seconds);
}

static void hold(size_t mib, int flags, int processes, int ms) {
    char *memory = mmap(0, mib << 20, PROT_READ | PROT_WRITE, flags | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) exit(1);
    for (int i = 1; i < processes && fork(); i++) {}
    memset(memory, 1, mib << 20);
    usleep(ms * 1000);
    while (wait(0) > 0) {}
}

int main(int argc, char **argv) {
    static char block[1 << 20];
    const char *load = argc > 2 ? argv[1] : "";
    if (!strcmp(load, "cpu")) {
        burn(atof(argv[2]));
    } else if (!strcmp(load, "mem") && argc == 4) {
        hold(atoi(argv[2]), MAP_PRIVATE, 1, atoi(argv[3]));
    } else if (!strcmp(load, "shared") && argc == 5) {
        hold(atoi(argv[2]), MAP_SHARED, atoi(argv[3]), atoi(argv[4]));
    } else if (!strcmp(load, "file") && argc == 4) {
        int file = open(argv[3], O_WRONLY | O_CREAT | O_TRUNC, 0600);
        for (int i = 0; i < atoi(argv[2]); i++)
            if (write(file, block, sizeof block) != sizeof block) return 1;
        sleep(2);
    } else if (!strcmp(load, "mapped") && argc == 4) {
        size_t size = (size_t)atoi(argv[2]) << 20;
        int file = open(argv[3], O_RDWR | O_CREAT, 0600);
        volatile char *data = ftruncate(file, size) ? MAP_FAILED : mmap(0, size, PROT_READ, MAP_PRIVATE, file, 0);
        if (data == MAP_FAILED) return 1;
        for (size_t at = 0; at < size; at += 4096) data[at];
        sleep(3);
    } else if (!strcmp(load, "forked") && argc == 5) {
        hold(atoi(argv[2]), MAP_PRIVATE, 1, 0);
        hold(atoi(argv[4]), MAP_PRIVATE, atoi(argv[3]), 4000);
    } else if (!strcmp(load, "orphan")) {
        int done[2];
        if (pipe(done)) return 1;
        if (!fork()) {
            if (!fork()) burn(atof(argv[2]));
            return 0;
        }
        close(done[1]);
        wait(0);
        return read(done[0], block, 1) != 0;
    } else if (!strcmp(load, "unreaped") && argc == 4) {
        signal(SIGCHLD, SIG_IGN);
        for (int i = 0; i < atoi(argv[2]); i++) {
            if (!fork()) return burn(atof(argv[3])), 0;
            wait(0);
        }
    } else if (!strcmp(load, "forks") && argc == 4) {
        struct timespec start, end;
        clock_gettime(CLOCK_MONOTONIC, &start);
        for (int i = 0, spins = atoi(argv[3]); i < atoi(argv[2]); i++) {
            for (volatile int spin = 0; spin < spins; spin++) {}
            if (!fork()) _exit(0);
            wait(0);
        }
        clock_gettime(CLOCK_MONOTONIC, &end);
        printf("%ld\n", (end.tv_sec - start.tv_sec) * 1000000 + (end.tv_nsec - start.tv_nsec) / 1000);
    } else {
        return 2;
    }
    return 0;
}
