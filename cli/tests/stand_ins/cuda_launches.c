// Adds to cuda.c a context whose memory is the host's, and whose launches are simulated: no kernel runs.
// A user's kernel takes the longer the further its block is from 64 threads, and twice that while it is profiled.
// With CUDA_FAKE_CRASHING_BLOCK, a block of that many threads crashes while it is profiled.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { SUCCESS = 0, ILLEGAL_ADDRESS = 700, MAX_PROFILED = 16 };

static double clock_ms;
static int lasting_error;

// The stand-in for CUPTI switches profiling on, and reads the blocks of the kernels that were launched meanwhile.
int fake_is_profiling;
int fake_profiled_count;
unsigned fake_profiled_blocks[MAX_PROFILED];

int cuDevicePrimaryCtxRetain(void **context, int device) {
    *context = &clock_ms;
    return SUCCESS;
}

int cuCtxSetCurrent(void *context) { return SUCCESS; }
int cuCtxSynchronize(void) { return lasting_error; }

int cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes) {
    *free_bytes = *total_bytes = (size_t)16 << 30;
    return SUCCESS;
}

int cuMemAlloc_v2(void **address, size_t bytes) {
    *address = calloc(bytes, 1);
    return SUCCESS;
}

int cuMemFree_v2(void *address) {
    free(address);
    return SUCCESS;
}

int cuMemHostAlloc(void **address, size_t bytes, unsigned flags) { return cuMemAlloc_v2(address, bytes); }
int cuMemFreeHost(void *address) { return cuMemFree_v2(address); }

int cuMemHostGetDevicePointer_v2(void **address, void *host, unsigned flags) {
    *address = host;
    return SUCCESS;
}

int cuMemcpy(void *to, const void *from, size_t bytes) {
    memcpy(to, from, bytes);
    return lasting_error;
}

int cuMemsetD8Async(void *to, unsigned char byte, size_t bytes, void *stream) {
    memset(to, byte, bytes);
    return lasting_error;
}

int cuModuleLoadDataEx(void **module, const void *image, unsigned count, void *options, void *values) {
    *module = &clock_ms;
    return SUCCESS;
}

int cuModuleUnload(void *module) { return SUCCESS; }

// A function's handle is its name.
int cuModuleGetFunction(char **function, void *module, const char *name) {
    *function = strdup(name);
    return SUCCESS;
}

int cuFuncGetAttribute(int *value, int attribute, const char *function) {
    *value = 0;
    return SUCCESS;
}

int cuFuncSetAttribute(const char *function, int attribute, int value) { return SUCCESS; }

int cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, const char *function, int threads, size_t shared) {
    *blocks = 1;
    return SUCCESS;
}

static int is_helper(const char *function) {
    const char *helpers[] = {"hold", "spin", "read_through", "restore", "inspect"};
    for (size_t at = 0; at < sizeof helpers / sizeof *helpers; at++)
        if (strcmp(function, helpers[at]) == 0) return 1;
    return 0;
}

// cuda_checks.cpp replaces this one.
__attribute__((weak)) void fake_run(const char *function, void **arguments) {}

int cuLaunchKernel(const char *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                   unsigned block_y, unsigned block_z, unsigned shared, void *stream, void **arguments, void **extra) {
    fake_run(function, arguments);
    if (!is_helper(function)) clock_ms += (1 + abs((int)block_x - 64) / 64.0) * (fake_is_profiling ? 2 : 1);
    if (fake_is_profiling && fake_profiled_count < MAX_PROFILED) {
        fake_profiled_blocks[fake_profiled_count++] = block_x;
        if (block_x == atoi(getenv("CUDA_FAKE_CRASHING_BLOCK") ?: "0")) lasting_error = ILLEGAL_ADDRESS;
    }
    return SUCCESS;
}

// An event is the time at which it was recorded.
int cuEventCreate(double **event, unsigned flags) { return cuMemAlloc_v2((void **)event, sizeof **event); }
int cuEventDestroy_v2(double *event) { return cuMemFree_v2(event); }
int cuEventQuery(double *event) { return lasting_error; }

int cuEventRecord(double *event, void *stream) {
    *event = clock_ms;
    return lasting_error;
}

int cuEventElapsedTime(float *ms, double *start, double *stop) {
    *ms = *stop - *start;
    return SUCCESS;
}
