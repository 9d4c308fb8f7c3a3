/* Preloaded into one process: adds the seconds in the file $WALL_CLOCK_OFFSET to its wall clock.
 * As with a real step, the monotonic clock goes on as before. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static long offset(void) {
    long seconds = 0;
    FILE *file = fopen(getenv("WALL_CLOCK_OFFSET"), "re");
    if (file) {
        if (fscanf(file, "%ld", &seconds) != 1) abort();
        fclose(file);
    }
    return seconds;
}

int clock_gettime(clockid_t clock, struct timespec *time) {
    int (*real)(clockid_t, struct timespec *) = dlsym(RTLD_NEXT, "clock_gettime");
    int result = real(clock, time);
    if (result == 0 && clock == CLOCK_REALTIME) time->tv_sec += offset();
    return result;
}
